//! The threads that help to mark.
//!
//! They start when a trace is going to be long enough, park between traces, and end when long idle, so that they never keep
//! a process alive. One that has *registered* is exempt from stops, and calls nothing that could wait for a stopped thread.

use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use core::time::Duration;

use crossbeam_deque::{Stealer, Worker};
use once_cell::race::OnceNonZeroUsize;

use super::packets::Packet;
use crate::base::address::Address;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::os::kernel::process::{self, ThreadId};
use crate::os::kernel::signal::Blocked;
use crate::os::kernel::{cpus, futex, time};
use crate::os::libc::{internals, threads};
use crate::runtime::lock::RawLock;
use crate::runtime::metadata::Reserve;
use crate::runtime::options::{MARKERS, MOST_MARKERS};
use crate::runtime::{own_threads, sharing};

/// Fewer bytes are marked before a helper would be awake.
const WORTH_HELP: usize = 1 << 20;
/// The first thread changes a process for good: `unshare` and some sandboxes refuse it, and glibc starts to lock. So a
/// program with one thread gets helpers only for a trace of this many bytes, which takes several milliseconds.
const WORTH_FIRST_THREAD: usize = 8 << 20;
const DEFAULT_MOST_MARKERS: usize = 8;
const IDLE_LIMIT: Duration = Duration::from_secs(2);
/// How long a trace waits for new helpers. They may be held up by the loader's lock, which the caller may have.
const START_LIMIT: Duration = Duration::from_millis(5);
/// Trace callbacks run on this.
const STACK_SIZE: usize = 1 << 20;
/// A deque of this length never grows, and so never aborts for lack of memory.
const DEQUE_LEN: usize = 63;

/// One marker's deque, and the state of its thread. The first entry is for whichever thread leads a trace.
pub struct PoolEntry {
    deque: Worker<Packet>,
    stealer: Stealer<Packet>,
    index: usize,
    has_thread: AtomicBool,
    /// The registered thread, or 0.
    registered: AtomicU32,
}

// SAFETY: only the entry's thread uses the deque's near end; the rest is made for sharing.
unsafe impl Sync for PoolEntry {}

impl PoolEntry {
    /// Shares a packet, or returns it if the deque is full. Only for this entry's thread.
    pub fn push(&self, packet: Packet) -> Result<(), Packet> {
        if self.deque.len() >= DEQUE_LEN {
            return Err(packet);
        }
        self.deque.push(packet);
        Ok(())
    }

    /// Takes the newest packet back. Only for this entry's thread.
    pub fn pop(&self) -> Option<Packet> {
        self.deque.pop()
    }

    pub fn is_empty(&self) -> bool {
        self.stealer.is_empty()
    }

    /// Takes the oldest packet of another entry.
    ///
    /// Only helpers steal. A thread's first steal registers a destructor, which takes the loader's lock and calls
    /// `malloc`; that is safe before a helper registers, but at no time on a thread of the program's.
    pub fn steal(&self) -> Option<Packet> {
        let others = entries().skip(self.index + 1).chain(entries().take(self.index));
        others.filter(|entry| !entry.is_empty()).find_map(|entry| entry.stealer.steal().success())
    }
}

/// What helpers run, each with its entry.
pub type Job<'a> = &'a (dyn Fn(&'static PoolEntry) + Sync);

static ENTRIES: [AtomicPtr<PoolEntry>; MOST_MARKERS] = [const { AtomicPtr::new(null_mut()) }; _];
/// Held to register or retire, and throughout a stop.
static MEMBERSHIP: RawLock = RawLock::new();
static REGISTERED: AtomicU32 = AtomicU32::new(0);
/// Held by the trace that has the helpers.
static IN_USE: RawLock = RawLock::new();
static JOB: AtomicPtr<Job<'static>> = AtomicPtr::new(null_mut());
/// Parked helpers wait for this to change.
static CALLS: AtomicU32 = AtomicU32::new(0);
/// Helpers that may have seen the job.
static INSIDE: AtomicU32 = AtomicU32::new(0);
/// The `fn()` that one helper is to run beside the program, and whether one is at it.
static ERRAND: AtomicPtr<()> = AtomicPtr::new(null_mut());
static IS_ON_ERRAND: AtomicBool = AtomicBool::new(false);

pub fn entries() -> impl Iterator<Item = &'static PoolEntry> {
    // SAFETY: entries are never freed.
    ENTRIES.iter().map_while(|entry| unsafe { entry.load(SeqCst).as_ref() })
}

pub fn wanted_markers() -> usize {
    static USABLE: OnceNonZeroUsize = OnceNonZeroUsize::new();
    match MARKERS.get() {
        0 => USABLE.get_or_init(|| cpus::usable().try_into().expect("one at least")).get().min(DEFAULT_MOST_MARKERS),
        chosen => chosen,
    }
}

fn entry(index: usize) -> Option<&'static PoolEntry> {
    if ENTRIES[index].load(SeqCst).is_null()
        && let Some(_reserve) = Reserve::open()
    {
        let deque = Worker::new_lifo();
        let (stealer, (has_thread, registered)) = (deque.stealer(), Default::default());
        let entry = Box::into_raw(fallible::try_box(PoolEntry { deque, stealer, index, has_thread, registered })?);
        if ENTRIES[index].compare_exchange(null_mut(), entry, SeqCst, SeqCst).is_err() {
            // SAFETY: nobody else has seen this one.
            drop(unsafe { Box::from_raw(entry) });
        }
    }
    entries().nth(index)
}

/// Starts the helpers that a trace of about this many bytes could use. The caller must hold no lock, since this calls
/// `malloc`.
pub fn prepare(bytes: usize) {
    // A Rust program would share crossbeam's list of garbage with the helpers, and each side would free the other's.
    if sharing::IS_CRATE {
        return;
    }
    let expects_threads = MARKERS.get() > 1 || !internals::is_single_threaded();
    if bytes < if expects_threads { WORTH_HELP } else { WORTH_FIRST_THREAD } || wanted_markers() == 1 {
        return;
    }
    let before = REGISTERED.load(SeqCst);
    let vacant = (0..wanted_markers()).map_while(entry).skip(1).filter(|entry| !entry.has_thread.swap(true, SeqCst));
    let started = vacant.take_while(|entry| start(entry)).count() as u32;
    while let registered = REGISTERED.load(SeqCst)
        && started > 0
        && registered < before + started
        && futex::wait(&REGISTERED, registered, Some(START_LIMIT))
    {}
}

fn start(entry: &'static PoolEntry) -> bool {
    // SAFETY: the entry outlives the thread.
    let started = unsafe { own_threads::start(help, Address::of(entry).as_ptr(), Some(STACK_SIZE)) };
    if !started {
        entry.has_thread.store(false, SeqCst);
    }
    started
}

extern "C" fn help(entry: *mut c_void) -> *mut c_void {
    // SAFETY: `start` passes an entry, and those are never freed.
    let entry: &'static PoolEntry = unsafe { &*entry.cast() };
    process::name_thread(c"hunkgc-marker");
    if own_threads::unrecorded(|| warm_up(entry)) {
        let mut seen = CALLS.load(SeqCst);
        set_registered(entry, Some(ThreadId::current()));
        while futex::wait(&CALLS, seen, Some(IDLE_LIMIT)) {
            if core::mem::replace(&mut seen, CALLS.load(SeqCst)) != seen && entry.index < wanted_markers() {
                run_job(entry);
                run_errands(entry);
            }
        }
        set_registered(entry, None);
    }
    entry.has_thread.store(false, SeqCst);
    null_mut()
}

/// Makes the thread's first steal, while that is still safe. Returns false if memory is short.
///
/// crossbeam allocates now, in some steals and in a destructor, and aborts if it gets nothing. So the reserve stays open.
fn warm_up(entry: &PoolEntry) -> bool {
    threads::with_room_for_destructor(|| {
        let has_room = Reserve::open().map(core::mem::forget).is_some();
        // The deque is empty.
        has_room.then(|| entry.stealer.steal()).is_some()
    })
}

fn set_registered(entry: &PoolEntry, thread: Option<ThreadId>) {
    let _frozen = FrozenPool::freeze();
    entry.registered.set(thread.map_or(0, |thread| thread.0));
    REGISTERED.fetch_add(if thread.is_some() { 1 } else { u32::MAX }, SeqCst);
    futex::wake(&REGISTERED, u32::MAX);
}

fn run_job(entry: &'static PoolEntry) {
    INSIDE.fetch_add(1, SeqCst);
    // SAFETY: the leader keeps its job until it has withdrawn it and nobody is inside.
    if let Some(job) = unsafe { JOB.load(SeqCst).as_ref() } {
        job(entry);
    }
    INSIDE.fetch_sub(1, SeqCst);
}

/// Whether a helper could run an errand.
pub fn has_helper() -> bool {
    wanted_markers() > 1 && entries().any(|entry| entry.has_thread.get())
}

/// Has a helper run `errand` once the world runs. Meanwhile it is stopped like any thread of the program's.
pub fn send_on_errand(errand: fn()) {
    ERRAND.store(errand as *mut (), SeqCst);
    CALLS.fetch_add(1, SeqCst);
    futex::wake(&CALLS, 1);
}

fn run_errands(entry: &PoolEntry) {
    while !ERRAND.load(SeqCst).is_null() && !IS_ON_ERRAND.swap(true, SeqCst) {
        set_registered(entry, None);
        // SAFETY: only such functions are stored.
        let next = || unsafe { core::mem::transmute::<*mut (), Option<fn()>>(ERRAND.swap(null_mut(), SeqCst)) };
        while let Some(errand) = next() {
            errand();
        }
        set_registered(entry, Some(ThreadId::current()));
        IS_ON_ERRAND.store(false, SeqCst);
    }
}

/// While it exists, no helper registers or retires.
pub struct FrozenPool(());

impl FrozenPool {
    pub fn freeze() -> FrozenPool {
        MEMBERSHIP.acquire();
        FrozenPool(())
    }

    pub fn includes(&self, thread: ThreadId) -> bool {
        entries().any(|entry| entry.registered.get() == thread.0)
    }
}

impl Drop for FrozenPool {
    fn drop(&mut self) {
        MEMBERSHIP.release();
    }
}

/// The helpers, at work on one job. Dropping it waits for them.
pub struct Helpers<'a> {
    pub leader_entry: &'static PoolEntry,
    job: core::marker::PhantomData<&'a Job<'a>>,
    /// A signal handler that forked would leave its child waiting for helpers that it does not have.
    _blocked: Blocked,
}

impl<'a> Helpers<'a> {
    /// Wakes the helpers, unless there are none or another trace has them.
    pub fn wake(job: &'a Job<'a>) -> Option<Helpers<'a>> {
        let leader_entry =
            entries().next().filter(|_| REGISTERED.get() > 0 && wanted_markers() > 1 && IN_USE.try_acquire())?;
        let _blocked = Blocked::program_signals();
        JOB.store((job as *const Job).cast_mut().cast(), SeqCst);
        CALLS.fetch_add(1, SeqCst);
        futex::wake(&CALLS, u32::MAX);
        Some(Helpers { leader_entry, job: core::marker::PhantomData, _blocked })
    }
}

impl Drop for Helpers<'_> {
    fn drop(&mut self) {
        JOB.store(null_mut(), SeqCst);
        (0..).take_while(|_| INSIDE.load(SeqCst) != 0).for_each(time::back_off);
        IN_USE.release();
    }
}

/// In the child of a `fork` the helpers are gone, perhaps from the middle of tracing another thread's private heap.
pub fn forget_helpers() {
    ENTRIES.iter().for_each(|entry| entry.store(null_mut(), SeqCst));
    JOB.store(null_mut(), SeqCst);
    ERRAND.store(null_mut(), SeqCst);
    IS_ON_ERRAND.set(false);
    [&REGISTERED, &INSIDE].iter().for_each(|count| count.set(0));
    [&MEMBERSHIP, &IN_USE].iter().for_each(|lock| lock.release());
}
