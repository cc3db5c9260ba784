//! Disclaim procedures, which hear of each dead block of a kind, and may keep it.
//!
//! A procedure may lock, or call `free`, so it cannot run with the world stopped. Its blocks therefore survive the sweep,
//! with all that they refer to, and are freed just after it, before the allocation lock is given up.

use core::ffi::c_int;

use hunkgc::embed::{Address, Block, Cycle, HEAP, Kind, fallible};

use super::{free, marks};
use crate::base::kinds::{self, MOST_TYPES};
use crate::base::lock::{self, Held};
use crate::base::settings::{GC_find_leak, Variable};
use crate::process::startup;

pub type Procedure = extern "C" fn(Address) -> c_int;

/// For each type: its procedure, and whether its blocks keep others from being disclaimed before them.
static BY_TYPE: [(Variable<Option<Procedure>>, Variable<bool>); MOST_TYPES] =
    [const { (Variable::new(None), Variable::new(false)) }; _];
/// A bit for each kind of page that may hold such blocks.
static PAGE_KINDS: Variable<u8> = Variable::new(0);

fn entry(block: Block) -> &'static (Variable<Option<Procedure>>, Variable<bool>) {
    &BY_TYPE[usize::from(block.type_id().0)]
}

fn bit_of(kind: Kind) -> u8 {
    1 << kind as u8
}

pub fn is_used() -> bool {
    PAGE_KINDS.get() != 0
}

/// The unmarked blocks that have a procedure.
fn dying(cycle: &Cycle) -> impl Iterator<Item = Block> {
    let pages = cycle.condemned.pages().filter(|page| PAGE_KINDS.get() & bit_of(page.kind()) != 0);
    pages.flat_map(|page| page.unmarked_blocks()).filter(|&block| entry(block).0.get().is_some())
}

/// Marks what the dying blocks refer to, where the client has asked for that.
pub fn keep_referents(cycle: &Cycle) {
    if is_used() {
        let ordered = dying(cycle).filter(|&block| entry(block).1.get());
        cycle.keep(|marker| ordered.for_each(|block| marker.add_block(block.address())));
    }
}

/// The dead blocks that wait for their procedures.
#[derive(Default)]
pub struct Pending(Vec<Address>);

impl Pending {
    /// Lists and keeps them. One that finds no room waits for the next collection.
    pub fn revive(cycle: &Cycle) -> Pending {
        let mut blocks = Vec::new();
        if is_used() {
            let _ = dying(cycle).try_for_each(|block| fallible::try_push(&mut blocks, block.address()));
            cycle.keep(|marker| {
                for block in dying(cycle) {
                    if entry(block).1.get() {
                        // What it refers to is marked already.
                        marks::set(block);
                    } else {
                        marker.mark(block.address());
                    }
                }
            });
        }
        Pending(blocks)
    }

    fn blocks(&self) -> impl Iterator<Item = Block> {
        self.0.iter().filter_map(|&address| HEAP.directory.block_at(address))
    }

    /// Makes them look as dead as they are, once the sweep is over.
    pub fn unmark(&self, _: &Held) {
        self.blocks().for_each(marks::clear);
    }

    /// Runs the procedures, and then frees the blocks that they have not kept. Returns their bytes.
    #[inline(never)]
    pub fn disclaim(self, _: &Held) -> usize {
        let unmarked = || self.blocks().filter(|&block| !marks::is_set(block));
        let is_kept = |&block: &Block| entry(block).0.get().is_some_and(|procedure| procedure(block.address()) != 0);
        unmarked().filter(is_kept).for_each(marks::set);
        unmarked().fold(0, |bytes, block| {
            let size = block.size();
            free::release(block);
            bytes + size
        })
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_register_disclaim_proc(kind: c_int, procedure: Option<Procedure>, marks_from_all: c_int) {
    startup::GC_init();
    let (type_id, _held) = (kinds::type_of(kind), lock::hold());
    if GC_find_leak.get() == 0 {
        BY_TYPE[usize::from(type_id.0)].0.set(procedure);
        BY_TYPE[usize::from(type_id.0)].1.set(marks_from_all != 0);
        PAGE_KINDS.set(PAGE_KINDS.get() | bit_of(type_id.kind()));
    }
}
