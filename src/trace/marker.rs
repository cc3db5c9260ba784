//! One marker's loop.
//!
//! Items leave the private stack in groups, and each group is prefetched while [`scan`](super::scan) reads the one
//! before. The words that point into the heap gather in a batch for [`mark`](super::mark), which pushes the blocks that
//! it is the first to reach. With only a few items, or while each leads to many in its own page, [`follow`](super::follow)
//! takes them one by one. Nothing recurses.

use super::mark::{Hunk, View};
use super::parallel::packets::PACKET_LEN;
use super::parallel::pool::Job;
use super::parallel::share::{Rank, Shared};
use super::parallel::termination::{Termination, WorkSource};
use super::work::{Task, Work};
use super::{Offsets, Reference, Tracer, Treat, Visitor, follow};
use crate::base::address::Address;
use crate::base::fallible::{self, Zeroable};
use crate::base::relaxed::Relaxed;
use crate::heap::page::Page;
use crate::heap::page::block::Block;
use crate::os::arch;
use crate::runtime::metadata;
use crate::runtime::thread::local;

const STACK_LEN: usize = 2048;
/// How many items leave a full stack.
const SPILLED: usize = 2 * PACKET_LEN;
/// Items in flight from memory. Too few leave the marker waiting; too many scatter its order.
const GROUP_LEN: usize = 16;
/// Fewer items than this do not repay the cost of a group.
pub(super) const FEW: usize = 6;
/// A batch is marked once it is this long, and has room for as much again.
pub(super) const BATCH_LEN: usize = 128;
/// Words scanned between looks at the other markers.
pub(super) const POLL_WORDS: isize = 2048;

/// Kept off the thread's stack, which may be tiny, and where stale addresses would keep garbage.
pub(super) struct Buffers {
    pub stack: [Work; STACK_LEN],
    pub groups: [[Work; GROUP_LEN]; 2],
    /// Offsets into the heap.
    pub batch: [usize; 2 * BATCH_LEN],
    /// For markers that work together: the last batch's hunks, and those of them that were not marked.
    pub waiting: [Hunk; 2 * BATCH_LEN],
    pub unmarked: [Hunk; 2 * BATCH_LEN],
    /// What a walk within one page has put off.
    pub found: [Address; follow::FOUND_LEN],
    /// System pages that this trace has found readable, each in a place that its number picks.
    pub readable: [Address; 64],
}

const _: () = assert!(size_of::<Buffers>() <= metadata::LARGEST, "no trace has to map memory");

// SAFETY: numbers and pointers only.
unsafe impl Zeroable for Buffers {}

pub struct Marker<'a> {
    pub(super) tracer: &'a Tracer<'a>,
    pub(super) visitor: &'a dyn Visitor,
    pub(super) shared: &'a Shared,
    pub(super) rank: Rank<'a>,
    pub(super) buffers: &'a mut Buffers,
    pub(super) stack_len: usize,
    pub(super) batch_len: usize,
    pub(super) waiting_len: usize,
    pub(super) view: View,
    pub(super) conservative: Treat,
    pub(super) exact: Treat,
    pub(super) offsets: Option<&'a Offsets>,
    /// The page of the block whose trace callback is running.
    pub(super) page_in_callback: Option<&'static Page>,
    pub(super) words_to_poll: isize,
    pub(super) polls: usize,
    /// While this is above 0, taking items one by one has paid lately.
    pub(super) nearness: isize,
    /// When [`Marker::drain`] is to leave the rest of the work undone, and whether that time has been seen to have come.
    pub(super) deadline_ns: Option<u64>,
    pub(super) is_late: bool,
    /// Work for the backlog, which is too long to take up now, or has to wait for a pause.
    pub(super) deferred: Vec<Work>,
}

/// Runs one trace on the calling thread, with helpers if it turns out long. Returns whether work was dropped.
pub(super) fn lead(tracer: &Tracer, visitor: &dyn Visitor, roots: &mut dyn FnMut(&mut Marker)) -> bool {
    let shared = Shared::new();
    let job: Job = &|entry| {
        with_buffers(&mut |buffers| {
            let mut marker = Marker::new(tracer, visitor, &shared, Rank::Helper(entry), buffers);
            if marker.while_idle(Termination::join) {
                marker.finish();
            }
        })
    };
    with_buffers(&mut |buffers| {
        let mut marker = Marker::new(tracer, visitor, &shared, Rank::Alone(Some(&job)), buffers);
        roots(&mut marker);
        marker.finish();
    });
    shared.overflowed.get()
}

fn with_buffers(work: &mut dyn FnMut(&mut Buffers)) {
    #[cold]
    #[inline(never)]
    fn on_stack(work: &mut dyn FnMut(&mut Buffers)) {
        // SAFETY: zero bytes are valid buffers.
        work(&mut unsafe { core::mem::zeroed() });
    }
    let was_marking = local().is_marking.get();
    local().is_marking.set(true);
    match fallible::try_zeroed::<Buffers>() {
        Some(mut buffers) => work(&mut buffers),
        None => on_stack(work),
    }
    local().is_marking.set(was_marking);
}

impl<'a> Marker<'a> {
    fn new(
        tracer: &'a Tracer<'a>,
        visitor: &'a dyn Visitor,
        shared: &'a Shared,
        rank: Rank<'a>,
        buffers: &'a mut Buffers,
    ) -> Marker<'a> {
        Marker {
            tracer,
            visitor,
            shared,
            rank,
            buffers,
            stack_len: 0,
            batch_len: 0,
            waiting_len: 0,
            view: View::of(&tracer.heap.directory, tracer.pointer_mask.get()),
            conservative: visitor.treats(Reference::Conservative),
            exact: visitor.treats(Reference::Exact),
            offsets: visitor.offsets(),
            page_in_callback: None,
            words_to_poll: POLL_WORDS,
            polls: 0,
            nearness: follow::MOST_NEARNESS,
            deadline_ns: None,
            is_late: false,
            deferred: Vec::new(),
        }
    }

    pub fn tracer(&self) -> &'a Tracer<'a> {
        self.tracer
    }

    /// Does the work that this marker has, and all that it leads to but does not give away.
    pub fn drain(&mut self) {
        loop {
            self.drain_stack();
            if self.is_late || !self.take() {
                return;
            }
        }
    }

    fn finish(&mut self) {
        loop {
            self.drain();
            if !self.is_parallel() || !self.while_idle(Termination::refill) {
                return;
            }
        }
    }

    fn drain_stack(&mut self) {
        let (mut side, mut ready) = (0, 0);
        loop {
            if ready == 0 && self.is_late {
                return self.mark_all();
            }
            if ready == 0 && (self.stack_len < FEW || self.nearness > 0) {
                self.mark_all();
                self.follow();
                if self.stack_len == 0 {
                    return;
                }
            }
            let count = if self.is_late || self.nearness > 0 { 0 } else { self.stack_len.min(GROUP_LEN) };
            self.stack_len -= count;
            for (slot, &work) in
                self.buffers.groups[side].iter_mut().zip(&self.buffers.stack[self.stack_len..][..count])
            {
                arch::prefetch(work.address());
                arch::prefetch(work.last_near_word());
                *slot = work;
            }
            side ^= 1;
            self.scan_group(side, core::mem::replace(&mut ready, count));
            self.mark_batch();
            self.poll_if_due();
        }
    }

    #[inline(always)]
    pub(super) fn poll_if_due(&mut self) {
        if self.words_to_poll <= 0 {
            self.poll();
        }
    }

    /// Makes room on the stack for `count` items, which is at most a packet.
    #[inline(always)]
    pub(super) fn make_room(&mut self, count: usize) -> bool {
        self.stack_len + count <= STACK_LEN || self.share(SPILLED)
    }

    /// Pushes an item, or returns false if memory is short.
    #[inline(always)]
    pub(super) fn try_push(&mut self, work: Work) -> bool {
        self.make_room(1) && {
            self.buffers.stack[self.stack_len % STACK_LEN] = work;
            self.stack_len += 1;
            true
        }
    }

    /// Pushes the work of a block that has been marked. If memory is short, a rescan finds the block by its mark.
    #[inline(always)]
    pub(super) fn push_marked(&mut self, work: Work) {
        if !self.try_push(work) {
            self.shared.overflowed.set(true);
        }
    }

    /// Has [`Visitor::notice`] called for a block. If the trace ends with a rescan, it may not have been.
    pub fn notice_later(&mut self, block: Block) {
        self.push_marked(Work::on_block(Task::Notice, block.address()));
    }
}
