//! Carrying out a pack: copy, update every exact reference, then free the old places.
//!
//! All working memory is obtained before the first copy, so a pack that starts also ends.

use core::sync::atomic::Ordering;

use super::attachments::Attachments;
use super::halt::Halt;
use super::plan::Plan;
use crate::heap::bits::ones;
use crate::heap::block::Block;
use crate::heap::kind::Kind;
use crate::heap::page::Note;
use crate::heap::sweep::Condemned;
use crate::os::relaxed::Relaxed;
use crate::os::{memory, sanitizer};
use crate::trace::{Marker, Reference, Treat, Visitor};

/// Packs pages that were marked with holds, and swept. `callbacks` visits the roots that can be rewritten.
pub fn pack(halt: &Halt, condemned: &mut Condemned, callbacks: &dyn Fn(&mut Marker)) {
    halt.with_attachments(|attachments| {
        let Some(attached) = list_attached(attachments, condemned) else { return };
        let plan = Plan::new(condemned);
        if plan.is_empty() {
            return;
        }
        let moved = copy(&plan, condemned);
        halt.tracer.trace(&plan, |marker| {
            callbacks(marker);
            for page in condemned.pages().filter(|page| page.kind() == Kind::Typed) {
                page.blocks(|word| page.marks(word).get())
                    .for_each(|block| marker.add_block(plan.forward(block.address())));
            }
        });
        forward_attachments(&plan, condemned, attachments, &attached);
        for page in condemned.pages().filter(|page| page.has(Note::Moving)) {
            (0..page.words()).for_each(|word| page.free(word).set(page.free(word).get() | plan.movers(page, word)));
        }
        halt.owner.ledger().moved_bytes.fetch_add(moved as u64, Ordering::Relaxed);
    })
}

/// The addresses of the blocks with attachments. The table gets room for all of them to move.
fn list_attached(attachments: &mut Attachments, condemned: &Condemned) -> Option<Vec<usize>> {
    let (scope, mut attached, mut count) = (attachments.scope(condemned), Vec::new(), 0);
    attachments.for_each(scope, |_, _| count += 1);
    attached.try_reserve_exact(count).ok()?;
    attachments.table.try_reserve(count).ok()?;
    attachments.for_each(scope, |block, _| attached.push(block.address()));
    Some(attached)
}

/// Copies the movers into their holes, which become live blocks. Returns the bytes.
fn copy(plan: &Plan, condemned: &Condemned) -> usize {
    let (directory, mut bytes) = (&condemned.heap().directory, 0);
    for page in condemned.pages().filter(|page| page.has(Note::Moving)) {
        for word in (0..page.words()).filter(|&word| plan.movers(page, word) != 0) {
            for (bit, address) in ones(plan.movers(page, word)).zip(plan.destinations(page, word)) {
                let (old, new) = (Block { page, index: word * 64 + bit }, directory.hunk_at(address).expect("a hole"));
                sanitizer::unpoison(new.span());
                // SAFETY: the old block is live and readable, and the new one is a hole of the same size.
                unsafe { memory::copy(old.span(), address) };
                new.set_type(old.type_id());
                new.page.free(new.word()).set(new.page.free(new.word()).get() & !new.bit());
                bytes += old.size();
            }
        }
    }
    bytes
}

fn forward_attachments(plan: &Plan, condemned: &Condemned, attachments: &mut Attachments, attached: &[usize]) {
    for (old, new) in attached.iter().map(|&old| (old, plan.forward(old))).filter(|(old, new)| old != new) {
        let attachment = attachments.table.remove(&old).expect("a listed entry");
        attachments.table.insert(new, attachment);
        condemned.heap().directory.page_at(new).expect("a new block").watch();
    }
    for address in attached.iter().map(|&old| plan.forward(old)) {
        if attachments.get(address).is_some_and(|attachment| attachment.is_weak.get()) {
            attachments.forward_weak(address, |address| plan.forward(address));
        }
    }
    attachments.due.iter_mut().for_each(|address| *address = plan.forward(*address));
}

impl Visitor for Plan<'_> {
    fn treats(&self, reference: Reference) -> Treat {
        if reference == Reference::Exact { Treat::Ask } else { Treat::Skip }
    }

    fn visit(&self, _: &mut Marker, value: usize, _: Reference) -> usize {
        self.forward(value)
    }

    fn visit_weak(&self, value: usize) -> usize {
        self.forward(value)
    }
}
