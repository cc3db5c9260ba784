//! What the program did wrong, in one line before the abort.

use core::fmt;

use once_cell::race::OnceRef;

use super::Heap;
use super::page::Page;
use super::page::block::Block;
use super::page::class::ALIGNMENT;
use super::page::kind::Kind;
use crate::base::address::Address;
use crate::os::output::fatal;

/// The function that was given a bad pointer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Free,
    Realloc,
}

/// Writes the end of a message about a manual block: where it was allocated, or how to learn that.
pub type TellOrigin = fn(Block, &mut fmt::Formatter) -> fmt::Result;

/// Set once origins are recorded.
pub static TELL_ORIGIN: OnceRef<TellOrigin> = OnceRef::new();

pub const HINT: &str = "; set HUNKGC_OPTIONS=stacks=all to see where it was allocated";

struct Origin(Block);

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match TELL_ORIGIN.get() {
            _ if !cfg!(feature = "leaks") || self.0.page.kind() != Kind::Manual => Ok(()),
            Some(tell) => tell(self.0, out),
            None => out.write_str(HINT),
        }
    }
}

#[cold]
pub fn double_free(block: Block) -> ! {
    fatal!("double free of {} ({}-byte block){}", block.address(), block.size(), Origin(block))
}

#[cold]
pub(in crate::heap) fn lost_count(page: &Page) -> ! {
    fatal!("double free by two threads at once, of a {}-byte block in {}", page.block_size(), page.span())
}

/// Reports an `address` that is not the start of a live block. `heap` is the one that it lies in, if any.
#[cold]
pub fn not_a_block(heap: &Heap, address: Address, call: Call) -> ! {
    let name = if call == Call::Free { "free" } else { "realloc" };
    match heap.directory.hunk_at(address) {
        Some(block) if block.address() == address && call == Call::Free => double_free(block),
        Some(block) if block.address() == address => {
            fatal!("realloc of freed block {address} ({} bytes), which is a double free{}", block.size(), Origin(block))
        }
        Some(block) if block.is_live() => fatal!(
            "{name} of invalid pointer {address}, which is {} bytes into the {}-byte block at {}{}",
            address - block.address(),
            block.size(),
            block.address(),
            Origin(block)
        ),
        // The page has been freed or reused, so nothing says any more where its blocks began.
        // Nor does anything in the gaps of a mixed page.
        _ if address.is_aligned(ALIGNMENT) && heap.ever_held(address) => {
            fatal!("{name} of {address}, which is free memory: a double free, or an invalid pointer")
        }
        _ => fatal!("{name} of invalid pointer {address}, which is not a block"),
    }
}
