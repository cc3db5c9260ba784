//! The directory: one entry for each page, in a flat array that never moves.
//!
//! It is read with no lock. The entry of a live block's page is stable; for any other address the answer may be out of
//! date, but reading it is safe.

use core::sync::atomic::{AtomicUsize, Ordering};

use super::block::Block;
use super::class::{PAGE, divide};
use super::page::{Page, State};
use super::space::Space;
use crate::os::Span;
use crate::os::relaxed::Relaxed;

/// The position of a page within its heap. Page 0 is never used, and stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PageIndex(pub u32);

pub struct Directory {
    base: AtomicUsize,
    /// The bytes of pages that have entries.
    size: AtomicUsize,
    entries: AtomicUsize,
}

impl Directory {
    pub(super) const fn new() -> Directory {
        Directory { base: AtomicUsize::new(0), size: AtomicUsize::new(0), entries: AtomicUsize::new(0) }
    }

    pub(super) fn place(&self, space: &Space) {
        self.base.set(space.base);
        self.entries.set(space.directory.start);
    }

    pub(super) fn set_len(&self, pages: usize) {
        self.size.store(pages * PAGE, Ordering::Release);
    }

    /// The addresses that have entries.
    #[inline(always)]
    pub fn span(&self) -> Span {
        let size = self.size.load(Ordering::Acquire);
        self.base.get()..self.base.get() + size
    }

    /// The first entry. The others follow, one for each page of [`Directory::span`].
    #[inline(always)]
    pub fn entries(&self) -> *const Page {
        // SAFETY: it is set once, before any page is counted or handed out.
        unsafe { self.entries.settled() as *const Page }
    }

    /// The entry of a page that has had one.
    #[inline(always)]
    pub(super) fn entry(&self, index: usize) -> &'static Page {
        // SAFETY: entries are mapped before they are counted, stay mapped, and are valid as any bytes that are stored.
        unsafe {
            let entry = self.entries().add(index);
            core::hint::assert_unchecked(!entry.is_null());
            &*entry
        }
    }

    #[inline(always)]
    pub fn get(&self, index: PageIndex) -> Option<&'static Page> {
        (index.0 != 0).then(|| self.entry(index.0 as usize))
    }

    #[inline(always)]
    pub fn index_of(&self, page: &Page) -> PageIndex {
        PageIndex(((page as *const Page as usize - self.entries.get()) / size_of::<Page>()) as u32)
    }

    /// The entry for `address`, whatever it says.
    #[inline(always)]
    pub fn entry_at(&self, address: usize) -> Option<&'static Page> {
        let size = self.size.load(Ordering::Acquire);
        let offset = address.wrapping_sub(self.base.get());
        (offset < size).then(|| self.entry(offset / PAGE))
    }

    /// The first page of the run in use that holds `address`.
    #[inline(always)]
    pub fn page_at(&self, address: usize) -> Option<&'static Page> {
        let entry = self.entry_at(address)?;
        if entry.is_in_use() { Some(entry) } else { self.head_of(entry) }
    }

    #[inline]
    fn head_of(&self, entry: &Page) -> Option<&'static Page> {
        let (first, index) = (entry.pages(), self.index_of(entry).0 as usize);
        let head = (entry.state() == State::Rest && first < index).then(|| self.entry(first))?;
        (head.is_in_use() && index < first + head.pages()).then_some(head)
    }

    /// The hunk that holds `address`, live or not.
    #[inline(always)]
    pub fn hunk_at(&self, address: usize) -> Option<Block> {
        self.page_at(address)?.block_at(address)
    }

    /// The live block that holds `address`.
    #[inline(always)]
    pub fn block_at(&self, address: usize) -> Option<Block> {
        self.hunk_at(address).filter(|block| block.is_live())
    }

    /// The hunk that starts at `address`, live or not, given its `entry`, if that is the first page of its run.
    #[inline(always)]
    pub fn hunk_starting_at(entry: &'static Page, address: usize) -> Option<Block> {
        let (index, is_start) = divide(address.wrapping_sub(entry.first.get()), entry.reciprocal.get());
        (is_start && entry.state() > State::Large).then_some(Block { page: entry, index })
    }

    /// That hunk, if it is live.
    #[inline(always)]
    pub fn block_starting_at(entry: &'static Page, address: usize) -> Option<Block> {
        let block = Directory::hunk_starting_at(entry, address)?;
        block.is_live().then_some(block)
    }

    /// The first page of every run in use and every hole, in address order.
    pub(super) fn heads(&self) -> impl Iterator<Item = &'static Page> {
        let mut index = 1;
        core::iter::from_fn(move || {
            while index < self.size.get() / PAGE {
                let page = self.entry(index);
                if page.state() >= State::Hole {
                    index += page.pages();
                    return Some(page);
                }
                index += 1;
            }
            None
        })
    }

    /// The first page of every run in use, in address order. The heap must be locked, or not in use.
    pub fn pages(&self) -> impl Iterator<Item = &'static Page> {
        self.heads().filter(|page| page.is_in_use())
    }
}
