//! The client's variables, with their getters and setters.
//!
//! A program may assign to an exported variable, perhaps to its own copy of it, so each is read whenever it is used.

use core::cell::UnsafeCell;
use core::ffi::{c_char, c_int, c_uint, c_ulong};
use core::sync::atomic::AtomicUsize;

use hunkgc::embed::{Address, memory};

use crate::Word;

/// A value of at most one word, which the client may read and write with no lock.
#[repr(transparent)]
pub struct Variable<T>(UnsafeCell<T>);

// SAFETY: it is only ever loaded and stored whole, which the processor does in one step.
unsafe impl<T> Sync for Variable<T> {}

impl<T: Copy> Variable<T> {
    pub const fn new(value: T) -> Variable<T> {
        const { assert!(size_of::<T>() <= size_of::<Word>()) };
        Variable(UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: the cell always holds a value.
        unsafe { self.0.get().read_volatile() }
    }

    pub fn set(&self, value: T) {
        // SAFETY: no reference to the value exists.
        unsafe { self.0.get().write_volatile(value) }
    }
}

impl Variable<Word> {
    pub fn as_atomic(&self) -> &AtomicUsize {
        // SAFETY: the cell is an aligned word, and no plain reference to it exists.
        unsafe { AtomicUsize::from_ptr(self.0.get()) }
    }
}

/// Declares variables, each with a getter and a setter.
macro_rules! settings {
    ($($(#[$attribute:meta])* $name:ident: $type:ty = $value:expr, $get:ident, $set:ident;)*) => {$(
        $(#[$attribute])*
        pub static $name: $crate::base::settings::Variable<$type> = $crate::base::settings::Variable::new($value);

        #[unsafe(no_mangle)]
        extern "C" fn $get() -> $type {
            $name.get()
        }

        #[unsafe(no_mangle)]
        extern "C" fn $set(value: $type) {
            $name.set(value)
        }
    )*};
}
pub(crate) use settings;

/// A function of the client's, or none.
pub type Hook = Option<extern "C" fn()>;
pub type OutOfMemory = Option<extern "C" fn(usize) -> Address>;
pub type ShouldStop = Option<extern "C" fn() -> c_int>;
pub type Text = *const c_char;

extern "C" fn give_null(_: usize) -> Address {
    Address::NULL
}

extern "C" fn never_stop() -> c_int {
    0
}

/// Clients call the procedure that they replace. Threads, which Boehm's pushes, are roots here in any case.
extern "C" fn push_nothing() {}

settings! {
    #[unsafe(no_mangle)] GC_oom_fn: OutOfMemory = Some(give_null), GC_get_oom_fn, GC_set_oom_fn;
    #[unsafe(no_mangle)] GC_push_other_roots: Hook = Some(push_nothing), GC_get_push_other_roots, GC_set_push_other_roots;
    #[unsafe(no_mangle)] GC_finalizer_notifier: Hook = None, GC_get_finalizer_notifier, GC_set_finalizer_notifier;
    #[unsafe(no_mangle)] GC_on_heap_resize: Option<extern "C" fn(usize)> = None, GC_get_on_heap_resize, GC_set_on_heap_resize;
    #[unsafe(no_mangle)] GC_finalize_on_demand: c_int = 0, GC_get_finalize_on_demand, GC_set_finalize_on_demand;
    #[unsafe(no_mangle)] GC_java_finalization: c_int = 1, GC_get_java_finalization, GC_set_java_finalization;
    #[unsafe(no_mangle)] GC_no_dls: c_int = 0, GC_get_no_dls, GC_set_no_dls;
    #[unsafe(no_mangle)] GC_dont_expand: c_int = 0, GC_get_dont_expand, GC_set_dont_expand;
    #[unsafe(no_mangle)] GC_free_space_divisor: Word = 3, GC_get_free_space_divisor, GC_set_free_space_divisor;
    #[unsafe(no_mangle)] GC_max_retries: Word = 0, GC_get_max_retries, GC_set_max_retries;
    #[unsafe(no_mangle)] GC_non_gc_bytes: Word = 0, GC_get_non_gc_bytes, GC_set_non_gc_bytes;
    #[unsafe(no_mangle)] GC_dont_precollect: c_int = 0, GC_get_dont_precollect, GC_set_dont_precollect;
    #[unsafe(no_mangle)] GC_find_leak: c_int = 0, GC_get_find_leak, GC_set_find_leak;
    #[unsafe(no_mangle)] GC_time_limit: c_ulong = 999_999, GC_get_time_limit, GC_set_time_limit;
    ON_READY: Option<extern "C" fn(Address)> = None, GC_get_await_finalize_proc, GC_set_await_finalize_proc;
    ON_START: Hook = None, GC_get_start_callback, GC_set_start_callback;
    ON_EVENT: Option<extern "C" fn(c_uint)> = None, GC_get_on_collection_event, GC_set_on_collection_event;
    SHOULD_STOP: ShouldStop = Some(never_stop), GC_get_stop_func, GC_set_stop_func;
    LEAST_BUDGET: usize = 1, GC_get_min_bytes_allocd, GC_set_min_bytes_allocd;
    ONLY_WHEN_ASKED: c_int = 0, GC_get_disable_automatic_collection, GC_set_disable_automatic_collection;
    ALWAYS_UNMAP: c_int = 0, GC_get_force_unmap_on_gcollect, GC_set_force_unmap_on_gcollect;
}

// Hints, which are only remembered. Threads are stopped with a signal that no program can name.
settings! {
    #[unsafe(no_mangle)] GC_full_freq: c_int = 19, GC_get_full_freq, GC_set_full_freq;
    RATE: c_int = 10, GC_get_rate, GC_set_rate;
    PRIOR_ATTEMPTS: c_int = 1, GC_get_max_prior_attempts, GC_set_max_prior_attempts;
    MANUAL_DIRTY_BITS: c_int = 0, GC_get_manual_vdb_allowed, GC_set_manual_vdb_allowed;
    BYTES_PER_FINALIZER: Word = 10_000, GC_get_allocd_bytes_per_finalizer, GC_set_allocd_bytes_per_finalizer;
    SUSPEND_SIGNAL: c_int = libc::SIGPWR, GC_get_suspend_signal, GC_set_suspend_signal;
    RESTART_SIGNAL: c_int = libc::SIGXCPU, GC_get_thr_restart_signal, GC_set_thr_restart_signal;
}

#[unsafe(no_mangle)]
static GC_use_entire_heap: Variable<c_int> = Variable::new(0);
#[unsafe(no_mangle)]
pub static GC_dont_gc: Variable<c_int> = Variable::new(0);
#[unsafe(no_mangle)]
pub static GC_gc_no: Variable<Word> = Variable::new(0);
#[unsafe(no_mangle)]
pub static GC_parallel: Variable<c_int> = Variable::new(0);
#[unsafe(no_mangle)]
pub static GC_stackbottom: Variable<Address> = Variable::new(Address::NULL);
#[unsafe(no_mangle)]
pub static GC_least_plausible_heap_addr: Variable<Word> = Variable::new(Word::MAX);
#[unsafe(no_mangle)]
pub static GC_greatest_plausible_heap_addr: Variable<Word> = Variable::new(0);
#[unsafe(no_mangle)]
pub static GC_all_interior_pointers: Variable<c_int> = Variable::new(1);

/// What each block gets beyond its size, so that a pointer to its end is inside it. It follows
/// `GC_all_interior_pointers` from start-up on, and spares the fast path a load.
pub static EXTRA_BYTES: Variable<usize> = Variable::new(1);

#[unsafe(no_mangle)]
pub extern "C" fn GC_set_all_interior_pointers(on: c_int) {
    GC_all_interior_pointers.set((on != 0).into());
    EXTRA_BYTES.set((on != 0).into());
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_all_interior_pointers() -> c_int {
    GC_all_interior_pointers.get()
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_pages_executable(on: c_int) {
    memory::set_pages_executable(on != 0);
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_pages_executable() -> c_int {
    memory::are_pages_executable().into()
}

/// `struct GC_timeval_s`.
#[repr(C)]
struct Time {
    milliseconds: c_ulong,
    nanoseconds: c_ulong,
}

/// The fraction of `GC_time_limit`.
pub static TIME_LIMIT_NS: Variable<c_ulong> = Variable::new(0);

#[unsafe(no_mangle)]
extern "C" fn GC_set_time_limit_tv(limit: Time) {
    GC_time_limit.set(limit.milliseconds);
    TIME_LIMIT_NS.set(limit.nanoseconds);
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_time_limit_tv() -> Time {
    Time { milliseconds: GC_time_limit.get(), nanoseconds: TIME_LIMIT_NS.get() }
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_gc_no() -> Word {
    GC_gc_no.get()
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_parallel() -> c_int {
    GC_parallel.get()
}

/// The version of the interface: 8.2.2.
#[unsafe(no_mangle)]
extern "C" fn GC_get_version() -> c_uint {
    8 << 16 | 2 << 8 | 2
}
