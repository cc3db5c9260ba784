//! Which chunks of the heap get huge pages.
//!
//! A huge page is several times cheaper to touch first and eases the TLB, but one written byte costs 2 MiB. So a chunk
//! asks for one only when it is likely to be filled, and stops asking when part of it is given back; otherwise the
//! kernel would fill it again.

use core::ops::Range;

use super::bits::Bits;
use super::class::PAGE;
use super::space::CHUNK;
use crate::os::{Span, memory};

pub const CHUNK_PAGES: usize = CHUNK / PAGE;
/// From this size a block gets huge pages on trust: a few stray writes cost a small share of it.
pub const TRUSTED: usize = 16 << 20;
/// Each change of advice between neighbours costs one of the process's 65,530 mappings.
const MOST_SEAMS: usize = 4096;
/// How many bytes of blocks one well-used block vouches for, at least.
const LEAST_CREDIT: usize = 8 << 20;

/// How much of a new run its user will touch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// Perhaps very little, as with a thread's first pages.
    Sparse,
    /// All of it: small hunks of a thread that has filled pages before.
    Dense,
    /// Big blocks, which some programs fill and others, such as stacks, barely touch.
    Unknown,
}

pub struct HugePages {
    advised: Bits,
    seams: usize,
    /// Bytes of unknown use that may still be taken as dense.
    credit: usize,
    /// The latest run of unknown use that was left on small pages, to see how the program treats it. These are
    /// offsets, since an address here would be a root.
    probe: Span,
}

impl HugePages {
    pub const fn new() -> HugePages {
        HugePages { advised: Bits::new(), seams: 0, credit: 0, probe: 0..0 }
    }

    pub fn cover(&mut self, pages: usize) -> Option<()> {
        self.advised.cover(pages / CHUNK_PAGES + 2)
    }

    /// Decides on a run that is about to be touched for the first time. Only chunks below `top` are mapped whole.
    pub fn consider(&mut self, base: usize, run: Range<usize>, top: usize, usage: Use) {
        let size = run.len() * PAGE;
        // The first chunk stays small, and with it a small program.
        let chunks = (run.start / CHUNK_PAGES).max(1)..run.end.div_ceil(CHUNK_PAGES).min(top / CHUNK_PAGES);
        let is_dense = match usage {
            Use::Sparse => false,
            Use::Dense => {
                self.credit = LEAST_CREDIT.min(self.credit + size).max(self.credit);
                true
            }
            Use::Unknown => size >= TRUSTED || self.spend(base, run, top),
        };
        if is_dense {
            self.advise(base, chunks, true);
        }
    }

    fn spend(&mut self, base: usize, pages: Range<usize>, top: usize) -> bool {
        let run = pages.start * PAGE..pages.end * PAGE;
        if self.credit < run.len()
            && !self.probe.is_empty()
            && memory::resident_bytes(base + self.probe.start..base + self.probe.end) >= self.probe.len() / 2
        {
            self.credit = LEAST_CREDIT.max(top * PAGE).max(run.len());
            self.probe = 0..0;
        }
        if let Some(credit) = self.credit.checked_sub(run.len()) {
            self.credit = credit;
            return true;
        }
        // Only memory on small pages tells what was touched.
        let start = if self.is_advised(pages.start) { (run.start + 1).next_multiple_of(CHUNK) } else { run.start };
        self.probe = start..run.end.min(start + CHUNK);
        false
    }

    /// Whether the chunk of this page asks for a huge one.
    pub fn is_advised(&self, page: usize) -> bool {
        self.advised.has(page / CHUNK_PAGES)
    }

    /// Puts the chunks that overlap `pages` on small pages.
    pub fn withdraw(&mut self, base: usize, pages: Range<usize>) {
        self.advise(base, pages.start / CHUNK_PAGES..pages.end.div_ceil(CHUNK_PAGES), false);
    }

    fn advise(&mut self, base: usize, chunks: Range<usize>, huge: bool) {
        let Some(start) = self.advised.first(chunks.clone(), !huge) else { return };
        let differs = |chunk: &usize| self.advised.has(*chunk) != self.advised.has(chunk - 1);
        let before = (start..=chunks.end).filter(differs).count();
        let after = [start - 1, chunks.end].iter().filter(|&&chunk| self.advised.has(chunk) != huge).count();
        if after <= before || self.seams < MOST_SEAMS {
            self.seams = self.seams + after - before;
            self.advised.fill(start..chunks.end, huge);
            memory::advise_huge(base + start * CHUNK..base + chunks.end * CHUNK, huge);
        }
    }
}
