//! Mixed pages, in which blocks of any size fill the gaps between the survivors of one class.
//!
//! The page keeps its entry and its bitmaps, and is then called the *host*. So a thread that is looking up one of its
//! blocks at that moment notices nothing. No hunk of a host is ever allocated again: those that are free stay free.
//!
//! The new blocks are its *guests*. A second entry describes them, as a page of 16-byte hunks, or *granules*. A guest
//! counts as the one granule that it starts in, so freeing, marking and recording one work as for any hunk. A fourth
//! bitmap has the granules in which guests end. A bit of it that lies in no live guest means nothing.

use core::sync::atomic::{AtomicU64, Ordering};

use super::block::Block;
use super::class::{ALIGNMENT, Class, PAGE};
use super::kind::Kind;
use super::{Page, State};
use crate::base::address::{Address, Span};
use crate::base::bits::low_bits;
use crate::base::relaxed::Relaxed;
use crate::os::arch::materialize;

pub const LARGEST_GUEST: usize = 16 << 10;
const GRANULES: usize = PAGE / ALIGNMENT;
const BITMAP_BYTES: usize = GRANULES / 8;
/// The guests' table: the marks, and the free, remote and ends bitmaps.
pub(in crate::heap) const TABLE_BYTES: usize = 4 * BITMAP_BYTES;

/// The first position from `from` and below `end` whose bit is set in the bitmap of these `words`; or else `end`.
#[inline(always)]
fn next_set(words: impl Fn(usize) -> u64, from: usize, end: usize) -> usize {
    let (mut word, mut mask) = (from / 64, u64::MAX << (from % 64));
    while word * 64 < end {
        match words(word) & mask {
            0 => (word, mask) = (word + 1, u64::MAX),
            bits => return end.min(word * 64 + bits.trailing_zeros() as usize),
        }
    }
    end
}

impl Page {
    #[inline(always)]
    pub fn is_mixed(&self) -> bool {
        usize::from(self.class.get()) == Class::MIXED.index()
    }

    /// Whether this is the entry of a mixed page's guests.
    #[inline(always)]
    pub fn holds_guests(&self) -> bool {
        self.state() == State::Guests
    }

    #[inline(always)]
    fn ends(&self, word: usize) -> &'static AtomicU64 {
        self.guest_word(2, word)
    }

    /// Like `bitmap_word`, for guests, whose bitmaps have a known length.
    #[inline(always)]
    fn guest_word(&self, nth: usize, word: usize) -> &'static AtomicU64 {
        const WORDS: usize = GRANULES / 64;
        // SAFETY: the guests' table has this position.
        unsafe { self.table_word(nth * WORDS + word % WORDS) }
    }

    /// Makes this entry describe the guests of `host`, of which there are none yet.
    ///
    /// # Safety
    /// The `table` must be the caller's, have [`TABLE_BYTES`] and lie among the heap's tables.
    pub(in crate::heap) unsafe fn describe_guests(&self, host: &Page, table: Address) {
        let granule = Class::from_index(0);
        self.first.set(host.span().start);
        self.free_bit.set((table + BITMAP_BYTES).get() * 8);
        self.reciprocal.set(granule.reciprocal());
        self.size.set(ALIGNMENT as u32);
        self.len.set(1);
        self.hunks.set(GRANULES as u16);
        self.kind.set(Kind::Manual as u8);
        for word in 0..self.words() {
            self.free(word).set(u64::MAX);
            self.remote(word).set(0);
            self.ends(word).set(0);
        }
        self.set_state(State::Guests);
    }

    /// The table that [`Page::describe_guests`] was given.
    pub(in crate::heap) fn guests_table(&self) -> Address {
        Address::new(self.free_bit.get() / 8) - BITMAP_BYTES
    }

    /// The live guest that holds `address`, which lies in the host.
    pub(super) fn guest_at(&'static self, address: Address) -> Option<Block> {
        let granule = Some(address.offset_from(self.first.get()) / ALIGNMENT).filter(|&it| it < GRANULES)?;
        let starts = |word: usize| self.live(word) & low_bits(granule + 1 - word * 64);
        let nearest = granule.saturating_sub(LARGEST_GUEST / ALIGNMENT) / 64..=granule / 64;
        let (word, bits) = nearest.rev().map(|word| (word, starts(word))).find(|&(_, bits)| bits != 0)?;
        let guest = Block { page: self, index: word * 64 + bits.ilog2() as usize };
        guest.span().contains(address).then_some(guest)
    }

    /// The granule after the guest that starts at `start`.
    #[inline(always)]
    fn guest_end(&self, start: usize) -> usize {
        next_set(|word| self.ends(word).get(), start, GRANULES - 1) + 1
    }
}

impl Block {
    #[inline]
    pub(super) fn guest_size(self) -> usize {
        (self.page.guest_end(self.index) - self.index) * ALIGNMENT
    }
}

/// The two entries of a mixed page.
#[derive(Clone, Copy)]
pub struct MixedPage {
    pub host: &'static Page,
    pub guests: &'static Page,
}

impl MixedPage {
    /// The first gap that starts at `from` or later, which is the edge of a block or lies in a gap. A block that another
    /// thread has freed leaves one only once that is merged, unless `counts_remote` says otherwise.
    #[inline(always)]
    pub(in crate::heap) fn next_gap(self, mut from: Address, counts_remote: bool) -> Option<Span> {
        let MixedPage { host, guests } = self;
        let (start, first, size, hunks) =
            (guests.first.get(), host.first.get(), host.size.get() as usize, host.hunks());
        let taken = |free: &AtomicU64, remote: &AtomicU64| {
            !(free.load(Ordering::Acquire) | if counts_remote { remote.get() } else { 0 })
        };
        while from < start + PAGE {
            let (index, _) = super::divide(from.max(first) - first, host.reciprocal.get());
            let hunk = first + next_set(|word| taken(host.free(word), host.remote(word)), index, hunks) * size;
            let (granule, limit) = ((from - start) / ALIGNMENT, (hunk - start) / ALIGNMENT);
            let guest = next_set(|word| taken(guests.guest_word(0, word), guests.guest_word(1, word)), granule, limit);
            if granule < guest {
                return Some(Span::new(from, start + guest * ALIGNMENT));
            }
            from = if guest < limit { start + guests.guest_end(guest) * ALIGNMENT } else { hunk + size };
        }
        None
    }

    /// Makes a live guest of the start of a gap. Only for the owner. It is one store that makes it live, after its address
    /// is in a register, so a thread may be stopped anywhere.
    #[inline(always)]
    pub(in crate::heap) fn add_guest(self, span: Span) -> Address {
        let guests = self.guests;
        let start = (span.start - guests.first.get()) / ALIGNMENT;
        let last = start + span.len() / ALIGNMENT - 1;
        let mut inside = u64::MAX << (start % 64);
        for word in start / 64..last / 64 {
            guests.ends(word).set(guests.ends(word).get() & !core::mem::replace(&mut inside, u64::MAX));
        }
        let (ends, bit) = (guests.ends(last / 64), 1 << (last % 64));
        ends.set(ends.get() & !(inside & (bit - 1)) | bit);
        let (address, free) = (materialize(span.start), guests.guest_word(0, start / 64));
        free.store(free.get() & !(1 << (start % 64)), Ordering::Release);
        address
    }

    /// How many blocks are live, or freed by another thread and not yet merged.
    pub(in crate::heap) fn taken(self) -> usize {
        [self.host, self.guests].iter().map(|page| page.hunks() - page.free_count()).sum()
    }

    pub fn live_bytes(self) -> usize {
        self.host.live_bytes() + self.guests.live_bytes()
    }
}
