//! Allocating, freeing and pinning blocks, and collecting the process heap.

use crate::heap::cache::bin::Bins;
use crate::heap::page::class::BySize;
use crate::heap::page::kind::Kind;
use core::ffi::{c_int, c_void};

use super::{number, status};
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::collect::heaps::Handle;
use crate::collect::{attach, inhibit, trigger};
use crate::heap::page::kind::TypeId;
use crate::malloc::{allocate, free, null_with, query, realloc};
use crate::trace::types;

/// The type of a block. 0 is no type.
pub type gc_type = u32;
/// Any aligned word of the block may be a pointer.
pub const GC_CONSERVATIVE: gc_type = 1;
/// The block holds no pointers.
pub const GC_LEAF: gc_type = 2;

/// Allocates a zeroed block that is collected once nothing points into it. Every word of it is scanned. For tagged or
/// NaN-boxed pointers, set the option `pointer_mask` first. Every block is aligned to 16 bytes, and one whose size is a
/// power of two, up to 64 KiB, to that size.
#[unsafe(no_mangle)]
pub extern "C" fn gc_alloc(size: usize) -> *mut c_void {
    allocate::collectable(TypeId::CONSERVATIVE, size)
}

/// Allocates a collectable block that is neither zeroed nor scanned.
#[unsafe(no_mangle)]
pub extern "C" fn gc_alloc_leaf(size: usize) -> *mut c_void {
    allocate::collectable(TypeId::LEAF, size)
}

/// Allocates a collectable block of a type. Unless that is `GC_LEAF`, the block is zeroed.
#[unsafe(no_mangle)]
pub extern "C" fn gc_alloc_typed(r#type: gc_type, size: usize) -> *mut c_void {
    match types::registered(r#type) {
        Some(type_id) => allocate::collectable(type_id, size),
        None if r#type == GC_CONSERVATIVE => gc_alloc(size),
        None if r#type == GC_LEAF => gc_alloc_leaf(size),
        None => null_with(Errno::INVALID),
    }
}

/// Resizes any block, keeping its type, heap and road. With NULL it is `gc_alloc`; with size 0 it frees and returns
/// NULL. On failure the old block is untouched; shrinking never fails. A pinned block that would have to move gives
/// `EBUSY`. In a zeroed block, all past the kept bytes is zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_realloc(block: *mut c_void, size: usize) -> *mut c_void {
    if block.is_null() { gc_alloc(size) } else { realloc::realloc(Address::of(block), size) }
}

/// Frees any block at once, as `free` does. It drops the block's finalizer and pins, and clears the weak references to
/// it. Anything but NULL or a live block prints a message and aborts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_free(block: *mut c_void) {
    free::free(Address::of(block))
}

/// Collects the process heap, and runs the finalizers that are due. Returns the bytes reclaimed.
#[unsafe(no_mangle)]
pub extern "C" fn gc_collect() -> usize {
    trigger::collect(Handle::Process)
}

/// Collects and compacts the process heap. Returns the bytes given back to the system.
#[unsafe(no_mangle)]
pub extern "C" fn gc_pack() -> usize {
    trigger::pack(Handle::Process)
}

/// Keeps every thread from collecting or packing the process heap, until the matching `gc_allow`. Calls nest.
#[unsafe(no_mangle)]
pub extern "C" fn gc_inhibit() {
    inhibit::begin()
}

/// Undoes one `gc_inhibit`.
#[unsafe(no_mangle)]
pub extern "C" fn gc_allow() {
    inhibit::end()
}

/// Keeps a block alive and in place, until the matching `gc_unpin`. Calls nest.
#[unsafe(no_mangle)]
pub extern "C" fn gc_pin(block: *mut c_void) -> c_int {
    status(attach::pin(Address::of(block)))
}

/// Undoes one `gc_pin`.
#[unsafe(no_mangle)]
pub extern "C" fn gc_unpin(block: *mut c_void) -> c_int {
    status(attach::unpin(Address::of(block)))
}

/// The live block, of any heap, that holds an address; or NULL.
#[unsafe(no_mangle)]
pub extern "C" fn gc_base(pointer: *const c_void) -> *mut c_void {
    query::base_of(Address::of(pointer)).unwrap_or_default().as_ptr()
}

/// The usable size of a live block, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn gc_size(block: *const c_void) -> usize {
    number(query::size_at(Address::of(block)).ok_or(Errno::INVALID))
}

/// The type of a live block. It is 0 for a `malloc` block, and with `EINVAL` for none.
#[unsafe(no_mangle)]
pub extern "C" fn gc_type_of(block: *const c_void) -> gc_type {
    number(query::type_at(Address::of(block)).map(|type_id| type_id.0.into()).ok_or(Errno::INVALID))
}

/// A well-mixed number that a live block keeps for life, however it moves. It is 0 only on failure.
#[unsafe(no_mangle)]
pub extern "C" fn gc_hash(block: *mut c_void) -> u64 {
    number(attach::hash(Address::of(block)))
}

/// Returns 1 if copying a `malloc` block to a new one of its size, and freeing it, would help to empty a sparse page.
/// Make that copy before any other allocation. Anything else gives 0, with `EINVAL` if it is no live block.
#[unsafe(no_mangle)]
pub extern "C" fn gc_should_move(block: *const c_void) -> c_int {
    number(query::should_move(Address::of(block)).ok_or(Errno::INVALID)).into()
}

/// For `hunkgc_inline.h`: where a cache has the cursor of each sort of type and each small size.
/// cbindgen:ignore
#[unsafe(export_name = "gc_inline_cursors")]
static CURSORS: [BySize; 3] =
    [Bins::cursors(Kind::Conservative), Bins::cursors(Kind::Leaf), Bins::cursors(Kind::Typed)];
