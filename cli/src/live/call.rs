//! Has a stopped thread call the library's entry, and puts the thread back as it was.
//!
//! The end of the call is seen as a system call. A breakpoint or a fault would do too, but the kernel resets the
//! program's handler for such a signal if the thread happens to block or ignore it.

use super::arch::{self, State};
use super::ptrace::{self, Stop, Tid};
use anyhow::{Result, bail};
use std::io;
use std::time::Duration;

/// Far more than it takes to fork the largest heap.
const CALL_LIMIT: Duration = Duration::from_secs(60);

/// These stay unblocked, for the reason above.
const FAULTS: [i32; 6] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];

pub struct Caller {
    pub entry: u64,
    pub pid: u32,
}

/// A thread that runs with our registers until this is dropped.
struct Borrowed {
    tid: Tid,
    state: State,
    mask: u64,
}

impl Caller {
    /// `stack` is the top of a stack to run on, if not the thread's own.
    pub fn call(&self, tid: Tid, call: u64, argument: u64, stack: Option<u64>) -> Result<i64> {
        let mask = FAULTS.iter().fold(u64::MAX, |mask, signal| mask & !(1 << (signal - 1)));
        let borrowed = Borrowed { tid, state: State::of(tid)?, mask: ptrace::swap_signal_mask(tid, mask)? };
        borrowed.state.start_call(tid, self.entry, [call, argument], stack)?;
        let mut signal = 0;
        loop {
            ptrace::step(tid, std::mem::take(&mut signal))?;
            match self.wait(tid)? {
                Stop::Gone => return Err(io::Error::from_raw_os_error(libc::ESRCH).into()),
                Stop::Signal(fault) if FAULTS.contains(&fault) && ptrace::signal_is_from_kernel(tid)? => {
                    let cause =
                        if fault == libc::SIGSYS { "its seccomp filter forbids it" } else { "the library faulted" };
                    bail!("process {} cannot be checked: {cause} (signal {fault}, not delivered)", self.pid)
                }
                Stop::Signal(sent) => signal = sent,
                Stop::Interrupted => {}
                Stop::SystemCall => {
                    if let Some(result) = arch::finished_call(tid)? {
                        return Ok(result);
                    }
                }
            }
        }
    }

    fn wait(&self, tid: Tid) -> Result<Stop> {
        if let Ok(stop) = ptrace::wait(tid, CALL_LIMIT) {
            return Ok(stop);
        }
        ptrace::interrupt(tid)?;
        ptrace::wait(tid, Duration::MAX)?;
        bail!("process {} did not answer in {} seconds", self.pid, CALL_LIMIT.as_secs())
    }
}

impl Borrowed {
    /// The kernel restarts an interrupted system call only on its way out of the place where the thread first
    /// stopped, so the thread is brought there again. It runs no instruction meanwhile.
    fn give_back(&self) -> io::Result<()> {
        let mut signal = 0;
        loop {
            ptrace::interrupt(self.tid)?;
            ptrace::resume(self.tid, signal)?;
            signal = match ptrace::wait(self.tid, CALL_LIMIT)? {
                Stop::Interrupted => break,
                Stop::Gone => return Ok(()),
                // The only one that neither is blocked nor would need a handler's frame kept.
                Stop::Signal(libc::SIGSTOP) => libc::SIGSTOP,
                Stop::Signal(_) | Stop::SystemCall => 0,
            };
        }
        self.state.restore(self.tid)?;
        ptrace::swap_signal_mask(self.tid, self.mask).map(drop)
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        // This fails only for a thread that has been killed.
        let _ = self.give_back();
    }
}
