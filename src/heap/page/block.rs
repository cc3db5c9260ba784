//! One block, as a page and an index.

use core::sync::atomic::{AtomicU16, AtomicU64};

use super::kind::{Kind, TypeId};
use super::{Page, remote};
use crate::base::address::{Address, Span};
use crate::base::relaxed::Relaxed;

/// A hunk, a large block or a guest.
#[derive(Clone, Copy)]
pub struct Block {
    pub page: &'static Page,
    /// Below the number of hunks that the page had when the block was found.
    pub(in crate::heap) index: usize,
}

impl Block {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.index
    }

    #[inline(always)]
    pub fn address(self) -> Address {
        self.page.address_of(self.index)
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        if self.page.holds_guests() { self.guest_size() } else { self.page.block_size() }
    }

    #[inline(always)]
    pub fn span(self) -> Span {
        Span::sized(self.address(), self.size())
    }

    #[inline(always)]
    pub fn word(self) -> usize {
        self.index / 64
    }

    #[inline(always)]
    pub fn bit(self) -> u64 {
        1 << (self.index % 64)
    }

    /// The word of the free bitmap that has the block's bit.
    #[inline(always)]
    pub(in crate::heap) fn free_word(self) -> &'static AtomicU64 {
        // SAFETY: the page's table had this position when the block was found.
        unsafe { self.page.table_word(self.word()) }
    }

    /// Those of the free and the remote bitmap, found together.
    #[inline(always)]
    pub(in crate::heap) fn free_and_remote_words(self) -> (&'static AtomicU64, &'static AtomicU64) {
        let free = self.free_word();
        // SAFETY: the remote bitmap follows the free one.
        (free, unsafe { &*core::ptr::from_ref(free).wrapping_add(self.page.words()) })
    }

    /// The word of the remote bitmap that has the block's bit.
    #[inline(always)]
    pub(in crate::heap) fn remote_word(self) -> &'static AtomicU64 {
        // SAFETY: as above.
        unsafe { self.page.table_word(self.page.words() + self.word()) }
    }

    #[inline(always)]
    pub fn is_live(self) -> bool {
        let freed = remote::freed(self.free_word(), self.remote_word());
        let claimed = if self.page.kind() == Kind::Manual { 0 } else { self.page.claimed(self.word()) };
        (freed | claimed) & self.bit() == 0
    }

    #[inline(always)]
    fn type_slot(self) -> &'static AtomicU16 {
        // SAFETY: the largest table has a type for this index.
        unsafe { &*self.page.types().add(self.index) }
    }

    #[inline(always)]
    pub fn type_id(self) -> TypeId {
        match self.page.kind() {
            Kind::Typed => TypeId(self.type_slot().get()),
            kind => TypeId(kind as u16),
        }
    }

    pub fn set_type(self, type_id: TypeId) {
        if self.page.kind() == Kind::Typed {
            self.type_slot().set(type_id.0);
        }
    }
}
