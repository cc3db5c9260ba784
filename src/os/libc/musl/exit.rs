//! The last thing that `exit` does on musl.
//!
//! musl runs the exit handlers first and the destructors after them, and ignores a handler that comes too late. So what
//! has to follow both runs from the library's last destructor.

use core::ffi::{c_int, c_void};

use crate::base::address::{Address, AtomicAddress};
use crate::base::relaxed::Relaxed;
use crate::os::kernel::process;

type Handler = extern "C" fn(*mut c_void);

static HANDLER: AtomicAddress = AtomicAddress::null();
static QUICK_HANDLER: AtomicAddress = AtomicAddress::null();

// The number puts this after the library's other destructor.
#[used]
#[unsafe(link_section = ".fini_array.00049")]
static AT_LAST: extern "C" fn() = at_last;

#[inline(always)]
fn run(handler: &AtomicAddress) {
    // SAFETY: both statics hold null or a handler.
    if let Some(handler) = unsafe { core::mem::transmute::<Address, Option<Handler>>(handler.get()) } {
        handler(core::ptr::null_mut());
    }
}

#[inline(never)]
extern "C" fn at_last() {
    run(&HANDLER);
    // The frame has to stay, so that a check can find it.
    core::hint::black_box(());
}

/// Has `exit` call `handler` after the library's destructor, in place of an earlier one.
pub fn add_handler(handler: Handler) {
    HANDLER.set(Address::of(handler as *const ()));
}

/// Has `quick_exit` call `handler`, after those that are registered later. There can be only one.
pub fn add_quick_handler(handler: Handler) {
    unsafe extern "C" {
        fn at_quick_exit(function: extern "C" fn()) -> c_int;
    }
    extern "C" fn at_once() {
        run(&QUICK_HANDLER);
    }
    QUICK_HANDLER.set(Address::of(handler as *const ()));
    // SAFETY: the library stays loaded for good.
    unsafe { at_quick_exit(at_once) };
}

/// Every exit handler has run before the first destructor.
///
/// # Safety
/// As for glibc, the caller must be a handler of [`add_handler`].
pub unsafe fn run_remaining_handlers() {}

/// The outermost function of an `exit` that can be found among a handler's callers. musl's own have no unwinding tables.
pub fn function() -> Address {
    Address::of(at_last as *const ())
}

/// Ends the process with another status than `exit` was given. musl does not allow a second call of that.
///
/// # Safety
/// The caller must be a handler of [`add_handler`], and must have flushed the streams.
pub unsafe fn resume_with(status: c_int) -> ! {
    process::exit(status as u8)
}
