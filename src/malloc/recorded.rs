//! The slow paths of manual blocks while something is recorded of them.
//!
//! With `stacks=all` a block is also zeroed and gets a spare byte, so that neither its stale contents nor a pointer to its
//! end can hide a leak.

use crate::base::relaxed::Relaxed;
use core::ffi::c_int;
use core::mem::MaybeUninit;

use super::{Answer, allocate, allocated, answer, free, realloc};
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::heap::allocate::Request;
use crate::heap::page::block::Block;
use crate::heap::page::class::{Class, PAGE};
use crate::heap::page::kind::Kind;
use crate::heap::process::HEAP;
use crate::leaks;
use crate::leaks::record::records::Record;
use crate::leaks::record::{self, Allocator, Family, records, sampler};
use crate::leaks::report::misuse;
use crate::os::arch;
use crate::os::kernel::memory;
use crate::os::unwind::call_with_frame;
use crate::os::unwind::walk::Frame;
use crate::runtime::options::{self, StackMode};
use crate::runtime::thread::local;

/// Allocates for the caller. `alignment` is a power of two.
#[unsafe(naked)]
pub extern "C" fn allocate(size: usize, allocator: Allocator, alignment: usize) -> Answer {
    call_with_frame!(allocate_for)
}

pub(super) extern "C" fn allocate_for(size: usize, allocator: Allocator, alignment: usize, frame: Frame) -> Answer {
    leaks::load_options();
    allocated(allocate_and_record(allocator.request(size, alignment), allocator, frame))
}

/// `posix_memalign` for the caller, with a valid `alignment`.
#[unsafe(naked)]
pub extern "C" fn allocate_into(result: &mut MaybeUninit<Address>, alignment: usize, size: usize) -> c_int {
    call_with_frame!(allocate_into_for)
}

extern "C" fn allocate_into_for(
    result: &mut MaybeUninit<Address>,
    alignment: usize,
    size: usize,
    frame: Frame,
) -> c_int {
    let errno = Errno::current();
    let block = allocate_for(size, Allocator::PosixMemalign, alignment, frame);
    errno.set();
    if block.is_null() {
        return libc::ENOMEM;
    }
    result.write(Address::of(block));
    0
}

/// Resizes a block that is not NULL, for the caller.
#[unsafe(naked)]
pub extern "C" fn resize(address: Address, size: usize) -> Answer {
    call_with_frame!(resize_for)
}

extern "C" fn resize_for(address: Address, size: usize, _: usize, frame: Frame) -> Answer {
    leaks::load_options();
    answer(resize_and_record(address, size, frame))
}

/// Frees the block at `address`, for a `delete` of this `family`.
#[inline(never)]
pub(super) extern "C" fn release(address: Address, family: Family) {
    arch::holding(address, || manual_block(address).map(|block| end(block, family)));
    free::slowly(address)
}

/// Ends the record of a block that a function of this `family` frees or resizes, and returns it as it was.
#[inline(always)]
pub(super) fn end(block: Block, family: Family) -> Record {
    let record = records::end(block);
    if let Some(origin) = record.family().filter(|&origin| origin != family) {
        misuse::tell_mismatch(block, origin, family);
    }
    record
}

/// Allocates a manual block for the owner of `frame`.
#[inline(always)]
fn allocate_and_record(request: Request, allocator: Allocator, frame: Frame) -> Option<Address> {
    if options::stacks() != StackMode::All {
        return allocate_sampled(request, allocator, frame);
    }
    record::notice_loader(frame);
    record::route_fast_path();
    let size = request.size.checked_add(1)?;
    let is_small = Class::listed(size).is_some();
    let address = allocate::manual(Request { size, zeroed: !is_small, ..request })?;
    let block = block_of(address);
    // SAFETY: the block was just allocated.
    unsafe { clear(Span::new(if is_small { address } else { address + size }, block.span().end)) };
    record::attach(
        block,
        record::new_record(true, allocator, frame).exact(allocator.family(), block.size() - request.size),
    );
    Some(address)
}

#[inline(never)]
fn allocate_sampled(request: Request, allocator: Allocator, frame: Frame) -> Option<Address> {
    let is_sampled = options::stacks() == StackMode::Sample && sampler::wants(request.size);
    let address = allocate::manual(request)?;
    if is_sampled {
        record::refresh_for_sample();
    }
    if is_sampled || local().leaks_disabled.get() > 0 {
        record::attach(block_of(address), record::new_record(is_sampled, allocator, frame));
    }
    if options::stacks() != StackMode::Sample {
        sampler::end_burst();
    }
    record::route_fast_path();
    Some(address)
}

/// Zeroes part of a block. Whole pages of a long one are dropped instead, so they cost nothing.
///
/// # Safety
/// The caller must own the span.
#[inline(always)]
unsafe fn clear(span: Span) {
    #[inline(never)]
    unsafe fn clear_long(span: Span) {
        let pages = memory::whole_pages(span);
        // SAFETY: the caller owns the span.
        unsafe {
            let rest = if memory::discard(pages) { span.without(pages) } else { [span, Span::EMPTY] };
            rest.into_iter().for_each(|part| memory::clear(part));
        }
    }
    // SAFETY: the caller owns the span.
    unsafe { if span.len() < PAGE / 4 { memory::clear(span) } else { clear_long(span) } }
}

#[inline(always)]
fn block_of(address: Address) -> Block {
    HEAP.directory.hunk_at(address).expect("a block that was just allocated")
}

/// The live manual block of the process heap that starts at `address`.
#[inline(always)]
fn manual_block(address: Address) -> Option<Block> {
    HEAP.directory.block_at(address).filter(|block| block.address() == address && block.page.kind() == Kind::Manual)
}

/// Resizes any block, to a `size` that is not 0. A manual one then counts as allocated by the owner of `frame`.
#[inline(always)]
fn resize_and_record(address: Address, size: usize, frame: Frame) -> Result<Address, Errno> {
    let Some(old) = manual_block(address) else { return realloc::unrecorded(address, size) };
    let (mode, record, old_room) = (options::stacks(), end(old, Family::Malloc), old.size());
    let (is_exact, old_size) = (mode == StackMode::All, record.size_of(old));
    let resized = realloc::unrecorded(address, size.saturating_add(is_exact.into()));
    let new = block_of(resized.inspect_err(|_| _ = record.is_live().then(|| records::set(old, record)))?);
    let has_stack = is_exact
        || (mode == StackMode::Sample
            && (record.stack_key().is_some() || sampler::is_due_after(new.size().saturating_sub(old_room))));
    if has_stack && !is_exact {
        record::refresh_for_sample();
    }
    let renewed = record::new_record(has_stack, Allocator::Realloc, frame).ignored_if(record.is_ignored());
    if is_exact {
        let (start, kept) = (new.address(), size.min(old_size));
        let is_same = start == address && new.size() <= old_room && record.is_exact();
        // SAFETY: the caller owns the block, and has no use for these bytes.
        unsafe { clear(Span::new(start + kept, start + if is_same { old_size.min(new.size()) } else { new.size() })) };
        record::attach(new, renewed.exact(Family::Malloc, new.size() - size));
    } else if has_stack || renewed.is_ignored() {
        record::attach(new, renewed);
    }
    resized
}
