//! Start-up, which the first use brings about if `GC_init` has not: Boehm's environment variables, and the heap.

use core::ffi::{CStr, c_int, c_uint};
use core::sync::atomic::{AtomicBool, Ordering};

use hunkgc::embed::options::{MARKERS, MOST_MARKERS};
use hunkgc::embed::{Escaped, HEAP, Relaxed, environment, first_stack_arguments, options, print_line};

use super::registry;
use crate::Word;
use crate::attached::leaks;
use crate::base::descriptors::Descriptor;
use crate::base::lock::{self, Held};
use crate::base::settings::*;
use crate::base::{budget, kinds, stats, time_limit};

static STARTED: AtomicBool = AtomicBool::new(false);

fn variable(name: &CStr) -> Option<&'static [u8]> {
    environment::variable(name).map(CStr::to_bytes)
}

/// A positive number, perhaps of KiB, MiB or GiB.
fn amount(text: &[u8]) -> Option<usize> {
    let unit = text.last().and_then(|last| b"kmg".iter().position(|unit| unit.eq_ignore_ascii_case(last)));
    let digits = str::from_utf8(&text[..text.len() - usize::from(unit.is_some())]).ok()?;
    digits.parse::<usize>().ok()?.checked_mul(1 << unit.map_or(0, |unit| 10 * (unit + 1))).filter(|&amount| amount > 0)
}

/// Gives `apply` the amount in a variable that is set. A bad value gets one line, and the program runs on.
fn with_amount(name: &CStr, apply: impl FnOnce(usize)) {
    let Some(text) = variable(name).filter(|text| !text.is_empty()) else { return };
    let (name, shown) = (Escaped(name.to_bytes()), Escaped(&text[..text.len().min(60)]));
    let complain = || print_line(format_args!("bad value '{shown}' for {name}; expected a positive number"));
    amount(text).map_or_else(complain, apply)
}

fn read_environment(held: &Held) {
    options::load();
    with_amount(c"GC_NPROCS", |count| MARKERS.set(count.min(MOST_MARKERS)));
    with_amount(c"GC_MARKERS", |count| MARKERS.set(count.min(MOST_MARKERS)));
    with_amount(c"GC_FREE_SPACE_DIVISOR", |divisor| GC_free_space_divisor.set(divisor));
    with_amount(c"GC_MAXIMUM_HEAP_SIZE", |size| budget::GC_set_max_heap_size(size));
    with_amount(c"GC_INITIAL_HEAP_SIZE", |size| {
        if budget::expand_to(held, size).is_none() {
            print_line(format_args!("GC_INITIAL_HEAP_SIZE is ignored: the heap may not have {size} bytes"));
        }
    });
    with_amount(c"GC_PAUSE_TIME_TARGET", |milliseconds| GC_time_limit.set(milliseconds as _));
    variable(c"GC_ENABLE_INCREMENTAL").inspect(|_| time_limit::enable());
    variable(c"GC_DONT_GC").inspect(|_| GC_dont_gc.set(GC_dont_gc.get() + 1));
    variable(c"GC_FIND_LEAK").inspect(|_| GC_find_leak.set(1));
    leaks::ABORTS.set(variable(c"GC_ABORT_ON_LEAK").is_some());
    variable(c"GC_ALL_INTERIOR_POINTERS").inspect(|_| GC_all_interior_pointers.set(1));
    variable(c"GC_FORCE_UNMAP_ON_GCOLLECT").inspect(|&value| ALWAYS_UNMAP.set((value != b"0").into()));
}

/// Tells the client where blocks can be. The heap has no addresses before its first block.
#[inline]
pub fn publish_bounds() {
    if GC_greatest_plausible_heap_addr.get() == 0 && !HEAP.directory.span().is_empty() {
        GC_least_plausible_heap_addr.set(HEAP.directory.span().start.get());
        GC_greatest_plausible_heap_addr.set(HEAP.reach().end.get());
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_init() {
    if STARTED.load(Ordering::Acquire) {
        return;
    }
    let held = lock::hold();
    if STARTED.get() {
        return;
    }
    read_environment(&held);
    GC_set_all_interior_pointers(GC_all_interior_pointers.get());
    if GC_stackbottom.get().is_null() {
        GC_stackbottom.set(first_stack_arguments().start);
    }
    registry::add_own(&GC_stackbottom, false);
    kinds::start();
    // Boehm collects its empty heap here, and counts that.
    GC_gc_no.set((GC_dont_precollect.get() == 0 && GC_dont_gc.get() == 0).into());
    STARTED.store(true, Ordering::Release);
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_init_called() -> c_int {
    STARTED.get().into()
}

/// There is nothing to release that the end of the process would not.
#[unsafe(no_mangle)]
extern "C" fn GC_deinit() {}

#[unsafe(no_mangle)]
extern "C" fn GC_set_markers_count(count: c_uint) {
    if !STARTED.get() {
        MARKERS.set((count as usize).min(MOST_MARKERS));
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_expand_hp(bytes: usize) -> c_int {
    GC_init();
    let expanded = budget::expand(&lock::hold(), bytes);
    stats::announce_size();
    expanded.is_some().into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_new_kind(_free_lists: Word, template: Descriptor, adds_size: c_int, _clears: c_int) -> c_uint {
    GC_init();
    kinds::add(template, adds_size != 0)
}

#[unsafe(no_mangle)]
extern "C" fn GC_new_kind_inner(free_lists: Word, template: Descriptor, adds_size: c_int, clears: c_int) -> c_uint {
    GC_new_kind(free_lists, template, adds_size, clears)
}

#[unsafe(no_mangle)]
extern "C" fn GC_register_describe_type_fn(kind: c_int, describer: Option<kinds::Describer>) {
    GC_init();
    kinds::set_describer(kind, describer);
}
