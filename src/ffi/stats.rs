//! Statistics, self-checks and options.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::MaybeUninit;

use super::heaps::{any, gc_heap};
use super::{number, status};
use crate::audit::describe;
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::collect::heaps::Mode;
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
    /// The pauses for collections, of which each slice is one.
    GC_STAT_PAUSES = 16,
    /// Half of them, and 99%, were no longer than this. It is up to a quarter too long.
    GC_STAT_PAUSE_MEDIAN_NS,
    GC_STAT_PAUSE_P99_NS,
    /// How the heap collects: one of `GC_PAUSE_NO_TARGET` and the constants after it.
    GC_STAT_PAUSE_MODE,
    /// The collections in which only blocks allocated since the last one could die.
    GC_STAT_YOUNG_COLLECTIONS,
}

/// In one stop, since the option `pause` is off.
pub const GC_PAUSE_NO_TARGET: u64 = 0;
/// In one stop, since that is short enough.
pub const GC_PAUSE_WITHIN_TARGET: u64 = 1;
/// In slices, with the kernel tracking writes.
pub const GC_PAUSE_SLICES: u64 = 2;
/// In one stop, since the kernel will not track writes.
pub const GC_PAUSE_REFUSED: u64 = 3;
/// In slices, with the program's write barrier.
pub const GC_PAUSE_BARRIER: u64 = 4;

/// A statistic of a heap, or 0 for an unknown `id`. Live and idle bytes take time for each page. `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_stat(heap: *const gc_heap, id: MaybeUninit<gc_stat_id>) -> u64 {
    use gc_stat_id::*;
    let known = [0..=GC_STAT_PAUSE_MAX_NS as u32, GC_STAT_PAUSES as u32..=GC_STAT_YOUNG_COLLECTIONS as u32];
    // SAFETY: C passes some integer, which is taken as one of the enumeration only if it is.
    let id =
        unsafe { known.iter().any(|ids| ids.contains(&id.as_ptr().cast::<u32>().read())).then(|| id.assume_init()) };
    number(any(heap).map(|owner| {
        let (heap, collector) = (owner.heap(), owner.collector());
        id.map_or(0, |id| match id {
            GC_STAT_LIVE_BYTES => heap.tally().live as u64,
            GC_STAT_IDLE_BYTES => heap.tally().idle as u64,
            GC_STAT_FREE_PAGE_BYTES => heap.footprint().free as u64,
            GC_STAT_COMMITTED_BYTES => heap.footprint().committed() as u64,
            GC_STAT_MOVED_BYTES => collector.moved_bytes.get(),
            GC_STAT_COLLECTIONS => collector.collections.get(),
            GC_STAT_YOUNG_COLLECTIONS => collector.young_collections.get(),
            GC_STAT_PACKS => collector.packs.get(),
            GC_STAT_PAUSE_TOTAL_NS => collector.pauses.total_ns.get(),
            GC_STAT_PAUSE_MAX_NS => collector.pauses.longest_ns.get(),
            GC_STAT_PAUSES => collector.pauses.count(),
            GC_STAT_PAUSE_MEDIAN_NS => collector.pauses.percentile_ns(50),
            GC_STAT_PAUSE_P99_NS => collector.pauses.percentile_ns(99),
            GC_STAT_PAUSE_MODE => match collector.mode() {
                Mode::NoTarget => GC_PAUSE_NO_TARGET,
                Mode::WithinTarget => GC_PAUSE_WITHIN_TARGET,
                Mode::Slices if collector.barrier.cards().is_some() => GC_PAUSE_BARRIER,
                Mode::Slices => GC_PAUSE_SLICES,
                Mode::Refused => GC_PAUSE_REFUSED,
            },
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
