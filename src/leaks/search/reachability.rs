//! A trace that frees nothing. It covers manual blocks too, and in the process heap it has more roots than a collection.

use super::root_set::{self, RootSet};
use crate::base::address::Span;
use crate::base::errno::Errno;
use crate::collect::attached::Scope;
use crate::collect::pause::Pause;
use crate::collect::visitors::MarkVisitor;
use crate::heap::rest::WholeHeap;
use crate::runtime::stop::StopError;
use crate::trace::Thoroughness;

/// Why a leak check or an audit has no answer.
#[derive(Clone, Copy, Debug)]
pub enum Failure {
    Roots(StopError),
    NoMemory,
}

impl core::fmt::Display for Failure {
    fn fmt(&self, out: &mut core::fmt::Formatter) -> core::fmt::Result {
        match self {
            Failure::Roots(error) => error.fmt(out),
            Failure::NoMemory => write!(out, "memory is short"),
        }
    }
}

impl From<Failure> for Errno {
    fn from(failure: Failure) -> Errno {
        if matches!(failure, Failure::NoMemory) { Errno::NO_MEMORY } else { Errno::BUSY }
    }
}

/// While it exists, every page of a paused heap is traced.
pub struct Reachability<'a> {
    pub pause: &'a Pause<'a>,
    covered: WholeHeap<'a>,
}

impl<'a> Reachability<'a> {
    pub fn begin(pause: &'a Pause<'a>) -> Reachability<'a> {
        Reachability { pause, covered: pause.begin_tracing().cover_all() }
    }

    pub fn clear_marks(&self) {
        self.covered.clear_marks();
    }

    /// The conservative roots. A private heap has none. Marking maps memory of its own, so this comes first.
    pub fn roots(&self, kernel_words: Span) -> Result<RootSet, Failure> {
        self.pause.world().map_or(Ok(RootSet::default()), |world| RootSet::find(world, kernel_words))
    }

    /// Marks all that the program can still reach.
    pub fn mark(&self, roots: &RootSet, visitor: MarkVisitor) -> Result<Thoroughness, Failure> {
        let (pause, tracer, attachments) = (self.pause, self.pause.tracer(), self.pause.attachments());
        let (scope, is_process) = (Scope::Table, pause.world().is_some());
        let from_roots = tracer.trace(&visitor, |marker| {
            roots.list.iter().for_each(|root| root.visit(marker));
            if is_process {
                root_set::for_each_kept(pause, |block| _ = marker.mark(block.address()));
            }
            pause.visit_callbacks(marker);
            visitor.keep_pinned(marker, &attachments, scope);
            // In the process heap any finalizer will run some day, and may free what its block refers to.
            attachments.finalizers.for_each(scope, |block, is_due| {
                if is_due || is_process {
                    visitor.keep(marker, block.address());
                }
            });
        });
        let from_weak_keys = visitor.keep_weak_values(tracer, &attachments, scope);
        tracer.check().map_err(Failure::Roots)?;
        Ok(if from_roots == Thoroughness::Once { from_weak_keys } else { from_roots })
    }
}
