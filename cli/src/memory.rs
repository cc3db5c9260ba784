//! What the command does when it gets no memory: it says so in one line, and ends with the status of a failed check.
//!
//! Rust would abort. Carrying on without, say, a module's names would be worse, since suppressions match by name.

use crate::FAILED;
use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::CString;
use std::io;
use std::sync::OnceLock;

static TEMPORARY_FILE: OnceLock<CString> = OnceLock::new();

/// The system's allocator, except that it never returns null.
pub struct Allocator;

// SAFETY: every call goes to `System` as it is, and a result is either passed on or ends the process.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        granted(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        granted(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        granted(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

fn granted(block: *mut u8) -> *mut u8 {
    if block.is_null() { give_up() } else { block }
}

/// For an error that is otherwise passed over, as when a file cannot be mapped.
pub fn give_up_if_short(error: &io::Error) {
    if error.kind() == io::ErrorKind::OutOfMemory {
        give_up()
    }
}

/// Names the one file that the command would otherwise leave behind, since giving up runs no destructors.
pub fn remove_on_giving_up(path: CString) {
    let _ = TEMPORARY_FILE.set(path);
}

fn give_up() -> ! {
    const LINE: &str = "hunkgc: the command is out of memory; free some, or raise its limit\n";
    // SAFETY: the texts are valid. None of the calls allocates or takes a lock.
    unsafe {
        TEMPORARY_FILE.get().inspect(|path| _ = libc::unlink(path.as_ptr()));
        libc::write(libc::STDERR_FILENO, LINE.as_ptr().cast(), LINE.len());
        libc::_exit(FAILED.into())
    }
}
