//! One block, as a page and an index.

use core::sync::atomic::{AtomicU16, AtomicU64};

use super::class::{ALIGNMENT, PAGE};
use super::kind::{Kind, TypeId};
use super::{Page, remote};
use crate::base::address::{Address, Span};
use crate::base::relaxed::Relaxed;

const MOST_HUNKS: usize = PAGE / ALIGNMENT;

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

    /// The hunk that comes this many after this one, in the same bitmap word.
    #[inline(always)]
    pub fn later(self, count: usize) -> Block {
        debug_assert!(self.index % 64 + count < 64 && self.index + count < self.page.hunks());
        Block { page: self.page, index: self.index + count }
    }

    /// A number that no other hunk has. The hunks of a bitmap word differ only in its lowest six bits.
    #[inline(always)]
    pub fn key(self) -> usize {
        Address::of(self.page).get() / size_of::<Page>() * MOST_HUNKS + self.index
    }

    /// # Safety
    /// The key must be that of a hunk of a page that is in use.
    #[inline(always)]
    pub unsafe fn of_key(key: usize) -> Block {
        // SAFETY: the caller vouches for the page, and `key` has only shifted the address of its entry.
        let page = unsafe { &*Address::new(key / MOST_HUNKS * size_of::<Page>()).as_ptr::<Page>() };
        Block { page, index: key % MOST_HUNKS }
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
        let is_in = |hunks: u64| hunks & self.bit() != 0;
        let is_freed = || is_in(remote::freed(self.free_word(), self.remote_word()));
        match self.page.kind() {
            Kind::Manual => !is_freed(),
            _ => !(self.is_dead() || is_freed() || is_in(self.page.claimed(self.word()))),
        }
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
