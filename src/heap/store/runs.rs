//! Free units, as runs in address order.
//!
//! A set bit is a free unit, so neighbours merge by themselves. A binary tree over the bitmap's words knows the longest
//! run below each node, and finds the lowest run that fits in logarithmic time. Using the lowest keeps the top of the
//! heap empty, so that it can shrink.

use core::ops::Range;

use crate::base::bits::{Bits, runs_in};
use crate::base::extent::{Extent, Position};

/// The free runs of a stretch of units: the one at its start, the one at its end, and the longest.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Summary {
    head: usize,
    tail: usize,
    longest: usize,
}

impl Summary {
    fn of(word: u64) -> Summary {
        let longest = runs_in(word).map(|run| run.len()).max().unwrap_or(0);
        Summary { head: word.trailing_ones() as usize, tail: word.leading_ones() as usize, longest }
    }

    /// Joins two stretches of `len` units each.
    fn join(low: Summary, high: Summary, len: usize) -> Summary {
        Summary {
            head: if low.head == len { len + high.head } else { low.head },
            tail: if high.tail == len { len + low.tail } else { high.tail },
            longest: low.longest.max(high.longest).max(low.tail + high.head),
        }
    }
}

pub struct FreeRuns<P> {
    bits: Bits<P>,
    /// Node 1 is the root; the children of node n are 2n and 2n + 1; the second half are the leaves.
    tree: Vec<Summary>,
}

impl<P: Position> FreeRuns<P> {
    pub const fn new() -> Self {
        FreeRuns { bits: Bits::new(), tree: Vec::new() }
    }

    pub fn bits(&self) -> &Bits<P> {
        &self.bits
    }

    /// Makes room for the units below `end`. The new ones are taken.
    pub fn cover(&mut self, end: P) -> Option<()> {
        let leaves = end.number().div_ceil(64).next_power_of_two();
        if leaves > self.tree.len() / 2 {
            self.tree.try_reserve(2 * leaves - self.tree.len()).ok()?;
            self.bits.cover(P::from_number(leaves * 64))?;
            self.tree.clear();
            self.tree.resize(2 * leaves, Summary::default());
            self.summarise(0..leaves);
        }
        Some(())
    }

    fn summarise(&mut self, words: Range<usize>) {
        let leaves = self.tree.len() / 2;
        for word in words.clone() {
            self.tree[leaves + word] = Summary::of(self.bits.words[word]);
        }
        let (mut low, mut high, mut len) = (leaves + words.start, leaves + words.end - 1, 64);
        let mut changed = true;
        while low > 1 && changed {
            (low, high, changed) = (low / 2, high / 2, false);
            for node in low..high + 1 {
                let joined = Summary::join(self.tree[2 * node], self.tree[2 * node + 1], len);
                changed |= core::mem::replace(&mut self.tree[node], joined) != joined;
            }
            len *= 2;
        }
    }

    /// Makes the units in `range` free, or taken.
    pub fn set_free(&mut self, range: impl Into<Extent<P>>, free: bool) {
        let range = range.into();
        if !range.is_empty() {
            self.bits.fill(range, free);
            self.summarise(range.start.number() / 64..range.end.number().div_ceil(64));
        }
    }

    /// The start of the lowest run of at least `count` units.
    pub fn lowest(&self, count: usize) -> Option<P> {
        self.tree.get(1).filter(|root| root.longest >= count)?;
        let leaves = self.tree.len() / 2;
        let (mut node, mut start, mut half) = (1, 0, leaves * 32);
        while node < leaves {
            let (low, high) = (self.tree[2 * node], self.tree[2 * node + 1]);
            if low.longest >= count {
                node *= 2;
            } else if low.tail + high.head >= count {
                return Some(P::from_number(start + half - low.tail));
            } else {
                (node, start) = (2 * node + 1, start + half);
            }
            half /= 2;
        }
        runs_in(self.bits.words[node - leaves])
            .find(|run| run.len() >= count)
            .map(|run| P::from_number(start + run.start))
    }

    /// Whether the tree says what the bitmap does.
    pub fn is_consistent(&self) -> bool {
        let leaves = self.tree.len() / 2;
        (1..self.tree.len()).all(|node| {
            self.tree[node]
                == match node.checked_sub(leaves) {
                    Some(word) => Summary::of(self.bits.words[word]),
                    None => Summary::join(self.tree[2 * node], self.tree[2 * node + 1], (leaves * 32) >> node.ilog2()),
                }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freeing_merges_both_neighbours() {
        let mut runs = FreeRuns::<usize>::new();
        runs.cover(1000).unwrap();
        runs.set_free(10..60, true);
        runs.set_free(200..300, true);
        assert_eq!((runs.lowest(51), runs.lowest(101)), (Some(200), None));
        runs.set_free(60..200, true);
        assert_eq!((runs.lowest(290), runs.lowest(291)), (Some(10), None));
    }

    #[test]
    fn the_lowest_fit_matches_a_linear_search() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut runs, mut model) = (FreeRuns::new(), Vec::new());
        for step in 0..4000 {
            if step % 400 == 0 {
                model.resize(model.len() + 333, false);
                runs.cover(model.len()).unwrap();
            }
            let (start, most) = (random.usize(..model.len()), 2 << random.u32(..9));
            let (range, free) = (start..model.len().min(start + random.usize(1..most)), random.bool());
            model[range.clone()].fill(free);
            runs.set_free(range.clone(), free);
            let count = random.usize(1..most);
            assert_eq!(runs.lowest(count), model.windows(count).position(|run| run.iter().all(|&free| free)));
            assert_eq!(
                range.end - runs.bits().run_start(range.end),
                model[..range.end].iter().rev().take_while(|&&free| free).count()
            );
            assert!(runs.is_consistent());
        }
    }
}
