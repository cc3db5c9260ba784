//! What glibc knows of the process. Each of its internals is looked up as a weak symbol, and its absence is an answer.

use core::sync::atomic::AtomicU8;

use once_cell::race::OnceNonZeroUsize;

use super::arch::{self, weak_symbol};
use super::lock::Fork;
use super::relaxed::Relaxed;
use super::{Span, WORD};

/// Whether this copy of the C library has never started a thread.
#[inline]
pub fn is_single_threaded() -> bool {
    let flag = weak_symbol!("__libc_single_threaded") as *const AtomicU8;
    // SAFETY: the symbol, if present, is a byte.
    unsafe { flag.as_ref() }.is_some_and(|flag| flag.get() != 0)
}

/// An address in the process's first stack, above every frame. The arguments and the environment lie between.
pub fn first_stack_top() -> usize {
    auxiliary(libc::AT_RANDOM)
}

/// The arguments, the environment's array and the auxiliary vector.
pub fn first_stack_arguments() -> Span {
    let end = weak_symbol!("__libc_stack_end") as *const usize;
    // SAFETY: the symbol, if present, is a pointer.
    unsafe { end.as_ref() }.map_or(0..0, |&start| start..first_stack_top())
}

/// The value of one of the symbols for debuggers that give a size.
pub(super) fn number(symbol: usize) -> Option<usize> {
    // SAFETY: such a symbol, if present, is a 32-bit number.
    unsafe { (symbol as *const u32).as_ref() }.map(|&number| number as usize)
}

/// The offset in one of the symbols for debuggers that describe a field.
pub(super) fn field_offset(symbol: usize) -> Option<usize> {
    // SAFETY: such a symbol, if present, is the field's size in bits, its count and its offset.
    unsafe { (symbol as *const [u32; 3]).as_ref() }.map(|field| field[2] as usize)
}

/// The address of the loader's variable that such a symbol describes. A static link has no loader.
pub(super) fn loader_variable(symbol: usize) -> Option<usize> {
    Some(Some(weak_symbol!("_rtld_global")).filter(|&globals| globals != 0)? + field_offset(symbol)?)
}

/// Some of the loader's variables, among which are its records of namespaces.
pub(super) fn loader_namespaces() -> Span {
    loader_variable(weak_symbol!("_thread_db_rtld_global__dl_stack_used"))
        .map_or(0..0, |later| weak_symbol!("_rtld_global")..later)
}

/// One of the entries that the kernel puts in every auxiliary vector.
pub fn auxiliary(key: libc::c_ulong) -> usize {
    // SAFETY: only reads the vector.
    unsafe { libc::getauxval(key) as usize }
}

/// Whether the kernel started the program through a loader.
pub(super) fn has_loader() -> bool {
    auxiliary(libc::AT_BASE) != 0
}

/// The address to which a function started by `makecontext` returns.
pub fn coroutine_return_address() -> usize {
    static ADDRESS: OnceNonZeroUsize = OnceNonZeroUsize::new();
    extern "C" fn never_run() {}
    let find = || {
        let mut stack = [0usize; 16];
        // SAFETY: the context is only filled in and read, never entered.
        let address = unsafe {
            let mut context: libc::ucontext_t = core::mem::zeroed();
            context.uc_stack.ss_sp = stack.as_mut_ptr().cast();
            context.uc_stack.ss_size = stack.len() * WORD;
            libc::makecontext(&mut context, never_run, 0);
            let address = arch::coroutine_return_address(&context);
            // A copy left on the stack would pass for a coroutine.
            libc::explicit_bzero(stack.as_mut_ptr().cast(), size_of_val(&stack));
            address
        };
        (!address).try_into().expect("a code address")
    };
    !ADDRESS.get_or_init(find).get()
}

/// The loader's list of objects, as debuggers read it.
pub fn debugger_interface() -> usize {
    weak_symbol!("_r_debug")
}

/// Takes the lock on the list of open streams before the library's own.
///
/// `fork` takes it after the fork handlers, and its holder may be waiting for a thread that allocates.
pub fn streams_at_fork(step: Fork) {
    let function = match step {
        Fork::Before => weak_symbol!("_IO_list_lock"),
        Fork::InParent => weak_symbol!("_IO_list_unlock"),
        Fork::InChild => weak_symbol!("_IO_list_resetlock"),
    };
    // SAFETY: each function, if present, takes no arguments. The lock is recursive.
    if let Some(function) = unsafe { core::mem::transmute::<usize, Option<extern "C" fn()>>(function) } {
        function();
    }
}
