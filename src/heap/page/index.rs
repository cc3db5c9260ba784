//! Positions of pages.

use crate::base::relaxed::Relaxed;
use core::ops::{Add, Sub};
use core::sync::atomic::AtomicU32;

use crate::base::extent::{Extent, Position};

/// The position of a page within its heap. Page 0 is never used, and stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PageIndex(u32);

/// Adjacent pages.
pub type Run = Extent<PageIndex>;

impl PageIndex {
    pub const NONE: PageIndex = PageIndex(0);
    /// The lowest page that is used.
    pub const FIRST: PageIndex = PageIndex(1);

    pub fn align_down(self, pages: usize) -> PageIndex {
        PageIndex::from_number(self.number() / pages * pages)
    }

    pub fn align_up(self, pages: usize) -> PageIndex {
        PageIndex::from_number(self.number().next_multiple_of(pages))
    }
}

impl Position for PageIndex {
    const ZERO: PageIndex = PageIndex::NONE;

    #[inline(always)]
    fn from_number(number: usize) -> PageIndex {
        debug_assert!(number <= u32::MAX as usize);
        PageIndex(number as u32)
    }

    #[inline(always)]
    fn number(self) -> usize {
        self.0 as usize
    }
}

impl Add<usize> for PageIndex {
    type Output = PageIndex;

    #[inline(always)]
    fn add(self, pages: usize) -> PageIndex {
        PageIndex::from_number(self.number() + pages)
    }
}

impl Sub<usize> for PageIndex {
    type Output = PageIndex;

    #[inline(always)]
    fn sub(self, pages: usize) -> PageIndex {
        PageIndex::from_number(self.number() - pages)
    }
}

/// A field of a page's entry that names another page, or none.
#[repr(transparent)]
pub struct PageLink(AtomicU32);

impl PageLink {
    #[inline(always)]
    pub fn get(&self) -> PageIndex {
        PageIndex(self.0.get())
    }

    #[inline(always)]
    pub fn set(&self, page: PageIndex) {
        self.0.set(page.0);
    }
}
