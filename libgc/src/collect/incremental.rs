//! Boehm's incremental mode, which here is the option `pause`.

use core::ffi::c_int;

use hunkgc::embed::{AnyHeap, Marker, Marking, Mode, Offsets, Pause, slice};

use super::{disclaim, marks};
use crate::attached::{finalizers, leaks};
use crate::base::lock::Held;
use crate::base::{budget, pointers, time_limit};
use crate::process::{roots, startup, world};

/// Whether collections go in slices. Disclaiming and finding leaks need the sweep to follow the marking at once.
pub fn is_sliced() -> bool {
    (AnyHeap::Process.collector().mode() == Mode::Slices || AnyHeap::Process.collector().progress.is_marking())
        && !disclaim::is_used()
        && !leaks::are_sought()
}

/// The budget, if collections go in slices.
pub fn sliced_budget() -> Option<usize> {
    is_sliced().then(|| budget::after(budget::pacer().last()))
}

/// The rules for a slice, of which the client hears nothing: it may expect each of its hooks once for a collection.
struct Quiet;

impl Marking for Quiet {
    fn offsets(&self) -> Option<&'static Offsets> {
        pointers::displacements()
    }

    fn visit_roots_early(&self, pause: &Pause, marker: &mut Marker) {
        roots::visit_known(pause, marker);
        finalizers::visit_roots(marker);
    }
}

pub fn make_slice(held: &Held, budget: usize) {
    marks::ARE_VOID.set(true);
    slice(AnyHeap::Process, world::terms(held), &Quiet, budget);
}

#[unsafe(no_mangle)]
extern "C" fn GC_enable_incremental() {
    startup::GC_init();
    time_limit::enable();
}

/// A collection starts when allocation calls for one.
#[unsafe(no_mangle)]
extern "C" fn GC_start_incremental_collection() {}

#[unsafe(no_mangle)]
extern "C" fn GC_is_incremental_mode() -> c_int {
    matches!(AnyHeap::Process.collector().mode(), Mode::WithinTarget | Mode::Slices).into()
}

/// No page is ever protected in a way that the client could notice.
#[unsafe(no_mangle)]
extern "C" fn GC_incremental_protection_needs() -> c_int {
    0
}
