//! How far a collection that is made in slices has come, and when its next slice is due.
//!
//! Slices are paid for by allocation. The bytes between two of them are recomputed each time, from the room and the work
//! that are left, so that the heap ends up no larger than with one long stop.

use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::pacer::Census;
use crate::base::address::Address;
use crate::base::relaxed::Relaxed;
use crate::heap::sweep::Swept;
use crate::os::kernel::writes::WriteTracker;
use crate::runtime::lock::Lock;
use crate::trace::Backlog;

/// Marking starts when so many tenths of the budget are spent. It has the rest, and is cut short after as much again.
const START_TENTHS: usize = 7;
/// The fewest bytes between two slices. A bin claims this many at once.
const LEAST_INTERVAL: usize = 4 << 10;
/// Slices that are kept in hand for the rounds, whose work is not known in advance.
const SPARE_SLICES: u64 = 32;
/// The heap grows by this share of the budget between two slices of a sweep.
const SWEEP_SHARE: usize = 512;
/// A rescan gets through about one byte in this time.
const RESCAN_NS: u64 = 4;

/// What the next slice does. Each phase but the last of the marking walks the heap from an address on.
#[derive(Clone, Copy)]
pub enum Phase {
    /// Clears the marks, and protects the pages.
    Prepare(Address),
    /// A *round* marks from the roots, and then rescans what was written. The first has nothing to rescan.
    Roots,
    Rescan(Address),
    /// So little is left that the next stop can end the marking.
    Ready,
    Sweep(Address, Swept, Census),
}

/// The time and the rescanned bytes of a round, leaving aside the search for written pages.
#[derive(Clone, Copy, Default)]
pub struct Effort {
    pub ns: u64,
    pub bytes: usize,
}

/// A collection between two slices.
pub struct Sliced {
    pub tracker: WriteTracker,
    pub backlog: Backlog,
    pub phase: Phase,
    pub rounds: u32,
    pub round: Effort,
    /// The bytes of blocks that were skipped, since they were never touched.
    pub untouched: usize,
    /// What had been allocated at the first slice, and what from then until the marking ended.
    pub started_at: usize,
    pub during_marking: usize,
    pub slice_ns: u64,
    /// The time of all slices so far.
    pub spent_ns: u64,
    last_round_ns: u64,
    /// What should have been allocated when the marking ends, and the most bytes between two slices.
    goal: usize,
    longest_interval: usize,
    interval: usize,
}

impl Sliced {
    pub fn new(tracker: WriteTracker, start: Address, target_ns: u64, allocated: usize, budget: usize) -> Sliced {
        Sliced {
            tracker,
            backlog: Backlog::default(),
            phase: Phase::Prepare(start),
            rounds: 0,
            round: Effort::default(),
            untouched: 0,
            started_at: allocated,
            during_marking: 0,
            slice_ns: (target_ns / 2).max(1),
            spent_ns: 0,
            last_round_ns: u64::MAX,
            goal: allocated + room(budget),
            longest_interval: usize::MAX,
            interval: 0,
        }
    }

    /// Ends a round, and decides whether another is needed. If the program writes faster than the rounds shrink, it gets
    /// less time between slices, and at last the slices get longer.
    pub fn end_round(&mut self) {
        let round = core::mem::take(&mut self.round);
        let has_shrunk = round.ns <= core::mem::replace(&mut self.last_round_ns, round.ns) / 2;
        // Such a round is mostly roots, which no further one makes fewer.
        let is_stuck = !has_shrunk && round.bytes as u64 * RESCAN_NS <= self.slice_ns;
        self.rounds += 1;
        self.phase =
            if self.rounds > 1 && (round.ns <= self.slice_ns || is_stuck) { Phase::Ready } else { Phase::Roots };
        if has_shrunk {
        } else if self.interval > LEAST_INTERVAL {
            self.longest_interval = self.interval / 4;
        } else {
            self.slice_ns *= 2;
        }
    }
}

fn room(budget: usize) -> usize {
    budget / 10 * (10 - START_TENTHS)
}

/// What a heap knows of its slices, also outside a pause.
pub struct Progress {
    /// It is taken out during a pause.
    state: Lock<Option<Box<Sliced>>>,
    /// The allocation at which the next slice is due, or 0 with none under way; and that at which the marking must end.
    next_at: AtomicUsize,
    last_at: AtomicUsize,
    /// How long the last marking took, in one stop or in many.
    marking_ns: AtomicU64,
    /// The kernel will not track writes.
    pub is_refused: AtomicBool,
    /// Tracking has failed, so the next collection is made in one stop.
    has_failed: AtomicBool,
}

impl Progress {
    pub(super) const fn new() -> Progress {
        Progress {
            state: Lock::new(None),
            next_at: AtomicUsize::new(0),
            last_at: AtomicUsize::new(0),
            marking_ns: AtomicU64::new(0),
            is_refused: AtomicBool::new(false),
            has_failed: AtomicBool::new(false),
        }
    }

    /// Whether the next collection would take longer than the target, even if the heap has doubled.
    #[inline]
    pub fn is_needed_for(&self, target_ns: u64) -> bool {
        self.marking_ns.get() > target_ns / 2
    }

    #[inline]
    fn wants_slices(&self, target_ns: Option<u64>) -> bool {
        target_ns.is_some_and(|target| self.is_needed_for(target) && !self.is_refused.get() && !self.has_failed.get())
    }

    /// The allocation at which the collector next has work.
    #[inline]
    pub fn threshold(&self, target_ns: Option<u64>, budget: usize) -> usize {
        match self.next_at.get() {
            0 if self.wants_slices(target_ns) => budget - room(budget),
            0 => budget,
            next => next,
        }
    }

    /// Whether that work is a slice, and not the stop that decides what dies.
    pub fn is_slice_next(&self, target_ns: Option<u64>, allocated: usize) -> bool {
        if self.is_under_way() { allocated < self.last_at.get() } else { self.wants_slices(target_ns) }
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.next_at.get() != 0
    }

    pub(super) fn take(&self) -> Option<Box<Sliced>> {
        self.next_at.set(0);
        self.state.lock().take()
    }

    /// Keeps a collection for its next slice. Returns the bytes until then.
    pub(super) fn keep(&self, mut sliced: Box<Sliced>, allocated: usize, budget: usize) -> usize {
        let left_ns = self.marking_ns.get().saturating_sub(sliced.spent_ns).max(sliced.spent_ns / 4);
        let slices = (left_ns * 3 / 2 / sliced.slice_ns + SPARE_SLICES) as usize;
        let (interval, last_at) = match sliced.phase {
            Phase::Sweep(..) => (budget / SWEEP_SHARE, usize::MAX),
            Phase::Ready => (sliced.interval, 0),
            _ => (
                (sliced.goal.saturating_sub(allocated) / slices).min(sliced.longest_interval),
                sliced.goal + room(budget),
            ),
        };
        let interval = interval.max(LEAST_INTERVAL);
        sliced.interval = interval;
        *self.state.lock() = Some(sliced);
        self.last_at.set(last_at);
        self.next_at.set(allocated + interval);
        interval
    }

    pub(super) fn note_failure(&self) {
        self.has_failed.set(true);
    }

    pub(super) fn note_marking(&self, ns: u64) {
        self.marking_ns.set(ns);
        self.has_failed.set(false);
    }
}
