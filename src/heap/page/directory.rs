//! The directory: one entry for each page, in a flat array that never moves.
//!
//! It is read with no lock. The entry of a live block's page is stable; for any other address the answer may be out of
//! date, but reading it is safe. Outside `heap/`, only pages that were seen to be in use are handed out.

use crate::base::relaxed::Relaxed;
use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use hunkgc_report_format::outline::DirectoryFields;

use super::block::Block;
use super::class::{self, PAGE};
use super::index::{PageIndex, Run};
use super::kind::Kind;
use super::mixed::MixedPage;
use super::{Page, State};
use crate::base::address::{Address, AtomicAddress, Span};
use crate::base::extent::Position;
use crate::os::kernel::memory;

/// A bit for each *district* of addresses in which a run of manual blocks has ever started. Districts that lie a multiple of the
/// table's length apart share one.
static MANUAL_DISTRICTS: [AtomicU64; 64] = [const { AtomicU64::new(0) }; _];
const DISTRICT: usize = 32 * PAGE;

fn district_bit(address: Address) -> (&'static AtomicU64, u64) {
    let number = address.get() / DISTRICT;
    (&MANUAL_DISTRICTS[number / 64 % MANUAL_DISTRICTS.len()], 1 << (number % 64))
}

/// Notes that a run of manual blocks starts at `start`.
pub(in crate::heap) fn note_manual_run(start: Address) {
    let (word, bit) = district_bit(start);
    if word.get() & bit == 0 {
        word.fetch_or(bit, Ordering::Relaxed);
    }
}

pub struct Directory {
    base: AtomicAddress,
    /// The bytes of pages that have entries.
    size: AtomicUsize,
    /// The entries that are mapped, which is at least that many.
    mapped: AtomicUsize,
    entries: AtomicAddress,
    /// The distance from a mixed page's entry to that of its guests.
    to_guests: AtomicUsize,
}

/// The entry for an address, which may say anything.
#[derive(Clone, Copy)]
pub struct Entry(&'static Page);

impl Entry {
    /// The hunk that starts at `address`, live or not, if this is the first page of its run.
    #[inline(always)]
    pub fn hunk_starting_at(self, address: Address) -> Option<Block> {
        let (index, is_start) = class::divide(address.offset_from(self.0.first.get()), self.0.reciprocal.get());
        (is_start && self.0.state() > State::Large).then_some(Block { page: self.0, index })
    }

    #[inline(always)]
    pub fn is_mixed(self) -> bool {
        self.0.is_mixed()
    }

    /// That hunk, if it is live.
    #[inline(always)]
    pub fn block_starting_at(self, address: Address) -> Option<Block> {
        let block = self.hunk_starting_at(address)?;
        block.is_live().then_some(block)
    }
}

impl Directory {
    /// For `hunkgc stats`.
    pub const FIELDS: DirectoryFields = DirectoryFields {
        base: offset_of!(Directory, base) as u64,
        size: offset_of!(Directory, size) as u64,
        entries: offset_of!(Directory, entries) as u64,
        to_guests: offset_of!(Directory, to_guests) as u64,
    };

    pub(in crate::heap) const fn new() -> Directory {
        let (size, mapped) = (AtomicUsize::new(0), AtomicUsize::new(0));
        Directory {
            base: AtomicAddress::null(),
            size,
            mapped,
            entries: AtomicAddress::null(),
            to_guests: AtomicUsize::new(0),
        }
    }

    pub(in crate::heap) fn place(&self, base: Address, entries: Address, guests: Address) {
        self.base.set(base);
        self.entries.set(entries);
        self.to_guests.set(guests - entries);
    }

    /// Says that the heap's pages end at `top`. Entries up to there must be mapped, and stay so.
    pub(in crate::heap) fn set_top(&self, top: PageIndex) {
        self.mapped.set(self.mapped.get().max(top.number()));
        self.size.store(top.number() * PAGE, Ordering::Release);
    }

    /// The addresses that have entries.
    #[inline(always)]
    pub fn span(&self) -> Span {
        let size = self.size.load(Ordering::Acquire);
        Span::sized(self.base.get(), size)
    }

    /// The first entry. The others follow, one for each page of [`Directory::span`].
    #[inline(always)]
    pub fn entries(&self) -> *const Page {
        // SAFETY: it is set once, before any page is counted or handed out.
        unsafe { self.entries.settled().as_ptr() }
    }

    /// # Safety
    /// The page must have had an entry.
    #[inline(always)]
    unsafe fn entry_unchecked(&self, index: usize) -> &'static Page {
        // SAFETY: entries are mapped before they are counted, stay mapped, and are valid as any bytes that are stored.
        unsafe {
            let entry = self.entries().add(index);
            core::hint::assert_unchecked(!entry.is_null());
            &*entry
        }
    }

    /// The entry of a page that has had one.
    #[inline(always)]
    pub(in crate::heap) fn entry(&self, index: PageIndex) -> &'static Page {
        assert!(index.number() < self.mapped.get());
        // SAFETY: that was just checked.
        unsafe { self.entry_unchecked(index.number()) }
    }

    /// The entry that a link names, if any.
    #[inline(always)]
    pub(in crate::heap) fn get(&self, index: PageIndex) -> Option<&'static Page> {
        (index != PageIndex::NONE).then(|| self.entry(index))
    }

    /// The position of an entry. Those of guests lie beyond all pages, and below twice their number.
    #[inline(always)]
    pub fn index_of(&self, page: &Page) -> PageIndex {
        PageIndex::from_number((Address::of(page) - self.entries.get()) / size_of::<Page>())
    }

    /// The pages of the run that starts with `page`.
    pub fn run_of(&self, page: &Page) -> Run {
        Run::sized(self.index_of(page), page.pages())
    }

    /// The entry for `address`, if that lies in the heap.
    #[inline(always)]
    pub fn entry_at(&self, address: Address) -> Option<Entry> {
        let size = self.size.load(Ordering::Acquire);
        let offset = address.offset_from(self.base.get());
        // SAFETY: the pages below the size have entries.
        (offset < size).then(|| Entry(unsafe { self.entry_unchecked(offset / PAGE) }))
    }

    /// The first page of the run in use that holds `address`.
    #[inline(always)]
    pub fn page_at(&self, address: Address) -> Option<&'static Page> {
        let Entry(entry) = self.entry_at(address)?;
        if entry.is_in_use() { Some(entry) } else { self.head_of(entry) }
    }

    /// The first page of each run in use that overlaps `span`, which is of whole system pages.
    pub fn runs_over(&self, span: Span) -> impl Iterator<Item = &'static Page> {
        let start = span.start.align_down(PAGE);
        let straddling = self.page_at(start).filter(|page| page.span().start < start);
        straddling.into_iter().chain(self.runs_starting_in(Span::new(start, span.end)))
    }

    /// The first page of each run in use that starts in `span`, which starts a page.
    pub fn runs_starting_in(&self, span: Span) -> impl Iterator<Item = &'static Page> {
        let (whole, span) = (self.span(), span.within(self.span()));
        let numbers = span.start.offset_from(whole.start) / PAGE..span.end.offset_from(whole.start).div_ceil(PAGE);
        // SAFETY: the pages below the size have entries.
        let entries =
            if span.is_empty() { 0..0 } else { numbers }.map(|number| unsafe { self.entry_unchecked(number) });
        entries.filter(|entry| entry.is_in_use())
    }

    /// The first page of each run of manual blocks. In a heap with few, it reads few entries.
    pub fn manual_runs(&self) -> impl Iterator<Item = &'static Page> {
        let districts = Span::new(self.span().start.align_down(DISTRICT), self.span().end).pieces(DISTRICT);
        let used =
            districts.filter(|district| matches!(district_bit(district.start), (word, bit) if word.get() & bit != 0));
        used.flat_map(|district| self.runs_starting_in(district)).filter(|page| page.kind() == Kind::Manual)
    }

    #[inline]
    fn head_of(&self, entry: &Page) -> Option<&'static Page> {
        let Entry(head) = (entry.state() == State::Rest).then(|| self.entry_at(entry.first.get()))??;
        (head.is_in_use() && self.run_of(head).contains(self.index_of(entry))).then_some(head)
    }

    /// The second entry of `page`, which has been seen to be mixed. It may describe no guests any more.
    #[inline(always)]
    pub(in crate::heap) fn mixed(&self, host: &Page) -> MixedPage {
        let host = Address::of(host);
        // SAFETY: the second entry is mapped before the page is first mixed, and both stay mapped.
        unsafe { MixedPage { host: &*host.as_ptr(), guests: &*(host + self.to_guests.get()).as_ptr() } }
    }

    /// The mixed page that `guest` lies in.
    #[inline(always)]
    pub(in crate::heap) fn host_of(&self, guest: Block) -> &'static Page {
        debug_assert!(guest.page.holds_guests());
        // SAFETY: a guests' entry lies this far after its host's.
        unsafe { &*(Address::of(guest.page) - self.to_guests.get()).as_ptr() }
    }

    /// The entry of the guests of `page`, if it is mixed.
    #[inline(always)]
    pub fn guests_of(&self, page: &Page) -> Option<&'static Page> {
        page.is_mixed().then(|| self.mixed(page).guests).filter(|guests| guests.holds_guests())
    }

    /// The live guest that starts at `address`, whose entry this is.
    #[inline(always)]
    pub fn guest_starting_at(&self, entry: Entry, address: Address) -> Option<Block> {
        let guests = self.guests_of(entry.0)?;
        let guest = guests.block_at(address).filter(|guest| guest.address() == address)?;
        guest.is_live().then_some(guest)
    }

    /// The live block that holds `address`, or else the free hunk. The gaps of a mixed page are neither.
    #[inline(always)]
    pub fn hunk_at(&self, address: Address) -> Option<Block> {
        let page = self.page_at(address)?;
        if page.is_mixed() { self.mixed_block_at(page, address) } else { page.block_at(address) }
    }

    /// The host comes first: while the owner allocates, only a search from inside a live guest is sure to end right.
    #[inline(never)]
    fn mixed_block_at(&self, host: &'static Page, address: Address) -> Option<Block> {
        host.block_at(address).filter(|hunk| hunk.is_live()).or_else(|| self.guests_of(host)?.guest_at(address))
    }

    /// The live block that holds `address`.
    #[inline(always)]
    pub fn block_at(&self, address: Address) -> Option<Block> {
        self.hunk_at(address).filter(|block| block.is_live())
    }

    /// The first page of every run in use and every hole, in address order. The store must be locked, or the heap at rest.
    pub(in crate::heap) fn heads(&self) -> impl Iterator<Item = &'static Page> + Clone {
        let mut index = 1;
        core::iter::from_fn(move || {
            while index < self.size.get() / PAGE {
                // SAFETY: the pages below the size have entries.
                let page = unsafe { self.entry_unchecked(index) };
                if page.state() >= State::Hole {
                    index += page.pages();
                    return Some(page);
                }
                index += 1;
            }
            None
        })
    }

    /// The runs among [`Directory::heads`].
    pub(in crate::heap) fn runs(&self) -> impl Iterator<Item = &'static Page> + Clone {
        self.heads().filter(|page| page.is_in_use())
    }

    /// Every entry that describes blocks: each run, and after a mixed page its guests.
    pub(in crate::heap) fn pages(&self) -> impl Iterator<Item = &'static Page> + Clone {
        self.runs().flat_map(|page| core::iter::once(page).chain(self.guests_of(page)))
    }

    /// Gives back the memory of the entries of free pages that the heap no longer has. An entry that has named a table
    /// stays, since a thread that looks up a stale address may be about to follow it.
    pub(in crate::heap) fn discard_entries(&self, run: Run) {
        let span = Span::sized(Address::of(self.entry(run.start)), run.len() * size_of::<Page>());
        for piece in memory::whole_pages(span).pieces(memory::system_page()) {
            // SAFETY: these are mapped entries of free pages, and zero bytes still say that they are free.
            unsafe {
                if piece.step_by(size_of::<Page>()).all(|entry| (*entry.as_ptr::<Page>()).free_bit.get() == 0) {
                    memory::discard(piece);
                }
            }
        }
    }
}
