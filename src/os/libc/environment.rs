//! The environment, and the program's name.

use core::ffi::{CStr, c_char};

use super::glibc::images;
use crate::base::address::Address;
use crate::base::fallible;

unsafe extern "C" {
    static environ: *const *const c_char;
    static program_invocation_name: *const c_char;
    fn secure_getenv(name: *const c_char) -> *const c_char;
}

/// Whether the C library has set up the environment. The loader calls `malloc` before that.
pub fn is_ready() -> bool {
    // SAFETY: the C library's variable is only read.
    !unsafe { environ }.is_null()
}

/// An environment variable, for immediate use. A set-user-ID program has none.
pub fn variable(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: the function returns null or a string.
    unsafe { secure_getenv(name.as_ptr()).as_ref().map(|text| CStr::from_ptr(text)) }
}

/// `argv[0]`, unless memory is short.
pub fn program_name() -> Option<Vec<u8>> {
    // SAFETY: the C library's variable is only read.
    fallible::try_collect(images::text_at(Address::of(unsafe { program_invocation_name })))
}
