//! aarch64.
//!
//! By the time that a thread stops, this kernel has forgotten its system call. If the call is to be restarted, the thread
//! is back at the instruction, and whether a signal handler would cancel that is known only to a local variable of the
//! kernel's. If it has failed, the error has overwritten the first argument. So nothing can be mended by writing a
//! register. Instead the thread [enters its wait again](reenter), and is stopped on the way out, where all can be seen.

use super::{BROKEN_BY_A_STOP, INTERRUPTED, RESTART_UNLESS_HANDLED, is_broken};
use crate::live::memory::Memory;
use crate::live::ptrace::{self, Plain, Stop, SystemCall, Tid};
use crate::live::{process, room, seccomp, stop};
use libc::user_regs_struct as General;
use std::io::{Error, ErrorKind, Result};
use std::time::Duration;

/// `svc 0`.
pub const SYSTEM_CALL: &[u8] = &0xd400_0001_u32.to_le_bytes();
pub const CODE_ALIGNMENT: usize = 4;
pub const AUDIT_ARCH: u32 = 0xc000_00b7;

const INSTRUCTION_SIZE: u64 = SYSTEM_CALL.len() as u64;
const NT_ARM_TLS: i32 = 0x401;
const NT_ARM_SYSTEM_CALL: i32 = 0x404;
/// The scalable vector registers, and those of streaming mode.
const NT_ARM_SVE: i32 = 0x405;
const NT_ARM_SSVE: i32 = 0x40b;
/// Room for a thread's vector registers. The longest that a processor may have take 9 KiB.
const LARGEST_STATE: usize = 16 << 10;
/// No system call is under way, so the kernel must not step back to restart one.
const NO_CALL: i32 = -1;
/// In `pstate`: the sort of branch that the thread has just taken. A guarded page faults unless the next instruction fits.
const BRANCH_TYPE: u64 = 3 << 10;

/// How often the threads that are running are looked at before a stop. It trades the command's time against the chance of
/// a wait that cannot be restarted.
const LOOKS: usize = 10;
const BETWEEN_LOOKS: Duration = Duration::from_millis(1);

/// The waits whose first argument a loop does not vary. One on a socket could be restarted on the wrong connection.
const WAITS_ON_ONE_OBJECT: &[i64] = {
    use libc::*;
    &[SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_io_getevents, SYS_io_uring_enter]
};
/// The waits that the kernel may resume by `restart_syscall`.
const TIMED_WAITS: &[i64] = &[libc::SYS_nanosleep, libc::SYS_clock_nanosleep, libc::SYS_futex];
/// With those and [`BROKEN_BY_A_STOP`], the calls in which a program may wait for a signal.
const OTHER_WAITS: &[i64] = {
    use libc::*;
    &[
        SYS_restart_syscall,
        SYS_ppoll,
        SYS_pselect6,
        SYS_rt_sigsuspend,
        SYS_wait4,
        SYS_waitid,
        SYS_openat,
        SYS_flock,
        SYS_fcntl,
        SYS_ioctl,
        SYS_splice,
        SYS_msgrcv,
        SYS_msgsnd,
        SYS_mq_timedreceive,
        SYS_mq_timedsend,
    ]
};

/// Kernels have from 36 to 48 bits, and put the first stack at the top.
pub fn user_end() -> u64 {
    // SAFETY: it only gives a number, which here is an address on that stack.
    unsafe { libc::getauxval(libc::AT_RANDOM) }.next_power_of_two()
}

// SAFETY: a `repr(C)` struct of `u64`s.
unsafe impl Plain for General {}

/// At the entry to or exit from a system call, x7 is the kernel's: it reads as 0 or 1, and a write to it is undone.
#[derive(Clone, Copy)]
pub struct Registers {
    general: General,
    thread_pointer: u64,
    call: i32,
}

fn read<T: Plain>(tid: Tid, set: i32) -> Result<T> {
    ptrace::from_bytes(&ptrace::registers(tid, set, size_of::<T>())?).ok_or(ErrorKind::Unsupported.into())
}

impl Registers {
    pub fn of(tid: Tid) -> Result<Self> {
        let call = read::<u32>(tid, NT_ARM_SYSTEM_CALL)?.cast_signed();
        Ok(Self { general: read(tid, libc::NT_PRSTATUS)?, thread_pointer: read(tid, NT_ARM_TLS)?, call })
    }

    pub fn give_to(&self, tid: Tid) -> Result<()> {
        ptrace::set_registers(tid, libc::NT_PRSTATUS, ptrace::bytes_of(&self.general))?;
        ptrace::set_registers(tid, NT_ARM_TLS, &self.thread_pointer.to_ne_bytes())?;
        ptrace::set_registers(tid, NT_ARM_SYSTEM_CALL, &self.call.to_ne_bytes())
    }

    /// These and the thread's vector registers, as the library scans them.
    pub fn with_vectors(&self, tid: Tid) -> Result<Vec<u8>> {
        let vectors = match scalable_vectors(tid, NT_ARM_SVE).or_else(|| scalable_vectors(tid, NT_ARM_SSVE)) {
            Some(vectors) => vectors,
            None => ptrace::registers(tid, libc::NT_PRFPREG, LARGEST_STATE)?,
        };
        Ok([ptrace::bytes_of(&self.general), &vectors].concat())
    }

    pub fn program_counter(&self) -> u64 {
        self.general.pc
    }

    pub fn stack_pointer(&self) -> u64 {
        self.general.sp
    }

    pub fn thread_pointer(&self) -> u64 {
        self.thread_pointer
    }

    pub fn jumping_to(mut self, address: u64) -> Self {
        (self.general.pc, self.general.pstate) = (address, self.general.pstate & !BRANCH_TYPE);
        Self { call: NO_CALL, ..self }
    }

    /// As if `function` had just been called, on a new stack that ends at `top`.
    pub fn entering(mut self, function: u64, argument: u64, top: u64, thread_pointer: u64) -> Self {
        let General { regs, sp, .. } = &mut self.general;
        (regs[0], regs[29], regs[30], *sp) = (argument, 0, 0, top & !15);
        Self { thread_pointer, ..self.jumping_to(function) }
    }

    /// About to make a system call by the instruction at `address`.
    pub fn calling(mut self, address: u64, (number, arguments): SystemCall) -> Self {
        self.general.regs[..arguments.len()].copy_from_slice(&arguments);
        self.general.regs[8] = number as u64;
        self.jumping_to(address)
    }

    /// The system call at whose entry the thread has stopped. A 64-bit process has no other way to make one.
    pub fn system_call(&self, _: &Memory) -> Option<SystemCall> {
        Some((self.call.into(), self.arguments()))
    }

    /// The address of the instruction that made that call.
    pub fn call_site(&self) -> u64 {
        self.general.pc.wrapping_sub(INSTRUCTION_SIZE)
    }

    /// At the entry to a system call: about to make one that does nothing instead.
    pub fn skipping_call(self) -> Self {
        Self { call: libc::SYS_getpid as i32, ..self }
    }

    pub fn result(&self) -> i64 {
        self.general.regs[0] as i64
    }

    pub fn with_result(self, result: i64) -> Self {
        Self { call: NO_CALL, ..self.with_x0(result as u64) }
    }

    fn with_x0(mut self, word: u64) -> Self {
        self.general.regs[0] = word;
        self
    }

    fn arguments(&self) -> [u64; 6] {
        std::array::from_fn(|at| self.general.regs[at])
    }

    /// The call that the instruction would make.
    fn number(&self) -> i64 {
        self.general.regs[8] as i64
    }

    /// Whether the thread's next instruction makes one of these `calls`.
    fn is_about_to_make(&self, tid: Tid, calls: &[i64]) -> bool {
        let is_call = |word: u64| word.to_le_bytes()[self.general.pc as usize % 8..].starts_with(SYSTEM_CALL);
        calls.contains(&self.number()) && ptrace::peek(tid, self.general.pc & !7).is_ok_and(is_call)
    }

    /// Whether the thread is known to be allowed `restart_syscall` in place of the call that it is about to make.
    fn may_resume(&self, tid: Tid) -> bool {
        seccomp::allows(tid, &[(libc::SYS_restart_syscall, self.arguments())], self.general.pc + INSTRUCTION_SIZE)
    }
}

/// One of the two sets, with its header. Nothing unless it is in use, and so has more than `NT_PRFPREG` does.
fn scalable_vectors(tid: Tid, set: i32) -> Option<Vec<u8>> {
    const FLAGS_AT: usize = 12;
    const IS_SCALABLE: u8 = 1;
    let mut state = ptrace::registers(tid, set, LARGEST_STATE).ok()?;
    state.truncate(u32::from_ne_bytes(*state.first_chunk()?) as usize);
    (state.get(FLAGS_AT)? & IS_SCALABLE != 0).then_some(state)
}

/// A system call in which a thread sleeps, as `/proc` shows it.
#[derive(Clone, Copy, PartialEq)]
struct Sleep {
    number: i64,
    arguments: [u64; 6],
    stack_pointer: u64,
    program_counter: u64,
}

impl Sleep {
    fn of(tid: Tid) -> Option<Self> {
        let line = std::fs::read_to_string(format!("/proc/{tid}/syscall")).ok()?;
        let (number, rest) = line.split_once(' ')?;
        let words = rest.split_whitespace().map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let [arguments @ .., stack_pointer, program_counter]: [u64; 8] =
            words.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Self { number: number.parse().ok()?, arguments, stack_pointer, program_counter })
    }

    /// That of a stopped thread, if it has been in one. `/proc` shows it again once the call has a number. Newer kernels
    /// then put the result in place of the first argument.
    fn before_stop(tid: Tid, now: Registers) -> Result<Option<Self>> {
        Registers { call: now.number() as i32, ..now }.give_to(tid)?;
        let sleep = Self::of(tid);
        now.give_to(tid).map(|()| sleep)
    }

    fn with_first_argument(mut self, word: u64) -> Self {
        self.arguments[0] = word;
        self
    }
}

/// The wait in which a thread was seen just before its stop, with how often it had slept by then.
///
/// A thread whose wait the stop has broken looks like one that has just come back from a signal handler with `EINTR`, and
/// neither has its first argument. So only a wait that was seen can be restarted.
pub struct Wait(Option<(Sleep, u64)>);

impl Wait {
    /// Gives threads that are on their way into a wait, as after an earlier stop, the time to get there.
    pub fn linger(threads: impl FnOnce() -> Vec<Tid>) {
        let mut running = threads();
        for _ in 0..LOOKS {
            running.retain(|&tid| Sleep::of(tid).is_none());
            if running.is_empty() {
                break;
            }
            std::thread::sleep(BETWEEN_LOOKS);
        }
    }

    /// The thread must be traced already, so that no handler can run unseen from now on.
    pub fn of(tid: Tid) -> Self {
        let fragile = || Sleep::of(tid).filter(|sleep| BROKEN_BY_A_STOP.contains(&sleep.number));
        let sleeps = fragile().and_then(|_| process::sleeps(tid));
        Self(sleeps.and_then(|sleeps| Some((fragile()?, sleeps))))
    }

    pub fn restart(&self, tid: Tid) -> Result<()> {
        let now = Registers::of(tid)?;
        if now.is_about_to_make(tid, TIMED_WAITS) && !now.may_resume(tid) {
            return reenter(tid, now);
        }
        let Some((seen, sleeps)) = self.0.filter(|_| now.result() == INTERRUPTED) else { return Ok(()) };
        let shown = Sleep::before_stop(tid, now)?;
        // The thread may have gone on to a call that differs only there. The stop itself is one more sleep.
        let is_surely_the_same = || {
            shown == Some(seen.with_first_argument(INTERRUPTED as u64))
                && WAITS_ON_ONE_OBJECT.contains(&seen.number)
                && process::sleeps(tid) == Some(sleeps + 1)
        };
        if shown == Some(seen) || is_surely_the_same() {
            reenter(tid, now.with_x0(seen.arguments[0]).jumping_to(now.call_site()))?;
        }
        Ok(())
    }
}

/// Any system call discards the scalable vector registers, and makes the kernel forget how to restart the thread's own.
pub struct Loan(Option<Vec<u8>>);

impl Loan {
    /// Nothing if the thread is in streaming mode, which a call would end.
    pub fn begin(tid: Tid) -> Result<Option<Self>> {
        // The registers of a timed wait then name `restart_syscall`, so it keeps its deadline.
        reenter_any_wait(tid)?;
        Ok(scalable_vectors(tid, NT_ARM_SSVE).is_none().then(|| Self(scalable_vectors(tid, NT_ARM_SVE))))
    }

    /// The thread must have its registers and its signal mask back.
    pub fn end(&self, tid: Tid) -> Result<()> {
        if let Some(vectors) = &self.0 {
            ptrace::set_registers(tid, NT_ARM_SVE, vectors)?;
        }
        reenter_any_wait(tid)
    }
}

fn reenter_any_wait(tid: Tid) -> Result<()> {
    let now = Registers::of(tid)?;
    let is_waiting = now.is_about_to_make(tid, &[BROKEN_BY_A_STOP, TIMED_WAITS, OTHER_WAITS].concat());
    if is_waiting { reenter(tid, now) } else { Ok(()) }
}

/// Has a stopped thread make the call that its `registers` are about to, and stops it again at once. It runs no other
/// instruction and no handler. Unless the call has succeeded, the kernel will restart it if no handler runs.
fn reenter(tid: Tid, registers: Registers) -> Result<()> {
    // It could not get there, and the freezer has done to its wait all that a stop does.
    if room::is_frozen(tid) {
        return Ok(());
    }
    let mask = ptrace::swap_signal_mask(tid, u64::MAX)?;
    let entered = registers.give_to(tid).and_then(|()| step_to_call(tid, Duration::MAX));
    ptrace::swap_signal_mask(tid, mask).and(entered)?;

    let mut entry = Registers::of(tid)?;
    if entry.number() != registers.number() && !registers.may_resume(tid) {
        (entry.call, entry.general.regs[8]) = (registers.number() as i32, registers.number() as u64);
        entry.give_to(tid)?;
    }
    ptrace::interrupt(tid)?;
    step_to_call(tid, stop::LIMIT)?;

    let exit = Registers::of(tid)?;
    if is_broken(entry.number(), exit.result(), || registers.may_resume(tid)) {
        exit.with_x0(RESTART_UNLESS_HANDLED as u64).give_to(tid)?;
    }
    ptrace::interrupt(tid)?;
    ptrace::resume(tid, 0)?;
    stop::await_interrupt(tid)
}

/// Runs the thread to the next entry to or exit from a system call.
fn step_to_call(tid: Tid, limit: Duration) -> Result<()> {
    let mut signal = 0;
    loop {
        ptrace::step(tid, std::mem::take(&mut signal))?;
        match ptrace::wait(tid, limit)? {
            Stop::SystemCall => return Ok(()),
            // Only `SIGSTOP` gets here, which cannot be blocked and has no handler.
            Stop::Signal(sent) => signal = sent,
            Stop::Interrupted | Stop::Cloned(_) => {}
            Stop::Gone => return Err(Error::from_raw_os_error(libc::ESRCH)),
        }
    }
}
