//! Parking: what a thread does in the stop signal's handler, and the stopping thread's hold on the [`Gate`].

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use super::context::Context;
use super::gate::Gate;
use crate::base::relaxed::Relaxed;
use crate::os::arch;
use crate::os::kernel::futex;
use crate::os::kernel::process::ThreadId;
use crate::os::libc::descriptors::ThreadLayout;
use crate::runtime::thread::{Busy, local};

/// What a stopped thread leaves at the gate.
struct Parked {
    context: Context,
    departure: Option<Context>,
    /// A word in the thread's handler, which does not return while that is set.
    is_detained: *const AtomicU32,
}

/// A thread that stays in the stop signal's handler after its stop, and takes no signal there. Later stops must be told
/// that it is absent.
pub struct Detained {
    pub context: Context,
    flag: *const AtomicU32,
}

// SAFETY: any thread may clear the flag.
unsafe impl Send for Detained {}

impl Detained {
    /// Lets the thread go on.
    pub fn release(self) {
        // SAFETY: the thread waits for the store. A wake at an address that it has left by then is harmless.
        unsafe {
            (*self.flag).store(0, SeqCst);
            futex::wake(&*self.flag, 1);
        }
    }
}

// SAFETY: zero bytes are an open gate.
static GATE: Gate<Parked, 128> = unsafe { core::mem::zeroed() };
/// The process whose threads are at the gate. Not every `fork` runs the library's handlers.
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// Whether the calling thread was made by a bare `clone` or by another C library. The thread-local storage that it
/// seems to have is then another thread's, or none.
fn is_foreign(own: ThreadId) -> bool {
    let is_named = |layout: ThreadLayout| layout.descriptor(arch::thread_pointer()).id() == Some(own.0 as i32);
    // After a bare `fork` the first thread's descriptor still has the number of its parent's.
    !ThreadLayout::get().is_none_or(is_named) && own != ThreadId::first()
}

/// Keeps the calling thread, which the stop signal has `interrupted`, until no stop holds it.
pub fn park(interrupted: &libc::ucontext_t) {
    let (here, is_detained) = (Context::interrupted(interrupted), &AtomicU32::new(0));
    let parked = if is_foreign(here.id) {
        Parked { context: here.without_locals(), departure: None, is_detained }
    } else if Busy::defers_stop() {
        return;
    } else {
        // A thread that waits for a leak report is recorded as it left the program. Its frames and registers since then
        // hold only the addresses of leaks, and would hide them from another check.
        let mut departure = Context::departure();
        let context = departure.take_if(|_| local().is_waiting_away.get()).unwrap_or(here);
        Parked { context, departure, is_detained }
    };
    GATE.pass(parked.context.id.0, parked);
    while is_detained.load(SeqCst) != 0 {
        futex::wait(is_detained, 1, None);
    }
}

/// While it exists, threads park and none leaves. There is one at a time, on a busy thread.
pub struct ClosedGate(());

impl ClosedGate {
    /// No other `process` may share this one's memory.
    pub fn close(process: ThreadId) -> ClosedGate {
        if PROCESS.swap(process.0, SeqCst) != process.0 {
            GATE.reset();
        }
        GATE.close();
        ClosedGate(())
    }

    /// How many threads are parked.
    pub fn count(&self) -> u32 {
        GATE.count()
    }

    /// The context of `thread`, if it is parked.
    pub fn find(&self, thread: ThreadId) -> Option<&Context> {
        // SAFETY: the gate is closed for as long as `self` is borrowed.
        unsafe { GATE.find(thread.0) }.map(|parked| &parked.context)
    }

    /// Keeps `thread` where it is, if it is parked and not detained yet.
    pub fn detain(&self, thread: ThreadId) -> Option<Detained> {
        // SAFETY: the gate is closed for as long as `self` is borrowed, so the thread is in its handler.
        let (parked, flag) = unsafe { GATE.find(thread.0).map(|parked| (parked, &*parked.is_detained)) }?;
        (flag.swap(1, SeqCst) == 0).then(|| Detained { context: parked.context.clone(), flag })
    }

    /// The parked threads. One that is on a stack of the library's comes twice.
    pub fn contexts(&self) -> impl Iterator<Item = &Context> + Clone {
        // SAFETY: the gate is closed for as long as `self` is borrowed.
        unsafe { GATE.values() }.flat_map(|parked| core::iter::once(&parked.context).chain(&parked.departure))
    }

    /// Waits until `count` threads are parked. Returns false if none parked for `limit`.
    pub fn await_count(&self, count: u32, limit: Duration) -> bool {
        GATE.await_count(count, limit)
    }

    /// The thread that an earlier stop gave up on, if it has still not taken its signal.
    pub fn unanswered(&self) -> Option<ThreadId> {
        GATE.straggler().map(ThreadId)
    }

    /// Lets all threads run during `wait`.
    pub fn release_all(&mut self, wait: impl FnOnce()) {
        // SAFETY: no context is borrowed, since `self` is not.
        unsafe { GATE.open() };
        wait();
        GATE.close();
    }

    /// Lets the others run until the `straggler` has parked. At each `interval`, `is_over` may end the wait: with true if
    /// the thread no longer matters, and with false to give up. Returns whether the stop can go on.
    pub fn release_all_but(
        &mut self,
        straggler: ThreadId,
        interval: Duration,
        mut is_over: impl FnMut() -> Option<bool>,
    ) -> bool {
        // SAFETY: no context is borrowed, since `self` is not.
        unsafe { GATE.hold_only(straggler.0) };
        let goes_on = loop {
            match GATE.straggler().map_or(Some(true), |_| is_over()) {
                Some(goes_on) => break goes_on,
                None => GATE.await_straggler(interval),
            }
        };
        if goes_on {
            GATE.forget_straggler();
        }
        GATE.close();
        goes_on
    }
}

impl Drop for ClosedGate {
    fn drop(&mut self) {
        // SAFETY: no context is borrowed, since `self` is not.
        unsafe { GATE.open() };
    }
}

/// In the child of a `fork`, forgets the parent's threads.
pub fn forget() {
    // Not writing spares a child that never stops anything the copy of a page.
    if PROCESS.get() != 0 {
        PROCESS.set(0);
        GATE.reset();
    }
}
