//! The library's thread-local storage.
//!
//! It is declared in assembly with the initial-exec model, because `thread_local!` in a shared library calls
//! `__tls_get_addr`. It stays tiny, because `dlopen` has little static storage to give.

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering, compiler_fence};

use super::options;
use crate::base::address::{Address, AtomicAddress};
use crate::base::relaxed::Relaxed;
use crate::os::arch;
use crate::os::kernel::signal;

/// Zero bytes that stand in for the cache of a thread that has none, so that fast paths need no test. They are viewed
/// as cells, but lie in read-only memory, which is no root: every fast path fails on them before it writes.
#[repr(C, align(128))]
pub struct Blank(UnsafeCell<[u8; 19 << 10]>);

unsafe extern "C" {
    static hunkgc_blank: Blank;
}

#[inline(always)]
pub fn blank() -> Address {
    Address::of(&raw const hunkgc_blank)
}

/// The cache that a thread's fast paths use: its own, or [`blank`] to send every call down the slow path.
#[repr(C)]
pub struct FastCache {
    /// While allocations are sampled this one is always blank, so that each is counted.
    pub for_allocating: AtomicAddress,
    pub for_all_else: AtomicAddress,
}

impl FastCache {
    #[inline(always)]
    pub fn set(&self, cache: Address) {
        self.for_allocating.set(unless_sampling(cache));
        self.for_all_else.set(cache);
    }
}

/// What to allocate from in place of `cache`.
#[inline(always)]
pub fn unless_sampling(cache: Address) -> Address {
    if options::sample_rate() == 0 { cache } else { blank() }
}

/// One thread's variables. They are atomics because signal handlers read them.
#[repr(C)]
pub struct Local {
    pub fast_cache: FastCache,
    /// The thread's cache, or 0.
    pub cache: AtomicAddress,
    /// While the library runs on a stack of its own, the address of the thread's context as it left the program's.
    pub(super) departure: AtomicAddress,
    /// On that stack, the thread only waits, and no signal handler can run.
    pub(super) is_waiting_away: AtomicBool,

    /// The stack that the program has said the thread is on: its start, inverted so that it keeps no block, and its size.
    pub named_stack: [AtomicUsize; 2],
    /// Or the address of a variable in which the program keeps that stack's end.
    pub stack_end_variable: AtomicAddress,
    /// While a finalizer runs, or after one has left by a jump: the address of a word in its caller's frame.
    pub finalizer_frame: AtomicAddress,
    /// How often that has been impossible to tell apart.
    pub finalizer_doubts: AtomicU32,
    /// A heap's listener is running.
    pub is_in_listener: AtomicBool,
    /// The thread is in a trace of some heap, so a call of the program's comes from a callback.
    pub is_marking: AtomicBool,
    /// How deep the thread is in `gc_inhibit`.
    pub inhibitions: AtomicU32,
    /// How many walks and audits of the process heap it is in.
    pub internal_inhibitions: AtomicU32,
    /// Within `gc_inhibit`, an allocation has found a collection due.
    pub has_missed_collection: AtomicBool,
    /// The bytes of other threads' blocks that it may free before it looks for pages that have become empty.
    pub until_reclaim: AtomicU32,
    busy: AtomicU32,
    /// How deep the thread is in the library, if that shares Rust's allocator with a program.
    pub(super) inside: AtomicU32,
    stop_wanted: AtomicBool,
    /// The thread has begun to run its destructors.
    pub ending: AtomicBool,
    pub(super) draws_on_reserve: AtomicBool,
    /// What the thread allocates is for the library, and not for the program.
    pub is_unrecorded: AtomicBool,
    /// How deep the thread is in `__lsan_disable`.
    pub leaks_disabled: AtomicU32,
    /// The bytes until the next sample, and the rate with which they were drawn.
    pub until_sample: AtomicUsize,
    pub sample_rate: AtomicUsize,
    /// How many layers hold their locks for a `fork`.
    pub(super) fork_depth: AtomicU32,
    pub(super) mask_before_fork: AtomicU64,
}

impl Local {
    /// For the `hunkgc` command, which looks from outside.
    pub const BUSY_OFFSET: usize = core::mem::offset_of!(Local, busy);

    pub fn is_busy(&self) -> bool {
        self.busy.get() != 0
    }
}

core::arch::global_asm!(
    ".pushsection .rodata.hunkgc_blank, \"a\", %progbits",
    ".balign {alignment}",
    ".globl hunkgc_blank",
    ".hidden hunkgc_blank",
    "hunkgc_blank:",
    ".zero {size}",
    ".popsection",
    ".pushsection .tdata, \"awT\", %progbits",
    ".balign 8",
    ".globl hunkgc_local",
    ".hidden hunkgc_local",
    ".type hunkgc_local, %tls_object",
    "hunkgc_local:",
// The name by which `hunkgc_inline.h` reads the first word.
".globl gc_inline_state",
".type gc_inline_state, %tls_object",
".size gc_inline_state, 8",
"gc_inline_state:",
    ".quad hunkgc_blank",
    ".globl hunkgc_second_local",
    ".hidden hunkgc_second_local",
    ".type hunkgc_second_local, %tls_object",
    "hunkgc_second_local:",
    ".quad hunkgc_blank",
    ".zero {rest}",
    ".popsection",
    alignment = const align_of::<Blank>(),
    size = const size_of::<Blank>(),
    rest = const size_of::<Local>() - size_of::<FastCache>(),
);

/// The calling thread's variables.
#[inline(always)]
pub fn local() -> &'static Local {
    // SAFETY: the assembly above reserves and initialises a `Local`, which lives as long as the thread.
    unsafe { &*arch::thread_pointer().wrapping_offset(arch::local_offset() as isize).as_ptr() }
}

/// The variables of the thread with this thread pointer, if they can be read. It must not end while they are in use.
pub fn local_of(thread_pointer: Address) -> Option<core::ptr::NonNull<Local>> {
    crate::os::kernel::probe::try_view(thread_pointer.non_null()?.wrapping_offset(arch::local_offset() as isize))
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
        debug_assert!(self.0.is_busy());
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
