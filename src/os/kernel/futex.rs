//! Sleeping until a word changes.

use core::sync::atomic::AtomicU32;
use core::time::Duration;

use super::call;
use crate::base::errno::Errno;

/// Sleeps while `word` holds `expected`. It may wake early; it returns false only if the time ran out.
pub fn wait(word: &AtomicU32, expected: u32, limit: Option<Duration>) -> bool {
    let limit = limit.map(|time| libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() });
    let limit = limit.as_ref().map_or(0, |time| time as *const _ as usize);
    let operation = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: both addresses outlive the call.
    let result = unsafe { call(libc::SYS_futex, [word.as_ptr() as usize, operation, expected as usize, limit]) };
    result != Err(Errno(libc::ETIMEDOUT))
}

/// Like [`wake`], for threads that wait as they would on a word that processes share.
#[cfg(target_env = "musl")]
pub fn wake_shared(word: &AtomicU32, count: u32) {
    // SAFETY: the kernel uses the address only as a key.
    let _ = unsafe { call(libc::SYS_futex, [word.as_ptr() as usize, libc::FUTEX_WAKE as usize, count as usize]) };
}

/// Wakes up to `count` threads that [`wait`] on `word`.
pub fn wake(word: &AtomicU32, count: u32) {
    let operation = (libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the kernel uses the address only as a key.
    let _ = unsafe { call(libc::SYS_futex, [word.as_ptr() as usize, operation, count.min(i32::MAX as u32) as usize]) };
}
