//! Upkeep of the tables that every collection walks.

use hunkgc::embed::{AddressMap, address_map};

/// A table with this much room is not worth shrinking.
const SMALL: usize = 1024;

/// Gives back the room of a table that has mostly emptied, if there is memory to do so.
pub fn fit<T>(table: &mut AddressMap<T>) {
    let mut smaller = address_map();
    if table.capacity() > SMALL.max(8 * table.len()) && smaller.try_reserve(2 * table.len()).is_ok() {
        table.drain().for_each(|(address, value)| _ = smaller.insert(address, value));
        *table = smaller;
    }
}
