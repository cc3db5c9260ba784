//! Allocation, when a bin's fast path has failed.

use core::sync::atomic::Ordering;

use super::Heap;
use super::cache::Cache;
use super::cache::bin::BinId;
use super::cache::bump::Demand;
use super::page::Page;
use super::page::block::Block;
use super::page::class::{ALIGNMENT, Class, PAGE};
use super::page::kind::{Kind, TypeId};
use super::store::huge::Use;
use super::store::retention::UNMAPPED_FROM;
use super::store::{DirtyParts, RunRequest};
use crate::base::address::{Address, Span};
use crate::base::relaxed::Relaxed;
use crate::os::arch::materialize;
use crate::os::kernel::{memory, time};
use crate::os::output::fatal;
use crate::runtime::thread::Busy;

/// How far a cache's count of allocated bytes may run ahead of the heap's.
const UNREPORTED: isize = 32 << 10;

/// What to allocate.
#[derive(Clone, Copy)]
pub struct Request {
    pub type_id: TypeId,
    pub size: usize,
    pub alignment: usize,
    /// Zero a block whose kind is not zeroed anyway.
    pub zeroed: bool,
    /// Leave the fast path nothing, so that the next allocation comes this way too.
    pub singly: bool,
    /// It replaces a smaller block, and may grow again. A guest would have to move each time, and leave a gap behind.
    pub is_growing: bool,
}

impl Request {
    #[inline(always)]
    pub fn new(type_id: TypeId, size: usize) -> Request {
        Request { type_id, size, alignment: ALIGNMENT, zeroed: false, singly: false, is_growing: false }
    }

    /// Whether any hunk of its size will do as it is.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        self.alignment <= ALIGNMENT && !self.zeroed
    }

    #[inline(always)]
    fn class(self) -> Option<Class> {
        match self {
            // Fresh pages are zero already, which only a run of its own can make use of.
            Request { zeroed: true, size, .. } if size > 2 * PAGE => None,
            Request { alignment: ..=ALIGNMENT, size, type_id: TypeId::MANUAL, .. } => Class::of_manual(size),
            Request { alignment: ..=ALIGNMENT, size, .. } => Class::of(size),
            Request { alignment, size, .. } => Class::aligned(size, alignment),
        }
    }
}

impl DirtyParts {
    /// Clears what must not reach a new user of this kind.
    pub(in crate::heap) fn clear(self, kind: Kind, zeroed: bool) {
        let span = match kind {
            _ if zeroed => self.dirty,
            Kind::Manual => self.stale,
            _ => return,
        };
        // SAFETY: the pages were just taken, and nobody else knows of them.
        unsafe {
            if !span.is_empty() && (span.len() < UNMAPPED_FROM || !memory::discard(span)) {
                memory::clear(span);
            }
        }
    }
}

impl Cache {
    /// The collectable bytes that it has claimed, and of which the heap has not heard yet.
    pub fn unreported(&self) -> usize {
        self.allocated.get().max(0) as usize
    }

    /// Allocates a hunk from its bin's current page. That takes no lock and makes no system call.
    #[inline(always)]
    pub fn allocate_nearby(&self, type_id: TypeId, class: Class) -> Option<Address> {
        if let Some(address) = self.bins.take(type_id, class) {
            return Some(address);
        }
        let id = BinId { kind: type_id.kind(), class };
        let _busy = (id.kind != Kind::Manual).then(Busy::enter);
        let is_routine = id.kind == Kind::Manual || self.allocated.get() < UNREPORTED;
        (is_routine && self.advance(id, Demand::AtLeast(1))).then(|| self.bins.take(type_id, class))?
    }
}

impl Heap {
    pub fn is_tracing(&self) -> bool {
        self.tracing.get()
    }

    /// Aborts if the caller is a callback of this heap's trace: nothing else runs during one.
    #[inline]
    pub fn forbid_callbacks(&self) {
        if self.tracing.get() {
            fatal!("a root or trace callback used the heap that it is tracing; it may only call gc_visit and its like");
        }
    }

    /// Adds what `cache` has allocated to the heap's total, and returns that.
    #[inline]
    pub fn report_allocated(&self, cache: &Cache) -> usize {
        cache.bins.is_settled.set(false);
        if cache.allocated.get().abs() >= UNREPORTED {
            self.allocated.fetch_add(cache.allocated.take(), Ordering::Relaxed);
            self.tick(Some(cache));
        }
        self.allocated()
    }

    /// Has `cache` report again after about so many `bytes`, if that is sooner than usual.
    pub fn ask_for_report(&self, cache: &Cache, bytes: usize) {
        let early = (UNREPORTED - cache.allocated.get()).saturating_sub_unsigned(bytes).max(0);
        self.allocated.fetch_sub(early, Ordering::Relaxed);
        cache.allocated.set(cache.allocated.get() + early);
    }

    /// The heap's total with what `cache` has not reported. Frees of older blocks can make it negative.
    pub fn allocated_with(&self, cache: Option<&Cache>) -> isize {
        self.allocated.load(Ordering::Relaxed) + cache.map_or(0, |cache| cache.allocated.get())
    }

    /// Allocates any block.
    pub fn allocate(&self, cache: &Cache, request: Request) -> Option<Address> {
        let _busy = Busy::enter();
        let Some(class) = request.class() else { return self.allocate_large(cache, request) };
        let id = BinId { kind: request.type_id.kind(), class };
        let take = || cache.bins.take(request.type_id, class);
        let address = take().or_else(|| {
            if id.kind == Kind::Manual && request.alignment <= ALIGNMENT && !request.is_growing {
                return cache
                    .allocate_guest(self, request.size)
                    .or_else(|| cache.allocate_manual(self, class, request.size));
            }
            cache.refill(self, id, if request.singly { Demand::One } else { Demand::AtLeast(1) })?;
            take()
        })?;
        if request.zeroed {
            // SAFETY: the block was just allocated.
            unsafe { memory::clear(Span::sized(address, request.size)) };
        }
        Some(address)
    }

    /// Fills `blocks` with new collectable ones, as far as memory allows. Returns how many. The caller is busy.
    pub fn allocate_many(&self, cache: &Cache, request: Request, blocks: &mut [Address]) -> usize {
        let Some(class) = request.class() else {
            return blocks
                .iter_mut()
                .map_while(|slot| self.allocate_large(cache, request).map(|address| *slot = address))
                .count();
        };
        let id = BinId { kind: request.type_id.kind(), class };
        let mut made = cache.bins.collectable(id).take_many(request.type_id, blocks);
        while made < blocks.len() && cache.refill(self, id, Demand::AtLeast(blocks.len() - made)).is_some() {
            made += cache.bins.collectable(id).take_many(request.type_id, &mut blocks[made..]);
        }
        self.report_allocated(cache);
        made
    }

    fn allocate_large(&self, cache: &Cache, request: Request) -> Option<Address> {
        self.forbid_callbacks();
        self.tick(Some(cache));
        let kind = request.type_id.kind();
        let pages = (request.size <= isize::MAX as usize).then(|| request.size.div_ceil(PAGE).max(1))?;
        // What lies beyond the block's end costs nothing, unless a huge page covers it.
        let usage =
            if pages * PAGE - request.size > request.size / 8 { Use::Sparse } else { Use::Unknown(request.size) };
        let run = RunRequest { kind, class: None, pages, alignment: request.alignment, usage };
        let page = self.take_run(cache, run, request.zeroed || kind.is_zeroed())?;
        Block { page, index: 0 }.set_type(request.type_id);
        page.set_asked_size(request.size);
        if self.is_private {
            cache.accept(self, &mut cache.lists.lock(), page, 1);
        }
        self.count_large(page, pages as isize);
        Some(materialize(page.address_of(0)))
    }

    /// Counts `pages` more, or fewer, of a large block as allocated.
    pub(in crate::heap) fn count_large(&self, page: &Page, pages: isize) {
        if page.kind() != Kind::Manual {
            self.allocated.fetch_add(pages * PAGE as isize, Ordering::Relaxed);
        }
    }

    /// Takes a run from the store. Pages that other caches have no use for come before new memory.
    pub(in crate::heap) fn take_run(&self, cache: &Cache, request: RunRequest, zeroed: bool) -> Option<&'static Page> {
        let mut store = self.store.lock();
        if store.dirty_pages < request.pages && self.threads.scavenging_pays(request.pages) {
            drop(store);
            self.threads.scavenge(self);
            store = self.store.lock();
        }
        let taken = store.take(&self.directory, request);
        self.inheritance.note_growth(if taken.is_some() { store.used_pages } else { usize::MAX });
        drop(store);
        let (page, dirty_parts) = taken.or_else(|| {
            self.sweep_some(usize::MAX);
            cache.retire_empty(self);
            self.threads.scavenge(self);
            (0..).take_while(|_| self.store.lock().holds_freed_pages()).for_each(time::back_off);
            self.give_back_free_pages();
            // This makes room under `ulimit -v`.
            let mut store = self.store.lock();
            store.unmap_all_free();
            store.take(&self.directory, request)
        })?;
        dirty_parts.clear(request.kind, zeroed);
        if request.kind == Kind::Manual && !self.has_served_malloc() {
            self.has_served_malloc.set(true);
        }
        Some(page)
    }
}
