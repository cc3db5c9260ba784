//! Bringing a heap to rest. Collections, packs, audits, leak checks and self-checks all get there through [`pause`].
//!
//! Its proof, a [`Pause`], has private fields and lasts only for one call. For the process heap the world is stopped. A
//! private heap is used by one thread at a time, so it is at rest whenever that thread is here.

use crate::base::relaxed::Relaxed;
use crate::heap::page::kind::Kind;
use core::cell::{RefCell, RefMut};
use core::time::Duration;

use super::attached::Attachments;
use super::heaps::AnyHeap;
use super::{inhibit, sweeper};
use crate::base::address::{Address, Span};
use crate::heap::lasting::Marks;
use crate::heap::page::Page;
use crate::heap::process;
use crate::heap::rest::{AtRest, Tracing};
use crate::heap::verify::Broken;
use crate::os::kernel::time;
use crate::os::libc::threads::Fork;
use crate::roots::registered;
use crate::runtime::lock::{Ticket, TicketLock};
use crate::runtime::options;
use crate::runtime::stop::context::Context;
use crate::runtime::stop::{StopError, World};
use crate::runtime::thread::Busy;
use crate::trace::parallel::pool::{self, FrozenPool};
use crate::trace::{Marker, Tracer};

/// How long a stop waits for threads that are in the kernel, or get no processor. Work that can be put off waits less.
const PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE_IF_OPTIONAL: Duration = Duration::from_millis(250);
/// A private heap collects only when asked, so this share of what it has gained since is taken to survive.
const SURVIVING_SHARE: usize = 4;

/// One thread at a time stops the world.
static STOPS: TicketLock = TicketLock::new();

/// What becomes of the program's other threads.
#[derive(Clone, Copy, Default)]
pub struct Others<'a> {
    /// The contexts of those that need no stopping.
    known: &'a [Context],
    /// There are no more than those.
    is_snapshot: bool,
}

impl<'a> Others<'a> {
    /// All are stopped but the `absent` ones, which have left these contexts.
    ///
    /// # Safety
    /// Those threads must not use the heap, or return from where they left, until the pause is over.
    pub unsafe fn stop_all_but(absent: &'a [Context]) -> Others<'a> {
        Others { known: absent, is_snapshot: false }
    }

    /// None runs, since this process is a copy of another, whose other threads had these contexts.
    ///
    /// # Safety
    /// That must be so, and none of them may have been busy.
    pub unsafe fn in_snapshot(copied: &'a [Context]) -> Others<'a> {
        Others { known: copied, is_snapshot: true }
    }
}

/// Which blocks a trace is going to mark.
#[derive(Clone, Copy)]
pub enum Coverage {
    /// About those that the last collection did.
    Survivors,
    WholeHeap,
}

/// How to pause. The default stops every other thread, and uses only the marking threads that exist already.
#[derive(Clone, Copy, Default)]
pub struct Terms<'a> {
    /// What stands for the calling thread, if not its context here.
    pub caller: Option<&'a Context>,
    pub others: Others<'a>,
    /// Call [`start_markers`] first, for a trace of this sort.
    pub starts_markers: Option<Coverage>,
    /// Wait this long for other threads to leave `gc_inhibit`, and keep them out meanwhile.
    pub waits_for_inhibitors: Option<Duration>,
    /// Of several threads that want the same work done, this lets one do it: the others find it no longer needed.
    pub is_needed: Option<&'a dyn Fn() -> bool>,
    /// The work is what this budget asks for, so it goes on with a collection that is under way in slices.
    pub paced_by: Option<usize>,
    /// The work decides what becomes of the marks that have outlasted earlier pauses. Otherwise they are dropped first.
    pub uses_marks: bool,
}

impl Terms<'static> {
    /// The terms of a leak check or an audit, which goes ahead even if it `waits` for other threads' inhibitions in vain.
    pub fn for_search(waits: bool) -> Self {
        let waits_for_inhibitors = waits.then_some(inhibit::PATIENTLY);
        Terms { starts_markers: Some(Coverage::WholeHeap), waits_for_inhibitors, ..Terms::default() }
    }
}

/// Proof that nothing else runs in a heap.
pub struct Pause<'a> {
    owner: AnyHeap,
    tracer: Tracer<'a>,
    attachments: RefCell<&'static mut Attachments>,
    world: Option<&'a World<'a>>,
    start_ns: u64,
    has_held_off_inhibitors: bool,
}

/// Starts the marking threads that a trace of this heap could use. This calls `malloc`, so the caller may hold no lock.
pub fn start_markers(owner: AnyHeap, coverage: Coverage) {
    let (heap, last) = (owner.heap(), owner.collector().pacer.last());
    pool::prepare(match coverage {
        Coverage::WholeHeap => heap.footprint().in_use,
        // A user who has chosen the number of markers gets them from the first collection on.
        Coverage::Survivors if options::MARKERS.get() != 0 => heap.footprint().in_use,
        Coverage::Survivors if heap.is_private() => last.scanned + heap.allocated() / SURVIVING_SHARE,
        Coverage::Survivors => last.scanned,
    });
}

/// Runs `work` with the heap at rest. For a private heap this cannot fail.
pub fn pause<T>(owner: AnyHeap, terms: Terms, work: impl FnOnce(&Pause) -> T) -> Result<T, StopError> {
    pause_then(owner, terms, work, |outcome| outcome)
}

/// Like [`pause`], and runs `after` once the threads have resumed, but before any of them can pause the heap again.
pub(super) fn pause_then<T, U>(
    owner: AnyHeap,
    terms: Terms,
    work: impl FnOnce(&Pause) -> T,
    after: impl FnOnce(T) -> U,
) -> Result<U, StopError> {
    owner.heap().forbid_callbacks();
    // The interrupted code may hold any lock, and the pause would wait for it for ever.
    if Busy::now() && matches!(owner, AnyHeap::Process) {
        return Err(StopError::InsideAllocator);
    }
    if let Some(coverage) = terms.starts_markers {
        start_markers(owner, coverage);
    }
    let request = terms.waits_for_inhibitors.filter(|_| matches!(owner, AnyHeap::Process)).map(inhibit::Request::make);
    let has_held_off_inhibitors = request.as_ref().is_some_and(|request| request.is_granted);
    if terms.is_needed.is_some() && request.is_some() && !has_held_off_inhibitors {
        return Err(StopError::Inhibited);
    }
    let _ticket = matches!(owner, AnyHeap::Process).then(|| await_turn(terms)).transpose()?;
    // Only a pause starts a sweep, so none will be under way.
    sweeper::finish(owner);
    let outcome = Context::with_own(|here| {
        let own = terms.caller.unwrap_or(here);
        let (frozen, start_ns) = (matches!(owner, AnyHeap::Process).then(FrozenPool::freeze), time::now_ns());
        let world = frozen.as_ref().map(|pool| stop_world(own, terms, pool)).transpose()?;
        // SAFETY: no other thread runs in the heap, and none was stopped while it held a lock. Callbacks that try to use
        // the heap are refused. Holding the attachments' lock would keep a private heap's thread from being stopped for
        // as long as it collects.
        let (rest, attachments) = unsafe { (AtRest::new(owner.heap()), owner.collector().attachments.unlocked()) };
        let context = if let AnyHeap::Private(private) = owner { private.context } else { Address::NULL };
        let tracer = Tracer::new(rest, context.as_ptr(), own);
        let attachments = RefCell::new(attachments);
        let pause = Pause { owner, tracer, attachments, world: world.as_ref(), start_ns, has_held_off_inhibitors };
        if !terms.uses_marks {
            pause.drop_marks();
        }
        Ok(work(&pause))
    });
    outcome.map(after)
}

/// Waits for the right to stop the world. A snapshot has it already, and its copy of the lock may be held for good.
fn await_turn(terms: Terms) -> Result<Option<Ticket<'static>>, StopError> {
    let ticket = match terms.is_needed {
        _ if terms.others.is_snapshot => return Ok(None),
        None => STOPS.enter(),
        Some(is_needed) => loop {
            let ticket = STOPS.enter_or_wait();
            match ticket {
                _ if !is_needed() => return Err(StopError::NotNeeded),
                Some(ticket) => break ticket,
                None => {}
            }
        },
    };
    World::let_threads_run();
    Ok(Some(ticket))
}

fn stop_world<'a>(own: &'a Context, terms: Terms<'a>, pool: &FrozenPool) -> Result<World<'a>, StopError> {
    let (others, patience) = (terms.others, if terms.is_needed.is_some() { PATIENCE_IF_OPTIONAL } else { PATIENCE });
    // SAFETY: `Others` vouches for the threads that it names, and marking threads use the heap only for a trace. The
    // caller has the ticket.
    unsafe {
        if others.is_snapshot {
            Ok(World::of_snapshot(own, others.known))
        } else {
            World::stop(own, others.known, &|thread| pool.includes(thread), patience)
        }
    }
}

impl<'a> Pause<'a> {
    /// Leaves no page traced, and nothing that relies on a mark.
    pub(super) fn drop_marks(&self) {
        if self.owner.heap().marks() != Marks::Off {
            self.stop_tracking();
            self.begin_tracing().drop_marks();
        }
    }

    /// Ends all that relies on the marks, and the tracking of writes.
    pub(super) fn stop_tracking(&self) {
        sweeper::abandon_marks(self.owner);
        sweeper::finish(self.owner);
    }

    /// Gives a marker the static data in `span`, or only what has been written if its marks account for the rest.
    pub fn add_static(&self, marker: &mut Marker, span: Span) {
        match &mut self.owner.collector().progress.lock().writes {
            Some(writes) => writes.report_static(&self.tracer.pagemap, span, |part| marker.add_range(part)),
            None => marker.add_range(span),
        }
    }

    pub fn owner(&self) -> AnyHeap {
        self.owner
    }

    /// Whether no other thread is between `gc_inhibit` and `gc_allow`, because the terms have seen to that.
    pub fn has_held_off_inhibitors(&self) -> bool {
        self.has_held_off_inhibitors
    }

    pub fn tracer(&self) -> &Tracer<'a> {
        &self.tracer
    }

    /// The stopped threads, for the process heap.
    pub fn world(&self) -> Option<&'a World<'a>> {
        self.world
    }

    /// The first page of every run in use.
    pub fn pages(&self) -> impl Iterator<Item = &'static Page> + Clone + use<'a> {
        self.tracer.rest().pages()
    }

    pub fn attachments(&self) -> core::cell::Ref<'_, Attachments> {
        core::cell::Ref::map(self.attachments.borrow(), |attachments| &**attachments)
    }

    /// Runs `change`, which adds attachments or removes some. A leak check can read a private heap's at any other moment.
    pub fn reshape_attachments<T>(&self, change: impl FnOnce() -> T) -> T {
        // SAFETY: the heap is at rest, and the guard is not read through.
        let _guard = unsafe { self.owner.collector().attachments.lock_if(false) };
        change()
    }

    pub fn attachments_mut(&self) -> RefMut<'_, Attachments> {
        RefMut::map(self.attachments.borrow_mut(), |attachments| &mut **attachments)
    }

    /// How long the pause has lasted.
    pub fn elapsed_ns(&self) -> u64 {
        time::now_ns() - self.start_ns
    }

    pub fn begin_tracing(&self) -> Tracing<'a> {
        match self.owner {
            AnyHeap::Process => self.tracer.rest().begin_tracing(process::existing_cache()),
            AnyHeap::Private(private) => self.tracer.rest().begin_tracing(private.roads()),
        }
    }

    /// Calls the heap's root callbacks.
    pub fn visit_callbacks(&self, marker: &mut Marker) {
        match (self.owner, self.world) {
            (AnyHeap::Private(private), _) => private.roots.map_or((), |roots| roots.call(marker)),
            (_, world) => world.map_or((), |world| registered::visit_callbacks(world, marker)),
        }
    }

    /// The pages whose blocks are all roots of a collection, and the entries of their guests.
    pub fn manual_roots(&self) -> impl Iterator<Item = &'static Page> {
        self.pages().take_while(|_| self.world.is_some()).filter(|page| page.kind() == Kind::Manual)
    }

    /// Checks the heap's invariants.
    pub fn verify(&self) -> Result<(), Broken> {
        match self.owner {
            AnyHeap::Process => self.tracer.rest().verify(core::iter::empty()),
            AnyHeap::Private(private) => self.tracer.rest().verify(private.roads()),
        }
    }
}

pub fn at_fork(step: Fork) {
    STOPS.at_fork(step);
}
