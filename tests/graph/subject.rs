//! A heap under test, with its model.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use hunkgc::ffi::blocks::{gc_allow, gc_inhibit};
use hunkgc::ffi::heaps::*;
use hunkgc::ffi::roots::{gc_add_root_callback, gc_remove_root_callback};
use hunkgc::ffi::stats::{gc_heap_stat, gc_stat_id};

use super::dice::Dice;
use super::layout::{Context, FINALIZED, ROOT_WORDS, WORD, visit_roots};
use super::model::{Graph, Id, Ids, Kind, Node, ROOTS};
use super::slices::Mode;

#[global_allocator]
static METADATA: hunkgc::embed::Metadata = hunkgc::embed::Metadata;

const DEEPEST_ROAD: usize = 7;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Process,
    Private { limit: usize },
}

/// How many blocks each thing has happened to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub died: usize,
    pub moved: usize,
    pub finalized: usize,
    pub leaks: usize,
    /// Not made, because the heap was full.
    pub refused: usize,
    /// Unreachable, but kept by a stale word.
    pub spared: usize,
    /// The collections that the budget asked for, and the young ones among them.
    pub paced: usize,
    pub young: usize,
}

pub struct Subject {
    /// NULL for the process heap, which collects only when told to, so that the model can keep up.
    pub heap: *mut gc_heap,
    pub limit: usize,
    pub context: Box<Context>,
    pub graph: Graph,
    pub depth: usize,
    pub next_id: Id,
    pub tally: Tally,
    pub mode: Mode,
    /// The barrier's table, or null.
    pub cards: *mut u8,
    _roots: Vec<usize>,
}

impl Subject {
    pub fn new(place: Place, tally: Tally) -> Subject {
        let (mut roots, mut graph, size) = (vec![0; ROOT_WORDS], Graph::default(), ROOT_WORDS * WORD);
        let context = Box::new(Context { roots: roots.as_mut_ptr() as usize, ..Context::default() });
        graph.nodes.insert(ROOTS, Node::new(Kind::Roots, context.roots, size, size, 0));
        let mut it = Subject {
            heap: null_mut(),
            limit: 0,
            context,
            graph,
            depth: 0,
            next_id: 1,
            tally,
            mode: Mode::OnRequest,
            cards: null_mut(),
            _roots: roots,
        };
        // SAFETY: the context outlives the heap, and the callback's registration.
        unsafe {
            if let Place::Private { limit } = place {
                (it.heap, it.limit) = (gc_heap_new(limit, Some(visit_roots), it.argument()), limit);
                it.context.base = gc_heap_base(it.heap) as usize;
                assert_ne!(it.context.base, 0);
            } else {
                assert_eq!(gc_add_root_callback(Some(visit_roots), it.argument()), 0);
                gc_inhibit();
            }
        }
        it
    }

    pub fn argument(&mut self) -> *mut c_void {
        (&raw mut *self.context).cast()
    }

    pub fn is_private(&self) -> bool {
        !self.heap.is_null()
    }

    pub fn stat(&self, id: gc_stat_id) -> usize {
        // SAFETY: the heap is live, or NULL.
        unsafe { gc_heap_stat(self.heap, MaybeUninit::new(id)) as usize }
    }

    /// Does one thing, chosen by `dice`.
    pub fn step(&mut self, dice: &mut Dice) {
        let is_paced = self.mode != Mode::OnRequest;
        if is_paced {
            self.advance(dice);
        }
        match dice.below(256) {
            // Each of these would end a collection that is under way.
            243.. if is_paced && !dice.one_in(16) => {}
            0..70 => self.add(dice),
            70..76 => self.add_many(dice),
            76..160 => self.overwrite(dice),
            160..178 => self.add_weak(dice),
            178..190 => self.change_pins(dice),
            190..208 => self.change_finalizer(dice),
            208..222 => self.free_any(dice),
            222..243 => self.resize(dice),
            243..245 => self.collect(false),
            245..248 => self.collect(true),
            248..250 => self.audit(dice.one_in(2)),
            250..253 if self.is_private() && self.depth < DEEPEST_ROAD => {
                // SAFETY: the heap is live.
                assert_eq!(unsafe { gc_heap_enter(self.heap) }, 0);
                self.depth += 1;
            }
            _ if self.depth > 0 => self.leave(!dice.one_in(4)),
            _ => {}
        }
    }

    /// Ends the heap, or empties the process heap.
    pub fn finish(mut self) -> Tally {
        if self.is_private() {
            // SAFETY: the heap is live, and goes with this value.
            unsafe { gc_heap_destroy(self.heap) };
            let finalized: Ids = FINALIZED.take().into_iter().map(|(id, _)| id).collect();
            assert_eq!(finalized, self.graph.select(|node| node.has_finalizer));
        } else {
            self.free(&self.graph.select(|node| node.kind != Kind::Roots));
            self.compare();
            assert_eq!(gc_remove_root_callback(Some(visit_roots), self.argument()), 0);
            gc_allow();
        }
        self.tally
    }
}
