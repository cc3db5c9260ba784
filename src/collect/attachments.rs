//! What is attached to blocks: pins, finalizers and weak references.
//!
//! One table for each heap holds them, by address. The page of such a block is *watched*, which makes `free` and
//! `realloc` look here.

use core::cell::Cell;

use super::AnyHeap;
use super::finalize::Finalizer;
use crate::heap::block::Block;
use crate::heap::directory::Directory;
use crate::heap::sweep::Condemned;
use crate::os::lock::Guard;
use crate::os::sys::Errno;
use crate::os::table::{AddressMap, address_map};

#[derive(Default)]
pub struct Attachment {
    pub(super) pins: Cell<usize>,
    pub(super) finalizer: Cell<Option<Finalizer>>,
    /// The block has died, and its finalizer waits in the queue.
    pub(super) is_due: Cell<bool>,
    /// The block is itself a weak reference that has not been cleared.
    pub(super) is_weak: Cell<bool>,
    /// The first weak reference that has the block as its key, and the first that has it as its value.
    pub(super) weaks: [Cell<usize>; 2],
}

impl Attachment {
    pub fn is_pinned(&self) -> bool {
        self.pins.get() > 0
    }

    fn is_empty(&self) -> bool {
        !self.is_pinned()
            && self.finalizer.get().is_none()
            && !self.is_weak.get()
            && self.weaks.iter().all(|first| first.get() == 0)
    }
}

pub struct Attachments {
    pub(super) table: AddressMap<Attachment>,
    /// Blocks whose finalizers are due, and some whose no longer are. It has room for every finalizer in the table.
    pub(super) due: Vec<usize>,
    /// The block whose finalizer is running, in a private heap.
    pub(super) finalizing: usize,
}

// SAFETY: markers that share it only read.
unsafe impl Sync for Attachments {}

/// The pages whose attachments a trace has to consider.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// All that are traced, found from the table.
    Table(&'a Directory),
    /// Those of a road, found from its blocks, since the table is longer.
    Pages(&'a Condemned<'a>),
}

impl Attachments {
    pub(super) const fn new() -> Attachments {
        Attachments { table: address_map(), due: Vec::new(), finalizing: 0 }
    }

    pub fn get(&self, address: usize) -> Option<&Attachment> {
        self.table.get(&address)
    }

    /// The entry for `block`. The table must have room.
    pub(super) fn entry(&mut self, block: Block) -> &Attachment {
        block.page.watch();
        self.table.entry(block.address()).or_default()
    }

    pub(super) fn remove_if_empty(&mut self, address: usize) {
        if self.get(address).is_some_and(Attachment::is_empty) {
            self.table.remove(&address);
        }
    }

    /// Drops all that is attached to a block that is being freed.
    pub fn forget(&mut self, address: usize) {
        if self.table.contains_key(&address) {
            self.clear_weaks_of(address);
            self.table.remove(&address);
        }
    }

    /// Makes room for [`Attachments::follow`].
    pub(super) fn prepare_to_follow(&mut self) -> Result<(), Errno> {
        self.table.try_reserve(1)?;
        Ok(self.due.try_reserve(self.table.len() + 1)?)
    }

    /// Moves all that is attached to the block at `old` over to `new`, which `realloc` has made.
    pub(super) fn follow(&mut self, old: usize, new: Block) {
        if let Some(attachment) = self.table.remove(&old) {
            if attachment.is_due.get() {
                self.due.push(new.address());
            }
            super::weak::retarget(&attachment, old, new);
            new.page.watch();
            self.table.insert(new.address(), attachment);
        }
        if self.finalizing == old {
            self.finalizing = new.address();
        }
    }

    /// The cheaper way to the attachments of the `condemned` pages.
    pub(super) fn scope<'a>(&self, condemned: &'a Condemned<'a>) -> Scope<'a> {
        let watched = condemned.pages().filter(|page| page.is_watched());
        if self.table.is_empty() || watched.map(|page| page.live_count()).sum::<usize>() >= self.table.capacity() {
            Scope::Table(&condemned.heap().directory)
        } else {
            Scope::Pages(condemned)
        }
    }

    pub fn for_each(&self, scope: Scope, mut each: impl FnMut(Block, &Attachment)) {
        match scope {
            Scope::Table(directory) => self.table.iter().for_each(|(&address, attachment)| {
                traced_block(directory, address).map_or((), |block| each(block, attachment))
            }),
            Scope::Pages(condemned) => watched_blocks(condemned)
                .for_each(|block| self.get(block.address()).map_or((), |attachment| each(block, attachment))),
        }
    }

    /// Removes the entries of dead blocks, and the empty ones.
    pub(super) fn prune(&mut self, scope: Scope) {
        match scope {
            Scope::Table(directory) => self.table.retain(|&address, attachment| {
                !attachment.is_empty() && traced_block(directory, address).is_none_or(Block::survives)
            }),
            Scope::Pages(condemned) => watched_blocks(condemned).for_each(|block| {
                if block.survives() {
                    self.remove_if_empty(block.address())
                } else {
                    _ = self.table.remove(&block.address())
                }
            }),
        }
        if self.table.is_empty() {
            (self.table, self.due) = (address_map(), Vec::new());
        }
    }
}

fn traced_block(directory: &Directory, address: usize) -> Option<Block> {
    directory.hunk_at(address).filter(|block| block.page.is_traced())
}

fn watched_blocks(condemned: &Condemned) -> impl Iterator<Item = Block> {
    condemned.pages().filter(|page| page.is_watched()).flat_map(|page| page.blocks(|word| page.live(word)))
}

impl AnyHeap {
    pub(super) fn attachments(self) -> Guard<'static, Attachments> {
        self.heap().forbid_callbacks();
        self.ledger().attachments.lock()
    }
}

/// Runs `work` on the block that starts at `address`, and on its heap's attachments.
pub(super) fn with_block<T>(
    address: usize,
    work: impl FnOnce(Block, &mut Attachments) -> Result<T, Errno>,
) -> Result<T, Errno> {
    let owner = AnyHeap::around(address);
    let mut attachments = owner.attachments();
    work(AnyHeap::find_start(address).ok_or(Errno::INVALID)?.1, &mut attachments)
}

pub fn pin(address: usize) -> Result<(), Errno> {
    with_block(address, |block, attachments| {
        attachments.table.try_reserve(1)?;
        attachments.entry(block).pins.update(|pins| pins + 1);
        Ok(())
    })
}

pub fn unpin(address: usize) -> Result<(), Errno> {
    with_block(address, |_, attachments| {
        attachments.get(address).filter(|it| it.is_pinned()).ok_or(Errno::INVALID)?.pins.update(|pins| pins - 1);
        attachments.remove_if_empty(address);
        Ok(())
    })
}
