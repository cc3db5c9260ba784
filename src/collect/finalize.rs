//! Finalizers: setting them, and running those that a collection has made due.

use core::ffi::c_void;

use super::AnyHeap;
use super::attachments::{self, Attachment, Attachments};
use crate::heap::kind::Kind;
use crate::os::local::local;
use crate::os::relaxed::Relaxed;
use crate::os::sys::Errno;

/// When a heap is destroyed, finalizers that finalizers set run too, but not for ever.
const LAST_ROUNDS: usize = 64;

#[derive(Clone, Copy)]
pub struct Finalizer {
    pub function: unsafe extern "C" fn(*mut c_void, *mut c_void),
    pub context: usize,
}

impl Attachment {
    pub fn has_finalizer(&self) -> bool {
        self.finalizer.get().is_some()
    }

    pub fn is_due(&self) -> bool {
        self.is_due.get()
    }

    /// Queues the finalizer of the block at `address`, if it has one. `due` has room.
    pub(super) fn make_due(&self, address: usize, due: &mut Vec<usize>) {
        if self.has_finalizer() && !self.is_due.replace(true) {
            due.push(address);
        }
    }
}

/// Sets or removes the finalizer of the block at `address`.
pub fn set(address: usize, finalizer: Option<Finalizer>) -> Result<(), Errno> {
    attachments::with_block(address, |block, attachments| {
        if block.page.kind() == Kind::Manual {
            return Err(Errno::INVALID);
        }
        if finalizer.is_some() {
            // A collection must not need memory, so its room in the queue is made now.
            attachments.prepare_to_follow()?;
            attachments.entry(block).finalizer.set(finalizer);
        } else if let Some(attachment) = attachments.get(address) {
            attachment.finalizer.set(None);
            attachment.is_due.set(false);
            attachments.remove_if_empty(address);
        }
        Ok(())
    })
}

impl Attachments {
    fn next_due(&mut self) -> Option<(usize, Finalizer)> {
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

/// Runs the finalizers that are due, unless the caller is one. Returns how many ran.
pub fn run_due(owner: AnyHeap) -> usize {
    if local().in_finalizer.get() { 0 } else { run(owner) }
}

fn run(owner: AnyHeap) -> usize {
    let was_inside = local().in_finalizer.get();
    let mut count = 0;
    loop {
        let mut attachments = owner.attachments();
        let next = attachments.next_due();
        // The block stays in place: in the process heap by this frame, and in a private one by this field.
        if owner.heap().is_private() {
            attachments.finalizing = next.map_or(0, |(address, _)| address);
        }
        let Some((address, finalizer)) = core::hint::black_box(next) else { return count };
        drop(attachments);
        local().in_finalizer.set(true);
        // SAFETY: the program set this function for this block.
        unsafe { (finalizer.function)(address as *mut c_void, finalizer.context as *mut c_void) };
        local().in_finalizer.set(was_inside);
        core::hint::black_box(address);
        count += 1;
    }
}

/// Runs every finalizer of a heap that is about to go.
pub(super) fn run_all(owner: AnyHeap) {
    for _ in 0..LAST_ROUNDS {
        let mut attachments = owner.attachments();
        let Attachments { table, due, .. } = &mut *attachments;
        table.iter().for_each(|(&address, attachment)| attachment.make_due(address, due));
        drop(attachments);
        if run(owner) == 0 {
            return;
        }
    }
}
