//! Leaving a road, and destroying a private heap.

use super::heaps::{AnyHeap, Handle, slots};
use super::native::Native;
use super::{cycle, finalize, listener};
use crate::base::errno::Errno;
use crate::roots::registered::Callback;

/// Leaves the innermost road, keeping what is pinned, what `keep` visits, and all that they reach.
pub fn leave(handle: Handle, keep: Option<Callback>) -> Result<(), Errno> {
    let Some(AnyHeap::Private(private)) = handle.get() else { return Err(Errno::INVALID) };
    let (road, heir) = (private.road(), private.enclosing_road().ok_or(Errno::INVALID)?);
    if listener::is_running() {
        return Err(Errno::BUSY);
    }
    if keep.is_none() && !private.heap.has_attachments_in(road) {
        private.heap.drop_road(road);
    } else {
        cycle::collect_road(private, heir, &Native::for_road(keep, !private.is_walked()));
    }
    private.close_road();
    finalize::run_due(handle);
    Ok(())
}

/// Runs the heap's remaining finalizers, and frees everything.
pub fn destroy(handle: Handle) -> Result<(), Errno> {
    if listener::is_running() || matches!(handle.get(), Some(AnyHeap::Private(private)) if private.is_walked()) {
        return Err(Errno::BUSY);
    }
    finalize::run_all(handle);
    // A finalizer may have destroyed the heap itself.
    if let (Handle::Private(slot, _), Some(_)) = (handle, handle.get()) {
        // SAFETY: one thread uses a private heap, and the calls that are under way on it have only handles.
        unsafe { slots::vacate(slot) };
    }
    Ok(())
}
