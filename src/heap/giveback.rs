//! Giving memory back to the system.
//!
//! There is no thread for this. Slow paths look at the clock, and fast paths fall into a slow one every so often. A
//! dirty page goes back once it has stayed free for one to two periods.

use core::ops::Range;
use core::sync::atomic::Ordering;

use super::Heap;
use super::cache::Cache;
use super::class::PAGE;
use super::directory::Directory;
use super::huge::CHUNK_PAGES;
use super::page::Page;
use super::store::Store;
use crate::os::relaxed::Relaxed;
use crate::os::{memory, sys};

/// Trades resident memory after a burst against page faults at the next one.
const PERIOD_NS: u64 = 500_000_000;

impl Store {
    /// Gives back a run of free pages.
    fn discard(&mut self, mut run: Range<usize>) {
        // A huge page made its neighbours resident too, whether or not they were ever used.
        if self.huge.is_advised(run.start) {
            run.start -= self.free.bits().run_before(run.start).min(run.start % CHUNK_PAGES);
        }
        if self.huge.is_advised(run.end - 1) {
            let end = run.end.next_multiple_of(CHUNK_PAGES);
            run.end = self.free.bits().first(run.end..end, false).unwrap_or(end);
        }
        self.huge.withdraw(self.space.base, run.clone());
        // SAFETY: the pages are free.
        if unsafe { memory::discard(self.addresses(run.clone())) } {
            self.forget_dirt(run);
        }
    }

    /// Gives back a run of free pages, and mends any seams in its mapping.
    pub(super) fn map_afresh(&mut self, run: Range<usize>) {
        self.huge.withdraw(self.space.base, run.clone());
        // SAFETY: the pages are free.
        if unsafe { memory::map_afresh(self.addresses(run.clone())) } {
            memory::advise_huge(self.addresses(run.clone()), false);
            self.forget_dirt(run);
        }
    }

    /// Gives back the aged pages, or all dirty ones, until at most `kept` are dirty.
    fn discard_dirty(&mut self, only_aged: bool, kept: usize) {
        let mut from = 0;
        while self.dirty_pages > kept {
            let Some(run) = if only_aged { &self.aged } else { &self.dirty }.first_run(from..self.top) else { break };
            from = run.end;
            self.discard(run.end - run.len().min(self.dirty_pages - kept)..run.end);
        }
    }

    pub(super) fn give_back_over_limit(&mut self) {
        self.discard_dirty(false, (self.limit() / PAGE).saturating_sub(self.used_pages));
    }

    /// Unmaps the clean free chunks at the top.
    pub(super) fn shrink(&mut self, directory: &Directory) {
        let idle = self.top - self.free.bits().run_before(self.top);
        let end = idle.max(self.dirty.hull(idle..self.top).end) + 1;
        let (old, new) = (self.top, end.next_multiple_of(CHUNK_PAGES));
        // Some slack keeps a heap at its working size from mapping and unmapping in turn.
        if old <= new + CHUNK_PAGES.max(new / 4).min(32 * CHUNK_PAGES) {
            return;
        }
        self.huge.withdraw(self.space.base, new..old);
        // SAFETY: the pages are free, and zero bytes in their entries still say so.
        unsafe {
            if memory::unmap(self.addresses(new..old)) {
                self.free.set_free(new..old, false);
                self.top = new;
                directory.set_len(new);
                let entries = |page| directory.entry(page) as *const Page as usize;
                memory::discard(memory::whole_pages(entries(new)..entries(old - 1)));
            }
        }
    }

    fn give_back(&mut self, directory: &Directory, only_aged: bool) -> usize {
        let before = self.dirty_pages;
        self.discard_dirty(only_aged, 0);
        if self.dirty_pages < before {
            self.side.give_back(&self.space.side);
        }
        self.shrink(directory);
        (before - self.dirty_pages) * PAGE
    }

    fn decay(&mut self, directory: &Directory, now: u64) {
        self.give_back(directory, now < self.last_put_ns + PERIOD_NS);
        self.aged.words.copy_from_slice(&self.dirty.words);
    }
}

impl Heap {
    /// Does the housekeeping that is due. The caller holds no lock.
    #[inline]
    pub(super) fn tick(&self, cache: Option<&Cache>) {
        let now = sys::coarse_now_ns();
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
            self.store.lock().decay(&self.directory, now);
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
                let resident = memory::resident_bytes(span.clone());
                if resident > 0 {
                    let (mut store, start) = (self.store.lock(), self.directory.index_of(page).0 as usize);
                    let base = store.space.base;
                    store.huge.withdraw(base, start..start + page.pages());
                    drop(store);
                    // SAFETY: the hunks are free, and free hunks hold no state.
                    bytes += if unsafe { memory::discard(span) } { resident } else { 0 };
                }
            },
        );
        bytes
    }
}
