//! The end of a process: exit handlers, and flushing its streams.

use core::ffi::{c_int, c_void};
use core::time::Duration;

use super::glibc::streams;
use crate::base::address::Address;
use crate::os::kernel::time;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __cxa_atexit(function: extern "C" fn(*mut c_void), argument: *mut c_void, object: *mut c_void) -> c_int;
    fn __cxa_at_quick_exit(function: extern "C" fn(*mut c_void), object: *mut c_void) -> c_int;
    fn quick_exit(status: c_int) -> !;
    fn __cxa_finalize(object: *mut c_void);
    fn ftrylockfile(stream: *mut libc::FILE) -> c_int;
    fn funlockfile(stream: *mut libc::FILE);
    fn __fpending(stream: *mut libc::FILE) -> usize;
}

/// Has `exit` call `handler`. One that a destructor registers runs after the destructors of all loaded objects.
pub fn add_handler(handler: extern "C" fn(*mut c_void)) {
    // SAFETY: the library stays loaded for good.
    unsafe { __cxa_atexit(handler, core::ptr::null_mut(), core::ptr::null_mut()) };
}

/// Has `quick_exit` call `handler`, after those that are registered later.
pub fn add_quick_handler(handler: extern "C" fn(*mut c_void)) {
    // SAFETY: the library stays loaded for good.
    unsafe { __cxa_at_quick_exit(handler, core::ptr::null_mut()) };
}

/// Runs the handlers that have not run yet, as `exit` would next.
///
/// # Safety
/// The caller must be an exit handler.
pub unsafe fn run_remaining_handlers() {
    // SAFETY: the process is ending.
    unsafe { __cxa_finalize(core::ptr::null_mut()) };
}

/// The address of `exit`.
pub fn function() -> Address {
    Address::of(libc::exit as *const ())
}

/// The address of `quick_exit`.
pub fn quick_function() -> Address {
    Address::of(quick_exit as *const ())
}

/// Goes on with an `exit` that is under way, but with another status.
///
/// # Safety
/// The caller must be an exit handler.
pub unsafe fn resume_with(status: c_int) -> ! {
    // SAFETY: glibc lets a handler call `exit`, which then runs the other handlers and flushes the streams.
    unsafe { libc::exit(status) }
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
/// glibc's own functions for this wait for each stream's lock, which a thread that is reading may never give up.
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
