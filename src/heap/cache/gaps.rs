//! Allocating guests from the gaps of [mixed pages](crate::heap::page::mixed), and when to do so.
//!
//! A guest costs several times as much time as a hunk, so a class *borrows* gaps only in two cases. Any class does when
//! the heap would otherwise grow although many pages are sparse. A class of medium size does while it is lightly used, since
//! a page of its own would be mostly empty. A class whose guests are freed again and again earns pages of its own.

use core::cell::Cell;

use super::Cache;
use super::bin::BinId;
use super::lists::PageLists;
use crate::base::address::{Address, Span};
use crate::base::relaxed::Relaxed;
use crate::heap::Heap;
use crate::heap::page::class::{ALIGNMENT, Class, PAGE};
use crate::heap::page::kind::Kind;
use crate::heap::page::mixed::{LARGEST_GUEST, MixedPage};
use crate::heap::page::{Page, State};
use crate::heap::store::RunRequest;
use crate::heap::store::huge::Use;

/// Blocks above this size are medium. Their classes are lightly used until a thread has this many bytes of one.
const LARGEST_SMALL: usize = 1 << 10;
const LIGHT_USE: usize = 1 << 20;
/// Freeing this many guests earns a page. By then they have cost a few times as much as touching it does.
const FREES_PER_PAGE: usize = 4096;
/// A list with more pages than this has some to spare.
const SURPLUS: usize = 16;
/// So many dirty pages may be those of buffers that come and go. If a class took one, the heap would grow after all.
const PASSING_PAGES: usize = 4;
/// The fixed classes up to the largest guest.
const GUEST_CLASSES: usize = 36;
const MIXED: BinId = BinId { kind: Kind::Manual, class: Class::MIXED };

const _: () = assert!(Class::from_index(GUEST_CLASSES as u8 - 1).fixed_size() == LARGEST_GUEST);

/// How many of the fixed classes fit in the longest gap of a mixed page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Room(u8);

impl Room {
    /// Blocks have been freed since the gaps were last looked at.
    pub const UNKNOWN: Room = Room(GUEST_CLASSES as u8 + 1);
    pub const COUNT: usize = GUEST_CLASSES + 2;

    fn of_gap(bytes: usize) -> Room {
        Room(Class::of(bytes + 1).map_or(GUEST_CLASSES, Class::index).min(GUEST_CLASSES) as u8)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl MixedPage {
    /// The guests' entry is on no list and has no class, so that field is free to say this.
    pub(super) fn room(self) -> Room {
        Room(self.guests.class.get())
    }

    pub(super) fn set_room(self, room: Room) {
        self.guests.class.set(room.0);
    }
}

/// What a cache knows of one class's guests.
struct Borrower {
    is_borrowing: Cell<bool>,
    /// The bytes of those that it has allocated and not freed.
    bytes: Cell<u32>,
    /// The frees that have not yet been spent on a page.
    frees: Cell<u32>,
}

/// A cache's way through its current mixed page, by next fit. Zero bytes are valid.
pub struct Gaps {
    /// What is left of the gap that is being filled. It is empty with no page.
    gap: Cell<Span>,
    /// The longest gap that has been passed, and how many blocks the page would have if none had been freed.
    longest: Cell<usize>,
    blocks: Cell<usize>,
    borrowers: [Borrower; GUEST_CLASSES],
}

impl Gaps {
    #[inline(always)]
    fn borrower(&self, size: usize) -> Option<&Borrower> {
        self.borrowers.get(Class::of(size)?.index())
    }

    /// Goes on to the next gap of `page` that has `size` bytes, if there is one.
    #[inline(never)]
    fn find(&self, page: MixedPage, size: usize) -> bool {
        let (mut gap, mut longest) = (self.gap.get(), self.longest.get());
        while gap.len() < size && !gap.end.is_null() {
            longest = longest.max(gap.len());
            gap = page.next_gap(gap.end, false).unwrap_or(Span::EMPTY);
        }
        self.gap.set(gap);
        self.longest.set(longest);
        gap.len() >= size
    }

    /// Gives up the current page before its end, so that its room is not known.
    pub(super) fn abandon(&self) {
        self.gap.set(Span::EMPTY);
        self.blocks.set(0);
    }

    #[inline]
    pub(in crate::heap) fn count_freed(&self, size: usize) {
        if let Some(borrower) = self.borrower(size) {
            borrower.bytes.update(|bytes| bytes.saturating_sub(size as u32));
            borrower.frees.update(|frees| frees.saturating_add(1));
        }
    }
}

/// The lists of mixed pages that may have room for `size` bytes, the tightest first.
fn rooms_for(size: usize) -> core::ops::Range<usize> {
    Class::of(size).map_or(Room::COUNT, |class| class.index() + 1)..Room::COUNT
}

impl PageLists {
    /// Takes a page that is at most half full off the list of a class that has a surplus, and makes it mixed.
    fn mix_sparse_page(&mut self, heap: &Heap, size: usize) -> Option<&'static Page> {
        // The gaps between survivors that are spread evenly must be able to hold the guest.
        let suits = |page: &Page| {
            let (used, is_plain) =
                (page.used(), page.pages() == 1 && !page.is_pending() && !heap.inheritance.spares(page));
            // With no more hunks counted than are live, none is on the owner's stack.
            is_plain
                && used <= page.hunks() / 2
                && (PAGE - used * page.block_size()) / (used + 1) >= size / 3
                && page.live_count() == used
        };
        for id in self.opened().take_while(|id| id.kind == Kind::Manual) {
            let list = &mut self.partial[id.index()];
            for _ in 0..if list.len() > SURPLUS { 4 } else { 0 } {
                let page = list.pop(&heap.directory)?;
                if suits(page) && heap.store.lock().add_guests(&heap.directory, page).is_some() {
                    page.make_mixed();
                    return Some(page);
                }
                list.push(&heap.directory, page);
            }
        }
        None
    }

    fn pages_with_gaps(&self, size: usize) -> usize {
        self.mixed[rooms_for(size)].iter().map(|list| list.len()).sum()
    }

    /// Takes a page that may have a gap of `size` bytes, if at least `least` have.
    fn page_with_gaps(&mut self, heap: &Heap, size: usize, least: usize) -> Option<&'static Page> {
        let count = self.pages_with_gaps(size);
        let mut rooms = rooms_for(size).filter(|_| count >= least);
        rooms
            .find_map(|room| self.pop(heap, |lists| &mut lists.mixed[room]))
            .or_else(|| self.mix_sparse_page(heap, size))
    }
}

impl Page {
    fn make_mixed(&self) {
        self.set_state(State::Loose);
        self.class.store(Class::MIXED.index() as u8, core::sync::atomic::Ordering::Release);
    }
}

impl Cache {
    /// Allocates a guest from the current mixed page, if its class is borrowing. That takes no lock.
    #[inline(always)]
    pub fn allocate_guest(&self, heap: &Heap, size: usize) -> Option<Address> {
        let page = heap.directory.mixed(self.bins.get(MIXED).page.get()?);
        let (gaps, size) = (&self.gaps, size.max(1).checked_next_multiple_of(ALIGNMENT)?);
        let borrower = gaps.borrower(size).filter(|borrower| borrower.is_borrowing.get())?;
        if gaps.gap.get().len() < size && !gaps.find(page, size) {
            return None;
        }
        let gap = gaps.gap.get();
        gaps.gap.set(Span::new(gap.start + size, gap.end));
        gaps.blocks.update(|blocks| blocks + 1);
        borrower.bytes.update(|bytes| bytes.saturating_add(size as u32));
        Some(self.bins.once_trimmed(page.add_guest(Span::sized(gap.start, size))))
    }

    /// Makes the class of `size` stop borrowing, since it is about to look for a page of its own.
    pub(super) fn stop_borrowing(&self, size: usize) {
        self.gaps.borrower(size).inspect(|borrower| borrower.is_borrowing.set(false));
    }

    /// Allocates a guest for a class that has no page with room, if it should borrow and can. If it `must`, the store has
    /// no page left.
    pub(super) fn borrow(&self, heap: &Heap, size: usize, must: bool) -> Option<Address> {
        let borrower = self.gaps.borrower(size)?;
        if let Some(left) = borrower.frees.get().checked_sub(FREES_PER_PAGE as u32).filter(|_| !must) {
            borrower.frees.set(left);
            return None;
        }
        let is_light = size > LARGEST_SMALL && (borrower.bytes.get() as usize) < LIGHT_USE && !must;
        if !is_light && !must && heap.store.lock().dirty_pages > PASSING_PAGES {
            return None;
        }
        let least = if is_light || must { 1 } else { SURPLUS };
        // Each page that is tried leaves the lists that could serve, but a few failures must not cost a long search.
        let tries = (0..if must { usize::MAX } else { SURPLUS })
            .take_while(|_| self.switch_mixed_page(heap, size, least).is_some());
        let start = || {
            borrower.is_borrowing.set(true);
            self.allocate_guest(heap, size).or_else(|| {
                borrower.is_borrowing.set(false);
                None
            })
        };
        tries
            .filter_map(|_| start())
            .next()
            .or_else(|| is_light.then(|| self.add_mixed_page(heap).and_then(|()| start()))?)
    }

    /// Sees to it that the current mixed page has gaps left to try. It may come from the orphans.
    fn switch_mixed_page(&self, heap: &Heap, size: usize, least: usize) -> Option<()> {
        let mut lists = self.lists.lock();
        lists.merge(heap, MIXED);
        if self.gaps.gap.get().end.is_null() {
            self.file_current_mixed(heap, &mut lists);
        }
        if self.bins.get(MIXED).page.get().is_some() && (least == 1 || lists.pages_with_gaps(size) >= least) {
            return Some(());
        }
        let page = lists.page_with_gaps(heap, size, least).or_else(|| {
            let mut orphans = heap.threads.orphans()?.lists.lock();
            orphans.merge(heap, MIXED);
            orphans.page_with_gaps(heap, size, least).inspect(|page| self.own(&mut lists, page))
        })?;
        if page.bin().is_none_or(|bin| !core::ptr::eq(bin, self.bins.get(MIXED))) {
            self.own(&mut lists, page);
        }
        self.open_mixed(heap, &mut lists, page);
        Some(())
    }

    fn file_current_mixed(&self, heap: &Heap, lists: &mut PageLists) {
        let Some(page) = self.bins.get(MIXED).page.take() else { return };
        let used = heap.taken_of(page);
        // Once all of its gaps have been passed, the longest is known, unless blocks were freed behind the search.
        if self.gaps.gap.take().end.is_null() && used > 0 && used == self.gaps.blocks.get() {
            lists.file_mixed(heap, page, used, Room::of_gap(self.gaps.longest.get()));
        } else {
            lists.file(heap, page, used);
        }
    }

    fn open_mixed(&self, heap: &Heap, lists: &mut PageLists, page: &'static Page) {
        self.file_current_mixed(heap, lists);
        self.gaps.gap.set(Span::sized(page.span().start, 0));
        self.gaps.longest.set(0);
        self.gaps.blocks.set(heap.taken_of(page));
        self.make_current(heap, page, MIXED);
    }

    /// Makes a new page the current mixed one. No hunk of it is ever in use.
    fn add_mixed_page(&self, heap: &Heap) -> Option<()> {
        let class = Class::of(PAGE);
        let usage = if self.bins.get(MIXED).cache.get().is_null() { Use::Sparse } else { Use::Unknown(0) };
        let page =
            heap.take_run(self, RunRequest { kind: Kind::Manual, class, pages: 1, alignment: PAGE, usage }, false)?;
        let (mut lists, mut store) = (self.lists.lock(), heap.store.lock());
        if store.add_guests(&heap.directory, page).is_none() {
            store.put(&heap.directory, page);
            return None;
        }
        drop(store);
        page.make_mixed();
        self.own(&mut lists, page);
        self.open_mixed(heap, &mut lists, page);
        Some(())
    }
}
