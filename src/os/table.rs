//! Hash tables keyed by address.

use core::hash::{BuildHasherDefault, Hasher};

pub type AddressMap<T> = std::collections::HashMap<usize, T, BuildHasherDefault<AddressHasher>>;

pub const fn address_map<T>() -> AddressMap<T> {
    AddressMap::with_hasher(BuildHasherDefault::new())
}

/// One multiplication, folded so that every bit of the address reaches both ends of the hash.
#[derive(Default)]
pub struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_usize(byte.into()));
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
