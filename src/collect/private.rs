//! Private heaps and their roads. A road is a cache: the pages that it owns are its blocks.

use core::cell::{Cell, RefCell};

use super::slots::{self, Slot};
use super::{AnyHeap, Ledger, cycle, finalize};
use crate::heap::cache::Cache;
use crate::heap::space::CHUNK;
use crate::heap::{Heap, sweep};
use crate::os::own;
use crate::os::sys::Errno;
use crate::trace::roots::Callback;

const DEFAULT_LIMIT: usize = 4 << 30;
/// No machine has this much, and no address space has room for many of them.
const GREATEST_SPAN: usize = 4 << 40;
/// Roads that were left are kept for the next ones, up to this many.
const SPARE_ROADS: usize = 4;

/// A heap that one thread uses at a time.
pub struct PrivateHeap {
    pub heap: Heap,
    pub(super) ledger: Ledger,
    pub(super) roots: Option<Callback>,
    pub(super) context: usize,
    slots: &'static [Slot],
    /// The outermost road, the open ones, then spares.
    #[allow(clippy::vec_box)]
    roads: RefCell<Vec<Box<Cache>>>,
    depth: Cell<usize>,
}

impl PrivateHeap {
    /// Makes a heap, and returns its handle.
    pub fn create(limit: usize, roots: Option<Callback>, context: usize) -> Option<&'static Slot> {
        crate::options::load();
        let limit = if limit == 0 { DEFAULT_LIMIT } else { limit.min(GREATEST_SPAN) };
        // Offsets have to fit 32 bits where they can. Spare addresses keep big blocks from failing on fragmentation.
        let span =
            if limit <= DEFAULT_LIMIT { DEFAULT_LIMIT } else { (2 * limit).min(GREATEST_SPAN).next_multiple_of(CHUNK) };
        let mut roads = Vec::new();
        own::try_push(&mut roads, Cache::new()?)?;
        slots::occupy(span, |space, slots| {
            let (heap, ledger) = (Heap::private(space, limit), Ledger::new());
            own::try_box(PrivateHeap { heap, ledger, roots, context, slots, roads: roads.into(), depth: 0.into() })
        })
    }

    /// Runs the remaining finalizers, and frees everything.
    pub fn destroy(&'static self) {
        self.heap.forbid_callbacks();
        finalize::run_all(AnyHeap::Private(self));
        slots::vacate(self.slots);
    }

    fn road_at(&self, depth: usize) -> &Cache {
        // SAFETY: an open road is boxed, and stays until it is left.
        unsafe { &*core::ptr::from_ref::<Cache>(&self.roads.borrow()[depth]) }
    }

    /// The innermost road.
    pub fn road(&self) -> &Cache {
        self.road_at(self.depth.get())
    }

    /// The open roads, outermost first.
    pub fn roads(&self) -> impl Iterator<Item = &Cache> {
        (0..=self.depth.get()).map(|depth| self.road_at(depth))
    }

    fn set_depth(&self, depth: usize) {
        self.depth.set(depth);
        self.slots[0].set_road(self.road());
        self.roads.borrow_mut().truncate(depth + 1 + SPARE_ROADS);
    }

    pub fn enter(&self) -> Result<(), Errno> {
        self.heap.forbid_callbacks();
        let depth = self.depth.get() + 1;
        if depth == self.roads.borrow().len() {
            Cache::new().and_then(|road| own::try_push(&mut self.roads.borrow_mut(), road)).ok_or(Errno::NO_MEMORY)?;
        }
        self.set_depth(depth);
        Ok(())
    }

    /// Leaves the innermost road, keeping what is pinned, what `keep` visits, and all that they reach.
    pub fn leave(&'static self, keep: Option<Callback>) -> Result<(), Errno> {
        let outer = self.depth.get().checked_sub(1).ok_or(Errno::INVALID)?;
        if keep.is_none() && !sweep::is_watched(&self.heap, self.road()) {
            self.heap.drop_road(self.road());
        } else {
            cycle::leave(self, self.road_at(outer), keep);
        }
        self.set_depth(outer);
        finalize::run_due(AnyHeap::Private(self));
        Ok(())
    }
}
