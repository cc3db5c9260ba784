//! What the program has written since a marker last looked, by either source: the kernel, or the program's barrier.
//!
//! Both may report too much. Neither reports too little: a failure is an error, after which no mark can be trusted.

use super::cards::Cards;
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::fallible;
use crate::heap::Heap;
use crate::heap::page::Note;
use crate::heap::page::class::PAGE;
use crate::os::kernel::memory;
use crate::os::kernel::pagemap::Pagemap;
use crate::os::kernel::writes::WriteTracker;

/// Less static data is scanned sooner than the kernel is asked about it.
const LEAST_TRACKED: usize = 256 << 10;
/// The kernel looks through this much clean memory in the time of one system call.
const BRIDGED: usize = 256 << 10;

pub enum Writes {
    /// The kernel sees every write, also to manual blocks and to these `statics`, which have been scanned whole.
    Pages { tracker: WriteTracker, statics: Vec<Span> },
    /// The program notes what it stores in collectable blocks.
    Cards(&'static Cards),
}

/// What becomes of a part of the heap once its writes have been reported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Then {
    /// It counts as unwritten until its next write, which costs the program a fault.
    Track,
    /// The same, unless it is being allocated from. Such a part is sure to be written, and may as well count so.
    TrackOld,
    /// It may be reported again.
    Leave,
}

impl Writes {
    /// Starts on a heap, with its barrier's `cards` if it has any. Until its first [`Writes::report`] all is written.
    pub fn open(heap: &Heap, cards: Option<&'static Cards>) -> Result<Writes, Errno> {
        let by_kernel = || {
            let tracker = WriteTracker::open().inspect(|_| heap.shun_huge_pages())?;
            Ok(Writes::Pages { tracker, statics: Vec::new() })
        };
        cards.map_or_else(by_kernel, |cards| Ok(Writes::Cards(cards)))
    }

    pub fn are_from_kernel(&self) -> bool {
        matches!(self, Writes::Pages { .. })
    }

    /// Whether it still works. The program may have closed the descriptor, or be the child of a `fork`.
    pub fn is_usable(&self) -> bool {
        if let Writes::Pages { tracker, .. } = self { tracker.is_usable() } else { true }
    }

    /// Comes before the reports of each pause. Memory that has been mapped since the last one counts as written.
    pub fn cover(&self, heap: &Heap) -> Result<(), Errno> {
        let Writes::Pages { tracker, .. } = self else { return Ok(()) };
        heap.try_for_each_mapped(heap.directory.span(), |part| tracker.cover(part))
    }

    /// Calls `each` with the written parts of `span`, which is of whole pages of a heap at rest. Returns the bytes whose
    /// next write will fault. The spans of one walk must go up from the start of the heap.
    pub fn report(
        &self,
        heap: &Heap,
        pagemap: &Pagemap,
        span: Span,
        then: Then,
        mut each: impl FnMut(Span),
    ) -> Result<usize, Errno> {
        if let Writes::Cards(cards) = self {
            cards.take(span, heap.directory.span(), each);
            return Ok(0);
        }
        let mut protected = 0;
        for_each_suspect(heap, pagemap, span, |suspect| {
            let pages = Span::new(suspect.start.align_down(PAGE), suspect.end);
            for (part, is_young) in parts_in_use(heap, pages, then != Then::Track) {
                if is_young {
                    each(part.within(suspect));
                    continue;
                }
                pagemap.for_each_written(part.within(suspect), then != Then::Leave, |written| {
                    protected += if then == Then::Leave { 0 } else { written.len() };
                    each(written)
                })?;
            }
            Ok(())
        })?;
        Ok(protected)
    }

    /// Calls `each` with the parts of a `span` of static data that a marker has to scan, in a pause.
    pub fn report_static(&mut self, pagemap: &Pagemap, span: Span, mut each: impl FnMut(Span)) {
        let inner = memory::whole_pages(span);
        let (Writes::Pages { tracker, statics }, LEAST_TRACKED..) = (self, inner.len()) else { return each(span) };
        let is_known = statics.contains(&inner);
        span.without(if is_known { inner } else { Span::EMPTY }).into_iter().for_each(&mut each);
        let is_listed = is_known || fallible::try_push(statics, inner).is_some();
        let written = |part| _ = is_known.then(|| each(part));
        if is_listed && tracker.cover(inner).and_then(|()| pagemap.for_each_written(inner, true, written)).is_err() {
            statics.retain(|&known| known != inner);
            is_known.then(|| each(inner));
        }
    }

    /// Has all static data scanned whole once more.
    pub fn forget_statics(&mut self) {
        if let Writes::Pages { tracker, statics } = self {
            statics.drain(..).for_each(|span| tracker.release(span));
        }
    }

    /// Spares the free pages in `span` their faults. The program may be running.
    pub fn spare_free_pages(&self, heap: &Heap, span: Span) {
        if let Writes::Pages { tracker, .. } = self {
            let is_free = |page| heap.directory.page_at(page).is_none().then_some(());
            tracker.unprotect(stretches(span, is_free).map(|(part, ())| part));
        }
    }

    /// Stops tracking `span`. The program may be running.
    pub fn release(&self, heap: &Heap, span: Span) {
        if let Writes::Pages { tracker, .. } = self {
            let _ = heap.try_for_each_mapped::<()>(span, |part| {
                tracker.release(part);
                Ok(())
            });
        }
    }
}

/// Calls `each` with stretches of `span` that hold all its written pages, until it fails.
fn for_each_suspect(
    heap: &Heap,
    pagemap: &Pagemap,
    span: Span,
    mut each: impl FnMut(Span) -> Result<(), Errno>,
) -> Result<(), Errno> {
    heap.try_for_each_mapped(span, |mapped| {
        let (mut open, mut outcome) = (Span::EMPTY, Ok(()));
        pagemap.for_each_unprotected(mapped, |part| {
            if !open.is_empty() && part.start - open.end <= BRIDGED {
                open.end = part.end;
            } else {
                outcome = outcome.and_then(|()| each(core::mem::replace(&mut open, part)));
            }
        })?;
        outcome.and_then(|()| each(open))
    })
}

/// The stretches of `span` that are in use, and for each whether it has young hunks, if the caller `asks` that.
fn parts_in_use(heap: &Heap, span: Span, asks: bool) -> impl Iterator<Item = (Span, bool)> {
    stretches(span, move |at| heap.directory.page_at(at).map(|page| asks && page.has(Note::Young) && !page.is_large()))
}

/// The longest stretches of pages in `span` for which `sort` gives the same answer, leaving out those with none.
fn stretches<T: PartialEq>(span: Span, sort: impl Fn(Address) -> Option<T>) -> impl Iterator<Item = (Span, T)> {
    let mut pages = span.step_by(PAGE).map(move |start| (start, sort(start))).peekable();
    core::iter::from_fn(move || {
        let (start, kind) = pages.find(|(_, kind)| kind.is_some())?;
        let more = core::iter::from_fn(|| pages.next_if(|(_, next)| *next == kind)).count();
        Some((Span::sized(start, (1 + more) * PAGE), kind?))
    })
}
