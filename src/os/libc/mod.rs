//! The C library. The files here use its public functions, and the list of loaded objects that it keeps for debuggers.
//!
//! All that relies on more is in [`internals`], which is `glibc/` or `musl/`. Both offer the same names.

pub mod descriptors;
pub mod direct;
pub mod environment;
pub mod exit;
#[cfg(not(feature = "c-library"))]
pub mod folder;
pub mod images;
#[cfg_attr(not(target_env = "musl"), path = "glibc/mod.rs")]
#[cfg_attr(target_env = "musl", path = "musl/mod.rs")]
pub mod internals;
pub mod neighbours;
pub mod objects;
pub mod threads;
pub mod wrapped;

use crate::base::address::Address;
use crate::base::errno::Errno;

/// The address of a symbol that a static link has put beside this code, or else null. No shared object is asked.
macro_rules! linked_symbol {
    ($name:literal) => {{
        // SAFETY: these are only directives.
        unsafe {
            core::arch::asm!(
                concat!(".weak ", $name),
                concat!(".hidden ", $name),
                options(nostack, nomem, preserves_flags)
            )
        };
        $crate::os::arch::weak_symbol!($name)
    }};
}
use linked_symbol;

/// glibc's `struct mallinfo` and `struct mallinfo2`, which musl does not declare.
#[repr(C)]
pub struct MallocInfo<T> {
    pub arena: T,
    pub unused: [T; 6],
    pub uordblks: T,
    pub fordblks: T,
    pub keepcost: T,
}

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
    !internals::is_dynamic() || Address::of(unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"malloc".as_ptr()) }) == function
}
