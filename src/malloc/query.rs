//! What an address is: the block that holds it, and that block's size.
//!
//! The address may be all that keeps its block alive and in place, so it is held until the answer is known.

use super::own_bins;
use crate::base::address::Address;
use crate::collect::heaps::private::PrivateHeap;
use crate::collect::heaps::{AnyHeap, slots};
use crate::heap::page::block::Block;
use crate::heap::page::kind::TypeId;
use crate::heap::process::{self, HEAP};
use crate::leaks::record::records;
use crate::os::arch;

/// The start of the live block that holds `address`.
#[inline(always)]
pub fn base_of(address: Address) -> Option<Address> {
    arch::holding(address, || AnyHeap::find(address).map(|(_, block)| block.address()))
}

/// The bytes that the program may use of the live block that starts at `address`.
#[inline(always)]
pub fn size_at(address: Address) -> Option<usize> {
    arch::holding(address, || {
        AnyHeap::find_start(address).map(|(_, block)| records::of(block).size_of(block.offer_room()))
    })
}

/// The type of the live block that starts at `address`.
#[inline(always)]
pub fn type_at(address: Address) -> Option<TypeId> {
    arch::holding(address, || AnyHeap::find_start(address).map(|(_, block)| block.type_id()))
}

/// Like [`size_at`], with a fast path, and 0 for no block.
#[inline(always)]
pub fn usable_size(address: Address) -> usize {
    #[inline(never)]
    extern "C" fn usable_size_slowly(address: Address) -> usize {
        size_at(address).unwrap_or(0)
    }
    own_bins().size_of(address).unwrap_or_else(|| usable_size_slowly(address))
}

/// Whether copying the manual block at `address` to a new one, and freeing it, would help to empty a sparse page.
pub fn should_move(address: Address) -> Option<bool> {
    arch::holding(address, || match AnyHeap::find_start(address)? {
        (AnyHeap::Process, block) => Some(process::cache().is_some_and(|cache| HEAP.should_move(block, cache))),
        (AnyHeap::Private(_), _) => Some(false),
    })
}

/// The common case of [`AnyHeap::find_start`], in few enough steps to need no stack frame.
#[inline(always)]
pub(super) fn hunk_at(address: Address) -> Option<Block> {
    match HEAP.directory.entry_at(address) {
        Some(entry) => entry.block_starting_at(address),
        None => private_hunk_at(address).map(|(_, block)| block),
    }
}

#[inline(always)]
pub(super) fn private_hunk_at(address: Address) -> Option<(&'static PrivateHeap, Block)> {
    let private = slots::around(address)?;
    Some((private, private.heap.directory.entry_at(address)?.block_starting_at(address)?))
}
