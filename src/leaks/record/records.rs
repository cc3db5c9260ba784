//! One word for each recorded block, outside the heap.
//!
//! A page with a live record is flagged, which turns `free` away from its fast path to one that ends the record. So a
//! live record always belongs to the block that is there now. An ended one still tells where a freed block came from.

use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering};

use super::Family;
use super::trie::StackKey;
use crate::base::address::{Address, Span};
use crate::base::extent::Position;
use crate::base::fallible::{self, Zeroable};
use crate::base::relaxed::Relaxed;
use crate::heap::page::block::Block;
use crate::heap::page::class::{ALIGNMENT, PAGE};
use crate::heap::page::kind::Kind;
use crate::heap::process::HEAP;
use crate::os::kernel::memory;
use crate::os::libc::threads::Fork;
use crate::runtime::lock::Lock;

const PAGES_PER_CHUNK: usize = 256;
/// Enough for the 12 TiB that the process heap can have, and for the entries of its guests.
const CHUNKS: usize = 2 * (12 << 40) / PAGE / PAGES_PER_CHUNK;

/// From the low bits: a stack's key, two flags, a family if the record is exact, a generation, and the bytes that were not asked for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Record(u64);

impl Record {
    const LIVE: u64 = 1 << StackKey::BITS;
    const IGNORED: u64 = Record::LIVE << 1;
    const FAMILY_AT: u32 = StackKey::BITS + 2;
    const GENERATION_AT: u32 = Record::FAMILY_AT + 2;
    const SLACK_AT: u32 = 35;
    const GENERATIONS: u32 = 1 << (Record::SLACK_AT - Record::GENERATION_AT);

    #[inline(always)]
    pub fn new(stack_key: Option<StackKey>) -> Record {
        let generation = u64::from(GENERATION.get() % Record::GENERATIONS) << Record::GENERATION_AT;
        Record(stack_key.map_or(0, |stack_key| stack_key.0.get().into()) | Record::LIVE | generation)
    }

    /// The record of a block whose last `slack` bytes are zero, and not the program's.
    #[inline(always)]
    pub fn exact(self, family: Family, slack: usize) -> Record {
        let slack = (slack as u64).min(u64::MAX >> Record::SLACK_AT);
        Record(self.0 | (family as u64) << Record::FAMILY_AT | slack << Record::SLACK_AT)
    }

    #[inline(always)]
    pub fn ignored_if(self, is_ignored: bool) -> Record {
        Record(self.0 | if is_ignored { Record::IGNORED } else { 0 })
    }

    pub fn stack_key(self) -> Option<StackKey> {
        ((self.0 % Record::LIVE) as u32).try_into().ok().map(StackKey)
    }

    pub fn is_live(self) -> bool {
        self.0 & Record::LIVE != 0
    }

    pub fn is_exact(self) -> bool {
        self.family().is_some()
    }

    /// The functions that may free the block. Only an exact record knows.
    #[inline(always)]
    pub fn family(self) -> Option<Family> {
        [None, Some(Family::Malloc), Some(Family::New), Some(Family::NewArray)]
            [(self.0 >> Record::FAMILY_AT) as usize % 4]
    }

    pub fn is_ignored(self) -> bool {
        self.0 & Record::IGNORED != 0
    }

    /// Whether a process that this one was forked from made the record.
    pub fn is_inherited(self) -> bool {
        (self.0 >> Record::GENERATION_AT) as u32 % Record::GENERATIONS != GENERATION.get() % Record::GENERATIONS
    }

    /// The size that was asked for, where that is known.
    pub fn size_of(self, block: Block) -> usize {
        block.size().saturating_sub((self.0 >> Record::SLACK_AT) as usize)
    }
}

/// Only the records of hunks that exist are touched, and so cost memory.
struct RecordChunk {
    records: [[AtomicU64; PAGE / ALIGNMENT]; PAGES_PER_CHUNK],
    /// How many records of each page are live, while they are counted.
    live: [AtomicU32; PAGES_PER_CHUNK],
}

// SAFETY: numbers only.
unsafe impl Zeroable for RecordChunk {}

struct RecordTable([AtomicPtr<RecordChunk>; CHUNKS]);

// SAFETY: null pointers only.
unsafe impl Zeroable for RecordTable {}

static TABLE: AtomicPtr<RecordTable> = AtomicPtr::new(core::ptr::null_mut());
/// How many forks lie between this process and the one that was started.
static GENERATION: AtomicU32 = AtomicU32::new(0);
/// While records are rare they are counted, under the lock, so that a page with none left is fast again.
static IS_DENSE: AtomicBool = AtomicBool::new(false);
static HAS_IGNORED: AtomicBool = AtomicBool::new(false);
/// Some block that this generation allocated may have no record.
static HAS_GAPS: AtomicBool = AtomicBool::new(false);
static COUNTING: Lock<()> = Lock::new(());

#[inline(always)]
fn part<T: Zeroable>(slot: &AtomicPtr<T>, creates: bool) -> Option<&'static T> {
    #[cold]
    fn create<T: Zeroable>(slot: &AtomicPtr<T>) -> Option<&'static T> {
        let _counting = COUNTING.lock();
        if slot.load(Ordering::Acquire).is_null() {
            let new = Box::into_raw(fallible::try_zeroed::<T>()?);
            let span = Span::sized(Address::of(new), size_of::<T>());
            memory::advise_huge(Span::new(span.start.align_down(memory::system_page()), span.end), false);
            slot.store(new, Ordering::Release);
        }
        part(slot, false)
    }
    // SAFETY: only leaked values are stored.
    unsafe { slot.load(Ordering::Acquire).as_ref() }.or_else(|| creates.then(|| create(slot))?)
}

/// The record of a block of the process heap, and its page's count.
#[inline(always)]
fn place(block: Block, creates: bool) -> Option<(&'static AtomicU64, &'static AtomicU32)> {
    let page = HEAP.directory.index_of(block.page).number();
    let chunk = part(part(&TABLE, creates)?.0.get(page / PAGES_PER_CHUNK)?, creates)?;
    Some((chunk.records[page % PAGES_PER_CHUNK].get(block.index())?, &chunk.live[page % PAGES_PER_CHUNK]))
}

/// The live record of `block`, or a blank one.
#[inline(always)]
pub fn of(block: Block) -> Record {
    block.page.is_recorded().then(|| last_of(block)).filter(|record| record.is_live()).unwrap_or_default()
}

/// The last record that was made for this hunk, live or not.
#[inline(always)]
pub fn last_of(block: Block) -> Record {
    Record(place(block, false).filter(|_| block.page.kind() == Kind::Manual).map_or(0, |(word, _)| word.get()))
}

/// Gives a manual block a live record, unless memory is short.
#[inline(always)]
pub fn set(block: Block, record: Record) -> Option<()> {
    let Some((word, live)) = place(block, true) else {
        note_gap();
        return None;
    };
    if record.is_ignored() {
        HAS_IGNORED.set(true);
    }
    if IS_DENSE.get() {
        word.set(record.0);
        if !block.page.is_recorded() {
            block.page.set_recorded(true);
        }
    } else {
        replace_counted(block, word, live, record);
    }
    Some(())
}

/// Ends the record of a block that is about to be freed or resized, and returns it as it was.
#[inline(always)]
pub fn end(block: Block) -> Record {
    let Some((word, live)) = block.page.is_recorded().then(|| place(block, false)).flatten() else {
        return Record::default();
    };
    let record = Record(word.get());
    match Record(record.0 & !Record::LIVE) {
        _ if !record.is_live() => return Record::default(),
        ended if IS_DENSE.get() => word.set(ended.0),
        ended => replace_counted(block, word, live, ended),
    }
    record
}

#[inline(never)]
fn replace_counted(block: Block, word: &AtomicU64, live: &AtomicU32, record: Record) {
    let _counting = COUNTING.lock();
    let was_live = Record(word.swap(record.0, Ordering::Relaxed)).is_live();
    live.set((live.get() + u32::from(record.is_live())).saturating_sub(was_live.into()));
    block.page.set_recorded(live.get() > 0 || IS_DENSE.get());
}

/// Stops counting, for good, because nearly every block is going to have a record.
pub fn expect_many() {
    let _counting = COUNTING.lock();
    IS_DENSE.set(true);
}

/// Whether any block was ever ignored.
pub fn has_ignored() -> bool {
    HAS_IGNORED.get()
}

pub fn note_gap() {
    HAS_GAPS.set(true);
}

pub fn has_gaps() -> bool {
    HAS_GAPS.get()
}

pub fn is_in_fork_child() -> bool {
    GENERATION.get() > 0
}

pub fn at_fork(step: Fork) {
    COUNTING.at_fork(step);
}

/// Runs in the child of a `fork`.
pub fn begin_generation() {
    GENERATION.set(GENERATION.get() + 1);
    HAS_GAPS.set(false);
}
