//! The guards around debugging blocks, and the record of where each such block was allocated.
//!
//! A block starts with [`HEADER`] guard bytes, and at least [`TRAILER`] more follow what the client asked for. The page
//! of such a block is watched, which makes `GC_free` look here.

use core::ffi::{CStr, c_int};

use hunkgc::heap::block::Block;
use hunkgc::os::lock::{Fork, Lock};
use hunkgc::os::output::{Escaped, print_line};
use hunkgc::os::probe;
use hunkgc::os::table::{AddressMap, address_map};

use crate::pointers::is_dead;
use crate::settings::Text;
use crate::{Word, tables};

pub const HEADER: usize = 32;
pub const TRAILER: usize = 8;
/// No word of these bytes is an address.
const GUARD: u8 = 0xfd;

/// Where a block was allocated.
#[derive(Clone, Copy)]
pub struct Site {
    file: Word,
    line: c_int,
}

impl Site {
    pub fn new(file: Text, line: c_int) -> Site {
        Site { file: file as Word, line }
    }

    fn file(&self) -> &CStr {
        // SAFETY: the name is a string, unless its library has been unloaded.
        if probe::page_is_readable(self.file) { unsafe { CStr::from_ptr(self.file as Text) } } else { c"unknown" }
    }
}

/// What was asked for, by the start of the whole block.
static GUARDED: Lock<AddressMap<(usize, Site)>> = Lock::new(address_map());

fn guards<'a>(block: Word, size: usize) -> [&'a mut [u8]; 2] {
    // SAFETY: `add` is given room for both, and the table forgets a block before it is freed. The client has neither.
    [(block, HEADER), (block + HEADER + size, TRAILER)]
        .map(|(start, len)| unsafe { core::slice::from_raw_parts_mut(start as *mut u8, len) })
}

/// Reports a damaged guard once, by mending it.
fn check(block: Word, (size, site): (usize, Site)) {
    for (guard, side) in guards(block, size).into_iter().zip(["before", "after"]) {
        if guard.iter().any(|&byte| byte != GUARD) {
            let (pointer, file, line) = (block + HEADER, Escaped(site.file().to_bytes()), site.line);
            print_line(format_args!("smashed guard {side} {pointer:#x} ({size}-byte block from {file}:{line})"));
            guard.fill(GUARD);
        }
    }
}

/// Guards a new block that has room for `size` bytes between the guards, unless memory is short.
pub fn add(block: Block, size: usize, site: Site) -> Option<()> {
    guards(block.address(), size).into_iter().for_each(|guard| guard.fill(GUARD));
    block.page.watch();
    let mut guarded = GUARDED.lock();
    guarded.try_reserve(1).ok().map(|()| _ = guarded.insert(block.address(), (size, site)))
}

/// The size that was asked for, if the block is guarded.
pub fn size_of(block: Word) -> Option<usize> {
    GUARDED.lock().get(&block).map(|&(size, _)| size)
}

/// Checks a block that is being freed.
pub fn forget(block: Word) {
    GUARDED.lock().remove(&block).inspect(|&asked| check(block, asked));
}

/// Checks every block, and forgets the unmarked ones.
pub fn check_all() {
    let mut guarded = GUARDED.lock();
    guarded.retain(|&block, &mut asked| {
        check(block, asked);
        !is_dead(block)
    });
    tables::fit(&mut guarded);
}

pub fn at_fork(step: Fork) {
    GUARDED.at_fork(step);
}
