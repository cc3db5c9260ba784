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
    /// Null for a thread that has no thread-local storage of the C library's.
    pub thread_pointer: Address,
    /// The lowest stack address in use, which allows for the red zone.
    pub stack_pointer: Address,
    pub registers: [Span; 2],
    /// The signal stack that the kernel says the thread is on, or nothing. It does not know of every such stack.
    pub signal_stack: Span,
    /// The start of its signal stack, in use or not, or null.
    pub signal_stack_start: Address,
}

impl Context {
    /// A thread whose registers something else has saved.
    pub fn saved(id: ThreadId, thread_pointer: Address, stack_pointer: Address, registers: Span) -> Context {
        Context {
            id,
            thread_pointer,
            stack_pointer,
            registers: [registers, Span::EMPTY],
            signal_stack: Span::EMPTY,
            signal_stack_start: Address::NULL,
        }
    }

    /// The calling thread as the signal in `context` found it.
    pub(super) fn interrupted(context: &libc::ucontext_t) -> Context {
        let pointer = arch::interrupted_stack_pointer(context);
        Context {
            id: ThreadId::current(),
            thread_pointer: arch::thread_pointer(),
            stack_pointer: pointer - arch::RED_ZONE,
            registers: arch::interrupted_registers(context),
            signal_stack: Some(signal::stack_span(&context.uc_stack))
                .filter(|it| it.contains(pointer))
                .unwrap_or_default(),
            signal_stack_start: Address::of(context.uc_stack.ss_sp),
        }
    }

    pub(super) fn without_locals(self) -> Context {
        Context { thread_pointer: Address::NULL, ..self }
    }

    /// Runs `work` with the calling thread's context. The frames of `work` itself are not part of it.
    #[inline(always)]
    pub fn with_own<T>(work: impl FnOnce(&Context) -> T) -> T {
        #[inline(never)]
        fn below<T>(registers: Span, stack_pointer: Address, work: impl FnOnce(&Context) -> T) -> T {
            let own = Context::saved(ThreadId::current(), arch::thread_pointer(), stack_pointer, registers);
            let (stack, is_in_use) = signal::own_stack();
            work(&Context {
                signal_stack: if is_in_use { stack } else { Span::EMPTY },
                signal_stack_start: stack.start,
                ..own
            })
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
