//! What glibc keeps for threads that run, have ended, or have been joined: a descriptor at the top of each stack, and
//! the thread-local storage that it leads to.
//!
//! The layouts come from the symbols that glibc has for debuggers. A thread may be stopped half-way through changing
//! any of this, so every read is checked.

use super::loader_variable;
use super::names::Name;
use crate::base::WORD;
use crate::base::address::{Address, Span};
use crate::os::arch;
use crate::os::kernel::futex;
use crate::os::kernel::memory;
use crate::os::kernel::probe::{self, try_read};
use crate::os::kernel::process::ThreadId;
use crate::os::libc::descriptors::{Descriptor, MOST_THREADS, ThreadList, ThreadStack};
use crate::os::libc::objects::{self, Object};
use core::sync::atomic::{AtomicU32, Ordering};

/// The size of an entry in a thread's table of storage: the storage's address, and the block to free. The table pointer
/// leads to entry 0, and the entry before that holds the last index.
const ENTRY: usize = 2 * WORD;
/// How many keys have their values in the descriptor, and in each of the tables that glibc allocates for later ones.
pub const KEYS_PER_TABLE: usize = 32;

type Head = (Address, ThreadList);

/// Where a thread's static thread-local storage and its descriptor lie.
#[derive(Clone, Copy)]
pub struct ThreadLayout {
    /// The size of the storage, with the part of the descriptor that is on its side of the thread pointer.
    locals: usize,
    descriptor: usize,
}

impl ThreadLayout {
    pub fn get() -> Option<ThreadLayout> {
        type Ask = extern "C" fn(&mut usize, &mut usize);
        let descriptor = Name::DescriptorSize.size()?;
        let ask = Name::AskStaticLocals.address()?;
        // SAFETY: the function has this signature, and only reads two variables.
        let ask = unsafe { core::mem::transmute::<Address, Ask>(ask) };
        let (mut locals, mut alignment) = (0, 0);
        ask(&mut locals, &mut alignment);
        Some(ThreadLayout { locals, descriptor })
    }

    /// The heads of the three lists, and the lock that guards them. The lists hold the threads with a stack of glibc's, those
    /// with the process's first stack or one that the program gave, and the stacks that are kept for reuse.
    fn lists() -> Option<([Head; 3], Option<Address>)> {
        // In a static link, and before 2.33, each is a variable of its own.
        let head = |field, alone: Name| loader_variable(field).or(alone.address());
        let used = head(Name::LoadersUsedStacks, Name::UsedStacks)?;
        let user = head(Name::LoadersUserStacks, Name::UserStacks)?;
        // In the loader the rest have no symbols. The third list follows the other two, and after two more words comes
        // the lock. In 2.33 nothing says where that is.
        let (cached, lock) = match Name::CachedStacks.address() {
            Some(cached) => (cached, Name::StacksLock.address()),
            None => (user + 2 * WORD, Some(user + 6 * WORD)),
        };
        Some(([(used, ThreadList::Used), (user, ThreadList::Used), (cached, ThreadList::Cached)], lock))
    }

    /// Calls `each` with every descriptor. Fails if this C library does not say where its lists are.
    ///
    /// The world must be stopped. A list may then be half changed, but its forward links still lead somewhere.
    pub fn for_each_descriptor(self, mut each: impl FnMut(Descriptor, ThreadList)) -> Option<()> {
        let link = Name::DescriptorLink.offset()?;
        let below_pointer = if arch::LOCALS_BELOW_POINTER { 0 } else { self.descriptor };
        for (head, list) in ThreadLayout::lists()?.0 {
            core::iter::successors(try_read::<Address>(head), |&node| try_read(node))
                .take_while(|&node| node != head && (link + self.locals..isize::MAX as usize).contains(&node.get()))
                .take(MOST_THREADS)
                .for_each(|node| each(self.descriptor(node - link + below_pointer), list));
        }
        Some(())
    }

    /// Calls `each` with the threads that glibc has started and that have not ended, while they run. That takes glibc's
    /// lock on the lists, without which a stack could be unmapped under the reader. Returns false if it is held.
    pub fn for_each_running(self, mut each: impl FnMut(ThreadId)) -> Option<bool> {
        const CONTENDED: u32 = 2;
        // SAFETY: the lock is a static 32-bit futex: 0 if it is free, 1 if it is held, and 2 if threads wait for it.
        let lock = unsafe { probe::try_view::<AtomicU32>(ThreadLayout::lists()?.1?)?.as_ref() };
        if let Err(state) = lock.compare_exchange(0, 1, Ordering::Acquire, Ordering::Relaxed) {
            return (state <= CONTENDED).then_some(false);
        }
        // A detached thread moves its own stack to the cache, and may then still call `free`.
        let listed = self.for_each_descriptor(|descriptor, _| {
            if let Some(id @ 1..) = descriptor.id() {
                each(ThreadId(id as u32));
            }
        });
        if lock.swap(0, Ordering::Release) == CONTENDED {
            futex::wake(lock, 1);
        }
        listed.map(|()| true)
    }
}

impl Descriptor {
    /// Its words, which hold the thread's argument, its result, its first keys, and the addresses of its tables.
    pub fn span(self) -> Span {
        let (pointer, size) = (self.thread_pointer, self.layout.descriptor);
        if arch::LOCALS_BELOW_POINTER {
            Span::sized(pointer, size)
        } else {
            Span::new(pointer - size, self.table_pointer().end)
        }
    }

    /// Its words, and the thread's static thread-local storage.
    pub fn with_locals(self) -> Span {
        let (span, locals) = (self.span(), self.layout.locals);
        if arch::LOCALS_BELOW_POINTER {
            Span::new(span.end - locals, span.end)
        } else {
            Span::new(span.start, self.thread_pointer + locals)
        }
    }

    /// The word that points to the table of thread-local storage, which glibc keeps for the stack's next thread.
    pub fn table_pointer(self) -> Span {
        let start = self.thread_pointer + arch::LOCALS_TABLE_AT;
        Span::sized(start, WORD)
    }

    fn field<T: Copy>(self, field: Name) -> Option<T> {
        try_read(self.span().start + field.offset()?)
    }

    /// The thread's number, as glibc knows it. The kernel clears it when the thread ends.
    pub fn id(self) -> Option<i32> {
        self.field(Name::DescriptorId)
    }

    /// The thread's stack, unless that is the process's first.
    ///
    /// No symbol gives its fields, but only they are a start below the descriptor and a size that ends just above it.
    /// The guard's size follows them.
    pub fn stack(self) -> Option<ThreadStack> {
        let span = Some(self.span()).filter(|&span| probe::is_readable(span))?;
        let ends = Span::sized(span.end, self.with_locals().len() + memory::system_page());
        Span::new(span.start, span.end - 2 * WORD).step_by(WORD).rev().find_map(|at| {
            // SAFETY: the descriptor is readable.
            let [start, size, guard] = unsafe { at.read::<[usize; 3]>() };
            let stack = Span::new(Address::new(start), Address::new(start.checked_add(size)?));
            let has_guard = (1..size).contains(&guard) && guard.is_multiple_of(memory::system_page());
            (ends.contains(stack.end) && size < start && stack.start < span.start).then_some(ThreadStack {
                span: stack,
                top: self.thread_pointer,
                has_guard,
            })
        })
    }

    /// The tables of the keys whose values are not in the descriptor.
    fn key_tables(self) -> Option<impl Iterator<Item = Span>> {
        const TABLES: usize = 32;
        let size = Name::KeyTableSize.size()?;
        let tables = self.field::<[Address; TABLES]>(Name::DescriptorKeys)?;
        Some(tables.into_iter().skip(1).filter_map(Address::non_null).map(move |table| Span::sized(table, size)))
    }

    /// The thread's storage of `size` bytes for the object with this `index`, if it has used that.
    fn dynamic_locals(self, index: usize, size: usize) -> Option<Span> {
        let table = try_read::<Address>(self.table_pointer().start)?;
        let last_index = try_read::<usize>(table.saturating_sub(ENTRY))?;
        let start = try_read::<Address>(table + index * ENTRY).filter(|_| index <= last_index)?.non_null()?;
        // The address of storage that was never used is -1.
        Some(Span::new(start, start.checked_add(size)?))
    }
}

/// Calls `each` with the values of `threads` that glibc keeps in blocks from `malloc`, which may be another allocator's.
pub fn for_each_allocated(threads: impl Iterator<Item = Descriptor> + Clone, mut each: impl FnMut(Span)) {
    threads.clone().filter_map(Descriptor::key_tables).flatten().for_each(&mut each);
    for_each_with_dynamic_locals(|index, size| {
        threads.clone().filter_map(|thread| thread.dynamic_locals(index, size)).for_each(&mut each)
    });
}

/// Calls `each` with the index and the size of the thread-local storage of every object that has it allocated on first use.
fn for_each_with_dynamic_locals(mut each: impl FnMut(usize, usize)) {
    objects::for_each_library(Object::program().as_ref(), |record, map| {
        let field = |field: Name| try_read::<isize>(record + field.offset()?);
        // Only static storage has a positive offset.
        if let Some(index @ 1..) = field(Name::ObjectLocalsIndex)
            && field(Name::ObjectLocalsOffset).is_none_or(|offset| offset <= 0)
            && let Some(image) = Object::of(record, map).and_then(|object| object.segments(libc::PT_TLS).next())
        {
            each(index as usize, image.len());
        }
    });
}

/// Makes glibc forget the thread-local storage that it was freeing when another thread forked. `live_block` gives the
/// block from `malloc` that holds an address.
///
/// glibc frees such storage before it clears the table's entry, under no lock that a `fork` takes. The child keeps the
/// missing threads' stacks, and would free the storage again when it gives one to a new thread.
///
/// # Safety
/// The caller must be the child's only thread.
pub unsafe fn forget_freed_locals(live_block: impl Fn(Address) -> Option<Span>) {
    let Some(layout) = ThreadLayout::get() else { return };
    layout.for_each_descriptor(|descriptor, list| {
        let table = (list == ThreadList::Cached).then(|| try_read::<Address>(descriptor.table_pointer().start));
        let Some(table) = table.flatten() else { return };
        let Some(block) = live_block(table).filter(|block| block.start + ENTRY == table) else { return };
        // SAFETY: the block is live, and is the table of a thread that no longer runs. No access leaves it.
        unsafe {
            let last_index = block.start.read::<usize>();
            for to_free in Span::new(table + ENTRY + WORD, block.end).step_by(ENTRY).take(last_index) {
                if to_free.read::<Address>().non_null().is_some_and(|storage| live_block(storage).is_none()) {
                    to_free.as_ptr::<Address>().write(Address::NULL);
                }
            }
        }
    });
}
