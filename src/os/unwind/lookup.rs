//! Tells the compiler's unwinder which loaded object holds an address.
//!
//! The shared libraries have their own copy of that unwinder, which asks `_dl_find_object`. They are linked with this in
//! its place, since musl and glibc up to 2.34 lack the function.

use core::ffi::c_int;

use crate::base::address::Address;
use crate::os::libc::images;

/// The start of `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: Address,
    end: Address,
    record: Address,
    unwind_index: Address,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hunkgc_find_object(address: Address, result: *mut FoundObject) -> c_int {
    let Some((record, object, span)) = images::object_at(address) else { return -1 };
    let Some(unwind_index) = images::unwind_index(&object).start.non_null() else { return -1 };
    // SAFETY: the unwinder passes room for the whole structure.
    unsafe { result.write(FoundObject { flags: 0, start: span.start, end: span.end, record, unwind_index }) };
    0
}
