//! `GC_time_limit`, which becomes the heap's pause target once the client has asked for incremental mode.

use core::ffi::c_ulong;

use hunkgc::embed::options::heap::WISHED_PAUSE_NS;
use hunkgc::embed::{Relaxed, may_be_filtered};

use super::settings::{GC_time_limit, TIME_LIMIT_NS, Variable};

/// `GC_TIME_UNLIMITED`, and the pause to aim for with it.
const UNLIMITED: c_ulong = 999_999;
const USUAL_PAUSE_NS: c_ulong = 2_000_000;
/// Stopping threads takes about this long.
const LEAST_PAUSE_NS: c_ulong = 100_000;

static IS_ENABLED: Variable<bool> = Variable::new(false);

/// Under a seccomp filter this does nothing. Slices make system calls that Boehm does not, and a filter may kill for those.
pub fn enable() {
    IS_ENABLED.set(!may_be_filtered());
    follow();
}

/// The limit is a variable, which a client may write at any time.
pub fn follow() {
    let limit = match GC_time_limit.get() {
        UNLIMITED => USUAL_PAUSE_NS,
        milliseconds => milliseconds.min(UNLIMITED) * 1_000_000 + TIME_LIMIT_NS.get().min(1_000_000),
    };
    if IS_ENABLED.get() {
        WISHED_PAUSE_NS.set(limit.max(LEAST_PAUSE_NS) as usize);
    }
}
