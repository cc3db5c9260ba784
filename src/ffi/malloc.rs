//! The standard allocator.

use core::ffi::{c_int, c_void};

use super::blocks::{release, resize};
use super::{allocated, null_with, recording};
use crate::audit::origins::{self, Allocator};
use crate::collect::{AnyHeap, blocks};
use crate::heap::alloc::Order;
use crate::heap::class::ALIGNMENT;
use crate::heap::kind::TypeId;
use crate::heap::process;
use crate::os::memory;
use crate::os::sys::Errno;

#[inline(always)]
fn quickly(size: usize) -> Option<usize> {
    process::bins().take_small(TypeId::MANUAL, size)
}

/// The slow path for a block with the usual alignment.
#[inline(always)]
fn allocate(size: usize, allocator: Allocator) -> *mut c_void {
    if !origins::is_idle() {
        return recording::allocate(size, allocator, ALIGNMENT);
    }
    allocated(blocks::allocate_manual(Order {
        zeroed: allocator == Allocator::Calloc,
        ..Order::new(TypeId::MANUAL, size)
    }))
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut c_void {
    #[inline(never)]
    extern "C" fn slowly(size: usize) -> *mut c_void {
        allocate(size, Allocator::Malloc)
    }
    quickly(size).map_or_else(|| slowly(size), |address| address as *mut c_void)
}

/// Whether the program's calls of `malloc` come here.
pub(super) fn is_in_use() -> bool {
    // SAFETY: the name is a string. A static program has no loader to ask, and no other allocator.
    unsafe {
        libc::getauxval(libc::AT_BASE) == 0
            || libc::dlsym(libc::RTLD_DEFAULT, c"malloc".as_ptr()) == malloc as *mut c_void
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    release(block)
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    #[inline(never)]
    extern "C" fn slowly(size: usize) -> *mut c_void {
        allocate(size, Allocator::Calloc)
    }
    let size = count.saturating_mul(size);
    // SAFETY: the block was just allocated, with at least this size.
    quickly(size).map_or_else(|| slowly(size), |address| unsafe { libc::memset(address as *mut c_void, 0, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    #[inline(never)]
    extern "C" fn slowly(size: usize) -> *mut c_void {
        allocate(size, Allocator::Realloc)
    }
    if block.is_null() {
        quickly(size).map_or_else(|| slowly(size), |address| address as *mut c_void)
    } else {
        resize(block, size)
    }
}

#[inline(never)]
extern "C" fn aligned(size: usize, allocator: Allocator, alignment: usize) -> *mut c_void {
    if !alignment.is_power_of_two() {
        return null_with(Errno::INVALID);
    }
    if !origins::is_idle() {
        return recording::allocate(size, allocator, alignment);
    }
    allocated(blocks::allocate_manual(Order { alignment, ..Order::new(TypeId::MANUAL, size) }))
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    aligned(size, Allocator::AlignedAlloc, alignment)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    if alignment < size_of::<usize>() || !alignment.is_power_of_two() {
        return libc::EINVAL;
    }
    if !origins::is_idle() {
        // SAFETY: the caller passes a place for the result.
        return unsafe { recording::allocate_into(result, alignment, size) };
    }
    let block = blocks::allocate_manual(Order { alignment, ..Order::new(TypeId::MANUAL, size) });
    // SAFETY: the caller passes a place for the result.
    block.map(|address| unsafe { result.write(address as *mut c_void) }).map_or(libc::ENOMEM, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    aligned(size, Allocator::Memalign, alignment.checked_next_power_of_two().unwrap_or(0))
}

#[unsafe(no_mangle)]
extern "C" fn valloc(size: usize) -> *mut c_void {
    aligned(size, Allocator::Valloc, memory::system_page())
}

#[unsafe(no_mangle)]
extern "C" fn pvalloc(size: usize) -> *mut c_void {
    valloc(size.max(1).checked_next_multiple_of(memory::system_page()).unwrap_or(usize::MAX))
}

#[unsafe(no_mangle)]
extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    #[inline(never)]
    extern "C" fn slowly(block: *mut c_void) -> usize {
        AnyHeap::size_at(block as usize, origins::usable_size).unwrap_or(0)
    }
    process::bins().size_of(block as usize).unwrap_or_else(|| slowly(block))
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
    valloc(size: usize) -> *mut c_void = __libc_valloc;
    pvalloc(size: usize) -> *mut c_void = __libc_pvalloc;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free_sized(block: *mut c_void, _size: usize) {
    release(block)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free_aligned_sized(block: *mut c_void, _alignment: usize, _size: usize) {
    release(block)
}
