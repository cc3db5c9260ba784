//! Where a thread that is not running keeps its values: registers and stacks.
//!
//! A thread on its own stack needs only the part above its stack pointer. One that runs on a coroutine or signal stack
//! left its own at an unknown depth, so all of that counts, and the other stack is known only by its mapping.

use core::sync::atomic::{AtomicUsize, Ordering};

use super::local::local;
use super::relaxed::Relaxed;
use super::sys::{Errno, ThreadId, call};
use super::{Span, WORD, arch, glibc, memory, proc};

/// A stack that seems deeper than this is taken to be another one. That costs time, never a root.
const DEEPEST: usize = 256 << 20;

static FIRST_THREAD_POINTER: AtomicUsize = AtomicUsize::new(0);

/// A thread at one instant.
#[derive(Clone)]
pub struct Context {
    pub id: ThreadId,
    pub thread_pointer: usize,
    /// The lowest stack address in use.
    pub stack_pointer: usize,
    pub registers: [Span; 2],
    /// The stack for signal handlers, if the thread is on it.
    signal_stack: Option<Span>,
}

/// The stack memory in use by one thread.
pub type Stacks = [Span; 4];

fn extent(stack: libc::stack_t) -> Span {
    stack.ss_sp as usize..stack.ss_sp as usize + stack.ss_size
}

impl Context {
    /// A thread whose registers something else has saved. `stack_pointer` allows for the red zone.
    pub fn saved(id: ThreadId, thread_pointer: usize, stack_pointer: usize, registers: Span) -> Context {
        Context { id, thread_pointer, stack_pointer, registers: [registers, 0..0], signal_stack: None }
    }

    /// The calling thread as the signal in `context` found it.
    pub(super) fn interrupted(context: &libc::ucontext_t) -> Context {
        let pointer = arch::interrupted_stack_pointer(context);
        Context {
            id: ThreadId::current(),
            thread_pointer: arch::thread_pointer(),
            stack_pointer: pointer - arch::RED_ZONE,
            registers: arch::interrupted_registers(context),
            signal_stack: Some(extent(context.uc_stack)).filter(|stack| stack.contains(&pointer)),
        }
    }

    /// Runs `work`, which goes to another stack. Meanwhile a stop of the calling thread finds this context too.
    pub fn while_away(&self, work: impl FnOnce()) {
        let earlier = local().departure.swap(core::ptr::from_ref(self) as usize, Ordering::SeqCst);
        work();
        local().departure.store(earlier, Ordering::SeqCst);
    }

    /// The context that the calling thread is away from.
    pub(super) fn departure() -> Option<Context> {
        // SAFETY: the word is 0, or `while_away` is running and has borrowed the context.
        unsafe { (local().departure.get() as *const Context).as_ref() }.cloned()
    }

    /// The top of the stack that the thread started on.
    fn own_top(&self, is_first: bool) -> usize {
        if is_first { glibc::first_stack_top() } else { self.thread_pointer }
    }

    /// Whether the thread is on its own stack, and not on one that it carved out of a frame there.
    fn is_at_home(&self, top: usize) -> bool {
        let used = self.stack_pointer.next_multiple_of(WORD)..top;
        if self.signal_stack.is_some() || used.is_empty() || used.len() > DEEPEST || !memory::is_readable(used.clone())
        {
            return false;
        }
        let hidden = core::hint::black_box(!glibc::coroutine_return_address());
        // SAFETY: the range is readable.
        !used.step_by(WORD).any(|at| !unsafe { (at as *const usize).read_volatile() } == hidden)
    }

    /// Where the stack pointer was before the thread went to its signal stack, at whose top the kernel saved it.
    fn before_signal_stack(&self) -> Option<usize> {
        let stack = self.signal_stack.clone()?;
        let used = self.stack_pointer.max(stack.start).next_multiple_of(WORD)..stack.end / WORD * WORD;
        // SAFETY: the kernel wrote its frame there, and the search ends in that.
        let names_stack = |at: &usize| unsafe { (*at as *const usize).read_volatile() } == stack.start;
        let frames = used.step_by(WORD).rev().filter(names_stack).filter_map(|at| {
            memory::try_read::<libc::ucontext_t>(at - core::mem::offset_of!(libc::ucontext_t, uc_stack))
        });
        frames
            .filter(|frame| frame.uc_stack.ss_size == stack.len())
            .map(|it| arch::interrupted_stack_pointer(&it))
            .next()
    }

    /// Finds the thread's stacks. `block_at` gives the extent of a stack that an allocator handed out.
    pub fn stacks(&self, block_at: &dyn Fn(usize) -> Option<Span>) -> Result<Stacks, Errno> {
        let known_first = FIRST_THREAD_POINTER.get();
        let is_first = if known_first == 0 { self.id == ThreadId::first() } else { self.thread_pointer == known_first };
        let (top, inside) = (self.own_top(is_first), self.stack_pointer + arch::RED_ZONE);
        if block_at(inside) == block_at(top) && self.is_at_home(top) {
            return Ok([self.stack_pointer..top, 0..0, 0..0, 0..0]);
        }
        let before = self.before_signal_stack().unwrap_or(top);
        let wanted = [inside, before, top, self.thread_pointer];
        let mut found = wanted.map(|address| block_at(address).unwrap_or_default());
        proc::for_each_mapping(|mapping| {
            for (address, span) in wanted.iter().zip(&mut found) {
                if Span::is_empty(span) && mapping.span.contains(address) {
                    *span = mapping.span.clone();
                }
            }
        })?;
        let [current, interrupted, own, below_descriptor] = found;
        // After a `fork` the first thread may be one that started on another stack, which ends in its descriptor.
        let other = if is_first && known_first == 0 { below_descriptor.start..self.thread_pointer } else { 0..0 };
        let in_use = |stack: Span, pointer: usize| {
            if (own.start..=top).contains(&pointer) {
                0..0
            } else {
                pointer.saturating_sub(arch::RED_ZONE).max(stack.start)..stack.end
            }
        };
        Ok([in_use(current, inside), own.start..top, other, in_use(interrupted, before)])
    }
}

/// Remembers the calling thread if it is the one that runs on the process's first stack.
pub fn note_first_thread() {
    let here = 0u8;
    if glibc::is_single_threaded() && glibc::first_stack_top().wrapping_sub(&raw const here as usize) < DEEPEST {
        FIRST_THREAD_POINTER.set(arch::thread_pointer());
    }
}

/// Runs `work` with the calling thread's context. The frames of `work` itself are not part of it.
#[inline(always)]
pub fn with_own_context<T>(work: impl FnOnce(&Context) -> T) -> T {
    #[inline(never)]
    fn below<T>(registers: Span, stack_pointer: usize, work: impl FnOnce(&Context) -> T) -> T {
        let mut signal_stack = libc::stack_t { ss_sp: core::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
        // SAFETY: `signal_stack` is writable.
        let _ = unsafe { call(libc::SYS_sigaltstack, [0, &raw mut signal_stack as usize]) };
        work(&Context {
            id: ThreadId::current(),
            thread_pointer: arch::thread_pointer(),
            stack_pointer,
            registers: [registers, 0..0],
            signal_stack: (signal_stack.ss_flags & libc::SS_ONSTACK != 0).then(|| extent(signal_stack)),
        })
    }
    let mut saved = arch::SavedRegisters::default();
    let stack_pointer = arch::save_registers(&mut saved);
    let start = saved.as_ptr() as usize;
    let result = below(start..start + size_of_val(&saved), stack_pointer, work);
    core::hint::black_box(&saved);
    result
}
