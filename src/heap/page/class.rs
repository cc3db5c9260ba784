//! Size classes. The *fixed* ones go in steps of 16 bytes up to 128, then four to a doubling.
//!
//! Manual blocks have more. A *fitted* class is made at run time for a common size that a fixed one would waste memory on,
//! and never changes. One more number stands for [mixed](super::mixed) pages.

use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, Ordering};

use crate::base::relaxed::Relaxed;
use crate::os::arch;

/// The size of a page. Smaller pages are switched more often; larger ones strand more memory.
pub const PAGE: usize = 64 << 10;
/// Every block's alignment.
pub const ALIGNMENT: usize = 16;
/// The largest hunk. Above it, rounding up to whole pages wastes no more than a class would.
pub const LARGEST_HUNK: usize = 256 << 10;
/// Up to this size a table gives the class.
pub const LARGEST_LISTED: usize = 4096;
pub const CLASSES: usize = 52;
const MOST_FITTED: usize = 16;
pub const MANUAL_CLASSES: usize = CLASSES + MOST_FITTED + 1;

/// The size of each fitted class, or 0 if it has not been made.
static FITTED_SIZES: [AtomicU32; MOST_FITTED] = [const { AtomicU32::new(0) }; _];
/// For each class, the largest fitted one that serves some of its sizes; or 0.
static SMALLER: [AtomicU8; MANUAL_CLASSES] = [const { AtomicU8::new(0) }; _];

/// A size class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class(u8);

const _: () = assert!(Class(CLASSES as u8 - 1).fixed_size() == LARGEST_HUNK);

/// A table with an entry for each small size: `first`, plus `step` for each class before that of the size.
#[repr(transparent)]
pub struct BySize<const LEN: usize = { LARGEST_LISTED / ALIGNMENT + 1 }>([AtomicU16; LEN]);

/// The same with an entry for each byte, which takes 8 KiB and saves rounding the size.
pub type ByExactSize = BySize<{ LARGEST_LISTED + 1 }>;

impl<const LEN: usize> BySize<LEN> {
    const UNIT: usize = LARGEST_LISTED / (LEN - 1);

    pub const fn new(first: usize, step: usize) -> Self {
        let (mut table, mut position) = (BySize([const { AtomicU16::new(0) }; _]), 0);
        while position < LEN {
            let entry = first + step * Class::compute((position * Self::UNIT).next_multiple_of(ALIGNMENT)).0 as usize;
            assert!(entry <= u16::MAX as usize);
            table.0[position] = AtomicU16::new(entry as u16);
            position += 1;
        }
        table
    }

    #[inline(always)]
    pub fn get(&self, size: usize) -> Option<usize> {
        (size <= LARGEST_LISTED).then(|| arch::entry_of(&self.0, (size + (Self::UNIT - 1)) >> Self::UNIT.ilog2()))
    }

    /// Gives the entry `new` to the sizes up to `size` that have `old`.
    pub fn replace(&self, size: usize, old: usize, new: usize) {
        let entries = self.0.iter().take(size / Self::UNIT + 1).filter(|entry| usize::from(entry.get()) == old);
        entries.for_each(|entry| entry.set(new as u16));
    }
}

impl Class {
    pub const MIXED: Class = Class(MANUAL_CLASSES as u8 - 1);

    /// The fixed classes.
    pub fn all() -> impl Iterator<Item = Class> {
        (0..CLASSES as u8).map(Class)
    }

    pub const fn from_index(index: u8) -> Class {
        assert!((index as usize) < MANUAL_CLASSES);
        Class(index)
    }

    #[inline(always)]
    pub const fn index(self) -> usize {
        // SAFETY: no constructor makes a greater one.
        unsafe { core::hint::assert_unchecked((self.0 as usize) < MANUAL_CLASSES) };
        self.0 as usize
    }

    const fn compute(size: usize) -> Class {
        let last = size.saturating_sub(1);
        if last < 128 {
            return Class((last / ALIGNMENT) as u8);
        }
        let doubling = last.ilog2() as usize;
        Class((8 + (doubling - 7) * 4 + ((last >> (doubling - 2)) & 3)) as u8)
    }

    /// The class of a small size, by one look-up.
    #[inline(always)]
    pub fn listed(size: usize) -> Option<Class> {
        static INDICES: BySize = BySize::new(0, 1);
        INDICES.get(size).map(|index| Class(index as u8))
    }

    /// The smallest class, fixed or fitted, that holds `size` bytes.
    #[inline]
    pub fn of_manual(size: usize) -> Option<Class> {
        let mut class = Class::of(size)?;
        while let smaller @ 1.. = SMALLER[class.index()].load(Ordering::Acquire)
            && size <= Class(smaller).size()
        {
            class = Class(smaller);
        }
        Some(class)
    }

    /// Makes a class for a `size` that this one serves now, unless there are too many. One thread at a time may do so.
    pub(in crate::heap) fn fit(self, size: usize) -> Option<Class> {
        debug_assert!(Class::of_manual(size) == Some(self) && size.is_multiple_of(ALIGNMENT));
        let position = FITTED_SIZES.iter().position(|size| size.get() == 0)?;
        FITTED_SIZES[position].set(size as u32);
        SMALLER[CLASSES + position].set(SMALLER[self.index()].get());
        SMALLER[self.index()].store((CLASSES + position) as u8, Ordering::Release);
        Some(Class((CLASSES + position) as u8))
    }

    /// The smallest fixed class that holds `size` bytes.
    #[inline]
    pub fn of(size: usize) -> Option<Class> {
        Class::listed(size).or_else(|| (size <= LARGEST_HUNK).then(|| Class::compute(size)))
    }

    /// The smallest class that holds `size` bytes, and whose every hunk has this alignment.
    pub fn aligned(size: usize, alignment: usize) -> Option<Class> {
        let least = Class::of(size.max(alignment)).filter(|_| alignment <= PAGE)?;
        (least.0..CLASSES as u8).map(Class).find(|class| class.size() & (alignment - 1) == 0)
    }

    #[inline]
    pub fn size(self) -> usize {
        match self.index().checked_sub(CLASSES) {
            None => self.fixed_size(),
            Some(position) => FITTED_SIZES.get(position).map_or(ALIGNMENT, |size| size.get() as usize),
        }
    }

    /// The size of a fixed class.
    pub const fn fixed_size(self) -> usize {
        match self.0 as usize {
            index @ 0..8 => (index + 1) * ALIGNMENT,
            index => (5 + (index - 8) % 4) << (5 + (index - 8) / 4),
        }
    }

    /// The fewest pages that hold a hunk.
    pub fn least_pages(self) -> usize {
        self.size().div_ceil(PAGE)
    }

    /// The fewest pages of which hunks waste at most a sixteenth.
    pub fn best_pages(self) -> usize {
        let wastes_little = |pages: &usize| pages * PAGE % self.size() <= pages * PAGE / 16;
        (self.least_pages()..).find(wastes_little).expect("sixteen hunks suit any size")
    }

    /// Multiplying an offset by this gives a hunk's index in the high half of the product. The low half is below the
    /// size of a run at the start of a hunk, and anywhere else at least the reciprocal, which is far more.
    pub fn reciprocal(self) -> u64 {
        u64::MAX / self.size() as u64 + 1
    }
}

/// Divides `offset` by the size with this `reciprocal`. Returns the quotient, and whether nothing remains.
#[inline(always)]
pub fn divide(offset: usize, reciprocal: u64) -> (usize, bool) {
    let product = offset as u128 * reciprocal as u128;
    ((product >> 64) as usize, (product as u64) < 1 << 30)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_gets_the_smallest_class_that_holds_it() {
        for size in 0..=LARGEST_HUNK {
            assert_eq!(Class::of(size), Class::all().find(|class| class.size() >= size), "{size}");
        }
        assert_eq!(Class::of(LARGEST_HUNK + 1), None);
    }

    #[test]
    fn a_fitted_class_takes_only_the_sizes_that_it_holds() {
        let fixed = Class::of(140_000).unwrap();
        let small = fixed.fit(131_088).unwrap();
        let middle = fixed.fit(140_000).unwrap();
        let found = [131_072, 131_073, 131_088, 131_089, 140_000, 140_001].map(Class::of_manual);
        assert_eq!(found, [Class::of(131_072).unwrap(), small, small, middle, middle, fixed].map(Some));
        assert!(small.best_pages() * PAGE % small.size() <= small.best_pages() * PAGE / 16);
    }

    #[test]
    fn reciprocals_divide_exactly_and_reject_the_slack_before_the_first_hunk() {
        for class in Class::all() {
            let (size, reciprocal) = (class.size(), class.reciprocal());
            for pages in [class.least_pages(), class.best_pages()] {
                for offset in 0..pages * PAGE {
                    assert_eq!(divide(offset, reciprocal), (offset / size, offset % size == 0));
                }
                for short in 1..=pages * PAGE % size {
                    assert!(!divide(short.wrapping_neg(), reciprocal).1, "{size} - {short}");
                }
            }
        }
    }
}
