//! The memory that the library lends the `hunkgc` command for a live check: a stack, and then the request.
//!
//! It is made while other threads may hold any lock, so it is not among the library's own mappings.

use core::sync::atomic::AtomicUsize;

use hunkgc_report_format::live::STACK_SIZE;

use crate::base::address::{Address, AtomicAddress, Span};
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::os::kernel::memory;

static START: AtomicAddress = AtomicAddress::null();
static SIZE: AtomicUsize = AtomicUsize::new(0);

pub fn map(size: usize) -> Result<Address, Errno> {
    START.set(memory::map(size)?);
    SIZE.set(size);
    Ok(START.get())
}

/// # Safety
/// No thread may be running on the area's stack.
pub unsafe fn unmap() {
    // SAFETY: the area is the library's, and the caller vouches that it is unused.
    unsafe { memory::unmap(Span::sized(START.get(), SIZE.get())) };
    SIZE.set(0);
}

/// The stack that the snapshot runs on, which is no root. The rest of the area is: it holds the threads' registers.
pub fn stack() -> Span {
    Span::sized(START.get(), SIZE.get().min(STACK_SIZE as usize))
}
