//! Upkeep of the tables that every collection walks.

use hunkgc::embed::{AddressMap, Guard, Lock, address_map, is_single_threaded};

use super::budget;

/// A table with this much room is not worth shrinking.
const SMALL: usize = 1024;

/// Additions to a table reach the pacer this many at a time.
const UNREPORTED: usize = 64;

/// Takes a table's lock, unless there is no other thread.
#[inline(always)]
pub fn open<T>(table: &Lock<T>) -> Guard<'_, T> {
    // SAFETY: a process's only thread starts none under the guard.
    unsafe { table.lock_if(!is_single_threaded()) }
}

/// Has an entry that takes about this many `bytes` count as allocated.
#[inline(always)]
pub fn count_addition(additions: &mut usize, bytes: usize) {
    *additions = (*additions + 1) % UNREPORTED;
    if *additions == 0 {
        budget::pacer().count_outside(UNREPORTED * bytes);
    }
}

/// Gives back the room of a table that has mostly emptied, if there is memory to do so.
pub fn fit<T>(table: &mut AddressMap<T>) {
    let mut smaller = address_map();
    if table.capacity() > SMALL.max(8 * table.len()) && smaller.try_reserve(2 * table.len()).is_ok() {
        table.drain().for_each(|(address, value)| _ = smaller.insert(address, value));
        *table = smaller;
    }
}
