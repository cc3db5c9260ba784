//! Locks that need no memory and are valid as zero bytes.
//!
//! A thread that holds or awaits a [`Lock`] is never stopped, so a collector finds every one of them free.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, compiler_fence};

use super::thread::Busy;
use crate::os::kernel::futex;
use crate::os::kernel::signal::Blocked;
use crate::os::libc::threads::Fork;

const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;
/// Trades processor time against a sleep; most locks here are held for well under a microsecond.
const SPINS: u32 = 100;

/// A mutex whose holder can be stopped.
#[derive(Default)]
pub struct RawLock(AtomicU32);

impl RawLock {
    pub const fn new() -> RawLock {
        RawLock(AtomicU32::new(FREE))
    }

    #[inline]
    pub fn try_acquire(&self) -> bool {
        self.0.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok()
    }

    #[inline]
    pub fn acquire(&self) {
        if !self.try_acquire() {
            self.contend();
        }
    }

    #[cold]
    fn contend(&self) {
        for _ in 0..SPINS {
            core::hint::spin_loop();
            if self.0.load(Relaxed) == FREE && self.try_acquire() {
                return;
            }
        }
        while self.0.swap(CONTENDED, Acquire) != FREE {
            futex::wait(&self.0, CONTENDED, None);
        }
    }

    #[inline]
    pub fn release(&self) {
        if self.0.swap(FREE, Release) == CONTENDED {
            futex::wake(&self.0, 1);
        }
    }

    /// Makes every waiter try again. One that was woken, and then kept from running, would leave the others asleep.
    pub fn wake_all(&self) {
        futex::wake(&self.0, u32::MAX);
    }
}

/// A mutex around a value.
#[derive(Default)]
pub struct Lock<T> {
    raw: RawLock,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, and one guard exists at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

/// Access to a locked value.
pub struct Guard<'a, T> {
    lock: &'a Lock<T>,
    is_shared: bool,
    _busy: Busy,
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Lock<T> {
        Lock { raw: RawLock::new(), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        // SAFETY: the lock is taken.
        unsafe { self.lock_if(true) }
    }

    /// Competes for the lock only if the value `is_shared`, which saves two atomic updates. Either way the thread is busy, and
    /// the child of another thread's `fork` finds the lock held.
    ///
    /// # Safety
    /// If it is not, no other thread may use the value while the guard exists.
    #[inline(always)]
    pub unsafe fn lock_if(&self, is_shared: bool) -> Guard<'_, T> {
        let _busy = Busy::enter();
        if is_shared {
            self.raw.acquire();
        } else {
            self.raw.0.store(HELD, Relaxed);
            compiler_fence(SeqCst);
        }
        Guard { lock: self, is_shared, _busy }
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        let _busy = Busy::enter();
        self.raw.try_acquire().then(|| Guard { lock: self, is_shared: true, _busy })
    }

    pub const fn value_address(&self) -> *const T {
        self.value.get()
    }

    /// The value, without the lock.
    ///
    /// # Safety
    /// Nothing else may use the value meanwhile, as when the world is stopped.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn unlocked(&self) -> &mut T {
        // SAFETY: the caller vouches for being alone.
        unsafe { &mut *self.value.get() }
    }

    /// Takes the lock before a `fork`, or gives it up afterwards.
    pub fn at_fork(&self, step: Fork) {
        if step == Fork::Before {
            core::mem::forget(self.lock());
        } else {
            self.raw.release();
            Busy::leave();
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;
    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock, or the caller of `lock_if` has ruled out other threads.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock, or the caller of `lock_if` has ruled out other threads.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.is_shared { self.lock.raw.release() } else { self.lock.raw.0.store(FREE, Release) }
    }
}

/// A first-come, first-served lock for long work. Its waiters can be stopped.
#[derive(Default)]
pub struct TicketLock {
    next: AtomicU32,
    serving: AtomicU32,
}

/// The right to do the work that a [`TicketLock`] guards. No signal handler runs meanwhile, since it might ask for a turn.
pub struct Ticket<'a> {
    lock: &'a TicketLock,
    _blocked: Blocked,
}

impl TicketLock {
    pub const fn new() -> TicketLock {
        TicketLock { next: AtomicU32::new(0), serving: AtomicU32::new(0) }
    }

    pub fn enter(&self) -> Ticket<'_> {
        let _blocked = Blocked::program_signals();
        self.queue();
        Ticket { lock: self, _blocked }
    }

    /// Enters if nobody is inside. Otherwise waits for the current turn to end, and stays outside.
    pub fn enter_or_wait(&self) -> Option<Ticket<'_>> {
        let (_blocked, serving) = (Blocked::program_signals(), self.serving.load(SeqCst));
        if self.next.compare_exchange(serving, serving.wrapping_add(1), SeqCst, SeqCst).is_ok() {
            return Some(Ticket { lock: self, _blocked });
        }
        while self.serving.load(SeqCst) == serving {
            futex::wait(&self.serving, serving, None);
        }
        None
    }

    fn queue(&self) {
        let ticket = self.next.fetch_add(1, SeqCst);
        while let serving = self.serving.load(SeqCst)
            && serving != ticket
        {
            futex::wait(&self.serving, serving, None);
        }
    }

    fn leave(&self) {
        self.serving.fetch_add(1, SeqCst);
        futex::wake(&self.serving, u32::MAX);
    }

    /// Takes a turn before a `fork`, or ends it afterwards.
    pub fn at_fork(&self, step: Fork) {
        match step {
            Fork::Before => self.queue(),
            Fork::InParent => self.leave(),
            Fork::InChild => self.serving.store(self.next.load(SeqCst), SeqCst),
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.lock.leave();
    }
}
