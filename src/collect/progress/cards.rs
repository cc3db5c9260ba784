//! The table of a write barrier: one byte, a *card*, for each 512 bytes of addresses.
//!
//! The program sets a card after it has stored a pointer, and a pause clears it. Addresses that lie a multiple of the
//! table's period apart share a card. So the barrier takes any address and tests nothing, and the table never grows.

use core::sync::atomic::{AtomicU8, AtomicU64};

use crate::base::address::{Address, Span};
use crate::base::fallible::Zeroable;
use crate::base::relaxed::Relaxed;
use crate::os::arch;

/// `hunkgc_inline.h` promises these two.
const CARD: usize = 512;
const COUNT: usize = 1 << 24;
const PERIOD: usize = CARD * COUNT;
/// Cards are searched in groups of this many words, most of which are zero.
const GROUP: usize = 8;
/// The search fetches this many cards ahead, since the processor does not cross system pages by itself.
const AHEAD: usize = 4096;

#[repr(transparent)]
pub struct Cards([AtomicU64; COUNT / 8]);

// SAFETY: integers only.
unsafe impl Zeroable for Cards {}

impl Cards {
    fn card(&self, address: Address) -> &AtomicU8 {
        // SAFETY: the byte lies in the table. Its word is used only in a pause, when no byte is.
        unsafe { &*self.0.as_ptr().cast::<AtomicU8>().add(address.get() / CARD % COUNT) }
    }

    fn over(&self, span: Span) -> impl Iterator<Item = &AtomicU8> {
        Span::new(span.start.align_down(CARD), span.end).step_by(CARD).take(COUNT).map(|address| self.card(address))
    }

    /// Does what the barrier does, for a write by the library.
    pub fn note(&self, written: Span) {
        self.over(written).for_each(|card| card.set(1));
    }

    pub fn has_any(&self, span: Span) -> bool {
        self.over(span).any(|card| card.get() != 0)
    }

    /// Clears the cards of `span`, which is of whole pages, and calls `each` with all of the `heap` that they stood for.
    /// Beyond the heap's first period it does nothing, since those cards come earlier. The heap is at rest.
    pub fn take(&self, span: Span, heap: Span, mut each: impl FnMut(Span)) {
        let mut give = |written: Span| {
            let alike = (written.start.get()..heap.end.get()).step_by(PERIOD).take_while(|_| !written.is_empty());
            alike.for_each(|start| each(Span::sized(Address::new(start), written.len()).within(heap)));
        };
        let mut open = Span::EMPTY;
        for start in span.within(Span::sized(heap.start, PERIOD)).step_by(GROUP * 8 * CARD) {
            let words = &self.0[start.get() / CARD % COUNT / 8..][..GROUP];
            arch::prefetch(Address::of(words.as_ptr()) + AHEAD);
            // SAFETY: nobody writes cards while the heap is at rest.
            if words.iter().fold(0, |any, word| any | unsafe { word.settled() }) == 0 {
                continue;
            }
            let cards = words.iter().flat_map(|word| word.get().to_ne_bytes());
            for (card, _) in cards.enumerate().filter(|&(_, card)| card != 0) {
                let written = Span::sized(start + card * CARD, CARD);
                if written.start == open.end {
                    open.end = written.end;
                } else {
                    give(core::mem::replace(&mut open, written));
                }
            }
            words.iter().for_each(|word| word.set(0));
        }
        give(open);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::fallible;

    #[test]
    fn a_card_stands_for_each_period_of_a_heap_and_is_taken_once() {
        let (cards, start) = (fallible::try_zeroed::<Cards>().unwrap(), Address::new(5 * PERIOD - (1 << 21)));
        let heap = Span::sized(start, PERIOD + (4 << 20));
        cards.note(Span::sized(start + PERIOD + 1000, 100));
        cards.note(Span::sized(start + (8 << 20), 1));
        let take = || {
            let mut found = Vec::new();
            heap.pieces(4 << 20).for_each(|step| cards.take(step, heap, |it| found.push((it.start - start, it.len()))));
            found
        };
        assert_eq!(take(), [(512, 1024), (PERIOD + 512, 1024), (8 << 20, 512)]);
        assert_eq!(take(), []);
    }
}
