//! When memory goes back to the system. `store/retention.rs` says how much is kept.
//!
//! By default there is no thread for this. Slow paths look at the clock, and fast paths fall into a slow one every so
//! often. Each thread then tidies its own cache once a period, and one of them makes a *round* for the whole heap.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::Heap;
use super::cache::Cache;
use super::cache::trim::Depth;
use super::page::Page;
use super::page::class::PAGE;
use super::store::discard::{MustSplit, Which};
use super::store::{Store, retention};
use crate::base::address::Span;
use crate::base::relaxed::Relaxed;
use crate::os::kernel::{memory, time};
use crate::runtime::options::{self, HugePages};

/// Rounds come four times a period, within these bounds. The upper one is also how soon a change of `decay` is noticed.
const SHORTEST_ROUND_NS: u64 = 4_000_000;
const LONGEST_ROUND_NS: u64 = 1_000_000_000;
/// The kernel takes a page back in about this time.
const DISCARD_NS: u64 = 8000;

pub(super) struct Schedule {
    next_round_ns: AtomicU64,
    last_decay_ns: AtomicU64,
    /// The store has more freed pages than it is allowed.
    has_surplus: AtomicBool,
    /// With a `pause` target: how long housekeeping may hold a thread up, and when the latest has to end.
    stall_ns: AtomicU64,
    deadline_ns: AtomicU64,
    /// That has left aged pages for the next round.
    is_behind: AtomicBool,
}

impl Schedule {
    pub const fn new() -> Schedule {
        Schedule {
            next_round_ns: AtomicU64::new(0),
            last_decay_ns: AtomicU64::new(0),
            has_surplus: AtomicBool::new(false),
            stall_ns: AtomicU64::new(0),
            deadline_ns: AtomicU64::new(0),
            is_behind: AtomicBool::new(false),
        }
    }
}

/// The time between two rounds.
pub fn round_ns() -> u64 {
    (retention::period_ns() / 4).clamp(SHORTEST_ROUND_NS, LONGEST_ROUND_NS)
}

impl Heap {
    /// Has the next tick give back what is over the allowance, now that manual pages have gone into the `store`.
    #[inline]
    pub(in crate::heap) fn check_surplus(&self, store: &mut Store) {
        if store.has_surplus() {
            self.schedule.has_surplus.set(true);
        }
    }

    /// Has unasked housekeeping done in parts that take about this long, or else all at once.
    pub fn limit_stalls(&self, ns: Option<u64>) {
        self.schedule.stall_ns.set(ns.unwrap_or(0));
    }

    /// Whether the housekeeping that is under way has had its time.
    pub(in crate::heap) fn is_out_of_time(&self) -> bool {
        self.schedule.stall_ns.get() != 0 && time::now_ns() >= self.schedule.deadline_ns.get()
    }

    /// Does the housekeeping that is due. `cache` is the caller's, and the caller holds no lock.
    #[inline]
    pub fn tick(&self, cache: Option<&Cache>) {
        let now = time::coarse_now_ns();
        let is_untidy = cache.is_some_and(|cache| cache.note_activity(now));
        if is_untidy || now >= self.schedule.next_round_ns.get() || self.schedule.has_surplus.get() {
            self.housekeep(cache.filter(|_| is_untidy), now);
        }
    }

    #[cold]
    fn housekeep(&self, untidy: Option<&Cache>, now: u64) {
        if self.tracing.get() {
            return;
        }
        if let stall_ns @ 1.. = self.schedule.stall_ns.get() {
            self.schedule.deadline_ns.set(time::now_ns() + stall_ns);
        }
        if let Some(cache) = untidy.filter(|cache| cache.restart_period(now)) {
            cache.tidy(self, self.trims_inside().then_some(Depth::Aged));
        }
        let (schedule, due) = (&self.schedule, self.schedule.next_round_ns.get());
        if now >= due && schedule.next_round_ns.swap(now + round_ns(), Ordering::Relaxed) == due {
            self.make_round(now);
        }
        if schedule.has_surplus.get() && schedule.has_surplus.swap(false, Ordering::Relaxed) {
            self.give_back(Which::Surplus);
        }
    }

    /// The free pages that never go back unasked. `mallopt` speaks only of the process heap.
    fn kept_pages(&self) -> usize {
        if self.is_private { 0 } else { retention::kept_pages() }
    }

    /// Whether the program has left room for giving back the inside of pages: all of it may be less than it wants kept.
    fn trims_inside(&self) -> bool {
        self.kept_pages() == 0 || self.kept_pages() < self.store.lock().used_pages
    }

    fn make_round(&self, now: u64) {
        let (last, period) = (self.schedule.last_decay_ns.get(), retention::period_ns());
        let (is_decay_due, trims_inside) = (now.saturating_sub(last) >= period, self.trims_inside());
        if last == 0 || is_decay_due {
            self.schedule.last_decay_ns.set(now);
        }
        let is_decay_due = is_decay_due && last != 0;
        if is_decay_due {
            self.threads.scavenge(self);
            self.threads.orphans().inspect(|orphans| _ = orphans.tidy(self, trims_inside.then_some(Depth::Aged)));
        }
        if trims_inside && !self.threads.trim_sleepers(self, now, is_decay_due) {
            self.schedule.next_round_ns.set(now);
        }
        if is_decay_due {
            let mut store = self.store.lock();
            store.allowance.age(now.saturating_sub(last) / 4 > period);
            if now.saturating_sub(store.last_put_ns) >= period {
                store.age();
            }
        }
        if is_decay_due || self.schedule.is_behind.get() {
            self.give_back_aged(now);
        }
    }

    /// Gives back the aged pages, or as many as there is time for. Once all have gone, the other dirty ones are aged.
    fn give_back_aged(&self, now: u64) {
        let most = Some(self.schedule.stall_ns.get()).filter(|&ns| ns != 0).map(|ns| ns.div_ceil(DISCARD_NS) as usize);
        let beyond = most.map_or(0, |most| self.store.lock().dirty_pages.saturating_sub(most));
        let given = self.give_back(Which::Aged { kept: self.kept_pages().max(beyond) }) / PAGE;
        self.schedule.is_behind.set(most.is_some_and(|most| given >= most));
        if self.schedule.is_behind.get() {
            self.schedule.next_round_ns.set(now + SHORTEST_ROUND_NS);
        } else {
            self.store.lock().age();
        }
    }

    /// Does all the housekeeping that is due, for a thread that has nothing else to do.
    pub fn catch_up(&self) {
        loop {
            self.tick(None);
            if self.tracing.get() || self.schedule.next_round_ns.get() > time::coarse_now_ns() {
                return;
            }
        }
    }

    /// Does the housekeeping that is due after a collection, which may be the only call that a program makes.
    pub fn tick_after_collection(&self) {
        if retention::period_ns() == 0 {
            self.store.lock().age();
            self.give_back_aged(time::coarse_now_ns());
        }
        self.tick(None);
    }

    /// Gives back all that it can, of every thread, now. `cache` is the caller's. Returns about how many bytes.
    pub fn trim(&self, cache: Option<&Cache>) -> usize {
        let mut bytes = cache.map_or(0, |cache| cache.tidy(self, Some(Depth::All)));
        self.threads.scavenge(self);
        for other in self.threads.caches().filter(|&other| cache.is_none_or(|own| !core::ptr::eq(own, other))) {
            bytes += other.trim_from_outside(self, Depth::All);
        }
        bytes + self.give_back_free_pages()
    }

    /// Gives back every free page. Returns the bytes.
    pub fn give_back_free_pages(&self) -> usize {
        self.give_back(Which::All)
    }

    fn give_back(&self, which: Which) -> usize {
        let mut pages = 0;
        loop {
            let mut store = self.store.lock();
            let (before, outcome) = (store.dirty_pages, store.give_back(&self.directory, which));
            pages += before - store.dirty_pages;
            drop(store);
            match outcome {
                Ok(()) => return pages * PAGE,
                Err(MustSplit(address)) => memory::split_huge(address),
            }
        }
    }

    /// Gives back the whole system pages of `span`, which lies in `page`. Returns their bytes.
    ///
    /// # Safety
    /// The span must hold no block, and none may be written there meanwhile.
    pub(in crate::heap) unsafe fn discard_inside(&self, page: &Page, span: Span) -> usize {
        let span = memory::whole_pages(span);
        while !span.is_empty()
            && let Err(MustSplit(address)) = { self.store.lock().leave_huge_pages(self.directory.run_of(page)) }
        {
            memory::split_huge(address);
        }
        // SAFETY: the caller vouches for the span, and free memory holds no state.
        if unsafe { memory::discard(span) } { span.len() } else { 0 }
    }

    /// Acts on the options, after a change.
    pub fn apply_options(&self) {
        self.schedule.next_round_ns.set(0);
        if options::huge_pages() == HugePages::Never {
            let store = &mut *self.store.lock();
            store.huge.stop_asking(&store.space, store.top);
        }
    }
}
