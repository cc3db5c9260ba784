//! Functions that the library wraps on musl alone. `link/musl.make` gives them their exported names.

use core::ffi::{c_int, c_void};

use crate::os::libc::internals::{joinable, streams};
use crate::os::libc::threads::Body;
use crate::runtime::thread::Busy;

/// Makes the result of a thread that has ended a root until the thread is joined.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    body: Body,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the arguments are passed on as they came.
    unsafe { joinable::create(thread, attributes, (body, argument), Busy::enter) }
}

/// Keeps a `fork` from waiting for a thread that waits for the allocator.
#[unsafe(no_mangle)]
unsafe extern "C" fn hunkgc_fflush(stream: *mut libc::FILE) -> c_int {
    // SAFETY: the argument is passed on as it came.
    unsafe { streams::flush(stream) }
}
