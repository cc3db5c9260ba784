//! The standard allocator.

use core::ffi::{c_int, c_void};

use crate::base::address::Address;
use crate::leaks::record::Allocator;
use crate::malloc::allocate::{self, aligned};
use crate::malloc::query;
use crate::os::kernel::memory;
use crate::runtime::sharing::serve;

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut c_void {
    serve!(malloc(size));
    allocate::malloc(size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    serve!(free(block));
    crate::malloc::free::free(Address::of(block))
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    serve!(calloc(count, size));
    allocate::calloc(count.saturating_mul(size))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    serve!(realloc(block, size));
    if block.is_null() {
        allocate::for_realloc(size)
    } else {
        crate::malloc::realloc::realloc(Address::of(block), size)
    }
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    serve!(aligned_alloc(alignment, size));
    aligned(size, Allocator::AlignedAlloc, alignment)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    serve!(posix_memalign(result, alignment, size));
    // SAFETY: the caller passes a place for the result.
    allocate::aligned_into(unsafe { &mut *result.cast() }, alignment, size)
}

#[unsafe(no_mangle)]
extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    serve!(memalign(alignment, size));
    aligned(size, Allocator::Memalign, alignment.checked_next_power_of_two().unwrap_or(0))
}

#[unsafe(no_mangle)]
extern "C" fn valloc(size: usize) -> *mut c_void {
    serve!(valloc(size));
    aligned(size, Allocator::Valloc, memory::system_page())
}

#[unsafe(no_mangle)]
extern "C" fn pvalloc(size: usize) -> *mut c_void {
    valloc(size.max(1).checked_next_multiple_of(memory::system_page()).unwrap_or(usize::MAX))
}

#[unsafe(no_mangle)]
extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    serve!(malloc_usable_size(block));
    query::usable_size(Address::of(block))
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
#[cfg(target_env = "gnu")]
pub(super) use aliases;

aliases! {
    free(block: *mut c_void) -> () = cfree;
}

// In musl these name an internal allocator, which it calls under locks that a `fork` takes after the library's.
#[cfg(target_env = "gnu")]
aliases! {
    malloc(size: usize) -> *mut c_void = __libc_malloc;
    free(block: *mut c_void) -> () = __libc_free;
    calloc(count: usize, size: usize) -> *mut c_void = __libc_calloc;
    realloc(block: *mut c_void, size: usize) -> *mut c_void = __libc_realloc;
    memalign(alignment: usize, size: usize) -> *mut c_void = __libc_memalign;
    valloc(size: usize) -> *mut c_void = __libc_valloc;
    pvalloc(size: usize) -> *mut c_void = __libc_pvalloc;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free_sized(block: *mut c_void, _size: usize) {
    // SAFETY: the caller vouches for the block.
    unsafe { free(block) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free_aligned_sized(block: *mut c_void, _alignment: usize, _size: usize) {
    // SAFETY: the caller vouches for the block.
    unsafe { free(block) }
}
