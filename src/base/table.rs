//! Hash tables keyed by address, or by a few numbers.

use core::hash::{BuildHasherDefault, Hash, Hasher};
use std::collections::hash_map::Entry;

use super::address::Address;

pub type Table<K, T> = std::collections::HashMap<K, T, BuildHasherDefault<AddressHasher>>;
pub type AddressMap<T> = Table<Address, T>;

pub const fn table<K, T>() -> Table<K, T> {
    Table::with_hasher(BuildHasherDefault::new())
}

pub const fn address_map<T>() -> AddressMap<T> {
    table()
}

/// Like `HashMap::entry`, but gives nothing if there is no memory to fill it.
#[inline]
pub fn try_entry<K: Eq + Hash, T>(table: &mut Table<K, T>, key: K) -> Option<Entry<'_, K, T>> {
    table.try_reserve(1).ok().map(|()| table.entry(key))
}

/// One multiplication, folded so that every bit of the address reaches both ends of the hash.
#[derive(Default)]
pub struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_usize(byte.into()));
    }

    #[inline]
    fn write_u32(&mut self, number: u32) {
        self.write_usize(number as usize);
    }

    #[inline]
    fn write_usize(&mut self, address: usize) {
        let product = u128::from(self.0 ^ address as u64) * 0x9e37_79b9_7f4a_7c15;
        self.0 = (product >> 64) as u64 ^ product as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
