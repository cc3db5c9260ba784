//! Bins of collectable blocks, which bump a pointer through runs of free hunks.
//!
//! A bin *claims* hunks: it zeroes them and marks them taken in the free bitmap, so that a sweep leaves them alone.
//! Until it hands one out, the bin itself says that the hunk is no block. After every store of the fast path that is
//! still true of exactly the right hunks, so a thread may be stopped anywhere in it.

use core::mem::offset_of;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicU16, AtomicU64, AtomicUsize};

use hunkgc_report_format::outline::BinFields;

use super::bin::Bin;
use super::version;
use crate::base::address::{Address, AtomicAddress, Span};
use crate::base::bits::{low_bits, runs_in};
use crate::base::relaxed::Relaxed;
use crate::heap::page::class::divide;
use crate::heap::page::kind::{Kind, TypeId};
use crate::heap::page::{Page, State};
use crate::os::arch::{self, materialize};
use crate::os::kernel::memory;
use crate::os::sanitizer;

/// The most bytes zeroed at once. They should still be in the first-level cache when they are used. A page's first claim
/// is half of that, since a class may be used very little.
const CLAIM_BYTES: usize = 8192;
/// A bin's *position* is a hunk's address. In a typed bin it also has the hunk's index above its address, so that one addition advances both.
const INDEX_SHIFT: u32 = 48;
const ADDRESS: usize = (1 << INDEX_SHIFT) - 1;

/// How many hunks a claim is for.
#[derive(Clone, Copy)]
pub enum Demand {
    /// One, so that the next allocation takes a slow path too.
    One,
    /// This many if the page has them, and more if they are small.
    AtLeast(usize),
}

#[repr(C, align(64))]
pub struct BumpBin {
    pub(in crate::heap) bin: Bin,
    /// The positions of the next hunk, and of the end of its run. `hunkgc_inline.h` promises these four fields.
    cursor: AtomicUsize,
    limit: AtomicUsize,
    step: AtomicUsize,
    /// The address of the page's types.
    types: AtomicAddress,
    /// The other claimed hunks, in the bin's next word.
    rest: AtomicU64,
}

const _: () = assert!(size_of::<BumpBin>() == 64, "one cache line per bin");

impl BumpBin {
    pub(super) const CURSOR_OFFSET: usize = offset_of!(BumpBin, cursor);

    /// For `hunkgc stats`, which repeats [`BumpBin::claimed`].
    pub const FIELDS: BinFields = BinFields {
        cursor: offset_of!(BumpBin, cursor) as u64,
        limit: offset_of!(BumpBin, limit) as u64,
        position_mask: ADDRESS as u64,
        rest: offset_of!(BumpBin, rest) as u64,
        word: offset_of!(BumpBin, bin.next_word) as u64,
    };

    /// Takes the next claimed hunk.
    #[inline(always)]
    pub(in crate::heap) fn take(&self, type_id: TypeId) -> Option<Address> {
        // SAFETY: only this thread writes them.
        let (mut cursor, limit, step) = unsafe { (self.cursor.settled(), self.limit.settled(), self.step.settled()) };
        if cursor >= limit {
            core::hint::cold_path();
            cursor = self.next_run()?;
        }
        let address = materialize(self.open_hunk(cursor, type_id));
        // Where the two are the same, naming the address saves a copy.
        self.cursor.store(if type_id.kind() == Kind::Typed { cursor } else { address.get() } + step, Release);
        // The next claim probably lies there. Its memory then comes while the program works, and not all while it is zeroed.
        arch::prefetch_early::<CLAIM_BYTES>(address);
        Some(address)
    }

    /// Gives the hunk at a position its type, and returns its address.
    #[inline(always)]
    fn open_hunk(&self, position: usize, type_id: TypeId) -> Address {
        if type_id.kind() != Kind::Typed {
            return Address::new(position);
        }
        // SAFETY: only this thread writes the field, and a typed page has a slot for each hunk.
        unsafe { &*self.types.settled().as_ptr::<AtomicU16>().add(position >> INDEX_SHIFT) }.set(type_id.0);
        Address::new(position & ADDRESS)
    }

    /// Takes hunks of the run for as many of `blocks` as it can. Returns how many.
    #[inline]
    pub(in crate::heap) fn take_many(&self, type_id: TypeId, blocks: &mut [Address]) -> usize {
        let (cursor, limit, step) = (self.cursor.get(), self.limit.get(), self.step.get());
        let Some(page) = self.bin.page.get().filter(|_| cursor < limit) else { return 0 };
        let count = blocks.len().min(divide((limit - cursor) & ADDRESS, page.reciprocal.get()).0);
        if type_id.kind() == Kind::Typed {
            // SAFETY: these are the slots of claimed hunks, which nobody else reads.
            unsafe { core::slice::from_raw_parts_mut(page.types().add(cursor >> INDEX_SHIFT) as *mut u16, count) }
                .fill(type_id.0);
        }
        let mut address = Address::new(cursor & ADDRESS);
        for slot in &mut blocks[..count] {
            *slot = address;
            address += step & ADDRESS;
        }
        self.cursor.store(cursor + count * step, Release);
        count
    }

    /// Goes on to the next run that is claimed already, if there is one. Returns its position.
    #[inline(always)]
    pub(in crate::heap) fn next_run(&self) -> Option<usize> {
        // SAFETY: only this thread writes it.
        let (rest, step) = (self.rest.get(), unsafe { self.step.settled() });
        let start = (rest != 0).then(|| rest.trailing_zeros() as usize)?;
        let base = self.bin.page.get()?.first.get().get() + self.bin.next_word.get() as usize * 64 * step;
        // Adding the run's lowest bit carries through the run, and leaves a bit just past it.
        let (cursor, carried) = (base + start * step, rest.wrapping_add(1 << start));
        self.cursor.store(cursor, Release);
        self.limit.store(base + carried.trailing_zeros() as usize * step, Release);
        self.rest.store(rest & carried, Release);
        Some(cursor)
    }

    /// Claims hunks from a word of `page` that has free ones, and starts on them. Returns their bytes. The last claim is
    /// used up, and the thread is busy.
    #[inline(always)]
    pub(in crate::heap) fn claim(&self, page: &Page, word: usize, demand: Demand) -> usize {
        let (free, size) = (page.free(word).get(), page.size.get() as usize);
        let most = match demand {
            Demand::AtLeast(count) if !sanitizer::is_present() => {
                divide(if word == 0 && free & 1 != 0 { CLAIM_BYTES / 2 } else { CLAIM_BYTES }, page.reciprocal.get())
                    .0
                    .max(count)
            }
            _ => 1,
        };
        let start = free.trailing_zeros() as usize;
        let bits = free & low_bits(start + most);
        // Wholly free words make one longer run.
        let further = if bits == u64::MAX << start { ((start + most) / 64).min(page.words() - word) } else { 0 };
        let more = (1..further).take_while(|offset| page.free(word + offset).get() == u64::MAX).count();
        let base = page.address_of(word * 64);
        for run in runs_in(bits) {
            let span = Span::new(base + run.start * size, base + (run.end + more * 64) * size);
            sanitizer::unpoison(span);
            if page.kind().is_zeroed() {
                // SAFETY: the hunks are free, and this thread owns their page.
                unsafe { memory::clear(span) };
            }
        }
        if page.is_traced() {
            core::hint::cold_path();
            page.unmark_claimed(word, bits);
            (1..more + 1).for_each(|offset| page.unmark_claimed(word + offset, u64::MAX));
        }
        self.change(|| {
            self.bin.next_word.set(word as u32);
            self.step.set(size | usize::from(page.kind() == Kind::Typed) << INDEX_SHIFT);
            self.types.set(Address::of(page.types()));
            self.limit.set(0);
            page.free(word).set(free & !bits);
            (1..more + 1).for_each(|offset| page.free(word + offset).set(0));
            self.rest.set(bits);
            self.next_run();
            self.limit.set(self.limit.get() + more * 64 * self.step.get());
        });
        (bits.count_ones() as usize + more * 64) * size
    }

    /// Frees the hunks that are still claimed. Returns their bytes.
    pub(in crate::heap) fn unclaim(&self) -> usize {
        let mut count = 0;
        let page = self.bin.page.get().filter(|_| self.cursor.get() < self.limit.get() || self.rest.get() != 0);
        self.change(|| {
            if let Some(page) = page {
                for word in self.claimed_words(page) {
                    let claimed = self.claimed(page, word);
                    page.free(word).set(page.free(word).get() | claimed);
                    if page.is_traced() {
                        page.mark_freed(word, claimed);
                    }
                    count += claimed.count_ones() as usize * page.block_size();
                }
            }
            self.limit.set(0);
            self.rest.set(0);
        });
        count
    }

    /// Makes a change during which other threads must not trust what they read of the bin.
    #[inline(always)]
    fn change(&self, work: impl FnOnce()) {
        version::write(&self.bin.version, work)
    }

    /// The words of the current `page` that may have claimed hunks.
    fn claimed_words(&self, page: &Page) -> Range<usize> {
        let first = self.bin.next_word.get() as usize;
        first..hunks_below(page, self.limit.get()).div_ceil(64).max(first + 1)
    }

    /// The hunks of a word of the current `page` that are claimed and not handed out.
    #[inline]
    fn claimed(&self, page: &Page, word: usize) -> u64 {
        let rest = if self.bin.next_word.get() as usize == word { self.rest.load(Acquire) } else { 0 };
        let below = |position| low_bits(hunks_below(page, position).saturating_sub(word * 64));
        rest | (below(self.limit.load(Acquire)) & !below(self.cursor.load(Acquire)))
    }
}

/// How many hunks of `page` lie below a position.
#[inline(always)]
fn hunks_below(page: &Page, position: usize) -> usize {
    divide((position & ADDRESS).saturating_sub(page.first.get().get()), page.reciprocal.get()).0
}

impl Page {
    /// The hunks of a word of a collectable page that are claimed and not handed out.
    ///
    /// While the owner is claiming, another thread may get too few. It never gets a block that it knew to be live.
    #[inline(always)]
    pub(in crate::heap) fn claimed(&self, word: usize) -> u64 {
        if self.state() == State::Current { self.claimed_by_bin(word) } else { 0 }
    }

    /// The words of a collectable page for which [`Page::claimed`] may not be 0, while its bin is not claiming.
    #[inline]
    pub(in crate::heap) fn claimed_words(&self) -> Range<usize> {
        self.read_claims(|owner| owner.claimed_words(self)).unwrap_or(0..0)
    }

    #[inline]
    fn claimed_by_bin(&self, word: usize) -> u64 {
        self.read_claims(|owner| owner.claimed(self, word)).unwrap_or(0)
    }

    /// What `read` finds in the bump bin whose current page this is, unless there is none or it is changing.
    #[inline(always)]
    fn read_claims<T>(&self, read: impl FnOnce(&BumpBin) -> T) -> Option<T> {
        let bin = self.bin()?;
        version::read(&bin.version, || {
            let is_current = self.state() == State::Current && self.bin().is_some_and(|now| core::ptr::eq(now, bin));
            // SAFETY: the version is odd, which only that of a bump bin ever is, and a bump bin starts with its `Bin`.
            is_current.then(|| read(unsafe { &*core::ptr::from_ref(bin).cast::<BumpBin>() }))
        })?
    }
}
