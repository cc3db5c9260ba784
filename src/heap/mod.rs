//! The heap: a directory of pages, and for each page a bitmap of its hunks. No state lives inside a block.
//!
//! | Part | Job |
//! |---|---|
//! | [`allocate`], [`free`], [`resize`] | One block, once a fast path has failed |
//! | [`sweep`], [`giveback`] | Freeing what a collection has not marked; giving memory back as time passes |
//! | [`lasting`], [`late_sweep`] | Marks that outlast a pause; sweeping while the program runs |
//! | [`rest`] | The proof that nothing else runs in a heap |
//! | [`inheritance`] | The pages that the child of a `fork` leaves alone |
//! | [`process`] | The process heap, and the calling thread's cache in it |
//! | [`cache`] | The fast paths, and the pages that one thread or road owns |
//! | [`store`] | Free pages, and the addresses that they come from |
//! | [`page`] | The directory, a page's entry, and its bitmaps |
//! | [`stats`], [`verify`], [`fault`] | Counting, self-checks, and messages about a bad `free` |

pub mod allocate;
pub mod cache;
pub mod fault;
mod free;
pub mod giveback;
mod inheritance;
pub mod lasting;
pub mod late_sweep;
pub mod page;
pub mod process;
pub mod resize;
pub mod rest;
pub mod stats;
pub mod store;
pub mod sweep;
pub mod verify;

use crate::base::relaxed::Relaxed;
use core::sync::atomic::{self, AtomicBool, AtomicIsize, AtomicU8};

use crate::base::address::{Address, Span};
use crate::runtime::lock::Lock;
use cache::registry::CacheRegistry;
use giveback::Schedule;
use inheritance::Inheritance;
use late_sweep::LateSweep;
use page::Page;
use page::directory::Directory;
use page::index::{PageIndex, Run};
use store::Store;
use store::space::Space;

/// A heap: the process's, or a private one.
pub struct Heap {
    pub directory: Directory,
    store: Lock<Store>,
    /// The caches of a heap that threads share. A private heap's caches are its roads.
    threads: CacheRegistry,
    is_private: bool,
    limit: usize,
    /// A trace is under way, so nothing may be allocated or freed.
    tracing: AtomicBool,
    /// A [`lasting::Marks`].
    marks: AtomicU8,
    late_sweep: Lock<LateSweep>,
    /// Collectable bytes allocated, less those freed, since the last collection of the whole heap.
    allocated: AtomicIsize,
    schedule: Schedule,
    inheritance: Inheritance,
    has_served_malloc: AtomicBool,
}

impl Heap {
    /// A heap for many threads. It finds its addresses when it first needs them.
    pub const fn shared() -> Heap {
        Heap::new(Space::NONE, usize::MAX, false)
    }

    /// A heap for one thread at a time, which may commit `limit` bytes.
    pub fn private(space: Space, limit: usize) -> Heap {
        let heap = Heap::new(space, limit, true);
        heap.store.lock().space.place(&heap.directory);
        heap
    }

    const fn new(space: Space, limit: usize, is_private: bool) -> Heap {
        Heap {
            directory: Directory::new(),
            store: Lock::new(Store::new(space, limit)),
            threads: CacheRegistry::new(),
            is_private,
            limit,
            tracing: AtomicBool::new(false),
            marks: AtomicU8::new(lasting::Marks::Off as u8),
            late_sweep: Lock::new(LateSweep::new()),
            allocated: AtomicIsize::new(0),
            schedule: Schedule::new(),
            inheritance: Inheritance::new(),
            has_served_malloc: AtomicBool::new(false),
        }
    }

    pub fn is_private(&self) -> bool {
        self.is_private
    }

    /// The most that the heap may commit.
    pub fn limit(&self) -> usize {
        store::limit_or_option(self.limit)
    }

    /// Collectable bytes allocated, less those freed, since the last collection of the whole heap.
    pub fn allocated(&self) -> usize {
        self.allocated.load(atomic::Ordering::Relaxed).max(0) as usize
    }

    /// Whether `address` is in a page that the heap has, or has had.
    pub fn ever_held(&self, address: Address) -> bool {
        let store = self.store.lock();
        store.addresses(Run::new(PageIndex::FIRST, store.highest_top)).contains(address)
    }

    /// Whether the heap has ever had a manual block. This takes no lock.
    pub fn has_served_malloc(&self) -> bool {
        self.has_served_malloc.get()
    }

    /// Calls `each` with the first page of every run in use and the entries of guests, under the store's lock.
    pub fn for_each_page(&self, each: impl FnMut(&'static Page)) {
        let _store = self.store.lock();
        self.directory.pages().for_each(each);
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
