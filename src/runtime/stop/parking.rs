//! Where stopped threads wait.
//!
//! A thread parks in the stop signal's handler, and leaves its context on a list. It takes that off itself, and only
//! while no stop is on. So a thread that got no processor between two stops needs no second signal.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU32};
use core::time::Duration;

use super::context::Context;
use crate::base::relaxed::Relaxed;
use crate::os::kernel::futex;
use crate::os::kernel::process::ThreadId;
use crate::runtime::lock::RawLock;
use crate::runtime::thread::{Busy, local};

const OPEN: u32 = 0;
const CLOSED: u32 = 1;

/// A stopped thread's entry, on its own stack.
struct Parked {
    context: Context,
    departure: Option<Context>,
    next: Link,
}

type Link = AtomicPtr<Parked>;

/// Held to change the lists or `STATE`.
static LISTS_LOCK: RawLock = RawLock::new();
/// Closed during a stop. Parked threads sleep on it.
static STATE: AtomicU32 = AtomicU32::new(OPEN);
/// Parked threads, by the low bits of their numbers.
static LISTS: [Link; 128] = [const { Link::new(null_mut()) }; _];
static COUNT: AtomicU32 = AtomicU32::new(0);
/// The count at which the stopping thread wants to be woken.
static AWAITED: AtomicU32 = AtomicU32::new(0);
/// The process whose threads are on the lists. Not every `fork` runs the library's handlers.
static PROCESS: AtomicU32 = AtomicU32::new(0);

fn list_of(thread: ThreadId) -> &'static Link {
    &LISTS[thread.0 as usize % LISTS.len()]
}

/// # Safety
/// While the entries are in use, the gate must be closed or `LISTS_LOCK` held.
unsafe fn entries<'a>(list: &Link) -> impl Iterator<Item = &'a Parked> + Clone + use<'a> {
    // SAFETY: an entry lives until its thread takes it off, with the gate open and `LISTS_LOCK` held.
    let follow = |link: &Link| unsafe { link.load(Acquire).as_ref() };
    core::iter::successors(follow(list), move |entry| follow(&entry.next))
}

/// Keeps the calling thread, which the stop signal has `interrupted`, until no stop is on.
pub fn park(interrupted: &libc::ucontext_t) {
    if Busy::defers_stop() {
        return;
    }
    // A thread that waits for a leak report is recorded as it left the program. Its frames and registers since then hold
    // only the addresses of leaks, and would hide them from another check.
    let mut departure = Context::departure();
    let context =
        departure.take_if(|_| local().is_waiting_away.get()).unwrap_or_else(|| Context::interrupted(interrupted));
    let entry = Parked { context, departure, next: Link::default() };
    if entry.arrive() {
        while STATE.load(Acquire) == CLOSED || !entry.leave() {
            futex::wait(&STATE, CLOSED, None);
        }
    }
}

impl Parked {
    /// Joins the list, unless the stop that sent the signal is over.
    fn arrive(&self) -> bool {
        LISTS_LOCK.acquire();
        let count = (STATE.get() == CLOSED).then(|| {
            let list = list_of(self.context.id);
            self.next.store(list.load(Acquire), Release);
            list.store(core::ptr::from_ref(self).cast_mut(), Release);
            COUNT.fetch_add(1, SeqCst) + 1
        });
        LISTS_LOCK.release();
        if count.is_some_and(|count| count >= AWAITED.load(SeqCst)) {
            futex::wake(&COUNT, 1);
        }
        count.is_some()
    }

    /// Leaves the list, unless another stop has begun.
    fn leave(&self) -> bool {
        LISTS_LOCK.acquire();
        let is_open = STATE.get() == OPEN;
        if is_open {
            let list = list_of(self.context.id);
            // SAFETY: `LISTS_LOCK` is held.
            let mut links = core::iter::once(list).chain(unsafe { entries(list) }.map(|entry| &entry.next));
            let own = links.find(|link| core::ptr::eq(link.load(Acquire), self)).expect("it has arrived");
            own.store(self.next.load(Acquire), Release);
            COUNT.fetch_sub(1, SeqCst);
        }
        LISTS_LOCK.release();
        is_open
    }
}

/// While it exists, threads park and none leaves. There is one at a time, on a busy thread.
pub struct Gate(());

impl Gate {
    /// No other `process` may share this one's memory.
    pub fn begin(process: ThreadId) -> Gate {
        if PROCESS.swap(process.0, SeqCst) != process.0 {
            LISTS.iter().for_each(|list| list.store(null_mut(), Release));
            COUNT.store(0, SeqCst);
            LISTS_LOCK.release();
        }
        set_state(CLOSED);
        Gate(())
    }

    pub fn count(&self) -> u32 {
        COUNT.load(SeqCst)
    }

    /// The context of `thread`, if it is parked.
    pub fn find(&self, thread: ThreadId) -> Option<&Context> {
        // SAFETY: the gate is closed.
        unsafe { entries(list_of(thread)) }.map(|entry| &entry.context).find(|context| context.id == thread)
    }

    /// The parked threads. One that is on a stack of the library's comes twice.
    pub fn contexts(&self) -> impl Iterator<Item = &Context> + Clone {
        // SAFETY: the gate is closed for as long as `self` is borrowed.
        let entries = LISTS.iter().flat_map(|list| unsafe { entries(list) });
        entries.flat_map(|entry| core::iter::once(&entry.context).chain(&entry.departure))
    }

    /// Waits until `count` threads are parked. Returns false if none parked for `limit`.
    pub fn await_count(&self, count: u32, limit: Duration) -> bool {
        AWAITED.store(count, SeqCst);
        loop {
            let parked = self.count();
            if parked >= count {
                return true;
            }
            if !futex::wait(&COUNT, parked, Some(limit)) && self.count() == parked {
                return false;
            }
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // All at once: if threads woke each other, one that gets no processor would hold up the rest.
        if set_state(OPEN) > 0 {
            futex::wake(&STATE, u32::MAX);
        }
    }
}

/// Returns how many threads are parked at that moment.
fn set_state(state: u32) -> u32 {
    LISTS_LOCK.acquire();
    STATE.store(state, Release);
    // Until the stopping thread waits, no arrival need wake it.
    AWAITED.store(u32::MAX, SeqCst);
    let count = COUNT.get();
    LISTS_LOCK.release();
    count
}

/// In the child of a `fork`, forgets the parent's threads, one of which may have held the lock.
pub fn forget() {
    PROCESS.set(0);
    LISTS_LOCK.release();
}
