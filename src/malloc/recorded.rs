//! The slow paths of manual blocks while something is recorded of them.
//!
//! With `stacks=all` a block is also zeroed and gets a spare byte, so that neither its stale contents nor a pointer to its
//! end can hide a leak.

use core::ffi::c_int;
use core::mem::MaybeUninit;

use hunkgc_report_format::profile::Change;

use super::{Answer, allocate, allocated, answer, free, realloc, sampled};
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::heap::allocate::Request;
use crate::heap::page::block::Block;
use crate::heap::page::class::Class;
use crate::heap::page::kind::Kind;
use crate::heap::process::HEAP;
use crate::leaks;
use crate::leaks::profile::{self, Sample};
use crate::leaks::record::records::Record;
use crate::leaks::record::{self, Allocator, Family, records, sampler};
use crate::leaks::report::misuse;
use crate::os::arch;
use crate::os::kernel::memory;
use crate::os::unwind::call_with_frame;
use crate::os::unwind::walk::Frame;
use crate::runtime::options::{self, StackMode};
use crate::runtime::thread::local;

/// A record slows every free in its page. So a smaller sample gets a block of this size, which few programs use much,
/// unless samples are so frequent that this would take 1% more memory.
const APART: usize = 1792;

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
    let record = arch::holding(address, || manual_block(address).map(|block| end(block, family)));
    free::slowly(address);
    if record.is_some_and(Record::is_sampled) {
        profile::note_totals();
    }
}

/// Ends the record and the sample of a block that a function of this `family` frees. Returns the record as it was.
#[inline(always)]
pub(super) fn end(block: Block, family: Family) -> Record {
    end_with_sample(block, family).0
}

#[inline(always)]
fn end_with_sample(block: Block, family: Family) -> (Record, Option<Sample>) {
    let record = records::end(block);
    if let Some(origin) = record.family().filter(|&origin| origin != family) {
        misuse::tell_mismatch(block, origin, family);
    }
    (record, record.is_sampled().then(|| profile::remove_manual(block.address())).flatten())
}

/// Allocates a manual block for the owner of `frame`.
#[inline(always)]
fn allocate_and_record(request: Request, allocator: Allocator, frame: Frame) -> Option<Address> {
    if local().is_unrecorded.get() {
        return allocate::manual(request);
    }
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
    unsafe { memory::clear_sparingly(Span::new(if is_small { address } else { address + size }, block.span().end)) };
    record_exactly(block, request.size, allocator, frame, false);
    Some(address)
}

#[inline(always)]
fn record_exactly(block: Block, size: usize, allocator: Allocator, frame: Frame, is_ignored: bool) {
    let stack = record::stack(allocator, frame);
    let record = record::new_record(stack).exact(allocator.family(), block.size() - size).ignored_if(is_ignored);
    record::attach(block, record, sampler::count(size).map(|estimate| (Sample { stack, estimate }, Change::Allocated)));
}

#[inline(never)]
fn allocate_sampled(request: Request, allocator: Allocator, frame: Frame) -> Option<Address> {
    let make = |size| allocate::manual(Request { size, ..request }).ok_or(Errno::NO_MEMORY);
    let address = make_and_sample(request.size, allocator, frame, false, make).ok();
    record::route_fast_path();
    address
}

/// Has `make` give a block for `size` bytes, and records it only if it is a sample or is to be ignored.
#[inline(always)]
fn make_and_sample(
    size: usize,
    allocator: Allocator,
    frame: Frame,
    is_ignored: bool,
    make: impl Fn(usize) -> Result<Address, Errno>,
) -> Result<Address, Errno> {
    let Some(estimate) = sampler::count(size) else {
        let (address, record) = (make(size)?, record::new_record(None).ignored_if(is_ignored));
        record.is_ignored().then(|| record::attach(block_of(address), record, None));
        return Ok(address);
    };
    let is_set_apart = size < APART && options::sample_rate() >= APART * 128;
    let apart = is_set_apart.then(|| make(APART).ok()).flatten();
    let address = apart.map_or_else(|| make(size), Ok)?;
    let block = block_of(address);
    let usable = apart.and(Class::of_manual(size)).map_or(block.size(), |class| class.size().min(block.size()));
    // SAFETY: the caller owns the block, and has no use for these bytes.
    unsafe { memory::clear_sparingly(Span::new(address + usable, block.span().end)) };
    let stack = record::stack_of_sample(allocator, frame);
    let record = record::new_record(stack).padded(block.size() - usable).ignored_if(is_ignored);
    record::attach(block, record, Some((Sample { stack, estimate }, Change::Allocated)));
    Ok(address)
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

/// Resizes any block, to a `size` that is not 0. It then counts as freed, and allocated anew by the owner of `frame`.
#[inline(always)]
fn resize_and_record(address: Address, size: usize, frame: Frame) -> Result<Address, Errno> {
    let Some(old) = manual_block(address) else { return sampled::resize_collectable(address, size, frame) };
    let ((record, sample), old_room) = (end_with_sample(old, Family::Malloc), old.size());
    let (is_exact, old_size) = (options::stacks() == StackMode::All, record.size_of(old));
    let restore = || record::attach(old, record, sample.map(|sample| (sample, Change::Restored)));
    let resize = |size| realloc::unrecorded(address, size);
    let resized = match is_exact {
        true => resize(size.saturating_add(1)),
        false => make_and_sample(size, Allocator::Realloc, frame, record.is_ignored(), resize),
    };
    let start = resized.inspect_err(|_| _ = record.is_live().then(restore))?;
    if is_exact {
        let (new, kept) = (block_of(start), size.min(old_size));
        let is_same = start == address && new.size() <= old_room && record.is_exact();
        // SAFETY: the caller owns the block, and has no use for these bytes.
        unsafe {
            memory::clear_sparingly(Span::new(
                start + kept,
                start + if is_same { old_size.min(new.size()) } else { new.size() },
            ))
        };
        record_exactly(new, size, Allocator::Realloc, frame, record.is_ignored());
    }
    sample.inspect(|_| profile::note_totals());
    Ok(start)
}
