//! The reachable heap by origin and by the root that holds it, each group with a path from that root.
//!
//! The roots take turns, and each gets all that it reaches and no earlier one did. The search is breadth first, so paths
//! are short. Each block carries its path as the steps that are complete and the one that it is part of.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use hunkgc_report_format::{Amount, Holder, LiveGroup, PATH_STEPS, Root as HoldingRoot, Step};

use super::catalog::{Catalog, Provenance, add};
use super::references::{References, claim, for_each_root_word, for_each_word, unmarked_at};
use super::root_set::{self, RootSet};
use crate::base::table::{AddressMap, Table, try_entry};
use crate::base::{WORD, fallible};
use crate::collect::attached::Scope;
use crate::collect::heaps::slots;
use crate::collect::pause::Pause;
use crate::heap::page::block::Block;
use crate::heap::process::HEAP;
use crate::roots::{Label, Root};

/// Consecutive blocks of one source on a path.
#[derive(Clone, Copy)]
struct Stretch {
    first: Block,
    /// The block after the first, on the path.
    second: Option<Block>,
    blocks: u64,
    /// The stretch before, in [`HolderSearch::complete`], and how many there are.
    before: Option<u32>,
    depth: u8,
    is_shortened: bool,
}

impl Stretch {
    fn at(first: Block) -> Stretch {
        Stretch { first, second: None, blocks: 1, before: None, depth: 0, is_shortened: false }
    }
}

struct HolderSearch<'a, 'r, 'm> {
    references: &'a mut References<'r, 'm>,
    catalog: &'a mut Catalog,
    queue: VecDeque<(Block, Stretch)>,
    complete: Vec<Stretch>,
    groups: Vec<LiveGroup>,
    /// For blocks on paths, where each first points into another. Many paths may lead through one large table.
    links: AddressMap<AddressMap<u64>>,
}

/// No block may be marked yet.
pub fn of(
    pause: &Pause,
    roots: &RootSet,
    references: &mut References,
    catalog: &mut Catalog,
) -> Option<Vec<LiveGroup>> {
    let step = references.step;
    let (queue, complete, groups, links) = Default::default();
    let mut search = HolderSearch { references, catalog, queue, complete, groups, links };
    let mut outcome = Some(());
    for &root in &roots.list {
        // Only a word of static data has a name of its own.
        let is_static = root.label == Label::Static;
        for_each_root_word(root, step, |at, value| {
            if let Some(block) = unmarked_at(value) {
                outcome = outcome.and_then(|()| start(&mut search.queue, block));
                outcome = outcome.and_then(|()| {
                    if is_static { search.finish(HoldingRoot::Static { address: at.into() }) } else { Some(()) }
                });
            }
        });
        outcome.and_then(|()| search.finish(name_of(root)))?;
    }
    search.references.shown_by(|marker| pause.visit_callbacks(marker), |block| start(&mut search.queue, block))?;
    search.finish(HoldingRoot::Registered { address: 0 })?;
    let mut keep = |block| outcome = outcome.and_then(|()| start(&mut search.queue, block));
    root_set::for_each_kept(pause, &mut keep);
    pause.attachments().for_each(Scope::Table(&HEAP.directory), |block, it| _ = it.is_pinned().then(|| keep(block)));
    outcome.and_then(|()| search.finish(HoldingRoot::Kept)).map(|()| search.groups)
}

/// What a report calls a root. All blocks of a private heap go by the heap's address.
fn name_of(Root { label, span }: Root) -> HoldingRoot {
    let address = slots::around(span.start).map_or(span, |private| private.heap.directory.span());
    let address = if address.contains(span.start) { address.start } else { span.start }.into();
    match label {
        Label::Static => HoldingRoot::Static { address },
        Label::Registered => HoldingRoot::Registered { address: span.start.into() },
        Label::ThreadLocal(thread) => HoldingRoot::ThreadLocal { tid: thread.0 },
        Label::Stack(thread) => HoldingRoot::Stack { tid: thread.0 },
        Label::Libc | Label::Mapping => HoldingRoot::Mapping { address },
        Label::Kernel => HoldingRoot::Kernel,
    }
}

fn start(queue: &mut VecDeque<(Block, Stretch)>, block: Block) -> Option<()> {
    queue.try_reserve(1).ok().map(|()| _ = claim(block).then(|| queue.push_back((block, Stretch::at(block)))))
}

impl HolderSearch<'_, '_, '_> {
    /// Gives `root` all that the queue leads to.
    fn finish(&mut self, root: HoldingRoot) -> Option<()> {
        let mut sums = Table::<Provenance, (Amount, Stretch)>::default();
        while let Some((block, stretch)) = self.queue.pop_front() {
            let (source, amount) = Provenance::of(block);
            let (sum, last) = try_entry(&mut sums, source)?.or_insert((Amount::default(), stretch));
            add(sum, amount);
            *last = stretch;
            self.references.of(block, |next| {
                if !claim(next) {
                    return Some(());
                }
                let stretch = Stretch { second: stretch.second.or(Some(next)), ..stretch };
                let onward = if Provenance::of(next).0 == source {
                    Stretch { blocks: stretch.blocks + 1, ..stretch }
                } else if usize::from(stretch.depth) + 1 < PATH_STEPS {
                    fallible::try_push(&mut self.complete, stretch)?;
                    Stretch {
                        before: Some(self.complete.len() as u32 - 1),
                        depth: stretch.depth + 1,
                        ..Stretch::at(next)
                    }
                } else {
                    Stretch { before: stretch.before, depth: stretch.depth, is_shortened: true, ..Stretch::at(next) }
                };
                self.queue.try_reserve(1).ok().map(|()| self.queue.push_back((next, onward)))
            })?;
        }
        for (source, (amount, last)) in sums {
            let holder = Some(Holder { root, path: self.path_to(last)?, shortened: last.is_shortened });
            fallible::try_push(&mut self.groups, LiveGroup { origin: self.catalog.origin(source)?, amount, holder })?;
        }
        self.complete.clear();
        Some(())
    }

    fn path_to(&mut self, last: Stretch) -> Option<Vec<Step>> {
        let (mut path, mut next) = (Vec::new(), Some(last));
        while let Some(Stretch { first, second, blocks, before, .. }) = next {
            let offset =
                if let Some(second) = second { self.links_of(first)?.get(&second.address()).copied() } else { None };
            fallible::try_push(
                &mut path,
                Step { origin: self.catalog.origin(Provenance::of(first).0)?, blocks, offset },
            )?;
            next = before.map(|at| self.complete[at as usize]);
        }
        path.reverse();
        Some(path)
    }

    fn links_of(&mut self, from: Block) -> Option<&AddressMap<u64>> {
        Some(match try_entry(&mut self.links, from.address())? {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let (mut links, mut has_room) = (AddressMap::default(), true);
                for_each_word(from.span(), WORD, |at, value| {
                    let Some(to) = HEAP.directory.block_at(value) else { return };
                    let offset = (at - from.address()) as u64;
                    has_room =
                        has_room && try_entry(&mut links, to.address()).map(|link| link.or_insert(offset)).is_some();
                });
                place.insert(has_room.then_some(links)?)
            }
        })
    }
}
