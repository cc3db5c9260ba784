//! Checking that the program leaves out no write barrier.
//!
//! With `check_barrier`, each collection ends by noting the references in every block, and the next looks for new
//! ones whose cards are clean. No collection then relies on the barrier.

use super::Barrier;
use crate::base::WORD;
use crate::base::address::{Address, Span};
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::base::text::Escaped;
use crate::collect::progress::cards::Cards;
use crate::heap::Heap;
use crate::heap::page::block::Block;
use crate::heap::page::kind::Kind;
use crate::heap::rest::Tracing;
use crate::os::kernel::probe;
use crate::os::output::fatal;
use crate::roots::{self, Source};
use crate::runtime::lock::Lock;
use crate::runtime::stop::World;
use crate::trace::{Marker, Reference, Tracer, Treat, Visitor, types};

impl Barrier {
    /// Notes every reference after a collection, and marks every block to tell it from those that come later. Short of
    /// memory, the next check is left out.
    pub(in crate::collect) fn begin_check(&self, tracer: &Tracer, tracing: &Tracing) {
        let (Some(cards), span) = (self.cards(), tracer.heap.directory.span()) else { return };
        tracing.mark_all();
        cards.take(span, span, |_| {});
        let mut noted = Some(Vec::new());
        for_each_holder(tracer, |block, values| {
            let values = values.map(|values| [Address::NULL].into_iter().chain(values.iter().copied()));
            let pairs = values.map(|values| values.map(|value| (block.address(), value)));
            noted.take_if(|noted| pairs.and_then(|pairs| fallible::try_extend(noted, pairs)).is_none());
        });
        *self.noted.lock() = noted;
    }

    /// Forgets the blocks in whose places there are new ones, or all if another pause has dropped the marks that tell.
    pub(in crate::collect) fn forget_new_blocks(&self, heap: &Heap) {
        let is_old = |address| heap.directory.block_at(address).is_some_and(|it| it.page.is_traced() && it.survives());
        self.noted.lock().iter_mut().for_each(|noted| noted.retain(|&(block, _)| is_old(block)));
    }

    pub(in crate::collect) fn forget_all(&self) {
        *self.noted.lock() = None;
    }

    /// Ends the program if a block that is still reachable has gained a reference since [`Barrier::begin_check`], and no
    /// card says so.
    pub(in crate::collect) fn end_check(&self, tracer: &Tracer, world: Option<&World>) {
        let Some((cards, noted)) = self.cards().and_then(|cards| Some((cards, self.noted.lock().take()?))) else {
            return;
        };
        // Another thread may have been stopped between a store and its barrier. It then still holds the value.
        let in_flight = Lister::new();
        if let Some(world) = world.filter(|world| world.threads().nth(1).is_some()) {
            tracer.trace(&in_flight, |marker| _ = roots::visit(world, &[Source::Threads], marker, |_| {}));
        }
        let (Some(in_flight), heap) = (in_flight.take(), tracer.heap) else { return };
        for_each_holder(tracer, |block, values| {
            let is_noted = |value| noted.binary_search(&(block.address(), value)).is_ok();
            let is_new = |value: &Address| !is_noted(*value) && in_flight.binary_search(value).is_err();
            let is_block = |value: &Address| heap.directory.block_at(*value).is_some_and(|it| it.page.is_traced());
            let values = values.filter(|_| is_noted(Address::NULL)).unwrap_or_default().iter().copied();
            let mut new = values.filter(is_new).filter(is_block).filter(|&it| !block.span().contains(it)).peekable();
            if new.peek().is_some() {
                first_unreported(tracer, cards, block, new).inspect(|&value| complain(tracer, block, value));
            }
        });
    }
}

/// Calls `each` with the address and the value of every readable word of a block.
fn for_each_word(tracer: &Tracer, block: Block, mut each: impl FnMut(Address, Address)) {
    probe::for_each_readable(block.span(), |part| {
        // SAFETY: the part is readable, and aligned as its block is.
        part.step_by(WORD)
            .for_each(|slot| each(slot, unsafe { slot.read::<Address>() }.masked(tracer.pointer_mask.get())))
    });
}

/// The first of a block's `new` references that a marker would not find by the cards.
fn first_unreported(
    tracer: &Tracer,
    cards: &Cards,
    block: Block,
    mut new: impl Iterator<Item = Address>,
) -> Option<Address> {
    if types::has_callback(block) {
        return new.next().filter(|_| !cards.has_any(block.span()));
    }
    let mut reported = Some(Vec::new());
    for_each_word(tracer, block, |slot, value| {
        reported.take_if(|list| cards.has_any(Span::sized(slot, WORD)) && fallible::try_push(list, value).is_none());
    });
    let mut reported = reported?;
    reported.sort_unstable();
    new.find(|value| reported.binary_search(&value.masked(tracer.pointer_mask.get())).is_err())
}

fn complain(tracer: &Tracer, holder: Block, value: Address) {
    let (name, start) = (Escaped(types::name(holder.type_id())), holder.address());
    let target = tracer.heap.directory.block_at(value).map_or(Span::EMPTY, Block::span);
    for_each_word(tracer, holder, |slot, word| {
        // A callback's references may be NaN boxes, or have tags in their low bits.
        if word == value || (types::has_callback(holder) && target.contains(word.masked((1 << 48) - 1))) {
            let offset = slot - start;
            fatal!(
                "missing write barrier: a pointer to {value} was stored at offset {offset} of the '{name}' block {start}"
            );
        }
    });
    fatal!(
        "missing write barrier: the callback of the '{name}' block {start} visits {value} now, from no plain word of it"
    );
}

/// Calls `each` with every marked block that may hold pointers, and with its references in order unless memory is short.
fn for_each_holder(tracer: &Tracer, mut each: impl FnMut(Block, Option<&[Address]>)) {
    let (lister, pages) = (Lister::new(), tracer.rest().pages());
    tracer.trace(&lister, |marker| {
        marker.work_alone();
        for block in
            pages.filter(|page| page.is_traced() && page.kind() != Kind::Leaf).flat_map(|it| it.marked_blocks())
        {
            marker.add_block(block.address());
            marker.drain();
            each(block, lister.take().as_deref());
        }
    });
}

/// The visitor that lists references, weak ones too.
struct Lister(Lock<Option<Vec<Address>>>);

impl Lister {
    fn new() -> Lister {
        Lister(Lock::new(Some(Vec::new())))
    }

    fn take(&self) -> Option<Vec<Address>> {
        let mut values = self.0.lock().replace(Vec::new())?;
        values.sort_unstable();
        Some(values)
    }
}

impl Visitor for Lister {
    fn treats(&self, _: Reference) -> Treat {
        Treat::Ask
    }

    fn visit(&self, _: &mut Marker, value: Address, _: Reference) -> Address {
        self.visit_weak(value)
    }

    fn visit_weak(&self, value: Address) -> Address {
        self.0.lock().take_if(|values| fallible::try_push(values, value).is_none());
        value
    }
}
