//! A cache: the bins and pages of one thread, or of one road of a private heap.
//!
//! Only the thread that has the cache touches its bins. Other threads reach its pages through the shelves' lock.

use core::cell::Cell;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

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
const LARGEST_DENSE: usize = 8 << 10;
/// A page left alone for this many tidyings gives back the system pages that hold no block.
const AGE_TO_TRIM: u8 = 2;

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
    fn unclaim(&self, id: BinId) {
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

    /// Has the pages of the hunks on a bin's stack count them as free.
    fn flush_stack(&self, heap: &Heap, shelves: &mut Shelves, id: BinId) {
        if id.kind == Kind::Manual {
            for page in self.bins.manual(id.class).drain().filter_map(|address| heap.directory.page_at(address)) {
                shelves.count_frees(heap, page, 1);
            }
        }
    }

    /// Flushes the stacks of small hunks that are full, as after many frees. Each of their hunks may be all that keeps a page.
    fn flush_full_stacks(&self, heap: &Heap, shelves: &mut Shelves) {
        let small = shelves.opened().take_while(|id| id.kind == Kind::Manual && id.class.size() <= LARGEST_DENSE);
        small.filter(|id| self.bins.manual(id.class).is_full()).for_each(|id| self.flush_stack(heap, shelves, id));
    }

    /// Files a bin's current page with the others.
    fn retire(&self, heap: &Heap, shelves: &mut Shelves, id: BinId) {
        self.flush_stack(heap, shelves, id);
        self.unclaim(id);
        if let Some(page) = self.bins.get(id).page.take() {
            shelves.file(heap, page, page.hunks() - page.free_count());
        }
    }

    /// Files the current page of every collectable bin.
    pub fn retire_collectable(&self, heap: &Heap) {
        let mut shelves = self.shelves.lock();
        shelves.merge_collectable(heap);
        shelves.opened().filter(|id| id.kind != Kind::Manual).for_each(|id| self.retire(heap, &mut shelves, id));
        heap.allocated.fetch_add(self.allocated.take(), Ordering::Relaxed);
    }

    /// Stops every bin's fast path, for a thread that was cut off anywhere.
    pub(super) fn unaim(&self) {
        for id in self.shelves.lock().opened() {
            self.unclaim(id);
            if id.kind == Kind::Manual {
                self.bins.manual(id.class).refresh_top();
            }
        }
    }

    /// Frees the empty pages that the bins hold on to.
    pub(super) fn retire_empty(&self, heap: &Heap) {
        let mut shelves = self.shelves.lock();
        shelves.merge_all(heap);
        for id in shelves.opened() {
            self.flush_stack(heap, &mut shelves, id);
            if self.bins.get(id).page.get().is_some_and(|page| page.live_count() == 0) {
                self.retire(heap, &mut shelves, id);
            }
        }
    }

    /// Frees the empty pages that the bins hold on to, and gives back memory inside pages that have long been sparse,
    /// or with `now` inside all. Returns the bytes of the second kind.
    pub(super) fn tidy(&self, heap: &Heap, now: bool) -> usize {
        self.retire_empty(heap);
        let (mut shelves, mut bytes) = (self.shelves.lock(), 0);
        for id in shelves.opened() {
            if now {
                self.retire(heap, &mut shelves, id);
            }
            for page in shelves.partial[id.index()].iter(&heap.directory) {
                let (age, is_sparse) = (page.age.get(), page.used() <= page.hunks() / 2);
                if now || (age == AGE_TO_TRIM && is_sparse) {
                    bytes += heap.give_back_inside(page);
                }
                if age != AGE_TO_TRIM || is_sparse {
                    // The age wraps, so that what was freed since goes back too, a minute or two later.
                    page.age.set(age.wrapping_add(1));
                }
            }
        }
        bytes
    }

    /// Takes every page off the shelves and out of the bins, and passes it to `each` with its count of used hunks.
    pub(super) fn empty(&self, heap: &Heap, mut each: impl FnMut(&'static Page, usize)) {
        let mut shelves = self.shelves.lock();
        shelves.merge_all(heap);
        shelves.opened().for_each(|id| self.retire(heap, &mut shelves, id));
        heap.allocated.fetch_add(self.allocated.take(), Ordering::Relaxed);
        for shelf in shelves.opened().map(Some).chain([None]) {
            for page in shelf.map_or(shelves.full, |id| shelves.partial[id.index()]).iter(&heap.directory) {
                shelves.unfile(heap, page);
                each(page, page.used());
            }
        }
    }
}
