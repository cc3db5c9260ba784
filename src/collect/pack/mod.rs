//! Carrying out a pack: copy, update every exact reference, then free the old places.
//!
//! All working memory is obtained before the first copy, so a pack that starts also ends.

use core::sync::atomic::Ordering;

use super::attached::{self, Moves};
use super::pause::Pause;
use crate::base::address::Address;
use crate::base::fallible;
use crate::heap::page::block::Block;
use crate::heap::page::kind::Kind;
use crate::heap::page::{Note, Page};
use crate::heap::sweep::Condemned;
use crate::runtime::options::heap::Move;
use crate::trace::{Marker, Reference, Treat, Visitor};
use plan::Plan;

pub(super) mod inspect;
mod plan;

/// Packs pages that were marked with holds, and swept. `exact_roots` visits the roots that can be rewritten.
pub fn pack(pause: &Pause, condemned: &mut Condemned, exact_roots: &dyn Fn(&mut Marker)) {
    let mut attachments = pause.attachments_mut();
    let moves_all = pause.owner().collector().options.moves() == Move::Always;
    if moves_all {
        pause.tracer().trace(&inspect::Inspector(&attachments), |marker| {
            exact_roots(marker);
            typed_survivors(condemned).for_each(|address| marker.add_block(address));
        });
    }
    let plan = Plan::new(condemned, moves_all);
    let moving = attached::words_of(condemned).map(|first| (first, plan.movers(first.page, first.word())));
    let Some(words) = fallible::try_collect(moving.filter(|&(_, movers)| movers != 0)) else { return };
    let moves =
        Moves { directory: &condemned.heap().directory, words: &words, forward: &|address| plan.forward(address) };
    let scope = attachments.scope(condemned);
    if plan.is_empty() || pause.reshape_attachments(|| attachments.prepare_to_pack(scope, &moves)).is_err() {
        return;
    }
    let moved = copy(&plan, condemned);
    pause.tracer().trace(&plan, |marker| {
        exact_roots(marker);
        typed_survivors(condemned).for_each(|address| marker.add_block(plan.forward(address)));
    });
    pause.reshape_attachments(|| attachments.finish_pack(scope, &moves));
    for page in condemned.pages().filter(|page| page.has(Note::Moving)) {
        if moves_all {
            // SAFETY: these blocks have moved, and nothing reads their old places any more.
            page.for_each_span(|word| plan.movers(page, word), |span| unsafe { inspect::spoil(span) });
        }
        (0..page.words()).for_each(|word| condemned.free_moved(page, word, plan.movers(page, word)));
    }
    pause.owner().collector().moved_bytes.fetch_add(moved as u64, Ordering::Relaxed);
}

fn typed_survivors(condemned: &Condemned) -> impl Iterator<Item = Address> {
    condemned.pages().filter(|page| page.kind() == Kind::Typed).flat_map(Page::survivors).map(Block::address)
}

/// Copies the movers into their holes, which become live blocks. Returns the bytes.
fn copy(plan: &Plan, condemned: &Condemned) -> usize {
    let mut bytes = 0;
    for page in condemned.pages().filter(|page| page.has(Note::Moving)) {
        for (old, address) in page.blocks(|word| plan.movers(page, word)).zip(plan.destinations(page)) {
            // SAFETY: the plan holds every block that cannot be read.
            unsafe { condemned.fill_hole(address, old) };
            bytes += old.size();
        }
    }
    bytes
}

impl Visitor for Plan<'_> {
    fn treats(&self, reference: Reference) -> Treat {
        if reference == Reference::Exact { Treat::Ask } else { Treat::Skip }
    }

    fn visit(&self, _: &mut Marker, value: Address, _: Reference) -> Address {
        self.forward(value)
    }

    fn visit_weak(&self, value: Address) -> Address {
        self.forward(value)
    }
}
