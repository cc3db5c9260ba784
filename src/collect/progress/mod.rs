//! How far a collection has come that is not made in one stop, and when its next step is due.
//!
//! Slices are paid for by allocation. The bytes between two of them are recomputed each time, from the room and the work
//! that are left, so that the heap ends up no larger than with one long stop.

pub mod cards;
pub mod writes;
pub mod young;

use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::pacer::Census;
use crate::base::address::Address;
use crate::base::relaxed::Relaxed;
use crate::heap::late_sweep::Sweep;
use crate::heap::sweep::Age;
use crate::os::libc::threads::Fork;
use crate::runtime::lock::{Guard, Lock};
use crate::trace::parallel::pool;
use crate::trace::{Backlog, Offsets};
use writes::Writes;

/// Marking has the last so many tenths of the budget, and is cut short after as much again. A marking thread gets as many
/// as it has lately needed to keep up.
const ROOM_TENTHS: usize = 3;
const FIRST_TENTHS_FOR_THREAD: usize = 6;
const MOST_TENTHS_FOR_THREAD: usize = 8;
/// The fewest bytes between two slices. A bin claims about this many at once.
const LEAST_INTERVAL: usize = 4 << 10;
/// Slices that are kept in hand for the rounds, whose work is not known in advance.
const SPARE_SLICES: u64 = 32;
/// A rescan gets through about one byte in this time.
const RESCAN_NS: u64 = 4;
const NEVER: usize = usize::MAX;
/// Stands for the start of the next young collection, which is planned only once the present one has ended.
pub(super) const YOUNG_IS_RUNNING: usize = NEVER - 1;

/// What the next slice does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Starts to track writes from this address on, and perhaps clears the marks there.
    Prepare {
        from: Address,
        clears: bool,
    },
    /// A *round* marks from the roots, finds what was written from an address on, and does the work that these give.
    Roots,
    Rescan(Address),
    Drain,
    /// So little is left that the next stop can end the marking.
    Ready,
}

/// A collection that is marking, between two slices.
pub struct Sliced {
    pub age: Age,
    pub phase: Phase,
    pub backlog: Backlog,
    pub offsets: Option<&'static Offsets>,
    /// The rounds that have ended, and the time of this one so far, leaving aside the search for writes.
    pub rounds: u32,
    pub round_ns: u64,
    /// The bytes of blocks that were skipped, since they were never touched; and those that were protected.
    pub untouched: usize,
    pub protected: usize,
    /// What had been allocated at the first slice.
    pub started_at: usize,
    pub slice_ns: u64,
    /// The time of all its work so far, and the marking thread's part of that.
    pub spent_ns: u64,
    pub thread_ns: u64,
    /// The processor time of its slices. A young collection is not blamed for a thread that had to wait.
    pub processor_ns: u64,
    /// The marking thread has had to drop work.
    pub is_broken: bool,
    expected_ns: u64,
    last_round_ns: u64,
    /// What should have been allocated when the marking ends, and when it is cut short.
    goal: usize,
    last_at: usize,
    /// The most bytes between two slices, and the present number.
    longest_interval: usize,
    interval: usize,
}

impl Sliced {
    /// Whether this round is the first, and starts with no marks.
    pub fn is_first_round(&self) -> bool {
        self.rounds == 0 && self.age == Age::Any
    }

    /// What it has cost the processors so far, and will in faults.
    pub fn cost_ns(&self) -> u64 {
        self.processor_ns + self.thread_ns + young::fault_ns(self.protected)
    }

    /// Ends a round, and decides whether another is needed. If the program writes faster than the rounds shrink, it gets
    /// less time between slices, and at last the slices get longer.
    pub fn end_round(&mut self) {
        let (ns, bytes) = (core::mem::take(&mut self.round_ns), core::mem::take(&mut self.backlog.rescanned));
        let has_shrunk = ns <= core::mem::replace(&mut self.last_round_ns, ns) / 2;
        // The last stop has other work too, so a round that would just fit is not the last while they still shrink.
        let fits = ns <= if has_shrunk && self.age == Age::Any { self.slice_ns / 2 } else { self.slice_ns };
        // Such a round is mostly roots, which no further one makes fewer.
        let is_stuck = !has_shrunk && bytes as u64 * RESCAN_NS <= self.slice_ns;
        self.phase = if !self.is_first_round() && (fits || is_stuck) { Phase::Ready } else { Phase::Roots };
        self.rounds += 1;
        if has_shrunk {
        } else if self.interval > LEAST_INTERVAL {
            self.longest_interval = self.interval / 4;
        } else {
            self.slice_ns *= 2;
        }
    }
}

/// A collection whose marking has ended, until its sweep has.
#[derive(Clone, Copy)]
pub struct Ending {
    pub plan: Sweep,
    /// It was marked in slices.
    pub was_sliced: bool,
    /// What the roots amounted to.
    pub census: Census,
    /// The bytes that were allocated while it marked, and those of surviving leaves that were never touched.
    pub during_marking: usize,
    pub untouched_leaves: usize,
    /// A young one's time so far, with that of the faults which it has caused.
    pub cost_ns: u64,
    /// No young collection may start from its marks.
    pub is_abandoned: bool,
}

impl Ending {
    pub fn new(plan: Sweep, census: Census) -> Ending {
        Ending {
            plan,
            was_sliced: false,
            census,
            during_marking: 0,
            untouched_leaves: 0,
            cost_ns: 0,
            is_abandoned: false,
        }
    }
}

/// What is under way. A pause takes out the part that it works on.
pub struct State {
    pub sliced: Option<Box<Sliced>>,
    pub ending: Option<Ending>,
    /// It is there for as long as marks rely on it, and then until the heap has been released from this address on.
    pub writes: Option<Writes>,
    pub releasing: Option<Address>,
    pub account: young::Account,
}

/// What a heap knows of its slices, also outside a pause.
pub struct Progress {
    state: Lock<State>,
    /// A sweep or a release is under way, which allocation has to help with.
    pub has_work_left: AtomicBool,
    /// A thread is waiting for the lock, which the marking thread would otherwise take again and again.
    pub is_awaited: AtomicBool,
    /// The allocation at which the next slice is due, or 0 with none under way; and that at which the marking must end.
    next_at: AtomicUsize,
    last_at: AtomicUsize,
    /// The allocation at which a young collection starts, if one may.
    young_at: AtomicUsize,
    /// The tenths of the budget for a marking thread, or 0 in a heap that gets none.
    tenths_for_thread: AtomicUsize,
    /// How long the last marking of the whole heap took, in one stop or in many.
    marking_ns: AtomicU64,
    /// The kernel will not track writes.
    pub is_refused: AtomicBool,
    /// The marks cannot be trusted, so the next collection is made in one stop.
    has_failed: AtomicBool,
}

impl Progress {
    pub(super) const fn new(is_private: bool) -> Progress {
        let state = State { sliced: None, ending: None, writes: None, releasing: None, account: young::Account::NEW };
        Progress {
            state: Lock::new(state),
            has_work_left: AtomicBool::new(false),
            is_awaited: AtomicBool::new(false),
            next_at: AtomicUsize::new(0),
            last_at: AtomicUsize::new(0),
            young_at: AtomicUsize::new(NEVER),
            tenths_for_thread: AtomicUsize::new(if is_private { 0 } else { FIRST_TENTHS_FOR_THREAD }),
            marking_ns: AtomicU64::new(0),
            is_refused: AtomicBool::new(false),
            has_failed: AtomicBool::new(false),
        }
    }

    pub(super) fn lock(&self) -> Guard<'_, State> {
        self.state.lock()
    }

    pub(super) fn at_fork(&self, step: Fork) {
        self.is_awaited.set(step == Fork::Before);
        self.state.at_fork(step);
    }

    pub fn marking_ns(&self) -> u64 {
        self.marking_ns.get()
    }

    /// Whether the next collection would take longer than the target, even if the heap has doubled.
    #[inline]
    pub fn is_needed_for(&self, target_ns: u64) -> bool {
        self.marking_ns.get() > target_ns / 2
    }

    #[inline]
    pub(super) fn wants_slices(&self, target_ns: Option<u64>) -> bool {
        target_ns.is_some_and(|target| self.is_needed_for(target) && !self.is_refused.get() && !self.has_failed.get())
    }

    /// The part of the `budget` in which the whole heap is marked.
    fn room(&self, budget: usize) -> usize {
        let tenths = if pool::wanted_markers() > 1 { self.tenths_for_thread.get() } else { 0 };
        budget / 10 * tenths.max(ROOM_TENTHS)
    }

    /// The allocation at which the collector next has work.
    #[inline]
    pub fn threshold(&self, target_ns: Option<u64>, budget: usize) -> usize {
        match self.next_at.get() {
            0 if self.wants_slices(target_ns) => (budget - self.room(budget)).min(self.young_at.get()),
            0 => budget,
            next => next,
        }
    }

    /// Whether that work is a slice, and not the stop that decides what dies.
    pub fn is_slice_next(&self, target_ns: Option<u64>, allocated: usize) -> bool {
        if self.is_marking() { allocated < self.last_at.get() } else { self.wants_slices(target_ns) }
    }

    pub fn is_marking(&self) -> bool {
        self.next_at.get() != 0
    }

    /// Whether a young collection is under way, or the marks are kept for one.
    pub fn awaits_young(&self) -> bool {
        self.young_at.get() != NEVER
    }

    /// Has a young collection start at this much allocation, or none.
    pub(super) fn plan_young(&self, at: Option<usize>) {
        self.young_at.set(at.unwrap_or(NEVER));
    }

    /// Which blocks may die in a collection that starts now.
    pub(super) fn age_due(&self, allocated: usize, budget: usize) -> Age {
        if self.awaits_young() && allocated < budget - self.room(budget) { Age::Young } else { Age::Any }
    }

    /// A collection that starts in this `phase`. A young one should end within so many more bytes.
    pub(super) fn new_sliced(
        &self,
        phase: Phase,
        young: Option<usize>,
        target_ns: u64,
        allocated: usize,
        budget: usize,
    ) -> Sliced {
        let goal = allocated + young.unwrap_or(self.room(budget));
        Sliced {
            age: if young.is_some() { Age::Young } else { Age::Any },
            phase,
            backlog: Backlog::default(),
            offsets: None,
            rounds: 0,
            round_ns: 0,
            untouched: 0,
            protected: 0,
            started_at: allocated,
            slice_ns: (target_ns / 2).max(1),
            spent_ns: 0,
            thread_ns: 0,
            processor_ns: 0,
            is_broken: false,
            expected_ns: if young.is_some() { 0 } else { self.marking_ns.get() },
            last_round_ns: u64::MAX,
            goal,
            last_at: goal + budget / 10 * ROOM_TENTHS,
            longest_interval: usize::MAX,
            interval: 0,
        }
    }

    /// Takes the collection that is marking, for a pause.
    pub(super) fn take(&self) -> Option<Box<Sliced>> {
        self.take_from(&mut self.state.lock())
    }

    pub(super) fn take_from(&self, state: &mut State) -> Option<Box<Sliced>> {
        self.next_at.set(0);
        state.sliced.take()
    }

    /// Takes the lock while the marking thread may be running.
    pub(super) fn lock_ahead_of_thread(&self) -> Guard<'_, State> {
        self.is_awaited.set(true);
        let state = self.lock();
        self.is_awaited.set(false);
        state
    }

    /// Plans the next slice. Returns the bytes until then.
    pub(super) fn pace(&self, sliced: &mut Sliced, allocated: usize) -> usize {
        let left_ns = sliced.expected_ns.saturating_sub(sliced.spent_ns).max(sliced.spent_ns / 4);
        let slices = (left_ns * 3 / 2 / sliced.slice_ns + SPARE_SLICES) as usize;
        if sliced.phase != Phase::Ready {
            sliced.interval = (sliced.goal.saturating_sub(allocated) / slices).min(sliced.longest_interval);
        }
        sliced.interval = sliced.interval.max(LEAST_INTERVAL);
        self.last_at.set(if sliced.phase == Phase::Ready { 0 } else { sliced.last_at });
        self.next_at.set(allocated + sliced.interval);
        sliced.interval
    }

    /// Puts the next slice off for the work that the marking thread has done in this time, but not beyond one interval.
    pub(super) fn credit(&self, sliced: &mut Sliced, ns: u64, allocated: usize) {
        let earned = (sliced.interval as u128 * u128::from(ns) / u128::from(sliced.slice_ns)) as usize;
        let due = self.next_at.get() + earned;
        self.pace(sliced, allocated);
        self.next_at.set(self.next_at.get().min(due));
    }

    pub(super) fn note_failure(&self) {
        self.has_failed.set(true);
    }

    /// Notes that a collection starts with no marks, in one stop.
    pub(super) fn note_fresh_start(&self) {
        self.has_failed.set(false);
    }

    /// Notes how long a marking of the whole heap has taken.
    pub(super) fn note_marking(&self, ns: u64) {
        self.marking_ns.set(ns);
    }

    /// Gives the marking thread more room next time if the program had to do much of the work, and less if it had plenty.
    pub(super) fn note_thread(&self, sliced: &Sliced, allocated: usize) {
        let tenths = self.tenths_for_thread.get();
        if sliced.thread_ns == 0 {
        } else if allocated < sliced.started_at + (sliced.goal - sliced.started_at) / 2 {
            self.tenths_for_thread.set((tenths - 1).max(ROOM_TENTHS));
        } else if sliced.thread_ns < sliced.spent_ns / 4 * 3 {
            self.tenths_for_thread.set((tenths + 1).min(MOST_TENTHS_FOR_THREAD));
        }
    }
}
