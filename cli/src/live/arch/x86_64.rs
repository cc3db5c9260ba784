//! x86-64.

use super::{RESTART_UNLESS_HANDLED, is_broken};
use crate::live::memory::Memory;
use crate::live::ptrace::{self, Plain, SystemCall, Tid};
use crate::live::seccomp;
use libc::user_regs_struct as General;
use std::io::{ErrorKind, Result};

/// `syscall`.
pub const SYSTEM_CALL: &[u8] = &[0x0f, 0x05];
pub const CODE_ALIGNMENT: usize = 1;
pub const AUDIT_ARCH: u32 = 0xc000_003e;

/// Room for a thread's vector registers. The largest so far, with AMX tiles, take 11 KiB.
const LARGEST_STATE: usize = 16 << 10;
const NT_X86_XSTATE: i32 = 0x202;
/// That of 64-bit code.
const CODE_SEGMENT: u64 = 0x33;
/// In `orig_rax`: no system call is under way, so the kernel must not step back to restart one.
const NO_CALL: u64 = u64::MAX;
const DIRECTION_FLAG: u64 = 1 << 10;

/// The last page is never mapped.
pub fn user_end() -> u64 {
    (1 << 47) - 4096
}

// SAFETY: a `repr(C)` struct of `u64`s.
unsafe impl Plain for General {}

/// A thread's general registers.
#[derive(Clone, Copy)]
pub struct Registers(General);

impl Registers {
    pub fn of(tid: Tid) -> Result<Self> {
        let bytes = ptrace::registers(tid, libc::NT_PRSTATUS, size_of::<General>())?;
        ptrace::from_bytes(&bytes).map(Self).ok_or(ErrorKind::Unsupported.into())
    }

    pub fn give_to(&self, tid: Tid) -> Result<()> {
        ptrace::set_registers(tid, libc::NT_PRSTATUS, ptrace::bytes_of(&self.0))
    }

    /// These and the thread's vector registers, as the library scans them.
    pub fn with_vectors(&self, tid: Tid) -> Result<Vec<u8>> {
        let read = |set| ptrace::registers(tid, set, LARGEST_STATE);
        Ok([ptrace::bytes_of(&self.0), &read(NT_X86_XSTATE).or_else(|_| read(libc::NT_PRFPREG))?].concat())
    }

    pub fn program_counter(&self) -> u64 {
        self.0.rip
    }

    pub fn stack_pointer(&self) -> u64 {
        self.0.rsp
    }

    pub fn thread_pointer(&self) -> u64 {
        self.0.fs_base
    }

    pub fn jumping_to(self, rip: u64) -> Self {
        Self(General { rip, ..self.0 })
    }

    /// As if `function` had just been called, on a new stack that ends at `top`.
    pub fn entering(self, function: u64, rdi: u64, top: u64, fs_base: u64) -> Self {
        let (rsp, eflags) = ((top & !15) - 8, self.0.eflags & !DIRECTION_FLAG);
        Self(General { rip: function, rdi, rsp, eflags, fs_base, orig_rax: NO_CALL, ..self.0 })
    }

    /// About to make a system call by the instruction at `rip`.
    pub fn calling(self, rip: u64, (number, [rdi, rsi, rdx, r10, r8, r9]): SystemCall) -> Self {
        Self(General { rip, rax: number as u64, rdi, rsi, rdx, r10, r8, r9, orig_rax: NO_CALL, ..self.0 })
    }

    /// The system call that the thread has stopped in. Nothing if it was made in the 32-bit way, whose numbers differ.
    pub fn system_call(&self, memory: &Memory) -> Option<SystemCall> {
        let General { orig_rax, rdi, rsi, rdx, r10, r8, r9, cs, .. } = self.0;
        let instruction = memory.read(self.call_site(), SYSTEM_CALL.len()).ok()?;
        (cs == CODE_SEGMENT && instruction == SYSTEM_CALL).then_some((orig_rax as i64, [rdi, rsi, rdx, r10, r8, r9]))
    }

    /// The address of the instruction that made that call.
    pub fn call_site(&self) -> u64 {
        self.0.rip.wrapping_sub(SYSTEM_CALL.len() as u64)
    }

    /// At the entry to a system call: about to make one that does nothing instead.
    pub fn skipping_call(self) -> Self {
        Self(General { orig_rax: libc::SYS_getpid as u64, ..self.0 })
    }

    pub fn result(&self) -> i64 {
        self.0.rax as i64
    }

    pub fn with_result(self, result: i64) -> Self {
        Self(General { rax: result as u64, orig_rax: NO_CALL, ..self.0 })
    }
}

/// A stopped thread's registers tell all about its wait, so nothing has to be known beforehand.
pub struct Wait;

impl Wait {
    pub fn linger(_: impl FnOnce() -> Vec<Tid>) {}

    pub fn of(_: Tid) -> Self {
        Self
    }

    pub fn restart(&self, tid: Tid) -> Result<()> {
        let Registers(now) = Registers::of(tid)?;
        let resume = (libc::SYS_restart_syscall, [now.rdi, now.rsi, now.rdx, now.r10, now.r8, now.r9]);
        if is_broken(now.orig_rax as i64, now.rax as i64, || seccomp::allows(tid, &[resume], now.rip)) {
            Registers(General { rax: RESTART_UNLESS_HANDLED as u64, ..now }).give_to(tid)?;
        }
        Ok(())
    }
}

/// A system call changes nothing but [`Registers`].
pub struct Loan;

impl Loan {
    pub fn begin(_: Tid) -> Result<Option<Self>> {
        Ok(Some(Self))
    }

    pub fn end(&self, _: Tid) -> Result<()> {
        Ok(())
    }
}
