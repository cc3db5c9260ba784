//! Linux. System calls are made directly, so they leave `errno` alone, are no cancellation points, and cannot be wrapped.
//!
//! Only this folder can make one. Each file wraps those of one subject.

pub mod auxiliary;
pub mod cgroup;
pub mod child;
pub mod cpus;
pub mod emulator;
pub mod file;
pub mod futex;
pub mod held;
pub mod memory;
pub mod pagemap;
pub mod probe;
pub mod proc;
pub mod process;
pub mod shared;
pub mod signal;
pub mod signal_frame;
pub mod socket;
pub mod threads;
pub mod time;
pub mod writes;

use super::arch;
use crate::base::errno::Errno;

/// Makes a system call.
///
/// # Safety
/// The arguments must be valid for the call.
#[inline]
unsafe fn call<const N: usize>(number: libc::c_long, given: [usize; N]) -> Result<usize, Errno> {
    let mut args = [0; 6];
    args[..N].copy_from_slice(&given);
    // SAFETY: the caller vouches for the call.
    match unsafe { arch::syscall(number, args) } {
        error @ -4095..0 => Err(Errno(-error as i32)),
        result => Ok(result as usize),
    }
}

/// Makes a call again for as long as signals interrupt it.
fn uninterrupted(call: impl Fn() -> Result<usize, Errno>) -> Result<usize, Errno> {
    loop {
        match call() {
            Err(Errno(libc::EINTR)) => {}
            outcome => return outcome,
        }
    }
}
