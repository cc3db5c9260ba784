//! A growable bitmap, worked on by ranges.

use core::ops::Range;

use super::extent::{Extent, Position};

/// The positions of the set bits of a word, lowest first.
#[inline]
pub fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let position = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(position)
    })
}

/// The runs of set bits of a word, lowest first.
#[inline]
pub fn runs_in(mut word: u64) -> impl Iterator<Item = Range<usize>> {
    core::iter::from_fn(move || {
        let start = (word != 0).then(|| word.trailing_zeros() as usize)?;
        let carried = word.wrapping_add(1 << start);
        word &= carried;
        Some(start..carried.trailing_zeros() as usize)
    })
}

/// A word with its lowest `count` bits set.
#[inline]
pub fn low_bits(count: usize) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}

/// The words that `range` covers, each with the mask of its part.
#[inline]
fn masks<P: Position>(extent: Extent<P>) -> impl Iterator<Item = (usize, u64)> {
    let range = extent.start.number()..extent.end.number();
    let words = if range.is_empty() { 0..0 } else { range.start / 64..range.end.div_ceil(64) };
    words.map(move |word| (word, low_bits(range.end - word * 64) & !low_bits(range.start.saturating_sub(word * 64))))
}

/// A set of positions. All that it is asked about must be covered.
pub struct Bits<P> {
    pub words: Vec<u64>,
    of: core::marker::PhantomData<P>,
}

impl<P: Position> Bits<P> {
    pub const fn new() -> Self {
        Bits { words: Vec::new(), of: core::marker::PhantomData }
    }

    /// Makes room for the positions below `end`. The new ones are clear.
    pub fn cover(&mut self, end: P) -> Option<()> {
        let len = end.number().div_ceil(64);
        if let Some(more @ 1..) = len.checked_sub(self.words.len()) {
            self.words.try_reserve(more).ok()?;
            self.words.resize(len, 0);
        }
        Some(())
    }

    pub fn has(&self, position: P) -> bool {
        self.words.get(position.number() / 64).is_some_and(|word| word >> (position.number() % 64) & 1 != 0)
    }

    #[inline]
    pub fn fill(&mut self, range: impl Into<Extent<P>>, value: bool) {
        for (word, mask) in masks(range.into()) {
            self.words[word] = if value { self.words[word] | mask } else { self.words[word] & !mask };
        }
    }

    #[inline]
    pub fn count(&self, range: impl Into<Extent<P>>) -> usize {
        masks(range.into()).map(|(word, mask)| (self.words[word] & mask).count_ones() as usize).sum()
    }

    /// The first bit in `range` with this value.
    pub fn first(&self, range: impl Into<Extent<P>>, value: bool) -> Option<P> {
        let matching =
            |(word, mask): (usize, u64)| (word, mask & if value { self.words[word] } else { !self.words[word] });
        let (word, bits) = masks(range.into()).map(matching).find(|&(_, bits)| bits != 0)?;
        Some(P::from_number(word * 64 + bits.trailing_zeros() as usize))
    }

    /// The first run of set bits in `range`.
    pub fn first_run(&self, range: impl Into<Extent<P>>) -> Option<Extent<P>> {
        let range = range.into();
        let start = self.first(range, true)?;
        Some(Extent::new(start, self.first(start..range.end, false).unwrap_or(range.end)))
    }

    /// The runs of set bits in `range`, lowest first.
    pub fn runs(&self, range: impl Into<Extent<P>>) -> impl Iterator<Item = Extent<P>> {
        let range = range.into();
        core::iter::successors(self.first_run(range), move |run| self.first_run(run.end..range.end))
    }

    /// The last run of set bits that starts below `end`, up to there.
    pub fn last_run(&self, end: P) -> Option<Extent<P>> {
        let below_end = |word: usize| self.words[word] & low_bits(end.number() - word * 64);
        let word = (0..end.number().div_ceil(64)).rfind(|&word| below_end(word) != 0)?;
        let end = P::from_number(word * 64 + below_end(word).ilog2() as usize + 1);
        Some(Extent::new(self.run_start(end), end))
    }

    /// From the first set bit in `range` to the last.
    #[inline]
    pub fn hull(&self, range: impl Into<Extent<P>>) -> Extent<P> {
        masks(range.into()).fold(Extent::EMPTY, |hull, (word, mask)| {
            let (bits, at) = (self.words[word] & mask, |bit: u32| P::from_number(word * 64 + bit as usize));
            match bits {
                0 => hull,
                _ => Extent::new(
                    if hull.is_empty() { at(bits.trailing_zeros()) } else { hull.start },
                    at(bits.ilog2() + 1),
                ),
            }
        })
    }

    /// Where the run of set bits that ends at `end` starts.
    pub fn run_start(&self, end: P) -> P {
        let mut start = end.number();
        while start > 0 {
            let below = (start - 1) % 64 + 1;
            let run = (self.words[(start - 1) / 64] << (64 - below)).leading_ones() as usize;
            start -= run;
            if run < below {
                break;
            }
        }
        P::from_number(start)
    }
}

/// The nth number of SplitMix64. No two are the same, and only the 0th is 0.
pub fn scrambled(n: u64) -> u64 {
    let bits = n.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
