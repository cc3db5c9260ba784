//! The allocation lock. Here it keeps out only collections: threads allocate without it.
//!
//! A collection holds it throughout, so its holder is never stopped. It nests, because Boehm does not lock before a
//! second thread starts, and clients with one thread rely on that.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use hunkgc::embed::{Address, AtomicAddress, Fork, RawLock, Relaxed, back_off, thread_pointer};

static LOCK: RawLock = RawLock::new();
/// The holder's thread pointer.
static HOLDER: AtomicAddress = AtomicAddress::null();
static DEPTH: AtomicUsize = AtomicUsize::new(0);
/// How many threads have had to wait, and how many of them have got in.
static QUEUED: AtomicUsize = AtomicUsize::new(0);
static ADMITTED: AtomicUsize = AtomicUsize::new(0);
/// The client keeps some thread from running, which may be one of those that wait.
static HAS_DETAINED: AtomicBool = AtomicBool::new(false);

/// Proof that no other thread is collecting.
pub struct Held(());

impl Held {
    /// Says whether any thread is detained now. The others must not wait for one that is.
    pub fn note_detained(&self, is_any: bool) {
        HAS_DETAINED.set(is_any);
        LOCK.wake_all();
    }
}

pub fn has_detained() -> bool {
    HAS_DETAINED.get()
}

pub fn is_mine() -> bool {
    HOLDER.get() == thread_pointer()
}

pub fn hold() -> Held {
    if !is_mine() {
        if !LOCK.try_acquire() {
            QUEUED.fetch_add(1, Ordering::Relaxed);
            LOCK.acquire();
            ADMITTED.fetch_add(1, Ordering::Relaxed);
        }
        HOLDER.set(thread_pointer());
    }
    DEPTH.set(DEPTH.get() + 1);
    Held(())
}

/// Lets the waiting threads go first, so that one which collects in a loop cannot starve them.
pub fn hold_in_turn() -> Held {
    let queued = QUEUED.get();
    (0..).take_while(|_| ADMITTED.get() < queued && !is_mine() && !has_detained()).for_each(back_off);
    hold()
}

impl Drop for Held {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
        if DEPTH.get() == 0 {
            HOLDER.set(Address::NULL);
            LOCK.release();
        }
    }
}

pub fn at_fork(step: Fork) {
    if step == Fork::InChild {
        ADMITTED.set(QUEUED.get());
        HAS_DETAINED.set(false);
    }
    if step == Fork::Before { GC_alloc_lock() } else { GC_alloc_unlock() }
}

#[unsafe(no_mangle)]
extern "C" fn GC_alloc_lock() {
    core::mem::forget(hold());
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_alloc_unlock() {
    if is_mine() {
        drop(Held(()));
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_call_with_alloc_lock(work: extern "C" fn(Address) -> Address, argument: Address) -> Address {
    let _held = hold();
    work(argument)
}
