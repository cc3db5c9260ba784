//! A thread at one instant: its registers, and where its stack pointer is.

use crate::base::relaxed::Relaxed;
use crate::runtime::thread::local;
use core::sync::atomic::Ordering;

use crate::base::address::{Address, Span};
use crate::os::arch;
use crate::os::kernel::process::ThreadId;
use crate::os::kernel::signal;

/// A thread at one instant.
#[derive(Clone)]
pub struct Context {
    pub id: ThreadId,
    pub thread_pointer: Address,
    /// The lowest stack address in use, which allows for the red zone.
    pub stack_pointer: Address,
    pub registers: [Span; 2],
    /// The kernel says so. It does not know of every such stack.
    pub is_on_signal_stack: bool,
}

impl Context {
    /// A thread whose registers something else has saved.
    pub fn saved(id: ThreadId, thread_pointer: Address, stack_pointer: Address, registers: Span) -> Context {
        Context { id, thread_pointer, stack_pointer, registers: [registers, Span::EMPTY], is_on_signal_stack: false }
    }

    /// The calling thread as the signal in `context` found it.
    pub(super) fn interrupted(context: &libc::ucontext_t) -> Context {
        let pointer = arch::interrupted_stack_pointer(context);
        Context {
            id: ThreadId::current(),
            thread_pointer: arch::thread_pointer(),
            stack_pointer: pointer - arch::RED_ZONE,
            registers: arch::interrupted_registers(context),
            is_on_signal_stack: pointer.offset_from(Address::of(context.uc_stack.ss_sp)) < context.uc_stack.ss_size,
        }
    }

    /// Runs `work` with the calling thread's context. The frames of `work` itself are not part of it.
    #[inline(always)]
    pub fn with_own<T>(work: impl FnOnce(&Context) -> T) -> T {
        #[inline(never)]
        fn below<T>(registers: Span, stack_pointer: Address, work: impl FnOnce(&Context) -> T) -> T {
            let own = Context::saved(ThreadId::current(), arch::thread_pointer(), stack_pointer, registers);
            work(&Context { is_on_signal_stack: signal::is_on_signal_stack(), ..own })
        }
        let mut saved = arch::SavedRegisters::default();
        let stack_pointer = arch::save_registers(&mut saved);
        let result = below(Span::of(&saved), stack_pointer, work);
        core::hint::black_box(&saved);
        result
    }

    /// Runs `work`, which goes to a stack of the library's. Meanwhile a stop of the calling thread finds this context too.
    pub fn while_away(&self, work: impl FnOnce()) {
        let earlier = local().departure.get();
        local().departure.set(Address::of(self));
        core::sync::atomic::compiler_fence(Ordering::SeqCst);
        work();
        core::sync::atomic::compiler_fence(Ordering::SeqCst);
        local().departure.set(earlier);
    }

    /// The context that the calling thread is away from.
    pub(super) fn departure() -> Option<Context> {
        // SAFETY: the word is null, or `while_away` is running and has borrowed the context.
        unsafe { local().departure.get().as_ptr::<Context>().as_ref() }.cloned()
    }

    /// An address that certainly lies in the stack that the thread is on.
    pub fn inside_stack(&self) -> Address {
        self.stack_pointer + arch::RED_ZONE
    }
}
