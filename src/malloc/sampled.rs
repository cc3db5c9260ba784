//! What sampling adds to the slow paths.
//!
//! While it is on, every allocation fails in its fast path. Nearly all are then counted here and served from the thread's
//! own bins, with no stack frame. [`recorded`](super::recorded) has the rest of a manual block's way.

use super::{Answer, allocate, allocated, free, own_bins, realloc};
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::collect::heaps::AnyHeap;
use crate::collect::heaps::private::PrivateHeap;
use crate::collect::{attach, trigger};
use crate::heap::cache::manual::FollowUp;
use crate::heap::page::Page;
use crate::heap::page::block::Block;
use crate::heap::page::class::ALIGNMENT;
use crate::heap::page::kind::TypeId;
use crate::heap::process::HEAP;
use crate::leaks;
use crate::leaks::profile::{self, Sample};
use crate::leaks::record::{self, Allocator, sampler};
use crate::os::libc::direct;
use crate::os::unwind::call_with_frame;
use crate::os::unwind::walk::Frame;
use crate::runtime::sharing::Inside;

/// A manual block that is no sample, if the thread has one at hand.
#[inline(always)]
pub fn nearby(size: usize, allocator: Allocator, alignment: usize) -> Option<Answer> {
    let take = || match alignment {
        ALIGNMENT => own_bins().take_small(TypeId::MANUAL, size),
        _ => allocate::aligned_from(own_bins, size, alignment),
    };
    let block = sampler::pass(size, take)?.as_ptr();
    // SAFETY: the block was just allocated, with at least this size.
    Some(if allocator == Allocator::Calloc { unsafe { direct::set_bytes(block, 0, size) } } else { block })
}

/// Allocates a collectable block in the process heap, for the caller.
#[inline(never)]
pub extern "C" fn collectable(size: usize, type_number: u16) -> Answer {
    let address = sampler::pass(size, || own_bins().take_small(TypeId(type_number), size));
    address.map_or_else(|| in_full(None, type_number, size), Address::as_ptr)
}

/// Allocates a block in a private heap, for the caller.
#[inline(never)]
pub extern "C" fn in_private(private: &'static PrivateHeap, type_number: u16, size: usize) -> Answer {
    let address = sampler::pass(size, || private.road().bins.take_small(TypeId(type_number), size));
    address.map_or_else(|| in_full(Some(private), type_number, size), Address::as_ptr)
}

#[unsafe(naked)]
extern "C" fn in_full(private: Option<&'static PrivateHeap>, type_number: u16, size: usize) -> Answer {
    call_with_frame!(in_full_for)
}

extern "C" fn in_full_for(
    private: Option<&'static PrivateHeap>,
    type_number: u16,
    size: usize,
    frame: Frame,
) -> Answer {
    leaks::load_options();
    let (owner, allocator) =
        private.map_or((AnyHeap::Process, Allocator::GcAlloc), |it| (AnyHeap::Private(it), Allocator::GcHeapAlloc));
    let address =
        trigger::allocate(owner, TypeId(type_number), size).inspect(|&new| count(new, size, allocator, frame));
    private.map_or_else(record::route_fast_path, PrivateHeap::route_fast_path);
    allocated(address)
}

/// Counts a new collectable block, which the caller holds.
#[inline(always)]
fn count(address: Address, size: usize, allocator: Allocator, frame: Frame) {
    if let Some(estimate) = sampler::count(size) {
        profile::add_collectable(address, Sample { stack: record::stack_of_sample(allocator, frame), estimate });
    }
}

/// Counts `len` new collectable blocks of `size` bytes, for the caller's caller.
#[unsafe(naked)]
pub extern "C" fn count_many(blocks: *const Address, len: usize, size: usize) {
    call_with_frame!(count_many_for)
}

extern "C" fn count_many_for(blocks: *const Address, len: usize, size: usize, frame: Frame) {
    leaks::load_options();
    // SAFETY: they are the start of the array that was just filled.
    for &address in unsafe { core::slice::from_raw_parts(blocks, len) } {
        count(address, size, Allocator::GcHeapAllocMany, frame);
    }
}

/// Resizes what is no manual block, for the owner of `frame`.
#[inline(never)]
pub fn resize_collectable(address: Address, size: usize, frame: Frame) -> Result<Address, Errno> {
    let new = realloc::unrecorded(address, size)?;
    if AnyHeap::find_start(new).is_some_and(|(_, block)| block.page.has_attachments()) {
        let _ = attach::set_tag(new, None);
    }
    count(new, size, Allocator::Realloc, frame);
    Ok(new)
}

/// Frees a manual block whose sample has ended.
#[cold]
#[inline(never)]
pub fn finish_free(block: Block) {
    free::release_unrecorded(AnyHeap::Process, block);
    profile::note_totals();
}

/// Follows every so many frees. A thread that only reuses its blocks meets no other slow path, and learns the options here.
#[inline(never)]
pub extern "C" fn tick(page: &Page) {
    let _inside = Inside::enter();
    HEAP.finish_free(page, FollowUp::Tick);
    record::route_fast_path();
    profile::tick();
}
