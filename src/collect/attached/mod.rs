//! What is attached to blocks: pins, finalizers, weak references and tags.
//!
//! One table for each heap holds them, by address. The page of such a block gets a flag, which makes `free` and
//! `realloc` look here.

pub mod finalizers;
pub mod tag;
pub mod weak;

use core::cell::Cell;

use super::listener::Listener;
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::base::table::{AddressMap, address_map};
use crate::heap::page::Page;
use crate::heap::page::block::Block;
use crate::heap::page::directory::Directory;
use crate::heap::sweep::Condemned;
use finalizers::Finalizer;
use tag::Tag;
use weak::Weak;

#[derive(Default)]
pub struct Attachment {
    pins: Cell<usize>,
    hash: Cell<u64>,
    is_padded: Cell<bool>,
    finalizer: Cell<Option<Finalizer>>,
    /// The block has died, and its finalizer waits in the queue.
    is_due: Cell<bool>,
    /// The block is itself a weak reference that has not been cleared.
    is_weak: Cell<bool>,
    /// The first weak reference that has the block as its key, and the first that has it as its value.
    weaks: [Cell<Option<Weak>>; 2],
    tag: Option<Tag>,
}

impl Attachment {
    pub fn is_pinned(&self) -> bool {
        self.pins.get() > 0
    }

    fn is_empty(&self) -> bool {
        !self.is_pinned()
            && self.finalizer.get().is_none()
            && !self.is_weak.get()
            && !self.is_padded.get()
            && self.hash.get() == 0
            && self.tag.is_none()
            && self.weaks.iter().all(|first| first.get().is_none())
    }
}

pub struct Attachments {
    table: AddressMap<Attachment>,
    /// Blocks whose finalizers are due, and some whose no longer are. It has room for every finalizer in the table.
    due: Vec<Address>,
    /// The block whose finalizer is running, in a private heap.
    pub(super) finalizing: Address,
    /// It is here for the lock's sake.
    pub(super) listener: Option<Listener>,
}

// SAFETY: markers that share it only read.
unsafe impl Sync for Attachments {}
// SAFETY: its weak references are blocks, which belong to no thread.
unsafe impl Send for Attachments {}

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
        Attachments { table: address_map(), due: Vec::new(), finalizing: Address::NULL, listener: None }
    }

    pub fn get(&self, address: Address) -> Option<&Attachment> {
        self.table.get(&address)
    }

    /// The entry for `block`. The table must have room.
    fn entry(&mut self, block: Block) -> &Attachment {
        block.page.note_attachment();
        self.table.entry(block.address()).or_default()
    }

    fn remove_if_empty(&mut self, address: Address) {
        if self.get(address).is_some_and(Attachment::is_empty) {
            self.table.remove(&address);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub fn pin(&mut self, block: Block) -> Result<(), Errno> {
        self.table.try_reserve(1)?;
        self.entry(block).pins.update(|pins| pins + 1);
        Ok(())
    }

    pub fn unpin(&mut self, address: Address) -> Result<(), Errno> {
        self.get(address).filter(|it| it.is_pinned()).ok_or(Errno::INVALID)?.pins.update(|pins| pins - 1);
        self.remove_if_empty(address);
        Ok(())
    }

    /// The block's hash, which is `fresh` if it had none.
    pub fn hash(&mut self, block: Block, fresh: impl FnOnce() -> u64) -> Result<u64, Errno> {
        if let Some(hash @ 1..) = self.get(block.address()).map(|it| it.hash.get()) {
            return Ok(hash);
        }
        self.table.try_reserve(1)?;
        let hash = fresh();
        self.entry(block).hash.set(hash);
        Ok(hash)
    }

    /// Whether the block was given a larger class than it needs: see `pack/inspect.rs`.
    pub fn is_padded(&self, block: Block) -> bool {
        self.get(block.address()).is_some_and(|it| it.is_padded.get())
    }

    pub fn set_padded(&mut self, block: Block, is_padded: bool) -> Result<(), Errno> {
        if is_padded {
            self.table.try_reserve(1)?;
            self.entry(block).is_padded.set(true);
        } else {
            self.get(block.address()).inspect(|it| it.is_padded.set(false));
        }
        Ok(())
    }

    /// Drops all that is attached to a block that is being freed.
    pub fn forget(&mut self, block: Block) {
        if let Some(attachment) = self.get(block.address()) {
            self.clear_weaks_of(block, attachment);
            self.table.remove(&block.address());
        }
    }

    /// Makes room for one more entry, and for every entry to be queued.
    pub fn reserve_one(&mut self) -> Result<(), Errno> {
        self.table.try_reserve(1)?;
        Ok(self.due.try_reserve(self.table.len() + 1)?)
    }

    /// Moves all that is attached to the block at `old` over to `new`, which `realloc` has made. Room must be reserved.
    pub fn follow(&mut self, old: Address, new: Block) {
        if let Some(attachment) = self.table.remove(&old) {
            if attachment.is_due.get() {
                self.due.push(new.address());
            }
            attachment.is_padded.set(self.is_padded(new));
            attachment.retarget_weaks(old, new);
            new.page.note_attachment();
            self.table.insert(new.address(), attachment);
        }
        if self.finalizing == old {
            self.finalizing = new.address();
        }
    }

    /// The addresses of the blocks with attachments, for a pack. The table gets room for all of them to move.
    pub(super) fn prepare_to_pack(&mut self, scope: Scope) -> Option<Vec<Address>> {
        let (mut attached, mut count) = (Vec::new(), 0);
        self.for_each(scope, |_, _| count += 1);
        attached.try_reserve_exact(count).ok()?;
        self.table.try_reserve(count).ok()?;
        self.for_each(scope, |block, _| attached.push(block.address()));
        Some(attached)
    }

    /// Follows the `attached` blocks to where a pack has put them.
    ///
    /// # Safety
    /// `forward` must give the address of each block's copy, or leave it as it is.
    pub(super) unsafe fn follow_pack(
        &mut self,
        directory: &Directory,
        attached: &[Address],
        forward: impl Fn(Address) -> Address,
    ) {
        let block_at = |address| directory.hunk_at(address).expect("a surviving block");
        for (old, new) in attached.iter().map(|&old| (old, forward(old))).filter(|(old, new)| old != new) {
            let attachment = self.table.remove(&old).expect("a listed entry");
            self.table.insert(new, attachment);
            block_at(new).page.note_attachment();
        }
        // SAFETY: the caller vouches for the copies.
        attached.iter().for_each(|&old| unsafe { self.forward_weak(block_at(forward(old)), &forward) });
        self.due.iter_mut().for_each(|address| *address = forward(*address));
    }

    /// The cheaper way to the attachments of the `condemned` pages.
    pub(super) fn scope<'a>(&self, condemned: &'a Condemned<'a>) -> Scope<'a> {
        let flagged = condemned.pages().filter(|page| page.has_attachments());
        if self.table.is_empty() || flagged.map(|page| page.live_count()).sum::<usize>() >= self.table.capacity() {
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
            Scope::Pages(condemned) => blocks_with_attachments(condemned)
                .for_each(|block| self.get(block.address()).map_or((), |attachment| each(block, attachment))),
        }
    }

    /// Drops all that is attached to unmarked blocks, and the entries that are empty.
    pub(super) fn forget_dead(&mut self, scope: Scope) {
        self.for_each(scope, |block, attachment| {
            if !block.survives() {
                self.clear_weaks_of(block, attachment)
            }
        });
        match scope {
            Scope::Table(directory) => self.table.retain(|&address, attachment| {
                !attachment.is_empty() && traced_block(directory, address).is_none_or(Block::survives)
            }),
            Scope::Pages(condemned) => blocks_with_attachments(condemned).for_each(|block| {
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

fn traced_block(directory: &Directory, address: Address) -> Option<Block> {
    directory.hunk_at(address).filter(|block| block.page.is_traced())
}

fn blocks_with_attachments(condemned: &Condemned) -> impl Iterator<Item = Block> {
    condemned.pages().filter(|page| page.has_attachments()).flat_map(Page::live_blocks)
}
