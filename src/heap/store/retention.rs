//! How much free memory a heap keeps, and for how long, as the option `decay` and `mallopt` say.
//!
//! A free page goes back once it has been free for one to two *periods*. That takes a later call, which a program that
//! goes to sleep never makes. So beyond an *allowance*, freed pages go back at once. The allowance grows when the program
//! comes back for them.

use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::huge::CHUNK_PAGES;
use crate::base::relaxed::Relaxed;
use crate::heap::page::class::PAGE;
use crate::runtime::options::{DECAY_NS, USUAL_DECAY_NS};

/// The allowance is this many pages and this share of those in use. More costs memory in a sleeping program; less costs
/// page faults in one that works.
const LEAST_ALLOWANCE: usize = (4 << 20) / PAGE;
const ALLOWED_SHARE: usize = 8;
/// The most that the allowance grows beyond the pages in use.
const MOST_REGRET: usize = (48 << 20) / PAGE;
/// A freed block of this size is unmapped at once, and so is a free run that has been given back.
pub const UNMAPPED_FROM: usize = 32 << 20;
const UNSET: usize = usize::MAX - 1;

static TRIM_THRESHOLD: AtomicUsize = AtomicUsize::new(UNSET);
static TOP_PAD: AtomicUsize = AtomicUsize::new(0);
static MMAP_THRESHOLD: AtomicUsize = AtomicUsize::new(UNSET);
static NEVER_MAPS: AtomicBool = AtomicBool::new(false);

/// What glibc's `mallopt` can say about giving memory back.
pub enum Tuning {
    /// Keep this many free bytes for good, and no more.
    TrimThreshold(usize),
    /// Keep at least this many.
    TopPad(usize),
    /// A block of this size goes back as it is freed.
    MmapThreshold(usize),
    /// Whether any block does.
    MayMap(bool),
}

pub fn tune(tuning: Tuning) {
    match tuning {
        Tuning::TrimThreshold(bytes) => TRIM_THRESHOLD.set(bytes),
        Tuning::TopPad(bytes) => TOP_PAD.set(bytes),
        Tuning::MmapThreshold(bytes) => MMAP_THRESHOLD.set(bytes),
        Tuning::MayMap(may) => NEVER_MAPS.set(!may),
    }
}

fn setting(value: &AtomicUsize) -> Option<usize> {
    Some(value.get()).filter(|&value| value != UNSET)
}

/// Free memory goes back after one to two of these.
#[inline]
pub fn period_ns() -> u64 {
    DECAY_NS.get() / 2
}

/// The free pages that the process heap keeps however long they are free.
pub fn kept_pages() -> usize {
    setting(&TRIM_THRESHOLD).unwrap_or(0).max(TOP_PAD.get()) / PAGE
}

/// Whether a large block of this size goes back as it is freed.
pub fn goes_back_at_once(bytes: usize) -> bool {
    let usual = || (DECAY_NS.get() <= USUAL_DECAY_NS).then_some(UNMAPPED_FROM);
    !NEVER_MAPS.get() && setting(&MMAP_THRESHOLD).or_else(usual).is_some_and(|least| bytes >= least)
}

/// What a heap has learnt about its allowance, in pages.
pub struct Allowance {
    /// Given back at once, and lately.
    hasty: usize,
    /// Twice those of them that were taken again.
    regret: usize,
    /// What the last giving back had to leave, since it lay inside huge pages.
    left: usize,
}

impl Allowance {
    pub const fn new() -> Allowance {
        Allowance { hasty: 0, regret: 0, left: 0 }
    }

    /// The freed pages that may wait for their time, beside this many in use.
    pub fn pages(&self, used: usize) -> usize {
        match DECAY_NS.get() {
            0 => kept_pages(),
            decay if decay > USUAL_DECAY_NS => usize::MAX / 4,
            _ if setting(&TRIM_THRESHOLD).is_some() => kept_pages(),
            _ => kept_pages().max(LEAST_ALLOWANCE + used / ALLOWED_SHARE + self.regret.min(MOST_REGRET + used)),
        }
    }

    /// Whether so many `freed` pages are over the allowance by enough to be worth a system call.
    pub fn is_exceeded(&mut self, freed: usize, used: usize) -> bool {
        self.left = self.left.min(freed);
        let allowed = self.pages(used);
        freed > allowed.max(self.left) + CHUNK_PAGES.min(allowed)
    }

    pub fn note_given_back(&mut self, pages: usize, left: usize) {
        (self.hasty, self.left) = (self.hasty + pages, left);
    }

    /// Notes that pages which are not resident have been taken.
    pub fn note_taken(&mut self, pages: usize) {
        let again = pages.min(self.hasty);
        (self.hasty, self.regret) = (self.hasty - again, self.regret + 2 * again);
    }

    /// Forgets a little, or after a long sleep all.
    pub fn age(&mut self, has_slept: bool) {
        (self.hasty, self.regret) = if has_slept { (0, 0) } else { (self.hasty / 2, self.regret - self.regret / 8) };
    }
}
