//! Threads that the client keeps from running: one by one, or all at once.
//!
//! A running thread is *detained*: a stop brings it into the signal's handler, and it stays there as an absent thread. So
//! it holds none of the library's locks, and collections go on without it. A thread that is absent already is only noted
//! as suspended, and waits when it wants to come back.

use core::ffi::c_int;

use hunkgc::embed::{Address, Context, Detained, Fork, Lock, fallible, thread_pointer};

use super::registry;
use super::threads::{self, in_heap};
use super::world::{self, ThreadEvent};
use crate::base::lock::{self, Held};
use crate::base::messages::fail;
use crate::base::settings::Variable;

/// Changed only under the allocation lock.
static DETAINED: Lock<Vec<Detained>> = Lock::new(Vec::new());
/// How deep the holder of the allocation lock is in `GC_stop_world_external`.
static WORLD_STOPS: Variable<usize> = Variable::new(0);

/// Detains the running registered threads that the function `name` has `chosen`. Returns their contexts.
fn detain(held: &Held, name: &str, is_chosen: impl Fn(Address) -> bool) -> Vec<Context> {
    let new = world::at_rest(held, name, |_, world| {
        let chosen = world::stopped(held, world).filter(|thread| is_chosen(thread.thread_pointer));
        fallible::try_collect(chosen.filter_map(|thread| world.detain(thread.id)))
    });
    let list = |new: Vec<Detained>| {
        let contexts = fallible::try_collect(new.iter().map(|it| it.context.clone()))?;
        contexts.iter().try_for_each(|context| threads::add_absent(held, context.clone()))?;
        fallible::try_extend(&mut DETAINED.lock(), new).map(|()| contexts)
    };
    let contexts = new.and_then(list).unwrap_or_else(|| fail(format_args!("{name} is out of memory")));
    held.note_detained(!DETAINED.lock().is_empty());
    contexts
}

/// The next detained thread that nothing keeps any more.
fn next_to_release(held: &Held) -> Option<Detained> {
    let mut detained = DETAINED.lock();
    let position = detained.iter().rposition(|it| !registry::is_suspended(it.context.thread_pointer));
    let next = position.filter(|_| WORLD_STOPS.get() == 0).map(|position| detained.swap_remove(position))?;
    threads::remove_absent(held, next.context.thread_pointer);
    held.note_detained(!detained.is_empty());
    Some(next)
}

pub fn at_fork(step: Fork) {
    if step == Fork::InChild {
        DETAINED.lock().clear();
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_suspend_thread(handle: Address) {
    let thread = registry::thread_of(handle);
    in_heap(|| {
        if thread == thread_pointer() {
            return threads::while_absent(|| registry::set_suspended(&lock::hold(), thread, true));
        }
        let held = lock::hold();
        if registry::has(thread) && !threads::is_absent(&held, thread) {
            detain(&held, "GC_suspend_thread", |it| it == thread);
        }
        registry::set_suspended(&held, thread, true);
    })
}

#[unsafe(no_mangle)]
extern "C" fn GC_resume_thread(handle: Address) {
    let held = lock::hold();
    registry::set_suspended(&held, registry::thread_of(handle), false);
    core::iter::from_fn(|| next_to_release(&held)).for_each(Detained::release);
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_thread_suspended(handle: Address) -> c_int {
    registry::is_suspended(registry::thread_of(handle)).into()
}

/// The caller keeps the allocation lock until it starts the world again.
#[unsafe(no_mangle)]
extern "C" fn GC_stop_world_external() {
    in_heap(|| {
        let held = lock::hold();
        WORLD_STOPS.set(WORLD_STOPS.get() + 1);
        world::announce(ThreadEvent::Stopped, detain(&held, "GC_stop_world_external", |_| true).iter());
        core::mem::forget(held);
    })
}

#[unsafe(no_mangle)]
extern "C" fn GC_start_world_external() {
    if !lock::is_mine() || WORLD_STOPS.get() == 0 {
        fail(format_args!("GC_start_world_external: this thread has not stopped the world"));
    }
    let held = lock::hold();
    lock::GC_alloc_unlock();
    WORLD_STOPS.set(WORLD_STOPS.get() - 1);
    while let Some(thread) = next_to_release(&held) {
        world::announce(ThreadEvent::Resumed, core::iter::once(&thread.context));
        thread.release();
    }
}
