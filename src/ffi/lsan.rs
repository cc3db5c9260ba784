//! LeakSanitizer's functions. Programs probe for these names, so with `leaks=0` they do nothing.

use core::ffi::{c_int, c_void};
use core::hint::black_box;

use super::lifetime::load_options;
use crate::audit::origins;
use crate::audit::report::{self, session::Session};
use crate::os::child;
use crate::os::output::say;
use crate::trace::roots;

fn session() -> Option<&'static Session> {
    load_options();
    report::session()
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_disable() {
    session().map(|_| origins::change_disabled(1));
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_enable() {
    if session().is_some() && !origins::change_disabled(-1) {
        say!("__lsan_enable was called without a matching __lsan_disable");
    }
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_ignore_object(block: *const c_void) {
    session().map(|_| origins::ignore(block as usize));
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_register_root_region(start: *const c_void, size: usize) {
    session().map(|_| roots::add_range(start as usize..(start as usize).saturating_add(size)));
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_unregister_root_region(start: *const c_void, size: usize) {
    if session().is_some() && roots::remove_range(start as usize).is_err() {
        say!("__lsan_unregister_root_region was given {size} bytes at {start:p}, which are not registered");
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __lsan_do_leak_check() {
    load_options();
    let end = |status| {
        report::flush_all();
        child::exit(status as u8)
    };
    report::check_finally(__lsan_do_leak_check as extern "C" fn() as usize, |_| true, end);
    // The call is no tail call, so that this frame can be found.
    black_box(());
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __lsan_do_recoverable_leak_check() -> c_int {
    let function = __lsan_do_recoverable_leak_check as extern "C" fn() -> _ as usize;
    black_box(session().is_some_and(report::is_allowed) && report::check_now(function).is_ok_and(|blocks| blocks > 0))
        .into()
}
