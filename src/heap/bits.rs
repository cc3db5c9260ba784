//! A growable bitmap, worked on by ranges.

use core::ops::Range;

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
fn masks(range: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    let words = if range.is_empty() { 0..0 } else { range.start / 64..range.end.div_ceil(64) };
    words.map(move |word| (word, low_bits(range.end - word * 64) & !low_bits(range.start.saturating_sub(word * 64))))
}

pub(super) struct Bits {
    pub words: Vec<u64>,
}

impl Bits {
    pub const fn new() -> Bits {
        Bits { words: Vec::new() }
    }

    /// Makes room for `len` bits. The new ones are clear.
    pub fn cover(&mut self, len: usize) -> Option<()> {
        if let Some(more @ 1..) = len.div_ceil(64).checked_sub(self.words.len()) {
            self.words.try_reserve(more).ok()?;
            self.words.resize(len.div_ceil(64), 0);
        }
        Some(())
    }

    pub fn has(&self, bit: usize) -> bool {
        self.words.get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 != 0)
    }

    #[inline]
    pub fn fill(&mut self, range: Range<usize>, value: bool) {
        for (word, mask) in masks(range) {
            self.words[word] = if value { self.words[word] | mask } else { self.words[word] & !mask };
        }
    }

    #[inline]
    pub fn count(&self, range: Range<usize>) -> usize {
        masks(range).map(|(word, mask)| (self.words[word] & mask).count_ones() as usize).sum()
    }

    /// The first bit in `range` with this value.
    pub fn first(&self, range: Range<usize>, value: bool) -> Option<usize> {
        let matching =
            |(word, mask): (usize, u64)| (word, mask & if value { self.words[word] } else { !self.words[word] });
        masks(range)
            .map(matching)
            .find(|&(_, bits)| bits != 0)
            .map(|(word, bits)| word * 64 + bits.trailing_zeros() as usize)
    }

    /// The first run of set bits in `range`.
    pub fn first_run(&self, range: Range<usize>) -> Option<Range<usize>> {
        let start = self.first(range.clone(), true)?;
        Some(start..self.first(start..range.end, false).unwrap_or(range.end))
    }

    /// From the first set bit in `range` to the last.
    #[inline]
    pub fn hull(&self, range: Range<usize>) -> Range<usize> {
        masks(range).fold(0..0, |hull, (word, mask)| match self.words[word] & mask {
            0 => hull,
            bits if hull.is_empty() => {
                word * 64 + bits.trailing_zeros() as usize..word * 64 + bits.ilog2() as usize + 1
            }
            bits => hull.start..word * 64 + bits.ilog2() as usize + 1,
        })
    }

    /// How many set bits come right before `end`.
    pub fn run_before(&self, end: usize) -> usize {
        let mut start = end;
        while start > 0 {
            let below = (start - 1) % 64 + 1;
            let run = (self.words[(start - 1) / 64] << (64 - below)).leading_ones() as usize;
            start -= run;
            if run < below {
                break;
            }
        }
        end - start
    }
}
