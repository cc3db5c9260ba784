//! The signal that stops a thread, and signal masks.
//!
//! It is one that the C library reserves, so a program cannot name it, block it or wait for it. Ours are told from the C
//! library's by their value, and every other one goes on to the handler that was there before. musl needs a spare one.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::process::ThreadId;
use super::{call, time};
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::os::arch;
use crate::os::libc::internals::{SPARE_STOP_SIGNAL as SPARE, STOP_SIGNAL as STOP};

/// `exec` drops pending signals that have a timer's code. With any other, a late one would kill the new program.
const CODE: c_int = libc::SI_TIMER;
const MASK_SIZE: usize = 8;
/// The usual signal and the spare one, as a mask.
const STOPS: u64 = 1 << (STOP - 1) | if let Some(number) = SPARE { 1 << (number - 1) } else { 0 };
/// The signals that a thread brings on itself.
const FAULTS: [c_int; 6] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];
const SA_RESTORER: usize = 0x0400_0000;

type Handler = extern "C" fn(c_int, &Info, *mut c_void);

/// What [`install`] was given.
static ON_STOP: AtomicUsize = AtomicUsize::new(0);
/// For the usual signal, and for the spare one.
static EARLIER_HANDLERS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];
/// The handler is being replaced, so the earlier one may not be on record yet.
static IS_REPLACING: AtomicBool = AtomicBool::new(false);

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
        } else if let earlier @ 2.. = earlier_handler(number as usize) {
            core::mem::transmute::<usize, Handler>(earlier)(number, info, context);
        }
    }
}

fn earlier_handler(number: usize) -> usize {
    (0..).take_while(|_| IS_REPLACING.load(Ordering::SeqCst)).for_each(time::back_off);
    EARLIER_HANDLERS[usize::from(number != STOP)].load(Ordering::Acquire)
}

/// Makes `on_stop` run, with all signals blocked, on any thread that is sent the signal.
///
/// The C library may install its own handler later than the first call. Call this before each stop, from one thread at a
/// time.
pub fn install(on_stop: fn(&libc::ucontext_t)) -> Result<(), Errno> {
    if ON_STOP.get() == 0 || EARLIER_HANDLERS[0].get() <= libc::SIG_IGN {
        replace_handler(STOP)?;
        ON_STOP.store(on_stop as usize, Ordering::SeqCst);
    }
    Ok(())
}

/// One call swaps the handlers, so that none which the C library installs meanwhile is lost.
fn replace_handler(number: usize) -> Result<(), Errno> {
    let mut earlier = Action::default();
    let action = Action {
        handler: handle as Handler as usize,
        flags: (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK) as usize | SA_RESTORER,
        restorer: arch::return_from_signal as extern "C" fn() as usize,
        mask: u64::MAX,
    };
    // The handler would wait for its own thread.
    let _blocked = Blocked(change_mask(libc::SIG_BLOCK, STOPS));
    IS_REPLACING.store(true, Ordering::SeqCst);
    // SAFETY: both actions have the kernel's layout, and the handler can run on any thread.
    let outcome = unsafe {
        call(libc::SYS_rt_sigaction, [number, &raw const action as usize, &raw mut earlier as usize, MASK_SIZE])
    };
    if earlier.handler > libc::SIG_IGN && earlier.handler != action.handler {
        EARLIER_HANDLERS[usize::from(number != STOP)].store(earlier.handler, Ordering::Release);
    }
    IS_REPLACING.store(false, Ordering::SeqCst);
    outcome.map(drop)
}

/// Like [`send`], for a thread that has not answered. With musl it may block the usual signal, or have had it while musl's
/// handler was in place. Only the stopping thread may call this.
pub fn send_again(process: ThreadId, thread: ThreadId) {
    let Some(spare) = SPARE else {
        let _ = send(process, thread);
        return;
    };
    for number in [STOP, spare] {
        let _ = replace_handler(number).and_then(|()| send_number(number, process, thread));
    }
}

/// Sends the signal to a thread of this `process`.
pub fn send(process: ThreadId, thread: ThreadId) -> Result<(), Errno> {
    send_number(STOP, process, thread)
}

fn send_number(number: usize, process: ThreadId, thread: ThreadId) -> Result<(), Errno> {
    let info = Info { number: number as _, error: 0, code: CODE, sender: 0, value: signature(), padding: [0; _] };
    // SAFETY: `info` has the kernel's layout.
    unsafe { call(libc::SYS_rt_tgsigqueueinfo, [process.0 as _, thread.0 as _, number, &raw const info as _]) }
        .map(drop)
}

/// Sends the signal to the calling thread. If that fails, the thread that wants the stop asks again.
pub fn send_to_self() {
    let _ = send(ThreadId::first(), ThreadId::current());
}

/// While it exists, the calling thread runs none of the program's handlers, except for its own faults.
pub struct Blocked(u64);

impl Blocked {
    pub fn program_signals() -> Blocked {
        let mask = FAULTS.iter().fold(!STOPS, |mask, signal| mask & !(1 << (signal - 1)));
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

/// While it exists, the calling thread takes no stop signal. In the C library's handler, or in that of a second copy of this
/// library, it would wait for the threads that it has stopped.
pub struct StopsBlocked(Blocked);

impl StopsBlocked {
    pub fn new() -> StopsBlocked {
        StopsBlocked(Blocked(change_mask(libc::SIG_BLOCK, STOPS)))
    }

    /// Whether another thread is waiting for the calling one to take such a signal.
    pub fn is_awaited(&self) -> bool {
        let mut pending = 0u64;
        // SAFETY: the mask has the kernel's size.
        let _ = unsafe { call(libc::SYS_rt_sigpending, [&raw mut pending as usize, MASK_SIZE]) };
        // A thread that had it blocked before, such as one in a signal handler, will not take it now either.
        pending & !self.0.0 & STOPS != 0
    }

    /// Takes the signal, if it is pending.
    pub fn admit(&self) {
        drop(Blocked(change_mask(libc::SIG_SETMASK, self.0.0)));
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
    super::threads::blocked_signals(thread).map(|mask| mask & STOPS == STOPS)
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
