//! A cache: the bins and pages of one thread, or of one road of a private heap.
//!
//! Only the thread that has the cache touches its bins. Other threads reach its pages through the shelves' lock.

use core::cell::Cell;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::Heap;
use super::bin::{Bin, BinId, Bins};
use super::bump::Demand;
use super::class::PAGE;
use super::huge::Use;
use super::kind::Kind;
use super::manual::{FREES_PER_TICK, Stacks};
use super::page::{Page, State};
use super::shelves::{Shelves, enough_free};
use super::store::Request;
use crate::os::lock::Lock;
use crate::os::own;
use crate::os::relaxed::Relaxed;

/// A thread that has filled this many pages is likely to fill a huge page.
const PAGES_BEFORE_HUGE: usize = 8;
/// A hunk above this size may be used only in part.
pub(super) const LARGEST_DENSE: usize = 8 << 10;

#[repr(C)]
pub struct Cache {
    pub bins: Bins,
    /// Owns the large blocks of a road.
    large: Bin,
    /// Collectable bytes allocated, less those freed, that the heap's total does not have yet.
    pub(super) allocated: Cell<isize>,
    pub(super) next_tidy_ns: Cell<u64>,
    filled_pages: Cell<usize>,
    /// The thread that has the cache: see `threads`.
    pub(super) holder: AtomicU64,
    /// The next cache of a shared heap.
    pub(super) next: AtomicUsize,
    pub(super) shelves: Lock<Shelves>,
    pub(super) stacks: Stacks,
}

// SAFETY: every field is a number, a pointer, an optional reference, a lock or an array of those.
unsafe impl own::Zeroable for Cache {}
// SAFETY: the cells are used only by the thread that has the cache, and a lock orders each change of hands.
unsafe impl Sync for Cache {}
// SAFETY: as above.
unsafe impl Send for Cache {}

impl Page {
    /// The cache that owns the page.
    #[inline(always)]
    pub fn cache(&self) -> Option<&'static Cache> {
        // SAFETY: a bin names its cache before it owns a page, and a cache outlives its pages.
        self.bin().map(|bin| unsafe { &*(bin.cache.get() as *const Cache) })
    }
}

impl Cache {
    pub fn new() -> Option<Box<Cache>> {
        own::try_zeroed()
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        self as *const Cache as usize
    }

    /// Makes a bin's fast path succeed.
    #[inline]
    pub(super) fn refill(&self, heap: &Heap, id: BinId, demand: Demand) -> Option<()> {
        while !self.advance(id, demand) {
            self.switch_page(heap, id)?;
        }
        Some(())
    }

    /// Aims a bin at the next free hunks of its current page.
    #[inline(always)]
    pub(super) fn advance(&self, id: BinId, demand: Demand) -> bool {
        if id.kind != Kind::Manual && self.bins.collectable(id).next_run().is_some() {
            return true;
        }
        let bin = self.bins.get(id);
        let Some(page) = bin.page.get() else { return false };
        let Some(word) = (bin.next_word.get() as usize..page.words()).find(|&word| page.free(word).get() != 0) else {
            return false;
        };
        if id.kind == Kind::Manual {
            self.bins.manual(id.class).aim(page, word);
        } else {
            self.allocated.set(self.allocated.get() + self.bins.collectable(id).claim(page, word, demand) as isize);
        }
        true
    }

    /// Stops a bin's fast path, and frees what it had claimed.
    pub(super) fn unclaim(&self, id: BinId) {
        if id.kind == Kind::Manual {
            self.bins.manual(id.class).unaim();
        } else {
            self.allocated.set(self.allocated.get() - self.bins.collectable(id).unclaim() as isize);
        }
        self.bins.get(id).next_word.set(0);
    }

    /// Gives a bin that has run dry a page with free hunks.
    #[inline(never)]
    fn switch_page(&self, heap: &Heap, id: BinId) -> Option<()> {
        heap.forbid_callbacks();
        let bin = self.bins.get(id);
        let had_page = bin.cache.get() != 0;
        let mut shelves = self.shelves.lock();
        self.unclaim(id);
        shelves.merge_settled(heap, id);
        if let Some(page) = bin.page.get() {
            let free = page.free_count();
            if free >= enough_free(page) {
                return Some(());
            }
            bin.page.set(None);
            shelves.file(heap, page, page.hunks() - free);
            self.filled_pages.set(self.filled_pages.get() + usize::from(page.block_size() <= LARGEST_DENSE));
        }
        let reused =
            shelves.partial[id.index()].pop(&heap.directory).or_else(|| self.adopt_orphan(heap, &mut shelves, id));
        if let Some(page) = reused {
            self.make_current(heap, page, id);
            return Some(());
        }
        // Other bins may have whole pages to give up.
        shelves.merge_all_settled(heap);
        self.flush_full_stacks(heap, &mut shelves);
        drop(shelves);
        heap.tick(Some(self));
        let new = self.new_page(heap, id, had_page);
        let mut shelves = self.shelves.lock();
        // The search for memory merges even the pages that have not settled.
        let page = new.or_else(|| shelves.partial[id.index()].pop(&heap.directory))?;
        new.inspect(|page| self.own(&mut shelves, page));
        self.make_current(heap, page, id);
        Some(())
    }

    fn make_current(&self, heap: &Heap, page: &'static Page, id: BinId) {
        self.bins.follow(&heap.directory);
        page.countdown.set(FREES_PER_TICK);
        page.set_state(State::Current);
        self.bins.get(id).page.set(Some(page));
    }

    fn adopt_orphan(&self, heap: &Heap, shelves: &mut Shelves, id: BinId) -> Option<&'static Page> {
        let mut orphans = heap.threads.orphans()?.shelves.lock();
        orphans.merge(heap, id);
        orphans.partial[id.index()].pop(&heap.directory).inspect(|page| self.own(shelves, page))
    }

    fn new_page(&self, heap: &Heap, id: BinId, had_page: bool) -> Option<&'static Page> {
        let usage = match id.class.size() {
            size if size > LARGEST_DENSE && had_page => Use::Unknown,
            _ if self.filled_pages.get() >= PAGES_BEFORE_HUGE => Use::Dense,
            _ => Use::Sparse,
        };
        let request = |pages| Request { kind: id.kind, class: Some(id.class), pages, alignment: PAGE, usage };
        // A class that is used once should not cost a small heap several pages.
        let best = had_page.then(|| id.class.best_pages()).filter(|&best| best > id.class.least_pages());
        let take = |pages| heap.take_run(self, request(pages), false);
        best.and_then(take).or_else(|| take(id.class.least_pages()))
    }

    /// Becomes the owner of a page that is on no shelf and not pending.
    pub(super) fn own(&self, shelves: &mut Shelves, page: &Page) {
        if page.is_large() {
            self.large.cache.set(self.address());
            return page.set_bin(&self.large);
        }
        let id = BinId::of(page);
        let bin = self.bins.get(id);
        if bin.cache.get() == 0 {
            if id.kind == Kind::Manual {
                self.bins.manual(id.class).open(id.class, &self.stacks);
            }
            bin.cache.set(self.address());
            shelves.note_opened(id);
        }
        page.set_bin(bin);
    }

    /// Owns and files a page that is on no shelf and not pending, and of which `used` hunks are in use.
    pub(super) fn accept(&self, heap: &Heap, shelves: &mut Shelves, page: &Page, used: usize) {
        self.own(shelves, page);
        if page.is_large() { shelves.full.push(&heap.directory, page) } else { shelves.file(heap, page, used) }
    }
}
