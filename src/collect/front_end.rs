//! Collecting the process heap by the rules of another interface, such as Boehm's in `libgc/`.
//!
//! A front end allocates from [`HEAP`] itself and decides when to [`collect`], so nothing in `libhunkgc` looks for one.
//! It uses no attachments: what its interface ties to blocks, it settles between the marking and the sweep.

use super::halt::{self, STOPS};
use crate::heap::block::Block;
use crate::heap::kind::Kind;
use crate::heap::process::HEAP;
use crate::os::relaxed::Relaxed;
use crate::os::stack::Context;
use crate::os::sys::ThreadId;
use crate::os::world::StopError;
use crate::trace::{Marker, Offsets, Reference, Treat, Visitor, roots};

/// Marks all that its argument gives to the marker, and all that this reaches.
pub type Keep<'a> = &'a dyn Fn(&mut dyn FnMut(&mut Marker));

/// The rules of one collection. The world is stopped while its methods run, but for [`FrontEnd::absent_threads`].
pub trait FrontEnd {
    /// The threads that need no stopping, as they were when they left the heap. None may return before the end.
    fn absent_threads(&self) -> &[Context];

    /// The only offsets at which a pointer keeps its block, unless a thread holds it. With none, any offset does.
    fn offsets(&self) -> Option<&Offsets>;

    /// Visits the roots other than threads and manual blocks.
    fn visit_roots(&self, marker: &mut Marker);

    /// Runs once all that is reachable is marked. Whatever is unmarked afterwards dies.
    fn settle(&self, keep: Keep);
}

/// What a collection found, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Census {
    pub dead: usize,
    /// In the surviving blocks that may hold pointers, manual ones included.
    pub scanned: usize,
    /// In the other survivors.
    pub leaves: usize,
}

/// The visitor that marks.
struct AtOffsets<'a>(Option<&'a Offsets>);

impl Visitor for AtOffsets<'_> {
    fn treats(&self, _: Reference) -> Treat {
        Treat::Mark
    }

    fn offsets(&self) -> Option<&Offsets> {
        self.0
    }

    fn visit(&self, _: &mut Marker, value: usize, _: Reference) -> usize {
        value
    }
}

/// The visitor that only notes the blocks that roots point into, at whatever offset.
struct Holder;

impl Visitor for Holder {
    fn treats(&self, _: Reference) -> Treat {
        Treat::Ask
    }

    fn visit(&self, _: &mut Marker, value: usize, _: Reference) -> usize {
        HEAP.directory.hunk_at(value).into_iter().for_each(Block::hold);
        value
    }
}

/// Collects, with the marking threads that exist. If roots are missing it says so, and nothing dies.
pub fn collect(rules: &dyn FrontEnd) -> Option<Census> {
    HEAP.forbid_callbacks();
    let is_absent = |thread: ThreadId| rules.absent_threads().iter().any(|absent| absent.id == thread);
    let outcome = halt::halt_process_but(&STOPS.enter(), &is_absent, |halt| {
        let census = mark_and_sweep(halt, rules)?;
        halt.count_collection();
        Ok(census)
    });
    outcome.inspect_err(|&error| halt::complain(error)).ok()
}

fn mark_and_sweep(halt: &halt::Halt, rules: &dyn FrontEnd) -> Result<Census, StopError> {
    let (tracer, (world, _)) = (&halt.tracer, halt.world.expect("the process heap"));
    let (keeper, mut manual) = (AtOffsets(rules.offsets()), 0);
    let threads = |marker: &mut Marker| roots::visit_threads(world.threads().chain(rules.absent_threads()), marker);
    let mut condemned = halt.begin_tracing().condemn_all();
    if keeper.0.is_some() {
        tracer.trace(&Holder, threads);
    }
    tracer.trace(&keeper, |marker| {
        if keeper.0.is_some() {
            let held = condemned.pages().flat_map(|page| page.blocks(|word| page.held(word).get()));
            held.for_each(|block| _ = marker.mark(block.address()));
        } else {
            threads(marker);
        }
        rules.visit_roots(marker);
        manual = roots::visit_manual_blocks(world, marker);
    });
    let swept = tracer.check().map(|()| {
        rules.settle(&|more| _ = tracer.trace(&keeper, more));
        condemned.sweep()
    });
    let leaf_pages = condemned.pages().filter(|page| page.kind() == Kind::Leaf);
    let leaves = leaf_pages.map(|page| page.live_count() * page.block_size()).sum();
    condemned.finish(|_| {});
    swept.map(|swept| Census { dead: swept.dead, scanned: swept.live.saturating_sub(leaves) + manual, leaves })
}
