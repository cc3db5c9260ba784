//! The end of a process: exit handlers, and flushing its streams.

use core::ffi::c_int;
use core::time::Duration;

pub use super::internals::exit::*;
use super::internals::streams;
use crate::base::address::Address;
use crate::os::kernel::time;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn quick_exit(status: c_int) -> !;
    fn ftrylockfile(stream: *mut libc::FILE) -> c_int;
    fn funlockfile(stream: *mut libc::FILE);
    fn __fpending(stream: *mut libc::FILE) -> usize;
}

/// The address of `quick_exit`.
pub fn quick_function() -> Address {
    Address::of(quick_exit as *const ())
}

/// Flushes a stream, unless another thread is in the middle of using it. Returns whether no output is left waiting for that.
///
/// # Safety
/// The stream must stay open meanwhile, or be a standard one.
unsafe fn try_flush(stream: *mut libc::FILE) -> bool {
    // SAFETY: the caller vouches for the stream, which is locked while it is flushed.
    unsafe {
        if ftrylockfile(stream) != 0 {
            return __fpending(stream) == 0;
        }
        libc::fflush(stream);
        funlockfile(stream);
    }
    true
}

/// Flushes standard output, unless another thread is in the middle of using it.
pub fn flush_standard_output() {
    // SAFETY: the stream outlives `fclose`.
    _ = unsafe { !stdout.is_null() && try_flush(stdout) };
}

/// Flushes every stream, for a process that is about to end without `exit`.
///
/// The C library's own functions for this wait for each stream's lock, which a thread that is reading may never give up.
pub fn flush_all() {
    /// Trades the output of a thread that is writing against the delay by one that keeps its lock for good.
    const MOST_MILLISECONDS: u32 = 200;
    streams::for_each(|stream| {
        for _ in 0..MOST_MILLISECONDS {
            // SAFETY: the stream stays open.
            if unsafe { try_flush(stream) } {
                break;
            }
            time::sleep(Duration::from_millis(1));
        }
    });
}
