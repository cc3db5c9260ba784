//! What is attached to blocks: pins, hashes, finalizers, weak references and tags.
//!
//! Each heap has a table for each of them, outside its pages. The page of such a block gets a flag, which makes `free` and
//! `realloc` look here. A block that moves has its entries copied first, which may fail, and the old ones dropped after.

pub mod finalizers;
mod hints;
mod map;
pub mod tag;
pub mod weak;

use super::listener::Listener;
use crate::base::address::Address;
use crate::base::bits::ones;
use crate::base::errno::Errno;
use crate::heap::page::block::Block;
use crate::heap::page::directory::Directory;
use crate::heap::sweep::Condemned;
use finalizers::Finalizers;
use map::{AnyMap, BlockMap};
pub use map::{Moves, Scope, words_of};
use tag::Tags;
use weak::Weaks;

/// The tables' growth reaches the pacer after this many additions.
const UNREPORTED: u32 = 256;

pub struct Attachments {
    pins: BlockMap<usize>,
    hashes: BlockMap<u64>,
    /// The blocks that were given a larger class than they need: see `pack/inspect.rs`.
    padded: BlockMap<()>,
    pub finalizers: Finalizers,
    pub weaks: Weaks,
    pub(super) tags: Tags,
    /// The size of the tables when the pacer last heard of it.
    reported: usize,
    additions: u32,
    /// The memory of `malloc` blocks when a finalizer was last set.
    pub(super) malloc_seen: usize,
    /// The block whose finalizer is running, in a private heap.
    pub(super) finalizing: Address,
    /// It is here for the lock's sake.
    pub(super) listener: Option<Listener>,
}

impl Attachments {
    pub(super) const fn new() -> Attachments {
        Attachments {
            pins: BlockMap::new(),
            hashes: BlockMap::new(),
            padded: BlockMap::new(),
            finalizers: Finalizers::new(),
            weaks: Weaks::new(),
            tags: Tags(BlockMap::new()),
            reported: 0,
            additions: 0,
            malloc_seen: 0,
            finalizing: Address::NULL,
            listener: None,
        }
    }

    /// The tables whose entries follow their blocks.
    #[inline(always)]
    fn maps(&mut self) -> [&mut dyn AnyMap; 6] {
        let Attachments { pins, hashes, padded, finalizers, weaks, tags, .. } = self;
        [pins, hashes, padded, &mut finalizers.all, &mut weaks.all, &mut tags.0]
    }

    /// About how much memory the tables take that a collection may win back. Padding must not change when tests collect.
    pub(super) fn bytes(&self) -> usize {
        self.hashes.bytes() + self.finalizers.all.bytes() + self.weaks.bytes()
    }

    /// Counts an addition. After many, it returns how much the tables have grown since the last answer.
    #[inline(always)]
    pub(super) fn count_addition(&mut self) -> Option<isize> {
        self.additions = (self.additions + 1) % UNREPORTED;
        (self.additions == 0).then(|| {
            let now = self.bytes();
            now as isize - core::mem::replace(&mut self.reported, now) as isize
        })
    }

    pub fn pin(&mut self, block: Block) -> Result<(), Errno> {
        self.pins.get_or_insert(block, 0).map(|pins| *pins += 1)
    }

    pub fn unpin(&mut self, block: Block) -> Result<(), Errno> {
        let pins = self.pins.get_mut(block).ok_or(Errno::INVALID)?;
        *pins -= 1;
        if *pins == 0 {
            self.pins.remove(block);
        }
        Ok(())
    }

    pub fn is_pinned(&self, block: Block) -> bool {
        self.pins.get(block).is_some()
    }

    pub fn for_each_pinned(&self, scope: Scope, mut each: impl FnMut(Block)) {
        self.pins.for_each(scope, |block, _| each(block))
    }

    /// The block's hash, which is `fresh` if it had none.
    pub fn hash(&mut self, block: Block, fresh: impl FnOnce() -> u64) -> Result<u64, Errno> {
        self.hashes.get(block).map_or_else(|| self.hashes.get_or_insert(block, fresh()).copied(), Ok)
    }

    pub fn is_padded(&self, block: Block) -> bool {
        self.padded.get(block).is_some()
    }

    pub fn pad(&mut self, block: Block) -> Result<(), Errno> {
        self.padded.insert(block, ())
    }

    pub fn unpad(&mut self, block: Block) {
        self.padded.remove(block);
    }

    /// Calls `each` with the contexts that the program's finalizers and its listener will be given.
    pub fn for_each_context(&self, mut each: impl FnMut(Address)) {
        self.finalizers.for_each_context(&mut each);
        self.listener.inspect(|listener| each(listener.context));
    }

    /// Drops all that is attached to a block that is being freed.
    pub fn forget(&mut self, directory: &Directory, block: Block) {
        self.weaks.clear_references_to(directory, block);
        self.tags.end(block);
        self.maps().into_iter().for_each(|map| map.forget(block));
    }

    /// Gives `new`, which `realloc` has made, all that is attached to `old`. If that fails, `new` has to be freed.
    pub fn follow(&mut self, directory: &Directory, old: Block, new: Block) -> Result<(), Errno> {
        let copied = self.maps().into_iter().try_for_each(|map| map.copy(old, new));
        let outcome = copied.and_then(|()| self.weaks.retarget(directory, old, new));
        self.maps().into_iter().for_each(|map| map.forget(if outcome.is_ok() { old } else { new }));
        outcome?;
        self.finalizers.requeue(new);
        if self.finalizing == old.address() {
            self.finalizing = new.address();
            new.page.note_attachment();
        }
        Ok(())
    }

    /// Does all for a pack that needs memory, or else nothing.
    pub(super) fn prepare_to_pack(&mut self, scope: Scope, moves: &Moves) -> Result<(), Errno> {
        self.weaks.prepare_to_pack(scope, moves)?;
        type OnMove = fn(&mut dyn AnyMap, Block, Block) -> Result<(), Errno>;
        let mut for_each_move = |each: OnMove| {
            for map in self.maps() {
                for &(first, moving) in moves.words {
                    for old in ones(map.bits(first) & moving).map(|bit| first.later(bit)) {
                        each(map, old, moves.destination(old))?;
                    }
                }
            }
            Ok(())
        };
        for_each_move(|map, old, new| map.copy(old, new)).inspect_err(|_| {
            let _ = for_each_move(|map, _, new| {
                map.forget(new);
                Ok(())
            });
        })
    }

    /// Follows the blocks that a prepared pack has moved.
    pub(super) fn finish_pack(&mut self, scope: Scope, moves: &Moves) {
        self.weaks.finish_pack(scope, moves);
        self.finalizers.finish_pack(moves.forward);
        for map in self.maps() {
            moves.words.iter().for_each(|&(first, moving)| map.forget_bits(first, moving));
        }
    }

    /// The cheaper way to the attachments of the `condemned` pages.
    pub(super) fn scope<'a>(&self, condemned: &'a Condemned<'a>) -> Scope<'a> {
        let Attachments { pins, hashes, padded, finalizers, weaks, tags, .. } = self;
        let breadth = pins.breadth()
            + hashes.breadth()
            + padded.breadth()
            + finalizers.all.breadth()
            + weaks.all.breadth()
            + tags.0.breadth();
        if condemned.is_whole_heap() || words_of(condemned).nth(breadth).is_some() {
            Scope::Table
        } else {
            Scope::Pages(condemned)
        }
    }

    /// Drops all that is attached to unmarked blocks.
    pub(super) fn forget_dead(&mut self, directory: &Directory, scope: Scope) {
        self.tags.end_dead(scope);
        self.maps().into_iter().for_each(|map| map.forget_dead(scope));
        self.weaks.drop_stale_hints(directory);
    }

    /// Starts a new period of [`Attachments::count_addition`].
    pub(super) fn note_collection(&mut self) {
        self.reported = self.bytes();
    }
}
