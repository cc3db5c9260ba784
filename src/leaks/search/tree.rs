//! The blocks that one root is the first to reach, as a tree of one word for each block.
//!
//! The words are in breadth-first order, so the list is its own queue and paths are short. No word names a parent. The
//! children of a block are adjacent, and families come in the order of their parents, so two flags give the shape.

use core::cell::{Cell, RefCell, RefMut};

use super::references::{claim, for_each_word, unmarked_at};
use crate::base::address::Address;
use crate::base::{WORD, fallible};
use crate::heap::page::block::Block;
use crate::heap::page::kind::Kind;
use crate::heap::process::HEAP;
use crate::trace::{Marker, Reference, Treat, Visitor};

/// A block's address, with flags in the bits that its alignment leaves.
#[derive(Clone, Copy)]
pub struct Node(usize);

const HAS_CHILDREN: usize = 1;
const IS_FIRST_CHILD: usize = 2;
const IS_ON_PATH: usize = 4;

impl Node {
    fn has(self, flag: usize) -> bool {
        self.0 & flag != 0
    }

    pub fn is_on_path(self) -> bool {
        self.has(IS_ON_PATH)
    }

    pub fn block(self) -> Block {
        HEAP.directory.hunk_at(Address::new(self.0)).expect("a node's flags leave it inside its block")
    }
}

/// As a visitor, it marks and adds each new block, and leaves the scanning of it for later.
pub struct Tree {
    nodes: RefCell<Vec<Node>>,
    is_short: Cell<bool>,
    /// The distance between words.
    pub step: usize,
}

// SAFETY: the marker works alone.
unsafe impl Sync for Tree {}

impl Visitor for Tree {
    fn treats(&self, _: Reference) -> Treat {
        Treat::Ask
    }

    fn visit(&self, _: &mut Marker, value: Address, _: Reference) -> Address {
        self.add(value);
        value
    }
}

impl Tree {
    /// The room costs memory only as it is used, and saves a copy when the list grows.
    pub fn with_room(blocks: usize, is_unaligned: bool) -> Option<Tree> {
        let mut nodes = Vec::new();
        nodes.try_reserve_exact(blocks).ok()?;
        Some(Tree { nodes: RefCell::new(nodes), is_short: Cell::new(false), step: if is_unaligned { 1 } else { WORD } })
    }

    /// Adds the block that `value` points into, unless it is marked.
    pub fn add(&self, value: Address) {
        if let Some(block) = unmarked_at(value).filter(|&block| claim(block))
            && fallible::try_push(&mut self.nodes.borrow_mut(), Node(block.address().get())).is_none()
        {
            self.is_short.set(true);
        }
    }

    fn node(&self, position: usize) -> Option<Node> {
        self.nodes.borrow().get(position).copied()
    }

    /// Adds all that the blocks so far lead to, and calls `each` with every block and its position. The `marker` must
    /// have this tree as its visitor.
    pub fn grow(&self, marker: &mut Marker, mut each: impl FnMut(usize, Block) -> Option<()>) -> Option<Grown<'_>> {
        let starts = self.nodes.borrow().len();
        for (position, node) in (0..).map_while(|position| self.node(position)).enumerate() {
            let (block, first_child) = (node.block(), self.nodes.borrow().len());
            each(position, block)?;
            if self.step == WORD || block.page.kind() != Kind::Manual {
                marker.add_block(block.address());
                marker.drain();
            } else {
                for_each_word(block.span(), self.step, |_, value| self.add(value));
            }
            let mut nodes = self.nodes.borrow_mut();
            if let Some(child) = nodes.get_mut(first_child) {
                child.0 |= IS_FIRST_CHILD;
                nodes[position].0 |= HAS_CHILDREN;
            }
        }
        Some(Grown { nodes: self.nodes.borrow_mut(), starts }).filter(|_| !self.is_short.get())
    }
}

/// A complete tree. Dropping it empties the tree for the next root.
pub struct Grown<'a> {
    nodes: RefMut<'a, Vec<Node>>,
    starts: usize,
}

impl Grown<'_> {
    /// The blocks that the root itself points to.
    pub fn starts(&self) -> &[Node] {
        &self.nodes[..self.starts]
    }

    /// Flags the nodes at these positions, and all their ancestors.
    pub fn mark_paths(&mut self, ends: impl Iterator<Item = usize>) {
        let nodes = &mut self.nodes[..];
        ends.for_each(|position| nodes[position].0 |= IS_ON_PATH);
        let mut child = nodes.len();
        for parent in (0..nodes.len()).rev() {
            while nodes[parent].has(HAS_CHILDREN) {
                child -= 1;
                nodes[parent].0 |= nodes[child].0 & IS_ON_PATH;
                if nodes[child].has(IS_FIRST_CHILD) {
                    break;
                }
            }
        }
    }

    /// Every node in order, with its children.
    pub fn families(&self) -> impl Iterator<Item = (Node, &[Node])> {
        let mut families = self.nodes[self.starts..].chunk_by(|_, next| !next.has(IS_FIRST_CHILD));
        let mut children_of = move |node: Node| node.has(HAS_CHILDREN).then(|| families.next()).flatten();
        self.nodes.iter().map(move |&node| (node, children_of(node).unwrap_or_default()))
    }
}

impl Drop for Grown<'_> {
    fn drop(&mut self) {
        self.nodes.clear();
    }
}
