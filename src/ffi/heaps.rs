//! Private heaps and roads.

use core::ffi::{c_int, c_void};

use super::blocks::{gc_alloc_typed, gc_type};
use super::roots::{callback, gc_roots_fn};
use super::{number, status};
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::collect::heaps::private::PrivateHeap;
use crate::collect::heaps::slots::HeapSlot;
use crate::collect::heaps::{AnyHeap, Handle};
use crate::collect::{roads, trigger};
use crate::malloc::{allocate, allocated, answer};
use crate::trace::types;

/// A private heap: exact, with a limit, and used by one thread at a time. Where a function says so, NULL means the
/// process heap.
pub struct gc_heap(());

fn private(heap: *const gc_heap) -> Result<&'static PrivateHeap, Errno> {
    HeapSlot::of_handle(Address::of(heap))
        .filter(|slot| slot.road().is_some())
        .and_then(HeapSlot::heap)
        .ok_or(Errno::INVALID)
}

pub(super) fn any(heap: *const gc_heap) -> Result<AnyHeap, Errno> {
    if heap.is_null() { Ok(AnyHeap::Process) } else { private(heap).map(AnyHeap::Private) }
}

pub(super) fn handle(heap: *const gc_heap) -> Result<Handle, Errno> {
    any(heap).map(AnyHeap::handle)
}

fn private_handle(heap: *const gc_heap) -> Result<Handle, Errno> {
    private(heap).map(|private| AnyHeap::Private(private).handle())
}

/// Makes a heap that may commit `limit` bytes, or 4 GiB if that is 0. Its only roots are what `roots` visits, which may
/// be NULL, and what is pinned. It collects only when it is called to, unless `collect_at_limit` is set.
/// Callbacks get `context`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_new(limit: usize, roots: gc_roots_fn, context: *mut c_void) -> *mut gc_heap {
    let slot = PrivateHeap::create(limit, callback(roots, context), Address::of(context));
    allocated(slot.map(|slot| Address::of(slot))).cast()
}

/// Runs the heap's remaining finalizers, then frees everything.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_destroy(heap: *mut gc_heap) {
    number(private_handle(heap).and_then(roads::destroy))
}

/// Allocates a block in the heap's innermost road. A full heap gives `ENOMEM`, and stays usable. `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_alloc(heap: *mut gc_heap, r#type: gc_type, size: usize) -> *mut c_void {
    #[inline(never)]
    extern "C" fn slowly(heap: *mut gc_heap, number: gc_type, size: usize) -> *mut c_void {
        if heap.is_null() {
            return gc_alloc_typed(number, size);
        }
        allocate::slowly_in(private(heap), number, size)
    }
    let quickly = || allocate::quickly_in(HeapSlot::with_handle(Address::of(heap), HeapSlot::road)?, r#type, size);
    quickly().map_or_else(|| slowly(heap, r#type, size), Address::as_ptr)
}

/// Allocates up to `count` blocks into `blocks`, and returns how many. `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_alloc_many(
    heap: *mut gc_heap,
    r#type: gc_type,
    size: usize,
    count: usize,
    blocks: *mut *mut c_void,
) -> usize {
    let is_array = count == 0 || (!blocks.is_null() && count <= isize::MAX as usize / size_of::<usize>());
    let (Ok(owner), Some(type_id), true) = (any(heap), types::allocatable(r#type), is_array) else {
        return number(Err(Errno::INVALID));
    };
    // SAFETY: the caller passes room for `count` pointers.
    let blocks = if count == 0 { &mut [] } else { unsafe { core::slice::from_raw_parts_mut(blocks.cast(), count) } };
    let made = allocate::many(owner, type_id, size, blocks);
    if made < count {
        Errno::NO_MEMORY.set();
    }
    made
}

/// Collects, and runs the finalizers that are due. Returns the bytes reclaimed. `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_collect(heap: *mut gc_heap) -> usize {
    number(handle(heap).map(trigger::collect))
}

/// Collects and compacts. Returns the bytes given back to the system. `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_pack(heap: *mut gc_heap) -> usize {
    number(handle(heap).map(trigger::pack))
}

/// Collects or packs, but only when that pays. Returns the bytes reclaimed. `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_safepoint(heap: *mut gc_heap) -> usize {
    number(handle(heap).map(trigger::safepoint))
}

/// An address below all the heap's blocks, fixed for its life. With a limit of 4 GiB or less, the distance from it to
/// any of them fits 32 bits and is never 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_base(heap: *const gc_heap) -> *mut c_void {
    answer(private(heap).map(|private| private.heap.directory.span().start))
}

/// Opens a road: a nested scope that owns all new blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_enter(heap: *mut gc_heap) -> c_int {
    status(private(heap).and_then(PrivateHeap::enter))
}

/// Closes the innermost road. The enclosing one gets the blocks that are pinned or that `keep` visits, which may be
/// NULL, and all that they reach; these may move. The rest die. No older block or root may still point into the road,
/// except at a pinned block or through a slot that `keep` visits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_leave(heap: *mut gc_heap, keep: gc_roots_fn, context: *mut c_void) -> c_int {
    status(private_handle(heap).and_then(|handle| roads::leave(handle, callback(keep, context))))
}
