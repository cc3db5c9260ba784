//! What glibc keeps for threads that run, have ended, or have been joined: a descriptor at the top of each stack.
//!
//! Every read is checked, and where glibc does not say enough the answer is nothing. That can hide a leak, but never
//! invents one.

use super::arch::{self, weak_symbol};
use super::memory::{self, try_read};
use super::{Span, WORD};

const MOST_THREADS: usize = 1 << 22;

/// The offset that one of the symbols for debuggers describes.
fn offset(symbol: usize) -> Option<usize> {
    // SAFETY: such a symbol, if present, is a field's size in bits, its count and its offset.
    unsafe { (symbol as *const [u32; 3]).as_ref() }.map(|field| field[2] as usize)
}

/// A `struct pthread`.
#[derive(Clone)]
pub struct Descriptor(pub Span);

impl Descriptor {
    fn size() -> Option<usize> {
        let symbol = weak_symbol!("_thread_db_sizeof_pthread") as *const u32;
        // SAFETY: the symbol, if present, is a 32-bit number.
        unsafe { symbol.as_ref() }.map(|&size| size as usize)
    }

    pub fn of_thread(pointer: usize) -> Option<Descriptor> {
        let size = Descriptor::size()?;
        let start = if arch::LOCALS_BELOW_POINTER { pointer } else { pointer.checked_sub(size)? };
        Some(Descriptor(start..start.checked_add(size)?))
    }

    pub fn thread_pointer(&self) -> usize {
        if arch::LOCALS_BELOW_POINTER { self.0.start } else { self.0.end }
    }

    /// The kernel clears the thread's number when it ends.
    pub fn has_ended(&self) -> bool {
        let id = offset(weak_symbol!("_thread_db_pthread_tid")).and_then(|at| try_read::<i32>(self.0.start + at));
        id.is_some_and(|id| id <= 0)
    }

    /// The word that points to the table of thread-local storage, which glibc keeps for the stack's next thread.
    pub fn table_pointer(&self) -> Option<Span> {
        offset(weak_symbol!("_thread_db_pthread_dtvp")).map(|at| self.0.start + at..self.0.start + at + WORD)
    }

    /// All of the thread's stack, with its guard, its static thread-local storage of `locals` bytes and this descriptor.
    ///
    /// No symbol gives the two fields, but only they are a start below the descriptor and a size that ends just above it.
    pub fn stack(&self, locals: usize) -> Option<Span> {
        let ends = self.0.end..self.0.end + locals + memory::system_page();
        let pairs = (self.0.start..self.0.end - WORD).step_by(WORD).rev();
        memory::is_readable(self.0.clone()).then_some(())?;
        // SAFETY: the descriptor is readable.
        let mut pairs = pairs.map(|at| unsafe { (at as *const [usize; 2]).read_volatile() });
        pairs.find_map(|[start, size]| {
            let end = start.checked_add(size).filter(|end| ends.contains(end))?;
            (size < start && start < self.0.start).then_some(start..end)
        })
    }
}

/// Which of glibc's lists a descriptor is on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum List {
    /// Not yet joined, with a stack of glibc's.
    Used,
    /// Not yet joined, with the process's first stack or one that the program gave.
    User,
    /// Joined or detached, and kept for reuse.
    Cached,
}

/// Calls `each` with every descriptor. The world must be stopped.
pub fn for_each(mut each: impl FnMut(Descriptor, List)) -> Option<()> {
    let globals = Some(weak_symbol!("_rtld_global")).filter(|&address| address != 0)?;
    let (link, size) = (offset(weak_symbol!("_thread_db_pthread_list"))?, Descriptor::size()?);
    let used = offset(weak_symbol!("_thread_db_rtld_global__dl_stack_used"))?;
    let user = offset(weak_symbol!("_thread_db_rtld_global__dl_stack_user"))?;
    // The third list has no symbol, but follows the other two.
    for (head, list) in [(used, List::Used), (user, List::User), (user + 2 * WORD, List::Cached)] {
        let head = globals + head;
        core::iter::successors(try_read::<usize>(head), |&node| try_read(node))
            .take_while(|&node| node != head && node > link)
            .take(MOST_THREADS)
            .for_each(|node| each(Descriptor(node - link..node - link + size), list));
    }
    Some(())
}
