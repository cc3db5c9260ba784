//! The standard allocator's way into [`origins`], and the `hunkgc` command's way into the library.
//!
//! Slow paths come here by tail calls, so the return address is still the program's.

use core::ffi::{c_int, c_void};

use hunkgc_report_format::live;

use super::lifetime::load_options;
use super::{allocated, pointer};
use crate::audit::origins::{self, Allocator};
use crate::audit::snapshot;
use crate::heap::alloc::Order;
use crate::heap::kind::TypeId;
use crate::os::sys::{Errno, call};
use crate::os::unwind::call_with_frame;
use crate::os::unwind::walk::Frame;

/// Allocates for the caller. `alignment` is a power of two.
#[unsafe(naked)]
pub extern "C" fn allocate(size: usize, allocator: Allocator, alignment: usize) -> *mut c_void {
    call_with_frame!(allocate_for)
}

extern "C" fn allocate_for(size: usize, allocator: Allocator, alignment: usize, frame: Frame) -> *mut c_void {
    load_options();
    let order = Order { alignment, zeroed: allocator == Allocator::Calloc, ..Order::new(TypeId::MANUAL, size) };
    allocated(origins::allocate(order, allocator, frame))
}

/// `posix_memalign` for the caller, with a valid `alignment`.
#[unsafe(naked)]
pub unsafe extern "C" fn allocate_into(result: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    call_with_frame!(allocate_into_for)
}

unsafe extern "C" fn allocate_into_for(result: *mut *mut c_void, alignment: usize, size: usize, frame: Frame) -> c_int {
    let errno = Errno::current();
    let block = allocate_for(size, Allocator::PosixMemalign, alignment, frame);
    errno.set();
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the caller passes a place for the result.
    unsafe { result.write(block) };
    0
}

/// Resizes a block that is not NULL, for the caller.
#[unsafe(naked)]
pub extern "C" fn resize(block: *mut c_void, size: usize) -> *mut c_void {
    call_with_frame!(resize_for)
}

extern "C" fn resize_for(block: *mut c_void, size: usize, _: usize, frame: Frame) -> *mut c_void {
    if size == 0 {
        origins::resize_to_nothing(block as usize);
        return core::ptr::null_mut();
    }
    pointer(origins::resize(block as usize, size, frame))
}

unsafe extern "C" fn hunkgc_entry(request: u64, argument: u64) -> ! {
    // SAFETY: only the command calls this, and it keeps to the protocol.
    let result = unsafe { snapshot::serve(request, argument as usize) };
    loop {
        // SAFETY: the kernel ignores the arguments. The command sees them, and puts the thread back as it was.
        let _ = unsafe { call(libc::SYS_getpid, [live::DONE as usize, result as usize]) };
    }
}

hunkgc_report_format::entry_note!(hunkgc_entry);
