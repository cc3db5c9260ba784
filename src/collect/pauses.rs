//! How long a heap's pauses for collections have been.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::base::relaxed::Relaxed;

/// Times are told apart from 2^13 ns on, in this many steps for each doubling.
const LEAST_BITS: u32 = 13;
const STEPS: u32 = 4;
const BUCKETS: usize = 80;

pub struct Pauses {
    pub total_ns: AtomicU64,
    pub longest_ns: AtomicU64,
    counts: [AtomicU32; BUCKETS],
}

/// The longest time that a bucket counts.
fn limit_ns(bucket: usize) -> u64 {
    (u64::from(STEPS + bucket as u32 % STEPS) << (LEAST_BITS + bucket as u32 / STEPS)) / u64::from(STEPS)
}

impl Pauses {
    pub(super) const fn new() -> Pauses {
        Pauses { total_ns: AtomicU64::new(0), longest_ns: AtomicU64::new(0), counts: [const { AtomicU32::new(0) }; _] }
    }

    pub(super) fn add(&self, ns: u64) {
        self.total_ns.fetch_add(ns, Ordering::Relaxed);
        self.longest_ns.fetch_max(ns, Ordering::Relaxed);
        let count = &self.counts[(0..BUCKETS).find(|&bucket| ns <= limit_ns(bucket)).unwrap_or(BUCKETS - 1)];
        count.set(count.get().saturating_add(1));
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().map(|count| u64::from(count.get())).sum()
    }

    /// The time within which so many `percent` of the pauses ended. It is up to a quarter too long.
    pub fn percentile_ns(&self, percent: u64) -> u64 {
        let (wanted, mut seen) = ((self.count() * percent).div_ceil(100), 0);
        let bucket = self.counts[..BUCKETS - 1].iter().position(|count| {
            seen += u64::from(count.get());
            seen >= wanted
        });
        bucket.map_or(u64::MAX, limit_ns).min(self.longest_ns.get())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_at_most_a_quarter_too_long() {
        let pauses = Pauses::new();
        assert_eq!(pauses.percentile_ns(50), 0);
        (1..=200).for_each(|step| pauses.add(step * 50_000));
        for (percent, exact) in [(1, 100_000), (50, 5_000_000), (99, 9_900_000), (100, 10_000_000)] {
            assert!((exact..=exact * 5 / 4).contains(&pauses.percentile_ns(percent)), "{percent}%");
        }
    }
}
