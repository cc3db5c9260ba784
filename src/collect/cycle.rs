//! One collection, of a whole heap or of a road that is being left.

use core::sync::atomic::{AtomicU64, Ordering};

use super::attachments::{Attachments, Scope};
use super::halt::Halt;
use super::keeper::{self, Keeper, Observer};
use super::private::PrivateHeap;
use super::{AnyHeap, pack};
use crate::heap::block::Block;
use crate::heap::cache::Cache;
use crate::heap::sweep::{Condemned, Swept};
use crate::os::own;
use crate::os::relaxed::Relaxed;
use crate::os::world::StopError;
use crate::trace::roots::{self, Callback};
use crate::trace::{Marker, Thoroughness, Tracer};

/// Decides after the sweep whether to pack.
pub type PackIf<'a> = &'a dyn Fn(Swept) -> bool;

/// What a collection did, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    pub swept: Swept,
    /// In the manual blocks that were scanned.
    pub manual: usize,
    /// What the other roots cost, as if they were blocks.
    pub roots: usize,
    /// Given back to the system, if there was a pack.
    pub given_back: Option<usize>,
}

/// Collects a whole heap.
pub fn collect(halt: &Halt, pack_if: Option<PackIf>) -> Result<Outcome, StopError> {
    let (heap, mut manual, mut roots) = (halt.owner.heap(), 0, 0);
    let committed = heap.footprint().committed();
    let mut condemned = halt.begin_tracing().condemn_all();
    let callbacks = |marker: &mut Marker| halt.visit_callbacks(marker);
    let swept = sweep(halt, &mut condemned, pack_if.is_some(), &callbacks, |marker| {
        if let Some((world, _)) = halt.world {
            roots = roots::visit_program(world, marker);
            manual = roots::visit_manual_blocks(world, marker);
        }
    });
    let packs = swept.is_ok_and(|swept| pack_if.is_some_and(|pays| pays(swept)));
    if packs {
        pack::pack(halt, &mut condemned, &callbacks);
    }
    let mut inside_pages = 0;
    condemned.finish(|page| inside_pages += if packs { heap.give_back_inside(page) } else { 0 });
    let given_back = packs.then(|| {
        heap.give_back_free_pages();
        inside_pages + committed.saturating_sub(heap.footprint().committed())
    });
    Ok(Outcome { swept: swept?, manual, roots, given_back })
}

/// Collects the innermost road, and moves what survives into `heir`.
pub(super) fn leave(private: &'static PrivateHeap, heir: &Cache, keep: Option<Callback>) {
    AnyHeap::Private(private).halt_unprepared(|halt| {
        let mut condemned = private.heap.begin_tracing([heir]).condemn_road(private.road(), heir);
        let keep = |marker: &mut Marker| keep.map_or((), |keep| keep.call(marker));
        match sweep(halt, &mut condemned, true, &keep, |_| {}) {
            Ok(Swept { live: 0, .. }) => {}
            Ok(_) => pack::pack(halt, &mut condemned, &keep),
            Err(error) => super::halt::complain(error),
        }
        condemned.finish(|_| {});
    })
}

/// Marks from the roots, settles weak references and finalizers, and frees the rest. If roots are missing, nothing dies.
fn sweep(
    halt: &Halt,
    condemned: &mut Condemned,
    holds: bool,
    callbacks: &dyn Fn(&mut Marker),
    conservative_roots: impl FnOnce(&mut Marker),
) -> Result<Swept, StopError> {
    halt.with_attachments(|attachments| {
        let (tracer, scope) = (&halt.tracer, attachments.scope(condemned));
        let keeper = Keeper::new(tracer, holds);
        tracer.trace(&keeper, |marker| {
            conservative_roots(marker);
            callbacks(marker);
            keeper.keep_pinned(marker, attachments, scope);
        });
        keeper.keep_weak_values(tracer, attachments, scope);
        tracer.check()?;
        attachments.clear_dead_keys(scope);
        keeper::clear_weak_slots(tracer, condemned.pages(), callbacks, &|block| !block.survives());
        revive_dying(tracer, keeper, condemned, attachments, scope);
        attachments.for_each(scope, |block, _| {
            if !block.survives() {
                attachments.clear_weaks_of(block.address())
            }
        });
        attachments.prune(scope);
        Ok(())
    })?;
    Ok(condemned.sweep())
}

/// Queues the finalizers of unmarked blocks, and keeps those blocks with all that they reach.
fn revive_dying(tracer: &Tracer, keeper: Keeper, condemned: &Condemned, attachments: &mut Attachments, scope: Scope) {
    let (mut due, mut any) = (core::mem::take(&mut attachments.due), false);
    attachments.for_each(scope, |block, attachment| {
        if attachment.has_finalizer() && !block.survives() {
            attachment.make_due(block.address(), &mut due);
            any = true;
        }
    });
    attachments.due = due;
    if !any {
        return;
    }
    let revived = Revived::new(condemned);
    let keeper = keeper.with_ephemerons(attachments).observed_by(revived.as_ref().map(|it| it as &dyn Observer));
    let keep_due = |marker: &mut Marker| {
        attachments.for_each(scope, |block, attachment| {
            if attachment.is_due() {
                keeper.keep(marker, block.address())
            }
        })
    };
    if tracer.trace(&keeper, keep_due) == Thoroughness::Rescanned {
        keeper.keep_weak_values(tracer, attachments, scope);
    }
    let has_died = |block: Block| !block.survives() || revived.as_ref().is_some_and(|revived| revived.has(block));
    keeper::clear_weak_slots(tracer, condemned.pages(), &|_| {}, &has_died);
}

/// The blocks that are kept only for finalizers. To a weak slot they are dead.
struct Revived(Box<[AtomicU64]>);

impl Revived {
    /// Short of memory there is none, and a dying block's weak slot to another dying block then stays as it is.
    fn new(condemned: &Condemned) -> Option<Revived> {
        own::try_zeroed_slice(crate::heap::sweep::number_words(condemned.pages())).map(Revived)
    }

    fn has(&self, block: Block) -> bool {
        block.page.is_traced() && self.0[block.number() / 64].get() & block.bit() != 0
    }
}

impl Observer for Revived {
    fn marked(&self, block: Block) {
        self.0[block.number() / 64].fetch_or(block.bit(), Ordering::Relaxed);
    }
}
