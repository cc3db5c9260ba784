//! Where a stack begins and ends.
//!
//! A stack is not a mapping. `mlock` or `madvise` on a local splits one, and the kernel merges one with its neighbours. So
//! the bounds come from the C library, the kernel, the heap or the program. Only when none of them knows are they guessed,
//! and a guess may be too long but never too short.

use crate::base::address::{Address, AtomicAddress, Span};
use crate::base::relaxed::Relaxed;
use crate::heap::process::HEAP;
use crate::os::arch;
use crate::os::kernel::process::ThreadId;
use crate::os::kernel::{auxiliary, memory, probe, proc};
use crate::os::libc::descriptors::ThreadLayout;
use crate::os::libc::internals;
use crate::runtime::metadata;
use crate::runtime::stop::StopError;
use crate::runtime::stop::context::Context;
use crate::runtime::thread::{self, local};

/// Up to this distance from a stack pointer to an end, being readable shows that both are in one stack.
const DEEPEST: usize = 256 << 20;
/// A guess looks this far for a guard page before it reads the list of mappings, which can take milliseconds.
const PROBED: usize = 512 << 10;
/// Reading one line of that list takes about as long as marking this many bytes.
const MAPPING_COST: usize = 1 << 10;

static FIRST_THREAD_POINTER: AtomicAddress = AtomicAddress::null();

#[derive(Clone, Copy, Default)]
pub struct Stack {
    pub span: Span,
    /// It is known to be private anonymous memory, which is zero where it was never touched.
    pub is_anonymous: bool,
}

/// The stack that a thread was started on, as far as that is known without a search.
#[derive(Clone, Copy)]
pub enum Home {
    Known(Stack),
    /// The process's first stack, which grows, or one that the C library does not describe. It ends at this address.
    Below {
        top: Address,
        is_first: bool,
    },
}

/// Remembers the calling thread if it is the one that runs on the process's first stack.
pub fn note_first_thread() {
    let here = 0u8;
    if internals::is_single_threaded() && auxiliary::first_stack_top().offset_from(Address::of(&here)) < DEEPEST {
        FIRST_THREAD_POINTER.set(arch::thread_pointer());
    }
}

/// Says which stack the calling thread is about to run on. An empty span says that it is its own.
pub fn name_stack(stack: Span) {
    let [start, size] = &local().named_stack;
    // A stop between two stores must find no stack, and not a mixture of two.
    for (field, value) in [(size, 0), (start, !stack.start.get()), (size, stack.len())] {
        field.store(value, core::sync::atomic::Ordering::Release);
    }
}

/// Says where the program keeps the end of the stack that the calling thread is on.
pub fn name_stack_end(variable: Address) {
    local().stack_end_variable.set(variable);
}

fn is_readable_up_to(pointer: Address, end: Address) -> bool {
    pointer < end && end - pointer <= DEEPEST && probe::is_readable(Span::new(pointer, end))
}

impl Home {
    pub fn of(thread: &Context) -> Home {
        let (top, known_first) = (thread.thread_pointer, FIRST_THREAD_POINTER.get().non_null());
        let described = || ThreadLayout::get()?.descriptor(top).stack();
        match (!top.is_null() && known_first != Some(top)).then(described).flatten() {
            Some(stack) => {
                Home::Known(Stack { span: Span::new(stack.span.start, stack.top), is_anonymous: stack.has_guard })
            }
            None if top.is_null() => Home::Known(Stack::default()),
            None if known_first.map_or_else(|| thread.id == ThreadId::first(), |first| first == top) => Home::first(),
            None => Home::Below { top, is_first: false },
        }
    }

    pub fn first() -> Home {
        Home::Below { top: auxiliary::first_stack_top(), is_first: true }
    }

    pub fn top(self) -> Address {
        match self {
            Home::Known(stack) => stack.span.end,
            Home::Below { top, .. } => top,
        }
    }

    /// Whether `pointer` can quickly be shown to lie in the stack.
    pub fn plainly_holds(self, pointer: Address) -> bool {
        match self {
            Home::Known(stack) => stack.span.contains(pointer),
            Home::Below { top, .. } => {
                in_heap(pointer).map(|it| it.span) == in_heap(top).map(|it| it.span) && is_readable_up_to(pointer, top)
            }
        }
    }

    /// All of the stack.
    pub fn whole(self) -> Result<Stack, StopError> {
        let (top, is_first) = match self {
            Home::Known(stack) => return Ok(stack),
            Home::Below { top, is_first } => (top, is_first),
        };
        let lowest = if is_first { Address::NULL } else { top.saturating_sub(DEEPEST) };
        let room =
            in_heap(top).map_or_else(|| metadata::room_around(top), |block| block.span).within(Span::new(lowest, top));
        // The kernel keeps a gap below the first stack.
        let span = memory::mapped_tail(room).map_or_else(|| listed_tail(room), Ok)?;
        Ok(Stack { span, is_anonymous: is_first })
    }
}

/// Like `memory::mapped_tail`, from the list of mappings.
fn listed_tail(span: Span) -> Result<Span, StopError> {
    let mut adjacent = Span::EMPTY;
    let note = |mapping: proc::Mapping| {
        if mapping.span.start < span.end {
            let start = if adjacent.end == mapping.span.start { adjacent.start } else { mapping.span.start };
            adjacent = Span::new(start, mapping.span.end);
        }
    };
    proc::for_each_mapping(note).map(|()| adjacent.within(span)).map_err(StopError::NoProc)
}

fn in_heap(address: Address) -> Option<Stack> {
    HEAP.directory.block_at(address).map(|block| Stack { span: block.span(), is_anonymous: true })
}

/// The stack that the program has named for `thread`, if that holds `pointer`. An end that lies `home` names no other stack.
pub fn named(thread: &Context, pointer: Address, home: Span) -> Option<Stack> {
    // SAFETY: the thread is stopped, or is the caller.
    let local = unsafe { thread::local_of(thread.thread_pointer)?.as_ref() };
    let start = Address::new(!local.named_stack[0].get());
    let whole =
        Some(Span::new(start, start.saturating_add(local.named_stack[1].get()))).filter(|it| it.contains(pointer));
    // The program changes the variable just before or after it switches, so it may describe another stack.
    let by_end = || {
        let end = probe::try_read::<Address>(local.stack_end_variable.get().non_null()?)?;
        let is_other = !home.contains(pointer) && !home.contains(end.saturating_sub(1));
        (is_other && is_readable_up_to(pointer, end)).then(|| Span::new(pointer.saturating_sub(arch::RED_ZONE), end))
    };
    whole.or_else(by_end).map(|span| Stack { span, is_anonymous: false })
}

/// The stack that holds `pointer`, which is not the `home` of its `thread`. The work of a guess is added to `cost`.
pub fn around(thread: &Context, pointer: Address, home: Span, cost: &mut usize) -> Stack {
    let signal_stack =
        || thread.signal_stack.contains(pointer).then_some(Stack { span: thread.signal_stack, is_anonymous: false });
    signal_stack()
        .or_else(|| named(thread, pointer, home))
        .or_else(|| in_heap(pointer))
        .unwrap_or_else(|| guess(pointer, cost))
}

/// All that can be read from `pointer` up, short of the library's own data.
fn guess(pointer: Address, cost: &mut usize) -> Stack {
    let room = Span::new(pointer, metadata::room_around(pointer).end);
    let up_to = |end, is_anonymous| Stack {
        span: Span::new(pointer.saturating_sub(arch::RED_ZONE), room.end.min(end)),
        is_anonymous,
    };
    let near = probe::readable_end(room.within(Span::sized(pointer, PROBED)));
    if near < pointer + PROBED {
        return up_to(near, false);
    }
    // A stack in a file may go on in anonymous memory, as a variable does that spans the end of an object's data.
    let (mut end, mut is_anonymous) = (pointer, true);
    let extend = |mapping: proc::Mapping| {
        *cost += MAPPING_COST;
        if mapping.span.contains(end)
            && mapping.is_readable
            && (mapping.is_anonymous || end == pointer || !is_anonymous)
        {
            (end, is_anonymous) = (mapping.span.end, is_anonymous && mapping.is_anonymous);
        }
    };
    match proc::for_each_mapping(extend) {
        Ok(()) if end > pointer => up_to(end, is_anonymous),
        _ => up_to(probe::readable_end(room), false),
    }
}
