//! How the markers of one trace call for help, give work away and find more.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::packets::{PACKET_LEN, Packet, PacketPool};
use super::pool::{self, Helpers, Job, PoolEntry};
use super::termination::{Termination, WorkSource};
use crate::base::relaxed::Relaxed;
use crate::os::kernel::time;
use crate::trace::marker::{Marker, POLL_WORDS};

/// Helpers are woken after this many looks, if there is something to share.
const POLLS_BEFORE_HELP: usize = 8;

/// What the markers of one trace share.
pub(in crate::trace) struct Shared {
    termination: Termination,
    packets: PacketPool,
    idle_helpers: AtomicUsize,
    leader_is_idle: AtomicBool,
    /// A block was marked, but there was no room to remember it.
    pub overflowed: AtomicBool,
}

impl Shared {
    pub fn new() -> Shared {
        let (packets, idle_helpers, leader_is_idle, overflowed) = Default::default();
        Shared { termination: Termination::new(), packets, idle_helpers, leader_is_idle, overflowed }
    }
}

/// How a marker stands to the others.
pub(in crate::trace) enum Rank<'a> {
    /// It leads, and has not called for help. It may with this job.
    Alone(Option<&'a Job<'a>>),
    Leader(Helpers<'a>),
    Helper(&'static PoolEntry),
}

impl Marker<'_> {
    /// Keeps this trace on the calling thread, so that [`Marker::drain`] finishes all that it was given.
    pub fn work_alone(&mut self) {
        if let Rank::Alone(job) = &mut self.rank {
            *job = None;
        }
    }

    /// Whether other markers may be setting marks.
    #[inline(always)]
    pub(in crate::trace) fn is_parallel(&self) -> bool {
        !matches!(self.rank, Rank::Alone(_))
    }

    fn entry(&self) -> Option<&'static PoolEntry> {
        match &self.rank {
            Rank::Alone(_) => None,
            Rank::Leader(helpers) => Some(helpers.leader_entry),
            Rank::Helper(entry) => Some(entry),
        }
    }

    /// Moves up to `count` of the oldest items to where others can take them. Returns false if memory allows none.
    #[inline(never)]
    pub(in crate::trace) fn share(&mut self, count: usize) -> bool {
        // The leader cannot steal, so what is for the leader goes to the shared pool.
        let (entry, mut shared) = (self.entry().filter(|_| !self.shared.leader_is_idle.get()), 0);
        for items in self.buffers.stack[..count].chunks(PACKET_LEN) {
            let Some(packet) = self.shared.packets.pack(items) else { break };
            if let Err(packet) = if let Some(entry) = entry { entry.push(packet) } else { Err(packet) } {
                self.shared.packets.offer(packet);
            }
            shared += items.len();
        }
        if shared > 0 {
            self.buffers.stack.copy_within(shared..self.stack_len, 0);
            self.stack_len -= shared;
        }
        shared > 0
    }

    /// Looks at the clock if there is a deadline, calls for help once there is enough to do, and feeds idle markers.
    #[inline(never)]
    pub(in crate::trace) fn poll(&mut self) {
        (self.words_to_poll, self.polls) = (POLL_WORDS, self.polls + 1);
        self.try_following_again();
        self.is_late = self.deadline_ns.is_some_and(|deadline| time::now_ns() >= deadline);
        if let Rank::Alone(Some(job)) = self.rank
            && self.polls >= POLLS_BEFORE_HELP
            && (self.stack_len >= 4 || self.shared.packets.has_offers())
        {
            self.rank = Helpers::wake(job).map_or(Rank::Alone(None), Rank::Leader);
        }
        let Some(entry) = self.entry().filter(|_| !self.shared.packets.has_offers()) else { return };
        let leader_waits = self.shared.leader_is_idle.get();
        if let Some(packet) = leader_waits.then(|| entry.pop()).flatten() {
            self.shared.packets.offer(packet);
        } else if self.stack_len >= 2 && (leader_waits || (self.shared.idle_helpers.get() > 0 && entry.is_empty())) {
            self.share((self.stack_len / 2).min(PACKET_LEN));
        }
    }

    pub(in crate::trace) fn while_idle(&mut self, search: fn(&Termination, &mut Self) -> bool) -> bool {
        let (shared, is_leader) = (self.shared, matches!(self.rank, Rank::Leader(_)));
        let announce = |idle: bool| match is_leader {
            true => shared.leader_is_idle.set(idle),
            false => _ = shared.idle_helpers.fetch_add(if idle { 1 } else { usize::MAX }, Ordering::Relaxed),
        };
        announce(true);
        let found = search(&shared.termination, self);
        announce(false);
        found
    }

    fn unpack(&mut self, mut packet: Packet) {
        let items = packet.items();
        self.buffers.stack[self.stack_len..][..items.len()].copy_from_slice(items);
        self.stack_len += items.len();
        self.shared.packets.recycle(packet);
    }
}

impl WorkSource for Marker<'_> {
    fn take(&mut self) -> bool {
        let steal = || if let Rank::Helper(entry) = self.rank { entry.steal() } else { None };
        let packet = self.entry().and_then(PoolEntry::pop).or_else(|| self.shared.packets.take()).or_else(steal);
        packet.map(|packet| self.unpack(packet)).is_some()
    }

    fn looks_promising(&self) -> bool {
        self.shared.packets.has_offers()
            || (matches!(self.rank, Rank::Helper(_)) && pool::entries().any(|entry| !entry.is_empty()))
    }

    fn pause(&self, rounds: u32) {
        time::back_off(rounds);
    }
}
