//! The reachable heap by origin and by the root that holds it, each group with a path from that root.
//!
//! The roots take turns, and each gets all that it reaches and no earlier one did, as a [`Tree`]. Only the paths to one
//! block of each group are then followed down from the root, all in one pass.

use std::collections::VecDeque;

use hunkgc_report_format::live::SEPARATE_WORDS;
use hunkgc_report_format::{Amount, Holder, LiveGroup, PATH_STEPS, Root as HoldingRoot, Step};

use super::catalog::{Catalog, Provenance, add};
use super::references::{for_each_root_word, for_each_word, unmarked_at};
use super::root_set::{self, RootSet};
use super::tree::{Node, Tree};
use crate::base::address::Address;
use crate::base::table::{AddressMap, Table, try_entry};
use crate::base::{WORD, fallible};
use crate::collect::attached::Scope;
use crate::collect::heaps::slots;
use crate::collect::pause::Pause;
use crate::heap::page::block::Block;
use crate::heap::page::class::{Class, PAGE};
use crate::heap::process::HEAP;
use crate::roots::{Label, Root};
use crate::trace::{Marker, Thoroughness};

/// Consecutive blocks of one source on a path.
#[derive(Clone, Copy)]
struct Stretch {
    source: Provenance,
    blocks: u64,
    /// Where the first block points to the next of the path.
    offset: Option<u64>,
    /// The stretch before, in [`Paths::complete`], and how many there are.
    before: Option<u32>,
    depth: u8,
    is_shortened: bool,
}

impl Stretch {
    fn at(first: Block) -> Stretch {
        let source = Provenance::of(first).0;
        Stretch { source, blocks: 1, offset: None, before: None, depth: 0, is_shortened: false }
    }
}

/// The blocks of one source and size class, and the position of the last in the tree.
type Sums = Table<(Provenance, usize), (Amount, usize)>;

struct HolderSearch<'a, 'm> {
    tree: &'a Tree,
    marker: &'a mut Marker<'m>,
    catalog: &'a mut Catalog,
    groups: Vec<LiveGroup>,
}

/// No block may be marked yet. Each of the `variables` is one root.
pub fn of(
    pause: &Pause,
    roots: &RootSet,
    variables: &[[usize; 2]],
    tree: &Tree,
    catalog: &mut Catalog,
) -> Option<Vec<LiveGroup>> {
    let mut groups = None;
    let thoroughness = pause.tracer().trace(tree, |marker| {
        marker.work_alone();
        let mut search = HolderSearch { tree, marker, catalog, groups: Vec::new() };
        groups = search.take_turns(pause, roots, variables).map(|()| search.groups);
    });
    // A rescan would find blocks for no root.
    groups.filter(|_| thoroughness == Thoroughness::Once)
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

/// A block has the same one whether its size is known exactly, or rounded up to that of a class or a gap.
fn size_class(amount: Amount) -> usize {
    let size = amount.bytes as usize;
    Class::of(size).map_or_else(|| size.next_multiple_of(PAGE), Class::size)
}

impl HolderSearch<'_, '_> {
    fn take_turns(&mut self, pause: &Pause, roots: &RootSet, variables: &[[usize; 2]]) -> Option<()> {
        let tree = self.tree;
        for &root in &roots.list {
            if root.label == Label::Static {
                self.take_statics(root, variables)?;
            } else {
                for_each_root_word(root, tree.step, |_, value| tree.add(value));
                self.finish(name_of(root))?;
            }
        }
        pause.visit_callbacks(self.marker);
        self.marker.drain();
        self.finish(HoldingRoot::Registered { address: 0 })?;
        root_set::for_each_kept(pause, |block| tree.add(block.address()));
        pause.attachments().for_each_pinned(Scope::Table, |block| tree.add(block.address()));
        self.finish(HoldingRoot::Kept)
    }

    /// Each variable takes a turn, and so does each other word, while there are few.
    fn take_statics(&mut self, root: Root, variables: &[[usize; 2]]) -> Option<()> {
        let (mut turn, mut end, mut separate, mut outcome) = (name_of(root), 0, 0, Some(()));
        for_each_root_word(root, self.tree.step, |at, value| {
            if at.get() >= end && unmarked_at(value).is_some() {
                outcome = outcome.and_then(|()| self.finish(turn));
                turn = HoldingRoot::Static { address: at.into() };
                end = match variables.get(variables.partition_point(|&[_, end]| end <= at.get())) {
                    Some(&[start, end]) if start <= at.get() => end,
                    next if separate >= SEPARATE_WORDS => next.map_or(usize::MAX, |&[start, _]| start),
                    _ => {
                        separate += 1;
                        at.get() + WORD
                    }
                };
            }
            self.tree.add(value);
        });
        outcome.and_then(|()| self.finish(turn))
    }

    /// Gives `root` the blocks that the tree has, and all that they lead to.
    fn finish(&mut self, root: HoldingRoot) -> Option<()> {
        let mut sums = Sums::default();
        let mut nodes = self.tree.grow(self.marker, |position, block| {
            let (source, amount) = Provenance::of(block);
            let (sum, last) = try_entry(&mut sums, (source, size_class(amount)))?.or_default();
            add(sum, amount);
            *last = position;
            Some(())
        })?;
        nodes.mark_paths(sums.values().map(|&(_, last)| last));
        let mut paths = Paths::default();
        nodes.starts().iter().filter(|it| it.is_on_path()).try_for_each(|it| paths.queue(Stretch::at(it.block())))?;
        for (position, (node, children)) in nodes.families().enumerate().filter(|(_, (node, _))| node.is_on_path()) {
            let (block, stretch) = (node.block(), paths.pending.pop_front()?);
            let size_class = size_class(Provenance::of(block).1);
            if let Some(&(amount, _)) = sums.get(&(stretch.source, size_class)).filter(|&&(_, last)| last == position) {
                let (path, shortened) = (paths.steps_to(stretch, self.catalog)?, stretch.is_shortened);
                let holder = Some(Holder { root, size_class: size_class as u64, path, shortened });
                let origin = self.catalog.origin(stretch.source)?;
                fallible::try_push(&mut self.groups, LiveGroup { origin, amount, holder, ..LiveGroup::default() })?;
            }
            paths.go_on(block, stretch, children)?;
        }
        Some(())
    }
}

/// The paths that are being followed down a tree.
#[derive(Default)]
struct Paths {
    /// The last stretch for each node on a path whose parent has been passed, in the tree's order.
    pending: VecDeque<Stretch>,
    complete: Vec<Stretch>,
}

impl Paths {
    fn queue(&mut self, stretch: Stretch) -> Option<()> {
        self.pending.try_reserve(1).ok().map(|()| self.pending.push_back(stretch))
    }

    /// Leads the `stretch` that ends in `block` on to those of its `children` that are on a path.
    fn go_on(&mut self, block: Block, stretch: Stretch, children: &[Node]) -> Option<()> {
        let children = children.iter().filter(|child| child.is_on_path()).map(|child| child.block());
        let links = if stretch.blocks == 1 { links(block, children.clone())? } else { AddressMap::default() };
        for child in children {
            let offset = links.get(&child.address()).copied().unwrap_or(stretch.offset);
            let (stretch, new) = (Stretch { offset, ..stretch }, Stretch::at(child));
            let onward = if new.source == stretch.source {
                Stretch { blocks: stretch.blocks + 1, ..stretch }
            } else if usize::from(stretch.depth) + 1 < PATH_STEPS {
                fallible::try_push(&mut self.complete, stretch)?;
                Stretch { before: Some(self.complete.len() as u32 - 1), depth: stretch.depth + 1, ..new }
            } else {
                Stretch { before: stretch.before, depth: stretch.depth, is_shortened: true, ..new }
            };
            self.queue(onward)?;
        }
        Some(())
    }

    fn steps_to(&self, last: Stretch, catalog: &mut Catalog) -> Option<Vec<Step>> {
        let (mut path, mut next) = (Vec::new(), Some(last));
        path.try_reserve_exact(usize::from(last.depth) + 1).ok()?;
        while let Some(Stretch { source, blocks, offset, before, .. }) = next {
            fallible::try_push(&mut path, Step { origin: catalog.origin(source)?, blocks, offset })?;
            next = before.map(|at| self.complete[at as usize]);
        }
        path.reverse();
        Some(path)
    }
}

/// Where `from` first points into each of the `targets`. Many paths may lead through one large table, which is read once.
fn links(from: Block, targets: impl Iterator<Item = Block>) -> Option<AddressMap<Option<u64>>> {
    let mut links = AddressMap::<Option<u64>>::default();
    for target in targets {
        try_entry(&mut links, target.address())?.or_default();
    }
    if !links.is_empty() {
        for_each_word(from.span(), WORD, |at: Address, value| {
            if let Some(link) = HEAP.directory.block_at(value).and_then(|to| links.get_mut(&to.address())) {
                link.get_or_insert((at - from.address()) as u64);
            }
        });
    }
    Some(links)
}
