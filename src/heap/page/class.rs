//! Size classes: steps of 16 bytes up to 128, then four to a doubling.

/// The size of a page. Smaller pages are switched more often; larger ones strand more memory.
pub const PAGE: usize = 64 << 10;
/// Every block's alignment.
pub const ALIGNMENT: usize = 16;
/// The largest hunk. Above it, rounding up to whole pages wastes no more than a class would.
pub const LARGEST_HUNK: usize = 256 << 10;
/// Up to this size a table gives the class.
pub const LARGEST_LISTED: usize = 4096;
pub const CLASSES: usize = 52;

/// A size class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class(u8);

const _: () = assert!(Class(CLASSES as u8 - 1).size() == LARGEST_HUNK);

/// A table with an entry for each small size: `first`, plus `step` for each class before that of the size.
pub struct BySize([u16; LARGEST_LISTED / ALIGNMENT + 1]);

impl BySize {
    pub const fn new(first: usize, step: usize) -> BySize {
        let (mut table, mut position) = (BySize([0; _]), 0);
        while position < table.0.len() {
            let entry = first + step * Class::compute(position * ALIGNMENT).0 as usize;
            assert!(entry <= u16::MAX as usize);
            table.0[position] = entry as u16;
            position += 1;
        }
        table
    }

    #[inline(always)]
    pub fn get(&self, size: usize) -> Option<usize> {
        (size <= LARGEST_LISTED).then(|| self.0[(size + (ALIGNMENT - 1)) >> ALIGNMENT.ilog2()].into())
    }
}

impl Class {
    pub fn all() -> impl Iterator<Item = Class> {
        (0..CLASSES as u8).map(Class)
    }

    pub const fn from_index(index: u8) -> Class {
        assert!((index as usize) < CLASSES);
        Class(index)
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        // SAFETY: no constructor makes a greater one.
        unsafe { core::hint::assert_unchecked((self.0 as usize) < CLASSES) };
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

    /// The smallest class that holds `size` bytes.
    #[inline]
    pub fn of(size: usize) -> Option<Class> {
        Class::listed(size).or_else(|| (size <= LARGEST_HUNK).then(|| Class::compute(size)))
    }

    /// The smallest class that holds `size` bytes, and whose every hunk has this alignment.
    pub fn aligned(size: usize, alignment: usize) -> Option<Class> {
        let least = Class::of(size.max(alignment)).filter(|_| alignment <= PAGE)?;
        (least.0..CLASSES as u8).map(Class).find(|class| class.size() & (alignment - 1) == 0)
    }

    pub const fn size(self) -> usize {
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
        (self.least_pages()..8).find(wastes_little).expect("seven pages suit every class")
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
