//! Boehm's incremental mode, which here is the option `pause`.

use core::ffi::{c_int, c_ulong};

use hunkgc::embed::options::heap::WISHED_PAUSE_NS;
use hunkgc::embed::{AnyHeap, Marker, Marking, Mode, Offsets, Pause, Relaxed, may_be_filtered, slice};

use crate::lock::Held;
use crate::settings::{GC_time_limit, TIME_LIMIT_NS, Variable};
use crate::{disclaim, finalizers, leaks, marks, pointers, roots, startup, world};

/// `GC_TIME_UNLIMITED`, and the pause to aim for with it.
const UNLIMITED: c_ulong = 999_999;
const USUAL_PAUSE_NS: c_ulong = 2_000_000;
/// Stopping threads takes about this long.
const LEAST_PAUSE_NS: c_ulong = 100_000;

static IS_ENABLED: Variable<bool> = Variable::new(false);

/// Some filters kill a process for a call that they do not know. A program that asked Boehm for this would not expect that.
pub fn enable() {
    IS_ENABLED.set(!may_be_filtered());
    follow_time_limit();
}

/// The limit is a variable, which a client may write at any time.
pub fn follow_time_limit() {
    let limit = match GC_time_limit.get() {
        UNLIMITED => USUAL_PAUSE_NS,
        milliseconds => milliseconds.min(UNLIMITED) * 1_000_000 + TIME_LIMIT_NS.get().min(1_000_000),
    };
    if IS_ENABLED.get() {
        WISHED_PAUSE_NS.set(limit.max(LEAST_PAUSE_NS) as usize);
    }
}

/// Whether collections go in slices. Disclaiming and finding leaks need the sweep to follow the marking at once.
pub fn is_sliced() -> bool {
    (AnyHeap::Process.collector().mode() == Mode::Slices || AnyHeap::Process.collector().progress.is_marking())
        && !disclaim::is_used()
        && !leaks::are_sought()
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
    enable();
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
