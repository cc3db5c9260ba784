//! Bringing a heap to rest, so that it can be traced or checked.

use core::sync::atomic::{AtomicBool, Ordering};

use super::AnyHeap;
use super::attachments::Attachments;
use crate::heap::process::{self, HEAP};
use crate::heap::sweep::Tracing;
use crate::heap::verify::Broken;
use crate::os::lock::{Fork, Turn, Turnstile};
use crate::os::output::say;
use crate::os::stack::{self, Context};
use crate::os::sys;
use crate::os::world::{StopError, World};
use crate::trace::pool::{self, Roster};
use crate::trace::{Marker, Tracer, roots};

/// One thread at a time stops the world.
pub static STOPS: Turnstile = Turnstile::new();

/// A heap in which nothing else runs.
pub struct Halt<'a> {
    pub owner: AnyHeap,
    pub tracer: Tracer<'a>,
    /// When the pause began.
    pub start_ns: u64,
    /// For the process heap.
    pub world: Option<(&'a World<'a>, &'a Roster)>,
}

impl AnyHeap {
    /// Runs `work` with the heap at rest, and with marking threads if it is large.
    pub fn halt<T>(self, work: impl FnOnce(&Halt) -> Result<T, StopError>) -> Result<T, StopError> {
        self.prepare_to_halt();
        match self {
            AnyHeap::Process => halt_process(&STOPS.enter(), work),
            AnyHeap::Private(_) => self.halt_unprepared(work),
        }
    }

    /// Does what has to come before [`STOPS`] is entered.
    pub(super) fn prepare_to_halt(self) {
        self.heap().forbid_callbacks();
        pool::prepare(self.heap().footprint().in_use);
    }

    /// Runs `work` with a private heap at rest.
    pub(super) fn halt_unprepared<T>(self, work: impl FnOnce(&Halt) -> T) -> T {
        stack::with_own_context(|own| work(&Halt::new(self, own, None, sys::now_ns())))
    }

    /// Checks the heap's invariants.
    pub fn verify(self) -> Result<Result<(), Broken>, StopError> {
        self.heap().forbid_callbacks();
        match self {
            AnyHeap::Process => halt_process(&STOPS.enter(), |_| Ok(HEAP.verify(core::iter::empty()))),
            AnyHeap::Private(private) => Ok(private.heap.verify(private.roads())),
        }
    }
}

/// Runs `work` with the world stopped.
pub fn halt_process<T>(turn: &Turn, work: impl FnOnce(&Halt) -> Result<T, StopError>) -> Result<T, StopError> {
    halt_process_but(turn, &|_| false, work)
}

/// Like [`halt_process`], but lets the `spared` threads run. They must stay out of the heap.
pub(super) fn halt_process_but<T>(
    _: &Turn,
    spared: &dyn Fn(sys::ThreadId) -> bool,
    work: impl FnOnce(&Halt) -> Result<T, StopError>,
) -> Result<T, StopError> {
    World::give_respite();
    stack::with_own_context(|own| {
        let (roster, start_ns) = (Roster::freeze(), sys::now_ns());
        let world = World::stop(own, &|thread| roster.includes(thread) || spared(thread))?;
        work(&Halt::new(AnyHeap::Process, own, Some((&world, &roster)), start_ns))
    })
}

/// Says, once, why collections are not happening.
pub fn complain(error: StopError) {
    static SAID: AtomicBool = AtomicBool::new(false);
    if !SAID.swap(true, Ordering::Relaxed) {
        say!("cannot find all roots, because {error}; nothing is collected while that lasts");
    }
}

impl<'a> Halt<'a> {
    fn new(owner: AnyHeap, own: &'a Context, world: Option<(&'a World<'a>, &'a Roster)>, start_ns: u64) -> Halt<'a> {
        let context = if let AnyHeap::Private(private) = owner { private.context } else { 0 };
        Halt { owner, tracer: Tracer::new(owner.heap(), context as *mut _, own), start_ns, world }
    }

    /// Records a collection, and the pause up to now. Returns how many collections the heap has had.
    pub(super) fn count_collection(&self) -> u64 {
        let (ledger, pause) = (self.owner.ledger(), sys::now_ns() - self.start_ns);
        ledger.pause_total_ns.fetch_add(pause, Ordering::Relaxed);
        ledger.pause_max_ns.fetch_max(pause, Ordering::Relaxed);
        ledger.collections.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn begin_tracing(&self) -> Tracing<'static> {
        match self.owner {
            AnyHeap::Process => HEAP.begin_tracing(process::existing_cache()),
            AnyHeap::Private(private) => private.heap.begin_tracing(private.roads()),
        }
    }

    /// Runs `work` on the heap's attachments. It must not ask for them again.
    pub fn with_attachments<T>(&self, work: impl FnOnce(&mut Attachments) -> T) -> T {
        // SAFETY: nothing else runs in the heap, and callbacks that try to are refused. Holding the lock would keep a
        // private heap's thread from being stopped for as long as it collects.
        work(unsafe { self.owner.ledger().attachments.unlocked() })
    }

    /// Calls the heap's root callbacks.
    pub fn visit_callbacks(&self, marker: &mut Marker) {
        match (self.owner, self.world) {
            (AnyHeap::Private(private), _) => private.roots.map_or((), |roots| roots.call(marker)),
            (_, world) => world.map_or((), |(world, _)| roots::visit_callbacks(world, marker)),
        }
    }
}

pub(super) fn at_fork(step: Fork) {
    STOPS.at_fork(step);
}
