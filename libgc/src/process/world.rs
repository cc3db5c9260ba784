//! Stopping the world for other work than a collection, and what the client hears of the threads in any stop.

use core::ffi::c_uint;

use hunkgc::embed::{Address, AnyHeap, Context, Marker, Others, Pause, Span, Terms, World, pause, thread_pointer};

use super::{registry, threads};
use crate::base::lock::Held;
use crate::base::messages::fail;
use crate::base::settings::{Variable, settings};

/// Each try waits for a thread that does not stop for up to two seconds.
const MOST_TRIES: usize = 5;
/// A corrected stack pointer that is further than this from its stack's bottom is on another stack.
const DEEPEST: usize = 1 << 30;

settings! {
    ON_THREAD_EVENT: Option<extern "C" fn(c_uint, Address)> = None, GC_get_on_thread_event, GC_set_on_thread_event;
    CORRECTOR: Option<extern "C" fn(&mut Address, Address)> = None, GC_get_sp_corrector, GC_set_sp_corrector;
}

/// The pause of the collection under way, for the client's callbacks. Only the holder of the allocation lock uses it.
static COLLECTING: Variable<Address> = Variable::new(Address::NULL);

/// The last two values of `GC_EventType`.
#[derive(Clone, Copy)]
pub enum ThreadEvent {
    Stopped = 10,
    Resumed,
}

/// The terms of a stop by the holder of the allocation lock.
pub fn terms(held: &Held) -> Terms<'_> {
    // SAFETY: an absent thread needs the allocation lock to come back, or to be let go.
    Terms { others: unsafe { Others::stop_all_but(threads::absent(held)) }, ..Terms::default() }
}

/// Lets [`at_rest`] use a collection's `pause` from the client's callbacks. `None` takes it back.
///
/// # Safety
/// The pause must last until it is taken back, or at least for as long as the client's callbacks can run.
pub unsafe fn lend(_: &Held, pause: Option<&Pause>) {
    COLLECTING.set(pause.map_or(Address::NULL, |pause| Address::of(pause)));
}

/// Runs `work` with the world stopped, as it may be already. The client's function `name` cannot fail, so this aborts.
pub fn at_rest<T>(held: &Held, name: &str, mut work: impl FnMut(&Pause, &World) -> T) -> T {
    let mut work = |pause: &Pause| work(pause, pause.world().expect("the process heap"));
    // SAFETY: it is null, or this thread is in a callback of the collection that has lent it.
    if let Some(pause) = unsafe { COLLECTING.get().as_ptr::<Pause>().as_ref() } {
        return work(pause);
    }
    let mut attempt = || pause(AnyHeap::Process, terms(held), &mut work);
    let outcome = (1..MOST_TRIES).fold(attempt(), |outcome, _| outcome.or_else(|_| attempt()));
    outcome.unwrap_or_else(|error| fail(format_args!("{name} cannot stop the threads, because {error}")))
}

/// The registered threads that this stop has had to stop.
pub fn stopped<'a>(held: &'a Held, world: &'a World) -> impl Iterator<Item = &'a Context> {
    let was_running = |thread| thread != thread_pointer() && !threads::is_absent(held, thread);
    world.threads().filter(move |it| was_running(it.thread_pointer) && registry::has(it.thread_pointer))
}

pub fn announce<'a>(event: ThreadEvent, threads: impl Iterator<Item = &'a Context>) {
    if let Some(tell) = ON_THREAD_EVENT.get() {
        threads.for_each(|thread| tell(event as c_uint, registry::handle_of(thread.thread_pointer)));
    }
}

/// Asks the client where each registered thread's stack really begins, and scans from there too.
pub fn visit_corrected_stacks(world: &World, marker: &mut Marker) {
    let Some(correct) = CORRECTOR.get() else { return };
    for thread in world.threads() {
        let Some(bottom) = registry::stack_bottom(thread.thread_pointer) else { continue };
        let mut pointer = thread.stack_pointer;
        correct(&mut pointer, registry::handle_of(thread.thread_pointer));
        if pointer != thread.stack_pointer && bottom.offset_from(pointer) <= DEEPEST {
            marker.visit_frames(Span::new(pointer, bottom));
        }
    }
}
