//! glibc's exit handlers.

use core::ffi::{c_int, c_void};

use crate::base::address::Address;

unsafe extern "C" {
    fn __cxa_atexit(function: extern "C" fn(*mut c_void), argument: *mut c_void, object: *mut c_void) -> c_int;
    fn __cxa_at_quick_exit(function: extern "C" fn(*mut c_void), object: *mut c_void) -> c_int;
    fn __cxa_finalize(object: *mut c_void);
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

/// Goes on with an `exit` that is under way, but with another status.
///
/// # Safety
/// The caller must be an exit handler.
pub unsafe fn resume_with(status: c_int) -> ! {
    // SAFETY: glibc lets a handler call `exit`, which then runs the other handlers and flushes the streams.
    unsafe { libc::exit(status) }
}
