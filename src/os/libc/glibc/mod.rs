//! What glibc knows of the process. Each of its internals is looked up, and its absence is an answer.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize, Ordering};

use once_cell::race::OnceNonZeroUsize;

use super::neighbours;
use super::objects::Namespace;
use super::threads::{Fork, ForkHandler};
use crate::base::WORD;
use crate::base::address::{Address, AtomicAddress, Span};
use crate::base::relaxed::Relaxed;
use crate::os::arch::{self, weak_symbol};
use crate::os::elf::Symbols;
use crate::os::kernel::{auxiliary, memory};
use names::Name;

pub mod descriptors;
pub mod exit;
mod names;
pub mod streams;

/// The signal that makes every thread change its user ID. A program cannot name it, block it or wait for it.
pub const STOP_SIGNAL: usize = 33;
/// No thread keeps that one blocked.
pub const SPARE_STOP_SIGNAL: Option<usize> = None;
/// Whether `clone` lets the kernel clear a word when the child ends.
pub const CLONE_CLEARS_ID: bool = true;
/// In the loader's record of an object, the number of its headers is so many words after their address.
pub const HEADER_COUNT_AT: usize = 2;
/// Whether its code has unwinding tables.
pub const HAS_UNWIND_TABLES: bool = true;
/// What is allocated for the destructor of a thread-local variable.
pub const DESTRUCTOR_RECORD: usize = 32;

/// glibc runs such destructors itself, and needs no key for that.
pub fn has_key_for_destructors() -> bool {
    true
}

/// Learns what can be learnt safely only while the library is being loaded.
pub fn prepare() {
    names::find_all();
    loader_namespaces();
}

/// Whether the process has a loader.
pub fn is_dynamic() -> bool {
    auxiliary::has_loader()
}

/// Whether `object` is a part of the C library. Before 2.34 there are several.
pub fn is_libc(object: &Symbols) -> bool {
    matches!(object.name(), b"libc.so.6" | b"libpthread.so.0" | b"libdl.so.2")
}

/// Whether this copy of the C library has never started a thread.
#[inline]
pub fn is_single_threaded() -> bool {
    let flag = weak_symbol!("__libc_single_threaded").as_ptr::<AtomicU8>();
    // SAFETY: the symbol, if present, is a byte.
    unsafe { flag.as_ref() }.map_or_else(libpthread_has_started_none, |flag| flag.get() != 0)
}

/// The same before 2.32, which has no public flag.
#[cold]
fn libpthread_has_started_none() -> bool {
    number(Name::HasStartedThread.address_so_far()) == Some(0)
}

/// Whether the calling thread is the only one that glibc has started and that has not ended.
pub fn is_last_thread() -> bool {
    number(Name::ThreadCount.address()) == Some(1)
}

fn number(variable: Option<Address>) -> Option<u32> {
    // SAFETY: both callers pass a static 32-bit number of glibc's.
    variable.map(|at| unsafe { &*at.as_ptr::<AtomicU32>() }.get())
}

/// The arguments, the environment's array and the auxiliary vector.
pub fn first_stack_arguments() -> Span {
    let end = weak_symbol!("__libc_stack_end").as_ptr::<Address>();
    // SAFETY: the symbol, if present, is a pointer.
    unsafe { end.as_ref() }.map_or(Span::EMPTY, |&start| Span::new(start, auxiliary::first_stack_top()))
}

/// The loader's own symbols. A static link has no loader. This must first be asked while the library is being loaded.
fn loader() -> Option<Symbols> {
    // SAFETY: the symbol, if present, is such a record.
    let namespace = unsafe { debugger_interface().as_ptr::<Namespace>().as_ref() }.filter(|it| it.loader != 0)?;
    // SAFETY: nothing is unloaded while the library is being loaded.
    unsafe { neighbours::from(namespace.first_object) }.find(|object| object.bias == namespace.loader)
}

/// The loader's variables, among which are its records of namespaces. It calls only string functions.
pub fn loader_namespaces() -> Span {
    static START: AtomicAddress = AtomicAddress::null();
    static SIZE: AtomicUsize = AtomicUsize::new(0);
    if SIZE.load(Ordering::Acquire) == 0
        && let Some(variables) = loader().and_then(|loader| loader.find("_rtld_global"))
    {
        START.set(variables.address);
        SIZE.store(variables.size, Ordering::Release);
    }
    Span::sized(START.get(), SIZE.get())
}

/// The address of the loader's variable that `field` describes.
fn loader_variable(field: Name) -> Option<Address> {
    Some(loader_namespaces().start.non_null()? + field.offset()?)
}

/// A writable segment, with what the C library may use of the rest of its pages.
pub fn with_slack(segment: Span) -> Span {
    // The loader makes its first records in the rest of its last page.
    let is_loaders = segment.contains(loader_namespaces().start);
    Span::new(segment.start, if is_loaders { segment.end.align_up(memory::system_page()) } else { segment.end })
}

/// Tells whether a word is the address to which a function started by `makecontext` returns.
///
/// That address is only ever kept inverted, since a copy of it on a stack would pass for a coroutine.
#[inline(always)]
pub fn ends_coroutine() -> impl Fn(Address) -> bool + Copy {
    static INVERTED: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let inverted = INVERTED.get_or_init(inverted_coroutine_end).get();
    move |word| arch::materialize(Address::new(!word.get())).get() == inverted
}

#[cold]
fn inverted_coroutine_end() -> core::num::NonZeroUsize {
    extern "C" fn never_run() {}
    let mut stack = [0usize; 16];
    // SAFETY: the context is only filled in and read, never entered.
    let inverted = unsafe {
        let mut context: libc::ucontext_t = core::mem::zeroed();
        context.uc_stack.ss_sp = stack.as_mut_ptr().cast();
        context.uc_stack.ss_size = stack.len() * WORD;
        libc::makecontext(&mut context, never_run, 0);
        let inverted = !arch::coroutine_return_address(&context);
        (&raw mut stack).write_volatile([0; _]);
        inverted
    };
    inverted.try_into().expect("a code address")
}

/// The loader's list of objects, as debuggers read it.
pub fn debugger_interface() -> Address {
    weak_symbol!("_r_debug")
}

/// Takes the lock on the list of open streams before a `fork`, or gives it up afterwards.
///
/// `fork` takes it after the fork handlers, and its holder may be waiting for a thread that allocates. So it has to come
/// before the library's own locks.
pub fn streams_at_fork(step: Fork) {
    let function = match step {
        Fork::Before => weak_symbol!("_IO_list_lock"),
        Fork::InParent => weak_symbol!("_IO_list_unlock"),
        Fork::InChild => weak_symbol!("_IO_list_resetlock"),
    };
    // SAFETY: each function, if present, takes no arguments. The lock is recursive.
    if let Some(function) = unsafe { core::mem::transmute::<Address, Option<extern "C" fn()>>(function) } {
        function();
    }
}

/// Calls glibc's `__register_atfork`, which the shared library wraps.
///
/// # Safety
/// The arguments must be as `pthread_atfork` passes them.
pub unsafe fn register_atfork([before, parent, child]: [ForkHandler; 3], object: *mut c_void) -> c_int {
    type Register = unsafe extern "C" fn(ForkHandler, ForkHandler, ForkHandler, *mut c_void) -> c_int;
    let name = c"__register_atfork".as_ptr();
    // SAFETY: the symbol is glibc's function with this signature. If glibc comes earlier in the search order, only this
    // library's own call gets here, and glibc is not next.
    unsafe {
        let mut real = libc::dlsym(libc::RTLD_NEXT, name);
        if real.is_null() {
            real = libc::dlsym(libc::RTLD_DEFAULT, name);
        }
        let real = core::mem::transmute::<*mut c_void, Option<Register>>(real);
        real.map_or(libc::ENOMEM, |real| real(before, parent, child, object))
    }
}
