//! The stack memory that a thread has in use. [`bounds`] says where each stack ends.
//!
//! A thread on its own stack needs only the part above its stack pointer. One that runs on a coroutine or signal stack
//! has left its own at an unknown depth, so all of that counts.

pub mod bounds;

use crate::base::WORD;
use crate::base::address::Span;
use crate::os::arch;
use crate::os::kernel::pagemap::{self, Pagemap};
use crate::os::kernel::{probe, signal_frame};
use crate::os::libc::internals;
use crate::runtime::stop::StopError;
use crate::runtime::stop::context::Context;
use bounds::{Home, Stack};

/// The most stacks that a thread is followed through, from each signal stack to the one that its handler interrupted.
const MOST_NESTED: usize = 8;

/// The frames of a thread that is on its own stack, and not on one that it has carved out of a frame there.
pub fn frames_at_home(thread: &Context, home: Home) -> Option<Span> {
    let (pointer, frames) = (thread.inside_stack(), Span::new(thread.stack_pointer, home.top()));
    let is_inside = home.plainly_holds(pointer) || home.whole().is_ok_and(|whole| whole.span.contains(pointer));
    // A program may name a thread's own stack too.
    let is_carved = |stack: Stack| stack.span.end < internals::first_stack_arguments().start.min(home.top());
    if !is_inside || !thread.signal_stack.is_empty() || bounds::named(thread, pointer, frames).is_some_and(is_carved) {
        return None;
    }
    let (ends_coroutine, mut is_carved) = (internals::ends_coroutine(), false);
    probe::for_each_readable(frames.aligned_inward(WORD), |part| {
        // SAFETY: the part is readable.
        is_carved |= part.step_by(WORD).any(|at| unsafe {
            ends_coroutine(at.read()) || signal_frame::recorded_at(pointer, Span::new(at, part.end)).is_some()
        });
    });
    (!is_carved).then_some(frames)
}

/// Finds the stacks of one thread after another.
pub struct Finder {
    pagemap: Pagemap,
    /// What finding and scanning them takes, as the bytes that could be marked in that time.
    pub cost: usize,
}

impl Finder {
    pub fn new() -> Finder {
        Finder { pagemap: Pagemap::new(), cost: 0 }
    }

    /// Calls `each` with the parts of stacks that `thread` may be using.
    pub fn for_each(&mut self, thread: &Context, each: &mut dyn FnMut(Span)) -> Result<(), StopError> {
        let home = Home::of(thread);
        if let Some(span) = frames_at_home(thread, home) {
            self.give(Stack { span, is_anonymous: false }, each);
            return Ok(());
        }
        let (own, mut pointer) = (home.whole()?, thread.inside_stack());
        self.give(own, each);
        for _ in 0..MOST_NESTED {
            let is_own = own.span.contains(pointer);
            let stack = if is_own { own } else { bounds::around(thread, pointer, own.span, &mut self.cost) };
            let frames = stack.span.within(Span::new(pointer.saturating_sub(arch::RED_ZONE), stack.span.end));
            let mut signal_stack = None;
            self.give(Stack { span: frames, ..stack }, &mut |part| {
                signal_stack = signal_stack.or_else(|| signal_frame::find(pointer, part));
                if !is_own {
                    each(part);
                }
            });
            let Some(signal_stack) = signal_stack else { return Ok(()) };
            pointer = signal_stack.interrupted;
        }
        Err(StopError::TooNested)
    }

    fn give(&mut self, Stack { span, is_anonymous }: Stack, each: &mut dyn FnMut(Span)) {
        let untouched = if is_anonymous { self.pagemap.for_each_touched(span, &mut *each) } else { 0 };
        if !is_anonymous {
            each(span);
        }
        self.cost += span.len() - untouched + untouched / pagemap::SPEEDUP;
    }
}
