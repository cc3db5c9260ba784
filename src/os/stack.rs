//! Where a thread that is not running keeps its values: registers and stacks.
//!
//! A thread on its own stack needs only the part above its stack pointer. One that runs on a coroutine or signal stack
//! left its own at an unknown depth, so all of that counts, and the other stack is known only by its mapping.

use core::mem::offset_of;
use core::sync::atomic::{AtomicUsize, Ordering};

use super::local::local;
use super::probe::read_word;
use super::relaxed::Relaxed;
use super::sys::{Errno, ThreadId, call};
use super::{Span, WORD, arch, glibc, probe, proc};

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
    /// The kernel says so. It does not know of every such stack.
    is_on_signal_stack: bool,
}

/// The stack memory in use by one thread: the stack that it is on, all of its own if it is away from that, and any others.
pub type Stacks = [Span; 10];

/// Handlers have interrupted more stacks than [`Stacks`] has room for.
pub(super) const TOO_NESTED: Errno = Errno(libc::ELOOP);

impl Context {
    /// A thread whose registers something else has saved. `stack_pointer` allows for the red zone.
    pub fn saved(id: ThreadId, thread_pointer: usize, stack_pointer: usize, registers: Span) -> Context {
        Context { id, thread_pointer, stack_pointer, registers: [registers, 0..0], is_on_signal_stack: false }
    }

    /// The calling thread as the signal in `context` found it.
    pub(super) fn interrupted(context: &libc::ucontext_t) -> Context {
        let pointer = arch::interrupted_stack_pointer(context);
        Context {
            id: ThreadId::current(),
            thread_pointer: arch::thread_pointer(),
            stack_pointer: pointer - arch::RED_ZONE,
            registers: arch::interrupted_registers(context),
            is_on_signal_stack: pointer.wrapping_sub(context.uc_stack.ss_sp as usize) < context.uc_stack.ss_size,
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
        if self.is_on_signal_stack || used.is_empty() || used.len() > DEEPEST || !probe::is_readable(used.clone()) {
            return false;
        }
        let (hidden, inside) = (core::hint::black_box(!glibc::coroutine_return_address()), self.inside());
        // SAFETY: the range is readable.
        !used.step_by(WORD).any(|at| unsafe { !read_word(at) == hidden || left_for(inside, at..top).is_some() })
    }

    /// The stack pointer itself, without the red zone.
    fn inside(&self) -> usize {
        self.stack_pointer + arch::RED_ZONE
    }

    /// Finds the thread's stacks. `block_at` gives the extent of a stack that an allocator handed out.
    pub fn stacks(&self, block_at: &dyn Fn(usize) -> Option<Span>) -> Result<Stacks, Errno> {
        let known_first = FIRST_THREAD_POINTER.get();
        let is_first = if known_first == 0 { self.id == ThreadId::first() } else { self.thread_pointer == known_first };
        let (top, mut pointer, mut stacks) = (self.own_top(is_first), self.inside(), Stacks::default());
        if block_at(pointer) == block_at(top) && self.is_at_home(top) {
            stacks[0] = self.stack_pointer..top;
            return Ok(stacks);
        }
        let [mut current, own, below_descriptor] = extents([pointer, top, self.thread_pointer], block_at)?;
        let own = own.start..top;
        stacks[1] = own.clone();
        // After a `fork` the first thread may be one that started on another stack, which ends in its descriptor.
        if is_first && known_first == 0 {
            stacks[2] = below_descriptor.start..self.thread_pointer;
        }
        for place in core::iter::once(0).chain(3..stacks.len()) {
            if !own.contains(&pointer) {
                stacks[place] = pointer.saturating_sub(arch::RED_ZONE).max(current.start)..current.end;
            }
            let Some(before) = before_signal_stack(pointer..current.end) else { return Ok(stacks) };
            (pointer, [current]) =
                (before, if own.contains(&before) { [own.clone()] } else { extents([before], block_at)? });
        }
        Err(TOO_NESTED)
    }
}

/// The block or else the mapping that holds each of the `addresses`.
fn extents<const N: usize>(
    addresses: [usize; N],
    block_at: &dyn Fn(usize) -> Option<Span>,
) -> Result<[Span; N], Errno> {
    let mut found = addresses.map(|address| block_at(address).unwrap_or_default());
    proc::for_each_mapping(|mapping| {
        for (address, span) in addresses.iter().zip(&mut found) {
            if Span::is_empty(span) && mapping.span.contains(address) {
                *span = mapping.span.clone();
            }
        }
    })?;
    Ok(found)
}

/// Where the stack pointer was before it went to a signal stack, if `frames`, which start at it, are on one.
fn before_signal_stack(frames: Span) -> Option<usize> {
    let words = frames.start.next_multiple_of(WORD)..frames.end.min(frames.start + DEEPEST);
    let readable = words.start..probe::readable_end(words);
    // SAFETY: the range is readable.
    readable.clone().step_by(WORD).find_map(|at| unsafe { left_for(frames.start, at..readable.end) })
}

/// The stack pointer that a thread left for the signal stack that holds `pointer`, if `words` start with the kernel's
/// record of that: the `uc_stack` of a context.
///
/// Nothing else tells of a stack that has `SS_AUTODISARM`, since the kernel forgets it while a handler is on it.
///
/// # Safety
/// `words` must be aligned, readable and not empty.
#[inline(always)]
unsafe fn left_for(pointer: usize, words: Span) -> Option<usize> {
    // SAFETY: the caller vouches for both words.
    let stack = unsafe {
        let start = read_word(words.start);
        (pointer.wrapping_sub(start) < DEEPEST && words.len() >= size_of::<libc::stack_t>()).then_some(())?;
        start..start.checked_add(read_word(words.start + offset_of!(libc::stack_t, ss_size)))?
    };
    (stack.contains(&words.start) && stack.len() <= 16 * DEEPEST).then_some(())?;
    interrupted_outside(words.start - offset_of!(libc::ucontext_t, uc_stack), stack)
}

/// The stack pointer in the context at `address`, if that is a signal's, and came from outside `stack`.
#[inline(never)]
fn interrupted_outside(address: usize, stack: Span) -> Option<usize> {
    let context = probe::try_view::<libc::ucontext_t>(address)?;
    // SAFETY: the context is readable, and any bytes are valid for it.
    let context = unsafe { context.as_ref() };
    let before = arch::interrupted_stack_pointer(context);
    (context.uc_link.is_null() && arch::is_signal_context(context, stack.end) && !stack.contains(&before))
        .then_some(before)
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
            is_on_signal_stack: signal_stack.ss_flags & libc::SS_ONSTACK != 0,
        })
    }
    let mut saved = arch::SavedRegisters::default();
    let stack_pointer = arch::save_registers(&mut saved);
    let start = saved.as_ptr() as usize;
    let result = below(start..start + size_of_val(&saved), stack_pointer, work);
    core::hint::black_box(&saved);
    result
}
