//! One marker's loop, and how markers share work.
//!
//! Items leave the private stack in groups, and each group is prefetched while [`scan`](super::scan) reads the one
//! before. The words that point into the heap gather in a batch for [`mark`](super::mark), which pushes the blocks that
//! it is the first to reach. With only a few items, as in a list, it takes them one by one. Nothing recurses.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::crew::{Crew, Supply};
use super::mark::{Unmarked, View};
use super::pool::{self, Job, Seat, Team};
use super::work::{Depot, PACKET_LEN, Packet, Task, Work};
use super::{Offsets, Reference, Tracer, Treat, Visitor};
use crate::heap::block::Block;
use crate::heap::page::Page;
use crate::os::own::{self, Zeroable};
use crate::os::relaxed::Relaxed;
use crate::os::{arch, sys};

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
const POLL_WORDS: isize = 2048;
/// Helpers are woken after this many looks, if there is something to share.
const POLLS_BEFORE_HELP: usize = 8;

/// Kept off the thread's stack, which may be tiny, and where stale addresses would keep garbage.
pub(super) struct Buffers {
    pub stack: [Work; STACK_LEN],
    pub groups: [[Work; GROUP_LEN]; 2],
    /// Offsets into the heap.
    pub batch: [usize; 2 * BATCH_LEN],
    pub unmarked: [Unmarked; 2 * BATCH_LEN],
}

// SAFETY: numbers only.
unsafe impl Zeroable for Buffers {}

/// What the markers of one trace share.
struct Shared {
    crew: Crew,
    depot: Depot,
    idle_helpers: AtomicUsize,
    leader_is_idle: AtomicBool,
    /// A block was marked, but there was no room to remember it.
    overflowed: AtomicBool,
}

/// How a marker stands to the others.
enum Role<'a> {
    /// It leads, and has not called for help. It may with this job.
    Alone(Option<&'a Job<'a>>),
    Leader(Team<'a>),
    Helper(&'static Seat),
}

pub struct Marker<'a> {
    pub(super) tracer: &'a Tracer<'a>,
    pub(super) visitor: &'a dyn Visitor,
    shared: &'a Shared,
    role: Role<'a>,
    pub(super) buffers: &'a mut Buffers,
    pub(super) stack_len: usize,
    pub(super) batch_len: usize,
    pub(super) view: View,
    pub(super) conservative: Treat,
    pub(super) exact: Treat,
    pub(super) offsets: Option<&'a Offsets>,
    /// The page of the block whose trace callback is running.
    pub(super) page_in_callback: Option<&'static Page>,
    pub(super) words_to_poll: isize,
    polls: usize,
}

/// Runs one trace on the calling thread, with helpers if it turns out long. Returns whether work was dropped.
pub(super) fn lead(tracer: &Tracer, visitor: &dyn Visitor, roots: &mut dyn FnMut(&mut Marker)) -> bool {
    let (depot, idle_helpers, leader_is_idle, overflowed) = Default::default();
    let shared = Shared { crew: Crew::new(), depot, idle_helpers, leader_is_idle, overflowed };
    let job: Job = &|seat| {
        with_buffers(&mut |buffers| {
            let mut marker = Marker::new(tracer, visitor, &shared, Role::Helper(seat), buffers);
            if marker.while_idle(Crew::join) {
                marker.finish();
            }
        })
    };
    with_buffers(&mut |buffers| {
        let mut marker = Marker::new(tracer, visitor, &shared, Role::Alone(Some(&job)), buffers);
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
    match own::try_zeroed::<Buffers>() {
        Some(mut buffers) => work(&mut buffers),
        None => on_stack(work),
    }
}

impl<'a> Marker<'a> {
    fn new(
        tracer: &'a Tracer<'a>,
        visitor: &'a dyn Visitor,
        shared: &'a Shared,
        role: Role<'a>,
        buffers: &'a mut Buffers,
    ) -> Marker<'a> {
        Marker {
            tracer,
            visitor,
            shared,
            role,
            buffers,
            stack_len: 0,
            batch_len: 0,
            view: View::of(&tracer.heap.directory),
            conservative: visitor.treats(Reference::Conservative),
            exact: visitor.treats(Reference::Exact),
            offsets: visitor.offsets(),
            page_in_callback: None,
            words_to_poll: POLL_WORDS,
            polls: 0,
        }
    }

    pub fn tracer(&self) -> &'a Tracer<'a> {
        self.tracer
    }

    /// Keeps this trace on the calling thread, so that [`Marker::drain`] finishes all that it was given.
    pub fn work_alone(&mut self) {
        if let Role::Alone(job) = &mut self.role {
            *job = None;
        }
    }

    /// Whether other markers may be setting marks.
    #[inline(always)]
    pub(super) fn is_parallel(&self) -> bool {
        !matches!(self.role, Role::Alone(_))
    }

    /// Does the work that this marker has, and all that it leads to but does not give away.
    pub fn drain(&mut self) {
        loop {
            self.drain_stack();
            if !self.take() {
                return;
            }
        }
    }

    fn finish(&mut self) {
        loop {
            self.drain();
            if !self.is_parallel() || !self.while_idle(Crew::refill) {
                return;
            }
        }
    }

    fn drain_stack(&mut self) {
        let (mut side, mut ready) = (0, 0);
        loop {
            if ready == 0 && self.stack_len < FEW {
                self.mark_batch();
                self.follow_few();
                if self.stack_len == 0 {
                    return;
                }
            }
            let count = self.stack_len.min(GROUP_LEN);
            self.stack_len -= count;
            for (slot, &work) in
                self.buffers.groups[side].iter_mut().zip(&self.buffers.stack[self.stack_len..][..count])
            {
                // A block may end in the next line.
                arch::prefetch(work.address());
                arch::prefetch(work.address() + 56);
                *slot = work;
            }
            side ^= 1;
            self.scan_group(side, core::mem::replace(&mut ready, count));
            self.mark_batch();
            if self.words_to_poll <= 0 {
                self.poll();
            }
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
        self.push_marked(Work::new(Task::Notice, block.address(), 0));
    }

    fn seat(&self) -> Option<&'static Seat> {
        match &self.role {
            Role::Alone(_) => None,
            Role::Leader(team) => Some(team.leader_seat),
            Role::Helper(seat) => Some(seat),
        }
    }

    /// Moves up to `count` of the oldest items to where others can take them. Returns false if memory allows none.
    #[inline(never)]
    fn share(&mut self, count: usize) -> bool {
        // The leader cannot steal, so what is for the leader goes to the depot.
        let (seat, mut shared) = (self.seat().filter(|_| !self.shared.leader_is_idle.get()), 0);
        for items in self.buffers.stack[..count].chunks(PACKET_LEN) {
            let Some(packet) = self.shared.depot.pack(items) else { break };
            if let Err(packet) = if let Some(seat) = seat { seat.push(packet) } else { Err(packet) } {
                self.shared.depot.offer(packet);
            }
            shared += items.len();
        }
        if shared > 0 {
            self.buffers.stack.copy_within(shared..self.stack_len, 0);
            self.stack_len -= shared;
        }
        shared > 0
    }

    /// Calls for help once there is enough to do, and feeds markers that are idle.
    #[inline(never)]
    pub(super) fn poll(&mut self) {
        (self.words_to_poll, self.polls) = (POLL_WORDS, self.polls + 1);
        if let Role::Alone(Some(job)) = self.role
            && self.polls >= POLLS_BEFORE_HELP
            && (self.stack_len >= 4 || self.shared.depot.has_offers())
        {
            self.role = Team::hire(job).map_or(Role::Alone(None), Role::Leader);
        }
        let Some(seat) = self.seat().filter(|_| !self.shared.depot.has_offers()) else { return };
        let leader_waits = self.shared.leader_is_idle.get();
        if let Some(packet) = leader_waits.then(|| seat.pop()).flatten() {
            self.shared.depot.offer(packet);
        } else if self.stack_len >= 2 && (leader_waits || (self.shared.idle_helpers.get() > 0 && seat.is_empty())) {
            self.share((self.stack_len / 2).min(PACKET_LEN));
        }
    }

    fn while_idle(&mut self, search: fn(&Crew, &mut Self) -> bool) -> bool {
        let (shared, is_leader) = (self.shared, matches!(self.role, Role::Leader(_)));
        let announce = |idle: bool| match is_leader {
            true => shared.leader_is_idle.set(idle),
            false => _ = shared.idle_helpers.fetch_add(if idle { 1 } else { usize::MAX }, Ordering::Relaxed),
        };
        announce(true);
        let found = search(&shared.crew, self);
        announce(false);
        found
    }

    fn unpack(&mut self, mut packet: Packet) {
        let items = packet.items();
        self.buffers.stack[self.stack_len..][..items.len()].copy_from_slice(items);
        self.stack_len += items.len();
        self.shared.depot.recycle(packet);
    }
}

impl Supply for Marker<'_> {
    fn take(&mut self) -> bool {
        let steal = || if let Role::Helper(seat) = self.role { seat.steal() } else { None };
        let packet = self.seat().and_then(Seat::pop).or_else(|| self.shared.depot.take()).or_else(steal);
        packet.map(|packet| self.unpack(packet)).is_some()
    }

    fn looks_promising(&self) -> bool {
        self.shared.depot.has_offers()
            || (matches!(self.role, Role::Helper(_)) && pool::seats().any(|seat| !seat.is_empty()))
    }

    fn pause(&self, rounds: u32) {
        sys::back_off(rounds);
    }
}
