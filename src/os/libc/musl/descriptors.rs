//! What musl keeps for each thread: a descriptor, and the thread-local storage and the keys' values that it leads to.
//!
//! The descriptors of running threads form a ring. A thread leaves it as it ends, and is then known only to
//! [`joinable`]. A thread may be stopped half-way through changing any of this, so every read is checked.

use core::mem::offset_of;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use super::joinable;
use crate::base::WORD;
use crate::base::address::{Address, AtomicAddress, Span};
use crate::base::relaxed::Relaxed;
use crate::os::arch::{self, LOCALS_BELOW_POINTER};
use crate::os::kernel::futex;
use crate::os::kernel::probe::{self, try_read};
use crate::os::kernel::process::{self, ThreadId};
use crate::os::libc::descriptors::{Descriptor, MOST_THREADS, ThreadList, ThreadStack};
use crate::os::libc::linked_symbol;
use crate::os::libc::objects;

/// Every key has its value in one table, which comes with the thread.
pub const KEYS_PER_TABLE: usize = 128;

/// A word that comes early in the descriptor on some processors, and one that comes last on the others.
type Early = [Address; LOCALS_BELOW_POINTER as usize];
type Late = [Address; !LOCALS_BELOW_POINTER as usize];

/// `struct pthread`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Fields {
    itself: Address,
    _table: Early,
    _previous: Address,
    next: Address,
    _system: Address,
    _canary: Early,
    /// It is 0 once the thread has all but ended, and -1 in the child of a `fork` for the threads that it lacks.
    id: i32,
    errno: i32,
    _states: [i32; 3],
    mapping: Address,
    mapping_size: usize,
    /// Null for the process's first stack.
    stack_top: Address,
    stack_size: usize,
    guard_size: usize,
    _result_and_cleanup: [Address; 2],
    keys: Address,
    /// The head of a ring of the mutexes that the thread holds.
    mutexes: Address,
    _rest: [usize; 7],
    _late: [Late; 2],
}

const SIZE: usize = size_of::<Fields>();
const _: () = assert!(SIZE == 200);
/// The distance from a descriptor to its thread pointer.
const POINTER_AT: usize = if LOCALS_BELOW_POINTER { 0 } else { SIZE };
/// Where a descriptor has the address of the table of storage, whose first entry is the last index.
const TABLE_AT: usize = if LOCALS_BELOW_POINTER { WORD } else { SIZE - WORD };

impl Fields {
    #[inline(always)]
    pub fn own_address() -> Address {
        arch::thread_pointer() - POINTER_AT
    }

    #[inline(always)]
    fn own_word(offset: usize) -> Address {
        // SAFETY: the calling thread's descriptor is mapped. Other threads change its links with plain stores.
        unsafe { &*(Fields::own_address() + offset).as_ptr::<AtomicAddress>() }.get()
    }

    #[inline(always)]
    pub fn own_next() -> Address {
        let next = Fields::own_word(offset_of!(Fields, next));
        // What a thread did before it left the ring has to be seen too.
        core::sync::atomic::fence(Ordering::Acquire);
        next
    }

    #[inline(always)]
    pub fn own_is_first() -> bool {
        Fields::own_word(offset_of!(Fields, stack_top)).is_null()
    }

    /// The descriptor at `address`, unless its memory has been unmapped or put to another use.
    fn at(address: Address) -> Option<Fields> {
        try_read::<Fields>(address).filter(|fields| fields.itself == address)
    }

    /// Whether the calling thread's descriptor has this layout, by three fields that are far apart.
    fn describe_own() -> bool {
        let (own, head) = (Fields::own_address(), Fields::own_address() + offset_of!(Fields, mutexes));
        // SAFETY: only the address is asked for.
        let errno = Address::of(unsafe { libc::__errno_location() });
        let held = |first| core::iter::successors(Some(first), |&link: &Address| try_read(link)).take(1 << 10);
        errno == own + offset_of!(Fields, errno)
            && Fields::at(own).is_some_and(|fields| held(fields.mutexes).any(|link| link == head))
    }
}

static RING_LOCK: AtomicAddress = AtomicAddress::null();

/// Finds musl's lock on the ring. A thread ends with it held, so the kernel knows where it is, in order to clear it. In
/// 1.2.3 the child of a `fork` does not tell the kernel, so this cannot wait until the lock is needed.
pub(super) fn find_ring_lock() {
    RING_LOCK
        .set(linked_symbol!("__thread_list_lock").non_null().or_else(process::word_cleared_at_end).unwrap_or_default());
}

/// Where a thread's static thread-local storage and its descriptor lie.
#[derive(Clone, Copy)]
pub struct ThreadLayout {
    /// How far the storage reaches from the thread pointer.
    locals: usize,
}

impl ThreadLayout {
    pub fn get() -> Option<ThreadLayout> {
        /// The library's own storage makes every true value greater than these two.
        const UNKNOWN: usize = 0;
        const REFUSED: usize = 1;
        static LOCALS: AtomicUsize = AtomicUsize::new(UNKNOWN);
        if LOCALS.get() == UNKNOWN {
            LOCALS.set(if Fields::describe_own() { ThreadLayout::measure().max(REFUSED) } else { REFUSED });
        }
        Some(ThreadLayout { locals: LOCALS.get() }).filter(|layout| layout.locals != REFUSED)
    }

    /// The objects that the program starts with have their storage side by side, next to the thread pointer.
    #[cold]
    fn measure() -> usize {
        /// Storage beyond a wider gap is taken to lie apart. It is a root either way.
        const WIDEST_GAP: usize = 4096;
        let (own, mut reach) = (ThreadLayout { locals: 0 }.descriptor(arch::thread_pointer()), 0);
        for_each_with_locals(|index, size| {
            let Some(span) = own.locals_of(index, size) else { return };
            let far = if LOCALS_BELOW_POINTER {
                own.thread_pointer.offset_from(span.start)
            } else {
                span.end.offset_from(own.thread_pointer)
            };
            if (reach..=reach + size + WIDEST_GAP).contains(&far) {
                reach = far;
            }
        });
        reach
    }

    /// The ring, from the calling thread on. A new thread's link can lead into it before any leads back.
    fn ring(self) -> impl Iterator<Item = Descriptor> {
        let (first, second) = (Fields::own_address(), Fields::own_next());
        let next = move |&at: &Address| {
            Fields::at(at)?.next.non_null().filter(|&next| next != first && (at == first || next != second))
        };
        core::iter::successors(Some(first), next).take(MOST_THREADS).map(move |at| self.descriptor(at + POINTER_AT))
    }

    /// Calls `each` with every descriptor, and with one whose thread is ending perhaps twice. Fails if some are not known.
    ///
    /// The world must be stopped.
    pub fn for_each_descriptor(self, mut each: impl FnMut(Descriptor, ThreadList)) -> Option<()> {
        self.ring().for_each(|descriptor| each(descriptor, ThreadList::Used));
        joinable::retain(|address| {
            let (Some(fields), descriptor) = (Fields::at(address), self.descriptor(address + POINTER_AT)) else {
                return false;
            };
            match fields.id {
                0 => each(descriptor, ThreadList::Used),
                -1 => each(descriptor, ThreadList::Cached),
                _ => {}
            }
            true
        })
    }

    /// Calls `each` with the threads that musl has started and that have not ended, while they run. That takes musl's
    /// lock on the ring, without which a stack could be unmapped under the reader. Returns false if it is held.
    pub fn for_each_running(self, mut each: impl FnMut(ThreadId)) -> Option<bool> {
        let lock = RING_LOCK.get().non_null()?;
        // SAFETY: the lock is a static 32-bit futex, which holds 0 or the number of its holder.
        let lock = unsafe { probe::try_view::<AtomicU32>(lock)?.as_ref() };
        if lock.compare_exchange(0, ThreadId::current().0, Ordering::Acquire, Ordering::Relaxed).is_err() {
            return Some(false);
        }
        self.ring().filter_map(Descriptor::id).filter(|&id| id > 0).for_each(|id| each(ThreadId(id as u32)));
        lock.store(0, Ordering::SeqCst);
        futex::wake_shared(lock, 1);
        Some(true)
    }
}

impl Descriptor {
    /// Its words, which hold the thread's result and the addresses of its tables.
    pub fn span(self) -> Span {
        Span::sized(self.thread_pointer - POINTER_AT, SIZE)
    }

    /// Its words, and the thread's static thread-local storage.
    pub fn with_locals(self) -> Span {
        let (span, locals) = (self.span(), self.layout.locals);
        if LOCALS_BELOW_POINTER {
            Span::new(span.start.saturating_sub(locals), span.end)
        } else {
            Span::new(span.start, span.end + locals)
        }
    }

    /// The word that points to the table of thread-local storage.
    pub fn table_pointer(self) -> Span {
        Span::sized(self.span().start + TABLE_AT, WORD)
    }

    fn fields(self) -> Option<Fields> {
        Fields::at(self.span().start)
    }

    /// The thread's number, as musl knows it.
    pub fn id(self) -> Option<i32> {
        self.fields().map(|fields| fields.id)
    }

    /// The thread's stack, unless that is the process's first, or the program's again since the thread has ended.
    pub fn stack(self) -> Option<ThreadStack> {
        let fields = self.fields()?;
        let (top, mapping) = (fields.stack_top.non_null()?, Span::sized(fields.mapping, fields.mapping_size));
        let frames = Span::new(top.saturating_sub(fields.stack_size), top);
        // Beside a stack that the program gives, musl may map room for all else.
        if !fields.mapping.is_null() && mapping.contains(frames.start) {
            Some(ThreadStack { span: mapping, top, has_guard: fields.guard_size != 0 })
        } else {
            (fields.id > 0).then_some(ThreadStack { span: frames, top, has_guard: false })
        }
    }

    /// The thread's storage of `size` bytes for the object with this `index`, once the loader has given it that.
    fn locals_of(self, index: usize, size: usize) -> Option<Span> {
        let table = try_read::<Address>(self.table_pointer().start)?;
        (index <= try_read::<usize>(table)?).then_some(())?;
        let start = try_read::<Address>(table + index * WORD)?.non_null()?;
        Some(Span::new(start, start.checked_add(size)?))
    }
}

/// Calls `each` with the index and the size of every object's thread-local storage. The loader numbers them in its order.
fn for_each_with_locals(mut each: impl FnMut(usize, usize)) {
    let mut index = 0;
    objects::for_each_object(|object| {
        if let Some(image) = object.segments(libc::PT_TLS).find(|image| !image.is_empty()) {
            index += 1;
            each(index, image.len());
        }
    });
}

/// Calls `each` with the values of `threads` that lie apart from their descriptors and their static storage.
pub fn for_each_allocated(threads: impl Iterator<Item = Descriptor> + Clone, mut each: impl FnMut(Span)) {
    let keys = threads.clone().filter_map(|thread| thread.fields()?.keys.non_null());
    keys.for_each(|table| each(Span::sized(table, KEYS_PER_TABLE * WORD)));
    for_each_with_locals(|index, size| {
        for thread in threads.clone() {
            let is_apart = |span: &Span| span.within(thread.with_locals()) != *span;
            thread.locals_of(index, size).filter(is_apart).map(&mut each);
        }
    });
}

/// musl never frees thread-local storage.
///
/// # Safety
/// As for glibc, the caller must be the only thread of the child of a `fork`.
pub unsafe fn forget_freed_locals(_: impl Fn(Address) -> Option<Span>) {}
