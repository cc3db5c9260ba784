//! What is known of each thread.
//!
//! A collection finds and stops every thread, registered or not. The stack bottom that the client gives says where a
//! coroutine's stack ends. The exception is a thread in `GC_do_blocking`, whose system calls must not be interrupted, or
//! one that is suspended. It is *absent*: its context is on a list, and it cannot come back while a collection holds the
//! allocation lock.

use core::cell::Cell;
use core::ffi::{c_int, c_void};

use hunkgc::embed::name_stack_end;
use hunkgc::embed::options::MARKERS;
use hunkgc::embed::{
    Address, Context, EndHook, Errno, Fork, Lock, Relaxed, ThreadId, fallible, own_stack, start_markers_for,
    thread_pointer, wanted_markers,
};

use super::registry;
use super::startup::GC_init;
use crate::base::descriptors;
use crate::base::lock::{self, Held};
use crate::base::settings::{GC_parallel, GC_stackbottom, Variable};
use crate::{DUPLICATE, SUCCESS, UNIMPLEMENTED};

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    /// It has not used the heap. An absent thread may have started it in the middle of a collection.
    New,
    Present,
    Absent,
}

struct Thread {
    presence: Cell<Presence>,
    /// As the client gave it, or 0.
    stack_bottom: Variable<Address>,
}

thread_local! {
    static THREAD: Thread = const {
        Thread { presence: Cell::new(Presence::New), stack_bottom: Variable::new(Address::NULL) }
    };
}

/// Changed only under the allocation lock.
static ABSENT: Lock<Vec<Context>> = Lock::new(Vec::new());
/// The client has shown that it expects other threads.
static IS_THREADED: Variable<bool> = Variable::new(false);

fn is_first() -> bool {
    ThreadId::current() == ThreadId::first()
}

fn set_presence(presence: Presence) {
    THREAD.with(|thread| thread.presence.set(presence));
}

/// The threads that are absent, and will stay so.
pub fn absent(_: &Held) -> &[Context] {
    // SAFETY: only the holder of the allocation lock changes the list, and it does not while it collects.
    unsafe { ABSENT.unlocked() }
}

pub fn is_absent(held: &Held, thread: Address) -> bool {
    absent(held).iter().any(|context| context.thread_pointer == thread)
}

/// Lists a thread that stays out of the heap, unless memory is short.
pub fn add_absent(_: &Held, context: Context) -> Option<()> {
    fallible::try_push(&mut ABSENT.lock(), context)
}

pub fn remove_absent(_: &Held, thread: Address) -> Option<Context> {
    let mut absent = ABSENT.lock();
    let position = absent.iter().position(|context| context.thread_pointer == thread);
    position.map(|position| absent.swap_remove(position))
}

pub fn is_threaded() -> bool {
    IS_THREADED.get()
}

/// Whether to mark on several threads. A mark procedure need not allow that until the client has threads of its own.
pub fn may_have_helpers() -> bool {
    IS_THREADED.get() || (MARKERS.get() > 1 && !descriptors::has_procedures())
}

/// Makes the calling thread absent, if there is memory for that.
fn leave(context: Context) {
    extern "C" fn at_exit(_: *mut c_void) {
        come_back();
    }
    // A thread that is cancelled while it is absent must leave the list, since another may get its number.
    static ENDING: EndHook = EndHook::new(at_exit);
    let held = lock::hold();
    if ENDING.arm() && add_absent(&held, context).is_some() {
        set_presence(Presence::Absent);
    }
}

/// Waits for any collection or suspension to end, and makes the calling thread present. Returns the context that it had left.
fn come_back() -> Option<Context> {
    let held = registry::hold_when_resumed();
    set_presence(Presence::Present);
    remove_absent(&held, thread_pointer())
}

/// Runs `work` as an absent thread. The calling thread must be present.
#[inline(always)]
pub fn while_absent(work: impl FnOnce()) {
    Context::with_own(|context| {
        leave(context.clone());
        work();
        let errno = Errno::current();
        come_back();
        errno.set();
    })
}

/// Runs `work`, which uses the heap, as a thread that collections stop.
#[inline(always)]
pub fn in_heap<T>(work: impl FnOnce() -> T) -> T {
    #[cold]
    #[inline(never)]
    fn arrive<T>(work: impl FnOnce() -> T) -> T {
        GC_init();
        own_bottom();
        let left = come_back();
        let result = work();
        let errno = Errno::current();
        left.into_iter().for_each(leave);
        errno.set();
        result
    }
    if THREAD.with(|thread| thread.presence.get()) == Presence::Present { work() } else { arrive(work) }
}

pub fn at_fork(step: Fork) {
    if step == Fork::InChild {
        ABSENT.lock().clear();
        set_presence(Presence::New);
        IS_THREADED.set(false);
        GC_parallel.set(0);
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_do_blocking(work: extern "C" fn(Address) -> Address, argument: Address) -> Address {
    // The argument, and then the result, stay in the part of the stack that is scanned.
    let slot = Variable::new(argument);
    in_heap(|| while_absent(|| slot.set(work(argument))));
    slot.get()
}

#[unsafe(no_mangle)]
extern "C" fn GC_call_with_gc_active(work: extern "C" fn(Address) -> Address, argument: Address) -> Address {
    in_heap(|| work(argument))
}

#[unsafe(no_mangle)]
extern "C" fn GC_call_with_stack_base(
    work: extern "C" fn(&mut Address, Address) -> Address,
    argument: Address,
) -> Address {
    let mut bottom = Address::NULL;
    bottom = Address::of(&raw const bottom);
    work(&mut bottom, argument)
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_stack_base(bottom: &mut Address) -> c_int {
    own_stack().map(|stack| *bottom = stack.end).map_or(UNIMPLEMENTED, |()| SUCCESS)
}

/// Where the calling thread's stack bottom is kept, which is also its handle. Collections look there from now on.
fn own_bottom() -> *const Variable<Address> {
    let variable = if is_first() { &GC_stackbottom } else { THREAD.with(|thread| &raw const thread.stack_bottom) };
    name_stack_end(Address::of(variable));
    variable
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_my_stackbottom(bottom: &mut Address) -> *const Variable<Address> {
    GC_init();
    // SAFETY: the variable lives as long as the thread.
    *bottom = unsafe { &*own_bottom() }.get();
    if bottom.is_null() {
        GC_get_stack_base(bottom);
    }
    own_bottom()
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_stackbottom(handle: Option<&Variable<Address>>, bottom: &Address) {
    // SAFETY: the variable lives as long as the thread.
    handle.unwrap_or_else(|| unsafe { &*own_bottom() }).set(*bottom);
}

/// A collection finds a signal stack by itself.
#[unsafe(no_mangle)]
extern "C" fn GC_register_altstack(_stack: Address, _size: usize, _alternate: Address, _alternate_size: usize) {}

#[unsafe(no_mangle)]
pub extern "C" fn GC_allow_register_threads() {
    GC_init();
    IS_THREADED.set(true);
    GC_parallel.set(wanted_markers() as c_int - 1);
}

#[unsafe(no_mangle)]
extern "C" fn GC_start_mark_threads() {
    GC_allow_register_threads();
    in_heap(|| start_markers_for(usize::MAX));
}

#[unsafe(no_mangle)]
extern "C" fn GC_thread_is_registered() -> c_int {
    registry::has(thread_pointer()).into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_register_my_thread(bottom: &Address) -> c_int {
    register(*bottom, false)
}

pub fn register(bottom: Address, is_joinable: bool) -> c_int {
    if GC_thread_is_registered() != 0 {
        return DUPLICATE;
    }
    in_heap(|| {
        THREAD.with(|thread| thread.stack_bottom.set(bottom));
        // No thread may register while another is suspending threads.
        let _held = lock::hold();
        registry::add_own(own_bottom(), is_joinable);
    });
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn GC_unregister_my_thread() -> c_int {
    registry::remove_own();
    SUCCESS
}
