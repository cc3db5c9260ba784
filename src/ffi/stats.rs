//! Statistics, self-checks and options.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::MaybeUninit;

use super::heaps::{any, gc_heap};
use super::{number, status};
use crate::audit::describe;
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::lifecycle;

/// A statistic.
#[repr(C)]
pub enum gc_stat_id {
    /// In allocated blocks.
    GC_STAT_LIVE_BYTES,
    /// In free hunks of pages that are in use.
    GC_STAT_IDLE_BYTES,
    /// In free pages not yet given back.
    GC_STAT_FREE_PAGE_BYTES,
    /// In pages that are in use or not yet given back.
    GC_STAT_COMMITTED_BYTES,
    GC_STAT_MOVED_BYTES,
    GC_STAT_COLLECTIONS,
    GC_STAT_PACKS,
    GC_STAT_PAUSE_TOTAL_NS,
    GC_STAT_PAUSE_MAX_NS,
}

/// A statistic of a heap, or 0 for an unknown `id`. Live and idle bytes take time for each page. `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_stat(heap: *const gc_heap, id: MaybeUninit<gc_stat_id>) -> u64 {
    use gc_stat_id::*;
    // SAFETY: C passes some integer, which is taken as one of the enumeration only if it is in range.
    let id = unsafe { (id.as_ptr().cast::<u32>().read() <= GC_STAT_PAUSE_MAX_NS as u32).then(|| id.assume_init()) };
    number(any(heap).map(|owner| {
        let (heap, collector) = (owner.heap(), owner.collector());
        id.map_or(0, |id| match id {
            GC_STAT_LIVE_BYTES => heap.tally().live as u64,
            GC_STAT_IDLE_BYTES => heap.tally().idle as u64,
            GC_STAT_FREE_PAGE_BYTES => heap.footprint().free as u64,
            GC_STAT_COMMITTED_BYTES => heap.footprint().committed() as u64,
            GC_STAT_MOVED_BYTES => collector.moved_bytes.get(),
            GC_STAT_COLLECTIONS => collector.collections.get(),
            GC_STAT_PACKS => collector.packs.get(),
            GC_STAT_PAUSE_TOTAL_NS => collector.pause_total_ns.get(),
            GC_STAT_PAUSE_MAX_NS => collector.pause_max_ns.get(),
        })
    }))
}

/// Checks the heap's own invariants, and prints the first that is broken, with `EFAULT`. `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_verify(heap: *mut gc_heap) -> c_int {
    status(any(heap).and_then(describe::verify))
}

/// Prints what an address is. It can be called from a debugger.
#[unsafe(no_mangle)]
pub extern "C" fn gc_describe(pointer: *const c_void) {
    describe::describe(Address::of(pointer))
}

/// Sets an option, as `HUNKGC_OPTIONS` does. A bad name or value also gets one line on standard error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_set_option(name: *const c_char, value: *const c_char) -> c_int {
    if name.is_null() || value.is_null() {
        return status(Err(Errno::INVALID));
    }
    // SAFETY: the caller passes strings.
    status(unsafe { lifecycle::set_option(CStr::from_ptr(name).to_bytes(), CStr::from_ptr(value).to_bytes()) })
}
