//! Stopping every other thread.
//!
//! Threads are listed from `/proc` and signalled until none is left running. Each [parks](parking) in the
//! signal's handler. A [`Busy`] thread parks when it stops being busy. One thread at a time may stop the world.

use core::fmt;
use core::sync::atomic::AtomicU64;
use core::time::Duration;

use super::thread::Busy;
use crate::base::errno::Errno;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::os::kernel::process::ThreadId;
use crate::os::kernel::signal::{self, Blocked};
use crate::os::kernel::{emulator, proc, time};
use crate::os::libc::glibc::descriptors::{Descriptor, ThreadLayout};
use crate::os::libc::glibc::{self, objects};
use context::Context;
use parking::Gate;

pub mod context;
mod parking;

/// How long a thread may take to answer.
const PATIENCE: Duration = Duration::from_secs(5);
/// The first wait for answers. Later ones double, up to the longest.
const FIRST_WAIT: Duration = Duration::from_micros(200);
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// Between stops the other threads run for a quarter of the last pause, up to this, so that they cannot starve.
const LONGEST_INTERVAL_NS: u64 = 2_000_000;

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
    TooNested,
    InsideAllocator,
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
            StopError::NotNeeded => write!(out, "the work is no longer needed"),
            StopError::TooNested => write!(out, "a thread is on too many signal stacks at once"),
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
    /// The threads that needed no stopping: those of a snapshot, or those that are absent.
    copied: &'a [Context],
    /// What holds the other threads, if there may be any, and since when.
    gate: Option<(Gate, u64)>,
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
    ///
    /// # Safety
    /// No other thread may be stopping the world, and exempt and absent threads must stay out of the heap until the world resumes.
    pub unsafe fn stop(
        own: &'a Context,
        absent: &'a [Context],
        exempt: &dyn Fn(ThreadId) -> bool,
    ) -> Result<World<'a>, StopError> {
        // SAFETY: the proof is returned only once the other threads have stopped.
        let mut world = unsafe { World::of_snapshot(own, absent) };
        if !is_alone() {
            // The child of a `vfork` has its parent's descriptor and memory, and cannot stop the parent's threads.
            let known_id = ThreadLayout::get().and_then(|layout| layout.descriptor(own.thread_pointer).id());
            if known_id.is_some_and(|id| id as u32 != own.id.0) {
                return Err(StopError::BorrowedMemory);
            }
            signal::install(parking::park).map_err(StopError::NoSignal)?;
            let process = ThreadId::first();
            let (gate, _) = world.gate.insert((Gate::begin(process), time::now_ns()));
            stop_others(gate, process, own.id, &|thread| exempt(thread) || absent.iter().any(|it| it.id == thread))?;
        }
        Ok(world)
    }

    /// Whether [`World::threads`] has the thread with this descriptor.
    pub fn includes(&self, descriptor: Descriptor) -> bool {
        let is_it = |thread: &Context| thread.thread_pointer == descriptor.thread_pointer;
        let is_parked =
            |(gate, _): &(Gate, u64)| descriptor.id().and_then(|id| gate.find(ThreadId(id as u32))).is_some_and(is_it);
        is_it(self.own) || self.copied.iter().any(is_it) || self.gate.as_ref().is_some_and(is_parked)
    }

    /// Every thread, the caller included. One that is on a stack of the library's comes twice.
    pub fn threads(&self) -> impl Iterator<Item = &Context> + Clone {
        core::iter::once(self.own).chain(self.copied).chain(self.gate.iter().flat_map(|(gate, _)| gate.contexts()))
    }
}

/// Signals threads until all but the `own` one and those that are `exempt` are parked.
///
/// A listing of threads may leave some out while others end, so it proves nothing. The proof is the kernel's count of
/// threads, which is taken at one instant: if it equals the caller, the threads that had parked before that instant and
/// the exempt ones that are listed after it, then no other thread exists.
fn stop_others(
    gate: &Gate,
    process: ThreadId,
    own: ThreadId,
    exempt: &dyn Fn(ThreadId) -> bool,
) -> Result<(), StopError> {
    let (mut signalled, mut wait, mut waited) = (Vec::new(), FIRST_WAIT, Duration::ZERO);
    loop {
        let (parked, known) = (gate.count(), signalled.len());
        let total = proc::thread_count().map_err(StopError::NoProc)?;
        if total == 1 + parked {
            return Ok(());
        }
        let (mut running, mut spared, mut straggler, mut saw_self) = (0, 0, own, false);
        proc::for_each_thread(|thread| {
            saw_self |= thread == own;
            if thread == own || gate.find(thread).is_some() {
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
                fallible::try_push(&mut signalled, thread);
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
        if gate.await_count(parked + running, wait) {
            waited += FIRST_WAIT;
        } else {
            waited += wait;
            wait = (wait * 2).min(LONGEST_WAIT);
        }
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
    emulator::forget();
}
