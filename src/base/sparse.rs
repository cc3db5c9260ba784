//! A map from numbers that come in clusters, such as those of a page's blocks.
//!
//! Each 64 numbers share a *column*: a bitmap of those that are present, and their values in order. So a
//! dense map costs little more than its values, and a bitmap of marks settles 64 numbers at once.

use super::bits::{low_bits, ones};
use super::fallible;
use super::table::{Table, table};

/// A column's room grows by this factor. A smaller one copies more often; a greater one wastes more.
const GROWTH: usize = 4;
/// A table or a column is cut down once it has this many times the room that it needs.
const SLACK: usize = 8;
/// A table with this much room is not worth that.
const SMALL_TABLE: usize = 4096;

/// The numbers from `64 * word` on.
struct Column<T> {
    word: usize,
    present: u64,
    values: Vec<T>,
}

impl<T: Copy> Column<T> {
    #[inline(always)]
    fn rank(&self, bit: usize) -> usize {
        if self.present >> bit == 0 { self.values.len() } else { rank(self.present, bit) }
    }

    #[inline(always)]
    fn position(&self, bit: usize) -> Option<usize> {
        (self.present >> bit & 1 != 0).then(|| self.rank(bit))
    }

    /// Removes the values whose bits `select` returns. Returns how many.
    fn remove(&mut self, select: impl FnOnce(u64, &mut [T]) -> u64) -> usize {
        let (gone, before) = (select(self.present, &mut self.values) & self.present, self.values.len());
        if gone == self.present {
            self.values.clear();
        } else if gone != 0 {
            let mut bits = ones(self.present);
            self.values.retain(|_| bits.next().is_some_and(|bit| gone >> bit & 1 == 0));
            let mut smaller = Vec::new();
            if self.values.capacity() >= SLACK * self.values.len()
                && smaller.try_reserve_exact(self.values.len()).is_ok()
            {
                smaller.extend_from_slice(&self.values);
                self.values = smaller;
            }
        }
        self.present &= !gone;
        before - self.values.len()
    }
}

struct Columns<T> {
    /// None is empty.
    all: Vec<Column<T>>,
    /// Where each word's column is.
    positions: Table<usize, usize>,
    /// Where the column that was changed last is, or was. The next number is probably in it too.
    last: usize,
    len: usize,
    /// The room of a column that had one value, so that a number which comes and goes allocates nothing.
    spare: Vec<T>,
}

impl<T: Copy> Columns<T> {
    #[inline(always)]
    fn find(&self, word: usize) -> Option<usize> {
        match self.all.get(self.last) {
            Some(column) if column.word == word => Some(self.last),
            _ => self.positions.get(&word).copied(),
        }
    }

    #[inline(never)]
    fn add(&mut self, word: usize) -> Option<usize> {
        self.all.try_reserve(1).ok()?;
        self.positions.try_reserve(1).ok()?;
        // A neighbour's size is the best guess.
        let is_dense = self.all.get(self.last).is_some_and(|last| last.word + 1 == word && last.values.len() > 16);
        let mut values = core::mem::take(&mut self.spare);
        values.try_reserve_exact(if is_dense { 64 } else { 1 }).ok()?;
        self.positions.insert(word, self.all.len());
        self.all.push(Column { word, present: 0, values });
        Some(self.all.len() - 1)
    }

    /// Puts the last column in the place of an empty one.
    #[inline(never)]
    fn drop_column(&mut self, position: usize) {
        let gone = self.all.swap_remove(position);
        self.positions.remove(&gone.word);
        if let Some(moved) = self.all.get(position).and_then(|column| self.positions.get_mut(&column.word)) {
            *moved = position;
        }
        if gone.values.capacity() == 1 {
            self.spare = gone.values;
        }
    }

    fn remove_at(&mut self, position: usize, select: impl FnOnce(u64, &mut [T]) -> u64) {
        self.len -= self.all[position].remove(select);
        if self.all[position].present == 0 {
            self.drop_column(position);
        }
    }

    /// Gives back the room of a table that has mostly emptied, if there is memory to do so.
    fn fit(&mut self) {
        let (mut all, mut positions, len) = (Vec::new(), table(), self.all.len());
        let is_roomy = self.all.capacity() > SMALL_TABLE.max(SLACK * len);
        if is_roomy && all.try_reserve_exact(len).is_ok() && positions.try_reserve(len).is_ok() {
            self.positions.drain().for_each(|(word, position)| _ = positions.insert(word, position));
            all.append(&mut self.all);
            (self.all, self.positions) = (all, positions);
        }
    }
}

/// One that was never used takes a word.
pub struct SparseMap<T>(Option<Box<Columns<T>>>);

impl<T: Copy> SparseMap<T> {
    pub const fn new() -> SparseMap<T> {
        SparseMap(None)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |columns| columns.len)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many columns there are.
    pub fn breadth(&self) -> usize {
        self.0.as_ref().map_or(0, |columns| columns.all.len())
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.len() * size_of::<T>() + self.breadth() * 2 * size_of::<Column<T>>()
    }

    #[inline(always)]
    pub fn get(&self, number: usize) -> Option<T> {
        let columns = self.0.as_ref()?;
        let column = &columns.all[columns.find(number / 64)?];
        column.position(number % 64).map(|position| column.values[position])
    }

    #[inline]
    pub fn get_mut(&mut self, number: usize) -> Option<&mut T> {
        let columns = self.0.as_mut()?;
        columns.last = columns.find(number / 64)?;
        let column = &mut columns.all[columns.last];
        column.position(number % 64).map(|position| &mut column.values[position])
    }

    #[cold]
    fn start(&mut self) {
        self.0 = fallible::try_box(Columns { all: Vec::new(), positions: table(), last: 0, len: 0, spare: Vec::new() });
    }

    /// The value of `number`, which is `first` if it had none. If memory is short for that, nothing changes.
    #[inline(always)]
    pub fn get_or_insert(&mut self, number: usize, first: T) -> Option<&mut T> {
        if self.0.is_none() {
            self.start();
        }
        let columns = self.0.as_mut()?;
        columns.last = columns.find(number / 64).or_else(|| columns.add(number / 64))?;
        let column = &mut columns.all[columns.last];
        let (bit, rank, len) = (1 << (number % 64), column.rank(number % 64), column.values.len());
        if column.present & bit == 0 {
            if len == column.values.capacity() {
                column.values.try_reserve_exact((GROWTH * len).min(64) - len).ok()?;
            }
            if rank == len {
                column.values.push(first)
            } else {
                column.values.insert(rank, first)
            }
            column.present |= bit;
            columns.len += 1;
        }
        Some(&mut column.values[rank])
    }

    /// Sets the value of `number`, unless memory is short.
    #[inline(always)]
    pub fn insert(&mut self, number: usize, value: T) -> Option<()> {
        self.get_or_insert(number, value).map(|place| *place = value)
    }

    #[inline]
    pub fn remove(&mut self, number: usize) -> Option<T> {
        self.remove_if(number, |_| true)
    }

    #[inline(always)]
    pub fn remove_if(&mut self, number: usize, goes: impl FnOnce(T) -> bool) -> Option<T> {
        let columns = self.0.as_mut()?;
        columns.last = columns.find(number / 64)?;
        let column = &mut columns.all[columns.last];
        let position = column.position(number % 64).filter(|&position| goes(column.values[position]))?;
        let value =
            if position + 1 == column.values.len() { column.values.pop()? } else { column.values.remove(position) };
        column.present &= !(1 << (number % 64));
        columns.len -= 1;
        if column.present == 0 {
            columns.drop_column(columns.last);
        }
        Some(value)
    }

    /// The bits of the numbers of a word that are present, and their values.
    #[inline]
    pub fn column(&self, word: usize) -> (u64, &[T]) {
        let column = self.0.as_ref().and_then(|columns| columns.all.get(columns.find(word)?));
        column.map_or((0, &[]), |column| (column.present, &column.values))
    }

    /// Every word that has numbers, with what [`SparseMap::column`] gives for it.
    pub fn columns(&self) -> impl Iterator<Item = (usize, u64, &[T])> {
        self.0.iter().flat_map(|columns| &columns.all).map(|column| (column.word, column.present, &column.values[..]))
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, T)> {
        self.columns().flat_map(|(word, present, values)| numbered(word, present, values))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut T)> {
        self.0.iter_mut().flat_map(|columns| &mut columns.all).flat_map(|Column { word, present, values }| {
            ones(*present).zip(values).map(|(bit, value)| (*word * 64 + bit, value))
        })
    }

    /// Removes the numbers of a word whose bits `select` returns. It gets what [`SparseMap::column`] gives.
    pub fn remove_in(&mut self, word: usize, select: impl FnOnce(u64, &mut [T]) -> u64) {
        if let Some(columns) = &mut self.0
            && let Some(position) = columns.find(word)
        {
            columns.remove_at(position, select);
        }
    }

    /// Does [`SparseMap::remove_in`] for every word.
    pub fn remove_all(&mut self, mut select: impl FnMut(usize, u64, &mut [T]) -> u64) {
        let Some(columns) = &mut self.0 else { return };
        for position in (0..columns.all.len()).rev() {
            let word = columns.all[position].word;
            columns.remove_at(position, |present, values| select(word, present, values));
        }
        columns.fit();
    }

    #[inline]
    pub fn retain(&mut self, mut stays: impl FnMut(usize, T) -> bool) {
        self.remove_all(|word, present, values| chosen(word, present, values, |number, value| !stays(number, value)))
    }
}

impl<T: Copy> Default for SparseMap<T> {
    fn default() -> SparseMap<T> {
        SparseMap::new()
    }
}

/// The position of a bit's value in a column.
#[inline]
pub fn rank(present: u64, bit: usize) -> usize {
    (present & low_bits(bit)).count_ones() as usize
}

/// The numbers of a column, each with its value.
#[inline]
pub fn numbered<T: Copy>(word: usize, present: u64, values: &[T]) -> impl Iterator<Item = (usize, T)> {
    ones(present).zip(values).map(move |(bit, &value)| (word * 64 + bit, value))
}

/// The bits of a column's numbers for which `is_chosen` holds.
#[inline]
pub fn chosen<T: Copy>(word: usize, present: u64, values: &[T], mut is_chosen: impl FnMut(usize, T) -> bool) -> u64 {
    numbered(word, present, values)
        .fold(0, |bits, (number, value)| bits | u64::from(is_chosen(number, value)) << (number % 64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    #[test]
    fn it_agrees_with_a_plain_map() {
        let (mut random, mut map, mut model) = (fastrand::Rng::with_seed(3), SparseMap::new(), BTreeMap::new());
        for step in 0..100_000u32 {
            let number = random.usize(..if step % 20_000 < 5000 { 600_000 } else { 500 });
            match random.u32(..1000) {
                0 => {
                    map.retain(|_, value| value % 16 == 0);
                    model.retain(|_, value| *value % 16 == 0);
                }
                1..5 => {
                    let bits = random.u64(..);
                    map.remove_in(number / 64, |_, _| bits);
                    model.retain(|other, _| other / 64 != number / 64 || bits >> (other % 64) & 1 == 0);
                }
                5..300 => assert_eq!(map.remove(number), model.remove(&number)),
                300..500 => assert_eq!(map.get(number), model.get(&number).copied()),
                _ => _ = (map.insert(number, step), model.insert(number, step)),
            }
            assert_eq!(map.len(), model.len());
        }
        assert_eq!(BTreeMap::from_iter(map.iter()), model);
    }
}
