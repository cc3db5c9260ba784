//! Mark bits. They are the heap's own: a block is marked from the collection that it survives until the next one.

use core::ffi::c_int;

use hunkgc::embed::{Address, AnyHeap, Block, HEAP, Relaxed, fallible, holding};

use crate::base::messages::fail;
use crate::base::settings::Variable;
use crate::base::{kinds, lock};
use crate::process::threads::in_heap;
use crate::process::{roots, world};

/// Collections go in slices, or the last one gave up while it was marking. Every block then counts as marked.
pub static ARE_VOID: Variable<bool> = Variable::new(false);

/// Whether a collection relies on the marks while the program runs. Changing one could then free a live block.
fn are_in_use() -> bool {
    let progress = &AnyHeap::Process.collector().progress;
    (progress.is_marking() || progress.awaits_young() || progress.has_work_left.get()) && !HEAP.is_tracing()
}

/// Whether a live block is marked. An uncollectable one always is.
pub fn is_set(block: Block) -> bool {
    ARE_VOID.get()
        || block.type_id() == kinds::ATOMIC_UNCOLLECTABLE
        || block.lasting_mark().is_none_or(|mark| mark.count_if_clear() == 0)
}

pub fn set(block: Block) {
    block.lasting_mark().filter(|_| !are_in_use()).inspect(|mark| _ = mark.set(true));
}

pub fn clear(block: Block) {
    let may_clear = block.type_id() != kinds::ATOMIC_UNCOLLECTABLE && !are_in_use();
    block.lasting_mark().filter(|_| may_clear).inspect(|mark| mark.clear());
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_marked(pointer: Address) -> c_int {
    holding(pointer, || HEAP.directory.block_at(pointer).is_some_and(is_set).into())
}

/// Among the roots, it also keeps what the block refers to. Between collections it keeps nothing, since it takes effect
/// only where the next starts with no marks.
#[unsafe(no_mangle)]
extern "C" fn GC_set_mark_bit(pointer: Address) {
    if roots::with_lent(|marker| marker.mark(pointer)).is_none() {
        holding(pointer, || HEAP.directory.block_at(pointer).map(set));
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_clear_mark_bit(pointer: Address) {
    holding(pointer, || HEAP.directory.block_at(pointer).map(clear));
}

/// Other threads allocate without the lock, so the blocks are listed with the world stopped. It runs again for `each`.
#[unsafe(no_mangle)]
extern "C" fn GC_enumerate_reachable_objects_inner(each: extern "C" fn(Address, usize, Address), data: Address) {
    const NAME: &str = "GC_enumerate_reachable_objects_inner";
    in_heap(|| {
        let held = lock::hold();
        let listed = world::at_rest(&held, NAME, |pause, _| {
            let marked = pause.pages().flat_map(|page| page.live_blocks()).filter(|&block| is_set(block));
            fallible::try_collect(marked.map(Block::address))
        });
        for address in listed.unwrap_or_else(|| fail(format_args!("{NAME} is out of memory"))) {
            let block = HEAP.directory.block_at(address).filter(|&block| block.address() == address && is_set(block));
            block.inspect(|block| each(address, block.size(), data));
        }
    })
}
