//! What an address is, and the checks of pointer arithmetic that `GC_DEBUG` turns on.

use core::ffi::c_int;

use hunkgc::embed::{Address, Block, HEAP, Offsets, WORD, holding};

use super::kinds;
use super::messages::fail;
use super::settings::{EXTRA_BYTES, Variable};
use crate::give;

static DISPLACEMENTS: Offsets = Offsets::only_start();

#[unsafe(no_mangle)]
static GC_same_obj_print_proc: Variable<extern "C" fn(Address, Address)> = Variable::new(not_the_same);
#[unsafe(no_mangle)]
static GC_is_valid_displacement_print_proc: Variable<extern "C" fn(Address)> = Variable::new(not_valid);
#[unsafe(no_mangle)]
static GC_is_visible_print_proc: Variable<extern "C" fn(Address)> = Variable::new(not_visible);

extern "C" fn not_the_same(first: Address, second: Address) {
    fail(format_args!("GC_same_obj: {first} and {second} are not in the same block"))
}

extern "C" fn not_valid(pointer: Address) {
    fail(format_args!("GC_is_valid_displacement: {pointer} would not keep its block"))
}

extern "C" fn not_visible(pointer: Address) {
    fail(format_args!("GC_is_visible: a pointer stored at {pointer} would not be seen"))
}

/// Whether the collection under way frees what `address` points into, or that is free already.
#[inline]
pub fn is_dead(address: Address) -> bool {
    HEAP.directory.block_at(address).map_or_else(|| HEAP.ever_held(address), |block| !block.survives())
}

/// The offsets at which a pointer that no thread holds keeps its block, unless all do.
pub fn displacements() -> Option<&'static Offsets> {
    (EXTRA_BYTES.get() == 0).then_some(&DISPLACEMENTS)
}

fn is_in_no_block(pointer: Address) -> bool {
    GC_is_heap_ptr(pointer) != 0 && GC_base(pointer).is_null()
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_base(pointer: Address) -> Address {
    holding(pointer, || HEAP.directory.block_at(pointer).map_or(Address::NULL, Block::address))
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_heap_ptr(pointer: Address) -> c_int {
    HEAP.directory.page_at(pointer).is_some().into()
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_size(block: Address) -> usize {
    holding(block, || HEAP.directory.hunk_at(block).map_or(0, |block| block.offer_room().size()))
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_kind_and_size(block: Address, size: Option<&mut usize>) -> c_int {
    give(size, GC_size(block));
    holding(block, || HEAP.directory.hunk_at(block).map_or(-1, |block| kinds::number_of(block.type_id())))
}

#[unsafe(no_mangle)]
extern "C" fn GC_same_obj(first: Address, second: Address) -> Address {
    if GC_base(first) != GC_base(second) {
        GC_same_obj_print_proc.get()(first, second);
    }
    first
}

#[unsafe(no_mangle)]
extern "C" fn GC_pre_incr(pointer: &mut Address, step: isize) -> Address {
    GC_post_incr(pointer, step);
    *pointer
}

#[unsafe(no_mangle)]
extern "C" fn GC_post_incr(pointer: &mut Address, step: isize) -> Address {
    core::mem::replace(pointer, GC_same_obj(pointer.wrapping_offset(step), *pointer))
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_is_visible(place: Address) -> Address {
    if !place.is_aligned(WORD) || is_in_no_block(place) {
        GC_is_visible_print_proc.get()(place);
    }
    place
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_is_valid_displacement(pointer: Address) -> Address {
    let is_displaced = |valid: &Offsets| !GC_base(pointer).is_null() && !valid.has(pointer - GC_base(pointer));
    if is_in_no_block(pointer) || displacements().is_some_and(is_displaced) {
        GC_is_valid_displacement_print_proc.get()(pointer);
    }
    pointer
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_register_displacement(offset: usize) {
    if !DISPLACEMENTS.has(offset) && DISPLACEMENTS.add(offset).is_none() {
        fail(format_args!("GC_register_displacement: {offset} is too large; it must be below 4096"));
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_ptr_store_and_dirty(place: &mut Address, pointer: Address) {
    *place = pointer;
}

/// Collections in slices learn of writes from the kernel, so the client need not tell of them.
#[unsafe(no_mangle)]
extern "C" fn GC_end_stubborn_change(_: Address) {}

#[unsafe(no_mangle)]
extern "C" fn GC_change_stubborn(_: Address) {}

/// Keeps its argument alive up to the call.
#[unsafe(no_mangle)]
extern "C" fn GC_noop1(_: Address) {}
