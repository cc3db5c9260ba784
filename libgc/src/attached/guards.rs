//! The guards around debugging blocks, and the record of where each such block was allocated.
//!
//! A block starts with a [`Header`], and a guard of [`TRAILER`] bytes follows what the client asked for. The client can
//! overwrite both, so the set of such blocks lies outside the heap, and a header is believed only if its checksum fits.

use core::ffi::{CStr, c_int};
use core::fmt;

use hunkgc::embed::{Address, Block, Escaped, HEAP, Span, print_line, probe};

use crate::base::block_set::{BlockSet, GRAIN};
use crate::base::kinds;
use crate::base::settings::Text;

pub const HEADER: usize = size_of::<Header>();
pub const TRAILER: usize = size_of_val(&GUARD);
/// It is no address.
const GUARD: u64 = 0xfdfd_fdfd_fdfd_fdfd;

const _: () = assert!(HEADER == 32 && HEADER >= GRAIN, "clients have the header's size compiled in");

static GUARDED: BlockSet = BlockSet::new();

/// Where a block was allocated.
#[derive(Clone, Copy)]
pub struct Site {
    file: Address,
    line: c_int,
}

impl Site {
    const UNKNOWN: Site = Site { file: Address::NULL, line: 0 };

    pub fn new(file: Text, line: c_int) -> Site {
        Site { file: Address::of(file), line }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let is_readable = probe::page_is_readable(self.file);
        // SAFETY: the name is a string, unless its library has been unloaded.
        let file = if is_readable { unsafe { CStr::from_ptr(self.file.as_ptr()) } } else { c"unknown" };
        write!(out, "{}:{}", Escaped(file.to_bytes()), self.line)
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    file: Address,
    size: usize,
    line: c_int,
    checksum: u32,
    guard: u64,
}

impl Header {
    #[inline(always)]
    fn new(size: usize, Site { file, line }: Site) -> Header {
        let mixed =
            (file.get() ^ size.rotate_left(21) ^ (line as usize).rotate_left(43)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        // With its top bit set, the word that it ends is no address.
        Header { file, size, line, checksum: (mixed >> 32) as u32 | 1 << 31, guard: GUARD }
    }

    #[inline(always)]
    fn site(self) -> Site {
        Site { file: self.file, line: self.line }
    }
}

/// A live block that has guards.
#[derive(Clone, Copy)]
pub struct Guarded(Block);

impl Guarded {
    #[inline(always)]
    pub fn of(block: Block) -> Option<Guarded> {
        (GUARDED.contains(block.address()) && block.size() > HEADER).then_some(Guarded(block))
    }

    fn room(self) -> usize {
        self.0.size() - HEADER - TRAILER
    }

    #[inline(always)]
    fn header(self) -> Option<Header> {
        // SAFETY: the block is live, and has room for a header.
        let header = unsafe { self.0.address().read::<Header>() };
        (header.checksum == Header::new(header.size, header.site()).checksum && header.size <= self.room())
            .then_some(header)
    }

    /// What the client asked for; or all that it may have, if the header is lost.
    pub fn data(self) -> Span {
        Span::sized(self.0.address() + HEADER, self.header().map_or(self.room(), |header| header.size))
    }

    pub fn site(self) -> Site {
        self.header().map_or(Site::UNKNOWN, Header::site)
    }

    #[inline(always)]
    fn has_trailer(self, header: Header) -> bool {
        // SAFETY: the header's size fits in the block.
        unsafe { (self.0.address() + HEADER + header.size).as_ptr::<u64>().read_unaligned() == GUARD }
    }

    #[inline(always)]
    fn check(self) {
        if !self.header().is_some_and(|header| header.guard == GUARD && self.has_trailer(header)) {
            self.report();
        }
    }

    /// Reports damage once, by mending it.
    #[cold]
    fn report(self) {
        let (data, site, name) = (self.data(), self.site(), kinds::describe(self.0, self.data().start));
        let (pointer, size, name) = (data.start, data.len(), Escaped(name.as_bytes()));
        let comma = if name.0.is_empty() { "" } else { ", " };
        match self.header() {
            None => print_line(format_args!("smashed guard before {pointer}, and the record of its block with it")),
            Some(header) => {
                let sides = [("before", header.guard == GUARD), ("after", self.has_trailer(header))];
                for (side, _) in sides.into_iter().filter(|&(_, is_whole)| !is_whole) {
                    print_line(format_args!(
                        "smashed guard {side} {pointer} ({size}-byte block from {site}{comma}{name})"
                    ));
                }
            }
        }
        // SAFETY: the size fits in the live block.
        unsafe { write(self.0.address(), size, site) };
    }
}

/// # Safety
/// The block must be live, with room for `size` bytes between its guards.
#[inline(always)]
unsafe fn write(block: Address, size: usize, site: Site) {
    // SAFETY: the caller vouches for the room, and the client has no use of these bytes.
    unsafe {
        block.as_ptr::<Header>().write(Header::new(size, site));
        (block + HEADER + size).as_ptr::<u64>().write_unaligned(GUARD);
    }
}

/// Guards a new block, unless memory is short.
///
/// # Safety
/// It must have room for `size` bytes between the guards.
#[inline(always)]
pub unsafe fn add(block: Address, size: usize, site: Site) -> Option<()> {
    // SAFETY: the conditions are the same.
    unsafe { write(block, size, site) };
    GUARDED.insert(block)
}

/// The part of any block that its client may use.
pub fn data_of(block: Block) -> Span {
    Guarded::of(block).map_or(block.span(), Guarded::data)
}

/// Checks a block that is being freed.
#[inline(always)]
pub fn forget(block: Block) {
    if let Some(guarded) = Guarded::of(block) {
        GUARDED.remove(block.address());
        guarded.check();
    }
}

/// Checks every block, and forgets the unmarked ones. The world must be stopped.
pub fn check_all() {
    GUARDED.retain(|inside| {
        let block = HEAP.directory.hunk_at(inside);
        block.inspect(|&block| Guarded(block).check()).is_some_and(Block::survives)
    });
}
