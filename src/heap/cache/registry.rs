//! The caches of a shared heap, and what becomes of them when their threads end.
//!
//! A cache is never freed. When its thread ends it is parked whole, for the next new thread. If the heap has to grow
//! first, its pages become *orphans*, which any thread takes one at a time.

use core::sync::atomic::{AtomicIsize, AtomicPtr, Ordering};

use super::Cache;
use crate::base::relaxed::Relaxed;
use crate::heap::Heap;
use crate::os::kernel::process::ThreadId;
use crate::os::libc::threads::Fork;
use crate::runtime::lock::Lock;

/// Values of a cache's `holder` that name no thread.
const PARKED_EMPTY: u64 = 0;
const PARKED: u64 = 1;
/// The process's only thread, which outlives any use of the heap.
pub const SOLE_THREAD: u64 = 2;

/// A thread can first allocate after its last destructor has run, so each new cache checks this many old ones.
const PROBES: usize = 2;

/// Names the calling thread as a cache's holder.
pub fn calling_thread() -> u64 {
    u64::from(ThreadId::first().0) << 32 | u64::from(ThreadId::current().0)
}

struct Registry {
    /// Has room for every cache.
    parked: Vec<&'static Cache>,
    count: usize,
    next_to_probe: Option<&'static Cache>,
}

pub struct CacheRegistry {
    registry: Lock<Registry>,
    /// The newest cache, which links to the others.
    newest: AtomicPtr<Cache>,
    orphans: AtomicPtr<Cache>,
    /// Pages that the heap may commit before scavenging pays again.
    grace: AtomicIsize,
}

fn cache_at(link: &AtomicPtr<Cache>) -> Option<&'static Cache> {
    // SAFETY: only the addresses of leaked caches are stored.
    unsafe { link.load(Ordering::Acquire).as_ref() }
}

impl CacheRegistry {
    pub(in crate::heap) const fn new() -> CacheRegistry {
        CacheRegistry {
            registry: Lock::new(Registry { parked: Vec::new(), count: 0, next_to_probe: None }),
            newest: AtomicPtr::new(core::ptr::null_mut()),
            orphans: AtomicPtr::new(core::ptr::null_mut()),
            grace: AtomicIsize::new(0),
        }
    }

    /// The cache that holds the pages that belong to no thread. Its bins are never used.
    #[inline]
    pub(in crate::heap) fn orphans(&self) -> Option<&'static Cache> {
        cache_at(&self.orphans)
    }

    /// Every cache, the orphans' last.
    pub(in crate::heap) fn caches(&self) -> impl Iterator<Item = &'static Cache> + use<> {
        core::iter::successors(cache_at(&self.newest), |cache| cache_at(&cache.next))
    }

    fn add_cache(&self, registry: &mut Registry) -> Option<&'static Cache> {
        registry.parked.try_reserve(registry.count + 1).ok()?;
        let cache = Box::leak(Cache::new()?);
        cache.next.store(self.newest.load(Ordering::Relaxed), Ordering::Relaxed);
        self.newest.store(cache, Ordering::Release);
        registry.count += 1;
        Some(cache)
    }

    /// Parks the cache of a thread that ended without saying so.
    fn probe(&self, registry: &mut Registry) {
        for _ in 0..PROBES {
            let Some(cache) = registry.next_to_probe.or_else(|| self.caches().next()) else { return };
            registry.next_to_probe = cache_at(&cache.next);
            let (process, thread) = (ThreadId((cache.holder.get() >> 32) as u32), ThreadId(cache.holder.get() as u32));
            // After a `fork` that ran no handlers, the numbers are the parent's and prove nothing.
            if process.0 != 0 && process == ThreadId::first() && thread.has_left(process) {
                registry.park(cache);
            }
        }
    }

    /// Whether enough has been committed since the last scavenge to pay for another.
    pub(in crate::heap) fn scavenging_pays(&self, pages: usize) -> bool {
        self.grace.fetch_sub(pages as isize, Ordering::Relaxed) < pages as isize
    }

    /// Frees or orphans the pages that other caches have no use for.
    pub(in crate::heap) fn scavenge(&self, heap: &Heap) {
        let Some(orphans) = self.orphans() else { return };
        self.orphan_parked(heap);
        orphans.lists.lock().merge_all(heap);
        let work: usize =
            self.caches().map(|cache| 1 + cache.lists.try_lock().map_or(0, |mut it| it.reclaim(heap))).sum();
        // Looking at a page costs far less than a quarter of what committing one does.
        self.grace.store(work as isize / 4, Ordering::Relaxed);
    }

    pub(in crate::heap) fn orphan_parked(&self, heap: &Heap) {
        let (registry, Some(orphans)) = (self.registry.lock(), self.orphans()) else { return };
        for cache in registry.parked.iter().filter(|cache| cache.holder.get() == PARKED) {
            cache.empty(heap, |page, used| orphans.accept(heap, &mut orphans.lists.lock(), page, used));
            cache.holder.set(PARKED_EMPTY);
        }
    }
}

impl Registry {
    fn park(&mut self, cache: &'static Cache) {
        cache.holder.set(PARKED);
        self.parked.push(cache);
    }
}

impl Heap {
    /// A cache for the thread `holder`: `wanted` if that is given and parked, or else any.
    pub fn attach(&self, holder: u64, wanted: Option<&Cache>) -> Option<&'static Cache> {
        let threads = &self.threads;
        let mut registry = threads.registry.lock();
        if threads.orphans().is_none() {
            threads.orphans.store(threads.add_cache(&mut registry)?.address().as_ptr(), Ordering::Release);
        }
        if registry.parked.is_empty() && holder != SOLE_THREAD {
            threads.probe(&mut registry);
        }
        let is_wanted = |cache: &&Cache| wanted.is_some_and(|wanted| core::ptr::eq(*cache, wanted));
        let position = wanted.and_then(|_| registry.parked.iter().rposition(is_wanted));
        let cache = match position.or(registry.parked.len().checked_sub(1)) {
            Some(position) => registry.parked.remove(position),
            None => threads.add_cache(&mut registry)?,
        };
        cache.holder.set(holder);
        // A thread that is trimming the cache has either seen its new holder, or its flag will be seen.
        core::sync::atomic::fence(Ordering::SeqCst);
        Some(cache)
    }

    /// Parks the cache of a thread that is ending.
    pub fn detach(&self, cache: &'static Cache) {
        self.threads.registry.lock().park(cache);
    }

    /// Takes every lock before a `fork`, and gives them up afterwards.
    pub fn at_fork(&self, step: Fork) {
        let threads = &self.threads;
        if step == Fork::Before {
            self.late_sweep.at_fork(step);
            threads.registry.at_fork(step);
        }
        threads.caches().for_each(|cache| cache.lists.at_fork(step));
        self.store.at_fork(step);
        if step != Fork::Before {
            threads.registry.at_fork(step);
            self.late_sweep.at_fork(step);
        }
    }

    /// In the child of a `fork`, parks the caches of the threads that were left behind.
    pub fn forget_other_threads(&self, own: Option<&Cache>) {
        self.distrust_clear_marks();
        let mut registry = self.threads.registry.lock();
        for cache in self.threads.caches().filter(|cache| cache.holder.get() > PARKED) {
            if own.is_some_and(|own| core::ptr::eq(own, cache)) {
                cache.holder.set(SOLE_THREAD);
            } else {
                cache.deselect();
                registry.park(cache);
            }
        }
    }
}

impl Cache {
    pub(super) fn has_thread(&self) -> bool {
        self.holder.get() > PARKED
    }

    /// The thread that has the cache, if it is one of this process's.
    pub(super) fn holding_thread(&self) -> Option<ThreadId> {
        match self.holder.get() {
            SOLE_THREAD => Some(ThreadId::first()),
            holder => Some(ThreadId(holder as u32)).filter(|_| (holder >> 32) as u32 == ThreadId::first().0),
        }
    }

    /// Whether the cache's thread has ended, and left pages.
    pub fn is_parked(&self) -> bool {
        self.holder.get() == PARKED
    }
}
