//! The functions that `GC_DEBUG` selects. Their blocks lie between [`guards`], which frees and collections check.

use core::ffi::c_int;

use hunkgc::embed::{Address, Block, HEAP, Span, TypeId, holding, memory};

use super::allocate::{self, out_of_memory};
use super::resize::{GC_free, GC_realloc};
use super::strings;
use crate::attached::finalizers::{self, FinalizerOrder, Function, Old, registrars};
use crate::attached::guards::{self, Guarded, HEADER, Site, TRAILER};
use crate::base::kinds::{self, ATOMIC_UNCOLLECTABLE};
use crate::base::pointers::{GC_base, GC_is_valid_displacement, GC_is_visible, GC_register_displacement};
use crate::base::settings::Text;
use crate::process::startup;

#[unsafe(no_mangle)]
static GC_debug_header_size: usize = HEADER;

#[inline(always)]
pub fn guarded(type_id: TypeId, size: usize, site: Site) -> Address {
    GC_register_displacement(HEADER);
    let block = allocate::any_quickly(type_id, size.saturating_add(HEADER + TRAILER));
    // SAFETY: the block is new, and has the room.
    let guard = |&block: &Address| unsafe { guards::add(block, size, site) }.is_some();
    block.filter(guard).map_or_else(|| out_of_memory(size), |block| block + HEADER)
}

/// The block of `pointer` and the size that was asked for, if that came from one of these functions.
fn guarded_at(pointer: Address) -> Option<(Block, usize)> {
    holding(pointer, || {
        let block = HEAP.directory.block_at(pointer).filter(|block| block.address() + HEADER == pointer)?;
        Guarded::of(block).map(|guarded| (block, guarded.data().len()))
    })
}

/// Exports a function for each type of block.
macro_rules! allocators {
    ($($name:ident: $type_id:expr,)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(size: usize, file: Text, line: c_int) -> Address {
            guarded($type_id, size, Site::new(file, line))
        }
    )*};
}

allocators! {
    GC_debug_malloc: TypeId::CONSERVATIVE,
    GC_debug_malloc_stubborn: TypeId::CONSERVATIVE,
    GC_debug_malloc_ignore_off_page: TypeId::CONSERVATIVE,
    GC_debug_malloc_atomic: TypeId::LEAF,
    GC_debug_malloc_atomic_ignore_off_page: TypeId::LEAF,
    GC_debug_malloc_uncollectable: TypeId::MANUAL,
    GC_debug_malloc_atomic_uncollectable: ATOMIC_UNCOLLECTABLE,
}

#[unsafe(no_mangle)]
extern "C" fn GC_debug_generic_or_special_malloc(size: usize, kind: c_int, file: Text, line: c_int) -> Address {
    startup::GC_init();
    guarded(kinds::type_of(kind), size, Site::new(file, line))
}

#[unsafe(no_mangle)]
extern "C" fn GC_debug_malloc_replacement(size: usize) -> Address {
    GC_debug_malloc(size, core::ptr::null(), 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_debug_strndup(text: Text, most: usize, file: Text, line: c_int) -> Address {
    // SAFETY: the conditions are the same.
    unsafe { strings::duplicate(text, most, |size| GC_debug_malloc_atomic(size, file, line)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_debug_strdup(text: Text, file: Text, line: c_int) -> Address {
    // SAFETY: the text is null or a string.
    unsafe { GC_debug_strndup(text, isize::MAX as usize, file, line) }
}

#[unsafe(no_mangle)]
extern "C" fn GC_debug_free(pointer: Address) {
    GC_free(guarded_at(pointer).map_or(pointer, |_| pointer - HEADER))
}

#[unsafe(no_mangle)]
extern "C" fn GC_debug_realloc(old: Address, size: usize, file: Text, line: c_int) -> Address {
    let Some((block, old_size)) = guarded_at(old) else {
        return if old.is_null() { GC_debug_malloc(size, file, line) } else { GC_realloc(old, size) };
    };
    let new = if size == 0 { Address::NULL } else { guarded(block.type_id(), size, Site::new(file, line)) };
    if !new.is_null() {
        // SAFETY: the client owns the one block, and does not have the other yet.
        unsafe { memory::copy(Span::sized(old, old_size.min(size)), new) };
    }
    if !new.is_null() || size == 0 {
        GC_debug_free(old);
    }
    new
}

#[unsafe(no_mangle)]
extern "C" fn GC_debug_realloc_replacement(old: Address, size: usize) -> Address {
    GC_debug_realloc(old, size, core::ptr::null(), 0)
}

fn register(pointer: Address, function: Option<Function>, data: Address, order: FinalizerOrder, old: Old) {
    let offset = if pointer == GC_base(pointer) + HEADER { HEADER } else { 0 };
    finalizers::register(pointer, offset as u8, function, data, order, old)
}

registrars! {
    register;
    GC_debug_register_finalizer: Topological,
    GC_debug_register_finalizer_ignore_self: IgnoringSelf,
    GC_debug_register_finalizer_no_order: None,
    GC_debug_register_finalizer_unreachable: Last,
}

#[unsafe(no_mangle)]
extern "C" fn GC_debug_register_displacement(offset: usize) {
    GC_register_displacement(offset);
    GC_register_displacement(offset.saturating_add(HEADER));
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_debug_header_size() -> usize {
    HEADER
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_debug_ptr_store_and_dirty(place: Address, pointer: Address) {
    // SAFETY: the client passes the address of a word.
    unsafe { GC_is_visible(place).as_ptr::<Address>().write(GC_is_valid_displacement(pointer)) }
}

/// Collections in slices learn of writes from the kernel, so the client need not tell of them.
#[unsafe(no_mangle)]
extern "C" fn GC_debug_end_stubborn_change(_: Address) {}

#[unsafe(no_mangle)]
extern "C" fn GC_debug_change_stubborn(_: Address) {}
