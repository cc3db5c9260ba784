//! Toggle references: before each collection the client says of each whether it is strong, weak or no longer wanted.

use core::ffi::{c_int, c_uint};

use hunkgc::embed::{Address, Fork, HEAP, Lock, Marker, fallible};

use crate::base::lock::{self, Held};
use crate::base::messages::fail;
use crate::base::pointers::is_dead;
use crate::base::settings::settings;
use crate::{NO_MEMORY, SUCCESS};

settings! {
    DECIDE: Option<extern "C" fn(Address) -> c_uint> = None, GC_get_toggleref_func, GC_set_toggleref_func;
}

/// `GC_ToggleRefStatus`.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Dropped,
    Strong,
    Weak,
}

/// Changed only under the allocation lock.
static TOGGLES: Lock<Vec<(Address, Status)>> = Lock::new(Vec::new());

/// Asks the client about each reference, with the world running.
#[inline(never)]
pub fn review(_: &Held) {
    let Some(decide) = DECIDE.get() else { return };
    let count = TOGGLES.lock().len();
    for position in 0..count {
        let pointer = TOGGLES.lock()[position].0;
        let is_freed = HEAP.directory.block_at(pointer).is_none();
        let answer = if is_freed { Status::Dropped as c_uint } else { decide(pointer) };
        let status = [Status::Dropped, Status::Strong, Status::Weak].get(answer as usize).copied();
        let status =
            status.unwrap_or_else(|| fail(format_args!("{answer} is no status for the toggle reference to {pointer}")));
        TOGGLES.lock()[position].1 = status;
    }
    TOGGLES.lock().retain(|&(_, status)| status != Status::Dropped);
}

pub fn visit_strong(marker: &mut Marker) {
    for &(pointer, _) in TOGGLES.lock().iter().filter(|(_, status)| *status == Status::Strong) {
        marker.mark(pointer);
    }
}

/// Forgets the references whose blocks are unmarked.
pub fn forget_dead() {
    let mut toggles = TOGGLES.lock();
    toggles.retain(|&(pointer, _)| !is_dead(pointer));
    if toggles.is_empty() {
        *toggles = Vec::new();
    }
}

pub fn at_fork(step: Fork) {
    TOGGLES.at_fork(step);
}

#[unsafe(no_mangle)]
extern "C" fn GC_toggleref_add(pointer: Address, is_strong: c_int) -> c_int {
    let (_held, status) = (lock::hold(), if is_strong != 0 { Status::Strong } else { Status::Weak });
    if DECIDE.get().is_none() {
        return SUCCESS;
    }
    fallible::try_push(&mut TOGGLES.lock(), (pointer, status)).map_or(NO_MEMORY, |()| SUCCESS)
}
