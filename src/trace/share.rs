//! How the markers of one trace call for help, give work away and find more.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::crew::{Crew, Supply};
use super::marker::{Marker, POLL_WORDS};
use super::pool::{self, Job, Seat, Team};
use super::work::{Depot, PACKET_LEN, Packet};
use crate::os::relaxed::Relaxed;
use crate::os::sys;

/// Helpers are woken after this many looks, if there is something to share.
const POLLS_BEFORE_HELP: usize = 8;

/// What the markers of one trace share.
pub(super) struct Shared {
    crew: Crew,
    depot: Depot,
    idle_helpers: AtomicUsize,
    leader_is_idle: AtomicBool,
    /// A block was marked, but there was no room to remember it.
    pub overflowed: AtomicBool,
}

impl Shared {
    pub fn new() -> Shared {
        let (depot, idle_helpers, leader_is_idle, overflowed) = Default::default();
        Shared { crew: Crew::new(), depot, idle_helpers, leader_is_idle, overflowed }
    }
}

/// How a marker stands to the others.
pub(super) enum Role<'a> {
    /// It leads, and has not called for help. It may with this job.
    Alone(Option<&'a Job<'a>>),
    Leader(Team<'a>),
    Helper(&'static Seat),
}

impl Marker<'_> {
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

    fn seat(&self) -> Option<&'static Seat> {
        match &self.role {
            Role::Alone(_) => None,
            Role::Leader(team) => Some(team.leader_seat),
            Role::Helper(seat) => Some(seat),
        }
    }

    /// Moves up to `count` of the oldest items to where others can take them. Returns false if memory allows none.
    #[inline(never)]
    pub(super) fn share(&mut self, count: usize) -> bool {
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

    pub(super) fn while_idle(&mut self, search: fn(&Crew, &mut Self) -> bool) -> bool {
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
