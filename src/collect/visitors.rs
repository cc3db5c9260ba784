//! Deciding what lives: the visitors that mark, and that clear weak slots.

use super::attached::weak::Weaks;
use super::attached::{Attachments, Scope};
use crate::base::address::Address;
use crate::base::relaxed::Relaxed;
use crate::heap::page::block::Block;
use crate::heap::page::directory::Directory;
use crate::heap::page::{Note, Page};
use crate::trace::{BLOCKS_VISIT_WEAKLY, Marker, Offsets, Reference, Thoroughness, Tracer, Treat, Visitor};

/// Sees what a [`MarkVisitor`] does.
pub trait Observer: Sync {
    /// A root or a marked block holds this value.
    fn referenced(&self, _value: Address, _reference: Reference) {}
    /// A block has been marked.
    fn marked(&self, _block: Block) {}
}

/// The visitor that marks.
#[derive(Clone, Copy)]
pub struct MarkVisitor<'a> {
    directory: &'a Directory,
    /// Hold what conservative words refer to.
    holds: bool,
    offsets: Option<&'a Offsets>,
    /// Keep the values of weak references as they and their keys are marked.
    ephemerons: Option<&'a Weaks>,
    observer: Option<&'a dyn Observer>,
}

impl<'a> MarkVisitor<'a> {
    pub fn new(tracer: &Tracer<'a>, holds: bool) -> MarkVisitor<'a> {
        MarkVisitor { directory: &tracer.heap.directory, holds, offsets: None, ephemerons: None, observer: None }
    }

    /// Lets a pointer keep its block only at these offsets, if they are given.
    pub fn at_offsets(self, offsets: Option<&'a Offsets>) -> MarkVisitor<'a> {
        MarkVisitor { offsets, ..self }
    }

    pub fn observed_by(self, observer: Option<&'a dyn Observer>) -> MarkVisitor<'a> {
        MarkVisitor { observer, ..self }
    }

    pub fn with_ephemerons(self, attachments: &'a Attachments) -> MarkVisitor<'a> {
        MarkVisitor { ephemerons: Some(&attachments.weaks).filter(|weaks| weaks.may_have_values()), ..self }
    }

    /// Marks the block that holds `address`, with no reference to count or to rewrite.
    #[inline]
    pub fn keep(&self, marker: &mut Marker, address: Address) {
        if let Some(block) = marker.mark(address) {
            self.observer.inspect(|observer| observer.marked(block));
            if self.ephemerons.is_some() && block.page.has_attachments() {
                marker.notice_later(block);
            }
        }
    }

    /// Keeps what is pinned, and the block whose finalizer is running, both in place.
    pub fn keep_pinned(&self, marker: &mut Marker, attachments: &Attachments, scope: Scope) {
        let mut fix = |block: Block| {
            if self.holds {
                block.hold();
            }
            self.keep(marker, block.address());
        };
        attachments.for_each_pinned(scope, &mut fix);
        self.directory.block_at(attachments.finalizing).map(fix);
    }

    /// Keeps the value of each marked weak reference whose key is marked, and so on.
    pub fn keep_weak_values(self, tracer: &Tracer, attachments: &'a Attachments, scope: Scope) -> Thoroughness {
        let (visitor, mut thoroughness) = (self.with_ephemerons(attachments), Thoroughness::Once);
        let seed = |marker: &mut Marker| {
            attachments.weaks.kept_values(self.directory, scope, |value| visitor.keep(marker, value))
        };
        while visitor.ephemerons.is_some() && tracer.trace(&visitor, seed) == Thoroughness::Rescanned {
            thoroughness = Thoroughness::Rescanned;
        }
        thoroughness
    }
}

impl Visitor for MarkVisitor<'_> {
    fn treats(&self, reference: Reference) -> Treat {
        let holds = self.holds && reference == Reference::Conservative;
        if holds || self.ephemerons.is_some() || self.observer.is_some() { Treat::Ask } else { Treat::Mark }
    }

    fn offsets(&self) -> Option<&Offsets> {
        self.offsets
    }

    fn visit(&self, marker: &mut Marker, value: Address, reference: Reference) -> Address {
        if self.holds
            && reference == Reference::Conservative
            && let Some(block) = self.directory.hunk_at(value)
        {
            block.hold();
        }
        self.observer.inspect(|observer| observer.referenced(value, reference));
        self.keep(marker, value);
        value
    }

    fn notice(&self, marker: &mut Marker, block: Block) {
        self.ephemerons.inspect(|it| it.values_kept_by(self.directory, block, |value| self.keep(marker, value)));
    }
}

/// The visitor that only holds the blocks that roots point into, at whatever offset.
pub struct HoldVisitor;

impl Visitor for HoldVisitor {
    fn treats(&self, _: Reference) -> Treat {
        Treat::Ask
    }

    fn visit(&self, marker: &mut Marker, value: Address, _: Reference) -> Address {
        marker.tracer().heap.directory.hunk_at(value).into_iter().for_each(Block::hold);
        value
    }
}

/// The visitor that answers NULL for weak slots whose blocks have died.
struct WeakClearer<'a> {
    tracer: &'a Tracer<'a>,
    has_died: &'a (dyn Fn(Block) -> bool + Sync),
}

impl Visitor for WeakClearer<'_> {
    fn treats(&self, _: Reference) -> Treat {
        Treat::Skip
    }

    fn visit(&self, _: &mut Marker, value: Address, _: Reference) -> Address {
        value
    }

    fn visit_weak(&self, value: Address) -> Address {
        let heap = self.tracer.heap;
        let is_gone =
            heap.directory.block_at(value).map_or_else(|| !value.is_null() && heap.ever_held(value), self.has_died);
        if is_gone { Address::NULL } else { value }
    }
}

/// Calls again the callbacks that made weak visits: of `roots`, and of the marked blocks in `pages`.
pub fn clear_weak_slots(
    tracer: &Tracer,
    pages: impl Iterator<Item = &'static Page>,
    roots: &dyn Fn(&mut Marker),
    has_died: &(dyn Fn(Block) -> bool + Sync),
) {
    let may_have_any = BLOCKS_VISIT_WEAKLY.get();
    let mut pages = pages.take_while(|_| may_have_any).filter(|page| page.has(Note::VisitsWeakly)).peekable();
    if tracer.roots_visit_weakly() || pages.peek().is_some() {
        tracer.trace(&WeakClearer { tracer, has_died }, |marker| {
            if tracer.roots_visit_weakly() {
                roots(marker);
            }
            pages.flat_map(Page::marked_blocks).for_each(|block| marker.add_block(block.address()));
        });
    }
}
