//! A stretch of positions: of addresses, of pages, or of plain numbers.

use core::ops::Range;

/// A number that says where something is. Each sort has a type, so that one cannot be passed for another.
pub trait Position: Copy + Ord {
    const ZERO: Self;
    fn from_number(number: usize) -> Self;
    fn number(self) -> usize;
}

impl Position for usize {
    const ZERO: usize = 0;

    #[inline(always)]
    fn from_number(number: usize) -> usize {
        number
    }

    #[inline(always)]
    fn number(self) -> usize {
        self
    }
}

/// The positions from `start` up to `end`, which is left out. It is empty unless `start` is the lower.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent<P> {
    pub start: P,
    pub end: P,
}

impl<P: Position> Extent<P> {
    pub const EMPTY: Self = Extent { start: P::ZERO, end: P::ZERO };

    #[inline(always)]
    pub const fn new(start: P, end: P) -> Self {
        Extent { start, end }
    }

    #[inline(always)]
    pub fn sized(start: P, len: usize) -> Self {
        Extent { start, end: P::from_number(start.number() + len) }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.end.number().saturating_sub(self.start.number())
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    #[inline(always)]
    pub fn contains(self, position: P) -> bool {
        self.start <= position && position < self.end
    }

    pub fn overlaps(self, other: Self) -> bool {
        !self.within(other).is_empty()
    }

    /// The part that also lies in `other`.
    #[inline]
    pub fn within(self, other: Self) -> Self {
        Extent { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// The parts below and above `gap`. Either may be empty.
    pub fn without(self, gap: Self) -> [Self; 2] {
        [Extent::new(self.start, self.end.min(gap.start)), Extent::new(self.start.max(gap.end), self.end)]
    }

    /// Every `step`th position, from the start.
    #[inline(always)]
    pub fn step_by(self, step: usize) -> impl DoubleEndedIterator<Item = P> + Clone {
        (self.start.number()..self.end.number()).step_by(step).map(P::from_number)
    }

    /// Consecutive parts of at most `len` positions.
    #[inline(always)]
    pub fn pieces(self, len: usize) -> impl Iterator<Item = Self> {
        self.step_by(len).map(move |start| Extent::sized(start, len.min(self.end.number() - start.number())))
    }
}

impl<P> From<Range<P>> for Extent<P> {
    #[inline(always)]
    fn from(Range { start, end }: Range<P>) -> Self {
        Extent { start, end }
    }
}
