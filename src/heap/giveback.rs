//! Giving memory back to the system.
//!
//! There is no thread for this. Slow paths look at the clock, and fast paths fall into a slow one every so often. A
//! dirty page goes back once it has stayed free for one to two periods.

use core::sync::atomic::Ordering;

use super::Heap;
use super::cache::Cache;
use super::page::Page;
use crate::base::relaxed::Relaxed;
use crate::os::kernel::{memory, time};

/// Trades resident memory after a burst against page faults at the next one.
const PERIOD_NS: u64 = 500_000_000;

impl Heap {
    /// Does the housekeeping that is due. The caller holds no lock.
    #[inline]
    pub(in crate::heap) fn tick(&self, cache: Option<&Cache>) {
        let now = time::coarse_now_ns();
        if now >= self.next_decay_ns.get() || cache.is_some_and(|cache| now >= cache.next_tidy_ns.get()) {
            self.housekeep(cache, now);
        }
    }

    #[cold]
    fn housekeep(&self, cache: Option<&Cache>, now: u64) {
        if self.tracing.get() {
            return;
        }
        if let Some(cache) = cache.filter(|cache| now >= cache.next_tidy_ns.get())
            && cache.next_tidy_ns.replace(now + PERIOD_NS) != 0
        {
            cache.tidy(self, false);
        }
        let due = self.next_decay_ns.get();
        if now >= due && self.next_decay_ns.swap(now + PERIOD_NS, Ordering::Relaxed) == due && due != 0 {
            self.threads.scavenge(self, true);
            self.store.lock().decay(&self.directory, now, PERIOD_NS);
        }
    }

    /// Gives back all that it can, now. Returns the bytes.
    pub fn trim(&self, cache: Option<&Cache>) -> usize {
        let inside_pages = cache.map_or(0, |cache| cache.tidy(self, true));
        self.threads.scavenge(self, false);
        inside_pages
            + self.threads.orphans().map_or(0, |orphans| orphans.tidy(self, true))
            + self.give_back_free_pages()
    }

    /// Gives back every free page. Returns the bytes.
    pub fn give_back_free_pages(&self) -> usize {
        self.store.lock().give_back(&self.directory, false)
    }

    /// Gives back the system pages in `page` that hold only free hunks. Returns the bytes that were resident.
    ///
    /// Only the page's owner may do this, since nobody else allocates from it.
    pub fn give_back_inside(&self, page: &Page) -> usize {
        let mut bytes = 0;
        page.for_each_span(
            |word| page.free(word).get(),
            |span| {
                let span = memory::whole_pages(span);
                let resident = memory::resident_bytes(span);
                if resident > 0 {
                    self.store.lock().withdraw_huge_pages(self.directory.run_of(page));
                    // SAFETY: the hunks are free, and free hunks hold no state.
                    bytes += if unsafe { memory::discard(span) } { resident } else { 0 };
                }
            },
        );
        bytes
    }
}
