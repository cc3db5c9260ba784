//! Leaks in groups: by origin, by the direct leak that holds them, and by the sites that reach them.

use hunkgc_report_format::{Amount, CONTENTS_SIZE, Cycle, LeakGroup, Object, Site, SiteSet, SiteSetId, SiteSets};

use super::CheckOptions;
use super::catalog::{Catalog, Provenance, add, estimate};
use super::graph::{Graph, Node};
use super::references::offset_of_link;
use crate::base::address::Span;
use crate::base::fallible;
use crate::base::table::{AddressHasher, Table, try_entry};
use crate::heap::page::block::Block;
use crate::os::libc::images;
use crate::trace::counted::can_leak;

/// What a component gets from those that refer to it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Lineage {
    held_by: Option<u32>,
    reached_from: Option<SiteSetId>,
}

/// Which blocks of a graph are leaks, and for each its source and the part that the program asked for.
#[derive(Clone, Copy)]
pub struct Suspects<'a> {
    pub can_leak: fn(Block) -> bool,
    pub describe: &'a dyn Fn(Block) -> (Provenance, Span),
}

impl Suspects<'static> {
    /// Manual and counted blocks, by their records.
    pub const RECORDED: Self = Suspects {
        can_leak,
        describe: &|block| {
            let (source, amount) = Provenance::of(block);
            (source, Span::sized(block.address(), amount.bytes as usize))
        },
    };
}

struct Groups<'a> {
    suspects: Suspects<'a>,
    options: CheckOptions,
    catalog: &'a mut Catalog,
    sets: SiteSets<AddressHasher>,
    positions: Table<(Provenance, Lineage), u32>,
    groups: Vec<LeakGroup>,
}

pub fn of(
    graph: &Graph,
    suspects: Suspects,
    options: CheckOptions,
    catalog: &mut Catalog,
) -> Option<(Vec<LeakGroup>, Vec<SiteSet>)> {
    let mut all = Groups {
        suspects,
        options,
        catalog,
        sets: SiteSets::default(),
        positions: Table::default(),
        groups: Vec::new(),
    };
    let mut lineages = fallible::try_collect(core::iter::repeat_n(Lineage::default(), graph.component_count()))?;
    for component in (0..graph.component_count()).rev() {
        let lineage = all.add_component(graph, component, lineages[component])?;
        for target in graph.members(component).flat_map(|node| graph.targets(node)) {
            let next = &mut lineages[target.component as usize];
            next.held_by = next.held_by.or(lineage.held_by);
            all.sets.include(&mut next.reached_from, lineage.reached_from)?;
        }
    }
    Some((all.groups, all.sets.into_vec()))
}

impl Groups<'_> {
    /// Returns what the component passes on.
    fn add_component(&mut self, graph: &Graph, component: usize, mut lineage: Lineage) -> Option<Lineage> {
        let Suspects { can_leak, describe } = self.suspects;
        let leaks = graph.members(component).map(|node| node.block).filter(|&block| can_leak(block));
        // The block from the oldest site is most likely the owner of the others.
        let head = lineage.held_by.is_none().then(|| leaks.clone().min_by_key(|&block| describe(block).0)).flatten();
        let is_head = |block: Block| head.is_some_and(|head| head.address() == block.address());
        for block in leaks.clone() {
            if let (Provenance::Recorded(stack_key), _) = describe(block) {
                let site = self.sets.one(Site { stack: self.catalog.stack(stack_key)?, indirect: !is_head(block) })?;
                self.sets.include(&mut lineage.reached_from, Some(site))?;
            }
        }
        if let Some(head) = head {
            let position = self.add_block(head, lineage)?;
            let group = &mut self.groups[position as usize];
            group.cycle = group.cycle.or_else(|| cycle(graph, component));
            lineage.held_by = Some(position);
        }
        leaks.filter(|&block| !is_head(block)).try_for_each(|block| self.add_block(block, lineage).map(drop))?;
        Some(lineage)
    }

    fn add_block(&mut self, block: Block, lineage: Lineage) -> Option<u32> {
        let (source, data) = (self.suspects.describe)(block);
        let amount = Amount { blocks: 1, bytes: data.len() as u64 };
        let known = self.positions.get(&(source, lineage)).copied();
        let position = known.or_else(|| self.add_group(block, lineage))?;
        let group = &mut self.groups[position as usize];
        add(&mut group.amount, amount);
        group.estimate = group.estimate.plus(estimate(block));
        if self.options.lists_objects {
            fallible::try_push(&mut group.objects, Object { address: data.start.into(), size: amount.bytes })?;
        }
        Some(position)
    }

    /// Starts the group that `block` is the first of, and returns its position.
    #[cold]
    fn add_group(&mut self, block: Block, lineage: Lineage) -> Option<u32> {
        let ((source, data), position) = ((self.suspects.describe)(block), self.groups.len() as u32);
        let shown = if self.options.shows_contents { CONTENTS_SIZE.min(data.len()) } else { 0 };
        let contents = fallible::try_collect(images::bytes_in(Span::sized(data.start, shown)))?;
        let (origin, Lineage { held_by, reached_from }) = (self.catalog.origin(source)?, lineage);
        fallible::try_push(
            &mut self.groups,
            LeakGroup { origin, held_by, reached_from, contents, ..LeakGroup::default() },
        )?;
        Some(*try_entry(&mut self.positions, (source, lineage))?.or_insert(position))
    }
}

fn cycle(graph: &Graph, component: usize) -> Option<Cycle> {
    // With several links inside the cycle, a block has no one offset.
    let link = |node: &Node| {
        let mut inside = graph.targets(node).filter(|target| target.component == node.component);
        inside.next().map(|target| inside.next().is_none().then(|| offset_of_link(node.block, target.block)).flatten())
    };
    let mut offsets = graph.members(component).map(link);
    let offset = offsets.next()??.filter(|&first| offsets.all(|offset| offset == Some(Some(first))));
    Some(Cycle { blocks: graph.members(component).len() as u64, offset })
}
