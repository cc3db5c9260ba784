//! Signalling threads, round after round, until none is left running.
//!
//! A listing may leave threads out while others end, so it proves nothing. The proof is the kernel's count of threads,
//! which is taken at one instant: if it equals the caller, the threads that had parked before that instant and the spared
//! ones that are listed after it, then no other thread exists. With no count, the C library's list must do.
//!
//! A thread that does not answer may be waiting for one that is parked, as a new thread with an affinity waits for its
//! creator. So the others are never held for long: they run until it has parked, and are then stopped again.

use core::time::Duration;

use super::StopError;
use super::listing::{Known, Listed, ThreadSet};
use super::parking::ClosedGate;
use crate::os::kernel::process::ThreadId;
use crate::os::kernel::signal::StopsBlocked;
use crate::os::kernel::threads::{self, Activity};
use crate::os::kernel::{emulator, signal, time};
use crate::runtime::lock::Lock;

/// How long a round waits for the next answer.
const ROUND: Duration = Duration::from_micros(500);
/// How long parked threads are held for one that is asleep, and for one that may only lack a processor. Longer holds
/// freeze the program; shorter ones let the others compete with a thread that is about to answer.
const HOLD_FOR_SLEEPER: Duration = Duration::from_millis(1);
const HOLD_FOR_RUNNER: Duration = Duration::from_millis(20);
/// How long a stop waits for a thread that blocks the signal, or for one that it cannot find.
const PATIENCE_IN_DOUBT: Duration = Duration::from_millis(500);
/// The same, when the last stop has failed for that reason.
const PATIENCE_AFTER_FAILURE: Duration = Duration::from_millis(10);

struct History {
    known: Known,
    /// How many stops in a row have failed.
    failures: u32,
    /// The last one has failed for a thread that it could not find.
    has_missed_thread: bool,
}

impl History {
    const EMPTY: History = History { known: Known::new(), failures: 0, has_missed_thread: false };
}

static HISTORY: Lock<History> = Lock::new(History::EMPTY);

/// One stop of the threads of `process`, by its thread `own`.
pub struct Stop<'a> {
    pub process: ThreadId,
    pub own: ThreadId,
    pub exempt: &'a dyn Fn(ThreadId) -> bool,
    /// The longest that it may wait for answers.
    pub patience: Duration,
    pub blocked: StopsBlocked,
}

/// What a round has found.
enum Round {
    AllParked,
    /// This many threads will be parked once all have answered. One of those that have yet to is named.
    Waiting(u32, ThreadId),
    /// Threads have parked since they were counted.
    Outdated,
    /// No listed thread runs, but the listing is not whole.
    Incomplete,
}

impl Stop<'_> {
    pub fn run(&self, gate: &mut ClosedGate) -> Result<(), StopError> {
        let history = &mut *HISTORY.lock();
        let outcome = self.until_parked(gate, history);
        history.failures = if outcome.is_ok() { 0 } else { history.failures.saturating_add(1) };
        history.has_missed_thread = matches!(outcome, Err(StopError::UnknownThread));
        outcome.inspect(|()| history.known.remember(self.process, gate.contexts()))
    }

    fn until_parked(&self, gate: &mut ClosedGate, history: &mut History) -> Result<(), StopError> {
        let History { known, failures, has_missed_thread } = history;
        if let Some(straggler) = gate.unanswered() {
            // Its signal is still queued, unless another thread has its number by now. One for each stop would pile up.
            if failures.is_power_of_two() {
                signal::send_again(self.process, straggler);
            }
            self.await_straggler(gate, known, straggler, &mut { PATIENCE_AFTER_FAILURE })?;
        }
        let (mut signalled, mut left, mut held) = (ThreadSet::new(), self.patience, Duration::ZERO);
        // An ending thread has left the C library's list, but the kernel counts it until it has had a processor again.
        let mut left_to_find = if *has_missed_thread { PATIENCE_AFTER_FAILURE } else { PATIENCE_IN_DOUBT.min(left) };
        loop {
            match self.round(gate, known, &mut signalled)? {
                Round::AllParked => return Ok(()),
                Round::Outdated => continue,
                Round::Waiting(count, _) if gate.await_count(count, ROUND) => continue,
                Round::Waiting(_, straggler) => {
                    held += ROUND;
                    let activity = threads::activity(straggler);
                    let hold = if activity == Some(Activity::Asleep) { HOLD_FOR_SLEEPER } else { HOLD_FOR_RUNNER };
                    if held < hold && activity != Some(Activity::Inert) {
                        continue;
                    }
                    left = left.checked_sub(held).ok_or(StopError::Silent(straggler))?;
                    self.await_straggler(gate, known, straggler, &mut left)?;
                }
                Round::Incomplete => {
                    held += ROUND / 8;
                    if held < HOLD_FOR_SLEEPER {
                        time::sleep(ROUND / 16);
                        continue;
                    }
                    left_to_find = left_to_find.checked_sub(2 * held).ok_or(StopError::UnknownThread)?;
                    gate.release_all(|| time::sleep(held));
                }
            }
            held = Duration::ZERO;
            signalled.clear();
        }
    }

    /// Signals the threads that run and have not been `signalled`.
    fn round(&self, gate: &ClosedGate, known: &mut Known, signalled: &mut ThreadSet) -> Result<Round, StopError> {
        let (parked, total) = (gate.count(), threads::count().ok());
        if total == Some(1 + parked) {
            return Ok(Round::AllParked);
        }
        let (mut running, mut spared, mut straggler) = (0, 0, None);
        let is_settled = |thread| thread == self.own || gate.find(thread).is_some();
        let is_whole = known.list((self.process, self.own), is_settled, |thread, listed| {
            if listed == Listed::Inert || (self.exempt)(thread) {
                spared += 1;
                return;
            }
            if !signalled.has(thread) {
                signalled.set(thread, signal::send(self.process, thread).is_ok());
            }
            (running, straggler) = (running + 1, Some(thread));
        })?;
        // A thread that has parked since the count may first have started another.
        let is_proven = total.map_or(gate.count() == parked, |total| total == 1 + parked + spared);
        Ok(match straggler {
            Some(straggler) => Round::Waiting(parked + running, straggler),
            None if is_whole && is_proven => Round::AllParked,
            None if gate.count() > parked => Round::Outdated,
            None => Round::Incomplete,
        })
    }

    /// Lets the others run until `straggler` has parked or no longer matters. The wait is taken from `left`.
    fn await_straggler(
        &self,
        gate: &mut ClosedGate,
        known: &mut Known,
        straggler: ThreadId,
        left: &mut Duration,
    ) -> Result<(), StopError> {
        // Polls are counted, and not timed: the whole process may be suspended meanwhile.
        let (mut polls, mut in_doubt) = (0u32, Duration::ZERO);
        let goes_on = gate.release_all_but(straggler, ROUND, || {
            polls += 1;
            let is_spared = (self.exempt)(straggler) || straggler.has_left(self.process);
            if self.blocked.is_awaited()
                || is_spared
                || known.finds_inert(straggler)
                || (polls > 8 && emulator::owns(straggler))
            {
                return Some(true);
            }
            if signal::is_blocked_by(straggler) != Some(false) {
                in_doubt += ROUND;
            } else if polls >= 16 && polls.is_power_of_two() {
                // A signal can be lost to a full queue, or with musl be blocked by a thread that was cancelled.
                signal::send_again(self.process, straggler);
            }
            *left = left.saturating_sub(ROUND);
            (left.is_zero() || in_doubt >= PATIENCE_IN_DOUBT).then_some(false)
        });
        // The straggler may be waiting for this thread: in `setuid`, or in a stop by a second copy of the library.
        if self.blocked.is_awaited() {
            gate.release_all(|| self.blocked.admit());
        }
        goes_on.then_some(()).ok_or(StopError::Silent(straggler))
    }
}

/// Whether the last stop found another thread.
pub fn has_met_threads() -> bool {
    HISTORY.lock().known.has_active()
}

/// In the child of a `fork`, forgets the parent's threads.
pub fn forget() {
    if let Some(mut history) = HISTORY.try_lock() {
        // Freeing the lists would take a lock that the fork handlers may still hold.
        core::mem::forget(core::mem::replace(&mut *history, History::EMPTY));
    }
}
