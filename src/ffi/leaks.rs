//! Leak checks, and the heap profile.

use core::ffi::{CStr, c_char, c_int, c_void};

use super::{number, status};
use crate::base::address::Address;
use crate::base::errno::Errno;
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

/// Writes the heap profile now, as pprof, to a file that only its owner can read. `EINVAL` means that none is being kept:
/// see the option `profile`. The `hunkgc` command finds the names; without it the error is `ENOSYS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_write_profile(path: *const c_char) -> c_int {
    leaks::load_options();
    // SAFETY: the caller passes a string.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) });
    status(path.ok_or(Errno::INVALID).and_then(report::deliver::write_profile))
}
