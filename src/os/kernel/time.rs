//! Clocks, and waiting for time to pass.

use core::sync::atomic::AtomicU32;
use core::time::Duration;

use super::{call, futex};

fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable. The C library answers without entering the kernel.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Monotonic time.
pub fn now_ns() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC)
}

/// Monotonic time to a few milliseconds, for a few nanoseconds.
pub fn coarse_now_ns() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC_COARSE)
}

/// Sleeps for about `time`.
pub fn sleep(time: Duration) {
    futex::wait(&AtomicU32::new(0), 0, Some(time));
}

/// Waits a little in a polling loop: the longer, the more `rounds` have passed.
pub fn back_off(rounds: u32) {
    match rounds {
        0..64 => (0..8).for_each(|_| core::hint::spin_loop()),
        // SAFETY: takes no arguments.
        64..256 => drop(unsafe { call(libc::SYS_sched_yield, []) }),
        _ => sleep(Duration::from_micros(50)),
    }
}
