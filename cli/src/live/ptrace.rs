//! Safe forms of the ptrace requests that live checks use.

use super::process::can_run;
use crate::signals;
use hunkgc_report_format::live::{Beacon, Request, Thread};
use std::io::{Error, ErrorKind, Result};
use std::time::{Duration, Instant};

pub type Tid = u32;
/// A number and its arguments.
pub type SystemCall = (i64, [u64; 6]);

/// How long a wait lasts before it is worth looking in `/proc` whether the thread is dead.
const SUSPICION: Duration = Duration::from_millis(10);

/// Why a thread is not running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// As asked, or by job control. The kernel has not yet decided whether to restart an interrupted system call.
    Interrupted,
    /// At the entry to or the exit from a system call.
    SystemCall,
    /// In `clone`, which has made this child. That is traced too.
    Cloned(Tid),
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
// SAFETY: a `repr(C)` struct of `u64`s.
unsafe impl Plain for Thread {}
// SAFETY: as for `Thread`.
unsafe impl Plain for Beacon<u64> {}
// SAFETY: `repr(C)` structs of `u64`s.
unsafe impl Plain for hunkgc_report_format::outline::Outline<u64> {}
// SAFETY: an integer.
unsafe impl Plain for u64 {}
// SAFETY: an integer.
unsafe impl Plain for u32 {}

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
unsafe fn request(request: impl Into<i64>, tid: Tid, address: usize, data: usize) -> Result<()> {
    // SAFETY: passed on to the caller.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, request.into(), u64::from(tid), address, data) };
    if result < 0 { Err(Error::last_os_error()) } else { Ok(()) }
}

/// A request whose `data` is a number.
fn control(what: impl Into<i64>, tid: Tid, data: i32) -> Result<()> {
    // SAFETY: the callers, all in this file, make only requests that touch none of our memory.
    unsafe { request(what, tid, 0, data as usize) }
}

/// Without the exit event, a first thread that ends would stay silent until all the others have.
const OPTIONS: i32 = libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACEEXIT;

pub fn seize(tid: Tid) -> Result<()> {
    control(libc::PTRACE_SEIZE, tid, OPTIONS)
}

/// Has the parent trace the calling process, which then stops after its `exec`.
pub fn trace_me() -> Result<()> {
    control(libc::PTRACE_TRACEME, 0, 0)
}

/// Has a child that the thread clones start out traced and stopped.
pub fn trace_clones(tid: Tid) -> Result<()> {
    control(libc::PTRACE_SETOPTIONS, tid, OPTIONS | libc::PTRACE_O_TRACECLONE)
}

/// Has the process killed if the command ends, so that it never runs unwatched.
pub fn tether(tid: Tid) -> Result<()> {
    control(libc::PTRACE_SETOPTIONS, tid, libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_EXITKILL)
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

/// Reads a word of a stopped thread's memory.
#[cfg(target_arch = "aarch64")]
pub fn peek(tid: Tid, address: u64) -> Result<u64> {
    let mut word = 0_u64;
    // SAFETY: the request writes one word.
    unsafe { request(libc::PTRACE_PEEKDATA, tid, address as usize, &raw mut word as usize) }.map(|()| word)
}

/// Writes a word of a stopped thread's memory.
pub fn poke(tid: Tid, address: u64, word: u64) -> Result<()> {
    // SAFETY: `data` is the word itself.
    unsafe { request(libc::PTRACE_POKEDATA, tid, address as usize, word as usize) }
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

/// The address of the fault that stopped the thread. Nothing if the signal came from `kill` or its kin.
pub fn fault_address(tid: Tid) -> Result<Option<u64>> {
    // SAFETY: zeros are a valid `siginfo_t`, which is what the request writes. Any bytes are a valid address.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        request(libc::PTRACE_GETSIGINFO, tid, 0, &raw mut info as usize)?;
        Ok((info.si_code > 0).then(|| info.si_addr() as u64))
    }
}

/// The address of the thread's `struct rseq`, or 0 if it has none. Linux has told since 5.13.
pub fn rseq_area(tid: Tid) -> Result<u64> {
    const PTRACE_GET_RSEQ_CONFIGURATION: libc::c_uint = 0x420f;
    let mut configuration = [0_u64; 3];
    // SAFETY: the request writes no more than the size that it is given.
    unsafe {
        request(PTRACE_GET_RSEQ_CONFIGURATION, tid, size_of_val(&configuration), &raw mut configuration as usize)
    }?;
    Ok(configuration[0])
}

/// One of the thread's seccomp filters, or nothing after the last.
pub fn seccomp_filter(tid: Tid, index: usize) -> Result<Option<Vec<libc::sock_filter>>> {
    const PTRACE_SECCOMP_GET_FILTER: libc::c_uint = 0x420c;
    let mut program = vec![libc::sock_filter { code: 0, jt: 0, jf: 0, k: 0 }; libc::BPF_MAXINSNS as usize];
    // SAFETY: no filter has more instructions than that.
    match unsafe { request(PTRACE_SECCOMP_GET_FILTER, tid, index, program.as_mut_ptr() as usize) } {
        Err(error) if error.kind() == ErrorKind::NotFound && index > 0 => Ok(None),
        // The program ends by returning, so the zeros after it are never reached.
        result => result.map(|()| Some(program)),
    }
}

fn cloned_child(tid: Tid) -> Result<Tid> {
    let mut child = 0_u64;
    // SAFETY: the request writes one word.
    unsafe { request(libc::PTRACE_GETEVENTMSG, tid, 0, &raw mut child as usize) }?;
    Ok(child as Tid)
}

/// Kills a traced process and waits for its end. Its parent hears nothing of that until [`release`].
pub fn kill(pid: Tid) {
    // SAFETY: zeros are a valid `siginfo_t`. The process has not been reaped, so the number is still its own.
    unsafe {
        libc::kill(pid as i32, libc::SIGKILL);
        let mut info: libc::siginfo_t = std::mem::zeroed();
        while libc::waitid(libc::P_PID, pid, &mut info, libc::WEXITED | libc::WNOWAIT | libc::__WALL) == 0
            && info.si_code == libc::CLD_TRAPPED
        {
            let _ = resume(pid, 0);
        }
    }
}

/// Reaps a process that has ended, or hands it to its parent if that is not the command.
pub fn release(pid: Tid) {
    // SAFETY: no status is asked for.
    unsafe { libc::waitpid(pid as i32, std::ptr::null_mut(), libc::__WALL) };
}

/// Waits for the next stop. A thread in uninterruptible sleep may never come to one, hence the limit.
///
/// `SIGCHLD` must be blocked.
pub fn wait(tid: Tid, limit: Duration) -> Result<Stop> {
    let start = Instant::now();
    let mut status = 0;
    loop {
        // SAFETY: `status` is valid for writing.
        match unsafe { libc::waitpid(tid as i32, &mut status, libc::__WALL | libc::WNOHANG) } {
            0 if start.elapsed() > limit => return Err(ErrorKind::TimedOut.into()),
            // The end of the first thread is not reported while there are others, and its exit event can be missed.
            0 if start.elapsed() > SUSPICION && !can_run(tid) => return Ok(Stop::Gone),
            0 => signals::await_child(SUSPICION),
            ..0 => return Ok(Stop::Gone),
            _ if !libc::WIFSTOPPED(status) => return Ok(Stop::Gone),
            _ => break,
        }
    }
    Ok(match (status >> 16, libc::WSTOPSIG(status)) {
        (libc::PTRACE_EVENT_EXIT, _) => detach(tid).map_or(Stop::Gone, |()| Stop::Gone),
        (libc::PTRACE_EVENT_CLONE, _) => Stop::Cloned(cloned_child(tid)?),
        (libc::PTRACE_EVENT_STOP, _) => Stop::Interrupted,
        (_, signal) if signal == libc::SIGTRAP | 0x80 => Stop::SystemCall,
        (_, signal) => Stop::Signal(signal),
    })
}
