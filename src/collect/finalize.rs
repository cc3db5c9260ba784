//! Running the finalizers that a collection has made due.
//!
//! They do not nest. But one may leave by `longjmp` or an exception, and so never clears the mark that it is running. So
//! the mark names a frame, and a call that finds the mark checks whether that frame still exists.

use super::attached::finalizers::Finalizer;
use super::heaps::{AnyHeap, Handle};
use super::{listener, sweeper};
use crate::base::address::Address;
use crate::base::relaxed::Relaxed;
use crate::heap::lasting::Marks;
use crate::heap::page::block::Block;
use crate::os::arch;
use crate::os::kernel::probe;
use crate::os::unwind::caller;
use crate::roots::stacks::bounds::Home;
use crate::runtime::stop::context::Context;
use crate::runtime::thread::local;
use crate::trace::block_with_callback;

/// After this many calls that could not tell whether a finalizer is still running, it is taken to have left.
const MOST_DOUBTS: u32 = 16;
/// At the end, finalizers that finalizers set run too, but not for ever.
const LAST_ROUNDS: usize = 64;

/// Runs the finalizers that are due, unless the caller is one. Returns how many ran.
pub fn run_due(handle: Handle) -> usize {
    if !handle.get().is_some_and(|owner| owner.collector().has_due.get()) || listener::is_running() {
        return 0;
    }
    if let Some(frame) = local().finalizer_frame.get().non_null() {
        if is_running(frame) {
            return 0;
        }
        local().finalizer_frame.set(Address::NULL);
    }
    run(handle)
}

/// Runs every finalizer, whether or not its block has died. Returns how many ran.
pub fn run_all(handle: Handle) -> usize {
    let round = |_| {
        let owner = handle.get().filter(|_| !listener::is_running())?;
        let mut attachments = owner.attachments();
        attachments.finalizers.make_all_due();
        owner.collector().has_due.set(true);
        drop(attachments);
        Some(run(handle)).filter(|&count| count > 0)
    };
    // The caller may be a finalizer, whose block would no longer be the one that its private heap names.
    let is_nested = local().finalizer_frame.get().non_null().is_some_and(is_running);
    let running = handle.get().filter(|_| is_nested).and_then(pin_finalizing);
    let count = (0..LAST_ROUNDS).map_while(round).sum();
    if let Some((owner, running)) = handle.get().zip(running) {
        let mut attachments = owner.attachments();
        if owner.heap().directory.block_at(running).is_some_and(|block| attachments.unpin(block).is_ok()) {
            attachments.finalizing = running;
        }
    }
    count
}

fn pin_finalizing(owner: AnyHeap) -> Option<Address> {
    let mut attachments = owner.attachments();
    let block = owner.heap().directory.block_at(attachments.finalizing)?;
    attachments.pin(block).ok().map(|()| block.address())
}

/// Whether the call of [`run`] that has its mark at `frame` has yet to end.
#[cold]
fn is_running(frame: Address) -> bool {
    if probe::try_read::<usize>(frame) != Some(!frame.get()) {
        return false;
    }
    // The mark may have outlasted its frame, in a word that later frames never write.
    let has_returned = |here: &Context| {
        let home = Home::of(here);
        frame < here.stack_pointer && home.plainly_holds(frame) && home.plainly_holds(here.inside_stack())
    };
    match caller::function_holding(frame) {
        Some(function) => function == Address::of(run as *const ()),
        None if Context::with_own(has_returned) => false,
        None => local().finalizer_doubts.fetch_add(1, core::sync::atomic::Ordering::Relaxed) < MOST_DOUBTS,
    }
}

/// Runs the finalizers that are due. Returns how many ran.
#[inline(never)]
fn run(handle: Handle) -> usize {
    let (outer, mut mark, mut count) = (local().finalizer_frame.get(), 0usize, 0);
    let frame = Address::of(&raw mut mark);
    while let Some((address, finalizer)) = handle.get().and_then(next_due) {
        // SAFETY: the word is a local of this call.
        unsafe { frame.as_ptr::<usize>().write_volatile(!frame.get()) };
        local().finalizer_frame.set(frame);
        local().finalizer_doubts.set(0);
        // SAFETY: the program set this function for this block.
        arch::holding(address, || unsafe { (finalizer.function)(address.as_ptr(), finalizer.context.as_ptr()) });
        local().finalizer_frame.set(outer);
        if let Some(owner) = handle.get().filter(|owner| owner.heap().marks() == Marks::Kept) {
            // The finalizer may have moved its block.
            let block = if owner.heap().is_private() { owner.attachments().finalizing } else { address };
            spare_callback(owner, block);
        }
        count += 1;
    }
    count
}

/// Slices call the trace callback of a marked block, reachable or not, and its finalizer may have freed what that reads.
/// The block is marked if it had not died, or if a pause came during the finalizer.
#[inline]
pub fn spare_callback(owner: AnyHeap, finalized: Address) {
    if owner.heap().marks() == Marks::Kept
        && block_with_callback(&owner.heap().directory, finalized).is_some_and(Block::stays_marked)
    {
        sweeper::abandon_marks(owner);
    }
}

/// The block stays in place while its finalizer runs: in the process heap because the thread holds its address, and in a
/// private one because the table names it.
#[inline(always)]
fn next_due(owner: AnyHeap) -> Option<(Address, Finalizer)> {
    let mut attachments = owner.attachments();
    let next = attachments.finalizers.next_due(&owner.heap().directory);
    if next.is_none() {
        owner.collector().has_due.set(false);
    }
    if owner.heap().is_private() {
        attachments.finalizing = next.map_or(Address::NULL, |(address, _)| address);
    }
    core::hint::black_box(next)
}
