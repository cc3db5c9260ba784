//! A page while a trace covers it. Its shape cannot change then, so a marker reads it with plain loads.

use core::sync::atomic::AtomicU64;

use super::kind::Kind;
use super::page::{Note, Page};
use crate::os::memory;
use crate::os::relaxed::Relaxed;

/// What a marker does with a pointer into a page. The values below `Closely` need no second look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Trace {
    Off,
    Leaf,
    Words,
    Typed,
    /// The block is large, or large enough to hold a guard page.
    Closely,
}

impl Page {
    #[inline(always)]
    pub fn trace(&self) -> Trace {
        // SAFETY: only values of `Trace` are stored.
        unsafe { core::mem::transmute(self.trace.get()) }
    }

    #[inline(always)]
    pub fn is_traced(&self) -> bool {
        self.trace() != Trace::Off
    }

    /// Includes the page in a trace. Hunks that are no blocks start out marked, so a marker tests one bit only.
    pub fn begin_trace(&self) {
        self.for_each_live_word(|word, live| self.marks(word).set(!live));
        self.trace.set(match self.kind() {
            _ if self.is_large() => Trace::Closely,
            Kind::Leaf => Trace::Leaf,
            Kind::Typed => Trace::Typed,
            _ if self.block_size() >= memory::LEAST_SYSTEM_PAGE => Trace::Closely,
            _ => Trace::Words,
        } as u8);
    }

    pub fn end_trace(&self) {
        if self.kind() != Kind::Manual {
            (0..self.words()).for_each(|word| self.held(word).set(0));
        }
        self.notes.set(self.notes.get() & Note::Remapped as u8);
        self.trace.set(Trace::Off as u8);
    }

    /// Like [`Page::trace`], with a plain load.
    ///
    /// # Safety
    /// The heap must be at rest.
    #[inline(always)]
    pub unsafe fn settled_trace(&self) -> Trace {
        // SAFETY: the caller vouches that nothing writes it, and only values of `Trace` are stored.
        unsafe { core::mem::transmute(self.trace.settled()) }
    }

    /// # Safety
    /// The page must be traced, so that it cannot change.
    #[inline(always)]
    pub unsafe fn geometry(&self) -> Geometry {
        // SAFETY: the caller vouches that nothing writes these.
        unsafe {
            let (first, reciprocal, size) =
                (self.first.settled(), self.reciprocal.settled(), self.size.settled() as usize);
            Geometry {
                trace: self.settled_trace(),
                first,
                reciprocal,
                size,
                marks_end: (self.free_bit.settled() / 8) as *const AtomicU64,
            }
        }
    }
}

/// What a marker needs to know of a page of hunks.
pub struct Geometry {
    pub trace: Trace,
    pub first: usize,
    pub reciprocal: u64,
    pub size: usize,
    /// Just past the first word of marks. The others lie before that.
    pub marks_end: *const AtomicU64,
}
