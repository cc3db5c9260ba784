//! The heap: a directory of pages, and for each page a bitmap of its hunks. No state lives inside a block.
//!
//! From the bottom up: [`space`] maps addresses, [`store`] hands out runs of pages, [`page`] and [`bitmaps`] describe
//! one, [`shelves`] file a cache's pages by how full they are, [`manual`] and [`bump`] hold the fast paths, and [`cache`]
//! refills them.
//!
//! Locks nest in this order: the list of threads, a cache's shelves, the orphans' shelves, the store.

pub mod alloc;
pub mod bin;
mod bitmaps;
pub mod bits;
pub mod block;
mod bump;
pub mod cache;
pub mod class;
pub mod directory;
pub mod fault;
mod free;
mod giveback;
mod grow;
mod huge;
pub mod kind;
mod list;
pub mod manual;
pub mod page;
mod poison;
pub mod process;
mod remote;
pub mod resize;
mod retire;
mod runs;
mod shelves;
mod side;
pub mod space;
pub mod stats;
mod store;
pub mod sweep;
pub mod threads;
pub mod traced;
pub mod verify;

use core::sync::atomic::{self, AtomicBool, AtomicIsize, AtomicU64};

use crate::os::Span;
use crate::os::lock::Lock;
use directory::Directory;
use space::Space;
use store::Store;
use threads::Threads;

/// A heap: the process's, or a private one.
pub struct Heap {
    pub directory: Directory,
    store: Lock<Store>,
    /// The caches of a heap that threads share. A private heap's caches are its roads.
    threads: Threads,
    is_private: bool,
    limit: usize,
    /// A trace is under way, so nothing may be allocated or freed.
    tracing: AtomicBool,
    /// Collectable bytes allocated, less those freed, since the last sweep.
    allocated: AtomicIsize,
    next_decay_ns: AtomicU64,
}

impl Heap {
    /// A heap for many threads. It finds its addresses when it first needs them.
    pub const fn shared() -> Heap {
        Heap::new(Space::NONE, usize::MAX, false)
    }

    /// A heap for one thread at a time, which may commit `limit` bytes.
    pub fn private(space: Space, limit: usize) -> Heap {
        let heap = Heap::new(space, limit, true);
        heap.directory.place(&heap.store.lock().space);
        heap
    }

    const fn new(space: Space, limit: usize, is_private: bool) -> Heap {
        Heap {
            directory: Directory::new(),
            store: Lock::new(Store::new(space, limit)),
            threads: Threads::new(),
            is_private,
            limit,
            tracing: AtomicBool::new(false),
            allocated: AtomicIsize::new(0),
            next_decay_ns: AtomicU64::new(0),
        }
    }

    pub fn is_private(&self) -> bool {
        self.is_private
    }

    /// The most that the heap may commit.
    pub fn limit(&self) -> usize {
        store::limit_or_option(self.limit)
    }

    /// Collectable bytes allocated, less those freed, since the last sweep.
    pub fn allocated(&self) -> usize {
        self.allocated.load(atomic::Ordering::Relaxed).max(0) as usize
    }

    /// Whether `address` is in a page that the heap has, or has had.
    pub fn ever_held(&self, address: usize) -> bool {
        let store = self.store.lock();
        store.addresses(1..store.highest_top).contains(&address)
    }

    /// All the addresses that the heap may come to use, once it has any.
    pub fn reach(&self) -> Span {
        self.store.lock().space.reach()
    }

    /// Calls `each` with everything that the heap has mapped, until it fails.
    pub fn for_each_mapping<E>(&self, each: impl FnMut(Span) -> Result<(), E>) -> Result<(), E> {
        self.store.lock().mappings().try_for_each(each)
    }
}

/// A sequentially consistent update already comes before a later load of that kind. The model checker does not know
/// that, and puts a fence here.
#[inline(always)]
fn order_after_update() {}
