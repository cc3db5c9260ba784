//! What musl knows of the process, from release 1.2.2.
//!
//! musl describes none of its structures, so the layouts here are those of its source. That of a thread's descriptor is
//! checked before it is used.

use core::ffi::{CStr, c_int, c_void};

use super::threads::{Fork, ForkHandler};
use crate::base::WORD;
use crate::base::address::{Address, AtomicAddress, Span};
use crate::base::relaxed::Relaxed;
use crate::os::arch::weak_symbol;
use crate::os::elf::Symbols;
use crate::os::kernel::{auxiliary, memory};
use descriptors::{Fields, ThreadLayout};

pub mod descriptors;
pub mod exit;
pub mod joinable;
pub mod streams;

/// The signal that cancels a thread. A program cannot name it, but a thread that has been cancelled keeps it blocked.
pub const STOP_SIGNAL: usize = 33;
/// The signal that makes every thread change its user ID, which reaches such a thread too. It is the second choice because
/// musl discards it after each use. Its handler there waits until every thread has taken it.
pub const SPARE_STOP_SIGNAL: Option<usize> = Some(34);
/// Whether `clone` lets the kernel clear a word when the child ends. Recent releases refuse.
pub const CLONE_CLEARS_ID: bool = false;
/// In the loader's record of an object, the number of its headers is so many words after their address.
pub const HEADER_COUNT_AT: usize = 1;
/// Whether its code has unwinding tables.
pub const HAS_UNWIND_TABLES: bool = false;
/// What is allocated for the destructor of a thread-local variable: with musl, a list of Rust's.
pub const DESTRUCTOR_RECORD: usize = 64;

/// Whether a key is left. Rust needs one to run such destructors, and aborts without it.
pub fn has_key_for_destructors() -> bool {
    let mut key = 0;
    // SAFETY: the key is deleted unused.
    unsafe { libc::pthread_key_create(&mut key, None) == 0 && libc::pthread_key_delete(key) == 0 }
}

/// Learns what can be learnt safely only while the library is being loaded.
pub fn prepare() {
    first_stack_arguments();
    descriptors::find_ring_lock();
    // The compiler's unwinder names this weakly, which would not bring it into a static link.
    core::hint::black_box(libc::pthread_once as *const ());
    if ThreadLayout::get().is_some() {
        joinable::note(Fields::own_address());
    }
}

/// Whether the process has a loader. One that was run as the program leaves no trace of that in the auxiliary vector.
pub fn is_dynamic() -> bool {
    !debugger_interface().is_null()
}

/// Whether `object` is musl, which is also the loader. Its name differs between distributions.
pub fn is_libc(object: &Symbols) -> bool {
    object.find("_dl_debug_state").is_some()
}

/// Whether the caller is the process's first thread, and musl has no other.
#[inline]
pub fn is_single_threaded() -> bool {
    is_last_thread() && Fields::own_is_first()
}

/// Whether the calling thread is the only one that musl has started and that has not ended.
#[inline]
pub fn is_last_thread() -> bool {
    Fields::own_next() == Fields::own_address()
}

/// The arguments, the environment's array and the auxiliary vector.
pub fn first_stack_arguments() -> Span {
    static START: AtomicAddress = AtomicAddress::null();
    let top = auxiliary::first_stack_top();
    if START.get().is_null() {
        START.set(argument_count_below(top).unwrap_or(top));
    }
    Span::new(START.get(), top)
}

/// Finds the word that the process's stack began with. `environ` is no guide, since a constructor may have changed it.
#[cold]
fn argument_count_below(top: Address) -> Option<Address> {
    /// The keys of the auxiliary vector and the count of arguments are less, and the address of any string is more.
    const SMALL: core::ops::Range<usize> = 1..1 << 22;
    let downwards = |from: Address, step| (1..).map(move |count| from - count * step);
    // SAFETY: each search ends at a word that the kernel has put on the first stack, and reads none below it.
    let word = |at: Address| unsafe { at.read::<usize>() };
    let is_entry_of_top = |&at: &Address| word(at) == libc::AT_RANDOM as usize && word(at + WORD) == top.get();
    let entry = downwards(top.align_down(WORD) - WORD, WORD).find(is_entry_of_top)?;
    let before_vector = downwards(entry, 2 * WORD).find(|&at| !SMALL.contains(&word(at)))?;
    downwards(before_vector, WORD).find(|&at| SMALL.contains(&word(at)))
}

/// There is only one namespace.
pub fn loader_namespaces() -> Span {
    Span::EMPTY
}

/// A writable segment, with the rest of its pages, which the loader gives to musl's internal allocator.
pub fn with_slack(segment: Span) -> Span {
    let page = if is_dynamic() { memory::system_page() } else { 1 };
    Span::new(segment.start.align_down(page), segment.end.align_up(page))
}

/// musl has no `makecontext`.
#[inline(always)]
pub fn ends_coroutine() -> impl Fn(Address) -> bool + Copy {
    |_| false
}

/// The loader's list of objects, as debuggers read it.
pub fn debugger_interface() -> Address {
    // SAFETY: the symbol, if present, is a pointer.
    weak_symbol!("_dl_debug_addr").non_null().map_or(Address::NULL, |pointer| unsafe { pointer.read() })
}

/// Keeps `fflush(NULL)` from running across a `fork`: see [`streams::flush`].
pub fn streams_at_fork(step: Fork) {
    if step == Fork::Before { streams::close_gate() } else { streams::open_gate() }
}

/// The function that the program would get for `name` if this library did not wrap it. A static program has no loader to
/// ask, and gets the one that is `linked`.
fn unwrapped(found: &AtomicAddress, name: &CStr, linked: Address) -> Address {
    if found.get().is_null() {
        // SAFETY: the name is a string.
        let ask = |scope| Address::of(unsafe { libc::dlsym(scope, name.as_ptr()) });
        // If musl comes earlier in the search order, only this library's own calls get here, and musl is not next.
        let asked = || ask(libc::RTLD_NEXT).non_null().unwrap_or_else(|| ask(libc::RTLD_DEFAULT));
        found.set(if is_dynamic() { asked() } else { linked });
    }
    found.get()
}

/// Calls musl's `pthread_atfork`, which the shared library wraps.
///
/// # Safety
/// The handlers must stay loaded.
pub unsafe fn register_atfork([before, parent, child]: [ForkHandler; 3], _: *mut c_void) -> c_int {
    type Register = unsafe extern "C" fn(ForkHandler, ForkHandler, ForkHandler) -> c_int;
    static FOUND: AtomicAddress = AtomicAddress::null();
    let real = unwrapped(&FOUND, c"pthread_atfork", Address::of(libc::pthread_atfork as *const ()));
    // SAFETY: this is the function's type.
    unsafe { core::mem::transmute::<Address, Register>(real)(before, parent, child) }
}
