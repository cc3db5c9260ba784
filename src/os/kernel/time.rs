//! Clocks, and waiting for time to pass.
//!
//! Clocks are read from the vDSO directly. The C library's function is often wrapped, by code that allocates or lies.

use core::ffi::c_int;
use core::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use core::time::Duration;

use libc::{clockid_t, timespec};

use super::{auxiliary, call, futex};
use crate::os::elf::Symbols;

type ReadClock = extern "C" fn(clockid_t, &mut timespec) -> c_int;

static READ_CLOCK: AtomicPtr<()> = AtomicPtr::new(choose_and_read as ReadClock as _);

extern "C" fn choose_and_read(clock: clockid_t, time: &mut timespec) -> c_int {
    let name = if cfg!(target_arch = "aarch64") { "__kernel_clock_gettime" } else { "__vdso_clock_gettime" };
    // SAFETY: the kernel maps the whole of the vDSO's file.
    let found = auxiliary::vdso().and_then(|start| unsafe { Symbols::of_image(start) }?.find(name));
    READ_CLOCK.store(found.map_or(ask_kernel as ReadClock as _, |found| found.address.as_ptr()), Ordering::Relaxed);
    reader()(clock, time)
}

extern "C" fn ask_kernel(clock: clockid_t, time: &mut timespec) -> c_int {
    // SAFETY: `time` is writable.
    unsafe { call(libc::SYS_clock_gettime, [clock as usize, &raw mut *time as usize]) }.map_or(-1, |_| 0)
}

fn reader() -> ReadClock {
    // SAFETY: only functions of this type are stored.
    unsafe { core::mem::transmute::<*mut (), ReadClock>(READ_CLOCK.load(Ordering::Relaxed)) }
}

fn read_clock(clock: clockid_t) -> u64 {
    let mut time = timespec { tv_sec: 0, tv_nsec: 0 };
    reader()(clock, &mut time);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Monotonic time.
pub fn now_ns() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC)
}

/// The calling thread's processor time. This is a system call.
pub fn thread_ns() -> u64 {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub fn since_1970_ns() -> u64 {
    read_clock(libc::CLOCK_REALTIME)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vdso_is_used_and_agrees_with_the_kernel() {
        let (before, mut time) = (now_ns(), timespec { tv_sec: 0, tv_nsec: 0 });
        assert_eq!(ask_kernel(libc::CLOCK_MONOTONIC, &mut time), 0);
        assert!((before..=now_ns()).contains(&(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)));
        assert_eq!(reader() as usize != ask_kernel as ReadClock as usize, auxiliary::vdso().is_some());
    }
}
