//! Starting the library's own threads, unseen by the program's signal handlers and by its profiles.

use core::ffi::c_void;

use super::thread::local;
use crate::base::relaxed::Relaxed;
use crate::os::kernel::signal::Blocked;
use crate::os::libc::threads::{self, Body};

/// As [`threads::spawn`]. The caller must hold no lock, since this calls `malloc`.
///
/// # Safety
/// `body` must be sound to call with `argument` on another thread.
pub unsafe fn start(body: Body, argument: *mut c_void, stack_size: Option<usize>) -> bool {
    // The new thread inherits this mask, so it never runs a handler of the program's.
    let _blocked = Blocked::program_signals();
    // SAFETY: the caller vouches for the body.
    unrecorded(|| unsafe { threads::spawn(body, argument, stack_size) })
}

/// Runs `work`, for which the C library may allocate. Those blocks are not the program's, so they get no stack or sample.
pub fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    local().is_unrecorded.set(true);
    let result = work();
    local().is_unrecorded.set(false);
    result
}
