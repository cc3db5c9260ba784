//! The gate at which stopped threads wait, and the list of those that do.
//!
//! A thread joins the list only while the gate holds it, and takes itself off only while it does not. So nobody leaves
//! during a stop, and a thread that got no processor between two stops needs no second signal. The gate can also hold
//! just one thread, the *straggler*, while the others run and give up whatever it is waiting for.
//!
//! `tests/models.rs` runs this file under loom.

use core::ptr::null_mut;
use core::time::Duration;

use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::atomic::{AtomicPtr, AtomicU32};
use super::{RawLock, futex};

/// Values of the state. Any other is the number of the one thread that is held.
const OPEN: u32 = 0;
const CLOSED: u32 = u32::MAX;

/// A waiting thread's entry, on its own stack.
struct Entry<T> {
    thread: u32,
    value: T,
    next: AtomicPtr<Entry<T>>,
}

/// Zero bytes are an open gate.
pub struct Gate<T, const LISTS: usize> {
    /// Held to change the lists or the state.
    lock: RawLock,
    /// Waiting threads sleep on it.
    state: AtomicU32,
    /// The entries, by the low bits of their threads' numbers.
    lists: [AtomicPtr<Entry<T>>; LISTS],
    count: AtomicU32,
    /// The count at which the stopping thread wants to be woken.
    awaited: AtomicU32,
    /// The straggler, until it comes to the gate; or 0.
    straggler: AtomicU32,
}

impl<T, const LISTS: usize> Default for Gate<T, LISTS> {
    fn default() -> Self {
        let (lock, state, count, awaited, straggler) = Default::default();
        Gate { lock, state, lists: core::array::from_fn(|_| AtomicPtr::new(null_mut())), count, awaited, straggler }
    }
}

fn holds(state: u32, thread: u32) -> bool {
    state == CLOSED || state == thread
}

/// # Safety
/// While the entries are in use, the gate must be closed or its lock held.
unsafe fn entries<'a, T: 'a>(list: &AtomicPtr<Entry<T>>) -> impl Iterator<Item = &'a Entry<T>> + Clone + use<'a, T> {
    // SAFETY: an entry lives until its thread takes it off, under the lock and while the gate is not closed.
    let follow = |link: &AtomicPtr<Entry<T>>| unsafe { link.load(Acquire).as_ref() };
    core::iter::successors(follow(list), move |entry| follow(&entry.next))
}

impl<T, const LISTS: usize> Gate<T, LISTS> {
    fn list_of(&self, thread: u32) -> &AtomicPtr<Entry<T>> {
        &self.lists[thread as usize % LISTS]
    }

    fn locked<R>(&self, work: impl FnOnce() -> R) -> R {
        self.lock.acquire();
        let result = work();
        self.lock.release();
        result
    }

    /// Keeps the calling `thread` for as long as the gate holds it, with `value` on the list.
    pub fn pass(&self, thread: u32, value: T) {
        let entry = Entry { thread, value, next: AtomicPtr::new(null_mut()) };
        if self.arrive(&entry) {
            loop {
                match self.state.load(Acquire) {
                    state if holds(state, thread) => _ = futex::wait(&self.state, state, None),
                    _ if self.leave(&entry) => return,
                    _ => {}
                }
            }
        }
    }

    /// Joins the list, unless the stop that sent the signal is over.
    fn arrive(&self, entry: &Entry<T>) -> bool {
        let (was_straggler, count) = self.locked(|| {
            let count = holds(self.state.load(Relaxed), entry.thread).then(|| {
                let list = self.list_of(entry.thread);
                entry.next.store(list.load(Relaxed), Relaxed);
                list.store(core::ptr::from_ref(entry).cast_mut(), Release);
                self.count.fetch_add(1, SeqCst) + 1
            });
            (self.straggler.compare_exchange(entry.thread, 0, Release, Relaxed).is_ok(), count)
        });
        if was_straggler {
            futex::wake(&self.straggler, 1);
        }
        if count.is_some_and(|count| count >= self.awaited.load(SeqCst)) {
            futex::wake(&self.count, 1);
        }
        count.is_some()
    }

    /// Leaves the list, unless another stop has begun.
    fn leave(&self, entry: &Entry<T>) -> bool {
        self.locked(|| {
            let may_leave = !holds(self.state.load(Relaxed), entry.thread);
            if may_leave {
                let list = self.list_of(entry.thread);
                // SAFETY: the lock is held.
                let mut links = core::iter::once(list).chain(unsafe { entries(list) }.map(|entry| &entry.next));
                let own = links.find(|link| core::ptr::eq(link.load(Relaxed), entry)).expect("it has arrived");
                own.store(entry.next.load(Relaxed), Release);
                self.count.fetch_sub(1, SeqCst);
            }
            may_leave
        })
    }

    fn set_state(&self, state: u32) {
        let count = self.locked(|| {
            self.state.store(state, Release);
            // Until the stopping thread waits, no arrival need wake it.
            self.awaited.store(u32::MAX, SeqCst);
            self.count()
        });
        // All at once: if threads woke each other, one that gets no processor would hold up the rest.
        if count > 0 && state != CLOSED {
            futex::wake(&self.state, u32::MAX);
        }
    }

    pub fn close(&self) {
        self.set_state(CLOSED);
    }

    /// # Safety
    /// Nothing that [`Gate::find`] or [`Gate::values`] gave may be in use.
    pub unsafe fn open(&self) {
        self.set_state(OPEN);
    }

    /// Opens the gate for all but the `straggler`, which it goes on waiting for.
    ///
    /// # Safety
    /// As for [`Gate::open`].
    pub unsafe fn hold_only(&self, straggler: u32) {
        // SAFETY: the lock is held.
        let has_come = || unsafe { self.find(straggler) }.is_some();
        self.locked(|| self.straggler.store(if has_come() { 0 } else { straggler }, Relaxed));
        self.set_state(straggler);
    }

    /// The straggler, if it has yet to come to the gate.
    pub fn straggler(&self) -> Option<u32> {
        Some(self.straggler.load(Acquire)).filter(|&thread| thread != 0)
    }

    /// Waits for the straggler for at most `limit`.
    pub fn await_straggler(&self, limit: Duration) {
        self.straggler().inspect(|&thread| _ = futex::wait(&self.straggler, thread, Some(limit)));
    }

    pub fn forget_straggler(&self) {
        self.straggler.store(0, Relaxed);
    }

    /// How many threads are on the list.
    pub fn count(&self) -> u32 {
        self.count.load(SeqCst)
    }

    /// Waits until `count` threads are on the list. Returns false if none came for `limit`.
    pub fn await_count(&self, count: u32, limit: Duration) -> bool {
        self.awaited.store(count, SeqCst);
        loop {
            let waiting = self.count();
            if waiting >= count {
                return true;
            }
            if !futex::wait(&self.count, waiting, Some(limit)) && self.count() == waiting {
                return false;
            }
        }
    }

    /// What `thread` has left on the list.
    ///
    /// # Safety
    /// While the answer is in use, the gate must be closed or its lock held.
    pub unsafe fn find(&self, thread: u32) -> Option<&T> {
        // SAFETY: the caller keeps the entries on the list.
        unsafe { entries(self.list_of(thread)) }.find(|entry| entry.thread == thread).map(|entry| &entry.value)
    }

    /// # Safety
    /// As for [`Gate::find`].
    pub unsafe fn values(&self) -> impl Iterator<Item = &T> + Clone {
        // SAFETY: the caller keeps the entries on the list.
        self.lists.iter().flat_map(|list| unsafe { entries(list) }).map(|entry| &entry.value)
    }

    /// Empties the gate in the child of a `fork`. One of the parent's threads may have held the lock.
    pub fn reset(&self) {
        self.lists.iter().for_each(|list| list.store(null_mut(), Release));
        [&self.count, &self.straggler].iter().for_each(|field| field.store(0, SeqCst));
        self.lock.release();
    }
}
