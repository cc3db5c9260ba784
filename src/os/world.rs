//! Stopping every other thread.
//!
//! Threads are listed from `/proc` and signalled until none is left running. Each [parks](parking) in the
//! signal's handler. A [`Busy`] thread parks when it stops being busy. One thread at a time may stop the world.

use core::fmt;
use core::sync::atomic::AtomicU64;
use core::time::Duration;

use super::descriptors::ThreadLayout;
use super::local::Busy;
use super::lock::Fork;
use super::parking::{self, Closure};
use super::relaxed::Relaxed;
use super::signal::{self, Blocked};
use super::stack::{self, Context};
use super::sys::{self, Errno, ThreadId};
use super::{emulator, glibc, objects, own, proc};

/// How long a thread may take to answer.
const PATIENCE: Duration = Duration::from_secs(5);
/// The first wait for answers. Later ones double, up to the longest.
const FIRST_WAIT: Duration = Duration::from_micros(200);
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// Between stops the other threads run for a quarter of the last pause, up to this, so that they cannot starve.
const LONGEST_RESPITE_NS: u64 = 2_000_000;

static NEXT_STOP_NS: AtomicU64 = AtomicU64::new(0);

/// Whether the process has certainly never had a second thread.
pub fn is_alone() -> bool {
    glibc::is_single_threaded() && !objects::has_other_namespace()
}

/// Why the threads or their roots could not be had.
#[derive(Clone, Copy, Debug)]
pub enum StopError {
    NoProc(Errno),
    NoSignal(Errno),
    Silent(ThreadId),
    BorrowedMemory,
    UnknownLibc,
    HiddenObject,
}

impl fmt::Display for StopError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            StopError::NoProc(Errno(libc::EMFILE | libc::ENFILE)) => {
                write!(out, "no file descriptor is free to read /proc")
            }
            StopError::NoProc(stack::TOO_NESTED) => write!(out, "a thread is on too many signal stacks at once"),
            StopError::NoProc(error) => write!(out, "this process's /proc cannot be read (errno {})", error.0),
            StopError::NoSignal(error) => write!(out, "the signal that stops threads is refused (errno {})", error.0),
            StopError::Silent(thread) => write!(out, "thread {} did not stop in {} s", thread.0, PATIENCE.as_secs()),
            StopError::BorrowedMemory => write!(out, "a child of vfork or clone may share memory with running threads"),
            StopError::HiddenObject => write!(out, "the headers of a loaded object cannot be read"),
            StopError::UnknownLibc => write!(out, "this C library does not say where thread-local storage is"),
        }
    }
}

/// Proof that every other thread of the program is stopped. Dropping it resumes them.
pub struct World<'a> {
    own: &'a Context,
    /// The other threads, in a snapshot.
    copied: &'a [Context],
    /// What holds the other threads, if there may be any, and since when.
    closure: Option<(Closure, u64)>,
    _busy: Busy,
    _blocked: Blocked,
}

impl<'a> World<'a> {
    /// Lets the threads that the last stop held make some progress.
    pub fn give_respite() {
        if let Some(rest @ 1..) = NEXT_STOP_NS.get().checked_sub(sys::now_ns()) {
            sys::sleep(Duration::from_nanos(rest));
        }
    }

    /// The threads of a process of which this one is a copy with a single thread.
    pub fn of_snapshot(own: &'a Context, copied: &'a [Context]) -> World<'a> {
        World { own, copied, closure: None, _blocked: Blocked::program_signals(), _busy: Busy::enter() }
    }

    /// Stops all threads but the caller and those that are `exempt`.
    pub fn stop(own: &'a Context, exempt: &dyn Fn(ThreadId) -> bool) -> Result<World<'a>, StopError> {
        let mut world = World::of_snapshot(own, &[]);
        if !is_alone() {
            // The child of a `vfork` has its parent's descriptor and memory, and cannot stop the parent's threads.
            let known_id = ThreadLayout::get().and_then(|layout| layout.descriptor(own.thread_pointer).id());
            if known_id.is_some_and(|id| id as u32 != own.id.0) {
                return Err(StopError::BorrowedMemory);
            }
            signal::install(parking::park).map_err(StopError::NoSignal)?;
            let process = ThreadId::first();
            let (closure, _) = world.closure.insert((Closure::begin(process), sys::now_ns()));
            round_up(closure, process, own.id, exempt)?;
        }
        Ok(world)
    }

    /// Every thread, the caller included. One that is on a stack of the library's comes twice.
    pub fn threads(&self) -> impl Iterator<Item = &Context> + Clone {
        core::iter::once(self.own)
            .chain(self.copied)
            .chain(self.closure.iter().flat_map(|(closure, _)| closure.contexts()))
    }
}

/// Signals threads until all but the `own` one and those that are `exempt` are parked.
///
/// A listing may leave out any thread while others end, so the proof is the kernel's count. Those that were parked
/// before it was read were there, and so were those that are spared afterwards. If these are all, none runs.
fn round_up(
    closure: &Closure,
    process: ThreadId,
    own: ThreadId,
    exempt: &dyn Fn(ThreadId) -> bool,
) -> Result<(), StopError> {
    let (mut signalled, mut wait, mut waited) = (Vec::new(), FIRST_WAIT, Duration::ZERO);
    loop {
        let (parked, known) = (closure.count(), signalled.len());
        let total = proc::thread_count().map_err(StopError::NoProc)?;
        if total == 1 + parked {
            return Ok(());
        }
        let (mut running, mut spared, mut straggler, mut saw_self) = (0, 0, own, false);
        proc::for_each_thread(|thread| {
            saw_self |= thread == own;
            if thread == own || closure.holds(thread) {
                return;
            }
            let is_late = signalled[..known].binary_search(&thread).is_ok();
            let is_inert = || proc::is_inert(thread) || emulator::owns(thread);
            if exempt(thread) || emulator::is_known(thread) || (is_late || wait == LONGEST_WAIT) && is_inert() {
                spared += 1;
                return;
            }
            // A signal can be lost to a full queue, or to a thread whose number another now has.
            let is_sent = (!is_late || wait == LONGEST_WAIT) && signal::send(process, thread).is_ok();
            if is_sent && !is_late {
                own::try_push(&mut signalled, thread);
            }
            (running, straggler) = (running + 1, thread);
        })
        .map_err(StopError::NoProc)?;
        if !saw_self {
            // This /proc may belong to another namespace.
            proc::find_thread(own).map_err(StopError::NoProc)?;
        }
        if running == 0 && total == 1 + parked + spared {
            return Ok(());
        }
        if waited >= PATIENCE {
            return Err(StopError::Silent(straggler));
        }
        signalled.sort_unstable();
        if closure.await_count(parked + running, wait) {
            waited += FIRST_WAIT;
        } else {
            waited += wait;
            wait = (wait * 2).min(LONGEST_WAIT);
        }
    }
}

impl Drop for World<'_> {
    fn drop(&mut self) {
        if let Some((closure, start)) = &self.closure
            && closure.count() > 0
        {
            let now = sys::now_ns();
            NEXT_STOP_NS.set(now + ((now - start) / 4).min(LONGEST_RESPITE_NS));
        }
    }
}

pub fn at_fork(step: Fork) {
    if step == Fork::InChild {
        parking::forget();
        emulator::forget();
    }
}
