//! The offsets into a block at which a pointer keeps it, for a front end whose interior pointers do not all count.

use core::sync::atomic::{AtomicU64, Ordering};

use crate::base::relaxed::Relaxed;

/// A set that always holds 0.
pub struct Offsets([AtomicU64; 64]);

impl Offsets {
    pub const fn only_start() -> Offsets {
        let mut words = [const { AtomicU64::new(0) }; _];
        words[0] = AtomicU64::new(1);
        Offsets(words)
    }

    /// Adds an offset, unless it is 4,096 or more.
    pub fn add(&self, offset: usize) -> Option<()> {
        self.0.get(offset / 64).map(|word| _ = word.fetch_or(1 << (offset % 64), Ordering::Relaxed))
    }

    #[inline(always)]
    pub fn has(&self, offset: usize) -> bool {
        self.0.get(offset / 64).is_some_and(|word| word.get() >> (offset % 64) & 1 != 0)
    }
}
