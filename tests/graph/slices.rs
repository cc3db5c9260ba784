//! Collections with a pause target. They may keep garbage, so the heap says what died, and the model only what must not.

use std::ffi::CStr;

use hunkgc::ffi::blocks::{gc_allow, gc_base, gc_inhibit};
use hunkgc::ffi::finalizers::gc_weak_key;
use hunkgc::ffi::heaps::gc_heap_safepoint;
use hunkgc::ffi::runtimes::{gc_heap_account, gc_heap_barrier, gc_heap_set_option};
use hunkgc::ffi::stats::gc_stat_id::{GC_STAT_COLLECTIONS, GC_STAT_YOUNG_COLLECTIONS};

use super::dice::Dice;
use super::layout::{FINALIZED, words};
use super::model::{Ids, Kind, ROOTS, Role};
use super::subject::Subject;

/// How a heap collects when its budget is spent.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// It is never given the chance.
    OnRequest,
    TrackedByKernel,
    WithBarrier,
}

impl Subject {
    pub fn set_mode(&mut self, mode: Mode) {
        let set = |name: &CStr, value: &CStr| {
            // SAFETY: the heap is live, or NULL, and both are strings.
            assert_eq!(unsafe { gc_heap_set_option(self.heap, name.as_ptr(), value.as_ptr()) }, 0)
        };
        if mode != Mode::OnRequest {
            set(c"pause", c"10us");
            set(c"move", c"never");
        }
        if mode == Mode::WithBarrier {
            // SAFETY: the heap is live, or NULL.
            self.cards = unsafe { gc_heap_barrier(self.heap) }.cast();
        }
        self.mode = mode;
    }

    /// Does what `GC_STORE` does after its store.
    pub fn note_store(&self, address: usize) {
        if !self.cards.is_null() {
            // SAFETY: the table has a byte for every such number.
            unsafe { self.cards.add((address >> 9) % (1 << 24)).write(1) }
        }
    }

    /// Spends some of the budget, and follows the collection if that ends one.
    pub fn advance(&mut self, dice: &mut Dice) {
        let before = [GC_STAT_COLLECTIONS, GC_STAT_YOUNG_COLLECTIONS].map(|id| self.stat(id));
        (!self.is_private()).then(|| gc_allow());
        // SAFETY: the heap is live, or NULL.
        unsafe {
            gc_heap_account(self.heap, dice.size(18) as isize);
            gc_heap_safepoint(self.heap);
        }
        (!self.is_private()).then(|| gc_inhibit());
        if self.stat(GC_STAT_COLLECTIONS) > before[0] {
            self.tally.paced += 1;
            self.tally.young += self.stat(GC_STAT_YOUNG_COLLECTIONS) - before[1];
            self.follow_collection();
        }
    }

    fn follow_collection(&mut self) {
        let roots = self.graph.select(|node| node.pins > 0 || matches!(node.kind, Kind::Roots | Kind::Manual));
        let reachable = self.graph.mark(Ids::new(), roots);
        let dead = &self.graph.select(|node| gc_base(node.address as _).is_null()) - &Ids::from([ROOTS]);
        assert!(dead.is_disjoint(&reachable), "a reachable block died");
        for (id, _) in FINALIZED.take() {
            let had_one = std::mem::take(&mut self.graph.nodes.get_mut(&id).unwrap().has_finalizer);
            assert!(had_one && !reachable.contains(&id) && !dead.contains(&id), "block {id} was finalized");
        }
        for (_, node) in self.graph.nodes.extract_if(.., |id, _| dead.contains(id)) {
            assert!(!node.has_finalizer, "a block died without its finalizer");
        }
        for (id, node) in &mut self.graph.nodes {
            let check = |is_cleared: bool, target| {
                assert!(
                    !(if is_cleared { &reachable } else { &dead }).contains(&target),
                    "{id} to {target}: {is_cleared}"
                );
                is_cleared
            };
            let is_cleared = |index, role| role == Role::Weak && words(node.address, node.size)[index] == 0;
            let cleared = node.references().filter(|&(index, role, target)| check(is_cleared(index, role), target));
            Vec::from_iter(cleared).into_iter().for_each(|(index, ..)| _ = node.words.remove(&index));
            node.key.take_if(|key| check(gc_weak_key(node.address as _).is_null(), *key));
            node.value.take_if(|_| node.key.is_none());
            node.value.inspect(|&value| _ = check(false, value));
        }
    }
}
