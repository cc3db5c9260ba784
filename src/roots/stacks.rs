//! The stack memory that a thread has in use.
//!
//! A thread on its own stack needs only the part above its stack pointer. One that runs on a coroutine or signal stack
//! left its own at an unknown depth, so all of that counts, and the other stack is known only by its mapping.

use crate::base::WORD;
use crate::base::address::{Address, AtomicAddress, Span};
use crate::base::relaxed::Relaxed;
use crate::heap::page::block::Block;
use crate::heap::process::HEAP;
use crate::os::arch;
use crate::os::kernel::process::ThreadId;
use crate::os::kernel::{auxiliary, probe, proc, signal_frame};
use crate::os::libc::glibc;
use crate::runtime::stop::StopError;
use crate::runtime::stop::context::Context;

/// A stack that seems deeper than this is taken to be another one. That costs time, never a root.
const DEEPEST: usize = 256 << 20;

static FIRST_THREAD_POINTER: AtomicAddress = AtomicAddress::null();

/// The stack that a thread is on, all of its own if it is away from that, and any others.
pub type ThreadStacks = [Span; 10];

fn block_at(address: Address) -> Option<Span> {
    HEAP.directory.block_at(address).map(Block::span)
}

/// Whether the thread is on its own stack, and not on one that it carved out of a frame there.
fn is_at_home(thread: &Context, top: Address) -> bool {
    let used = Span::new(thread.stack_pointer.align_up(WORD), top);
    if thread.is_on_signal_stack || used.is_empty() || used.len() > DEEPEST || !probe::is_readable(used) {
        return false;
    }
    // SAFETY: the range is readable.
    !used.step_by(WORD).any(|at| unsafe {
        glibc::ends_coroutine(at.read())
            || signal_frame::recorded_at(thread.inside_stack(), Span::new(at, top)).is_some()
    })
}

pub fn of(thread: &Context) -> Result<ThreadStacks, StopError> {
    let known_first = FIRST_THREAD_POINTER.get().non_null();
    let is_first = known_first.map_or_else(|| thread.id == ThreadId::first(), |first| thread.thread_pointer == first);
    let top = if is_first { auxiliary::first_stack_top() } else { thread.thread_pointer };
    let (mut pointer, mut stacks) = (thread.inside_stack(), ThreadStacks::default());
    if block_at(pointer) == block_at(top) && is_at_home(thread, top) {
        stacks[0] = Span::new(thread.stack_pointer, top);
        return Ok(stacks);
    }
    let [mut current, own, below_descriptor] = extents([pointer, top, thread.thread_pointer])?;
    let own = Span::new(own.start, top);
    stacks[1] = own;
    // After a `fork` the first thread may be one that started on another stack, which ends in its descriptor.
    if is_first && known_first.is_none() {
        stacks[2] = Span::new(below_descriptor.start, thread.thread_pointer);
    }
    for place in core::iter::once(0).chain(3..stacks.len()) {
        if !own.contains(pointer) {
            stacks[place] = Span::new(pointer.saturating_sub(arch::RED_ZONE).max(current.start), current.end);
        }
        let Some(signal_stack) = signal_frame::find(Span::new(pointer, current.end)) else { return Ok(stacks) };
        pointer = signal_stack.interrupted;
        [current] = if own.contains(pointer) { [own] } else { extents([pointer])? };
    }
    Err(StopError::TooNested)
}

/// The block or else the mapping that holds each of the `addresses`.
fn extents<const N: usize>(addresses: [Address; N]) -> Result<[Span; N], StopError> {
    let mut found = addresses.map(|address| block_at(address).unwrap_or_default());
    let note = |mapping: proc::Mapping| {
        for (&address, span) in addresses.iter().zip(&mut found) {
            if span.is_empty() && mapping.span.contains(address) {
                *span = mapping.span;
            }
        }
    };
    proc::for_each_mapping(note).map(|()| found).map_err(StopError::NoProc)
}

/// Remembers the calling thread if it is the one that runs on the process's first stack.
pub fn note_first_thread() {
    let here = 0u8;
    if glibc::is_single_threaded() && auxiliary::first_stack_top().offset_from(Address::of(&here)) < DEEPEST {
        FIRST_THREAD_POINTER.set(arch::thread_pointer());
    }
}
