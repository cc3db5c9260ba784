//! Plain loads and stores of atomics, for fields that some other rule keeps in order.

use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, Ordering};

/// An atomic that is read and written with no ordering.
pub trait Relaxed {
    type Value;
    fn get(&self) -> Self::Value;
    fn set(&self, value: Self::Value);

    /// Reads a value that nobody is changing. Unlike an atomic load, this can become another instruction's operand.
    ///
    /// # Safety
    /// No other thread may be writing it.
    unsafe fn settled(&self) -> Self::Value;
}

macro_rules! relaxed {
    ($($atomic:ty: $value:ty),*) => {$(
        impl Relaxed for $atomic {
            type Value = $value;
            #[inline(always)]
            fn get(&self) -> $value {
                self.load(Ordering::Relaxed)
            }
            #[inline(always)]
            fn set(&self, value: $value) {
                self.store(value, Ordering::Relaxed)
            }
            #[inline(always)]
            unsafe fn settled(&self) -> $value {
                // SAFETY: the caller rules out a race.
                unsafe { *self.as_ptr() }
            }
        }
    )*};
}

relaxed!(AtomicBool: bool, AtomicU8: u8, AtomicU16: u16, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize);
