//! A list of pages, linked through their entries. A page is on at most one.

use super::directory::{Directory, PageIndex};
use super::page::Page;
use crate::os::relaxed::Relaxed;

#[derive(Clone, Copy, Default)]
pub struct List {
    first: PageIndex,
    last: PageIndex,
}

impl List {
    pub fn push(&mut self, directory: &Directory, page: &Page) {
        let index = directory.index_of(page);
        page.previous.set(self.last.0);
        page.next.set(0);
        match directory.get(self.last) {
            Some(last) => last.next.set(index.0),
            None => self.first = index,
        }
        self.last = index;
    }

    pub fn remove(&mut self, directory: &Directory, page: &Page) {
        let (previous, next) = (PageIndex(page.previous.get()), PageIndex(page.next.get()));
        match directory.get(previous) {
            Some(before) => before.next.set(next.0),
            None => self.first = next,
        }
        match directory.get(next) {
            Some(after) => after.previous.set(previous.0),
            None => self.last = previous,
        }
    }

    pub fn pop(&mut self, directory: &Directory) -> Option<&'static Page> {
        directory.get(self.first).inspect(|page| self.remove(directory, page))
    }

    /// The pages in order. The one just returned may be removed.
    pub fn iter(self, directory: &Directory) -> impl Iterator<Item = &'static Page> {
        core::iter::successors(directory.get(self.first), |page| directory.get(PageIndex(page.next.get())))
    }
}
