//! The library's thread-local storage.
//!
//! It is declared in assembly with the initial-exec model, because `thread_local!` in a shared library calls
//! `__tls_get_addr`. It stays tiny, because `dlopen` has little static storage to give.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering, compiler_fence};

use super::relaxed::Relaxed;
use super::{arch, signal};

/// Zero bytes that stand in for the cache of a thread that has none, so that fast paths need no test.
#[repr(C, align(128))]
pub struct Blank([u8; 17 << 10]);
pub static BLANK: Blank = Blank([0; _]);

/// One thread's variables. They are atomics because signal handlers read them.
#[repr(C)]
pub struct Local {
    /// The cache that fast paths use: `cache`, or [`BLANK`] to send every call down the slow path.
    pub fast_cache: AtomicUsize,
    /// The thread's cache, or 0.
    pub cache: AtomicUsize,
    /// While the library runs on a stack of its own, the address of the thread's context as it left the program's.
    pub(super) departure: AtomicUsize,
    /// On that stack, the thread only waits, and no signal handler can run.
    pub(super) is_waiting_away: AtomicBool,
    /// The address of a table of pages that are known to be readable, or 0.
    pub(super) known_pages: AtomicUsize,
    busy: AtomicU32,
    stop_wanted: AtomicBool,
    /// The thread has begun to run its destructors.
    pub ending: AtomicBool,
    pub in_finalizer: AtomicBool,
    pub(super) draws_on_reserve: AtomicBool,
    /// How deep the thread is in `__lsan_disable`.
    pub leaks_disabled: AtomicU32,
    /// For sampling stacks: bytes until the next burst, the allocations left in this one, and the size that it is for.
    pub sampling: [AtomicU32; 3],
    /// How many layers hold their locks for a `fork`.
    pub(super) fork_depth: AtomicU32,
    pub(super) mask_before_fork: AtomicU64,
}

impl Local {
    pub fn is_busy(&self) -> bool {
        self.busy.get() != 0
    }
}

core::arch::global_asm!(
    ".pushsection .tdata, \"awT\", %progbits",
    ".balign 8",
    ".globl hunkgc_local",
    ".hidden hunkgc_local",
    ".type hunkgc_local, %tls_object",
    "hunkgc_local:",
    ".quad {blank}",
    ".zero {rest}",
    ".popsection",
    blank = sym BLANK,
    rest = const size_of::<Local>() - 8,
);

/// The calling thread's variables.
#[inline(always)]
pub fn local() -> &'static Local {
    // SAFETY: the assembly above reserves and initialises a `Local`, which lives as long as the thread.
    unsafe { &*(arch::thread_pointer().wrapping_add(arch::local_offset()) as *const Local) }
}

/// While one exists, the thread cannot be stopped: a request to stop takes effect when the last one ends.
pub struct Busy(&'static Local);

impl Busy {
    #[inline(always)]
    pub fn enter() -> Busy {
        let local = local();
        local.busy.set(local.busy.get() + 1);
        compiler_fence(Ordering::SeqCst);
        Busy(local)
    }

    /// Ends a `Busy` that was forgotten.
    pub fn leave() {
        drop(Busy(local()));
    }

    /// Whether the calling thread is busy.
    pub fn now() -> bool {
        local().is_busy()
    }

    /// Called by the stop signal's handler. Returns whether the stop has to wait.
    pub(super) fn defers_stop() -> bool {
        local().stop_wanted.set(Busy::now());
        Busy::now()
    }
}

impl Drop for Busy {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(Ordering::SeqCst);
        let depth = self.0.busy.get() - 1;
        self.0.busy.set(depth);
        compiler_fence(Ordering::SeqCst);
        if self.0.stop_wanted.get() && depth == 0 {
            stop_now();
        }
    }
}

#[cold]
#[inline(never)]
fn stop_now() {
    local().stop_wanted.set(false);
    signal::send_to_self();
}
