//! A heap's write barrier: the program's promise to report the pointers that it stores, and a [`check`] that it does.

mod check;

use once_cell::race::OnceBox;

use super::progress::cards::Cards;
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::runtime::lock::Lock;
use crate::runtime::options;

pub struct Barrier {
    cards: OnceBox<Cards>,
    /// Each block's address with null and with each reference in it, in order, as the last collection left them.
    noted: Lock<Option<Vec<(Address, Address)>>>,
}

impl Barrier {
    pub(super) const fn new() -> Barrier {
        Barrier { cards: OnceBox::new(), noted: Lock::new(None) }
    }

    /// The table, which the program promises to keep from now on.
    pub(super) fn declare(&self) -> Result<&Cards, Errno> {
        self.cards.get_or_try_init(|| fallible::try_zeroed().ok_or(Errno::NO_MEMORY))
    }

    #[inline]
    pub fn cards(&self) -> Option<&Cards> {
        self.cards.get()
    }

    /// Notes that the library has put the program's pointers in `span`.
    #[inline]
    pub fn note(&self, span: Span) {
        self.cards().inspect(|cards| cards.note(span));
    }

    #[inline]
    pub fn is_checked(&self) -> bool {
        options::CHECK_BARRIER.get() && self.cards().is_some()
    }
}
