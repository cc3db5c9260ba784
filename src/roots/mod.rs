//! The roots of the process heap, as one list with labels.
//!
//! A collection gives each root to the marker as it is found. A leak check keeps the list, adds the program's own
//! mappings, and uses the labels to say what holds a block.

pub mod registered;
pub mod stacks;
mod threads;

use crate::base::address::Span;
use crate::heap::process::HEAP;
use crate::os::kernel::process::ThreadId;
use crate::os::libc::objects;
use crate::runtime::stop::{StopError, World};
use crate::trace::{Marker, Reference};

/// What a root is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Label {
    /// The data of a loaded object.
    Static,
    Registered,
    ThreadLocal(ThreadId),
    /// A thread's registers, or one of its stacks.
    Stack(ThreadId),
    /// What the C library keeps beside all that, such as the result of a thread that has ended.
    Libc,
    /// Private anonymous memory, which is zero where it was never touched.
    Mapping,
    /// Copies of words that the kernel holds, such as the data of epoll.
    Kernel,
}

/// Words that may be pointers.
#[derive(Clone, Copy)]
pub struct Root {
    pub label: Label,
    pub span: Span,
}

/// A group of roots that a search may want.
#[derive(Clone, Copy)]
pub enum Source {
    Statics,
    Registered,
    Threads,
}

/// Calls `each` with the roots of the `sources`, in that order. If it fails, some are missing.
///
/// Returns what the stacks among them cost, as the bytes that could be marked in the same time.
pub fn for_each(world: &World, sources: &[Source], mut each: impl FnMut(Root)) -> Result<usize, StopError> {
    let mut stacks = 0;
    let mut add = |label, span: Span| {
        if !span.is_empty() {
            each(Root { label, span })
        }
    };
    for source in sources {
        match source {
            Source::Statics => for_each_static(world, |_, _| true, |span| add(Label::Static, span))?,
            Source::Registered => registered::for_each_range(|span| add(Label::Registered, span)),
            Source::Threads => stacks = threads::for_each(world, &mut add)?,
        }
    }
    Ok(stacks)
}

/// Calls `each` with the static data in the segments that the caller `wants`, given each with its object's path.
pub fn for_each_static(
    _: &World,
    mut wants: impl FnMut(Span, *const core::ffi::c_char) -> bool,
    mut each: impl FnMut(Span),
) -> Result<(), StopError> {
    let is_complete = objects::for_each_data_segment(|span, path| {
        if wants(span, path) {
            // The heap's own record has addresses that lie in large blocks.
            span.without(Span::of(&HEAP)).into_iter().for_each(&mut each);
        }
    });
    is_complete.then_some(()).ok_or(StopError::HiddenObject)
}

/// Gives the roots of the `sources` to a marker, which fails if some are missing. Returns the stacks' cost.
pub fn visit(world: &World, sources: &[Source], marker: &mut Marker, mut seen: impl FnMut(Root)) -> usize {
    let outcome = for_each(world, sources, |root| {
        root.visit(marker);
        seen(root);
    });
    outcome.inspect_err(|&error| marker.tracer().fail(error)).unwrap_or(0)
}

/// Gives a marker the registers and stacks of the thread that asked for its trace.
pub fn visit_own_stack(marker: &mut Marker) {
    let own = marker.tracer().own;
    let outcome =
        threads::for_each_stack(&mut stacks::Finder::new(), own, &mut |label, span| Root { label, span }.visit(marker));
    outcome.unwrap_or_else(|error| marker.tracer().fail(error));
}

impl Root {
    pub fn visit(self, marker: &mut Marker) {
        match self.label {
            _ if self.span.is_empty() => {}
            Label::Stack(_) => {
                marker.visit_frames(self.span);
                // The stack may itself be a block.
                marker.visit(self.span.end - 1, Reference::Conservative);
            }
            Label::Mapping => marker.add_anonymous_range(self.span),
            _ => marker.add_range(self.span),
        }
    }
}
