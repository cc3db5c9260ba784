//! qemu-user has a thread of its own in the process. It is listed with the program's, but never takes a signal.

use core::ffi::CStr;
use core::sync::atomic::AtomicU32;

use super::file;
use super::process::ThreadId;
use crate::base::relaxed::Relaxed;

/// The emulator's thread, once it has been found.
static THREAD: AtomicU32 = AtomicU32::new(0);

/// Whether `thread` has been found to be the emulator's.
pub fn is_known(thread: ThreadId) -> bool {
    THREAD.get() == thread.0
}

/// Finds out whether a `thread` that has not answered is the emulator's.
pub fn owns(thread: ThreadId) -> bool {
    let owns = is_emulated() && has_helper_mask(thread);
    if owns {
        THREAD.set(thread.0);
    }
    owns
}

/// The child of a `fork` gets another such thread.
pub fn forget() {
    THREAD.set(0);
}

/// The emulator answers for the first of these links, and leaves the second to the kernel.
fn is_emulated() -> bool {
    let target = |link: &CStr| {
        let mut path = [0u8; 256];
        file::read_link(link, &mut path).is_ok().then_some(path)
    };
    let is_qemu = |path: &[u8]| path.windows(5).any(|part| part == b"qemu-");
    target(c"/proc/thread-self/exe").is_some_and(|real| is_qemu(&real) && target(c"/proc/self/exe") != Some(real))
}

/// A thread of the program blocks the signal that stops it only while it blocks all, and so `SIGILL` too.
fn has_helper_mask(thread: ThreadId) -> bool {
    /// The signal that the emulator sends for the program's 33.
    const STOP: u64 = 1 << (35 - 1);
    const ILLEGAL: u64 = 1 << (libc::SIGILL - 1);
    super::threads::blocked_signals(thread).is_some_and(|mask| mask & (STOP | ILLEGAL) == STOP)
}
