//! A heap's finalizers, and the queue of those that are due.
//!
//! The table says which are due, and the queue only where to look. So a collection needs no memory: if the queue cannot
//! grow, the table is searched instead.

use core::ffi::c_void;

use super::map::{BlockMap, Scope};
use crate::base::address::Address;
use crate::base::bits::ones;
use crate::base::errno::Errno;
use crate::base::fallible;
use crate::base::sparse;
use crate::heap::page::block::Block;
use crate::heap::page::directory::Directory;

/// A queue up to this long keeps its room once it is empty.
const KEPT_QUEUE: usize = 1 << 18;

#[derive(Clone, Copy)]
pub struct Finalizer {
    pub function: unsafe extern "C" fn(*mut c_void, *mut c_void),
    pub context: Address,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    finalizer: Finalizer,
    /// The block has died.
    is_due: bool,
}

struct Queue {
    /// Blocks whose finalizers are due, and some whose no longer are.
    blocks: Vec<Address>,
    /// Others may be due too.
    is_short: bool,
}

impl Queue {
    #[inline]
    fn push(&mut self, block: Block) {
        self.is_short |= fallible::try_push(&mut self.blocks, block.address()).is_none();
    }

    /// Returns whether the finalizer was not due before.
    #[inline]
    fn make_due(&mut self, block: Block, entry: &mut Entry) -> bool {
        let is_new = !core::mem::replace(&mut entry.is_due, true);
        is_new.then(|| self.push(block)).is_some()
    }
}

pub struct Finalizers {
    pub(super) all: BlockMap<Entry>,
    queue: Queue,
}

/// What a collection has found of the blocks with finalizers.
#[derive(Default)]
pub struct Dying {
    pub any: bool,
    /// Not all of them were due already.
    pub any_new: bool,
}

impl Finalizers {
    pub(super) const fn new() -> Finalizers {
        Finalizers { all: BlockMap::new(), queue: Queue { blocks: Vec::new(), is_short: false } }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Sets or removes the finalizer of `block`. If the one that it had was due, so is the new one.
    #[inline]
    pub fn set(&mut self, block: Block, finalizer: Option<Finalizer>) -> Result<(), Errno> {
        match finalizer {
            Some(finalizer) => self.all.get_or_insert(block, Entry { finalizer, is_due: false })?.finalizer = finalizer,
            None => _ = self.all.remove(block),
        }
        Ok(())
    }

    /// Calls `each` with every block that has a finalizer, and whether that is due.
    pub fn for_each(&self, scope: Scope, mut each: impl FnMut(Block, bool)) {
        self.all.for_each(scope, |block, entry| each(block, entry.is_due))
    }

    pub(super) fn for_each_context(&self, mut each: impl FnMut(Address)) {
        self.all.values().for_each(|entry| each(entry.finalizer.context))
    }

    /// Calls `each` with the unmarked blocks that have finalizers.
    pub fn for_each_dying(&self, scope: Scope, mut each: impl FnMut(Block)) {
        self.all.for_each_word(scope, |first, present, _| {
            ones(present & first.page.unmarked(first.word())).for_each(|bit| each(first.later(bit)))
        })
    }

    /// Queues the finalizers of unmarked blocks.
    pub fn make_dying_due(&mut self, scope: Scope) -> Dying {
        let mut found = Dying::default();
        self.all.update_words(scope, |first, present, entries| {
            let dying = present & first.page.unmarked(first.word());
            found.any |= dying != 0;
            for bit in ones(dying) {
                found.any_new |= self.queue.make_due(first.later(bit), &mut entries[sparse::rank(present, bit)]);
            }
        });
        found
    }

    pub fn make_all_due(&mut self) {
        self.all.iter_mut().for_each(|(block, entry)| _ = self.queue.make_due(block, entry));
    }

    /// Takes a finalizer off the queue, and off its block.
    #[inline]
    pub fn next_due(&mut self, directory: &Directory) -> Option<(Address, Finalizer)> {
        loop {
            let address = self.queue.blocks.pop().or_else(|| self.refill())?;
            if let Some(block) = directory.hunk_at(address)
                && let Some(entry) = self.all.remove_if(block, |entry| entry.is_due)
            {
                return Some((block.address(), entry.finalizer));
            }
        }
    }

    /// Finds a due block that the empty queue had no room for, and queues as many more as it can.
    #[cold]
    fn refill(&mut self) -> Option<Address> {
        if self.queue.blocks.capacity() > KEPT_QUEUE {
            self.queue.blocks = Vec::new();
        }
        core::mem::take(&mut self.queue.is_short).then_some(())?;
        let mut due = self.all.iter().filter(|(_, entry)| entry.is_due).map(|(block, _)| block);
        let first = due.next()?;
        let _ = due.try_for_each(|block| {
            self.queue.push(block);
            (!self.queue.is_short).then_some(())
        });
        Some(first.address())
    }

    /// Queues a block that `realloc` has given the finalizer of another, if that is due.
    pub(super) fn requeue(&mut self, block: Block) {
        self.all.get(block).filter(|entry| entry.is_due).inspect(|_| self.queue.push(block));
    }

    pub(super) fn finish_pack(&mut self, forward: &dyn Fn(Address) -> Address) {
        self.queue.blocks.iter_mut().for_each(|address| *address = forward(*address));
    }
}
