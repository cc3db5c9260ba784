//! New blocks: manual ones, and collectable ones in any heap.

use core::ffi::c_int;
use core::mem::MaybeUninit;

use super::{Answer, allocated, null_with, recorded, sampled};
use crate::base::WORD;
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::collect::heaps::AnyHeap;
use crate::collect::heaps::private::PrivateHeap;
use crate::collect::trigger;
use crate::heap::allocate::Request;
use crate::heap::cache::Cache;
use crate::heap::cache::bin::Bins;
use crate::heap::page::class::LARGEST_LISTED;
use crate::heap::page::class::{ALIGNMENT, Class};
use crate::heap::page::kind::TypeId;
use crate::heap::process::{self, HEAP};
use crate::leaks::record::{self, Allocator};
use crate::os::libc::direct;
use crate::trace::types;

#[inline(always)]
pub fn quickly(size: usize) -> Option<Address> {
    process::bins().take_small(TypeId::MANUAL, size)
}

/// Allocates a manual block, with no record.
#[inline(always)]
pub fn manual(request: Request) -> Option<Address> {
    let cache = process::cache()?;
    request.is_plain().then(|| nearby(cache, request.size)).flatten().or_else(|| HEAP.allocate(cache, request))
}

/// Allocates from a page that the thread is already using, which takes no lock.
#[inline(never)]
fn nearby(cache: &Cache, size: usize) -> Option<Address> {
    cache.allocate_guest(&HEAP, size).or_else(|| cache.allocate_nearby(TypeId::MANUAL, Class::of_manual(size)?))
}

/// The slow path of a manual block. `alignment` is a power of two. It needs no frame, since a thread that samples comes
/// here for every block.
#[inline(always)]
fn slowly(size: usize, allocator: Allocator, alignment: usize) -> Answer {
    #[inline(never)]
    extern "C" fn from_next_word(size: usize) -> Answer {
        let next = process::existing_cache().and_then(|cache| cache.allocate_from_next_word(size));
        next.map_or_else(|| plainly(size), Address::as_ptr)
    }
    #[inline(never)]
    extern "C" fn plainly(size: usize) -> Answer {
        allocated(manual(Allocator::Malloc.request(size, ALIGNMENT)))
    }
    #[inline(never)]
    extern "C" fn specially(size: usize, allocator: Allocator, alignment: usize) -> Answer {
        allocated(manual(allocator.request(size, alignment)))
    }
    if !record::is_idle() {
        let nearby = sampled::nearby(size, allocator, alignment);
        return nearby.unwrap_or_else(|| recorded::allocate(size, allocator, alignment));
    }
    match allocator {
        Allocator::Malloc => from_next_word(size),
        _ if allocator.request(size, alignment).is_plain() => plainly(size),
        _ => specially(size, allocator, alignment),
    }
}

#[inline(always)]
pub fn malloc(size: usize) -> Answer {
    #[inline(never)]
    extern "C" fn malloc_slowly(size: usize) -> Answer {
        slowly(size, Allocator::Malloc, ALIGNMENT)
    }
    quickly(size).map_or_else(|| malloc_slowly(size), Address::as_ptr)
}

#[inline(always)]
pub fn calloc(size: usize) -> Answer {
    #[inline(never)]
    extern "C" fn calloc_slowly(size: usize) -> Answer {
        slowly(size, Allocator::Calloc, ALIGNMENT)
    }
    // SAFETY: the block was just allocated, with at least this size.
    quickly(size).map_or_else(|| calloc_slowly(size), |address| unsafe { direct::set_bytes(address.as_ptr(), 0, size) })
}

/// `realloc` of NULL, which differs from `malloc` only in what its stack is recorded under.
#[inline(always)]
pub fn for_realloc(size: usize) -> Answer {
    #[inline(never)]
    extern "C" fn for_realloc_slowly(size: usize) -> Answer {
        slowly(size, Allocator::Realloc, ALIGNMENT)
    }
    quickly(size).map_or_else(|| for_realloc_slowly(size), Address::as_ptr)
}

/// The fast path of a small block with an alignment. It fails if that is no power of two.
#[inline(always)]
pub fn quickly_aligned(size: usize, alignment: usize) -> Option<Address> {
    aligned_from(process::bins, size, alignment)
}

#[inline(always)]
pub(super) fn aligned_from(bins: fn() -> &'static Bins, size: usize, alignment: usize) -> Option<Address> {
    // The size is rounded up to a multiple. A size or an alignment of 0 wraps to one that is not small.
    let (mask, last) = (alignment.wrapping_sub(1), size.wrapping_sub(1));
    (alignment & mask == 0 && last | mask < LARGEST_LISTED).then(|| bins().take_aligned((last | mask) + 1))?
}

#[inline(always)]
pub fn aligned(size: usize, allocator: Allocator, alignment: usize) -> Answer {
    #[inline(never)]
    extern "C" fn aligned_slowly(size: usize, allocator: Allocator, alignment: usize) -> Answer {
        if alignment.is_power_of_two() { slowly(size, allocator, alignment) } else { null_with(Errno::INVALID) }
    }
    quickly_aligned(size, alignment).map_or_else(|| aligned_slowly(size, allocator, alignment), Address::as_ptr)
}

/// `posix_memalign`, which gives an error number and leaves `errno` alone.
#[inline(always)]
pub fn aligned_into(result: &mut MaybeUninit<Address>, alignment: usize, size: usize) -> c_int {
    match (alignment >= WORD).then(|| quickly_aligned(size, alignment)).flatten() {
        Some(address) => {
            result.write(address);
            0
        }
        None => aligned_into_slowly(result, alignment, size),
    }
}

#[inline(never)]
extern "C" fn aligned_into_slowly(result: &mut MaybeUninit<Address>, alignment: usize, size: usize) -> c_int {
    if alignment < WORD || !alignment.is_power_of_two() {
        return libc::EINVAL;
    }
    if !record::is_idle() {
        let Some(block) = sampled::nearby(size, Allocator::PosixMemalign, alignment) else {
            return recorded::allocate_into(result, alignment, size);
        };
        result.write(Address::of(block));
        return 0;
    }
    manual(Allocator::PosixMemalign.request(size, alignment))
        .map(|address| result.write(address))
        .map_or(libc::ENOMEM, |_| 0)
}

/// Allocates a collectable block in the process heap.
#[inline(always)]
pub fn collectable(type_id: TypeId, size: usize) -> Answer {
    #[inline(never)]
    extern "C" fn collectable_slowly(size: usize, number: u16) -> Answer {
        if !record::is_idle() {
            return sampled::collectable(size, number);
        }
        allocated(trigger::allocate(AnyHeap::Process, TypeId(number), size))
    }
    match process::bins().take_small(type_id, size) {
        Some(address) => address.as_ptr(),
        None => collectable_slowly(size, type_id.0),
    }
}

/// The fast path of a private heap: a block from the bins of its innermost `road`, for a type by its number.
#[inline(always)]
pub fn quickly_in(road: &Bins, number: u32, size: usize) -> Option<Address> {
    match types::registered(number) {
        Some(type_id) => road.take_small(type_id, size),
        // With a kind that varies, the function would need a frame.
        None if number == u32::from(TypeId::LEAF.0) => road.take_small(TypeId::LEAF, size),
        None => types::built_in(number).and_then(|_| road.take_small(TypeId::CONSERVATIVE, size)),
    }
}

/// The slow path of a private heap.
#[inline(always)]
pub fn slowly_in(private: Result<&'static PrivateHeap, Errno>, number: u32, size: usize) -> Answer {
    #[inline(never)]
    extern "C" fn unsampled(private: &'static PrivateHeap, type_number: u16, size: usize) -> Answer {
        allocated(trigger::allocate(AnyHeap::Private(private), TypeId(type_number), size))
    }
    match (private, types::allocatable(number)) {
        (Ok(private), Some(type_id)) if record::is_idle() => unsampled(private, type_id.0, size),
        (Ok(private), Some(type_id)) => sampled::in_private(private, type_id.0, size),
        _ => null_with(Errno::INVALID),
    }
}

/// Fills `blocks` with new ones, as far as memory allows. Returns how many. It must be inlined in an exported function.
#[inline(always)]
pub fn many(owner: AnyHeap, type_id: TypeId, size: usize, blocks: &mut [Address]) -> usize {
    let made = trigger::allocate_many(owner, type_id, size, blocks);
    if !record::is_idle() {
        sampled::count_many(blocks.as_ptr(), made, size);
    }
    made
}
