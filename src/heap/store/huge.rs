//! Which chunks of the heap get huge pages.
//!
//! A huge page is several times cheaper to touch first and eases the TLB, but one written byte costs 2 MiB. So a chunk
//! asks for one only while it is still untouched, and only if most of what the heap has handed out lately gets filled.
//! It stops asking when part of it is given back; otherwise the kernel would fill it again.

use core::ops::Range;

use super::space::{CHUNK, Space};
use crate::base::address::{Address, Span};
use crate::base::bits::Bits;
use crate::base::extent::Position;
use crate::heap::page::class::PAGE;
use crate::heap::page::index::{PageIndex, Run};
use crate::os::kernel::memory;
use crate::runtime::options::{self, HugePages as Mode};

pub const CHUNK_PAGES: usize = CHUNK / PAGE;
/// From this size a block starts at the edge of a chunk.
pub const ALIGNED_FROM: usize = 16 << 20;
/// A heap starts with this many chunks on small pages. A huge page that is half used would be much of a small heap.
const SMALL_CHUNKS: usize = 3;
/// Each change of advice between neighbours costs one of the process's 65,530 mappings.
const MOST_SPLITS: usize = 4096;
/// How far the balance of filled pages over others can fall and rise. A lower floor puts huge pages off for longer.
const BALANCE: Range<isize> = -64..32;
/// A run of this many pages that uses up the credit leaves its last chunk on small pages, to be the next probe.
const SELF_PROBING: usize = 4 * CHUNK_PAGES;
/// Blocks of 2^13 bytes are the smallest of unknown use, and those from 2^32 on share their evidence.
const SIZE_BITS: Range<u32> = 13..33;

/// How much of a new run its user will touch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// Perhaps very little, as with the first page of a class.
    Sparse,
    /// All of it: small hunks of a bin that has filled a page before.
    Dense,
    /// Blocks of this size, which some programs fill and others, such as those with stacks, barely touch.
    Unknown(usize),
}

/// What is known about big blocks within one doubling of size.
#[derive(Clone, Copy)]
struct Evidence {
    is_new: bool,
    /// Part of the latest run that was left on small pages, to see how the program treats it.
    probe: Run,
    /// The pages that may still be taken to get filled, and how many the last probe vouched for.
    credit: usize,
    earned: usize,
}

impl Evidence {
    /// Looks at the probe. Each one that was filled vouches for twice as much as the one before.
    fn renew(&mut self, space: &Space, pages: usize, top: PageIndex) {
        let probe = space.addresses(core::mem::take(&mut self.probe));
        if !probe.is_empty() {
            let is_filled = memory::resident_bytes(probe).is_some_and(|bytes| bytes >= probe.len() / 4 * 3);
            let more = (2 * self.earned).min(top.number() / 2).max(4 * pages).max(2 * CHUNK_PAGES);
            self.earned = if is_filled { more } else { 0 };
            self.credit = self.earned;
        }
    }
}

pub struct HugePages {
    /// The chunks that ask for a huge page, and how often the advice changes from one chunk to the next.
    advised: Bits<usize>,
    splits: usize,
    /// The chunks that may have one.
    huge: Bits<usize>,
    /// The pages lately handed out that get filled, less the others.
    balance: isize,
    evidence: [Evidence; (SIZE_BITS.end - SIZE_BITS.start) as usize],
    /// The heap is collected in slices. Tracking splits huge pages, and touching a new one can stall for longer than a slice.
    pub are_shunned: bool,
}

impl HugePages {
    pub const fn new() -> HugePages {
        let evidence = [Evidence { is_new: true, probe: Run::EMPTY, credit: 0, earned: 0 }; _];
        HugePages { advised: Bits::new(), splits: 0, huge: Bits::new(), balance: 0, evidence, are_shunned: false }
    }

    pub fn cover(&mut self, end: PageIndex) -> Option<()> {
        [&mut self.advised, &mut self.huge].into_iter().try_for_each(|bits| bits.cover(end.number() / CHUNK_PAGES + 2))
    }

    /// Decides on a `run` that is about to be touched for the first time. `untouched` is the stretch around it that is
    /// mapped and not resident.
    pub fn consider(&mut self, space: &Space, run: Run, untouched: Run, top: PageIndex, usage: Use) {
        let whole =
            untouched.start.number().div_ceil(CHUNK_PAGES).max(SMALL_CHUNKS)..untouched.end.number() / CHUNK_PAGES;
        let mut chunks = chunks_of(run).start.max(whole.start)..chunks_of(run).end.min(whole.end);
        match options::huge_pages() {
            Mode::Never => return,
            Mode::Always => return self.advise(space.base, chunks_of(run), true),
            Mode::Auto if self.are_shunned || (self.is_huge(run.start) && self.is_huge(run.end - 1)) => return,
            Mode::Auto => {}
        }
        let (is_filled, is_probe) = match usage {
            Use::Unknown(size) => self.expects_filled(space, run, size, top),
            _ => (usage == Use::Dense, false),
        };
        let weight = if is_filled {
            1
        } else if usage == Use::Sparse {
            -1
        } else {
            -2
        };
        self.balance = (self.balance + weight * run.len() as isize).clamp(BALANCE.start, BALANCE.end);
        if is_probe {
            chunks.end = chunks.end.min((run.end.number() / CHUNK_PAGES).saturating_sub(1));
        }
        if is_filled && self.balance > 0 {
            self.advise(space.base, chunks, true);
        }
    }

    /// Whether earlier blocks of about this `size` were filled, and whether the run has become their next probe.
    fn expects_filled(&mut self, space: &Space, run: Run, size: usize, top: PageIndex) -> (bool, bool) {
        let own = (size.max(1).ilog2().clamp(SIZE_BITS.start, SIZE_BITS.end - 1) - SIZE_BITS.start) as usize;
        // A table that doubles is filled as the last one was.
        let is_new = core::mem::take(&mut self.evidence[own].is_new);
        let witness = &mut self.evidence[own.saturating_sub(is_new.into())];
        if witness.credit < run.len() {
            witness.renew(space, run.len(), top);
        }
        let is_filled = witness.credit.checked_sub(run.len()).map(|left| witness.credit = left).is_some();
        // Only memory on small pages tells what was touched.
        let probes_itself = run.len() >= SELF_PROBING && self.evidence[own].credit < run.len();
        if probes_itself {
            self.evidence[own].probe = Run::sized(run.end.align_down(CHUNK_PAGES) - CHUNK_PAGES, CHUNK_PAGES);
        } else if !is_filled {
            let start = if self.is_huge(run.start) { (run.start + 1).align_up(CHUNK_PAGES) } else { run.start };
            self.evidence[own].probe = Run::new(start, run.end);
        }
        (is_filled, probes_itself || !is_filled)
    }

    /// Whether this page may lie in a huge one.
    pub fn is_huge(&self, page: PageIndex) -> bool {
        self.huge.has(page.number() / CHUNK_PAGES)
    }

    /// Keeps the chunks that overlap `run` on small pages from now on. The caller drops or splits the huge ones.
    pub fn withdraw(&mut self, space: &Space, run: Run) {
        self.advise(space.base, chunks_of(run), false);
        self.huge.fill(chunks_of(run), false);
    }

    /// Stops asking for huge pages below `top`, and keeps those that exist.
    pub fn stop_asking(&mut self, space: &Space, top: PageIndex) {
        while let Some(chunks) = self.advised.first_run(0..top.number().div_ceil(CHUNK_PAGES)) {
            self.advise(space.base, chunks.start..chunks.end, false);
        }
    }

    fn advise(&mut self, base: Address, chunks: Range<usize>, huge: bool) {
        let Some(start) = self.advised.first(chunks.clone(), !huge) else { return };
        let has = |chunk: usize| self.advised.has(chunk);
        let before = (start..=chunks.end).filter(|&chunk| has(chunk) != has(chunk.wrapping_sub(1))).count();
        let after = [start.wrapping_sub(1), chunks.end].iter().filter(|&&chunk| has(chunk) != huge).count();
        if after <= before || self.splits < MOST_SPLITS {
            self.splits = self.splits + after - before;
            self.advised.fill(start..chunks.end, huge);
            if huge {
                self.huge.fill(start..chunks.end, true);
            }
            memory::advise_huge(Span::new(base + start * CHUNK, base + chunks.end * CHUNK), huge);
        }
    }
}

/// The numbers of the chunks that overlap `run`.
fn chunks_of(run: Run) -> Range<usize> {
    run.start.number() / CHUNK_PAGES..run.end.number().div_ceil(CHUNK_PAGES)
}
