//! Leak checks.

use core::ffi::{c_int, c_void};

use super::{number, status};
use crate::base::address::Address;
use crate::leaks::{self, record, report};

/// Reports the leaks so far, as the options `format`, `log_path` and `suppressions` say, and returns the number of
/// leaked blocks. It needs no option, and does not change the exit status. If it cannot check, it says why, sets `errno`
/// and returns 0.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn gc_check_leaks() -> usize {
    leaks::load_options();
    // The call is no tail call, so that this frame can be found.
    core::hint::black_box(number(report::check_now(Address::of(gc_check_leaks as *const ())))) as usize
}

/// Keeps the block that holds an address, and all that it reaches, out of leak reports until it is freed.
#[unsafe(no_mangle)]
pub extern "C" fn gc_ignore_leak(block: *const c_void) -> c_int {
    leaks::load_options();
    status(record::ignore(Address::of(block)))
}
