//! The Rust interface. The doc comments of what is public are written for a user of the crate.

mod allocator;
#[cfg(feature = "leaks")]
mod leaks;

use std::ffi::{CString, c_int};
use std::io;

pub use allocator::Hunkgc;
#[cfg(feature = "leaks")]
pub use leaks::*;

use crate::base::errno::Errno;
use crate::heap::process::{self, HEAP};
use crate::lifecycle;
use crate::malloc::statistics::{self, Usage};
use crate::runtime::sharing::{self, Inside, call, serve};

/// The heap's size at one moment, from [`stats`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// In allocated blocks, with each size rounded up to its class.
    pub live_bytes: usize,
    /// Free, but in pages that hold allocated blocks.
    pub idle_bytes: usize,
    /// In free pages that have not yet gone back to the system.
    pub free_page_bytes: usize,
    /// The sum of the three. Parts that were never written are not resident.
    pub committed_bytes: usize,
}

/// Measures the heap. This looks at each page in use, so it suits a metrics endpoint and not an inner loop.
pub fn stats() -> Stats {
    let Usage { committed, live, trimmable } = usage();
    let free_page_bytes = trimmable.min(committed - live);
    Stats {
        live_bytes: live,
        idle_bytes: committed - live - free_page_bytes,
        free_page_bytes,
        committed_bytes: committed,
    }
}

fn usage() -> Usage {
    match sharing::library().and_then(|library| call!(library, mallinfo2())) {
        Some(crate::os::libc::MallocInfo::<usize> { arena, uordblks, keepcost, .. }) => {
            Usage { committed: arena, live: uordblks, trimmable: keepcost }
        }
        None => inside(statistics::usage),
    }
}

/// Gives free memory back to the system now, and returns whether there was any.
///
/// Without this it goes back after the time that the option `decay` sets.
pub fn trim() -> bool {
    fn released() -> c_int {
        serve!(malloc_trim(0usize));
        (HEAP.trim(process::existing_cache()) > 0).into()
    }
    released() != 0
}

/// Sets an option, as the variable `HUNKGC_OPTIONS` does.
///
/// ```
/// # #[global_allocator]
/// # static ALLOCATOR: hunkgc::Hunkgc = hunkgc::Hunkgc;
/// hunkgc::set_option("decay", "10s")?;
/// assert!(hunkgc::set_option("decay", "soon").is_err());
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
/// A bad name or value gives [`InvalidInput`](io::ErrorKind::InvalidInput), and a line of advice on standard error.
pub fn set_option(name: &str, value: &str) -> io::Result<()> {
    let (name, value) = (CString::new(name)?, CString::new(value)?);
    match sharing::library() {
        Some(library) => from_status(call!(library, gc_set_option(name.as_ptr(), value.as_ptr()))),
        None => inside(|| lifecycle::set_option(name.as_bytes(), value.as_bytes())).map_err(error),
    }
}

/// Runs code of the library's. Its result must own no memory.
fn inside<T: Copy>(work: impl FnOnce() -> T) -> T {
    let _inside = Inside::enter();
    work()
}

fn error(errno: Errno) -> io::Error {
    io::Error::from_raw_os_error(errno.0)
}

/// The outcome of a call of the shared library's, which gives nothing if that lacks the function.
fn from_status(status: Option<c_int>) -> io::Result<()> {
    if status.ok_or_else(missing)? == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn missing() -> io::Error {
    io::Error::new(
        io::ErrorKind::Unsupported,
        "the hunkgc library that is loaded lacks this; use a current libhunkgc.so",
    )
}
