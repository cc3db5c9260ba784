//! The signal that stops a thread, and signal masks.
//!
//! It is glibc's own set-ID signal, which a program cannot name, block or wait for. Ours are told from glibc's by
//! their value, and every other one goes on to the handler that was there before.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicUsize, Ordering};

use super::call;
use super::process::ThreadId;
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::os::arch;

const STOP: usize = 33;
/// `exec` drops pending signals that have a timer's code. With any other, a late one would kill the new program.
const CODE: c_int = libc::SI_TIMER;
const MASK_SIZE: usize = 8;
/// The signals that a thread brings on itself.
const FAULTS: [c_int; 6] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];
const SA_RESTORER: usize = 0x0400_0000;

type Handler = extern "C" fn(c_int, &Info, *mut c_void);

/// What [`install`] was given.
static ON_STOP: AtomicUsize = AtomicUsize::new(0);
static EARLIER_HANDLER: AtomicUsize = AtomicUsize::new(0);

/// The kernel's `struct sigaction`.
#[derive(Default)]
#[repr(C)]
struct Action {
    handler: usize,
    flags: usize,
    restorer: usize,
    mask: u64,
}

/// The kernel's `siginfo_t`, for a queued signal.
#[repr(C)]
struct Info {
    number: c_int,
    error: c_int,
    code: c_int,
    sender: usize,
    value: usize,
    padding: [usize; 12],
}

/// Tells this copy of the library's signals from all others.
fn signature() -> usize {
    ON_STOP.as_ptr() as usize
}

extern "C" fn handle(number: c_int, info: &Info, context: *mut c_void) {
    // SAFETY: the statics hold functions of these types, and the kernel passes a valid context.
    unsafe {
        if info.code == CODE && info.value == signature() {
            core::mem::transmute::<usize, fn(&libc::ucontext_t)>(ON_STOP.get())(&*context.cast());
        } else if let earlier @ 2.. = EARLIER_HANDLER.load(Ordering::Acquire) {
            core::mem::transmute::<usize, Handler>(earlier)(number, info, context);
        }
    }
}

/// Makes `on_stop` run, with all signals blocked, on any thread that is sent the signal.
///
/// glibc installs its own handler when it starts its first thread, which may be later than the first call. Call this
/// before each stop, from one thread at a time.
pub fn install(on_stop: fn(&libc::ucontext_t)) -> Result<(), Errno> {
    if ON_STOP.get() != 0 && EARLIER_HANDLER.get() > libc::SIG_IGN {
        return Ok(());
    }
    let mut earlier = Action::default();
    let action = Action {
        handler: handle as Handler as usize,
        flags: (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK) as usize | SA_RESTORER,
        restorer: arch::return_from_signal as extern "C" fn() as usize,
        mask: u64::MAX,
    };
    // SAFETY: both actions have the kernel's layout, and the handler can run on any thread.
    unsafe {
        call(libc::SYS_rt_sigaction, [STOP, 0, &raw mut earlier as usize, MASK_SIZE])?;
        if earlier.handler != action.handler {
            EARLIER_HANDLER.store(earlier.handler, Ordering::Release);
        }
        call(libc::SYS_rt_sigaction, [STOP, &raw const action as usize, 0, MASK_SIZE])?;
    }
    ON_STOP.store(on_stop as usize, Ordering::SeqCst);
    Ok(())
}

/// Sends the signal to a thread of this `process`.
pub fn send(process: ThreadId, thread: ThreadId) -> Result<(), Errno> {
    let info = Info { number: STOP as _, error: 0, code: CODE, sender: 0, value: signature(), padding: [0; _] };
    // SAFETY: `info` has the kernel's layout.
    unsafe { call(libc::SYS_rt_tgsigqueueinfo, [process.0 as _, thread.0 as _, STOP, &raw const info as _]) }.map(drop)
}

/// Sends the signal to the calling thread. If that fails, the thread that wants the stop asks again.
pub fn send_to_self() {
    let _ = send(ThreadId::first(), ThreadId::current());
}

/// While it exists, the calling thread runs none of the program's handlers, except for its own faults.
pub struct Blocked(u64);

impl Blocked {
    pub fn program_signals() -> Blocked {
        let kept = FAULTS.iter().chain(&[STOP as c_int]);
        let mask = kept.fold(u64::MAX, |mask, signal| mask & !(1 << (signal - 1)));
        Blocked(change_mask(libc::SIG_BLOCK, mask))
    }

    /// Leaves the signals blocked, and returns what [`Blocked::from_mask`] needs.
    pub fn into_mask(self) -> u64 {
        core::mem::ManuallyDrop::new(self).0
    }

    pub fn from_mask(earlier: u64) -> Blocked {
        Blocked(earlier)
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        change_mask(libc::SIG_SETMASK, self.0);
    }
}

fn change_mask(how: c_int, mask: u64) -> u64 {
    let mut earlier = 0u64;
    // SAFETY: both masks have the kernel's size.
    let _ =
        unsafe { call(libc::SYS_rt_sigprocmask, [how as _, &raw const mask as _, &raw mut earlier as _, MASK_SIZE]) };
    earlier
}

/// Whether `thread` blocks the signal that stops it, if `/proc` says.
pub fn is_blocked_by(thread: ThreadId) -> Option<bool> {
    super::threads::blocked_signals(thread).map(|mask| mask >> (STOP - 1) & 1 != 0)
}

pub fn stack_span(stack: &libc::stack_t) -> Span {
    Span::new(Address::of(stack.ss_sp), Address::of(stack.ss_sp).saturating_add(stack.ss_size))
}

/// The calling thread's signal stack, which may be empty, and whether the kernel says that the thread is on it. It does
/// not know of every such stack.
pub fn own_stack() -> (Span, bool) {
    let mut stack = libc::stack_t { ss_sp: core::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: `stack` is writable.
    let _ = unsafe { call(libc::SYS_sigaltstack, [0, &raw mut stack as usize]) };
    (stack_span(&stack), stack.ss_flags & libc::SS_ONSTACK != 0)
}
