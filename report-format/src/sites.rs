//! Sets of allocation sites, each stored once.
//!
//! A suppression matches a site, and hides every block that a block from that site reaches. So blocks that are reached
//! from the same set of sites share their fate under any suppressions, and can travel as one group. The sets are
//! binary tries over the sites' numbers with shared nodes: equal sets have equal ids, adding a site costs a
//! logarithmic number of nodes, and the command judges all sets in one pass.

use crate::StackId;
use crate::wire::wire;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher, Hasher};

/// A position in [`Findings::site_sets`](crate::Findings::site_sets).
pub type SiteSetId = u32;

wire! {
    /// Where a leaked block was allocated, and its kind, which valgrind's suppressions can ask for.
    #[derive(Copy)]
    pub struct Site {
        pub stack: StackId,
        pub indirect: bool,
    }
}

wire! {
    pub enum SiteSet {
        One { site: Site },
        /// Both parts come earlier in the list.
        Union { low: SiteSetId, high: SiteSetId },
    }
}

/// The aligned range of `1 << bits` site numbers that a set lies in.
#[derive(Clone, Copy)]
struct Span {
    first: u64,
    bits: u32,
}

/// Builds the sets. Each operation gives nothing if memory is short. A check hashes a set for every leaked block.
#[derive(Default)]
pub struct SiteSets<H = DefaultHasher> {
    sets: Vec<SiteSet>,
    spans: Vec<Span>,
    ids: HashMap<SiteSet, SiteSetId, BuildHasherDefault<H>>,
}

impl<H: Hasher + Default> SiteSets<H> {
    /// The set of one site.
    pub fn one(&mut self, site: Site) -> Option<SiteSetId> {
        let first = u64::from(site.stack) << 1 | u64::from(site.indirect);
        self.intern(SiteSet::One { site }, Span { first, bits: 0 })
    }

    /// The union of two sets. It takes time by their difference, and recurses at most 34 deep.
    pub fn union(&mut self, a: SiteSetId, b: SiteSetId) -> Option<SiteSetId> {
        if a == b {
            return Some(a);
        }
        let (span_a, span_b) = (self.spans[a as usize], self.spans[b as usize]);
        let bits = (u64::BITS - (span_a.first ^ span_b.first).leading_zeros()).max(span_a.bits).max(span_b.bits);
        let ([mut low, mut high], [low_b, high_b]) = (self.halves(a, bits), self.halves(b, bits));
        self.include(&mut low, low_b)?;
        self.include(&mut high, high_b)?;
        let (low, high) = low.zip(high).expect("the smallest span that holds two sets has sites in both halves");
        self.intern(SiteSet::Union { low, high }, Span { first: span_a.first >> bits << bits, bits })
    }

    /// Makes `set` its union with `more`, where `None` is the empty set.
    pub fn include(&mut self, set: &mut Option<SiteSetId>, more: Option<SiteSetId>) -> Option<()> {
        *set = if let Some((a, b)) = set.zip(more) { Some(self.union(a, b)?) } else { set.or(more) };
        Some(())
    }

    pub fn into_vec(self) -> Vec<SiteSet> {
        self.sets
    }

    /// A set's parts in the two halves of the span of `bits` around it.
    fn halves(&self, id: SiteSetId, bits: u32) -> [Option<SiteSetId>; 2] {
        match (self.sets[id as usize], self.spans[id as usize]) {
            (SiteSet::Union { low, high }, span) if span.bits == bits => [Some(low), Some(high)],
            (_, span) if span.first >> (bits - 1) & 1 == 0 => [Some(id), None],
            _ => [None, Some(id)],
        }
    }

    fn intern(&mut self, set: SiteSet, span: Span) -> Option<SiteSetId> {
        if let Some(&id) = self.ids.get(&set) {
            return Some(id);
        }
        self.ids.try_reserve(1).and(self.sets.try_reserve(1)).and(self.spans.try_reserve(1)).ok()?;
        let id = self.sets.len() as SiteSetId;
        self.ids.insert(set, id);
        self.sets.push(set);
        self.spans.push(span);
        Some(id)
    }
}
