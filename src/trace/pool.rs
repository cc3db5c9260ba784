//! The threads that help to mark.
//!
//! They start when a heap is first large enough, park between traces, and end when long idle, so that they never keep
//! a process alive. One that has *enlisted* is exempt from stops, and calls nothing that could wait for a stopped thread.

use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use core::time::Duration;

use crossbeam_deque::{Stealer, Worker};
use once_cell::race::OnceNonZeroUsize;

use super::work::Packet;
use crate::options::{MARKERS, MOST_MARKERS};
use crate::os::lock::{Fork, RawLock};
use crate::os::own::Reserve;
use crate::os::relaxed::Relaxed;
use crate::os::signal::Blocked;
use crate::os::sys::{self, ThreadId};
use crate::os::{cpus, glibc, own, proc};

/// A smaller heap is marked before a helper would be awake.
const WORTH_HELP: usize = 1 << 20;
const DEFAULT_MOST_MARKERS: usize = 8;
const IDLE_LIMIT: Duration = Duration::from_secs(2);
/// How long a trace waits for new helpers. They may be held up by the loader's lock, which the caller may have.
const START_LIMIT: Duration = Duration::from_millis(5);
/// Trace callbacks run on this.
const STACK_SIZE: usize = 1 << 20;
/// A deque of this length never grows, and so never aborts for lack of memory.
const DEQUE_LEN: usize = 63;

/// One marker's place. The first is for whichever thread leads a trace.
pub struct Seat {
    deque: Worker<Packet>,
    stealer: Stealer<Packet>,
    index: usize,
    has_thread: AtomicBool,
    /// The enlisted thread, or 0.
    enlisted: AtomicU32,
}

// SAFETY: only the thread in the seat uses the deque's near end; the rest is made for sharing.
unsafe impl Sync for Seat {}

impl Seat {
    /// Shares a packet, or returns it if the deque is full. Only for the thread in this seat.
    pub fn push(&self, packet: Packet) -> Result<(), Packet> {
        if self.deque.len() >= DEQUE_LEN {
            return Err(packet);
        }
        self.deque.push(packet);
        Ok(())
    }

    /// Takes the newest packet back. Only for the thread in this seat.
    pub fn pop(&self) -> Option<Packet> {
        self.deque.pop()
    }

    pub fn is_empty(&self) -> bool {
        self.stealer.is_empty()
    }

    /// Takes the oldest packet of another seat.
    ///
    /// Only helpers steal. A thread's first steal registers a destructor, which takes the loader's lock and calls
    /// `malloc`; that is safe before a helper enlists, but at no time on a thread of the program's.
    pub fn steal(&self) -> Option<Packet> {
        let others = seats().skip(self.index + 1).chain(seats().take(self.index));
        others.filter(|seat| !seat.is_empty()).find_map(|seat| seat.stealer.steal().success())
    }
}

/// What helpers run, each with its seat.
pub type Job<'a> = &'a (dyn Fn(&'static Seat) + Sync);

static SEATS: [AtomicPtr<Seat>; MOST_MARKERS] = [const { AtomicPtr::new(null_mut()) }; _];
/// Held to enlist or retire, and throughout a stop.
static ROSTER: RawLock = RawLock::new();
static ENLISTED: AtomicU32 = AtomicU32::new(0);
/// Held by the trace that has the helpers.
static HIRED: RawLock = RawLock::new();
static JOB: AtomicPtr<Job<'static>> = AtomicPtr::new(null_mut());
/// Parked helpers wait for this to change.
static CALLS: AtomicU32 = AtomicU32::new(0);
/// Helpers that may have seen the job.
static INSIDE: AtomicU32 = AtomicU32::new(0);

pub fn seats() -> impl Iterator<Item = &'static Seat> {
    // SAFETY: seats are never freed.
    SEATS.iter().map_while(|seat| unsafe { seat.load(SeqCst).as_ref() })
}

pub fn wanted_markers() -> usize {
    static USABLE: OnceNonZeroUsize = OnceNonZeroUsize::new();
    match MARKERS.get() {
        0 => USABLE.get_or_init(|| cpus::usable().try_into().expect("one at least")).get().min(DEFAULT_MOST_MARKERS),
        chosen => chosen,
    }
}

fn seat(index: usize) -> Option<&'static Seat> {
    if SEATS[index].load(SeqCst).is_null()
        && let Some(_reserve) = Reserve::open()
    {
        let deque = Worker::new_lifo();
        let (stealer, (has_thread, enlisted)) = (deque.stealer(), Default::default());
        let seat = Box::into_raw(own::try_box(Seat { deque, stealer, index, has_thread, enlisted })?);
        if SEATS[index].compare_exchange(null_mut(), seat, SeqCst, SeqCst).is_err() {
            // SAFETY: nobody else has seen this one.
            drop(unsafe { Box::from_raw(seat) });
        }
    }
    seats().nth(index)
}

/// Starts the helpers that a heap of this size could use. The caller must hold no lock, since this calls `malloc`.
pub fn prepare(heap_bytes: usize) {
    if heap_bytes < WORTH_HELP || wanted_markers() == 1 {
        return;
    }
    // One thread can collect without /proc, but never again once it has had company.
    if glibc::is_single_threaded() && !proc::lists_own_thread() {
        return;
    }
    let before = ENLISTED.load(SeqCst);
    let vacant = (0..wanted_markers()).map_while(seat).skip(1).filter(|seat| !seat.has_thread.swap(true, SeqCst));
    let started = vacant.take_while(|seat| start(seat)).count() as u32;
    while let enlisted = ENLISTED.load(SeqCst)
        && started > 0
        && enlisted < before + started
        && sys::wait(&ENLISTED, enlisted, Some(START_LIMIT))
    {}
}

fn start(seat: &'static Seat) -> bool {
    let (_inherited, errno) = (Blocked::program_signals(), sys::Errno::current());
    // SAFETY: the attributes are initialised before use, and the seat outlives the thread.
    let create = |stack_size: Option<usize>| unsafe {
        let (mut attributes, mut thread) = core::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        stack_size.map(|size| libc::pthread_attr_setstacksize(&mut attributes, size));
        let error = libc::pthread_create(&mut thread, &attributes, help, seat as *const Seat as *mut c_void);
        libc::pthread_attr_destroy(&mut attributes);
        error
    };
    // The program's thread-local storage comes out of the stack, and may not fit.
    let error = create(Some(STACK_SIZE));
    let started = error == 0 || (error == libc::EINVAL && create(None) == 0);
    if !started {
        seat.has_thread.store(false, SeqCst);
    }
    errno.set();
    started
}

extern "C" fn help(seat: *mut c_void) -> *mut c_void {
    // SAFETY: `start` passes a seat, and those are never freed.
    let seat: &'static Seat = unsafe { &*seat.cast() };
    // SAFETY: names the calling thread.
    let _ = unsafe { sys::call(libc::SYS_prctl, [libc::PR_SET_NAME as usize, c"hunkgc-marker".as_ptr() as usize]) };
    if warm_up(seat) {
        let mut seen = CALLS.load(SeqCst);
        set_enlisted(seat, Some(ThreadId::current()));
        while sys::wait(&CALLS, seen, Some(IDLE_LIMIT)) {
            if core::mem::replace(&mut seen, CALLS.load(SeqCst)) != seen && seat.index < wanted_markers() {
                run_job(seat);
            }
        }
        set_enlisted(seat, None);
    }
    seat.has_thread.store(false, SeqCst);
    null_mut()
}

/// Makes the thread's first steal, while that is still safe. Returns false if memory is short.
///
/// crossbeam allocates now, in some steals and in a destructor, and aborts if it gets nothing. So the reserve stays open.
fn warm_up(seat: &Seat) -> bool {
    const DESTRUCTOR_RECORD: usize = 32;
    // glibc aborts if it cannot allocate its record of the destructor. One block keeps a page, and the other's place in
    // it is free for this thread.
    // SAFETY: both blocks are freed once, and not used.
    unsafe {
        let [kept, spare] = core::hint::black_box([(); 2].map(|()| libc::calloc(1, DESTRUCTOR_RECORD)));
        libc::free(spare);
        let has_room = !kept.is_null() && !spare.is_null() && Reserve::open().map(core::mem::forget).is_some();
        // The deque is empty.
        has_room.then(|| seat.stealer.steal());
        libc::free(kept);
        has_room
    }
}

fn set_enlisted(seat: &Seat, thread: Option<ThreadId>) {
    let _roster = Roster::freeze();
    seat.enlisted.set(thread.map_or(0, |thread| thread.0));
    ENLISTED.fetch_add(if thread.is_some() { 1 } else { u32::MAX }, SeqCst);
    sys::wake(&ENLISTED, u32::MAX);
}

fn run_job(seat: &'static Seat) {
    INSIDE.fetch_add(1, SeqCst);
    // SAFETY: a team keeps its job until it has withdrawn it and nobody is inside.
    if let Some(job) = unsafe { JOB.load(SeqCst).as_ref() } {
        job(seat);
    }
    INSIDE.fetch_sub(1, SeqCst);
}

/// While it exists, no helper enlists or retires.
pub struct Roster(());

impl Roster {
    pub fn freeze() -> Roster {
        ROSTER.acquire();
        Roster(())
    }

    pub fn includes(&self, thread: ThreadId) -> bool {
        seats().any(|seat| seat.enlisted.get() == thread.0)
    }
}

impl Drop for Roster {
    fn drop(&mut self) {
        ROSTER.release();
    }
}

/// The helpers, at work on one job. Dropping it waits for them.
pub struct Team<'a> {
    pub leader_seat: &'static Seat,
    job: core::marker::PhantomData<&'a Job<'a>>,
    /// A signal handler that forked would leave its child waiting for helpers that it does not have.
    _blocked: Blocked,
}

impl<'a> Team<'a> {
    /// Wakes the helpers, unless there are none or another trace has them.
    pub fn hire(job: &'a Job<'a>) -> Option<Team<'a>> {
        let leader_seat =
            seats().next().filter(|_| ENLISTED.get() > 0 && wanted_markers() > 1 && HIRED.try_acquire())?;
        let _blocked = Blocked::program_signals();
        JOB.store((job as *const Job).cast_mut().cast(), SeqCst);
        CALLS.fetch_add(1, SeqCst);
        sys::wake(&CALLS, u32::MAX);
        Some(Team { leader_seat, job: core::marker::PhantomData, _blocked })
    }
}

impl Drop for Team<'_> {
    fn drop(&mut self) {
        JOB.store(null_mut(), SeqCst);
        (0..).take_while(|_| INSIDE.load(SeqCst) != 0).for_each(sys::back_off);
        HIRED.release();
    }
}

pub fn at_fork(step: Fork) {
    if step == Fork::InChild {
        // The helpers are gone, perhaps in the middle of tracing another thread's private heap.
        SEATS.iter().for_each(|seat| seat.store(null_mut(), SeqCst));
        JOB.store(null_mut(), SeqCst);
        [&ENLISTED, &INSIDE].iter().for_each(|count| count.set(0));
        [&ROSTER, &HIRED].iter().for_each(|lock| lock.release());
    }
}
