//! How many processors the process can keep busy.

use super::call;
use super::cgroup;

/// The processors in the affinity mask, cut down to the control group's quota.
pub fn usable() -> usize {
    let mut mask = [0u64; 64];
    // SAFETY: `mask` is writable.
    let _ = unsafe { call(libc::SYS_sched_getaffinity, [0, size_of_val(&mask), mask.as_mut_ptr() as usize]) };
    let allowed: u32 = mask.iter().map(|word| word.count_ones()).sum();
    (allowed as usize).min(cgroup::processor_quota()).max(1)
}
