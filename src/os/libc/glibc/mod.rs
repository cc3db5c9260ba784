//! What glibc knows of the process. Each of its internals is looked up as a weak symbol, and its absence is an answer.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicU8;

use once_cell::race::OnceNonZeroUsize;

use super::threads::Fork;
use crate::base::WORD;
use crate::base::address::{Address, Span};
use crate::base::relaxed::Relaxed;
use crate::os::arch::{self, weak_symbol};
use crate::os::kernel::auxiliary;

pub mod descriptors;
pub mod images;
pub mod neighbours;
pub mod objects;
pub mod streams;

/// Whether this copy of the C library has never started a thread.
#[inline]
pub fn is_single_threaded() -> bool {
    let flag = weak_symbol!("__libc_single_threaded").as_ptr::<AtomicU8>();
    // SAFETY: the symbol, if present, is a byte.
    unsafe { flag.as_ref() }.is_some_and(|flag| flag.get() != 0)
}

/// Whether the calling thread is the only one that glibc has started and that has not ended.
pub fn is_last_thread() -> bool {
    let count = weak_symbol!("__nptl_nthreads").as_ptr::<core::sync::atomic::AtomicU32>();
    // SAFETY: the symbol, if present, is a 32-bit count.
    unsafe { count.as_ref() }.is_some_and(|count| count.get() == 1)
}

/// The arguments, the environment's array and the auxiliary vector.
pub fn first_stack_arguments() -> Span {
    let end = weak_symbol!("__libc_stack_end").as_ptr::<Address>();
    // SAFETY: the symbol, if present, is a pointer.
    unsafe { end.as_ref() }.map_or(Span::EMPTY, |&start| Span::new(start, auxiliary::first_stack_top()))
}

/// A symbol that glibc exports for debuggers, which may be absent. It describes one of glibc's structures.
#[derive(Clone, Copy)]
struct Description(*const u32);

/// The [`Description`] with this name, after its common prefix.
macro_rules! described {
    ($name:literal) => {
        $crate::os::libc::glibc::Description($crate::os::arch::weak_symbol!(concat!("_thread_db_", $name)).as_ptr())
    };
}

pub(crate) use described;

impl Description {
    /// What a description of a size says.
    fn size(self) -> Option<usize> {
        // SAFETY: such a symbol, if present, is a 32-bit number.
        unsafe { self.0.as_ref() }.map(|&number| number as usize)
    }

    /// What a description of a field says of its offset.
    fn offset(self) -> Option<usize> {
        // SAFETY: such a symbol, if present, is the field's size in bits, its count and its offset.
        unsafe { self.0.cast::<[u32; 3]>().as_ref() }.map(|field| field[2] as usize)
    }
}

/// The address of the loader's variable that such a symbol describes. A static link has no loader.
fn loader_variable(field: Description) -> Option<Address> {
    Some(weak_symbol!("_rtld_global").non_null()? + field.offset()?)
}

/// Some of the loader's variables, among which are its records of namespaces.
pub fn loader_namespaces() -> Span {
    loader_variable(described!("rtld_global__dl_stack_used"))
        .map_or(Span::EMPTY, |later| Span::new(weak_symbol!("_rtld_global"), later))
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

pub type ForkHandler = Option<unsafe extern "C" fn()>;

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
