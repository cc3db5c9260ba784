//! Has a large process fork its snapshot, which takes a fraction of the time and the memory that copying does.
//!
//! This is the only place where the process is made to do anything: one `clone`, and later one `wait4`, each only after
//! the kernel has shown that nothing could come of it but success or an error. The child has no exit signal, so the
//! program's own waits do not see it, and it is never an orphan that someone else would have to reap.

use super::arch::{self, Loan, Registers};
use super::maps::{self, Mapping};
use super::memory::Memory;
use super::ptrace::{self, Stop, SystemCall, Tid};
use super::stop::Stopped;
use super::tracee::{self, Tracee};
use super::{Process, room, seccomp};
use crate::terminal::say;
use anyhow::{Context, Result, ensure};
use std::time::Duration;
use std::{fs, io};

/// The snapshot takes none of the last few processes that the program may start.
const SPARE_PROCESSES: u64 = 16;
/// The share of its size that a process needs to have left, for page tables and for what it writes during the check.
const SPARE_MEMORY_SHARE: u64 = 4;
/// A thread that cannot stop now may well be able to in a moment.
const REAPING_TRIES: u32 = 5;

/// Sharing the table of descriptors takes no reference to any file, so the program can still close them.
const CLONE: SystemCall = (libc::SYS_clone, [libc::CLONE_FILES as u64, 0, 0, 0, 0, 0]);
const CLOSE_ALL: SystemCall = (libc::SYS_close_range, [0, u32::MAX as u64, libc::CLOSE_RANGE_UNSHARE as u64, 0, 0, 0]);

fn wait_for(child: u64) -> SystemCall {
    (libc::SYS_wait4, [child, 0, (libc::WNOHANG | libc::__WCLONE) as u32 as u64, 0, 0, 0])
}

/// The calls of the process, and the first of its child, which has the same filters. If those refuse a later one,
/// only the snapshot suffers.
fn calls() -> [SystemCall; 3] {
    [CLONE, wait_for(1), CLOSE_ALL]
}

/// A child of the process, which is killed and reaped when this is dropped.
pub struct Child<'a> {
    pub tracee: Tracee,
    parent: &'a Process,
    /// As the parent knows it, which in a container is not as the command does.
    pid: u64,
}

/// Whether the namespaces and limits of a process of this `size` let `tid` fork it unnoticed.
pub fn seems_safe(tid: Tid, size: u64) -> bool {
    let namespace = |name: &str| fs::read_link(format!("/proc/{tid}/ns/{name}")).ok();
    // The first child in a new namespace becomes its init, or fixes its clocks.
    let stays_in = |kind| namespace(kind) == namespace(&format!("{kind}_for_children"));
    namespace("pid").is_some()
        && stays_in("pid")
        && stays_in("time")
        && !room::is_frozen(tid)
        && room::processes(tid) >= SPARE_PROCESSES
        && room::memory(tid) >= size / SPARE_MEMORY_SHARE
}

/// Whether a child gets no copy of this mapping's contents.
pub fn leaves_out(mapping: &Mapping) -> bool {
    mapping.is_shared || mapping.has_flag(&["dc", "wf", "dp"])
}

impl<'a> Child<'a> {
    /// Forks a stopped process, and gives its mappings with their flags. Nothing if that is unsafe, or fails.
    pub fn of(process: &'a Process, tid: Tid, size: u64) -> Result<Option<(Self, Vec<Mapping>)>> {
        if !seems_safe(tid, size) {
            return Ok(None);
        }
        let mappings = maps::parse(&fs::read(format!("/proc/{tid}/smaps"))?);
        // A fork would wait for the stopped thread that serves a userfaultfd.
        if mappings.iter().any(|mapping| mapping.has_flag(&["um", "uw", "ui", "ur"])) {
            return Ok(None);
        }
        let Some(thread) = Borrowed::new(tid, &mappings, &calls())? else { return Ok(None) };
        ptrace::trace_clones(tid)?;
        let (pid, child) = thread.call(CLONE)?;
        let Some(child) = child else { return Ok(None) };
        let tracee = Tracee::stopping(child, thread.instruction);
        Ok(Some((Self { tracee, parent: process, pid: pid as u64 }, mappings)))
    }

    /// Keeps the child from acting for the program, or at its cost.
    pub fn isolate(&self) -> Result<()> {
        let pid = self.tracee.pid;
        self.tracee.await_first_stop()?;
        self.tracee.call(CLOSE_ALL.0, &CLOSE_ALL.1)?;
        // A real-time priority would let it starve the program. This fails only where it would raise the priority.
        // SAFETY: the parameter is only read.
        unsafe { libc::syscall(libc::SYS_sched_setscheduler, u64::from(pid), i64::from(libc::SCHED_OTHER), &0_i32) };
        Ok(())
    }

    /// Has the parent reap the child, which has ended. No thread runs between the command's wait and the parent's.
    fn reap(&self) -> Result<()> {
        let stopped = Stopped::all(self.parent)?;
        self.tracee.release();
        let tid = stopped.tids()[0];
        let thread = Borrowed::new(tid, &maps::parse(&fs::read(format!("/proc/{tid}/maps"))?), &[wait_for(self.pid)])?;
        let (result, _) = thread.context("it may no longer call wait4")?.call(wait_for(self.pid))?;
        ensure!(result == self.pid as i64 || result == -i64::from(libc::ECHILD), "its wait failed");
        Ok(())
    }
}

impl Drop for Child<'_> {
    fn drop(&mut self) {
        self.tracee.kill();
        let outcome = (1..REAPING_TRIES).fold(self.reap(), |outcome, _| outcome.or_else(|_| self.reap()));
        if let Err(error) = outcome
            && !self.parent.is_gone()
        {
            let (child, parent) = (self.tracee.pid, self.parent.pid);
            say(format_args!("the snapshot {child} stays a zombie until process {parent} ends: {error}"));
        }
    }
}

/// A stopped thread that makes system calls for us. It runs no other instruction, and is as it was once this is dropped.
struct Borrowed {
    tid: Tid,
    instruction: u64,
    registers: Registers,
    mask: u64,
    loan: Loan,
}

impl Borrowed {
    /// Nothing if it could not be put back exactly, or is not known to be allowed the `calls`.
    fn new(tid: Tid, mappings: &[Mapping], calls: &[SystemCall]) -> Result<Option<Self>> {
        let memory = Memory::of(tid)?;
        let Some(instruction) = tracee::find_instruction(&memory, mappings) else { return Ok(None) };
        if !seccomp::allows(tid, calls, instruction + arch::SYSTEM_CALL.len() as u64) {
            return Ok(None);
        }
        let Some(loan) = Loan::begin(tid)? else { return Ok(None) };
        let Ok(registers) = out_of_sequence(tid, &memory, Registers::of(tid)?) else { return Ok(None) };
        // Syscall user dispatch refuses a call with `SIGSYS`, and resets the program's handler if that is blocked.
        let mask = ptrace::swap_signal_mask(tid, !(1 << (libc::SIGSYS - 1)))?;
        Ok(Some(Self { tid, instruction, registers, mask, loan }))
    }

    /// Gives the result, and the child if the call made one.
    fn call(&self, call: SystemCall) -> io::Result<(i64, Option<Tid>)> {
        self.registers.calling(self.instruction, call).give_to(self.tid)?;
        let (mut has_entered, mut child, mut signal) = (false, None, 0);
        loop {
            ptrace::step(self.tid, std::mem::take(&mut signal))?;
            match ptrace::wait(self.tid, Duration::MAX)? {
                Stop::SystemCall if has_entered => return Ok((Registers::of(self.tid)?.result(), child)),
                Stop::SystemCall => has_entered = true,
                Stop::Cloned(new) => child = Some(new),
                Stop::Signal(libc::SIGSYS) if ptrace::fault_address(self.tid)?.is_some() => {
                    return Ok((-i64::from(libc::ENOSYS), None));
                }
                Stop::Signal(sent) => signal = self.postpone(sent)?,
                Stop::Interrupted => {}
                Stop::Gone => return Err(io::Error::from_raw_os_error(libc::ESRCH)),
            }
        }
    }

    /// Gives the signal to resume with. The kernel queues one again that is blocked by then.
    fn postpone(&self, signal: i32) -> io::Result<i32> {
        ptrace::swap_signal_mask(self.tid, u64::MAX).map(|_| signal)
    }

    /// The kernel restarts an interrupted system call only on its way out of the place where the thread first
    /// stopped, so the thread is brought there again.
    fn give_back(&self) -> io::Result<()> {
        let mut signal = 0;
        loop {
            ptrace::interrupt(self.tid)?;
            ptrace::resume(self.tid, signal)?;
            signal = match ptrace::wait(self.tid, Duration::MAX)? {
                Stop::Interrupted => break,
                Stop::Gone => return Ok(()),
                Stop::Signal(sent) => self.postpone(sent)?,
                Stop::SystemCall | Stop::Cloned(_) => 0,
            };
        }
        self.registers.give_to(self.tid)?;
        ptrace::swap_signal_mask(self.tid, self.mask)?;
        self.loan.end(self.tid)
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        // This fails only for a thread that has been killed.
        let _ = self.give_back();
    }
}

/// The `registers`, at the abort address if they are inside a restartable sequence. The kernel would have seen to that,
/// but it forgets the sequence once the thread has been anywhere else.
fn out_of_sequence(tid: Tid, memory: &Memory, registers: Registers) -> io::Result<Registers> {
    let sequence = match ptrace::rseq_area(tid)? {
        0 => 0,
        area => memory.value::<u64>(area + 8)?,
    };
    if sequence == 0 {
        return Ok(registers);
    }
    let field = |offset| memory.value::<u64>(sequence.wrapping_add(offset));
    let (start, length, abort) = (field(8)?, field(16)?, field(24)?);
    let is_inside = registers.program_counter().wrapping_sub(start) < length;
    Ok(if is_inside { registers.jumping_to(abort) } else { registers })
}
