//! The unreachable blocks as a graph, cut into its strongly connected components.
//!
//! This is Tarjan's algorithm with a stack of its own, so a list of any length takes linear time and no recursion. It
//! starts only from blocks that can leak: collectable garbage is part of the graph only where a leak refers to it.

use core::ops::Range;

use super::references::References;
use crate::base::address::Address;
use crate::base::fallible::try_push;
use crate::base::table::{AddressMap, try_entry};
use crate::collect::pause::Pause;
use crate::heap::page::Page;
use crate::heap::page::block::Block;
use crate::heap::page::kind::Kind;
use crate::trace::counted::can_leak;

/// A position in [`Graph::nodes`], which are in the order of their discovery.
pub type NodeId = u32;
const OPEN: u32 = u32::MAX;

pub struct Node {
    pub block: Block,
    /// Its part of [`Graph::edges`].
    edges: Range<u32>,
    /// A position in [`Graph::components`].
    pub component: u32,
    /// The earliest node, of a component that is still open, that it is known to reach.
    lowest: NodeId,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    edges: Vec<Block>,
    /// Each one's part of `members`. A component comes after all that it refers to.
    components: Vec<Range<u32>>,
    members: Vec<NodeId>,
    /// For each page by its entry's address, each hunk's node plus one.
    ids: AddressMap<Vec<NodeId>>,
}

fn wide(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Graph {
    pub fn of_unmarked(pause: &Pause, references: &mut References) -> Option<Graph> {
        let pages = pause.pages().filter(|page| matches!(page.kind(), Kind::Manual | Kind::Typed));
        Graph::of(pages.flat_map(Page::unmarked_blocks).filter(|&block| can_leak(block)), references)
    }

    /// The unmarked `leaks`, and the unmarked blocks that they reach.
    pub fn of(leaks: impl Iterator<Item = Block>, references: &mut References) -> Option<Graph> {
        let mut graph = Graph::default();
        let (mut path, mut open) = (Vec::new(), Vec::new());
        for block in leaks {
            if graph.id_of(block).is_none() {
                graph.search(block, references, &mut path, &mut open)?;
            }
        }
        Some(graph)
    }

    fn id_of(&self, block: Block) -> Option<NodeId> {
        self.ids.get(&Address::of(block.page))?[block.index()].checked_sub(1)
    }

    /// Adds a node, and returns it with its first edge.
    fn discover(&mut self, block: Block, references: &mut References, open: &mut Vec<NodeId>) -> Option<(NodeId, u32)> {
        let (id, first) = (u32::try_from(self.nodes.len() + 1).ok()? - 1, self.edges.len() as u32);
        let ids = try_entry(&mut self.ids, Address::of(block.page))?.or_default();
        ids.try_reserve(block.page.hunks() - ids.len()).ok()?;
        ids.resize(block.page.hunks(), 0);
        ids[block.index()] = id + 1;
        references.of(block, |target| try_push(&mut self.edges, target))?;
        let edges = first..self.edges.len().try_into().ok()?;
        try_push(&mut self.nodes, Node { block, edges, component: OPEN, lowest: id })?;
        try_push(open, id).map(|()| (id, first))
    }

    fn search(
        &mut self,
        start: Block,
        references: &mut References,
        path: &mut Vec<(NodeId, u32)>,
        open: &mut Vec<NodeId>,
    ) -> Option<()> {
        try_push(path, self.discover(start, references, open)?)?;
        while let Some((id, edge)) = path.last_mut() {
            let node = *id as usize;
            if *edge == self.nodes[node].edges.end {
                path.pop();
                if self.nodes[node].lowest == node as NodeId {
                    self.close(open.drain(open.iter().rposition(|&member| member == node as NodeId)?..))?;
                }
                continue;
            }
            // An edge to a new node is looked at again once that node is done.
            let target = self.edges[*edge as usize];
            let Some(target) = self.id_of(target).map(|id| &self.nodes[id as usize]) else {
                try_push(path, self.discover(target, references, open)?)?;
                continue;
            };
            *edge += 1;
            if target.component == OPEN {
                self.nodes[node].lowest = target.lowest.min(self.nodes[node].lowest);
            }
        }
        Some(())
    }

    fn close(&mut self, members: impl Iterator<Item = NodeId>) -> Option<()> {
        let first = self.members.len() as u32;
        for member in members {
            self.nodes[member as usize].component = self.components.len() as u32;
            try_push(&mut self.members, member)?;
        }
        try_push(&mut self.components, first..self.members.len() as u32)
    }

    pub fn component_count(&self) -> usize {
        self.components.len()
    }

    pub fn members(&self, component: usize) -> impl ExactSizeIterator<Item = &Node> + Clone {
        self.members[wide(&self.components[component])].iter().map(|&id| &self.nodes[id as usize])
    }

    pub fn targets(&self, node: &Node) -> impl Iterator<Item = &Node> {
        self.edges[wide(&node.edges)].iter().filter_map(|&block| self.id_of(block)).map(|id| &self.nodes[id as usize])
    }
}
