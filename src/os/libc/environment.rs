//! The environment, and the program's name.

use core::ffi::{CStr, c_char};

use super::images;
use crate::base::address::Address;

unsafe extern "C" {
    static environ: *const *const c_char;
    static program_invocation_name: *const c_char;
    fn secure_getenv(name: *const c_char) -> *const c_char;
}

/// An array of C strings that ends in a null pointer, or a null pointer for an empty one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Strings(pub *const *const c_char);

impl Strings {
    /// # Safety
    /// The array must be such, and stay as it is.
    pub unsafe fn iter<'a>(self) -> impl Iterator<Item = &'a [u8]> {
        // SAFETY: the caller vouches for the array, which is read only up to its end.
        (0..).map_while(move |index| unsafe {
            self.0.as_ref()?;
            let text = *self.0.add(index);
            (!text.is_null()).then(|| CStr::from_ptr(text).to_bytes())
        })
    }
}

/// The whole environment, as it is now.
pub fn all() -> Strings {
    // SAFETY: the C library's variable is only read.
    Strings(unsafe { environ })
}

/// Whether the C library has set up the environment. The loader calls `malloc` before that.
pub fn is_ready() -> bool {
    !all().0.is_null()
}

/// An environment variable, for immediate use. A set-user-ID program has none.
pub fn variable(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: the function returns null or a string.
    unsafe { secure_getenv(name.as_ptr()).as_ref().map(|text| CStr::from_ptr(text)) }
}

/// `argv[0]`.
pub fn program_name() -> impl Iterator<Item = u8> {
    // SAFETY: the C library's variable is only read.
    images::text_at(Address::of(unsafe { program_invocation_name }))
}
