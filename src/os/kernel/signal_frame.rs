//! Recognising, among the words of a stack, the frame that the kernel pushed to run a signal handler.
//!
//! Nothing else tells of a signal stack that has `SS_AUTODISARM`, since the kernel forgets it while a handler is on it.

use core::mem::offset_of;

use super::probe;
use crate::base::WORD;
use crate::base::address::{Address, Span};
use crate::os::arch;

/// No signal stack is taken to be larger than this.
const LARGEST: usize = 4 << 30;
/// No handler is taken to use more of its stack than this.
const DEEPEST: usize = 256 << 20;

/// A signal stack that a thread is on.
#[derive(Clone, Copy)]
pub struct SignalStack {
    /// The stack pointer that the signal interrupted, on another stack.
    pub interrupted: Address,
}

/// The signal stack that holds `pointer`, if `words` start with the kernel's record of it: the `uc_stack` of a context.
///
/// # Safety
/// `words` must be aligned, readable and not empty.
#[inline(always)]
pub unsafe fn recorded_at(pointer: Address, words: Span) -> Option<SignalStack> {
    // SAFETY: the caller vouches for both words.
    let span = unsafe {
        let start = words.start.read::<Address>();
        (pointer.offset_from(start) < DEEPEST && words.len() >= size_of::<libc::stack_t>()).then_some(())?;
        Span::new(start, start.checked_add((words.start + offset_of!(libc::stack_t, ss_size)).read())?)
    };
    (span.contains(words.start) && span.len() <= LARGEST).then_some(())?;
    confirm(words.start - offset_of!(libc::ucontext_t, uc_stack), span)
}

/// Checks that the context at `address` is a signal's, and came from outside the stack `span`.
#[inline(never)]
fn confirm(address: Address, span: Span) -> Option<SignalStack> {
    let context = probe::try_view::<libc::ucontext_t>(address)?;
    // SAFETY: the context is readable, and any bytes are valid for it.
    let context = unsafe { context.as_ref() };
    let interrupted = arch::interrupted_stack_pointer(context);
    (context.uc_link.is_null() && arch::is_signal_context(context, span.end) && !span.contains(interrupted))
        .then_some(SignalStack { interrupted })
}

/// The signal stack that holds `pointer`, if the kernel's record of it is among the `frames` above that.
pub fn find(pointer: Address, frames: Span) -> Option<SignalStack> {
    let (words, mut found) = (frames.within(Span::new(pointer, pointer.saturating_add(DEEPEST))), None);
    probe::for_each_readable(words.aligned_inward(WORD), |part| {
        // SAFETY: the part is readable.
        found = found
            .or_else(|| part.step_by(WORD).find_map(|at| unsafe { recorded_at(pointer, Span::new(at, part.end)) }));
    });
    found
}
