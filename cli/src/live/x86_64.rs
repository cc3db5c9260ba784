//! All that live checks know about the processor.

use super::ptrace::{self, Plain, Tid};
use hunkgc_report_format::live::{DONE, Thread};
use libc::user_regs_struct as General;
use std::io::{ErrorKind, Result};

/// Room for a thread's registers. The largest so far, with AMX tiles, take 11 KiB.
pub const LARGEST_STATE: usize = 16 << 10;

const NT_X86_XSTATE: i32 = 0x202;
const RED_ZONE: u64 = 128;
const DIRECTION_FLAG: u64 = 1 << 10;
/// The kernel's own result for "restart, unless a signal handler runs".
const ERESTARTNOHAND: i64 = 514;

/// The waits that fail with `EINTR` after a mere stop (see signal(7)), and that have then done nothing.
const BROKEN_BY_A_STOP: &[i64] = {
    use libc::*;
    &[
        SYS_epoll_wait,
        SYS_epoll_pwait,
        SYS_epoll_pwait2,
        SYS_rt_sigtimedwait,
        SYS_semop,
        SYS_semtimedop,
        SYS_io_getevents,
        SYS_io_uring_enter,
        SYS_accept,
        SYS_accept4,
        SYS_connect,
        SYS_read,
        SYS_readv,
        SYS_recvfrom,
        SYS_recvmsg,
        SYS_recvmmsg,
        SYS_write,
        SYS_writev,
        SYS_sendto,
        SYS_sendmsg,
        SYS_sendmmsg,
    ]
};

// SAFETY: a `repr(C)` struct of `u64`s.
unsafe impl Plain for General {}

/// All of a thread's registers.
pub struct State {
    general: General,
    vector_set: i32,
    vector: Vec<u8>,
}

impl State {
    pub fn of(tid: Tid) -> Result<Self> {
        let read = |set| ptrace::registers(tid, set, LARGEST_STATE - size_of::<General>()).map(|bytes| (set, bytes));
        let (vector_set, vector) = read(NT_X86_XSTATE).or_else(|_| read(libc::NT_PRFPREG))?;
        Ok(Self { general: general(tid)?, vector_set, vector })
    }

    pub fn restore(&self, tid: Tid) -> Result<()> {
        set_general(tid, &self.general)?;
        ptrace::set_registers(tid, self.vector_set, &self.vector)
    }

    /// The registers, as the library scans them.
    pub fn words(&self) -> Vec<u8> {
        [ptrace::bytes_of(&self.general), &self.vector].concat()
    }

    /// `registers` is where [`State::words`] will be in the process.
    pub fn describe(&self, tid: Tid, registers: u64) -> Thread {
        Thread {
            tid,
            busy: 0,
            program_counter: self.general.rip,
            stack_pointer: self.general.rsp,
            thread_pointer: self.general.fs_base,
            registers,
            register_words: (size_of::<General>() + self.vector.len()) as u64 / 8,
        }
    }

    /// Sets the thread up as if it had just called `function`.
    pub fn start_call(&self, tid: Tid, function: u64, [rdi, rsi]: [u64; 2], stack: Option<u64>) -> Result<()> {
        let top = stack.unwrap_or(self.general.rsp.wrapping_sub(RED_ZONE));
        let (rsp, eflags) = ((top & !15).wrapping_sub(8), self.general.eflags & !DIRECTION_FLAG);
        // `orig_rax` says that no system call is under way, or the kernel would step back to restart it.
        set_general(tid, &General { rip: function, rdi, rsi, rsp, eflags, orig_rax: u64::MAX, ..self.general })
    }
}

/// The entry's result, if the thread has stopped at the system call that delivers it.
pub fn finished_call(tid: Tid) -> Result<Option<i64>> {
    let now = general(tid)?;
    Ok((now.orig_rax == libc::SYS_getpid as u64 && now.rdi == DONE).then_some(now.rsi as i64))
}

/// Has the kernel restart a wait that our stop has broken. One with a timeout starts that anew.
pub fn restart_broken_wait(tid: Tid) -> Result<()> {
    let now = general(tid)?;
    if now.rax as i64 == -i64::from(libc::EINTR) && BROKEN_BY_A_STOP.contains(&(now.orig_rax as i64)) {
        set_general(tid, &General { rax: -ERESTARTNOHAND as u64, ..now })?;
    }
    Ok(())
}

fn general(tid: Tid) -> Result<General> {
    let bytes = ptrace::registers(tid, libc::NT_PRSTATUS, size_of::<General>())?;
    ptrace::from_bytes(&bytes).ok_or(ErrorKind::Unsupported.into())
}

fn set_general(tid: Tid, general: &General) -> Result<()> {
    ptrace::set_registers(tid, libc::NT_PRSTATUS, ptrace::bytes_of(general))
}
