//! Which chunks of the heap get huge pages.
//!
//! A huge page is several times cheaper to touch first and eases the TLB, but one written byte costs 2 MiB. So a chunk
//! asks for one only when it is likely to be filled, and stops asking when part of it is given back; otherwise the
//! kernel would fill it again.

use core::ops::Range;

use super::space::{CHUNK, Space};
use crate::base::address::{Address, Span};
use crate::base::bits::Bits;
use crate::base::extent::Position;
use crate::heap::page::class::PAGE;
use crate::heap::page::index::{PageIndex, Run};
use crate::os::kernel::memory;

pub const CHUNK_PAGES: usize = CHUNK / PAGE;
/// From this size a block gets huge pages on trust: a few stray writes cost a small share of it.
pub const TRUSTED: usize = 16 << 20;
/// Each change of advice between neighbours costs one of the process's 65,530 mappings.
const MOST_SPLITS: usize = 4096;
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
    /// The chunks that ask for a huge page, and how often the advice changes from one chunk to the next.
    advised: Bits<usize>,
    splits: usize,
    /// Bytes of unknown use that may still be taken as dense.
    credit: usize,
    /// The latest run of unknown use that was left on small pages, to see how the program treats it.
    probe: Run,
}

impl HugePages {
    pub const fn new() -> HugePages {
        HugePages { advised: Bits::new(), splits: 0, credit: 0, probe: Run::EMPTY }
    }

    pub fn cover(&mut self, end: PageIndex) -> Option<()> {
        self.advised.cover(end.number() / CHUNK_PAGES + 2)
    }

    /// Decides on a run that is about to be touched for the first time. Only chunks below `top` are mapped whole.
    pub fn consider(&mut self, space: &Space, run: Run, top: PageIndex, usage: Use) {
        let size = run.len() * PAGE;
        // The first chunk stays small, and with it a small program.
        let chunks = chunks_of(run).start.max(1)..chunks_of(run).end.min(top.number() / CHUNK_PAGES);
        let is_dense = match usage {
            Use::Sparse => false,
            Use::Dense => {
                self.credit = LEAST_CREDIT.min(self.credit + size).max(self.credit);
                true
            }
            Use::Unknown => size >= TRUSTED || self.spend(space, run, top),
        };
        if is_dense {
            self.advise(space.base, chunks, true);
        }
    }

    /// Whether there is credit for taking a run of unknown use as dense. If not, the run becomes the probe.
    fn spend(&mut self, space: &Space, run: Run, top: PageIndex) -> bool {
        let (size, probe) = (run.len() * PAGE, space.addresses(self.probe));
        if self.credit < size && !probe.is_empty() && memory::resident_bytes(probe) >= probe.len() / 2 {
            self.credit = LEAST_CREDIT.max(top.number() * PAGE).max(size);
            self.probe = Run::EMPTY;
        }
        if let Some(credit) = self.credit.checked_sub(size) {
            self.credit = credit;
            return true;
        }
        // Only memory on small pages tells what was touched.
        let start = if self.is_advised(run.start) { (run.start + 1).align_up(CHUNK_PAGES) } else { run.start };
        self.probe = Run::new(start, run.end.min(start + CHUNK_PAGES));
        false
    }

    /// Whether the chunk of this page asks for a huge one.
    pub fn is_advised(&self, page: PageIndex) -> bool {
        self.advised.has(page.number() / CHUNK_PAGES)
    }

    /// Puts the chunks that overlap `run` on small pages.
    pub fn withdraw(&mut self, space: &Space, run: Run) {
        self.advise(space.base, chunks_of(run), false);
    }

    fn advise(&mut self, base: Address, chunks: Range<usize>, huge: bool) {
        let Some(start) = self.advised.first(chunks.clone(), !huge) else { return };
        let differs = |chunk: &usize| self.advised.has(*chunk) != self.advised.has(chunk - 1);
        let before = (start..=chunks.end).filter(differs).count();
        let after = [start - 1, chunks.end].iter().filter(|&&chunk| self.advised.has(chunk) != huge).count();
        if after <= before || self.splits < MOST_SPLITS {
            self.splits = self.splits + after - before;
            self.advised.fill(start..chunks.end, huge);
            memory::advise_huge(Span::new(base + start * CHUNK, base + chunks.end * CHUNK), huge);
        }
    }
}

/// The numbers of the chunks that overlap `run`.
fn chunks_of(run: Run) -> Range<usize> {
    run.start.number() / CHUNK_PAGES..run.end.number().div_ceil(CHUNK_PAGES)
}
