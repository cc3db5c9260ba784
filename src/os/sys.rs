//! System calls, made directly: they leave `errno` alone, are no cancellation points, and cannot be interposed.

use core::sync::atomic::AtomicU32;
use core::time::Duration;

use super::arch;

/// An error number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

impl Errno {
    pub const NO_MEMORY: Errno = Errno(libc::ENOMEM);
    pub const INVALID: Errno = Errno(libc::EINVAL);
    pub const BUSY: Errno = Errno(libc::EBUSY);

    /// The calling thread's `errno`.
    pub fn current() -> Errno {
        // SAFETY: glibc returns the address of this thread's variable.
        Errno(unsafe { *libc::__errno_location() })
    }

    /// Makes this the calling thread's `errno`.
    pub fn set(self) {
        // SAFETY: glibc returns the address of this thread's variable.
        unsafe { *libc::__errno_location() = self.0 }
    }
}

impl From<std::collections::TryReserveError> for Errno {
    fn from(_: std::collections::TryReserveError) -> Errno {
        Errno::NO_MEMORY
    }
}

/// Makes a system call.
///
/// # Safety
/// The arguments must be valid for the call.
#[inline]
pub unsafe fn call<const N: usize>(number: libc::c_long, given: [usize; N]) -> Result<usize, Errno> {
    let mut args = [0; 6];
    args[..N].copy_from_slice(&given);
    // SAFETY: the caller vouches for the call.
    match unsafe { arch::syscall(number, args) } {
        error @ -4095..0 => Err(Errno(-error as i32)),
        result => Ok(result as usize),
    }
}

/// The kernel's number for a thread or a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadId(pub u32);

impl ThreadId {
    /// The calling thread.
    pub fn current() -> ThreadId {
        // SAFETY: takes no arguments.
        ThreadId(unsafe { call(libc::SYS_gettid, []) }.unwrap_or(0) as u32)
    }

    /// The process's first thread, whose number is the process's.
    pub fn first() -> ThreadId {
        // SAFETY: takes no arguments.
        ThreadId(unsafe { call(libc::SYS_getpid, []) }.unwrap_or(0) as u32)
    }

    /// Whether `process` certainly has no such thread any more.
    pub fn has_left(self, process: ThreadId) -> bool {
        // SAFETY: signal 0 only checks.
        unsafe { call(libc::SYS_tgkill, [process.0 as usize, self.0 as usize, 0]) == Err(Errno(libc::ESRCH)) }
    }
}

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

/// Sleeps while `word` holds `expected`. It may wake early; it returns false only if the time ran out.
pub fn wait(word: &AtomicU32, expected: u32, limit: Option<Duration>) -> bool {
    let limit = limit.map(|time| libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() });
    let limit = limit.as_ref().map_or(0, |time| time as *const _ as usize);
    let operation = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: both addresses outlive the call.
    let result = unsafe { call(libc::SYS_futex, [word.as_ptr() as usize, operation, expected as usize, limit]) };
    result != Err(Errno(libc::ETIMEDOUT))
}

/// Wakes up to `count` threads that [`wait`] on `word`.
pub fn wake(word: &AtomicU32, count: u32) {
    let operation = (libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the kernel uses the address only as a key.
    let _ = unsafe { call(libc::SYS_futex, [word.as_ptr() as usize, operation, count.min(i32::MAX as u32) as usize]) };
}

/// Sleeps for about `time`.
pub fn sleep(time: Duration) {
    wait(&AtomicU32::new(0), 0, Some(time));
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
