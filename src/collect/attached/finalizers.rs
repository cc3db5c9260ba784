//! Finalizers in the table of attachments, and the queue of those that are due.

use core::ffi::c_void;

use super::{Attachment, Attachments, Scope};
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::heap::page::block::Block;

#[derive(Clone, Copy)]
pub struct Finalizer {
    pub function: unsafe extern "C" fn(*mut c_void, *mut c_void),
    pub context: Address,
}

impl Attachment {
    pub fn has_finalizer(&self) -> bool {
        self.finalizer.get().is_some()
    }

    pub fn is_due(&self) -> bool {
        self.is_due.get()
    }

    /// Queues the finalizer of the block at `address`, if it has one. `due` has room.
    fn make_due(&self, address: Address, due: &mut Vec<Address>) {
        if self.has_finalizer() && !self.is_due.replace(true) {
            debug_assert!(due.len() < due.capacity());
            due.push(address);
        }
    }
}

impl Attachments {
    pub fn set_finalizer(&mut self, block: Block, finalizer: Option<Finalizer>) -> Result<(), Errno> {
        if finalizer.is_some() {
            // A collection must not need memory, so its room in the queue is made now.
            self.reserve_one()?;
            self.entry(block).finalizer.set(finalizer);
        } else if let Some(attachment) = self.get(block.address()) {
            attachment.finalizer.set(None);
            attachment.is_due.set(false);
            self.remove_if_empty(block.address());
        }
        Ok(())
    }

    /// Queues the finalizers of unmarked blocks. Returns whether any such block has one.
    pub fn make_dying_due(&mut self, scope: Scope) -> bool {
        let (mut due, mut any) = (core::mem::take(&mut self.due), false);
        self.for_each(scope, |block, attachment| {
            if attachment.has_finalizer() && !block.survives() {
                attachment.make_due(block.address(), &mut due);
                any = true;
            }
        });
        self.due = due;
        any
    }

    pub fn make_all_due(&mut self) {
        self.table.iter().for_each(|(&address, attachment)| attachment.make_due(address, &mut self.due));
    }

    pub fn due_count(&self) -> usize {
        self.due.len()
    }

    pub fn may_have_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// Takes a finalizer off the queue, and off its block.
    pub fn next_due(&mut self) -> Option<(Address, Finalizer)> {
        loop {
            let address = self.due.pop()?;
            if let Some(finalizer) = self.get(address).filter(|it| it.is_due.take()).and_then(|it| it.finalizer.take())
            {
                self.remove_if_empty(address);
                return Some((address, finalizer));
            }
        }
    }
}
