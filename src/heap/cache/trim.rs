//! Trimming: giving back the system pages inside a cache's pages that hold no block.
//!
//! That changes no bitmap and no list, so any thread can do it for one that sleeps. [`handshake`] makes it safe.

use core::sync::atomic::Ordering;

use super::lists::PageLists;
use super::registry::CacheRegistry;
use super::{Cache, handshake};
use crate::base::address::{Address, Span};
use crate::base::relaxed::Relaxed;
use crate::heap::Heap;
use crate::heap::giveback;
use crate::heap::page::class::{ALIGNMENT, PAGE};
use crate::heap::page::kind::Kind;
use crate::heap::page::{Note, Page, State};
use crate::heap::store::retention;
use crate::runtime::options::{self, NEVER};

/// A page is trimmed again once its level has fallen this far, which is by about three tenths.
const FALL: u8 = 4;
/// The most pages of each list that are looked at for a thread that naps, and the most threads trimmed in one round.
/// Both bound the delay of the thread that does it.
const MOST_PAGES_FOR_NAP: usize = 64;
const MOST_SLEEPERS: usize = 16;

/// Which pages to trim.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Those that have stayed sparse since the last time, and have emptied further since they were trimmed.
    Aged,
    /// The few of a small thread, unless that would split a huge page.
    Nap,
    All,
}

/// How far a thread has been trimmed since it last looked at the clock. It is kept in the low bits of that time.
const AWAKE: u64 = 0;
const NAPPING: u64 = 1;
const ASLEEP: u64 = 2;
/// Asleep, and other threads have freed its blocks.
const ASLEEP_AND_DUE: u64 = 3;
const STAGE: u64 = 3;

/// A count of blocks on a logarithmic scale, with eight steps to a doubling. It is never 0.
fn level(blocks: usize) -> u8 {
    let doubling = (blocks + 1).ilog2();
    (1 + 8 * doubling + ((blocks as u32 + 1) << 3 >> doubling & 7)) as u8
}

impl Heap {
    /// Trims a `page` of which nothing is allocated meanwhile. Returns about how many bytes were still resident.
    pub fn give_back_inside(&self, page: &Page) -> usize {
        // SAFETY: the caller is the owner, or the heap is at rest.
        unsafe { self.trim_page(page, page.hunks() - page.free_count(), &|word| page.holes(word)) }
    }

    /// Trims a `page` that has this many `blocks`, and these `free` hunks unless it is mixed.
    ///
    /// # Safety
    /// Nothing may be written meanwhile in those hunks, or in the gaps of a mixed page.
    unsafe fn trim_page(&self, page: &Page, blocks: usize, free: &dyn Fn(usize) -> u64) -> usize {
        let mut bytes = 0;
        // SAFETY: the caller vouches for the spans.
        let discard = |span: Span| bytes += unsafe { self.discard_inside(page, span) };
        if page.is_mixed() {
            let next = |from: Address| self.directory.mixed(page).next_gap(from, true);
            core::iter::successors(next(page.span().start), |gap| next(gap.end)).for_each(discard);
        } else {
            page.for_each_span(free, discard);
        }
        if page.trimmed_at.swap(level(blocks), Ordering::Relaxed) == level(blocks) { 0 } else { bytes }
    }

    /// Trims `page` if `depth` asks for that. The lock of its lists is held. `is_still` says that its owner writes to no
    /// manual hunk that is free now.
    fn trim_if_due(&self, page: &Page, depth: Depth, is_still: bool) -> usize {
        let (is_current, is_manual) = (page.state() == State::Current, page.kind() == Kind::Manual);
        if page.is_large() || (is_current && !(is_still && is_manual)) {
            return 0;
        }
        let blocks = match self.directory.guests_of(page) {
            _ if !is_current && !page.is_pending() => page.used(),
            guests => page.live_count() + guests.map_or(0, Page::live_count),
        };
        let is_due = match depth {
            Depth::Aged => {
                let has_fallen = page.trimmed_at.get() == 0 || level(blocks) + FALL <= page.trimmed_at.get();
                let is_sparse = has_fallen && (page.is_mixed() || blocks <= page.hunks() * 3 / 4);
                let was_sparse = page.has(Note::Aged);
                if is_sparse {
                    page.note(Note::Aged);
                }
                is_sparse && was_sparse
            }
            Depth::Nap => !self.store.lock().huge.is_huge(self.directory.index_of(page)),
            Depth::All => true,
        };
        let (mut copy, words) = ([0; PAGE / ALIGNMENT / 64], (0..page.words()).map(|word| page.free(word)));
        if !is_due {
            return 0;
        }
        // Only manual pages of one class have hunks on a stack. What another thread has freed stays free until a merge.
        let is_counted = handshake::counted_free(page.hunks(), || page.used(), words, &mut copy);
        if is_counted || is_still || !is_manual || page.is_mixed() {
            // SAFETY: one of the handshake's proofs holds, or no hunk of the page can be taken without the lock.
            return unsafe { self.trim_page(page, blocks, &|word| copy[word] | page.remote(word).get()) };
        }
        0
    }
}

impl Cache {
    /// Trims the pages on these `lists`, which are the cache's own and locked. Returns about how many bytes went back.
    pub(super) fn trim(&self, heap: &Heap, lists: &PageLists, depth: Depth, is_still: bool) -> usize {
        let most = if depth == Depth::Nap { MOST_PAGES_FOR_NAP } else { usize::MAX };
        // A full page may have large hunks that are free or on the stack, and any number that other threads have freed.
        let filed = lists.with_room().chain((depth != Depth::Aged || lists.pending_pages() > 0).then_some(lists.full));
        let filed = filed.flat_map(|list| list.iter(&heap.directory).take(most));
        let current = lists.opened().filter(|_| depth != Depth::Aged).filter_map(|id| self.bins.get(id).page.get());
        let pages = filed.chain(current).take_while(|_| depth == Depth::All || !heap.is_out_of_time());
        pages.map(|page| heap.trim_if_due(page, depth, is_still)).sum()
    }

    /// Trims the cache of another thread, which may be running.
    pub(in crate::heap) fn trim_from_outside(&self, heap: &Heap, depth: Depth) -> usize {
        let lists = self.lists.lock();
        let is_off_processor = || self.holding_thread().is_some_and(|thread| thread.is_off_processor());
        handshake::raise(&self.bins.is_being_trimmed, is_off_processor, |is_still| {
            self.trim(heap, &lists, depth, is_still)
        })
    }

    /// Notes that the cache's thread is at work at this time. Returns whether its period is over.
    #[inline(always)]
    pub(in crate::heap) fn note_activity(&self, now: u64) -> bool {
        self.active_ns.set(now & !STAGE | AWAKE);
        now.saturating_sub(self.tidied_ns.get()) >= retention::period_ns().max(giveback::round_ns())
    }

    /// Enters a `stage`, unless the thread has been at work since its time was read as `active`.
    fn change_stage(&self, active: u64, stage: u64) -> bool {
        self.active_ns.compare_exchange(active, active & !STAGE | stage, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }

    /// Starts the cache's next period. Returns whether it has had one.
    pub(in crate::heap) fn restart_period(&self, now: u64) -> bool {
        self.tidied_ns.replace(now) != 0
    }
}

impl CacheRegistry {
    /// Trims the threads that have not used the heap for a while. Returns false if it has left some for the next call.
    pub(in crate::heap) fn trim_sleepers(&self, heap: &Heap, now: u64, is_new_period: bool) -> bool {
        let (period, mut trimmed) = (retention::period_ns().max(giveback::round_ns()), 0);
        let caches = || self.caches().filter(|cache| options::DECAY_NS.get() != NEVER && cache.has_thread());
        // All are noted at once, since this call may not get to each.
        for cache in caches().take_while(|_| is_new_period) {
            let active = cache.active_ns.get();
            if active & STAGE == ASLEEP && cache.lists.lock().pending_pages() > 0 {
                cache.change_stage(active, ASLEEP_AND_DUE);
            }
        }
        for cache in caches() {
            let active = cache.active_ns.get();
            let (stage, depth) = match (active & STAGE, now.saturating_sub(active)) {
                (AWAKE | NAPPING, idle) if idle / 2 >= period => (ASLEEP, Depth::All),
                (AWAKE, idle) if idle >= period / 4 => (NAPPING, Depth::Nap),
                (ASLEEP_AND_DUE, _) => (ASLEEP, Depth::Aged),
                _ => continue,
            };
            if trimmed == MOST_SLEEPERS {
                return false;
            }
            if cache.change_stage(active, stage) {
                cache.trim_from_outside(heap, depth);
                trimmed += 1;
            }
        }
        true
    }
}
