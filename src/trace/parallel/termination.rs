//! Knowing when a parallel trace is over.
//!
//! Only an active marker holds work or shares it, and a marker goes idle only after finding that what it shared is
//! gone. So when none is active, there is no work anywhere, and there never will be.
//!
//! `tests/models.rs` runs this file under loom.

use super::atomic::AtomicUsize;
use super::atomic::Ordering::SeqCst;

/// Where one marker looks for work.
pub trait WorkSource {
    /// Takes work. It may fail to take another marker's, but never what this one has shared and nobody has taken.
    fn take(&mut self) -> bool;
    /// Whether taking seems worth a try.
    fn looks_promising(&self) -> bool;
    /// Waits a little, after this many looks.
    fn pause(&self, rounds: u32);
}

pub struct Termination {
    active: AtomicUsize,
}

impl Termination {
    /// The start of a trace, when only the leader is active.
    pub fn new() -> Termination {
        Termination { active: AtomicUsize::new(1) }
    }

    /// Finds work for an active marker that has run out. Returns false, and leaves it idle, when the trace is over.
    pub fn refill(&self, source: &mut impl WorkSource) -> bool {
        source.take() || {
            self.active.fetch_sub(1, SeqCst);
            self.join(source)
        }
    }

    /// Finds work for an idle marker, which makes it active. Returns false when the trace is over.
    pub fn join(&self, source: &mut impl WorkSource) -> bool {
        let mut rounds = 0;
        while self.active.load(SeqCst) != 0 {
            if source.looks_promising() {
                // Counted first: work in transit must never look like no work.
                self.active.fetch_add(1, SeqCst);
                if source.take() {
                    return true;
                }
                self.active.fetch_sub(1, SeqCst);
            }
            source.pause(rounds);
            rounds = rounds.saturating_add(1);
        }
        false
    }
}
