//! The pages that the child of a `fork` shares with its parent.
//!
//! Filling a hole in one copies a system page, of which the hole may be a small part. So the child sets such pages aside
//! and takes new ones. A daemon whose parent has gone would waste those holes for good, so they come back into use once the
//! child has grown by as much as they amount to.

use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering};

use super::Heap;
use super::page::Page;
use super::page::class::PAGE;
use crate::base::relaxed::Relaxed;

/// The child may grow by this much more, since holes are counted only as each class comes to need a page.
const LEAST_GROWTH: usize = 4 << 20;

pub(super) struct Inheritance {
    /// The store's count of forks.
    generation: AtomicU8,
    /// Inherited pages are spared until the heap has this many bytes in use; 0 if they are not.
    spared_until: AtomicUsize,
}

impl Inheritance {
    pub const fn new() -> Inheritance {
        Inheritance { generation: AtomicU8::new(0), spared_until: AtomicUsize::new(0) }
    }

    #[inline]
    pub fn is_spared(&self) -> bool {
        self.spared_until.get() != 0
    }

    #[inline]
    pub fn spares(&self, page: &Page) -> bool {
        self.is_spared() && page.is_older_than(self.generation.get())
    }

    /// Counts the holes of a page that has been set aside.
    pub fn add_holes(&self, bytes: usize) {
        let _ = self
            .spared_until
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |until| (until != 0).then(|| until + bytes));
    }

    /// Ends the sparing if a heap with this many pages in use has grown enough.
    #[inline]
    pub fn note_growth(&self, used_pages: usize) {
        if self.is_spared() && used_pages.saturating_mul(PAGE) >= self.spared_until.get() {
            self.spared_until.set(0);
        }
    }
}

impl Heap {
    /// Runs in the child of a `fork`. One from a signal handler may find the store locked, and then spares nothing.
    pub fn spare_inherited_pages(&self) {
        if let Some(mut store) = self.store.try_lock() {
            store.generation = store.generation.wrapping_add(1);
            self.inheritance.generation.set(store.generation);
            self.inheritance.spared_until.set(store.used_pages * PAGE + LEAST_GROWTH);
        }
    }
}
