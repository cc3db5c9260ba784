//! The references of one block or root at a time, for searches that need to know where each came from.
//!
//! The marker does the scanning, so types, callbacks and guard pages are treated as in any trace.

use core::cell::RefCell;

use super::root_set::RootSet;
use crate::base::address::{Address, Span};
use crate::base::relaxed::Relaxed;
use crate::base::{WORD, fallible};
use crate::collect::pause::Pause;
use crate::heap::page::Page;
use crate::heap::page::block::Block;
use crate::heap::page::kind::Kind;
use crate::heap::process::HEAP;
use crate::os::kernel::pagemap::Pagemap;
use crate::os::kernel::{memory, probe};
use crate::roots::{Label, Root};
use crate::runtime::options::POINTER_MASK;
use crate::trace::{Marker, Reference, Thoroughness, Treat, Visitor};

/// The unmarked blocks that the marker has come upon, or nothing once there was no room for one.
struct Found(RefCell<Option<Vec<Block>>>);

// SAFETY: the marker works alone.
unsafe impl Sync for Found {}

impl Found {
    fn note(&self, value: Address) {
        if let Some(block) = unmarked_at(value) {
            self.0.borrow_mut().take_if(|blocks| fallible::try_push(blocks, block).is_none());
        }
    }
}

impl Visitor for Found {
    fn treats(&self, _: Reference) -> Treat {
        Treat::Ask
    }

    fn visit(&self, _: &mut Marker, value: Address, _: Reference) -> Address {
        self.note(value);
        value
    }
}

/// The bits of a word that a leak check takes for an address. Programs keep tags and counters in the top 16, and a word
/// that is wrongly taken for a pointer can only hide a leak.
#[inline]
pub fn pointer_mask() -> usize {
    POINTER_MASK.get() & usize::MAX >> 16
}

#[inline]
pub fn unmarked_at(address: Address) -> Option<Block> {
    HEAP.directory.hunk_at(address).filter(|block| !block.survives())
}

/// Marks a block, and returns whether it was unmarked.
pub fn claim(block: Block) -> bool {
    block.mark().is_some_and(|mark| mark.set(false))
}

/// Calls `each` with the address and the value of the readable words in `span`, `step` bytes apart.
pub fn for_each_word(span: Span, step: usize, mut each: impl FnMut(Address, Address)) {
    let mut scan = |part: Span| {
        for at in Span::new(part.start.align_up(step), part.end.saturating_sub(WORD - 1)).step_by(step) {
            // SAFETY: the word is readable.
            each(at, unsafe { at.as_ptr::<Address>().read_unaligned() }.masked(pointer_mask()));
        }
    };
    let is_small_block = span.len() < memory::LEAST_SYSTEM_PAGE
        && HEAP.directory.hunk_at(span.start).is_some_and(|block| block.span() == span);
    if is_small_block { scan(span) } else { probe::for_each_readable(span, scan) }
}

/// Where `from` first points into `to`.
pub fn offset_of_link(from: Block, to: Block) -> Option<u64> {
    let mut first = None;
    for_each_word(from.span(), WORD, |at, value| first = first.or(to.span().contains(value).then_some(at)));
    first.map(|at| (at - from.address()) as u64)
}

pub struct References<'a, 'm> {
    marker: &'a mut Marker<'m>,
    found: &'a Found,
    /// The distance between words.
    pub step: usize,
}

impl References<'_, '_> {
    pub fn with<T>(pause: &Pause, is_unaligned: bool, work: impl FnOnce(&mut References) -> Option<T>) -> Option<T> {
        let (found, mut outcome) = (Found(RefCell::new(Some(Vec::new()))), None);
        let thoroughness = pause.tracer().trace(&found, |marker| {
            marker.work_alone();
            outcome = work(&mut References { marker, found: &found, step: if is_unaligned { 1 } else { WORD } });
        });
        // A rescan finds dropped work by its marks, which these blocks do not have.
        outcome.filter(|_| thoroughness == Thoroughness::Once)
    }

    /// Calls `each` with the unmarked blocks that `visit` shows to the marker.
    pub fn shown_by(&mut self, visit: impl FnOnce(&mut Marker), each: impl FnMut(Block) -> Option<()>) -> Option<()> {
        visit(self.marker);
        self.marker.drain();
        self.found.0.borrow_mut().as_mut()?.drain(..).try_for_each(each)
    }

    /// Calls `each` with the unmarked blocks that `block` refers to.
    pub fn of(&mut self, block: Block, each: impl FnMut(Block) -> Option<()>) -> Option<()> {
        if self.step == WORD || block.page.kind() != Kind::Manual {
            return self.shown_by(|marker| marker.add_block(block.address()), each);
        }
        for_each_word(block.span(), 1, |_, value| self.found.note(value));
        self.shown_by(|_| {}, each)
    }

    /// Goes over all that is marked again, and marks what words at any alignment reach.
    pub fn mark_unaligned(&mut self, pause: &Pause, roots: &RootSet) -> Option<()> {
        let found = self.found;
        roots.list.iter().for_each(|&root| for_each_root_word(root, 1, |_, value| found.note(value)));
        let mut pending = Vec::new();
        let add =
            |pending: &mut Vec<Block>, block| if claim(block) { fallible::try_push(pending, block) } else { Some(()) };
        self.shown_by(|_| {}, |block| add(&mut pending, block))?;
        for marked in pause.pages().flat_map(Page::marked_blocks) {
            fallible::try_push(&mut pending, marked)?;
            while let Some(block) = pending.pop() {
                self.of(block, |next| add(&mut pending, next))?;
            }
        }
        Some(())
    }
}

/// Like [`for_each_word`], but steps over what a mapping has never touched.
pub fn for_each_root_word(Root { label, span }: Root, step: usize, mut each: impl FnMut(Address, Address)) {
    match label {
        Label::Mapping if span.len() > 1 << 20 => {
            _ = Pagemap::new().for_each_touched(span, |part| for_each_word(part, step, &mut each))
        }
        _ => for_each_word(span, step, each),
    }
}
