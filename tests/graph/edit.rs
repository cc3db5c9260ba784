//! What a program does between collections, done to the heap and to the model alike.

use std::ffi::c_void;
use std::ptr::null_mut;

use hunkgc::embed::{Request, TypeId, allocate_manual};
use hunkgc::ffi::blocks::*;
use hunkgc::ffi::finalizers::{gc_set_finalizer, gc_weak_new};
use hunkgc::ffi::heaps::{gc_heap_alloc, gc_heap_alloc_many};

use super::dice::Dice;
use super::layout::{WORD, finalize, first_word, type_of, words};
use super::model::{Id, Ids, Kind, Node, ROOTS, Role, Word};
use super::subject::Subject;

/// A weak reference's value points this far into its block.
pub const VALUE_OFFSET: usize = 8;
const COLLECTABLE: [Kind; 6] = [Kind::Conservative, Kind::Leaf, Kind::Bitmap, Kind::Bitmap, Kind::Traced, Kind::Traced];

fn errno() -> i32 {
    std::io::Error::last_os_error().raw_os_error().unwrap()
}

fn any_size(dice: &mut Dice) -> usize {
    let size = match dice.below(64) {
        63 => (200 << 10) + dice.size(19),
        54.. => dice.size(17),
        _ => dice.pick(&[16, 32, 48, 96, 640]),
    };
    size.next_multiple_of(WORD).max(2 * WORD)
}

impl Subject {
    fn node(&mut self, id: Id) -> &mut Node {
        self.graph.nodes.get_mut(&id).unwrap()
    }

    fn pointer(&self, id: Id) -> *mut c_void {
        self.graph.nodes[&id].address as _
    }

    /// A block, even one that is garbage, and often a recent one.
    fn any(&self, dice: &mut Dice) -> Option<Id> {
        let back = if dice.one_in(2) { dice.below(self.next_id) } else { dice.below(self.next_id.min(8)) };
        self.graph.nodes.range((self.next_id - back - 1).max(ROOTS + 1)..).next().map(|(&id, _)| id)
    }

    fn any_collectable(&self, dice: &mut Dice) -> Option<Id> {
        self.any(dice).filter(|id| self.graph.nodes[id].kind != Kind::Manual)
    }

    /// The bits that stand for `word` at this index of `node`.
    pub fn bits(&self, node: &Node, index: usize, word: Word) -> usize {
        match word {
            Word::Data(bits) => bits,
            Word::Reference { target, offset } => {
                node.kind.role(index).encode(self.graph.nodes[&target].address + offset, self.context.base)
            }
        }
    }

    fn write(&mut self, id: Id, index: usize, word: Word) {
        let node = &self.graph.nodes[&id];
        words(node.address, node.size)[index] = self.bits(node, index, word);
        self.note_store(node.address + index * WORD);
        self.node(id).words.insert(index, word);
    }

    /// Points some word of `source` into `target`. In a word of data the address must keep nothing, and never change.
    fn link(&mut self, dice: &mut Dice, source: Id, target: Id) {
        let (node, size) = (&self.graph.nodes[&source], self.graph.nodes[&target].size);
        if node.kind != Kind::Weak {
            let (index, inside) = (1 + dice.below(node.asked / WORD - 1), dice.below(size));
            let offset = dice.pick(&[0, 0, inside, size - 1]);
            let decoy = Word::Data(self.pointer(target) as usize);
            let word = if node.kind.role(index) == Role::Data { decoy } else { Word::Reference { target, offset } };
            self.write(source, index, word);
        }
    }

    /// Enters a new block in the model, and usually in the graph.
    fn adopt(&mut self, dice: &mut Dice, kind: Kind, block: *mut c_void, asked: usize) -> Option<Id> {
        if block.is_null() {
            assert!(errno() == libc::ENOMEM && self.limit != 0);
            self.tally.refused += 1;
            return None;
        }
        let (id, size) = (self.next_id, gc_size(block));
        assert!(size >= asked && (block as usize).is_multiple_of(16));
        let parent = self.any(dice).filter(|_| !dice.one_in(16)).unwrap_or(ROOTS);
        self.next_id += 1;
        self.graph.nodes.insert(id, Node::new(kind, block as usize, size, asked, self.depth));
        if kind == Kind::Leaf {
            words(block as usize, size).fill(0);
        }
        if kind != Kind::Weak {
            assert!(words(block as usize, size).iter().all(|&word| word == 0), "a new {kind:?} block is not zero");
            self.write(id, 0, first_word(id, 1));
        }
        self.link(dice, parent, id);
        Some(id)
    }

    pub fn add(&mut self, dice: &mut Dice) {
        let size = any_size(dice);
        if !self.is_private() && dice.one_in(16) {
            let block = allocate_manual(Request::new(TypeId::MANUAL, size)).unwrap().get();
            words(block, gc_size(block as _)).fill(0);
            self.adopt(dice, Kind::Manual, block as _, size);
        } else {
            let kind = dice.pick(&COLLECTABLE);
            // SAFETY: the heap is live, or NULL.
            let block = unsafe { gc_heap_alloc(self.heap, type_of(kind), size) };
            self.adopt(dice, kind, block, size);
        }
    }

    /// Fills pages with blocks of which a few hang from one wide block, so that there is something to pack.
    pub fn add_many(&mut self, dice: &mut Dice) {
        const HUB_SIZE: usize = 16 << 10;
        let (kind, size, hub_kind) = (dice.pick(&COLLECTABLE), any_size(dice), dice.pick(&COLLECTABLE[2..]));
        let (mut blocks, rarity) = (vec![null_mut(); dice.size(11).min((2 << 20) / size)], dice.size(4));
        // SAFETY: the heap is live, or NULL.
        let hub = unsafe { gc_heap_alloc(self.heap, type_of(hub_kind), HUB_SIZE) };
        let Some(hub) = self.adopt(dice, hub_kind, hub, HUB_SIZE) else { return };
        self.link(dice, ROOTS, hub);
        // SAFETY: as above, and the array has this length.
        let made = unsafe { gc_heap_alloc_many(self.heap, type_of(kind), size, blocks.len(), blocks.as_mut_ptr()) };
        assert!(made == blocks.len() || self.limit != 0);
        let dice = &mut Dice::new(dice.below(256) as u64, &[]);
        for &block in &blocks[..made] {
            if let Some(id) = self.adopt(dice, kind, block, size).filter(|_| dice.one_in(rarity)) {
                self.link(dice, hub, id);
            }
        }
    }

    pub fn add_weak(&mut self, dice: &mut Dice) {
        let (Some(key), value) = (self.any_collectable(dice), self.any(dice).filter(|_| !dice.one_in(4))) else {
            return;
        };
        let inside_value = value.map_or(null_mut(), |value| self.pointer(value).wrapping_byte_add(VALUE_OFFSET));
        let block = gc_weak_new(self.pointer(key), inside_value);
        if let Some(id) = self.adopt(dice, Kind::Weak, block.cast(), 0) {
            (self.node(id).key, self.node(id).value) = (Some(key), value);
        }
    }

    pub fn overwrite(&mut self, dice: &mut Dice) {
        if let (Some(source), Some(target)) = (self.any(dice), self.any(dice)) {
            let source = if dice.one_in(8) { ROOTS } else { source };
            self.link(dice, source, target);
        }
    }

    pub fn change_pins(&mut self, dice: &mut Dice) {
        let pinned = Vec::from_iter(self.graph.select(|node| node.pins > 0));
        if dice.below(12) < pinned.len() {
            let id = dice.pick(&pinned);
            assert_eq!(gc_unpin(self.pointer(id)), 0);
            self.node(id).pins -= 1;
        } else if let Some(id) = self.any(dice) {
            assert!(pinned.contains(&id) || (gc_unpin(self.pointer(id)), errno()) == (-1, libc::EINVAL));
            assert_eq!(gc_pin(self.pointer(id)), 0);
            self.node(id).pins += 1;
        }
    }

    pub fn change_finalizer(&mut self, dice: &mut Dice) {
        let (Some(id), sets) = (self.any_collectable(dice), !dice.one_in(4)) else { return };
        // SAFETY: the finalizer takes its argument as a number.
        assert_eq!(unsafe { gc_set_finalizer(self.pointer(id), if sets { Some(finalize) } else { None }, id as _) }, 0);
        self.node(id).has_finalizer = sets;
    }

    /// Replaces each reference for which `change`, given its source and target, has a replacement.
    pub fn rewrite(&mut self, change: impl Fn(&Node, Id) -> Option<Word>) {
        let (mut changes, nodes) = (Vec::new(), &self.graph.nodes);
        for (&id, node) in nodes {
            changes.extend(node.references().filter_map(|(index, _, target)| Some((id, index, change(node, target)?))));
        }
        changes.into_iter().for_each(|(id, index, word)| self.write(id, index, word));
    }

    pub fn free(&mut self, ids: &Ids) {
        self.rewrite(|_, target| ids.contains(&target).then_some(Word::Data(0)));
        for &id in ids {
            // SAFETY: the block is live, and nothing refers to it any more.
            unsafe { gc_free(self.pointer(id)) };
        }
        self.forget(ids);
    }

    /// Takes blocks that have been freed out of the model.
    pub fn forget(&mut self, ids: &Ids) {
        self.graph.clear_weak(|id| ids.contains(&id));
        self.graph.nodes.retain(|id, node| {
            node.value.take_if(|value| ids.contains(value));
            !ids.contains(id)
        });
    }

    pub fn free_any(&mut self, dice: &mut Dice) {
        self.free(&self.any(dice).into_iter().collect());
    }

    pub fn resize(&mut self, dice: &mut Dice) {
        let Some(id) = self.any(dice).filter(|id| self.graph.nodes[id].kind != Kind::Weak) else { return };
        let (old, asked, limit) = (self.pointer(id), any_size(dice), self.limit);
        // SAFETY: the block is live, and every reference to it is rewritten below.
        let (new, node) = (unsafe { gc_realloc(old, asked) }, self.node(id));
        if new.is_null() {
            assert!(asked > node.size, "shrinking failed");
            return assert!(if node.pins > 0 { errno() == libc::EBUSY } else { errno() == libc::ENOMEM && limit != 0 });
        }
        assert!(new == old || node.pins == 0, "a pinned block moved");
        let kept = node.asked.min(asked) / WORD;
        (node.address, node.size, node.asked) = (new as usize, gc_size(new), asked);
        node.words.retain(|&index, _| index < kept);
        if matches!(node.kind, Kind::Leaf | Kind::Manual) {
            words(node.address, node.size)[kept..].fill(0);
        }
        self.rewrite(|_, target| (target == id).then_some(Word::Reference { target, offset: asked - 1 }));
    }
}
