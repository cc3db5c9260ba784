//! Carrying out a pack: copy, update every exact reference, then free the old places.
//!
//! All working memory is obtained before the first copy, so a pack that starts also ends.

use core::sync::atomic::Ordering;

use super::pause::Pause;
use crate::base::address::Address;
use crate::heap::page::kind::Kind;
use crate::heap::page::{Note, Page};
use crate::heap::sweep::Condemned;
use crate::trace::{Marker, Reference, Treat, Visitor};
use plan::Plan;

mod plan;

/// Packs pages that were marked with holds, and swept. `exact_roots` visits the roots that can be rewritten.
pub fn pack(pause: &Pause, condemned: &mut Condemned, exact_roots: &dyn Fn(&mut Marker)) {
    let mut attachments = pause.attachments_mut();
    let scope = attachments.scope(condemned);
    let Some(attached) = attachments.prepare_to_pack(scope) else { return };
    let plan = Plan::new(condemned);
    if plan.is_empty() {
        return;
    }
    let moved = copy(&plan, condemned);
    pause.tracer().trace(&plan, |marker| {
        exact_roots(marker);
        let typed = condemned.pages().filter(|page| page.kind() == Kind::Typed);
        typed.flat_map(Page::survivors).for_each(|block| marker.add_block(plan.forward(block.address())));
    });
    // SAFETY: every block that the plan moves has been copied.
    unsafe { attachments.follow_pack(&condemned.heap().directory, &attached, |address| plan.forward(address)) };
    for page in condemned.pages().filter(|page| page.has(Note::Moving)) {
        (0..page.words()).for_each(|word| condemned.free_moved(page, word, plan.movers(page, word)));
    }
    pause.owner().collector().moved_bytes.fetch_add(moved as u64, Ordering::Relaxed);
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
