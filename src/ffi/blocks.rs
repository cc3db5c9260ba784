//! Allocating, freeing and pinning blocks, and collecting the process heap.

use core::ffi::{c_int, c_void};

use super::{allocated, null_with, number, pointer, status};
use crate::audit::origins;
use crate::collect::{AnyHeap, attachments, blocks, policy};
use crate::heap::kind::TypeId;
use crate::heap::manual::Chore;
use crate::heap::page::Page;
use crate::heap::process::{self, HEAP};
use crate::heap::resize::suits;
use crate::os::sys::Errno;
use crate::trace::types;

/// The type of a block. 0 is no type.
pub type gc_type = u32;
/// Any aligned word of the block may be a pointer.
pub const GC_CONSERVATIVE: gc_type = 1;
/// The block holds no pointers.
pub const GC_LEAF: gc_type = 2;

/// Allocates a collectable block in the process heap.
#[inline(always)]
pub(super) fn allocate(type_id: TypeId, size: usize) -> *mut c_void {
    #[inline(never)]
    extern "C" fn slowly(size: usize, number: u16) -> *mut c_void {
        allocated(policy::allocate(AnyHeap::Process, TypeId(number), size))
    }
    match process::bins().take_small(type_id, size) {
        Some(address) => address as *mut c_void,
        None => slowly(size, type_id.0),
    }
}

/// Allocates a zeroed block that is collected once nothing points into it. Every word of it is scanned.
#[unsafe(no_mangle)]
pub extern "C" fn gc_alloc(size: usize) -> *mut c_void {
    allocate(TypeId::CONSERVATIVE, size)
}

/// Allocates a collectable block that is neither zeroed nor scanned.
#[unsafe(no_mangle)]
pub extern "C" fn gc_alloc_leaf(size: usize) -> *mut c_void {
    allocate(TypeId::LEAF, size)
}

/// Allocates a collectable block of a type. Unless that is `GC_LEAF`, the block is zeroed.
#[unsafe(no_mangle)]
pub extern "C" fn gc_alloc_typed(r#type: gc_type, size: usize) -> *mut c_void {
    match types::registered(r#type) {
        Some(type_id) => allocate(type_id, size),
        None if r#type == GC_CONSERVATIVE => gc_alloc(size),
        None if r#type == GC_LEAF => gc_alloc_leaf(size),
        None => null_with(Errno::INVALID),
    }
}

/// Resizes a block that is not NULL.
#[inline(always)]
pub(super) fn resize(block: *mut c_void, size: usize) -> *mut c_void {
    #[inline(never)]
    extern "C" fn slowly(block: *mut c_void, size: usize) -> *mut c_void {
        #[cfg(feature = "malloc")]
        if !origins::is_idle() {
            return super::recording::resize(block, size);
        }
        if size == 0 {
            blocks::resize_to_nothing(block as usize);
            return core::ptr::null_mut();
        }
        pointer(blocks::resize(block as usize, size))
    }
    #[inline(never)]
    extern "C" fn by_moving(block: *mut c_void, size: usize, usable: usize) -> *mut c_void {
        blocks::move_own_hunk(block as usize, usable, size).map_or_else(|| slowly(block, size), |new| new as _)
    }
    match process::bins().size_of(block as usize) {
        Some(usable) if size != 0 && origins::is_idle() => {
            if suits(usable, size) {
                block
            } else {
                by_moving(block, size, usable)
            }
        }
        _ => slowly(block, size),
    }
}

/// Resizes any block, keeping its type, heap and road. With NULL it is `gc_alloc`; with size 0 it frees and returns
/// NULL. On failure the old block is untouched; shrinking never fails. A pinned block that would have to move gives
/// `EBUSY`. In a zeroed block, all past the kept bytes is zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_realloc(block: *mut c_void, size: usize) -> *mut c_void {
    if block.is_null() { gc_alloc(size) } else { resize(block, size) }
}

/// Frees any block, or does nothing with NULL.
#[inline(always)]
pub(super) fn release(block: *mut c_void) {
    #[inline(never)]
    extern "C" fn slowly(block: *mut c_void) {
        match block as usize {
            0 => {}
            address if origins::is_idle() => blocks::free(address),
            address => origins::free(address),
        }
    }
    #[inline(never)]
    extern "C" fn tick(page: &Page) {
        HEAP.attend(page, Chore::Tick);
    }
    #[inline(never)]
    extern "C" fn count(page: &Page) {
        HEAP.attend(page, Chore::Count);
    }
    // As an argument, the chore would take a register in the fast path.
    let attend = |page, chore| if chore == Chore::Tick { tick(page) } else { count(page) };
    process::bins().put(block as usize).finish(attend, || slowly(block))
}

/// Frees any block at once, as `free` does. It drops the block's finalizer and pins, and clears the weak references to
/// it. Anything but NULL or a live block prints a message and aborts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_free(block: *mut c_void) {
    release(block)
}

/// Collects the process heap, and runs the finalizers that are due. Returns the bytes reclaimed.
#[unsafe(no_mangle)]
pub extern "C" fn gc_collect() -> usize {
    policy::collect(AnyHeap::Process)
}

/// Collects and compacts the process heap. Returns the bytes given back to the system.
#[unsafe(no_mangle)]
pub extern "C" fn gc_pack() -> usize {
    policy::pack(AnyHeap::Process)
}

/// Keeps every thread from collecting or packing the process heap, until the matching `gc_allow`. Calls nest.
#[unsafe(no_mangle)]
pub extern "C" fn gc_inhibit() {
    policy::inhibit()
}

/// Undoes one `gc_inhibit`.
#[unsafe(no_mangle)]
pub extern "C" fn gc_allow() {
    policy::allow()
}

/// Keeps a block alive and in place, until the matching `gc_unpin`. Calls nest.
#[unsafe(no_mangle)]
pub extern "C" fn gc_pin(block: *mut c_void) -> c_int {
    status(attachments::pin(block as usize))
}

/// Undoes one `gc_pin`.
#[unsafe(no_mangle)]
pub extern "C" fn gc_unpin(block: *mut c_void) -> c_int {
    status(attachments::unpin(block as usize))
}

/// The live block, of any heap, that holds an address; or NULL.
#[unsafe(no_mangle)]
pub extern "C" fn gc_base(pointer: *const c_void) -> *mut c_void {
    AnyHeap::span_at(pointer as usize).map_or(0, |span| span.start) as *mut c_void
}

/// The usable size of a live block, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn gc_size(block: *const c_void) -> usize {
    number(AnyHeap::size_at(block as usize, origins::usable_size).ok_or(Errno::INVALID))
}
