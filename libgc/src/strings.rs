//! Copies of strings, in atomic blocks.

use hunkgc::os::sys::Errno;

use crate::Word;
use crate::allocate::GC_malloc_atomic;
use crate::settings::Text;

/// Copies at most `most` bytes of `text` to a block from `allocate`, and ends them with a zero.
///
/// # Safety
/// `text` must be null, or a string or that many bytes.
pub unsafe fn duplicate(text: Text, most: usize, allocate: impl FnOnce(usize) -> Word) -> Word {
    if text.is_null() {
        return 0;
    }
    // SAFETY: the caller vouches for the text, and the new block has room for it and its end.
    unsafe {
        let len = libc::strnlen(text, most);
        let copy = allocate(len + 1) as *mut u8;
        if copy.is_null() {
            Errno::NO_MEMORY.set();
        } else {
            copy.copy_from_nonoverlapping(text.cast(), len);
            copy.add(len).write(0);
        }
        copy as Word
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_strndup(text: Text, most: usize) -> Word {
    // SAFETY: the conditions are the same.
    unsafe { duplicate(text, most, |size| GC_malloc_atomic(size)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_strdup(text: Text) -> Word {
    // SAFETY: the text is null or a string.
    unsafe { GC_strndup(text, isize::MAX as usize) }
}
