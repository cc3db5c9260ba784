//! Choosing allocations to sample, without bias.
//!
//! Each thread counts down a distance in bytes, and samples the allocation in which it ends. Distances are drawn from an
//! exponential distribution, which has no memory. So a block's chance depends only on its size, whatever came before it,
//! and a sample stands for the inverse of that chance. A block counts as one byte more than it has, so that an empty one
//! has a chance too.

use core::sync::atomic::{AtomicU64, Ordering};

use hunkgc_report_format::profile::Estimate;

use crate::base::bits::scrambled;
use crate::base::relaxed::Relaxed;
use crate::os::kernel::time;
use crate::runtime::options;
use crate::runtime::thread::local;

/// Runs `allocate` and counts `size` bytes, unless those may have to be sampled. A failure counts nothing.
#[inline(always)]
pub fn pass<T>(size: usize, allocate: impl FnOnce() -> Option<T>) -> Option<T> {
    let distance = &local().until_sample;
    let left = distance.get();
    // With nothing left to do after a success, the caller needs no frame.
    distance.set((size < left).then(|| left - size - 1)?);
    allocate().or_else(|| {
        distance.set(left);
        None
    })
}

/// Counts an allocation of `size` bytes. If it is a sample, returns what that stands for.
#[inline(always)]
pub fn count(size: usize) -> Option<Estimate> {
    let rate = options::sample_rate();
    if local().sample_rate.get() != rate {
        draw(rate);
    }
    (rate != 0 && pass(size, || Some(())).is_none()).then(|| {
        draw(rate);
        weigh(size, rate)
    })
}

/// Makes the thread's next allocation take note of the rate.
pub fn restart() {
    draw(0);
}

/// Starts a new distance. At the rate 1 every block is a sample, and at 0 none is.
#[inline(never)]
fn draw(rate: usize) {
    let distance = if rate <= 1 { 0 } else { (-libm::log(random_fraction()) * rate as f64) as usize };
    local().until_sample.set(distance);
    local().sample_rate.set(rate);
}

#[inline(never)]
fn weigh(size: usize, rate: usize) -> Estimate {
    let chance = if rate == 1 { 1.0 } else { -libm::expm1(-(size as f64 + 1.0) / rate as f64) };
    let scaled = |amount: f64| (amount / chance + 0.5) as u64;
    Estimate { bytes: scaled(size as f64), parts: scaled(Estimate::PARTS as f64) }
}

/// Above 0 and at most 1. The clock sets runs apart, and the child of a `fork` from its parent.
fn random_fraction() -> f64 {
    static DRAWS: AtomicU64 = AtomicU64::new(0);
    let bits = scrambled(DRAWS.fetch_add(1, Ordering::Relaxed).wrapping_add(time::now_ns()));
    ((bits >> 11) + 1) as f64 / (1u64 << 53) as f64
}
