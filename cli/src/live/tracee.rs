//! A process with one thread that exists only for a check, and runs only when the command steps it.

use super::arch::{self, Registers};
use super::maps::{self, Mapping, Span, page_size};
use super::memory::{Memory, length};
use super::ptrace::{self, Stop, Tid};
use crate::signals;
use anyhow::{Context, Result, bail, ensure};
use std::cell::{Cell, OnceCell};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

/// How soon the command notices that it is asked to end.
const ATTENTION: Duration = Duration::from_millis(50);
/// How far into a mapping to look for an instruction.
const SEARCHED: usize = 256 << 10;

/// It is killed when this is dropped.
pub struct Tracee {
    pub pid: Tid,
    memory: OnceCell<Memory>,
    /// The address of an instruction that makes a system call.
    instruction: Cell<u64>,
    /// Its standard input, through which it reads what cannot be written to its memory, as under gVisor.
    inlet: Option<File>,
    /// Once it is reaped, another process may get its number.
    is_released: Cell<bool>,
}

/// The address of an instruction that makes a system call. The vDSO and the loader come last, and have one.
pub fn find_instruction(memory: &Memory, mappings: &[Mapping]) -> Option<u64> {
    let is_code = |mapping: &&Mapping| mapping.protection == libc::PROT_READ | libc::PROT_EXEC && !mapping.is_shared;
    mappings.iter().rev().filter(is_code).find_map(|Mapping { span, .. }| {
        let code = memory.read(span.start, length(span).min(SEARCHED)).ok()?;
        let mut offsets = (0..code.len()).step_by(arch::CODE_ALIGNMENT);
        Some(span.start + offsets.find(|&at| code[at..].starts_with(arch::SYSTEM_CALL))? as u64)
    })
}

impl Tracee {
    /// A traced process that is about to stop for the first time.
    pub fn stopping(pid: Tid, instruction: u64) -> Self {
        Self { pid, memory: OnceCell::new(), instruction: instruction.into(), inlet: None, is_released: false.into() }
    }

    /// A child of the command's that has run no instruction since its `exec`, so the kernel holds no address of its.
    pub fn spawn() -> Result<Self> {
        // SAFETY: the name ends in NUL.
        let inlet = match unsafe { libc::memfd_create(c"inlet".as_ptr(), libc::MFD_CLOEXEC) } {
            ..0 => return Err(io::Error::last_os_error()).context("cannot make a file for the snapshot"),
            // SAFETY: nothing else owns the descriptor.
            descriptor => unsafe { File::from_raw_fd(descriptor) },
        };
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("hunkgc-snapshot")
            .env_clear()
            .stdin(inlet.try_clone()?)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // SAFETY: the closure makes only system calls, as a forked child must.
        unsafe {
            command.pre_exec(|| {
                // A huge page for each scattered page could take 512 times the memory.
                libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0);
                // The `exec` reports to the tracer by `SIGTRAP`, which must not be blocked.
                libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
                ptrace::trace_me()
            })
        };
        let mut tracee = Self::stopping(command.spawn().context("cannot start a process for the snapshot")?.id(), 0);
        tracee.await_first_stop()?;
        let instruction = find_instruction(tracee.memory(), &tracee.mappings()?);
        tracee.instruction.set(instruction.context("the snapshot has no way to make a system call")?);
        // It never runs its own code, so its stack is free for a trial.
        let scratch = Registers::of(tracee.pid)?.stack_pointer();
        tracee.inlet = tracee.memory().write(scratch, &[0]).is_err().then_some(inlet);
        Ok(tracee)
    }

    pub fn await_first_stop(&self) -> Result<()> {
        self.wait()?;
        ptrace::tether(self.pid)?;
        // If memory runs out, the kernel should end the snapshot and not the program. gVisor may have no such file.
        let _ = fs::write(format!("/proc/{}/oom_score_adj", self.pid), "1000");
        let _ = self.memory.set(Memory::of(self.pid)?);
        Ok(())
    }

    pub fn memory(&self) -> &Memory {
        self.memory.get().expect("the first stop is over")
    }

    /// Whether its [`Tracee::memory`] can be written, which any thread may then do.
    pub fn is_writable(&self) -> bool {
        self.inlet.is_none()
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let Some(inlet) = &self.inlet else { return Ok(self.memory().write(address, bytes)?) };
        inlet.write_all_at(bytes, 0)?;
        let count = self.call(libc::SYS_pread64, &[0, address, bytes.len() as u64])?;
        ensure!(count == bytes.len() as u64, "the snapshot has no room at {address:#x}");
        Ok(())
    }

    pub fn mappings(&self) -> io::Result<Vec<Mapping>> {
        Ok(maps::parse(&fs::read(format!("/proc/{}/maps", self.pid))?))
    }

    /// Unmaps all but one new page at `address`, from which it makes its system calls from then on.
    pub fn empty(&self, address: u64) -> Result<()> {
        let page = address..address + page_size();
        self.map(&page, libc::PROT_READ | libc::PROT_WRITE)?;
        self.write(address, arch::SYSTEM_CALL)?;
        self.protect(&page, libc::PROT_READ | libc::PROT_EXEC)?;
        self.instruction.set(address);
        self.call(libc::SYS_munmap, &[0, address])?;
        self.call(libc::SYS_munmap, &[page.end, arch::user_end() - page.end]).map(drop)
    }

    /// Names it for `ps`. It must be on a stack of its own.
    pub fn take_name(&self) -> Result<()> {
        let scratch = Registers::of(self.pid)?.stack_pointer() - page_size();
        self.write(scratch, b"hunkgc-snapshot\0")?;
        self.call(libc::SYS_prctl, &[libc::PR_SET_NAME as u64, scratch]).map(drop)
    }

    /// Maps zeros in place of whatever is at `span`.
    pub fn map(&self, span: &Span, protection: i32) -> Result<()> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        let arguments = [span.start, length(span) as u64, protection as u64, flags as u64, u64::MAX];
        self.call(libc::SYS_mmap, &arguments).map(drop).with_context(|| format!("the snapshot cannot map {span:#x?}"))
    }

    pub fn protect(&self, span: &Span, protection: i32) -> Result<()> {
        let result = self.call(libc::SYS_mprotect, &[span.start, length(span) as u64, protection as u64]);
        result.map(drop).with_context(|| format!("the snapshot cannot set the protection of {span:#x?}"))
    }

    /// Makes a system call, and leaves the registers as they were. The process must not be at the entry to another.
    pub fn call(&self, number: i64, arguments: &[u64]) -> Result<u64> {
        let call = (number, std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0)));
        let before = Registers::of(self.pid)?;
        before.calling(self.instruction.get(), call).give_to(self.pid)?;
        // Code that has run here may have replaced the instruction.
        let has_entered =
            self.step()? == Stop::SystemCall && Registers::of(self.pid)?.system_call(self.memory()) == Some(call);
        ensure!(has_entered && self.step()? == Stop::SystemCall, "the snapshot is out of control");
        let result = Registers::of(self.pid)?.result();
        before.give_to(self.pid)?;
        u64::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result as i32).into())
    }

    /// Runs it to the next entry to or exit from a system call, or to a fault. No signal is ever delivered.
    pub fn step(&self) -> Result<Stop> {
        loop {
            ptrace::step(self.pid, 0)?;
            match self.wait()? {
                Stop::SystemCall => return Ok(Stop::SystemCall),
                Stop::Signal(signal) if is_fault(signal) && ptrace::fault_address(self.pid)?.is_some() => {
                    return Ok(Stop::Signal(signal));
                }
                _ => {}
            }
        }
    }

    fn wait(&self) -> Result<Stop> {
        loop {
            ensure!(!signals::is_asked_to_end(), "the check was interrupted");
            match ptrace::wait(self.pid, ATTENTION) {
                Err(error) if error.kind() == ErrorKind::TimedOut => {}
                Ok(Stop::Gone) => {
                    self.release();
                    bail!("the snapshot was killed, most likely for lack of memory")
                }
                stop => return Ok(stop?),
            }
        }
    }

    pub fn kill(&self) {
        if !self.is_released.get() {
            ptrace::kill(self.pid);
        }
    }

    /// Lets go of it, once it has ended.
    pub fn release(&self) {
        if !self.is_released.replace(true) {
            ptrace::release(self.pid);
        }
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        self.kill();
        self.release();
    }
}

fn is_fault(signal: i32) -> bool {
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS].contains(&signal)
}
