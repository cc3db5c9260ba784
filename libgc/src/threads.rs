//! What is known of each thread.
//!
//! A collection finds and stops every thread, and finds its stacks, so registering one only sets a flag. The exception
//! is a thread in `GC_do_blocking`, whose system calls must not be interrupted. It is *absent*: it has left its context
//! on a list, and cannot come back while a collection holds the allocation lock.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use std::sync::OnceLock;

use hunkgc::options::MARKERS;
use hunkgc::os::lock::{Fork, Lock};
use hunkgc::os::relaxed::Relaxed;
use hunkgc::os::stack::{self, Context};
use hunkgc::os::sys::{Errno, ThreadId};
use hunkgc::os::{arch, own};
use hunkgc::trace::pool;

use crate::lock::{self, Held};
use crate::settings::{GC_parallel, GC_stackbottom, Variable};
use crate::startup::{GC_init, STARTER};
use crate::{DUPLICATE, SUCCESS, UNIMPLEMENTED, Word, descriptors};

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    /// It has not used the heap. An absent thread may have started it in the middle of a collection.
    New,
    Present,
    Absent,
}

struct Thread {
    presence: Cell<Presence>,
    /// Unless it is said, only the thread that started the library up is registered.
    is_registered: Cell<Option<bool>>,
    /// As the client gave it, or 0.
    stack_bottom: Variable<Word>,
}

thread_local! {
    static THREAD: Thread = const {
        Thread { presence: Cell::new(Presence::New), is_registered: Cell::new(None), stack_bottom: Variable::new(0) }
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

/// Whether to mark on several threads. A mark procedure need not allow that until the client has threads of its own.
pub fn may_have_helpers() -> bool {
    IS_THREADED.get() || (MARKERS.get() > 1 && !descriptors::has_procedures())
}

/// Makes the calling thread absent, if there is memory for that.
fn leave(context: Context) {
    extern "C" fn at_exit(_: *mut c_void) {
        come_back();
    }
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let _held = lock::hold();
    // SAFETY: `key` is writable, and the destructor stays loaded.
    let create = |mut key| (unsafe { libc::pthread_key_create(&mut key, Some(at_exit)) } == 0).then_some(key);
    // A thread that is cancelled while it is absent must leave the list, since another may get its number.
    // SAFETY: the key is valid, and its value is only a flag.
    let watch = |key| unsafe { libc::pthread_setspecific(key, core::ptr::dangling()) } == 0;
    if KEY.get_or_init(|| create(0)).is_some_and(watch) && own::try_push(&mut ABSENT.lock(), context).is_some() {
        set_presence(Presence::Absent);
    }
}

/// Waits for any collection to end, and makes the calling thread present. Returns the context that it had left.
fn come_back() -> Option<Context> {
    let _held = lock::hold();
    let mut absent = ABSENT.lock();
    set_presence(Presence::Present);
    let position = absent.iter().position(|context| context.thread_pointer == arch::thread_pointer());
    position.map(|position| absent.swap_remove(position))
}

/// Runs `work`, which uses the heap, as a thread that collections stop.
#[inline(always)]
pub fn in_heap<T>(work: impl FnOnce() -> T) -> T {
    #[cold]
    #[inline(never)]
    fn arrive<T>(work: impl FnOnce() -> T) -> T {
        GC_init();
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
extern "C" fn GC_do_blocking(work: extern "C" fn(Word) -> Word, argument: Word) -> Word {
    // The argument, and then the result, stay in the part of the stack that is scanned.
    let slot = Variable::new(argument);
    in_heap(|| {
        stack::with_own_context(|context| {
            leave(context.clone());
            slot.set(work(argument));
            let errno = Errno::current();
            come_back();
            errno.set();
        })
    });
    slot.get()
}

#[unsafe(no_mangle)]
extern "C" fn GC_call_with_gc_active(work: extern "C" fn(Word) -> Word, argument: Word) -> Word {
    in_heap(|| work(argument))
}

#[unsafe(no_mangle)]
extern "C" fn GC_call_with_stack_base(work: extern "C" fn(&mut Word, Word) -> Word, argument: Word) -> Word {
    let mut bottom = 0;
    bottom = &raw const bottom as Word;
    work(&mut bottom, argument)
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_stack_base(bottom: &mut Word) -> c_int {
    // SAFETY: the attributes are read only if they were filled in.
    unsafe {
        let (mut attributes, mut low, mut size) = core::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) != 0 {
            return UNIMPLEMENTED;
        }
        libc::pthread_attr_getstack(&attributes, &mut low, &mut size);
        libc::pthread_attr_destroy(&mut attributes);
        *bottom = low as Word + size;
    }
    SUCCESS
}

/// Where the calling thread's stack bottom is kept, which is also its handle.
fn own_bottom() -> *const Variable<Word> {
    if is_first() { &GC_stackbottom } else { THREAD.with(|thread| &raw const thread.stack_bottom) }
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_my_stackbottom(bottom: &mut Word) -> *const Variable<Word> {
    GC_init();
    // SAFETY: the variable lives as long as the thread.
    *bottom = unsafe { &*own_bottom() }.get();
    if *bottom == 0 {
        GC_get_stack_base(bottom);
    }
    own_bottom()
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_stackbottom(handle: Option<&Variable<Word>>, bottom: &Word) {
    // SAFETY: the variable lives as long as the thread.
    handle.unwrap_or_else(|| unsafe { &*own_bottom() }).set(*bottom);
}

/// A collection finds a signal stack by itself.
#[unsafe(no_mangle)]
extern "C" fn GC_register_altstack(_stack: Word, _size: usize, _alternate: Word, _alternate_size: usize) {}

#[unsafe(no_mangle)]
pub extern "C" fn GC_allow_register_threads() {
    GC_init();
    IS_THREADED.set(true);
    GC_parallel.set(pool::wanted_markers() as c_int - 1);
}

#[unsafe(no_mangle)]
extern "C" fn GC_start_mark_threads() {
    GC_allow_register_threads();
    in_heap(|| pool::prepare(usize::MAX));
}

#[unsafe(no_mangle)]
extern "C" fn GC_thread_is_registered() -> c_int {
    THREAD.with(|thread| thread.is_registered.get()).unwrap_or(STARTER.get() == arch::thread_pointer()).into()
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_register_my_thread(bottom: &Word) -> c_int {
    if GC_thread_is_registered() != 0 {
        return DUPLICATE;
    }
    in_heap(|| {
        THREAD.with(|thread| {
            thread.is_registered.set(Some(true));
            thread.stack_bottom.set(*bottom);
        })
    });
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn GC_unregister_my_thread() -> c_int {
    THREAD.with(|thread| thread.is_registered.set(Some(false)));
    SUCCESS
}
