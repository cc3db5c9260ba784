//! Sweeping after the pause, while the program runs.
//!
//! The pause only *settles* each page. From then on its unmarked blocks count as free, and nothing is allocated from it or
//! freed into it until it has been swept. Any thread may sweep it, under the sweep's lock and that of the page's owner.

use core::sync::atomic::Ordering;

use super::Heap;
use super::cache::Cache;
use super::cache::lists::PageLists;
use super::lasting::Marks;
use super::page::class::PAGE;
use super::page::{Page, State};
use super::rest::Tracing;
use super::sweep::{Age, Swept};
use crate::base::address::{Address, Span};

/// With [`Sweep::retires`], a page is retired once this share of it is old. Less wastes more room; more takes longer to
/// scan again in each young collection.
const OLD_SHARE: usize = 16;

/// What a sweep covers, and what it leaves.
#[derive(Clone, Copy)]
pub struct Sweep {
    /// The survivors stay marked.
    pub keeps_marks: bool,
    pub age: Age,
    /// Pages with many survivors are not allocated from until a later sweep, however much room they have.
    pub retires: bool,
}

/// The sweep that is under way, or the last.
pub(super) struct LateSweep {
    plan: Sweep,
    /// The settled pages start in here.
    left: Span,
    swept: Swept,
}

impl LateSweep {
    pub const fn new() -> LateSweep {
        let plan = Sweep { keeps_marks: false, age: Age::Any, retires: false };
        LateSweep { plan, left: Span::EMPTY, swept: Swept::NOTHING }
    }

    /// Frees the unmarked blocks of a settled `page`, and returns how many are left.
    fn sweep(&mut self, page: &Page) -> usize {
        let (dead, live) = page.sweep();
        self.swept.count(page, dead, live);
        if live > 0 || page.state() == State::Current {
            page.poison_free_hunks();
            page.renew_marks(self.plan.keeps_marks);
        }
        live
    }
}

impl Tracing<'_> {
    /// Ends the marking, and leaves the sweep to [`Heap::sweep_some`].
    pub fn settle(&self, plan: Sweep) {
        let (heap, mut late) = (self.heap(), self.heap().late_sweep.lock());
        *late = LateSweep { plan, ..LateSweep::new() };
        let (mut first, mut last) = (None, Address::NULL);
        for page in heap.collectable_pages(heap.directory.span()) {
            if page.state() == State::Current {
                // Its bin takes no lock to go on with it.
                late.sweep(page);
                page.resume_trace();
            } else if plan.age.is_at_risk(page) {
                page.settle_trace();
                last = page.address_of(0);
                first.get_or_insert(last);
            }
        }
        late.left = first.map_or(Span::EMPTY, |first| Span::new(first.align_down(PAGE), last.align_down(PAGE) + PAGE));
        if plan.age == Age::Any {
            heap.allocated.store(0, Ordering::Relaxed);
        }
        self.set_marks(if plan.keeps_marks { Marks::Kept } else { Marks::Clear });
    }
}

impl Heap {
    /// Sweeps on, until it has done about this many `bytes` of pages. Returns the addresses that it has passed, and once
    /// no page is left, what the whole sweep found.
    pub fn sweep_some(&self, bytes: usize) -> (Span, Option<Swept>) {
        let (mut late, mut done) = (self.late_sweep.lock(), 0);
        let start = late.left.start;
        for page in self.directory.runs_starting_in(late.left).filter(|page| page.awaits_sweep()) {
            // Once it is swept, another thread may free it.
            (done, late.left.start) = (done + page.pages() * PAGE, page.address_of(0).align_down(PAGE) + PAGE);
            self.sweep_settled(&mut late, page);
            if done >= bytes {
                return (Span::new(start, late.left.start), None);
            }
        }
        late.left.start = late.left.end;
        (Span::new(start, late.left.end), Some(late.swept))
    }

    /// What the last sweep has found so far.
    pub fn last_swept(&self) -> Swept {
        self.late_sweep.lock().swept
    }

    /// Takes the `bytes` that a young collection has won back off what counts as allocated.
    pub fn count_reclaimed(&self, bytes: isize) {
        self.allocated.fetch_sub(bytes, Ordering::Relaxed);
    }

    /// Sweeps the page of a block that is being freed.
    #[cold]
    pub(super) fn sweep_early(&self, page: &Page) {
        let mut late = self.late_sweep.lock();
        if page.awaits_sweep() {
            self.sweep_settled(&mut late, page);
        }
    }

    fn sweep_settled(&self, late: &mut LateSweep, page: &Page) {
        // The pages of a thread that has ended may change hands meanwhile.
        while let Some(owner) = page.cache() {
            let mut lists = owner.lists.lock();
            if page.awaits_sweep() && page.cache().is_some_and(|still| core::ptr::eq(still, owner)) {
                lists.unfile(self, page);
                return match self.threads.orphans().filter(|&orphans| !core::ptr::eq(orphans, owner)) {
                    Some(orphans) => self.sweep_into(late, page, orphans, &mut orphans.lists.lock()),
                    None => self.sweep_into(late, page, owner, &mut lists),
                };
            } else if !page.awaits_sweep() {
                return;
            }
        }
        self.sweep_unowned(late, page)
    }

    /// Sweeps a page that is on no list, and gives it to `home` unless it is empty.
    fn sweep_into(&self, late: &mut LateSweep, page: &Page, home: &Cache, lists: &mut PageLists) {
        let live = late.sweep(page);
        if live == 0 {
            return self.store.lock().put(&self.directory, page);
        }
        // A `fork` can leave a remote free of which the owner was never told. It counts until it is merged.
        let used = page.hunks() - page.free_count();
        if late.plan.retires && !page.is_large() && live >= page.hunks().div_ceil(OLD_SHARE) {
            home.own(lists, page);
            lists.file_as_full(self, page, used);
            late.swept.retired += (page.hunks() - live) * page.block_size();
        } else {
            home.accept(self, lists, page, used);
        }
        page.resume_trace();
    }

    /// Sweeps a large block of a shared heap, which another thread may be freeing, or a page that a `fork` has stranded.
    fn sweep_unowned(&self, late: &mut LateSweep, page: &Page) {
        let mut store = self.store.lock();
        if !page.awaits_sweep() {
        } else if late.sweep(page) == 0 {
            store.put(&self.directory, page);
        } else {
            page.resume_trace();
        }
    }
}
