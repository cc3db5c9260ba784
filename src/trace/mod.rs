//! Tracing: following references from roots, in parallel.
//!
//! There is one [`Marker`]. A collection, a pack and an audit differ in the [`Visitor`] that they give it.

mod beside;
pub mod counted;
mod filter;
mod follow;
mod mark;
mod marker;
mod offsets;
pub mod parallel;
mod resume;
mod scan;
pub mod types;
mod work;

use core::ffi::c_void;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::AtomicUsize;

use crate::base::address::Address;
use crate::base::relaxed::Relaxed;
use crate::heap::Heap;
use crate::heap::lasting::HeldPages;
use crate::heap::page::block::Block;
use crate::heap::rest::AtRest;
use crate::os::kernel::pagemap::Pagemap;
use crate::runtime::lock::Lock;
use crate::runtime::options;
use crate::runtime::stop::StopError;
use crate::runtime::stop::context::Context;

pub use beside::Beside;
pub use marker::Marker;
pub use offsets::Offsets;
pub use resume::{Backlog, block_with_callback};

/// How a reference was found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reference {
    /// A word that may be a pointer, and so must not change.
    Conservative,
    /// A slot that a type or a callback declares, and that can be rewritten.
    Exact,
}

/// What a marker does with one kind of reference.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Treat {
    /// Marks its block, in batches.
    Mark,
    /// Calls [`Visitor::visit`].
    Ask,
    Skip,
}

/// What a trace is for. Several markers call it at once.
pub trait Visitor: Sync {
    fn treats(&self, reference: Reference) -> Treat;

    /// Where a pointer that is marked in a batch must point to count, if not anywhere in its block.
    fn offsets(&self) -> Option<&Offsets> {
        None
    }

    /// Handles a reference that it asked for, and returns the value to store back.
    fn visit(&self, marker: &mut Marker, value: Address, reference: Reference) -> Address;

    /// Handles a weak reference, and returns the value to store back.
    fn visit_weak(&self, value: Address) -> Address {
        value
    }

    /// Handles a block that it gave to [`Marker::notice_later`].
    fn notice(&self, _marker: &mut Marker, _block: Block) {}
}

/// The callback of a block has made a weak visit, in any heap and at any time.
pub static BLOCKS_VISIT_WEAKLY: AtomicBool = AtomicBool::new(false);

/// A heap that is ready to be traced, as often as needed.
pub struct Tracer<'a> {
    /// The heap is either at rest, or marked beside the program.
    rest: Option<AtRest<'a>>,
    beside: Option<Beside>,
    pub heap: &'a Heap,
    /// No other tracer has it, and it is not 0.
    number: usize,
    /// For trace callbacks.
    pub context: *mut c_void,
    /// The thread that asked for the trace.
    pub own: &'a Context,
    /// A root callback made a weak visit.
    roots_visit_weakly: AtomicBool,
    /// The program has run since the marking began, so a marked hunk may be no block.
    pub is_resumed: AtomicBool,
    pub pagemap: Pagemap,
    /// The bytes of blocks that were skipped, since they were never touched.
    untouched: AtomicUsize,
    /// ANDed with each conservative word.
    pub pointer_mask: AtomicUsize,
    /// Why some roots could not be found.
    failure: Lock<Option<StopError>>,
}

// SAFETY: the context is only passed on to callbacks, which must accept any thread.
unsafe impl Sync for Tracer<'_> {}

/// Whether a trace has followed every reference exactly once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Thoroughness {
    Once,
    /// Memory ran short, so blocks were scanned again to find the ones that were marked but dropped.
    Rescanned,
}

impl<'a> Tracer<'a> {
    pub fn new(rest: AtRest<'a>, context: *mut c_void, own: &'a Context) -> Tracer<'a> {
        Tracer::of(rest.heap(), Some(rest), None, context, own)
    }

    /// A tracer for [`Tracer::trace_until`] alone, while the program runs.
    ///
    /// # Safety
    /// The heap's marks must be kept and shared, and no other marker may run in it.
    pub unsafe fn beside(held: &'a HeldPages, beside: Beside, own: &'a Context) -> Tracer<'a> {
        Tracer::of(held.heap(), None, Some(beside), core::ptr::null_mut(), own)
    }

    pub fn rest(&self) -> AtRest<'a> {
        self.rest.expect("a pause")
    }

    fn of(
        heap: &'a Heap,
        rest: Option<AtRest<'a>>,
        beside: Option<Beside>,
        context: *mut c_void,
        own: &'a Context,
    ) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        Tracer {
            number: NEXT.fetch_add(1, core::sync::atomic::Ordering::Relaxed),
            rest,
            beside,
            heap,
            context,
            own,
            roots_visit_weakly: AtomicBool::new(false),
            is_resumed: AtomicBool::new(false),
            pagemap: Pagemap::new(),
            untouched: AtomicUsize::new(0),
            pointer_mask: AtomicUsize::new(options::POINTER_MASK.get()),
            failure: Lock::new(None),
        }
    }

    /// Follows everything that `roots` gives to the marker.
    pub fn trace(&self, visitor: &dyn Visitor, roots: impl FnOnce(&mut Marker)) -> Thoroughness {
        let mut roots = Some(roots);
        if !marker::lead(self, visitor, &mut |marker| roots.take().map_or((), |roots| roots(marker))) {
            return Thoroughness::Once;
        }
        while marker::lead(self, visitor, &mut |marker| self.rescan(marker)) {}
        Thoroughness::Rescanned
    }

    /// Runs `work` with a marker that works alone, and only until the `deadline_ns`. What is left goes to the `backlog`.
    /// Fails if memory was short for that.
    pub fn trace_until(
        &self,
        deadline_ns: u64,
        visitor: &dyn Visitor,
        backlog: &mut Backlog,
        mut work: impl FnMut(&mut Marker, &mut Backlog),
    ) -> Option<()> {
        self.is_resumed.set(true);
        let has_overflowed = marker::lead(self, visitor, &mut |marker| {
            marker.work_alone();
            marker.deadline_ns = Some(deadline_ns);
            work(marker, backlog);
            marker.set_aside(backlog);
        });
        (!has_overflowed).then_some(())
    }

    /// Adds every marked block.
    pub fn rescan(&self, marker: &mut Marker) {
        for page in self.rest().pages().filter(|page| page.is_traced()) {
            for block in page.marked_blocks() {
                marker.add_block(block.address());
                marker.drain();
            }
        }
    }

    pub fn untouched(&self) -> usize {
        self.untouched.get()
    }

    pub fn roots_visit_weakly(&self) -> bool {
        self.roots_visit_weakly.get()
    }

    /// Records that roots are missing, so that nothing may be freed.
    pub fn fail(&self, error: StopError) {
        *self.failure.lock() = Some(error);
    }

    /// Whether all roots were found.
    pub fn check(&self) -> Result<(), StopError> {
        self.failure.lock().map_or(Ok(()), Err)
    }
}
