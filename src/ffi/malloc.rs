//! The standard allocator.

use core::ffi::{c_int, c_void};

use super::blocks::{release, resize};
use super::{allocated, null_with};
use crate::collect::{AnyHeap, blocks};
use crate::heap::alloc::Order;
use crate::heap::class::Class;
use crate::heap::kind::TypeId;
use crate::heap::process;
use crate::os::memory;
use crate::os::sys::Errno;

#[inline(always)]
fn quickly(size: usize) -> Option<usize> {
    process::bins().take(TypeId::MANUAL, Class::listed(size)?)
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut c_void {
    #[inline(never)]
    extern "C" fn slowly(size: usize) -> *mut c_void {
        allocated(blocks::allocate_manual(Order::new(TypeId::MANUAL, size)))
    }
    quickly(size).map_or_else(|| slowly(size), |address| address as *mut c_void)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    release(block)
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    #[inline(never)]
    extern "C" fn slowly(size: usize) -> *mut c_void {
        allocated(blocks::allocate_manual(Order { zeroed: true, ..Order::new(TypeId::MANUAL, size) }))
    }
    let size = count.saturating_mul(size);
    // SAFETY: the block was just allocated, with at least this size.
    quickly(size).map_or_else(|| slowly(size), |address| unsafe { libc::memset(address as *mut c_void, 0, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    if block.is_null() { malloc(size) } else { resize(block, size) }
}

fn aligned(alignment: usize, size: usize) -> Result<usize, Errno> {
    if !alignment.is_power_of_two() {
        return Err(Errno::INVALID);
    }
    blocks::allocate_manual(Order { alignment, ..Order::new(TypeId::MANUAL, size) }).ok_or(Errno::NO_MEMORY)
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    super::pointer(aligned(alignment, size))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    let block = if alignment < size_of::<usize>() { Err(Errno::INVALID) } else { aligned(alignment, size) };
    // SAFETY: the caller passes a place for the result.
    block.map(|address| unsafe { result.write(address as *mut c_void) }).map_or_else(|error| error.0, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    alignment
        .checked_next_power_of_two()
        .map_or_else(|| null_with(Errno::INVALID), |rounded| aligned_alloc(rounded, size))
}

/// Also `pvalloc`: a block that is aligned to a system page has a whole number of them.
#[unsafe(no_mangle)]
extern "C" fn valloc(size: usize) -> *mut c_void {
    aligned_alloc(memory::system_page(), size)
}

#[unsafe(no_mangle)]
extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    AnyHeap::size_at(block as usize).unwrap_or(0)
}

/// Exports `$function` under more names. A static link needs each of them, or it would take glibc's allocator too.
macro_rules! aliases {
    ($($function:ident($($argument:ident: $type:ty),*) -> $result:ty = $($name:ident),+;)*) => {
        $(aliases!(@each $function ($($argument: $type),*) $result; $($name)+);)*
    };
    (@each $function:ident $arguments:tt $result:ty; $($name:ident)+) => {
        $(aliases!(@one $function $arguments $result; $name);)+
    };
    (@one $function:ident ($($argument:ident: $type:ty),*) $result:ty; $name:ident) => {
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the caller of one name vouches for what the other needs.
            unsafe { $function($($argument),*) }
        }
    };
}
pub(super) use aliases;

aliases! {
    malloc(size: usize) -> *mut c_void = __libc_malloc;
    free(block: *mut c_void) -> () = __libc_free, cfree;
    calloc(count: usize, size: usize) -> *mut c_void = __libc_calloc;
    realloc(block: *mut c_void, size: usize) -> *mut c_void = __libc_realloc;
    memalign(alignment: usize, size: usize) -> *mut c_void = __libc_memalign;
    valloc(size: usize) -> *mut c_void = __libc_valloc, pvalloc, __libc_pvalloc;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free_sized(block: *mut c_void, _size: usize) {
    release(block)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free_aligned_sized(block: *mut c_void, _alignment: usize, _size: usize) {
    release(block)
}
