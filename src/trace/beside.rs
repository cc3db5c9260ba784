//! Marking while the program runs.
//!
//! Whatever the program writes meanwhile is scanned again later, so such a marker may read any value. It only has to
//! keep from faulting, and from calling the program. Pages are held, so small collectable hunks stay readable. The program may
//! protect any other memory, so the kernel copies that. All else is *deferred* to a pause.

use core::mem::MaybeUninit;

use super::marker::Marker;
use super::work::{LONGEST_SPAN, Task, Work};
use crate::base::WORD;
use crate::base::address::{Address, Span};
use crate::heap::page::Page;
use crate::os::kernel::probe;

/// What a marker beside the program may do.
#[derive(Clone, Copy)]
pub struct Beside {
    /// It may ask the kernel to copy memory, which a seccomp filter could punish.
    pub may_copy: bool,
}

impl Marker<'_> {
    /// Leaves the `work` for a pause, and returns true, if the program is running.
    #[inline(always)]
    pub(super) fn defers(&mut self, work: impl FnOnce() -> Work) -> bool {
        self.tracer.beside.is_some() && {
            self.defer(work());
            true
        }
    }

    /// Scans conservative words that may not be readable.
    pub(super) fn scan_copy(&mut self, span: Span, beside: Beside) {
        for piece in span.pieces(LONGEST_SPAN) {
            // SAFETY: a copy is readable.
            if with_copy(piece, beside, |copy| unsafe { self.scan_words(Span::sized(copy, piece.len())) }).is_none() {
                self.defer(Work::for_later(Task::Words, piece));
            }
        }
    }

    /// Scans the live blocks of a manual page. Only a pause finds guests for sure, and skips what was never touched.
    pub(super) fn scan_copy_of_page(&mut self, page: &'static Page, beside: Beside) {
        let mut scan_piece = |piece: Span| {
            with_copy(piece, beside, |copy| {
                page.for_each_span_over(
                    piece,
                    |word| page.live(word),
                    |live| {
                        let live = live.within(piece);
                        // SAFETY: that is a part of the copy.
                        unsafe { self.scan_words(Span::sized(copy + (live.start - piece.start), live.len())) }
                    },
                )
            })
        };
        let is_plain = !page.is_mixed() && page.block_size() <= LONGEST_SPAN;
        if !is_plain || page.span().pieces(LONGEST_SPAN).try_for_each(&mut scan_piece).is_none() {
            self.defer(Work::on_block(Task::Page, page.address_of(0)));
        }
    }
}

/// Calls `work` with the address of a copy of an aligned `piece`, unless that is not all readable or may not be copied.
#[inline(never)]
fn with_copy(piece: Span, beside: Beside, work: impl FnOnce(Address)) -> Option<()> {
    let mut buffer = [MaybeUninit::<Address>::uninit(); LONGEST_SPAN / WORD];
    let copy = &mut buffer[..piece.len() / WORD];
    (beside.may_copy && probe::try_copy(piece.start, copy)).then(|| work(Address::of(copy.as_ptr())))
}
