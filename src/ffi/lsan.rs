//! LeakSanitizer's functions. Programs probe for these names, so with `leaks=0` they do nothing.

use core::ffi::{c_int, c_void};
use core::hint::black_box;

use crate::base::address::{Address, Span};
use crate::leaks::report::session::Session;
use crate::leaks::{self, record, report};
use crate::os::output::say;
use crate::roots::registered;

fn session() -> Option<&'static Session> {
    leaks::load_options();
    report::session()
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_disable() {
    session().map(|_| record::change_disabled(1));
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_enable() {
    if session().is_some() && !record::change_disabled(-1) {
        say!("__lsan_enable was called without a matching __lsan_disable");
    }
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_ignore_object(block: *const c_void) {
    session().map(|_| record::ignore(Address::of(block)));
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_register_root_region(start: *const c_void, size: usize) {
    session().map(|_| registered::add_range(Span::new(Address::of(start), Address::of(start).saturating_add(size))));
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_unregister_root_region(start: *const c_void, size: usize) {
    if session().is_some() && registered::remove_range(Address::of(start)).is_err() {
        say!("__lsan_unregister_root_region was given {size} bytes at {start:p}, which are not registered");
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __lsan_do_leak_check() {
    leaks::load_options();
    report::ending::check_early(Address::of(__lsan_do_leak_check as *const ()));
    // The call is no tail call, so that this frame can be found.
    black_box(());
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __lsan_do_recoverable_leak_check() -> c_int {
    let function = Address::of(__lsan_do_recoverable_leak_check as *const ());
    black_box(session().is_some_and(report::is_allowed) && report::check_now(function).is_ok_and(|blocks| blocks > 0))
        .into()
}
