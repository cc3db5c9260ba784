//! A list of pages, linked through their entries. A page is on at most one.

use super::Page;
use super::directory::Directory;
use super::index::PageIndex;

#[derive(Clone, Copy, Default)]
pub struct PageList {
    first: PageIndex,
    last: PageIndex,
    len: u32,
}

impl PageList {
    pub fn len(self) -> usize {
        self.len as usize
    }
    pub fn push(&mut self, directory: &Directory, page: &Page) {
        let index = directory.index_of(page);
        page.previous.set(self.last);
        page.next.set(PageIndex::NONE);
        match directory.get(self.last) {
            Some(last) => last.next.set(index),
            None => self.first = index,
        }
        self.last = index;
        self.len += 1;
    }

    pub fn remove(&mut self, directory: &Directory, page: &Page) {
        let (previous, next) = (page.previous.get(), page.next.get());
        self.len -= 1;
        debug_assert!(previous != PageIndex::NONE || self.first == directory.index_of(page), "not on this list");
        match directory.get(previous) {
            Some(before) => before.next.set(next),
            None => self.first = next,
        }
        match directory.get(next) {
            Some(after) => after.previous.set(previous),
            None => self.last = previous,
        }
    }

    pub fn pop(&mut self, directory: &Directory) -> Option<&'static Page> {
        directory.get(self.first).inspect(|page| self.remove(directory, page))
    }

    /// The pages in order. The one just returned may be removed.
    pub fn iter(self, directory: &Directory) -> impl Iterator<Item = &'static Page> {
        core::iter::successors(directory.get(self.first), |page| directory.get(page.next.get()))
    }
}
