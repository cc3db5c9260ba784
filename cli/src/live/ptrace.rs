//! Safe forms of the ptrace requests that live checks use.

use super::process::can_run;
use hunkgc_report_format::live::{Request, Thread};
use std::io::{Error, ErrorKind, Result};
use std::time::{Duration, Instant};

pub type Tid = u32;

/// How long a wait lasts before it is worth looking in `/proc` whether the thread is dead.
const SUSPICION: Duration = Duration::from_millis(10);

/// Why a thread is not running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// As asked, or by job control. The kernel has not yet decided whether to restart an interrupted system call.
    Interrupted,
    /// At the entry to or the exit from a system call.
    SystemCall,
    /// About to receive a signal, which it does only if that is passed to `resume` or `step`.
    Signal(i32),
    /// It has ended or is about to, and is no longer traced.
    Gone,
}

/// Types that are nothing but their bytes.
///
/// # Safety
///
/// The type has no padding, and every bit pattern is a valid value.
pub unsafe trait Plain: Copy {}
// SAFETY: a `repr(C)` struct of integers whose two 32-bit fields are adjacent.
unsafe impl Plain for Request {}
// SAFETY: as for `Request`.
unsafe impl Plain for Thread {}

pub fn bytes_of<T: Plain>(value: &T) -> &[u8] {
    // SAFETY: `Plain` promises that all the bytes are initialised.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast(), size_of::<T>()) }
}

pub fn from_bytes<T: Plain>(bytes: &[u8]) -> Option<T> {
    // SAFETY: there are enough bytes, and `Plain` promises that any make a value.
    (bytes.len() == size_of::<T>()).then(|| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

/// # Safety
///
/// If the request takes `data` for a pointer, it must be valid for what the request reads or writes.
unsafe fn request(request: libc::c_uint, tid: Tid, address: usize, data: usize) -> Result<()> {
    // SAFETY: passed on to the caller.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, u64::from(request), u64::from(tid), address, data) };
    if result < 0 { Err(Error::last_os_error()) } else { Ok(()) }
}

/// A request whose `data` is a number.
fn control(what: libc::c_uint, tid: Tid, data: i32) -> Result<()> {
    // SAFETY: the callers, all in this file, make only requests that touch none of our memory.
    unsafe { request(what, tid, 0, data as usize) }
}

pub fn seize(tid: Tid) -> Result<()> {
    // Without the exit event, a first thread that ends would stay silent until all the others have.
    control(libc::PTRACE_SEIZE, tid, libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACEEXIT)
}

pub fn interrupt(tid: Tid) -> Result<()> {
    control(libc::PTRACE_INTERRUPT, tid, 0)
}

pub fn resume(tid: Tid, signal: i32) -> Result<()> {
    control(libc::PTRACE_CONT, tid, signal)
}

/// Resumes until the next entry to or exit from a system call.
pub fn step(tid: Tid, signal: i32) -> Result<()> {
    control(libc::PTRACE_SYSCALL, tid, signal)
}

pub fn detach(tid: Tid) -> Result<()> {
    control(libc::PTRACE_DETACH, tid, 0)
}

pub fn registers(tid: Tid, set: i32, largest: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0_u8; largest];
    let mut buffer = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    // SAFETY: the kernel writes within the buffer, and then the length that it used.
    unsafe { request(libc::PTRACE_GETREGSET, tid, set as usize, &raw mut buffer as usize) }?;
    bytes.truncate(buffer.iov_len);
    Ok(bytes)
}

pub fn set_registers(tid: Tid, set: i32, bytes: &[u8]) -> Result<()> {
    let mut buffer = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    // SAFETY: the kernel only reads the buffer, and writes back its length.
    unsafe { request(libc::PTRACE_SETREGSET, tid, set as usize, &raw mut buffer as usize) }
}

/// Sets the thread's blocked signals, and returns the old ones.
pub fn swap_signal_mask(tid: Tid, mask: u64) -> Result<u64> {
    let mut old = 0_u64;
    // SAFETY: each request touches the 8 bytes that it is given.
    unsafe {
        request(libc::PTRACE_GETSIGMASK, tid, 8, &raw mut old as usize)?;
        request(libc::PTRACE_SETSIGMASK, tid, 8, &raw const mask as usize)?;
    }
    Ok(old)
}

/// Whether the signal that stopped the thread came from the kernel, and not from `kill` or its kin.
pub fn signal_is_from_kernel(tid: Tid) -> Result<bool> {
    // SAFETY: zeros are a valid `siginfo_t`, which is what the request writes.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        request(libc::PTRACE_GETSIGINFO, tid, 0, &raw mut info as usize)?;
        Ok(info.si_code > 0)
    }
}

/// Waits for the next stop. A thread in uninterruptible sleep may never come to one, hence the limit.
pub fn wait(tid: Tid, limit: Duration) -> Result<Stop> {
    let start = Instant::now();
    let mut status = 0;
    loop {
        // SAFETY: `status` is valid for writing.
        match unsafe { libc::waitpid(tid as i32, &mut status, libc::__WALL | libc::WNOHANG) } {
            0 if start.elapsed() > limit => return Err(ErrorKind::TimedOut.into()),
            // The end of the first thread is not reported while there are others, and its exit event can be missed.
            0 if start.elapsed() > SUSPICION && !can_run(tid) => return Ok(Stop::Gone),
            0 => std::thread::sleep((start.elapsed() / 8).min(Duration::from_millis(1))),
            ..0 => return Ok(Stop::Gone),
            _ if !libc::WIFSTOPPED(status) => return Ok(Stop::Gone),
            _ => break,
        }
    }
    Ok(match (status >> 16, libc::WSTOPSIG(status)) {
        (libc::PTRACE_EVENT_EXIT, _) => detach(tid).map_or(Stop::Gone, |()| Stop::Gone),
        (libc::PTRACE_EVENT_STOP, _) => Stop::Interrupted,
        (_, signal) if signal == libc::SIGTRAP | 0x80 => Stop::SystemCall,
        (_, signal) => Stop::Signal(signal),
    })
}
