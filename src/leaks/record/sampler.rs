//! Choosing allocations for `stacks=sample`, with no help from the fast path.
//!
//! A heap that grows has to refill its bins, so refills are what is counted. The allocation that happens to need one may
//! be a temporary whose hunk the leak then reuses, so a sample is a short *burst*: the next few of that size class.

use crate::base::relaxed::Relaxed;
use crate::heap::page::class::{Class, PAGE};
use crate::os::kernel::time;
use crate::runtime::thread::local;

/// Bytes of fresh hunks between bursts, on average. Fewer name a slow leak sooner, and slow more frees down.
const INTERVAL: u32 = 256 << 10;
/// The allocations, of any size, that a burst looks at.
const BURST: u32 = 16;

/// Whether the thread's allocations have to come down the slow path.
#[inline(always)]
pub fn is_in_burst() -> bool {
    local().burst_left.get() > 0
}

pub fn end_burst() {
    local().burst_left.set(0);
}

/// Counts `bytes`, and returns whether a sample is due.
pub fn is_due_after(bytes: usize) -> bool {
    let until_due = &local().until_sample;
    let left = until_due.get().checked_sub(bytes.try_into().unwrap_or(u32::MAX));
    // The clock's low bits keep the interval from falling into step with the program.
    until_due
        .set(left.unwrap_or_else(|| (time::now_ns() as u32).wrapping_mul(0x9e37_79b9) / (u32::MAX / INTERVAL / 2)));
    left.is_none()
}

/// Whether to record an allocation of `size` bytes that has come down the slow path.
pub fn wants(size: usize) -> bool {
    let (burst, wanted) = (&local().burst_left, &local().burst_size);
    let class = Class::listed(size);
    if is_in_burst() {
        burst.set(burst.get() - 1);
    }
    match class {
        None => is_due_after(size),
        Some(class) if is_in_burst() => class.size() == wanted.get() as usize,
        Some(class) => {
            let is_due = is_due_after((64 * class.size()).min(PAGE));
            burst.set(if is_due { BURST } else { 0 });
            wanted.set(class.size() as u32);
            is_due
        }
    }
}
