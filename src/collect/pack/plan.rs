//! Planning a pack: which blocks move, and where to.
//!
//! Among pages of one home, kind and class, those that stay anyway and the fullest are targets, and the rest sources.
//! The nth block that moves goes to the nth hole, so a new address is found by counting bits. The plan has one entry
//! for each bitmap word, and none for a block.

use core::cmp::Reverse;

use crate::base::address::Address;
use crate::base::bits::{low_bits, ones};
use crate::base::fallible;
use crate::heap::cache::bin::BinId;
use crate::heap::page::block::Block;
use crate::heap::page::class::PAGE;
use crate::heap::page::directory::Directory;
use crate::heap::page::{Note, Page, State};
use crate::heap::sweep::Condemned;
use crate::os::kernel::probe;

/// Runs may take this share of the heap in new memory while they move, or [`LEAST_ALLOWANCE`].
const ALLOWANCE_SHARE: usize = 64;
const LEAST_ALLOWANCE: usize = 1 << 20;

/// A bitmap word of a source page.
#[derive(Clone, Copy)]
struct SourceWord {
    movers: u64,
    /// Its first mover goes to this word of holes, after skipping so many.
    holes: u32,
    skipped: u32,
}

/// A bitmap word of a target page, with at least one hole.
#[derive(Clone, Copy)]
struct HoleWord {
    base: Address,
    holes: u64,
}

pub struct Plan<'a> {
    directory: &'a Directory,
    sources: Vec<SourceWord>,
    holes: Vec<HoleWord>,
    /// The new memory that runs may still take to move down.
    allowance: usize,
    /// Every block that may move does, into new pages, as far as the heap's limit allows.
    moves_all: bool,
}

/// A page of hunks, with what decides its part.
struct Candidate {
    page: &'static Page,
    group: (Address, BinId),
    holes: u16,
    movers: u16,
    stays: bool,
}

/// Hunks of a page or more move down into free runs, as large blocks do.
fn moves_down(page: &Page) -> bool {
    page.block_size() >= PAGE
}

/// Holds the blocks that could not be copied.
fn hold_guarded(page: &'static Page) {
    if page.may_hold_guard_page() && !probe::is_readable(page.span()) {
        page.blocks(|word| page.movable(word)).filter(|block| !probe::is_readable(block.span())).for_each(Block::hold);
    }
}

/// The position of the set bit of `word` that has `rank` set bits below it.
#[inline]
fn select(mut word: u64, mut rank: u32) -> usize {
    let mut position = 0;
    for width in [32, 16, 8, 4, 2, 1] {
        let below = (word & low_bits(width)).count_ones();
        let skip = if rank >= below { width } else { 0 };
        rank -= if rank >= below { below } else { 0 };
        word >>= skip;
        position += skip;
    }
    position
}

impl<'a> Plan<'a> {
    /// Plans for swept pages. Short of memory, it leaves some or all of them out.
    pub fn new(condemned: &mut Condemned<'a>, moves_all: bool) -> Plan<'a> {
        let heap = condemned.heap();
        let allowance = LEAST_ALLOWANCE.max(heap.footprint().in_use / ALLOWANCE_SHARE);
        let mut plan =
            Plan { directory: &heap.directory, sources: Vec::new(), holes: Vec::new(), allowance, moves_all };
        let (mut candidates, mut runs) = (Vec::new(), Vec::new());
        for page in condemned.pages().filter(|page| page.state() != State::Current) {
            if page.is_large() {
                fallible::try_push(&mut runs, page);
                continue;
            }
            hold_guarded(page);
            let holes = page.free_count() as u16;
            let movers = (0..page.words()).map(|word| page.movable(word).count_ones() as u16).sum::<u16>();
            let group = (condemned.home_of(page).map_or(Address::NULL, |home| home.address()), BinId::of(page));
            fallible::try_push(
                &mut candidates,
                Candidate { page, group, holes, movers, stays: holes + movers < page.hunks() as u16 },
            );
        }
        // Between pages that are about as full, the lower is the target, so that the top of the heap empties.
        let emptiness =
            |it: &Candidate| if moves_down(it.page) { 0 } else { (it.holes as usize * 8).div_ceil(it.page.hunks()) };
        candidates.sort_unstable_by_key(|it| (it.group, !it.stays, emptiness(it), it.page.address_of(0)));
        for group in candidates.chunk_by(|left, right| left.group == right.group) {
            plan.add_group(condemned, group);
        }
        runs.sort_unstable_by_key(|page| Reverse(page.address_of(0)));
        runs.into_iter().for_each(|page| _ = plan.add_run(condemned, page));
        plan
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    fn add_group(&mut self, condemned: &mut Condemned, group: &[Candidate]) -> Option<()> {
        let (first_hole, mut room) = (self.holes.len(), 0);
        // What little survives a road goes into the enclosing one's pages, or each result would keep a page.
        let scattered = group.iter().filter(|it| it.movers <= it.holes).map(|it| it.movers as usize).sum();
        while room < scattered
            && let Some(page) = condemned.borrow_from_heir(group[0].group.1)
        {
            room += self.add_target(page)?;
        }
        let mut covered = 0;
        for source in group.iter().rev().take_while(|it| moves_down(it.page) && !it.stays) {
            covered += source.movers as usize;
            if room < covered {
                let Some(page) = condemned.lower_run(source.page, &mut self.allowance) else { break };
                room += self.add_target(page)?;
            }
        }
        let (mut sources, mut wanted) = (group, group.iter().map(|it| it.movers as usize).sum::<usize>());
        while self.moves_all
            && room < wanted
            && let Some(page) = condemned.run_like(group[0].page)
        {
            room += self.add_target(page)?;
        }
        while room < wanted {
            room += self.add_target(sources[0].page)?;
            wanted -= sources[0].movers as usize;
            sources = &sources[1..];
        }
        let (mut holes, mut skipped) = (first_hole, 0);
        for page in sources.iter().filter(|it| it.movers > 0).map(|it| it.page) {
            self.add_source(page)?;
            for movers in (0..page.words()).map(|word| page.movable(word)) {
                (holes, skipped) = if movers == 0 { (holes, skipped) } else { self.skip(holes, skipped) };
                self.sources.push(SourceWord { movers, holes: holes as u32, skipped });
                skipped += movers.count_ones();
            }
        }
        Some(())
    }

    /// Returns the page's number of holes.
    fn add_target(&mut self, page: &Page) -> Option<usize> {
        self.holes.try_reserve(page.words()).ok()?;
        let words =
            (0..page.words()).map(|word| HoleWord { base: page.address_of(word * 64), holes: page.holes(word) });
        self.holes.extend(words.filter(|word| word.holes != 0));
        Some(page.free_count())
    }

    /// Makes room for the page's words, which the caller then pushes.
    fn add_source(&mut self, page: &Page) -> Option<()> {
        self.sources.try_reserve(page.words()).ok()?;
        page.set_first_word(self.sources.len());
        page.note(Note::Moving);
        Some(())
    }

    fn add_run(&mut self, condemned: &mut Condemned, page: &'static Page) -> Option<()> {
        (page.movable(0) != 0).then_some(())?;
        self.sources.try_reserve(1).ok()?;
        self.holes.try_reserve(1).ok()?;
        let target = if self.moves_all {
            probe::is_readable(page.span()).then(|| condemned.run_like(page))??
        } else {
            condemned.lower_run(page, &mut self.allowance)?
        };
        self.add_source(page)?;
        self.sources.push(SourceWord { movers: 1, holes: self.holes.len() as u32, skipped: 0 });
        self.holes.push(HoleWord { base: target.address_of(0), holes: 1 });
        Some(())
    }

    /// The word that holds the hole `rank` places after the start of `word`, and the hole's rank within it.
    #[inline]
    fn skip(&self, mut word: usize, mut rank: u32) -> (usize, u32) {
        while let Some(rest) = rank.checked_sub(self.holes[word].holes.count_ones()) {
            (word, rank) = (word + 1, rest);
        }
        (word, rank)
    }

    /// Where `address` will be. An address that does not move, or has moved already, stays as it is.
    #[inline]
    pub fn forward(&self, address: Address) -> Address {
        let moving = self.directory.page_at(address).filter(|page| page.has(Note::Moving));
        let Some(block) = moving.and_then(|page| page.block_at(address)) else { return address };
        let source = self.sources[block.number() / 64];
        if source.movers & block.bit() == 0 {
            return address;
        }
        let (word, rank) =
            self.skip(source.holes as usize, source.skipped + (source.movers & (block.bit() - 1)).count_ones());
        let target = self.holes[word];
        target.base + select(target.holes, rank) * block.size() + (address - block.address())
    }

    /// The blocks of a word of `page` that move.
    pub fn movers(&self, page: &Page, word: usize) -> u64 {
        if page.has(Note::Moving) { self.sources[page.first_word() + word].movers } else { 0 }
    }

    /// The holes that the blocks of a source page go to, in order. More holes may follow.
    pub fn destinations(&self, page: &Page) -> impl Iterator<Item = Address> {
        let (source, size) = (self.sources[page.first_word()], page.block_size());
        let holes = self.holes[source.holes as usize..].iter();
        let addresses = holes.flat_map(move |word| ones(word.holes).map(move |bit| word.base + bit * size));
        addresses.skip(source.skipped as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn select_finds_every_set_bit_by_its_rank() {
        let mut random = fastrand::Rng::with_seed(2);
        for word in (0..500).map(|_| random.u64(..) & random.u64(..)).chain([u64::MAX, 1, 1 << 63]) {
            assert!(ones(word).enumerate().all(|(rank, position)| select(word, rank as u32) == position));
        }
    }
}
