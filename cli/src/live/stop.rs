//! Stops all threads of a process, so that none can tell afterwards.

use super::ptrace::{self, Stop, Tid};
use super::{Process, arch::Wait, process};
use anyhow::{Result, anyhow};
use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::time::Duration;

/// The other threads stand still for this long if one cannot stop.
pub const LIMIT: Duration = Duration::from_secs(2);
/// Long enough for a thread to be scheduled and to leave the allocator.
const NUDGE: Duration = Duration::from_micros(100);

/// While this lives, no thread of the process runs. After a method has succeeded, there is at least one thread.
pub struct Stopped<'a> {
    process: &'a Process,
    tids: Vec<Tid>,
}

impl<'a> Stopped<'a> {
    pub fn all(process: &'a Process) -> Result<Self> {
        let mut stopped = Self { process, tids: Vec::new() };
        Wait::linger(|| process.threads());
        stopped.stop_newcomers()?;
        Ok(stopped)
    }

    pub fn tids(&self) -> &[Tid] {
        &self.tids
    }

    /// Lets some threads run for a moment.
    pub fn nudge(&mut self, tids: &[Tid]) -> Result<()> {
        self.tids.retain(|tid| !tids.contains(tid));
        for &tid in tids {
            // This fails only for a thread that has been killed.
            let _ = ptrace::detach(tid);
        }
        std::thread::sleep(NUDGE);
        self.stop_newcomers()
    }

    /// A running thread may start another, so this lists them until it finds none.
    fn stop_newcomers(&mut self) -> Result<()> {
        let mut seen: HashSet<Tid> = self.tids.iter().copied().collect();
        loop {
            let new: Vec<Tid> = self.process.threads().into_iter().filter(|&tid| seen.insert(tid)).collect();
            if new.is_empty() {
                return if self.tids.is_empty() {
                    Err(io::Error::from_raw_os_error(libc::ESRCH).into())
                } else {
                    Ok(())
                };
            }
            let asked: Vec<_> = new.iter().map(|&tid| ask_to_stop(tid)).collect();
            // Even after a failure, every thread that was asked must be waited for, or it could not be let go.
            let mut failure = None;
            for (tid, asked) in new.into_iter().zip(asked) {
                match asked.and_then(|wait| await_interrupt(tid).and_then(|()| wait.restart(tid))) {
                    Ok(()) => self.tids.push(tid),
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                    Err(error) if process::can_run(tid) => failure = Some(self.describe(tid, error)),
                    _ => {}
                }
            }
            failure.map_or(Ok(()), Err)?;
        }
    }

    fn describe(&self, tid: Tid, error: io::Error) -> anyhow::Error {
        let pid = self.process.pid;
        match error.kind() {
            ErrorKind::TimedOut => anyhow!("thread {tid} of process {pid} is stuck in the kernel; try again later"),
            _ => error.into(),
        }
    }
}

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        for &tid in &self.tids {
            let _ = ptrace::detach(tid);
        }
    }
}

fn ask_to_stop(tid: Tid) -> io::Result<Wait> {
    ptrace::seize(tid)?;
    let wait = Wait::of(tid);
    ptrace::interrupt(tid).map(|()| wait)
}

/// Waits for a thread that has been asked to stop. The error is `ESRCH` if it ends instead.
pub fn await_interrupt(tid: Tid) -> io::Result<()> {
    loop {
        let signal = match ptrace::wait(tid, LIMIT)? {
            Stop::Interrupted => return Ok(()),
            Stop::Gone => return Err(io::Error::from_raw_os_error(libc::ESRCH)),
            Stop::Signal(signal) => signal,
            Stop::SystemCall | Stop::Cloned(_) => 0,
        };
        // Any stop uses up the request.
        ptrace::interrupt(tid)?;
        ptrace::resume(tid, signal)?;
    }
}
