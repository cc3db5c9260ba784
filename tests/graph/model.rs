//! What a heap should hold, and what a collection should do to it. Nothing here calls the library.

use std::collections::{BTreeMap, BTreeSet};

pub type Id = usize;
pub type Ids = BTreeSet<Id>;
/// The table of roots is a node too, outside the heap.
pub const ROOTS: Id = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Roots,
    Manual,
    Conservative,
    Leaf,
    /// Typed by a bitmap, and counted.
    Bitmap,
    /// Typed by a callback.
    Traced,
    Weak,
}

/// What a word of a block is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Data,
    Conservative,
    Plain,
    Boxed,
    Offset,
    Weak,
}

impl Kind {
    pub fn role(self, word: usize) -> Role {
        match self {
            _ if word == 0 => Role::Data,
            Kind::Manual | Kind::Conservative => Role::Conservative,
            Kind::Bitmap if word % 2 == 1 || word >= 63 => Role::Plain,
            Kind::Traced => [Role::Data, Role::Boxed, Role::Offset, Role::Weak][word % 4],
            Kind::Roots => [Role::Conservative, Role::Plain, Role::Boxed, Role::Offset, Role::Weak][word % 5],
            _ => Role::Data,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Word {
    Data(usize),
    Reference { target: Id, offset: usize },
}

#[derive(Debug)]
pub struct Node {
    pub kind: Kind,
    pub address: usize,
    /// The usable size, and how much of it was asked for.
    pub size: usize,
    pub asked: usize,
    pub road: usize,
    /// Every other word is zero.
    pub words: BTreeMap<usize, Word>,
    pub pins: usize,
    pub has_finalizer: bool,
    pub key: Option<Id>,
    pub value: Option<Id>,
}

impl Node {
    pub fn new(kind: Kind, address: usize, size: usize, asked: usize, road: usize) -> Node {
        let words = BTreeMap::new();
        Node { kind, address, size, asked, road, words, pins: 0, has_finalizer: false, key: None, value: None }
    }

    /// Each reference's word, role and target.
    pub fn references(&self) -> impl Iterator<Item = (usize, Role, Id)> {
        self.words.iter().filter_map(|(&index, word)| match *word {
            Word::Reference { target, .. } => Some((index, self.kind.role(index), target)),
            Word::Data(_) => None,
        })
    }

    pub fn strong_targets(&self) -> impl Iterator<Item = Id> {
        self.references().filter(|&(_, role, _)| role != Role::Weak).map(|(.., target)| target)
    }
}

#[derive(Default)]
pub struct Graph {
    pub nodes: BTreeMap<Id, Node>,
}

impl Graph {
    pub fn select(&self, wanted: impl Fn(&Node) -> bool) -> Ids {
        self.nodes.iter().filter(|(_, node)| wanted(node)).map(|(&id, _)| id).collect()
    }

    /// Adds `starts` to `marked`, with all that they reach past what is marked already, ephemerons included.
    pub fn mark(&self, mut marked: Ids, starts: impl IntoIterator<Item = Id>) -> Ids {
        let (mut pending, weaks) = (Vec::from_iter(starts), self.select(|node| node.value.is_some()));
        loop {
            while let Some(id) = pending.pop() {
                if marked.insert(id) {
                    pending.extend(self.nodes[&id].strong_targets());
                }
            }
            let kept = weaks.intersection(&marked).map(|weak| &self.nodes[weak]);
            let values = kept.filter(|weak| weak.key.is_some_and(|key| marked.contains(&key))).flat_map(|it| it.value);
            pending.extend(values.filter(|value| !marked.contains(value)));
            if pending.is_empty() {
                return marked;
            }
        }
    }

    /// What the conservative words of `sources` refer to, and what is pinned.
    pub fn held(&self, sources: &Ids) -> Ids {
        let references = sources.iter().flat_map(|id| self.nodes[id].references());
        let conservative = references.filter(|&(_, role, _)| role == Role::Conservative).map(|(.., target)| target);
        conservative.chain(self.select(|node| node.pins > 0)).collect()
    }

    /// Clears the weak slots and weak references that lead to what `is_dead`.
    pub fn clear_weak(&mut self, is_dead: impl Fn(Id) -> bool) {
        for node in self.nodes.values_mut() {
            node.words.retain(|&index, word| match *word {
                Word::Reference { target, .. } => node.kind.role(index) != Role::Weak || !is_dead(target),
                Word::Data(_) => true,
            });
            node.key.take_if(|key| is_dead(*key));
            node.value.take_if(|_| node.key.is_none());
        }
    }

    /// Removes all but `marked` and what finalizers need. Returns the nodes whose finalizers run, and the dead.
    pub fn sweep(&mut self, marked: Ids) -> (Ids, Vec<Node>) {
        self.clear_weak(|id| !marked.contains(&id));
        let dying = &self.select(|node| node.has_finalizer) - &marked;
        dying.iter().for_each(|id| self.nodes.get_mut(id).unwrap().has_finalizer = false);
        let kept = self.mark(marked, dying.clone());
        (dying, self.nodes.extract_if(.., |id, _| !kept.contains(id)).map(|(_, node)| node).collect())
    }
}
