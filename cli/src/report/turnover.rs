//! Tells growth from turnover: blocks that only took the place of others.
//!
//! A ring that is being refilled gains blocks of one origin and loses those of another, as when stacks were turned on
//! since it was filled. Gains and losses cancel in steps, from the surest match to the least sure.

use std::collections::HashMap;
use std::hash::Hash;

/// A count that has changed by at most this many standard deviations may have done so by chance.
const DEVIATIONS: f64 = 4.0;

/// How the blocks of one origin and size class have changed under one root. Origins and roots are any numbers.
pub struct Change {
    pub origin: usize,
    pub root: usize,
    pub size_class: u64,
    /// The blocks of both snapshots together.
    pub population: u64,
    pub blocks: f64,
    pub bytes: f64,
}

/// Leaves the changes that nothing makes up for. Returns the bytes of the gains that replaced others under their root.
pub fn net_off(changes: &mut [Change]) -> u64 {
    let mut populations = HashMap::<_, u64>::new();
    changes.iter().for_each(|it| *populations.entry((it.root, it.size_class)).or_default() += it.population);
    let is_chance =
        |it: &Change| it.blocks.abs() <= DEVIATIONS * (populations[&(it.root, it.size_class)] as f64).sqrt();
    // A block may be counted with its exact size or a rounded one, so one replaces another whatever their bytes.
    let alike = cancel(changes, |it| Some((it.root, it.size_class)), |it| it.blocks);
    let resized = cancel(changes, |it| Some((it.root, it.origin)), |it| it.bytes);
    // These have moved from one root to another.
    cancel(changes, |it| Some(it.origin), |it| it.bytes);
    // Where blocks of many sizes replace each other, the count of each size drifts.
    let drifted = cancel(changes, |it| is_chance(it).then_some(it.root), |it| it.bytes);
    (alike + resized + drifted).round() as u64
}

/// Within each `group`, lets gains and losses of a `measure` cancel in proportion. Returns the bytes that gains lose.
fn cancel<K: Eq + Hash>(
    changes: &mut [Change],
    group: impl Fn(&Change) -> Option<K>,
    measure: fn(&Change) -> f64,
) -> f64 {
    let (mut sums, side) = (HashMap::<K, [f64; 2]>::new(), |change: &Change| usize::from(measure(change) < 0.0));
    for change in &*changes {
        if let Some(key) = group(change) {
            sums.entry(key).or_default()[side(change)] += measure(change).abs();
        }
    }
    let mut cancelled = 0.0;
    for change in changes.iter_mut().filter(|change| measure(change) != 0.0) {
        let Some(sums) = group(change).map(|key| sums[&key]) else { continue };
        let share = sums[0].min(sums[1]) / sums[side(change)];
        cancelled += change.bytes.max(0.0) * share;
        (change.blocks, change.bytes) = (change.blocks * (1.0 - share), change.bytes * (1.0 - share));
    }
    cancelled
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is an origin, a root, a size class, the size of a block, and the blocks before and after.
    fn left_of<const N: usize>(cells: [(usize, usize, u64, i64, i64, i64); N]) -> ([i64; N], u64) {
        let mut changes = cells.map(|(origin, root, size_class, size, before, after)| Change {
            origin,
            root,
            size_class,
            population: (before + after) as u64,
            blocks: (after - before) as f64,
            bytes: ((after - before) * size) as f64,
        });
        let turnover = net_off(&mut changes);
        (changes.map(|change| change.bytes.round() as i64), turnover)
    }

    #[test]
    fn a_refilled_ring_cancels_and_a_list_beside_it_does_not() {
        let cells = [(0, 0, 1024, 1024, 9000, 7000), (1, 0, 1024, 1000, 0, 2000), (2, 0, 48, 48, 0, 2000)];
        assert_eq!(left_of(cells), ([0, 0, 96_000], 2_000_000));
    }

    #[test]
    fn a_ring_that_also_grows_keeps_the_difference() {
        assert_eq!(left_of([(0, 0, 64, 64, 900, 0), (1, 0, 64, 50, 0, 1000)]).0, [0, 5000]);
    }

    #[test]
    fn drift_between_sizes_cancels_and_a_clear_change_does_not() {
        let drift = [(0, 0, 1024, 1024, 5000, 5100), (1, 0, 2048, 2048, 5000, 4950)];
        assert_eq!(left_of(drift).0, [0, 0]);
        let clear = [(0, 0, 1024, 1024, 0, 5000), (1, 0, 2048, 2048, 2500, 0)];
        assert_eq!(left_of(clear), ([5_120_000, -5_120_000], 0));
    }

    #[test]
    fn another_root_s_loss_cancels_only_for_the_same_origin() {
        assert_eq!(left_of([(0, 0, 64, 64, 0, 10), (1, 1, 64, 64, 10, 0)]), ([640, -640], 0));
        assert_eq!(left_of([(0, 0, 64, 64, 0, 15), (0, 1, 64, 64, 10, 0)]), ([320, 0], 0));
    }
}
