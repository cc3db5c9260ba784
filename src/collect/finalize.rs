//! Running the finalizers that a collection has made due.

use super::attached::finalizers::Finalizer;
use super::heaps::{AnyHeap, Handle};
use crate::base::address::Address;
use crate::base::relaxed::Relaxed;
use crate::os::arch;
use crate::runtime::thread::local;

/// Runs the finalizers that are due, unless the caller is one. Returns how many ran.
pub fn run_due(handle: Handle) -> usize {
    if local().in_finalizer.get() { 0 } else { run(handle) }
}

/// Runs the finalizers that are due. Returns how many ran.
pub(super) fn run(handle: Handle) -> usize {
    let was_inside = local().in_finalizer.get();
    let mut count = 0;
    while let Some((address, finalizer)) = handle.get().and_then(next_due) {
        local().in_finalizer.set(true);
        // SAFETY: the program set this function for this block.
        arch::holding(address, || unsafe { (finalizer.function)(address.as_ptr(), finalizer.context.as_ptr()) });
        local().in_finalizer.set(was_inside);
        count += 1;
    }
    count
}

/// The block stays in place while its finalizer runs: in the process heap because the thread holds its address, and in a
/// private one because the table names it.
#[inline(always)]
fn next_due(owner: AnyHeap) -> Option<(Address, Finalizer)> {
    let mut attachments = owner.attachments();
    let next = attachments.next_due();
    if owner.heap().is_private() {
        attachments.finalizing = next.map_or(Address::NULL, |(address, _)| address);
    }
    core::hint::black_box(next)
}
