//! Every fact that rests on glibc's internals. Each is looked up as a weak symbol, and its absence is an answer.

use core::sync::atomic::AtomicU8;

use once_cell::race::OnceNonZeroUsize;

use super::arch::{self, weak_symbol};
use super::lock::Fork;
use super::relaxed::Relaxed;
use super::{Span, WORD, memory};

/// Whether the process has certainly never had a second thread.
#[inline]
pub fn is_single_threaded() -> bool {
    let flag = weak_symbol!("__libc_single_threaded") as *const AtomicU8;
    // SAFETY: the symbol, if present, is a byte.
    unsafe { flag.as_ref() }.is_some_and(|flag| flag.get() != 0)
}

/// An address in the process's first stack, above every frame. The arguments and the environment lie between.
pub fn first_stack_top() -> usize {
    // SAFETY: reads the auxiliary vector, whose random bytes lie on that stack.
    unsafe { libc::getauxval(libc::AT_RANDOM) as usize }
}

/// The arguments, the environment's array and the auxiliary vector.
pub fn first_stack_arguments() -> Span {
    let end = weak_symbol!("__libc_stack_end") as *const usize;
    // SAFETY: the symbol, if present, is a pointer.
    unsafe { end.as_ref() }.map_or(0..0, |&start| start..first_stack_top())
}

/// Where a thread's static thread-local storage and its descriptor lie. The descriptor holds keys 0 to 31.
#[derive(Clone, Copy)]
pub struct ThreadLayout {
    locals: usize,
    descriptor: usize,
}

impl ThreadLayout {
    pub fn get() -> Option<ThreadLayout> {
        let descriptor = weak_symbol!("_thread_db_sizeof_pthread") as *const u32;
        let ask = weak_symbol!("_dl_get_tls_static_info");
        // SAFETY: the symbol, if present, is a 32-bit number.
        let descriptor = *unsafe { descriptor.as_ref() }? as usize;
        let (mut locals, mut alignment) = (0, 0);
        // SAFETY: the function, if present, has this signature, and only reads two variables.
        unsafe {
            core::mem::transmute::<usize, Option<extern "C" fn(&mut usize, &mut usize)>>(ask)?(
                &mut locals,
                &mut alignment,
            )
        };
        Some(ThreadLayout { locals, descriptor })
    }

    /// The storage and the descriptor of the thread with this thread pointer.
    pub fn around(self, pointer: usize) -> Span {
        if arch::LOCALS_BELOW_POINTER {
            pointer + self.descriptor - self.locals..pointer + self.descriptor
        } else {
            pointer - self.descriptor..pointer + self.locals
        }
    }

    /// Calls `each` with the descriptor of every thread that was not yet joined: it holds the thread's result.
    ///
    /// The world must be stopped. A list may then be half changed, but its forward links still lead somewhere.
    /// Fails if this C library does not say where its lists are.
    pub fn for_each_descriptor(self, mut each: impl FnMut(Span)) -> Option<()> {
        const MOST_THREADS: usize = 1 << 22;
        // Where storage lies above the thread pointer, the address of its table follows the descriptor.
        let size = self.descriptor + if arch::LOCALS_BELOW_POINTER { 0 } else { 2 * WORD };
        // SAFETY: such a symbol, if present, is a field's size in bits, its count and its offset.
        let offset = |symbol: usize| unsafe { (symbol as *const [u32; 3]).as_ref() }.map(|field| field[2] as usize);
        let link = offset(weak_symbol!("_thread_db_pthread_list"))?;
        let in_loader = |field| Some(weak_symbol!("_rtld_global")).filter(|&at| at != 0).zip(offset(field));
        // In a static link the lists are variables of their own.
        let heads = [
            (weak_symbol!("_thread_db_rtld_global__dl_stack_used"), weak_symbol!("_dl_stack_used")),
            (weak_symbol!("_thread_db_rtld_global__dl_stack_user"), weak_symbol!("_dl_stack_user")),
        ];
        for head in heads.map(|(field, alone)| in_loader(field).map_or(alone, |(globals, offset)| globals + offset)) {
            (head != 0).then_some(())?;
            core::iter::successors(memory::try_read::<usize>(head), |&node| memory::try_read(node))
                .take_while(|&node| node != head && node > link)
                .take(MOST_THREADS)
                .for_each(|node| each(node - link..node - link + size));
        }
        Some(())
    }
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
