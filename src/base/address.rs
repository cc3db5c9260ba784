//! Addresses, and spans of them.
//!
//! An address promises nothing about what lies there. Anyone may make one, so reading or writing through it is unsafe.

use core::fmt;
use core::ops::{Add, AddAssign, Sub};
use core::sync::atomic::{AtomicUsize, Ordering};

use super::extent::{Extent, Position};
use super::relaxed::Relaxed;

/// A place in the process's memory, or a word that may be one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Address(usize);

/// A range of addresses.
pub type Span = Extent<Address>;

impl Address {
    pub const NULL: Address = Address(0);

    #[inline(always)]
    pub const fn new(number: usize) -> Address {
        Address(number)
    }

    #[inline(always)]
    pub fn of<T: ?Sized>(pointer: *const T) -> Address {
        Address(pointer.cast::<u8>() as usize)
    }

    #[inline(always)]
    pub const fn get(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn as_ptr<T>(self) -> *mut T {
        self.0 as *mut T
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn non_null(self) -> Option<Address> {
        (self.0 != 0).then_some(self)
    }

    #[inline(always)]
    pub fn is_aligned(self, alignment: usize) -> bool {
        self.0.is_multiple_of(alignment)
    }

    /// `alignment` is a power of two.
    #[inline(always)]
    pub fn align_down(self, alignment: usize) -> Address {
        Address(self.0 & !(alignment - 1))
    }

    /// `alignment` is a power of two.
    #[inline(always)]
    pub fn align_up(self, alignment: usize) -> Address {
        self.saturating_add(alignment - 1).align_down(alignment)
    }

    /// The address without the bits that `mask` lacks, such as a tag.
    #[inline(always)]
    pub fn masked(self, mask: usize) -> Address {
        Address(self.0 & mask)
    }

    /// The distance from `base`. Below that it wraps to a huge number, so one comparison tests both ends of a span.
    #[inline(always)]
    pub fn offset_from(self, base: Address) -> usize {
        self.0.wrapping_sub(base.0)
    }

    #[inline(always)]
    pub fn checked_offset_from(self, base: Address) -> Option<usize> {
        self.0.checked_sub(base.0)
    }

    pub fn checked_add(self, bytes: usize) -> Option<Address> {
        self.0.checked_add(bytes).map(Address)
    }

    #[inline(always)]
    pub fn saturating_add(self, bytes: usize) -> Address {
        Address(self.0.saturating_add(bytes))
    }

    pub fn saturating_sub(self, bytes: usize) -> Address {
        Address(self.0.saturating_sub(bytes))
    }

    #[inline(always)]
    pub fn wrapping_offset(self, bytes: isize) -> Address {
        Address(self.0.wrapping_add_signed(bytes))
    }

    /// Reads a value that another thread may own, or that may never have been written.
    ///
    /// # Safety
    /// It must be aligned and readable, and any bytes must be a valid `T`.
    #[inline(always)]
    pub unsafe fn read<T: Copy>(self) -> T {
        // SAFETY: the caller vouches for the address.
        unsafe { self.as_ptr::<T>().read_volatile() }
    }
}

impl Position for Address {
    const ZERO: Address = Address::NULL;

    #[inline(always)]
    fn from_number(number: usize) -> Address {
        Address(number)
    }

    #[inline(always)]
    fn number(self) -> usize {
        self.0
    }
}

impl Add<usize> for Address {
    type Output = Address;

    #[inline(always)]
    fn add(self, bytes: usize) -> Address {
        Address(self.0 + bytes)
    }
}

impl AddAssign<usize> for Address {
    #[inline(always)]
    fn add_assign(&mut self, bytes: usize) {
        self.0 += bytes;
    }
}

impl Sub<usize> for Address {
    type Output = Address;

    #[inline(always)]
    fn sub(self, bytes: usize) -> Address {
        Address(self.0 - bytes)
    }
}

impl Sub for Address {
    type Output = usize;

    #[inline(always)]
    fn sub(self, lower: Address) -> usize {
        self.0 - lower.0
    }
}

impl From<Address> for u64 {
    fn from(address: Address) -> u64 {
        address.0 as u64
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl Span {
    /// The bytes of a value.
    #[inline(always)]
    pub fn of<T: ?Sized>(value: &T) -> Span {
        Span::sized(Address::of(value), size_of_val(value))
    }

    /// The whole aligned units inside the span. If there is none, the empty answer still lies inside it.
    #[inline]
    pub fn aligned_inward(self, unit: usize) -> Span {
        let start = self.start.align_up(unit).min(self.end);
        Span::new(start, self.end.align_down(unit).max(start))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}..{}", self.start, self.end)
    }
}

/// An address that several threads, or a thread and its signal handlers, share.
#[derive(Default)]
#[repr(transparent)]
pub struct AtomicAddress(AtomicUsize);

impl AtomicAddress {
    pub const fn null() -> AtomicAddress {
        AtomicAddress(AtomicUsize::new(0))
    }
}

impl Relaxed for AtomicAddress {
    type Value = Address;

    #[inline(always)]
    fn get(&self) -> Address {
        Address(self.0.load(Ordering::Relaxed))
    }

    #[inline(always)]
    fn set(&self, address: Address) {
        self.0.store(address.0, Ordering::Relaxed)
    }

    #[inline(always)]
    unsafe fn settled(&self) -> Address {
        // SAFETY: the caller rules out a race.
        Address(unsafe { self.0.settled() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aligning_inward_never_reaches_outside_a_span() {
        let span = |start, end| Span::new(Address(start), Address(end));
        assert_eq!(span(4104, 16376).aligned_inward(4096), span(8192, 12288));
        assert_eq!(span(4104, 4160).aligned_inward(4096), span(4160, 4160));
    }
}
