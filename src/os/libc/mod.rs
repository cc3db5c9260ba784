//! The C library. The files here use its public functions; [`glibc`] has all that relies on its internals.

pub mod direct;
pub mod environment;
pub mod exit;
#[cfg(not(feature = "c-library"))]
pub mod folder;
pub mod glibc;
pub mod threads;
pub mod wrapped;

use super::kernel::auxiliary;
use crate::base::address::Address;
use crate::base::errno::Errno;

impl Errno {
    /// The calling thread's `errno`.
    pub fn current() -> Errno {
        // SAFETY: the C library returns the address of this thread's variable.
        Errno(unsafe { *libc::__errno_location() })
    }

    /// Makes this the calling thread's `errno`.
    pub fn set(self) {
        // SAFETY: the C library returns the address of this thread's variable.
        unsafe { *libc::__errno_location() = self.0 }
    }
}

/// Whether the program's calls of `malloc` reach `function`.
pub fn malloc_is(function: Address) -> bool {
    // SAFETY: the name is a string. A static program has no loader to ask, and no other allocator.
    !auxiliary::has_loader() || Address::of(unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"malloc".as_ptr()) }) == function
}
