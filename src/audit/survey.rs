//! A trace that frees nothing. It covers manual blocks too, and in the process heap it has more roots than a collection.

use super::roots::Roots;
use crate::collect::attachments::{Attachments, Scope};
use crate::collect::halt::Halt;
use crate::collect::keeper::Keeper;
use crate::heap::page::Page;
use crate::heap::sweep::Tracing;
use crate::os::sys::Errno;
use crate::os::world::StopError;
use crate::trace::Thoroughness;

/// Why an audit has no answer.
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

/// While it exists, every page of a halted heap is traced.
pub struct Survey<'a> {
    pub halt: &'a Halt<'a>,
    _tracing: Tracing<'static>,
}

impl<'a> Survey<'a> {
    pub fn begin(halt: &'a Halt<'a>) -> Survey<'a> {
        let survey = Survey { halt, _tracing: halt.begin_tracing() };
        survey.pages().for_each(Page::begin_trace);
        survey
    }

    pub fn pages(&self) -> impl Iterator<Item = &'static Page> + use<> {
        self.halt.owner.heap().directory.pages()
    }

    /// The conservative roots. A private heap has none. Marking maps memory of its own, so this comes first.
    pub fn roots(&self) -> Result<Roots, Failure> {
        self.halt.world.map_or(Ok(Roots(Vec::new())), |(world, _)| Roots::find(world))
    }

    /// Marks all that the program can still reach.
    pub fn mark(&self, roots: &Roots, keeper: Keeper, attachments: &Attachments) -> Result<Thoroughness, Failure> {
        let (halt, tracer) = (self.halt, &self.halt.tracer);
        let scope = Scope::Table(&tracer.heap.directory);
        let from_roots = tracer.trace(&keeper, |marker| {
            if let Some((world, _)) = halt.world {
                roots.visit(world, marker);
            }
            halt.visit_callbacks(marker);
            keeper.keep_pinned(marker, attachments, scope);
            // In the process heap any finalizer will run some day, and may free what its block refers to.
            attachments.for_each(scope, |block, attachment| {
                if attachment.is_due() || (attachment.has_finalizer() && halt.world.is_some()) {
                    keeper.keep(marker, block.address());
                }
            });
        });
        let from_weak_keys = keeper.keep_weak_values(tracer, attachments, scope);
        tracer.check().map_err(Failure::Roots)?;
        Ok(if from_roots == Thoroughness::Once { from_weak_keys } else { from_roots })
    }
}

impl Drop for Survey<'_> {
    fn drop(&mut self) {
        self.pages().for_each(Page::end_trace);
    }
}
