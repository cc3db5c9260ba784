//! The C library's function for registering fork handlers, wrapped.

use core::ffi::{c_int, c_void};

use crate::lifecycle;
use crate::os::libc::internals;
use crate::os::libc::threads::ForkHandler;

/// The shared library exports this as `__register_atfork`, which `pthread_atfork` calls, or on musl as that itself.
/// Other handlers may allocate, and may be registered before this library's constructor runs, so ours go first.
///
/// A Rust program that serves `malloc` exports it too, and has no linker flag to rename it with.
#[cfg_attr(any(feature = "embed", target_feature = "crt-static"), unsafe(no_mangle))]
#[cfg_attr(not(any(feature = "embed", target_feature = "crt-static")), unsafe(export_name = "__register_atfork"))]
unsafe extern "C" fn hunkgc_register_atfork(
    before: ForkHandler,
    parent: ForkHandler,
    child: ForkHandler,
    object: *mut c_void,
) -> c_int {
    lifecycle::handle_forks();
    // SAFETY: the arguments are passed on as they came.
    unsafe { internals::register_atfork([before, parent, child], object) }
}
