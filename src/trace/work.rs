//! An item of work for a marker, in one word.

use crate::base::WORD;
use crate::base::address::{Address, Span};
use crate::heap::page::marks::Trace;

/// The longest span in one item. Longer ones are split, so that markers can share them.
pub const LONGEST_SPAN: usize = 32 << 10;
/// The most that a marker with a deadline asks the kernel about at once.
pub const LONGEST_PART: usize = 1 << 20;
pub const SHORT_SPAN: usize = 1 << 10;

const SIZE_SHIFT: u32 = 48;
const TAG_MASK: usize = 7;

/// What to do with an item's address.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Task {
    /// Scan the words of a long block from here on, for [`LONGEST_PART`]. Only a backlog has such items.
    Part = 0,
    /// Scan conservative words that a slice could not read, once the marking ends. Only a backlog has such items.
    Unreadable = 1,
    /// Scan conservative words.
    Words = Trace::Words as u8,
    /// Scan the block, by its type.
    Block = Trace::Typed as u8,
    /// Scan every live block of the manual page.
    Page = 4,
    /// Show the block to the visitor.
    Notice = 5,
    /// Scan words that are all pointers.
    Pointers = 6,
    /// Find the blocks that have to be scanned again in a span that was written. Only a backlog has such items.
    Written = 7,
}

/// An aligned address, with a task in its low bits and a size in its high ones.
#[derive(Clone, Copy)]
pub struct Work(usize);

impl Work {
    /// # Safety
    /// The span must stay readable for as long as the trace lasts.
    #[inline(always)]
    pub(super) unsafe fn new(task: Task, address: Address, size: usize) -> Work {
        Work(address.get() | task as usize | size << SIZE_SHIFT)
    }

    /// The work for a hunk of a page that is traced this way. It must not be done for a leaf.
    ///
    /// # Safety
    /// As for [`Work::new`].
    #[inline(always)]
    pub(super) unsafe fn for_hunk(trace: Trace, address: Address, size: usize) -> Work {
        Work(address.get() | trace as usize | size << SIZE_SHIFT)
    }

    #[inline(always)]
    pub fn is(self, task: Task) -> bool {
        self.0 & TAG_MASK == task as usize
    }

    /// The work of scanning a block by its type, of scanning the blocks of its page, or of showing it to the visitor.
    #[inline(always)]
    pub fn on_block(task: Task, address: Address) -> Work {
        debug_assert!(matches!(task, Task::Block | Task::Page | Task::Notice | Task::Part));
        // SAFETY: the span is empty.
        unsafe { Work::new(task, address, 0) }
    }

    /// An item for a backlog, which checks its span before it reads that.
    pub(super) fn for_later(task: Task, span: Span) -> Work {
        // SAFETY: no marker takes the item as it is.
        unsafe { Work::new(task, span.start, span.len()) }
    }

    /// Whether it is a span of conservative words that is shorter than [`SHORT_SPAN`], and a whole number of pairs.
    #[inline(always)]
    pub fn is_short_words(self) -> bool {
        const SIZE_BITS_TESTED: usize = !(SHORT_SPAN - 1) | WORD;
        self.0 & (SIZE_BITS_TESTED << SIZE_SHIFT | TAG_MASK) == Task::Words as usize
    }

    /// Whether it is the work [for a hunk](Work::for_hunk) of a typed page. Other work on a block has no size.
    #[inline(always)]
    pub fn is_typed_hunk(self) -> bool {
        self.is(Task::Block) && self.0 >> SIZE_SHIFT != 0
    }

    #[inline(always)]
    pub fn address(self) -> Address {
        Address::new(self.0 & ((1 << SIZE_SHIFT) - 1) & !TAG_MASK)
    }

    /// The last word of the item's first 64 bytes, which may lie in a second cache line. An item with no size has 64.
    #[inline(always)]
    pub fn last_near_word(self) -> Address {
        self.address() + (self.0 >> SIZE_SHIFT).wrapping_sub(WORD).min(64 - WORD)
    }

    #[inline(always)]
    pub fn span(self) -> Span {
        Span::sized(self.address(), self.0 >> SIZE_SHIFT)
    }
}
