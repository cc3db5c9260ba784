//! Private heaps and their roads. A road is a cache: the pages that it owns are its blocks.

use crate::base::relaxed::Relaxed;
use core::cell::{Cell, RefCell};
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use super::Collector;
use super::slots::{self, HeapSlot};
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::base::fallible;
use crate::heap::Heap;
use crate::heap::cache::Cache;
use crate::heap::store::space::CHUNK;
use crate::roots::registered::Callback;
use crate::runtime::options;

const DEFAULT_LIMIT: usize = 4 << 30;
/// No machine has this much, and no address space has room for many of them.
const GREATEST_SPAN: usize = 4 << 40;
/// Roads that were left are kept for the next ones, up to this many.
const SPARE_ROADS: usize = 4;

/// A heap that one thread uses at a time.
pub struct PrivateHeap {
    pub heap: Heap,
    pub(super) collector: Collector,
    pub roots: Option<Callback>,
    /// What callbacks are given.
    pub context: Address,
    /// Tells this heap from all that have had its slots.
    pub(super) serial: u64,
    pub(super) slots: &'static [HeapSlot],
    /// The outermost road, the open ones, then spares.
    #[allow(clippy::vec_box)]
    roads: RefCell<Vec<Box<Cache>>>,
    depth: Cell<usize>,
    /// The walks that are under way.
    pub(in crate::collect) walks: AtomicU32,
}

impl PrivateHeap {
    /// Makes a heap, and returns its handle.
    pub fn create(limit: usize, roots: Option<Callback>, context: Address) -> Option<&'static HeapSlot> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        options::load();
        let limit = if limit == 0 { DEFAULT_LIMIT } else { limit.min(GREATEST_SPAN) };
        // Offsets have to fit 32 bits where they can. Spare addresses keep big blocks from failing on fragmentation.
        let span =
            if limit <= DEFAULT_LIMIT { DEFAULT_LIMIT } else { (2 * limit).min(GREATEST_SPAN).next_multiple_of(CHUNK) };
        let mut roads = Vec::new();
        fallible::try_push(&mut roads, Cache::new()?)?;
        slots::occupy(span, |space, slots| {
            let (heap, collector) = (Heap::private(space, limit), Collector::new(true));
            let serial = MADE.fetch_add(1, Ordering::Relaxed);
            fallible::try_box(PrivateHeap {
                heap,
                collector,
                roots,
                context,
                serial,
                slots,
                roads: roads.into(),
                depth: 0.into(),
                walks: 0.into(),
            })
        })
    }

    /// Whether a walk is under way, during which the heap is not collected and nothing moves.
    pub(in crate::collect) fn is_walked(&self) -> bool {
        self.walks.load(Ordering::Relaxed) > 0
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

    /// Points the fast path at the innermost road, unless allocations are being sampled.
    pub fn route_fast_path(&self) {
        self.slots[0].set_road(self.road());
    }

    fn set_depth(&self, depth: usize) {
        self.depth.set(depth);
        self.road().bins.is_settled.set(false);
        self.route_fast_path();
        self.roads.borrow_mut().truncate(depth + 1 + SPARE_ROADS);
    }

    pub fn enter(&self) -> Result<(), Errno> {
        self.heap.forbid_callbacks();
        let depth = self.depth.get() + 1;
        if depth == self.roads.borrow().len() {
            Cache::new()
                .and_then(|road| fallible::try_push(&mut self.roads.borrow_mut(), road))
                .ok_or(Errno::NO_MEMORY)?;
        }
        self.set_depth(depth);
        Ok(())
    }

    /// The road around the innermost, unless that is the outermost.
    pub fn enclosing_road(&self) -> Option<&Cache> {
        self.depth.get().checked_sub(1).map(|depth| self.road_at(depth))
    }

    /// Closes the innermost road, which has given up all its pages.
    pub(in crate::collect) fn close_road(&self) {
        self.set_depth(self.depth.get() - 1);
    }
}
