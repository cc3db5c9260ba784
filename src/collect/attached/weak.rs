//! Weak references: ephemerons, whose value lives only as long as their key.
//!
//! The program holds a block with nothing in it, and the table has that block's key and value. A weak reference is never in
//! an older road than they are, so a collection finds all that it has to clear among its own pages.
//!
//! [`Hints`] lead back from a key or a value. Marking needs them for the references that have values. For the others they
//! are made only once a `free` or a `realloc` asks, which most programs never do.

use super::hints::Hints;
use super::map::{AnyMap, BlockMap, Moves, Scope};
use crate::base::address::Address;
use crate::base::bits::ones;
use crate::base::errno::Errno;
use crate::heap::page::block::Block;
use crate::heap::page::directory::Directory;

/// A weak reference needs at most two hints. With this many for each, and some more, they are made anew.
const MOST_HINTS_EACH: usize = 4;
const SPARE_HINTS: usize = 256;

/// What a weak reference leads to. Once it has been cleared, both are null or the table no longer has it.
#[derive(Clone, Copy, Default)]
pub struct Targets {
    /// The start of a block.
    pub key: Address,
    /// Any address in a block, or null.
    pub value: Address,
}

impl Targets {
    #[inline]
    fn blocks(self, directory: &Directory) -> impl Iterator<Item = Block> {
        [self.key, self.value].into_iter().filter_map(|target| directory.hunk_at(target))
    }

    fn forwarded(self, forward: &dyn Fn(Address) -> Address) -> Targets {
        Targets { key: forward(self.key), value: forward(self.value) }
    }

    #[inline(always)]
    fn has_live_key(self, directory: &Directory) -> bool {
        directory.hunk_at(self.key).is_some_and(Block::survives)
    }
}

pub struct Weaks {
    pub(super) all: BlockMap<Targets>,
    hints: Hints,
    /// The references with no value have hints too.
    hints_all: bool,
}

impl Weaks {
    pub(super) const fn new() -> Weaks {
        Weaks { all: BlockMap::new(), hints: Hints::new(), hints_all: false }
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.all.bytes() + self.hints.bytes()
    }

    /// Whether marking a block may keep another.
    pub fn may_have_values(&self) -> bool {
        self.hints.len() > 0
    }

    #[inline(always)]
    pub fn targets(&self, weak: Block) -> Option<Targets> {
        self.all.get(weak)
    }

    /// Makes a new block a weak reference to a key, and to a value that is null or in a live block.
    #[inline(always)]
    pub fn link(&mut self, directory: &Directory, weak: Block, key: Block, value: Address) -> Result<(), Errno> {
        let targets = Targets { key: key.address(), value };
        key.page.note_attachment();
        if self.hints_all || !value.is_null() {
            self.drop_stale_hints(directory);
            add_hints(&mut self.hints, self.hints_all, directory, weak.address(), targets)?;
        }
        self.all.insert(weak, targets)
    }

    /// Makes the hints anew, unless memory is short.
    #[cold]
    fn renew_hints(&mut self, directory: &Directory, hints_all: bool) {
        let mut hints = Hints::new();
        if self
            .all
            .iter()
            .all(|(weak, targets)| add_hints(&mut hints, hints_all, directory, weak.address(), targets).is_ok())
        {
            (self.hints, self.hints_all) = (hints, hints_all);
        }
    }

    #[inline]
    pub(super) fn drop_stale_hints(&mut self, directory: &Directory) {
        if self.hints.len() > MOST_HINTS_EACH * self.all.len() + SPARE_HINTS {
            self.renew_hints(directory, false);
        }
    }

    fn hint_all(&mut self, directory: &Directory) {
        if !self.hints_all {
            self.renew_hints(directory, true);
        }
    }

    /// Calls `change` at least once for each reference that leads to `block`, and for some others.
    fn change_references_to(&mut self, directory: &Directory, block: Block, change: impl Fn(&mut Targets)) {
        if self.hints_all {
            for weak in self.hints.of(block).filter_map(|weak| directory.hunk_at(weak)) {
                self.all.get_mut(weak).map(&change);
            }
        } else {
            self.all.iter_mut().for_each(|(_, targets)| change(targets));
        }
    }

    /// Clears the references whose key is `block`, and the value of those whose value lies in it.
    pub(super) fn clear_references_to(&mut self, directory: &Directory, block: Block) {
        if self.all.is_empty() {
            return;
        }
        self.hint_all(directory);
        self.change_references_to(directory, block, |targets| {
            if targets.key == block.address() {
                *targets = Targets::default();
            } else if block.span().contains(targets.value) {
                targets.value = Address::NULL;
            }
        });
        self.hints.forget(block);
    }

    /// Points the references to `old` at its successor, or else changes nothing.
    pub(super) fn retarget(&mut self, directory: &Directory, old: Block, new: Block) -> Result<(), Errno> {
        if self.all.is_empty() {
            return Ok(());
        }
        self.hint_all(directory);
        self.hints.pass_on(old, new)?;
        self.change_references_to(directory, old, |Targets { key, value }| {
            for target in [key, value].into_iter().filter(|target| old.span().contains(**target)) {
                *target = new.address() + (*target - old.address()).min(new.size() - 1);
                new.page.note_attachment();
            }
        });
        Ok(())
    }

    /// Keeps the values that lie in `block` within its first `size` bytes.
    pub fn cut_values(&mut self, directory: &Directory, block: Block, size: usize) {
        if self.all.is_empty() {
            return;
        }
        self.hint_all(directory);
        self.change_references_to(directory, block, |Targets { value, .. }| {
            if block.span().contains(*value) {
                *value = (*value).min(block.address() + (size - 1));
            }
        });
    }

    /// Clears the references whose keys are not marked.
    pub fn clear_dead_keys(&mut self, directory: &Directory, scope: Scope) {
        self.all.retain(
            scope,
            #[inline(always)]
            |targets| targets.has_live_key(directory),
        );
    }

    /// Calls `keep` with the value of each marked reference whose key is marked.
    pub fn kept_values(&self, directory: &Directory, scope: Scope, mut keep: impl FnMut(Address)) {
        self.all.for_each(scope, |weak, targets| {
            if !targets.value.is_null() && weak.survives() && targets.has_live_key(directory) {
                keep(targets.value)
            }
        })
    }

    /// Calls `keep` with the values that live because `block` has just been marked, as a key or as a weak reference.
    pub fn values_kept_by(&self, directory: &Directory, block: Block, mut keep: impl FnMut(Address)) {
        for weak in self.hints.of(block).filter_map(|weak| directory.hunk_at(weak)) {
            self.all.get(weak).filter(|it| it.key == block.address() && weak.survives()).inspect(|it| keep(it.value));
        }
        self.all.get(block).filter(|targets| targets.has_live_key(directory)).inspect(|targets| keep(targets.value));
    }

    /// Adds the hints that the references will need after a pack.
    pub(super) fn prepare_to_pack(&mut self, scope: Scope, moves: &Moves) -> Result<(), Errno> {
        let Moves { directory, forward, .. } = *moves;
        let mut outcome = Ok(());
        self.all.for_each(scope, |weak, old| {
            let (address, new) = (forward(weak.address()), old.forwarded(forward));
            if outcome.is_ok() && (address, new.key, new.value) != (weak.address(), old.key, old.value) {
                outcome = add_hints(&mut self.hints, self.hints_all, directory, address, new);
            }
        });
        outcome
    }

    /// Follows the targets of the references, both in `scope` and where they have moved to, which may be outside it.
    pub(super) fn finish_pack(&mut self, scope: Scope, moves: &Moves) {
        let follow = |targets: &mut Targets| *targets = targets.forwarded(moves.forward);
        self.all.update_words(scope, |_, _, all| all.iter_mut().for_each(follow));
        for &(first, moving) in moves.words {
            for bit in ones(self.all.bits(first) & moving) {
                self.all.get_mut(moves.destination(first.later(bit))).map(follow);
            }
        }
    }
}

/// Sees to it that a `free` of a reference's targets comes here, and adds the hints that it needs.
#[inline]
fn add_hints(
    hints: &mut Hints,
    hints_all: bool,
    directory: &Directory,
    weak: Address,
    targets: Targets,
) -> Result<(), Errno> {
    targets.blocks(directory).try_for_each(|block| {
        block.page.note_attachment();
        if hints_all || !targets.value.is_null() { hints.add(block, weak) } else { Ok(()) }
    })
}
