//! Copies of strings, in atomic blocks.

use hunkgc::embed::{Address, Errno};

use super::allocate::GC_malloc_atomic;
use crate::base::settings::Text;

/// Copies at most `most` bytes of `text` to a block from `allocate`, and ends them with a zero.
///
/// # Safety
/// `text` must be null, or a string or that many bytes.
pub unsafe fn duplicate(text: Text, most: usize, allocate: impl FnOnce(usize) -> Address) -> Address {
    if text.is_null() {
        return Address::NULL;
    }
    // SAFETY: the caller vouches for the text, and the new block has room for it and its end.
    unsafe {
        let len = libc::strnlen(text, most);
        let copy = allocate(len + 1).as_ptr::<u8>();
        if copy.is_null() {
            Errno::NO_MEMORY.set();
        } else {
            copy.copy_from_nonoverlapping(text.cast(), len);
            copy.add(len).write(0);
        }
        Address::of(copy)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_strndup(text: Text, most: usize) -> Address {
    // SAFETY: the conditions are the same.
    unsafe { duplicate(text, most, |size| GC_malloc_atomic(size)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_strdup(text: Text) -> Address {
    // SAFETY: the text is null or a string.
    unsafe { GC_strndup(text, isize::MAX as usize) }
}
