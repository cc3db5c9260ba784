//! A heap's addresses: a directory, tables of bitmaps and pages, each mapped only as far as it is used.
//!
//! Nothing is reserved, so a heap costs no address space under `ulimit -v` and the kernel can refuse what it cannot
//! back. Spaces lie far from where the kernel puts other mappings, at addresses that integers and text do not resemble.

use crate::base::address::{Address, Span};
use crate::base::extent::Position;
use crate::heap::page::Page;
use crate::heap::page::class::PAGE;
use crate::heap::page::directory::Directory;
use crate::heap::page::index::Run;
use crate::os::kernel::{auxiliary, memory};

/// The alignment of a space's pages: that of a huge page.
pub const CHUNK: usize = 2 << 20;
/// The address range of a private heap with a limit of 4 GiB or less. A greater one takes several in a row.
pub const SLOT: usize = Space::extent(4 << 30);
/// Tables and the guests' entries need at most this share of the pages: four bitmaps and a type for each of the smallest hunks.
const TABLE_SHARE: usize = 6;

/// Addresses of which a prefix is mapped.
pub struct Region {
    pub start: Address,
    pub mapped: usize,
    room: usize,
}

impl Region {
    const fn new(start: Address, room: usize) -> Region {
        Region { start, mapped: 0, room }
    }

    /// Maps at least the first `size` bytes.
    pub fn cover(&mut self, size: usize) -> Option<()> {
        if size > self.mapped {
            let roomy = size.max(self.mapped + self.mapped / 4).next_multiple_of(PAGE).min(self.room);
            let span = Span::new(self.start + self.mapped, self.start + roomy);
            (roomy >= size && memory::map_at(span).is_ok()).then_some(())?;
            if roomy >= CHUNK {
                memory::advise_huge(Span::new(self.start, span.end), false);
            }
            self.mapped = roomy;
        }
        Some(())
    }

    pub fn span(&self) -> Span {
        Span::sized(self.start, self.mapped)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: the region mapped this, and its heap is going.
        unsafe { memory::unmap(self.span()) };
    }
}

pub struct Space {
    pub directory: Region,
    /// A second entry for each page, which only mixed ones use.
    pub guests: Region,
    pub tables: Region,
    /// The address of page 0, which is never used.
    pub base: Address,
    pub most_pages: usize,
}

/// The size of the address space, going by where the kernel put the stack.
pub fn address_space() -> usize {
    auxiliary::first_stack_top().get().next_power_of_two().min(1 << 47)
}

impl Space {
    /// Tells a `directory` where the pages and their entries lie.
    pub fn place(&self, directory: &Directory) {
        directory.place(self.base, self.directory.start, self.guests.start);
    }

    pub const NONE: Space = Space {
        directory: Region::new(Address::NULL, 0),
        guests: Region::new(Address::NULL, 0),
        tables: Region::new(Address::NULL, 0),
        base: Address::NULL,
        most_pages: 0,
    };

    const fn directory_size(span: usize) -> usize {
        (span / PAGE * size_of::<Page>()).next_multiple_of(CHUNK)
    }

    const fn tables_size(span: usize) -> usize {
        Space::directory_size(span) + (span / TABLE_SHARE).next_multiple_of(CHUNK)
    }

    /// The addresses that a space with `span` bytes of pages takes in all.
    pub const fn extent(span: usize) -> usize {
        Space::tables_size(span) + span
    }

    /// Claims the addresses from `start` by mapping the first of them, for `span` bytes of pages.
    pub fn at(start: Address, span: usize) -> Option<Space> {
        let (directory, tables) = (Space::directory_size(span), Space::tables_size(span));
        let mut space = Space {
            directory: Region::new(start, directory),
            guests: Region::new(start + directory, directory),
            tables: Region::new(start + 2 * directory, tables - 2 * directory),
            base: start + tables,
            most_pages: span / PAGE,
        };
        space.directory.cover(PAGE)?;
        space.tables.cover(PAGE).map(|()| space)
    }

    /// A space for a shared heap: within an eighth of the address space, which gives 12 TiB of pages.
    ///
    /// Sanitizers, emulators and other copies of this library may be in the way, so several places are tried.
    pub fn find_large() -> Option<Space> {
        let eighth = address_space() / 8;
        // The stack's address is random, which makes the heap's so. The upper bytes are never ASCII text.
        let offset =
            (eighth / 32 + (auxiliary::first_stack_top().get() >> 12) % 0x3_0000 * (eighth >> 24)) / CHUNK * CHUNK;
        let span = eighth / 4 * 3;
        (0..8)
            .flat_map(|shift| [3, 1, 4, 2, 6].map(|place| place * eighth + offset + shift * (eighth / 256)))
            .find_map(|start| Space::at(Address::new(start), span))
    }

    pub fn addresses(&self, run: Run) -> Span {
        Span::new(self.base + run.start.number() * PAGE, self.base + run.end.number() * PAGE)
    }

    /// All the addresses that this space may come to use.
    pub fn reach(&self) -> Span {
        Span::new(self.directory.start, self.base + self.most_pages * PAGE)
    }
}
