//! Leak finding. The client means to free every block, so what a collection finds dead is reported before it is freed.
//!
//! Every allocation then takes the slow path, which notes its stack here. The page of such a block is flagged, which
//! makes `GC_free` look here.

use hunkgc::embed::garbage::{self, Callers, Origins};
use hunkgc::embed::{
    Address, AddressMap, Block, Cycle, Errno, Fork, GarbageCheck, HEAP, Lock, Span, Text, TypeId, address_map,
};

use super::guards::{self, Guarded};
use crate::base::messages::fail;
use crate::base::pointers::is_dead;
use crate::base::settings::{GC_find_leak, Variable};
use crate::base::{kinds, tables};

/// The stack of each block, and the size that was asked for.
static NOTED: Lock<AddressMap<(Callers, usize)>> = Lock::new(address_map());
static HAS_NOTED: Variable<bool> = Variable::new(false);
/// `GC_ABORT_ON_LEAK` is set.
pub static ABORTS: Variable<bool> = Variable::new(false);
static HAS_REPORTED: Variable<bool> = Variable::new(false);

#[inline(always)]
pub fn are_sought() -> bool {
    GC_find_leak.get() != 0
}

/// Notes that the client has just asked for this block, of `size` bytes. Short of memory a report names only its size.
#[inline(always)]
pub fn note(address: Address, size: usize) {
    #[cold]
    fn note(block: Block, size: usize) {
        let (errno, callers) = (Errno::current(), garbage::callers());
        HAS_NOTED.set(true);
        block.page.note_attachment();
        let mut noted = NOTED.lock();
        let _ = noted.try_reserve(1).map(|()| noted.insert(block.address(), (callers, size)));
        errno.set();
    }
    if are_sought() {
        HEAP.directory.block_at(address).inspect(|&block| note(block, size));
    }
}

/// Forgets a block that is being freed.
#[inline]
pub fn forget(block: Address) {
    if HAS_NOTED.get() {
        NOTED.lock().remove(&block);
    }
}

struct Noted;

impl Origins for Noted {
    fn callers(&self, block: Block) -> Callers {
        NOTED.lock().get(&block.address()).map_or_else(Callers::default, |&(callers, _)| callers)
    }

    fn data(&self, block: Block) -> Span {
        let asked = NOTED.lock().get(&block.address()).filter(|_| Guarded::of(block).is_none()).copied();
        asked.map_or_else(|| guards::data_of(block), |(_, size)| Span::sized(block.address(), size.min(block.size())))
    }

    fn allocator(&self, block: Block) -> Text<256> {
        let name = match block.type_id() {
            TypeId::CONSERVATIVE => "malloc",
            TypeId::LEAF => "malloc_atomic",
            kinds::DESCRIBED => "malloc_explicitly_typed",
            kinds::DESCRIBED_ARRAY => "calloc_explicitly_typed",
            _ => "generic_malloc",
        };
        match Guarded::of(block) {
            Some(guarded) => Text::of(format_args!("GC_debug_{name} ({})", guarded.site())),
            None => Text::of(format_args!("GC_{name}")),
        }
    }

    fn type_name(&self, block: Block) -> Text<64> {
        kinds::describe(block, self.data(block).start)
    }
}

/// Gives the unmarked blocks to the `check`, if there is one, and forgets them.
pub fn examine(cycle: &Cycle, check: Option<&mut GarbageCheck>) {
    check.into_iter().for_each(|check| check.examine(cycle, &Noted));
    let mut noted = NOTED.lock();
    noted.retain(|&block, _| !is_dead(block));
    tables::fit(&mut noted);
}

/// Reports what a check has found. The world must be running.
pub fn report(check: GarbageCheck) {
    if check.report() > 0 {
        HAS_REPORTED.set(true);
        if ABORTS.get() {
            fail(format_args!("blocks have leaked, and GC_ABORT_ON_LEAK is set"));
        }
    }
}

pub fn were_reported() -> bool {
    HAS_REPORTED.get()
}

pub fn at_fork(step: Fork) {
    NOTED.at_fork(step);
}
