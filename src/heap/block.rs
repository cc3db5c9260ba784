//! One block, as a page and an index.

use core::sync::atomic::Ordering;

use super::kind::{Kind, TypeId};
use super::page::Page;
use crate::os::Span;
use crate::os::relaxed::Relaxed;

/// A hunk or a large block.
#[derive(Clone, Copy)]
pub struct Block {
    pub page: &'static Page,
    pub index: usize,
}

impl Block {
    #[inline(always)]
    pub fn address(self) -> usize {
        self.page.address_of(self.index)
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        self.page.block_size()
    }

    #[inline(always)]
    pub fn span(self) -> Span {
        self.address()..self.address() + self.size()
    }

    #[inline(always)]
    pub fn word(self) -> usize {
        self.index / 64
    }

    #[inline(always)]
    pub fn bit(self) -> u64 {
        1 << (self.index % 64)
    }

    #[inline(always)]
    pub fn is_live(self) -> bool {
        self.page.vacant(self.word()) & self.bit() == 0
    }

    #[inline(always)]
    pub fn type_id(self) -> TypeId {
        match self.page.kind() {
            Kind::Typed => TypeId(self.page.type_slot(self.index).get()),
            kind => TypeId(kind as u16),
        }
    }

    pub fn set_type(self, type_id: TypeId) {
        if self.page.kind() == Kind::Typed {
            self.page.type_slot(self.index).set(type_id.0);
        }
    }

    /// The block's place in a table that was sized by [`number_words`](super::sweep::number_words).
    #[inline(always)]
    pub fn number(self) -> usize {
        self.page.link.get() as usize * 64 + self.index
    }

    /// Whether the current trace keeps the block. It keeps all that it does not cover.
    #[inline]
    pub fn survives(self) -> bool {
        !self.page.is_traced() || self.page.marks(self.word()).load(Ordering::SeqCst) & self.bit() != 0
    }

    /// Keeps a pack from moving the block.
    #[inline]
    pub fn hold(self) {
        if self.page.is_traced() && self.page.kind() != Kind::Manual {
            let held = self.page.held(self.word());
            if held.get() & self.bit() == 0 {
                held.fetch_or(self.bit(), Ordering::Relaxed);
            }
        }
    }
}
