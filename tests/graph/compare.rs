//! Collecting, packing and leaving: the model says what lives, the heap says where, and then they must agree.

use std::collections::BTreeMap;

use hunkgc::ffi::blocks::{gc_allow, gc_base, gc_inhibit, gc_size};
use hunkgc::ffi::finalizers::{gc_weak_key, gc_weak_value};
use hunkgc::ffi::heaps::{gc_heap_collect, gc_heap_leave, gc_heap_pack};
use hunkgc::ffi::stats::{gc_heap_verify, gc_stat_id};

use super::edit::VALUE_OFFSET;
use super::layout::{FINALIZED, visit_roots, words};
use super::model::{Id, Ids, Kind, Node, ROOTS, Role, Word};
use super::subject::Subject;

impl Subject {
    pub fn collect(&mut self, packs: bool) {
        let roots = self.graph.select(|node| node.pins > 0 || matches!(node.kind, Kind::Roots | Kind::Manual));
        let mut marked = self.graph.mark(Ids::new(), roots.clone());
        if !self.is_private() {
            self.context.watched = self.graph.nodes.iter().skip(1).map(|(&id, node)| (id, node.address)).collect();
            gc_allow();
        }
        // SAFETY: the heap is live, or NULL.
        let bytes = unsafe { if packs { gc_heap_pack(self.heap) } else { gc_heap_collect(self.heap) } };
        let mut kept = std::mem::take(&mut self.context.watched);
        if !self.is_private() {
            gc_inhibit();
            kept.retain(|&(_, address)| address != 0);
            let reachable = marked.len();
            marked = self.graph.mark(marked, kept.iter().map(|&(id, _)| id));
            assert_eq!(kept.len(), marked.len() - 1, "a reachable block died");
            self.tally.spared += marked.len() - reachable;
        }
        let dead = self.settle(marked, if packs { roots } else { self.graph.select(|_| true) }, kept);
        if !packs {
            assert_eq!(bytes, dead.iter().map(|node| node.size).sum::<usize>());
            assert!(dead.iter().all(|node| gc_base(node.address as _).is_null()));
        }
    }

    pub fn leave(&mut self, keeps_roots: bool) {
        let depth = self.depth;
        let unpinned = self.graph.select(|node| node.road == depth && node.pins == 0);
        let is_unvisited = |node: &Node| node.road < depth && !(keeps_roots && node.kind == Kind::Roots);
        self.rewrite(|source, target| (is_unvisited(source) && unpinned.contains(&target)).then_some(Word::Data(0)));
        let fixed = &self.graph.select(|_| true) - &unpinned;
        let mut marked = self.graph.mark(self.graph.select(is_unvisited), fixed.clone());
        marked.insert(ROOTS);
        // SAFETY: the heap is live, and the callback gets its context.
        let status =
            unsafe { gc_heap_leave(self.heap, if keeps_roots { Some(visit_roots) } else { None }, self.argument()) };
        assert_eq!(status, 0);
        self.depth -= 1;
        self.graph.nodes.values_mut().for_each(|node| node.road = node.road.min(depth - 1));
        self.settle(marked, fixed, Vec::new());
    }

    /// Follows a collection that kept `marked`, left `fixed` in place, and has shown some addresses. Returns the dead.
    fn settle(&mut self, marked: Ids, fixed: Ids, mut shown: Vec<(Id, usize)>) -> Vec<Node> {
        let (dying, dead) = self.graph.sweep(marked);
        let mut finalized = FINALIZED.take();
        finalized.sort_unstable();
        assert_eq!(Vec::from_iter(finalized.iter().map(|&(id, _)| id)), Vec::from_iter(dying), "finalizers");
        self.tally.finalized += finalized.len();
        self.tally.died += dead.len();

        let survivors = self.graph.select(|_| true);
        let held = &self.graph.held(&survivors) | &(&fixed & &survivors);
        shown.extend(finalized.into_iter().chain(held.iter().map(|&id| (id, self.graph.nodes[&id].address))));
        let addresses = self.locate(shown);
        for (id, node) in &mut self.graph.nodes {
            self.tally.moved += usize::from(std::mem::replace(&mut node.address, addresses[id]) != addresses[id]);
        }
        self.compare();
        dead
    }

    /// Finds every block from those that are `known`, by reading the heap. Every way to a block must give one address.
    fn locate(&self, mut known: Vec<(Id, usize)>) -> BTreeMap<Id, usize> {
        let mut addresses = BTreeMap::new();
        while let Some((id, address)) = known.pop() {
            let node = &self.graph.nodes[&id];
            if let Some(earlier) = addresses.insert(id, address) {
                assert_eq!(earlier, address, "block {id} is in two places: {node:x?}");
                continue;
            }
            assert!(id == ROOTS || gc_size(address as _) == node.size, "block {id} is not at {address:#x}: {node:x?}");
            for (&index, word) in &node.words {
                if let (Word::Reference { target, offset }, role) = (*word, node.kind.role(index))
                    && role != Role::Weak
                {
                    let inside = role.decode(words(address, node.size)[index], self.context.base);
                    known.push((target, inside.wrapping_sub(offset)));
                }
            }
            let value = || (gc_weak_value(address as _) as usize).wrapping_sub(VALUE_OFFSET);
            known.extend(node.value.map(|id| (id, value())));
        }
        addresses
    }

    /// Compares every word of every block, and requires that there is no other block.
    pub fn compare(&self) {
        // SAFETY: the heap is live, or NULL.
        assert_eq!(unsafe { gc_heap_verify(self.heap) }, 0);
        let (nodes, mut expected) = (&self.graph.nodes, Vec::new());
        for (id, node) in nodes {
            assert!(*id == ROOTS || gc_size(node.address as _) == node.size, "block {id} is gone: {node:x?}");
            if node.kind == Kind::Weak {
                let key = node.key.map_or(0, |key| nodes[&key].address);
                let value = node.value.map_or(0, |value| nodes[&value].address + VALUE_OFFSET);
                let found = [gc_weak_key(node.address as _), gc_weak_value(node.address as _)];
                assert_eq!(found.map(|pointer| pointer as usize), [key, value], "weak reference {id}: {node:x?}");
                continue;
            }
            let found = words(node.address, node.size);
            expected.clear();
            expected.resize(found.len(), 0);
            node.words.iter().for_each(|(&index, &word)| expected[index] = self.bits(node, index, word));
            if *found != *expected {
                let index = found.iter().zip(&expected).position(|(found, expected)| found != expected).unwrap();
                panic!("word {index} of block {id} is {:#x}, not {:#x}: {node:x?}", found[index], expected[index]);
            }
        }
        let live: usize = nodes.values().skip(1).map(|node| node.size).sum();
        assert_eq!(self.stat(gc_stat_id::GC_STAT_LIVE_BYTES), live, "live bytes");
        assert!(self.limit == 0 || self.stat(gc_stat_id::GC_STAT_COMMITTED_BYTES) <= self.limit);
    }
}
