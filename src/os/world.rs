//! Stopping every other thread.
//!
//! Threads are listed from `/proc` and signalled until a whole listing shows none running. Each parks in the signal's
//! handler and leaves its context on a list. A [`Busy`] thread parks when it stops being busy. One thread at a time
//! may stop the world.

use core::fmt;
use core::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use core::time::Duration;
use std::hash::{DefaultHasher, Hasher};

use super::local::{Busy, local};
use super::lock::{Fork, RawLock};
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

/// A stopped thread's entry, on its own stack.
struct Parked {
    context: Context,
    departure: Option<Context>,
    next: *const Parked,
}

/// Guards the lists and `STOPPING` against a thread that answers just as a stop is given up.
static DOOR: RawLock = RawLock::new();
static STOPPING: AtomicBool = AtomicBool::new(false);
/// Parked threads, by the low bits of their numbers.
static PARKED: [AtomicPtr<Parked>; 128] = [const { AtomicPtr::new(core::ptr::null_mut()) }; _];
static PARKED_COUNT: AtomicU32 = AtomicU32::new(0);
/// The count at which the stopping thread wants to be woken.
static AWAITED: AtomicU32 = AtomicU32::new(0);
/// Parked threads wait for this to change.
static RESUMES: AtomicU32 = AtomicU32::new(0);
static NEXT_STOP_NS: AtomicU64 = AtomicU64::new(0);

fn list_of(thread: ThreadId) -> &'static AtomicPtr<Parked> {
    &PARKED[thread.0 as usize % PARKED.len()]
}

fn entries(list: &AtomicPtr<Parked>) -> impl Iterator<Item = &Context> + Clone {
    // SAFETY: an entry lives until its thread resumes, which empties the lists first.
    core::iter::successors(unsafe { list.load(Acquire).as_ref() }, |entry| unsafe { entry.next.as_ref() })
        .flat_map(|entry| core::iter::once(&entry.context).chain(&entry.departure))
}

fn park(interrupted: &libc::ucontext_t) {
    if Busy::defers_stop() {
        return;
    }
    // The frames and registers of a thread that waits for a report have only the addresses of leaks, and would hide them.
    let mut departure = Context::departure();
    let context =
        departure.take_if(|_| local().is_waiting_away.get()).unwrap_or_else(|| Context::interrupted(interrupted));
    let mut entry = Parked { context, departure, next: core::ptr::null() };
    DOOR.acquire();
    if !STOPPING.get() {
        return DOOR.release();
    }
    let (list, resumes) = (list_of(entry.context.id), RESUMES.get());
    entry.next = list.load(Acquire);
    list.store(&raw mut entry, Release);
    let parked = PARKED_COUNT.fetch_add(1, SeqCst) + 1;
    DOOR.release();
    if parked >= AWAITED.load(SeqCst) {
        sys::wake(&PARKED_COUNT, 1);
    }
    while RESUMES.load(Acquire) == resumes {
        sys::wait(&RESUMES, resumes, None);
    }
    core::hint::black_box(&entry);
}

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
    /// When the first signal went out, if any did.
    signalled_ns: Option<u64>,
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
        World { own, copied, signalled_ns: None, _blocked: Blocked::program_signals(), _busy: Busy::enter() }
    }

    /// Stops all threads but the caller and those that are `exempt`.
    pub fn stop(own: &'a Context, exempt: &dyn Fn(ThreadId) -> bool) -> Result<World<'a>, StopError> {
        let mut world = World::of_snapshot(own, &[]);
        if !is_alone() {
            signal::install(park).map_err(StopError::NoSignal)?;
            DOOR.acquire();
            STOPPING.set(true);
            DOOR.release();
            world.signalled_ns = Some(sys::now_ns());
            world.round_up(exempt)?;
        }
        Ok(world)
    }

    fn round_up(&self, exempt: &dyn Fn(ThreadId) -> bool) -> Result<(), StopError> {
        let (process, mut signalled) = (ThreadId::first(), Vec::new());
        let (mut wait, mut waited, mut last_roll) = (FIRST_WAIT, Duration::ZERO, None);
        loop {
            let (before, known) = (PARKED_COUNT.load(SeqCst), signalled.len());
            let (mut running, mut straggler, mut saw_self) = (0, self.own.id, false);
            let (mut roll, mut saw_inert) = (DefaultHasher::new(), false);
            let listed = proc::for_each_thread(|thread| {
                roll.write_u32(thread.0);
                saw_self |= thread == self.own.id;
                if thread == self.own.id || exempt(thread) || entries(list_of(thread)).any(|at| at.id == thread) {
                    return;
                }
                let is_late = signalled[..known].binary_search(&thread).is_ok();
                let is_inert = || proc::is_inert(thread) || emulator::owns(thread);
                if emulator::is_known(thread) || (is_late || wait == LONGEST_WAIT) && is_inert() {
                    saw_inert = true;
                    return;
                }
                // A signal can be lost to a full queue, or to a thread whose number another now has.
                let is_sent = (!is_late || wait == LONGEST_WAIT) && signal::send(process, thread).is_ok();
                if is_sent && !is_late {
                    own::try_push(&mut signalled, thread);
                }
                (running, straggler) = (running + 1, thread);
            });
            // A thread that ends as it is listed can hide a later one, and leave the count right. It is not listed again.
            let roll = listed.map_err(StopError::NoProc)?.then(|| roll.finish());
            let is_repeated = core::mem::replace(&mut last_roll, roll) == roll;
            let has_all = saw_self && running == 0 && (is_repeated || !saw_inert);
            match roll {
                // This /proc belongs to another namespace.
                Some(_) if !saw_self && is_repeated => return Err(StopError::NoProc(Errno(libc::ESRCH))),
                // A thread that parked after it was listed as running is counted by the next listing.
                Some(_) if has_all && PARKED_COUNT.load(SeqCst) == before => return Ok(()),
                _ if waited >= PATIENCE => return Err(StopError::Silent(straggler)),
                _ => signalled.sort_unstable(),
            }
            if await_parked(before + running, wait) {
                waited += FIRST_WAIT;
            } else {
                waited += wait;
                wait = (wait * 2).min(LONGEST_WAIT);
            }
        }
    }

    /// Every thread, the caller included. One that is on a stack of the library's comes twice.
    pub fn threads(&self) -> impl Iterator<Item = &Context> + Clone {
        core::iter::once(self.own).chain(self.copied).chain(PARKED.iter().flat_map(entries))
    }
}

/// Waits until `count` threads are parked. Returns false if none parked for `limit`.
fn await_parked(count: u32, limit: Duration) -> bool {
    AWAITED.store(count, SeqCst);
    loop {
        let parked = PARKED_COUNT.load(SeqCst);
        if parked >= count {
            return true;
        }
        if !sys::wait(&PARKED_COUNT, parked, Some(limit)) && PARKED_COUNT.load(SeqCst) == parked {
            return false;
        }
    }
}

impl Drop for World<'_> {
    fn drop(&mut self) {
        let Some(start) = self.signalled_ns else { return };
        DOOR.acquire();
        STOPPING.set(false);
        PARKED.iter().for_each(|list| list.store(core::ptr::null_mut(), Release));
        let parked = PARKED_COUNT.swap(0, SeqCst);
        RESUMES.fetch_add(1, Release);
        DOOR.release();
        if parked > 0 {
            sys::wake(&RESUMES, u32::MAX);
            let now = sys::now_ns();
            NEXT_STOP_NS.set(now + ((now - start) / 4).min(LONGEST_RESPITE_NS));
        }
    }
}

pub fn at_fork(step: Fork) {
    if step == Fork::InChild {
        // A thread of the parent may have been answering a signal that came late.
        DOOR.release();
        emulator::forget();
    }
}
