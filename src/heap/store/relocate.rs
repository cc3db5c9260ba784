//! Growing a large block when the process may not map both it and its successor, as under `ulimit -v`.

use super::huge::{CHUNK_PAGES, Use};
use super::{RunRequest, Store};
use crate::base::address::Span;
use crate::base::extent::Position;
use crate::heap::page::class::PAGE;
use crate::heap::page::directory::Directory;
use crate::heap::page::index::{PageIndex, Run};
use crate::heap::page::{Note, Page};
use crate::os::kernel::memory;
use crate::os::output::fatal;

impl Store {
    /// Moves the large block of `old` to the top, with room for `pages`, and frees its run. Each chunk is unmapped as soon
    /// as it has moved. If that fails, the block is as it was.
    pub(in crate::heap) fn relocate(
        &mut self,
        directory: &Directory,
        old: &Page,
        pages: usize,
    ) -> Option<&'static Page> {
        let (source, start) = (directory.run_of(old), self.top.align_up(CHUNK_PAGES));
        self.admit(pages - source.len()).filter(|()| start.number() + pages <= self.space.most_pages)?;
        self.map(directory, Run::new(start + source.len(), start + pages)).ok()?;
        let request = RunRequest { kind: old.kind(), class: None, pages, alignment: PAGE, usage: Use::Sparse };
        let (new, _) = self.describe(directory, request, start)?;
        [old, new].iter().for_each(|page| page.note(Note::Remapped));
        let moved = self.move_chunks(source, start);
        let has_moved = moved == source.len();
        if !has_moved && self.move_chunks(Run::sized(start, moved), source.start) != moved {
            fatal!("out of memory: another thread took the addresses of the block at {}", old.address_of(0));
        }
        self.put(directory, if has_moved { old } else { new });
        has_moved.then_some(new)
    }

    /// Moves pages in use to unmapped ones from `target` on. Returns how many it could.
    fn move_chunks(&mut self, source: Run, target: PageIndex) -> usize {
        let mut moved = 0;
        for piece in source.pieces(CHUNK_PAGES) {
            let place = Run::sized(target + moved, piece.len());
            if self.mapped.first(place, false).is_some() && self.map_again(place).is_err() {
                break;
            }
            let (from, to) = (self.addresses(piece), self.addresses(place).start);
            // Moved pages bring their advice along.
            self.huge.withdraw(&self.space, piece);
            // SAFETY: both runs are the caller's, and mapped.
            unsafe {
                let done = memory::move_pages(from, to);
                memory::copy(Span::new(from.start + done, from.end), to + done);
            }
            self.unmap(piece);
            moved += piece.len();
        }
        moved
    }
}
