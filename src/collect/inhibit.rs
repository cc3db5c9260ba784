//! Keeping collections of the process heap off.

use crate::base::relaxed::Relaxed;
use core::sync::atomic::{AtomicUsize, Ordering};

use super::heaps::AnyHeap;
use crate::os::libc::threads::Fork;

static INHIBITS: AtomicUsize = AtomicUsize::new(0);
static INTERNAL: AtomicUsize = AtomicUsize::new(0);

fn count_down(count: &AtomicUsize) {
    let _ = count.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |count| count.checked_sub(1));
}

pub fn begin() {
    INHIBITS.fetch_add(1, Ordering::SeqCst);
}

pub fn end() {
    count_down(&INHIBITS);
}

/// While one exists, the process heap is not collected. Unlike the program's inhibitions, it ends at a `fork`.
pub struct InternalInhibition(());

impl InternalInhibition {
    pub fn begin() -> InternalInhibition {
        INTERNAL.fetch_add(1, Ordering::SeqCst);
        InternalInhibition(())
    }
}

impl Drop for InternalInhibition {
    fn drop(&mut self) {
        count_down(&INTERNAL);
    }
}

pub fn applies_to(owner: AnyHeap) -> bool {
    matches!(owner, AnyHeap::Process) && INHIBITS.load(Ordering::SeqCst) + INTERNAL.load(Ordering::SeqCst) > 0
}

pub fn at_fork(step: Fork) {
    if step == Fork::InChild {
        INTERNAL.set(0);
    }
}
