//! The guards around debugging blocks, and the record of where each such block was allocated.
//!
//! A block starts with [`HEADER`] guard bytes, and at least [`TRAILER`] more follow what the client asked for. The page
//! of such a block is flagged, which makes `GC_free` look here.

use core::ffi::{CStr, c_int};

use hunkgc::embed::{Address, AddressMap, Block, Escaped, Fork, Lock, address_map, print_line, probe};

use crate::pointers::is_dead;
use crate::settings::Text;
use crate::tables;

pub const HEADER: usize = 32;
pub const TRAILER: usize = 8;
/// No word of these bytes is an address.
const GUARD: u8 = 0xfd;

/// Where a block was allocated.
#[derive(Clone, Copy)]
pub struct Site {
    file: Address,
    line: c_int,
}

impl Site {
    pub fn new(file: Text, line: c_int) -> Site {
        Site { file: Address::of(file), line }
    }

    fn file(&self) -> &CStr {
        // SAFETY: the name is a string, unless its library has been unloaded.
        if probe::page_is_readable(self.file) { unsafe { CStr::from_ptr(self.file.as_ptr()) } } else { c"unknown" }
    }
}

/// What was asked for, by the start of the whole block.
static GUARDED: Lock<AddressMap<(usize, Site)>> = Lock::new(address_map());

/// # Safety
/// The block must be live, with room for `size` bytes between its guards.
unsafe fn guards<'a>(block: Address, size: usize) -> [&'a mut [u8]; 2] {
    // SAFETY: the caller vouches for the room, and the client has no use of these bytes.
    [(block, HEADER), (block + HEADER + size, TRAILER)]
        .map(|(start, len)| unsafe { core::slice::from_raw_parts_mut(start.as_ptr::<u8>(), len) })
}

/// Reports a damaged guard once, by mending it.
///
/// # Safety
/// The arguments must be an entry of the table, which forgets a block before it is freed.
unsafe fn check(block: Address, (size, site): (usize, Site)) {
    // SAFETY: `add` has checked the room.
    for (guard, side) in unsafe { guards(block, size) }.into_iter().zip(["before", "after"]) {
        if guard.iter().any(|&byte| byte != GUARD) {
            let (pointer, file, line) = (block + HEADER, Escaped(site.file().to_bytes()), site.line);
            print_line(format_args!("smashed guard {side} {pointer} ({size}-byte block from {file}:{line})"));
            guard.fill(GUARD);
        }
    }
}

/// Guards a new block that has room for `size` bytes between the guards, unless memory is short.
pub fn add(block: Block, size: usize, site: Site) -> Option<()> {
    assert!(HEADER + size + TRAILER <= block.size());
    // SAFETY: the block is new, and has the room.
    unsafe { guards(block.address(), size) }.into_iter().for_each(|guard| guard.fill(GUARD));
    block.page.note_attachment();
    let mut guarded = GUARDED.lock();
    guarded.try_reserve(1).ok().map(|()| _ = guarded.insert(block.address(), (size, site)))
}

/// The size that was asked for, if the block is guarded.
pub fn size_of(block: Address) -> Option<usize> {
    GUARDED.lock().get(&block).map(|&(size, _)| size)
}

/// Checks a block that is being freed.
pub fn forget(block: Address) {
    // SAFETY: it is an entry of the table.
    GUARDED.lock().remove(&block).inspect(|&asked| unsafe { check(block, asked) });
}

/// Checks every block, and forgets the unmarked ones.
pub fn check_all() {
    let mut guarded = GUARDED.lock();
    guarded.retain(|&block, &mut asked| {
        // SAFETY: it is an entry of the table.
        unsafe { check(block, asked) };
        !is_dead(block)
    });
    tables::fit(&mut guarded);
}

pub fn at_fork(step: Fork) {
    GUARDED.at_fork(step);
}
