//! Freeing any block of any heap. Anything but a live block ends the program with a message.

use super::{own_bins, query, recorded, sampled};
use crate::base::address::Address;
use crate::collect::heaps::AnyHeap;
use crate::heap::cache::manual::FollowUp;
use crate::heap::fault::{self, Call};
use crate::heap::page::Page;
use crate::heap::page::block::Block;
use crate::heap::page::directory::Entry;
use crate::heap::page::kind::Kind;
use crate::heap::process::{self, HEAP};
use crate::leaks::record::{self, Family};
use crate::os::{arch, sanitizer};

/// Frees the block at `address`, or does nothing with null.
#[inline(always)]
pub fn free(address: Address) {
    quickly_or(address, || slowly(address))
}

/// The fast path, which leaves to `refused` all that is not a plain live hunk of the calling thread's.
#[inline(always)]
pub fn quickly_or(address: Address, refused: impl FnOnce()) {
    #[inline(never)]
    extern "C" fn tick(page: &Page) {
        if record::is_idle() { HEAP.tick_after_push(page) } else { sampled::tick(page) }
    }
    #[inline(never)]
    extern "C" fn count(page: &Page) {
        HEAP.finish_free(page, FollowUp::Count);
    }
    // As an argument, the choice would take a register in the fast path.
    let follow_up = |page, what| if what == FollowUp::Tick { tick(page) } else { count(page) };
    own_bins().put(address).finish(follow_up, refused)
}

/// Frees what the fast path has refused. The common cases, a hunk of another thread or of a private heap, need no frame.
#[inline(never)]
pub extern "C" fn slowly(address: Address) {
    let Some(entry) = HEAP.directory.entry_at(address) else { return outside_process_heap(address) };
    if entry.is_mixed() {
        return in_mixed_page(address, entry);
    }
    match entry.hunk_starting_at(address) {
        Some(block) if block.page.kind() == Kind::Manual && !block.page.needs_care() && !process::owns(block.page) => {
            arch::holding(
                address,
                #[inline(always)]
                || HEAP.free_remotely(block),
            )
        }
        Some(hunk) => hunk_with_care(address, hunk),
        None => any(address),
    }
}

/// A guest always comes here. Even if a hunk of its host starts at the same address, that is free.
#[inline(never)]
fn in_mixed_page(address: Address, entry: Entry) {
    match HEAP.directory.guest_starting_at(entry, address) {
        Some(guest) if !guest.page.needs_care() => {
            arch::holding(address, || HEAP.free_guest(guest, process::existing_cache()))
        }
        _ => any(address),
    }
}

#[inline(never)]
fn outside_process_heap(address: Address) {
    if address.is_null() {
        return;
    }
    match query::private_hunk_at(address) {
        Some((private, block)) if !block.page.has_attachments() => private.heap.free_private(block),
        _ => any(address),
    }
}

#[inline(never)]
fn hunk_with_care(address: Address, hunk: Block) {
    if hunk.is_live() { arch::holding(address, || release(AnyHeap::Process, hunk)) } else { any(address) }
}

#[inline(never)]
fn any(address: Address) {
    let (owner, block) = checked(address, Call::Free);
    // If the thread is stopped on the way, the block must be neither collected nor taken for a leak.
    arch::holding(address, || release(owner, block))
}

/// The live block that starts at `address`. Anything else ends the program.
#[inline(always)]
pub fn checked(address: Address, call: Call) -> (AnyHeap, Block) {
    AnyHeap::find_start(address).unwrap_or_else(|| fault::not_a_block(AnyHeap::around(address).heap(), address, call))
}

/// Frees a block that was just seen to be live, with its record and all that is attached to it.
#[inline(always)]
pub(super) fn release(owner: AnyHeap, block: Block) {
    if cfg!(feature = "leaks") && block.page.is_recorded() && recorded::end(block, Family::Malloc).is_sampled() {
        return sampled::finish_free(block);
    }
    release_unrecorded(owner, block)
}

#[inline(always)]
pub(super) fn release_unrecorded(owner: AnyHeap, block: Block) {
    if block.page.has_attachments() {
        forget_attachments(owner, block);
    }
    give_to_heap(owner, block)
}

/// The last step of a `free`, once nothing else knows of the block.
#[inline(always)]
pub fn give_to_heap(owner: AnyHeap, block: Block) {
    match owner {
        AnyHeap::Process => HEAP.free(block, process::cache_to_free(|| block.page.cache())),
        AnyHeap::Private(private) => private.heap.free(block, None),
    }
}

#[cold]
fn forget_attachments(owner: AnyHeap, block: Block) {
    owner.attachments().forget(&owner.heap().directory, block);
    if block.page.kind() != Kind::Manual {
        sanitizer::poison(block.span());
    }
}
