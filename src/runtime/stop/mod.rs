//! Stopping every other thread.
//!
//! The threads of a [`listing`] are signalled in [`rounds`] until none is left running. Each [parks](parking) at the
//! [`gate`], in the signal's handler. A [`Busy`] thread parks when it stops being busy. One thread at a time may stop the
//! world.

use core::fmt;
use core::sync::atomic::{self, AtomicU64};
use core::time::Duration;

use super::lock::RawLock;
use super::thread::Busy;
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::os::kernel::process::ThreadId;
use crate::os::kernel::signal::{self, Blocked, StopsBlocked};
use crate::os::kernel::{emulator, futex, threads, time};
use crate::os::libc::descriptors::{Descriptor, ThreadLayout};
use crate::os::libc::{internals, objects};
use context::Context;
use parking::ClosedGate;
pub use parking::Detained;
use rounds::Stop;

pub mod context;
mod gate;
mod listing;
mod parking;
mod rounds;

/// Between stops the other threads run for a quarter of the last pause, up to this, so that they cannot starve.
const LONGEST_INTERVAL_NS: u64 = 2_000_000;

static NEXT_STOP_NS: AtomicU64 = AtomicU64::new(0);

/// Whether the process has certainly never had a second thread.
pub fn is_alone() -> bool {
    internals::is_single_threaded() && !objects::has_other_namespace()
}

/// Why the threads or their roots could not be had.
#[derive(Clone, Copy, Debug)]
pub enum StopError {
    NoProc(Errno),
    NoSignal(Errno),
    Silent(ThreadId),
    UnknownThread,
    BorrowedMemory,
    UnknownLibc,
    HiddenObject,
    TooNested,
    InsideAllocator,
    /// Work that can be put off has waited for another thread's `gc_inhibit` in vain. That is no fault.
    Inhibited,
    /// The work was no longer needed, or not allowed, once its turn came. That is no fault.
    NotNeeded,
}

impl fmt::Display for StopError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            StopError::NoProc(Errno(libc::EMFILE | libc::ENFILE)) => {
                write!(out, "no file descriptor is free to read /proc")
            }
            StopError::InsideAllocator => write!(out, "a signal handler has interrupted the allocator"),
            StopError::Inhibited => write!(out, "another thread is between gc_inhibit and gc_allow"),
            StopError::NotNeeded => write!(out, "the work is no longer needed"),
            StopError::TooNested => write!(out, "a thread is on too many signal stacks at once"),
            StopError::NoProc(error) => write!(out, "this process's /proc cannot be read (errno {})", error.0),
            StopError::NoSignal(error) => write!(out, "the signal that stops threads is refused (errno {})", error.0),
            StopError::Silent(thread) => write!(out, "thread {} does not stop", thread.0),
            StopError::UnknownThread => write!(out, "the process has a thread that cannot be found without /proc"),
            StopError::BorrowedMemory => write!(out, "a child of vfork or clone may share memory with running threads"),
            StopError::HiddenObject => write!(out, "the headers of a loaded object cannot be read"),
            StopError::UnknownLibc => write!(out, "this C library does not say where thread-local storage is"),
        }
    }
}

/// Proof that every other thread of the program is stopped. Dropping it resumes them.
pub struct World<'a> {
    own: &'a Context,
    /// The threads that needed no stopping: those of a snapshot, or those that are absent.
    copied: &'a [Context],
    /// What holds the other threads, if there may be any, and since when.
    gate: Option<(ClosedGate, u64)>,
    _busy: Busy,
    _blocked: Blocked,
}

impl<'a> World<'a> {
    /// Lets the threads that the last stop held make some progress.
    pub fn let_threads_run() {
        if let Some(rest @ 1..) = NEXT_STOP_NS.get().checked_sub(time::now_ns()) {
            time::sleep(Duration::from_nanos(rest));
        }
    }

    /// The threads of a process of which this one is a copy.
    ///
    /// # Safety
    /// This process must have one thread, and the contexts must be those of all that the original had.
    pub unsafe fn of_snapshot(own: &'a Context, copied: &'a [Context]) -> World<'a> {
        World { own, copied, gate: None, _blocked: Blocked::program_signals(), _busy: Busy::enter() }
    }

    /// Stops all threads but the caller, those that are `exempt`, and the `absent` ones, which have left their contexts.
    /// It waits for answers for at most `patience`, during most of which the other threads run.
    ///
    /// # Safety
    /// No other thread may be stopping the world, and exempt and absent threads must stay out of the heap until the world resumes.
    pub unsafe fn stop(
        own: &'a Context,
        absent: &'a [Context],
        exempt: &dyn Fn(ThreadId) -> bool,
        patience: Duration,
    ) -> Result<World<'a>, StopError> {
        // SAFETY: the proof is returned only once the other threads have stopped.
        let mut world = unsafe { World::of_snapshot(own, absent) };
        // The C library does not know of a thread that a bare `clone` has made.
        if !is_alone() || threads::count().map_or_else(|_| rounds::has_met_threads(), |count| count > 1) {
            // The child of a `vfork` has its parent's descriptor and memory, and cannot stop the parent's threads.
            let known_id = ThreadLayout::get().and_then(|layout| layout.descriptor(own.thread_pointer).id());
            if known_id.is_some_and(|id| id as u32 != own.id.0) {
                return Err(StopError::BorrowedMemory);
            }
            signal::install(parking::park).map_err(StopError::NoSignal)?;
            let (process, blocked) = (ThreadId::first(), StopsBlocked::new());
            let (gate, _) = world.gate.insert((ClosedGate::close(process), time::now_ns()));
            let exempt = &|thread| exempt(thread) || absent.iter().any(|it| it.id == thread);
            let stop = Stop { process, own: own.id, exempt, patience, blocked };
            // The gate opens before the signal is let in: its handler may wait for the threads that the gate holds.
            stop.run(gate).inspect_err(|_| world.gate = None)?;
        }
        Ok(world)
    }

    /// Whether [`World::threads`] has the thread with this descriptor.
    pub fn includes(&self, descriptor: Descriptor) -> bool {
        let is_it = |thread: &Context| thread.thread_pointer == descriptor.thread_pointer;
        let is_parked = |(gate, _): &(ClosedGate, u64)| {
            descriptor.id().and_then(|id| gate.find(ThreadId(id as u32))).is_some_and(is_it)
        };
        is_it(self.own) || self.copied.iter().any(is_it) || self.gate.as_ref().is_some_and(is_parked)
    }

    /// Keeps `thread` stopped when the others resume, if this stop has stopped it.
    pub fn detain(&self, thread: ThreadId) -> Option<Detained> {
        self.gate.as_ref()?.0.detain(thread)
    }

    /// Every thread, the caller included. One that is on a stack of the library's comes twice.
    pub fn threads(&self) -> impl Iterator<Item = &Context> + Clone {
        core::iter::once(self.own).chain(self.copied).chain(self.gate.iter().flat_map(|(gate, _)| gate.contexts()))
    }
}

impl Drop for World<'_> {
    fn drop(&mut self) {
        if let Some((gate, start)) = &self.gate
            && gate.count() > 0
        {
            let now = time::now_ns();
            NEXT_STOP_NS.set(now + ((now - start) / 4).min(LONGEST_INTERVAL_NS));
        }
    }
}

/// Runs in the child of a `fork`.
pub fn forget_threads() {
    parking::forget();
    rounds::forget();
    emulator::forget();
}
