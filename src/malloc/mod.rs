//! Allocating, freeing and resizing a block. All that is decided about one is decided here.
//!
//! Each operation starts with a fast path that needs no stack frame, and leaves the rest to a function that it reaches
//! by a tail call. So these functions answer as C's do, with a pointer or with NULL and `errno`: nothing can run after them.
//! The tail calls also leave the program's return address in place, for [`recorded`] to find.

pub mod allocate;
pub mod free;
#[cfg(feature = "c-library")]
pub mod operators;
pub mod query;
pub mod realloc;
mod recorded;
mod sampled;
pub mod statistics;

use core::ffi::c_void;

use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::heap::cache::bin::Bins;
use crate::os::arch;

/// The bins for freeing and resizing. Unlike those for allocating, they stay the thread's own while it samples.
#[inline(always)]
fn own_bins() -> &'static Bins {
    arch::align_function();
    // SAFETY: the word is the address of this thread's cache, which starts with its bins, or of enough zero bytes.
    unsafe { &*arch::second_local().as_ptr::<Bins>() }
}

/// A block, or NULL with `errno` set.
pub type Answer = *mut c_void;

#[cold]
#[inline(never)]
pub fn null_with(error: Errno) -> Answer {
    error.set();
    core::ptr::null_mut()
}

#[inline(always)]
pub fn answer(result: Result<Address, Errno>) -> Answer {
    result.map_or_else(null_with, Address::as_ptr)
}

/// A new block, or NULL with `ENOMEM`.
#[inline(always)]
pub fn allocated(address: Option<Address>) -> Answer {
    answer(address.ok_or(Errno::NO_MEMORY))
}
