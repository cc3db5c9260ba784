//! The roots that threads hold: registers, stacks, thread-local storage, and the results of those that have ended.

use super::{Label, stacks};
use crate::base::address::Span;
use crate::os::kernel::probe;
use crate::os::libc::descriptors::{self, ThreadLayout, ThreadList};
use crate::os::libc::internals;
use crate::runtime::stop::context::Context;
use crate::runtime::stop::{StopError, World};

/// Returns the cost of the stacks: see [`stacks::Finder`].
pub fn for_each(world: &World, add: &mut dyn FnMut(Label, Span)) -> Result<usize, StopError> {
    // A thread's registers, stack and descriptor share a few pages.
    // SAFETY: with the world stopped, no mapping changes and no other thread gets here.
    unsafe { probe::remembering(|| list(world, add)) }
}

fn list(world: &World, add: &mut dyn FnMut(Label, Span)) -> Result<usize, StopError> {
    let layout = ThreadLayout::get().ok_or(StopError::UnknownLibc)?;
    let with_locals = world.threads().filter(|thread| !thread.thread_pointer.is_null());
    let running = with_locals.map(|thread| (thread.id, layout.descriptor(thread.thread_pointer)));
    running.clone().for_each(|(id, descriptor)| add(Label::ThreadLocal(id), descriptor.with_locals()));
    let mut finder = stacks::Finder::new();
    world.threads().try_for_each(|thread| for_each_stack(&mut finder, thread, add))?;
    descriptors::for_each_allocated(running.map(|(_, descriptor)| descriptor), |span| add(Label::Libc, span));
    add(Label::Libc, internals::first_stack_arguments());
    let listed = layout.for_each_descriptor(|descriptor, list| match list {
        ThreadList::Cached => add(Label::Libc, descriptor.table_pointer()),
        _ if world.includes(descriptor) => {}
        _ if descriptor.has_ended() => add(Label::Libc, descriptor.span()),
        // It is one of the library's markers, or is about to start.
        _ => add(Label::Libc, descriptor.with_locals()),
    });
    (listed.is_some() || internals::is_single_threaded()).then_some(finder.cost).ok_or(StopError::UnknownLibc)
}

/// Lists a thread's stacks and registers.
pub fn for_each_stack(
    finder: &mut stacks::Finder,
    thread: &Context,
    add: &mut dyn FnMut(Label, Span),
) -> Result<(), StopError> {
    let mut add = |span| add(Label::Stack(thread.id), span);
    finder.for_each(thread, &mut add).map(|()| thread.registers.into_iter().for_each(add))
}
