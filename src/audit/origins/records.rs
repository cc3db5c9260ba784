//! One word for each recorded block, outside the heap.
//!
//! A page with a live record is flagged, which turns `free` away from its fast path to one that ends the record. So a
//! live record always belongs to the block that is there now. An ended one still tells where a freed block came from.

use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering};

use super::trails::TrailId;
use crate::heap::block::Block;
use crate::heap::class::{ALIGNMENT, PAGE};
use crate::heap::kind::Kind;
use crate::heap::process::HEAP;
use crate::os::lock::{Fork, Lock};
use crate::os::memory;
use crate::os::own::{self, Zeroable};
use crate::os::relaxed::Relaxed;

const PAGES_PER_SHEET: usize = 256;
/// Enough for the 12 TiB that the process heap can have.
const SHEETS: usize = (12 << 40) / PAGE / PAGES_PER_SHEET;

/// From the low bits: a trail, three flags, a generation, and the bytes that were not asked for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Record(u64);

impl Record {
    const LIVE: u64 = 1 << TrailId::BITS;
    const EXACT: u64 = Record::LIVE << 1;
    const IGNORED: u64 = Record::LIVE << 2;
    const GENERATION_AT: u32 = TrailId::BITS + 3;
    const SLACK_AT: u32 = 34;
    const GENERATIONS: u32 = 1 << (Record::SLACK_AT - Record::GENERATION_AT);

    #[inline(always)]
    pub fn new(trail: Option<TrailId>) -> Record {
        let generation = u64::from(GENERATION.get() % Record::GENERATIONS) << Record::GENERATION_AT;
        Record(trail.map_or(0, |trail| trail.0.get().into()) | Record::LIVE | generation)
    }

    /// The record of a block whose last `slack` bytes are zero, and not the program's.
    #[inline(always)]
    pub fn exact(self, slack: usize) -> Record {
        Record(self.0 | Record::EXACT | (slack as u64).min(u64::MAX >> Record::SLACK_AT) << Record::SLACK_AT)
    }

    #[inline(always)]
    pub fn ignored_if(self, is_ignored: bool) -> Record {
        Record(self.0 | if is_ignored { Record::IGNORED } else { 0 })
    }

    pub fn trail(self) -> Option<TrailId> {
        ((self.0 % Record::LIVE) as u32).try_into().ok().map(TrailId)
    }

    pub fn is_live(self) -> bool {
        self.0 & Record::LIVE != 0
    }

    pub fn is_exact(self) -> bool {
        self.0 & Record::EXACT != 0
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
struct Sheet {
    records: [[AtomicU64; PAGE / ALIGNMENT]; PAGES_PER_SHEET],
    /// How many records of each page are live, while they are counted.
    live: [AtomicU32; PAGES_PER_SHEET],
}

// SAFETY: numbers only.
unsafe impl Zeroable for Sheet {}

struct Book([AtomicPtr<Sheet>; SHEETS]);

// SAFETY: null pointers only.
unsafe impl Zeroable for Book {}

static BOOK: AtomicPtr<Book> = AtomicPtr::new(core::ptr::null_mut());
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
            let new = Box::into_raw(own::try_zeroed::<T>()?);
            let start = new as usize / memory::system_page() * memory::system_page();
            memory::advise_huge(start..new as usize + size_of::<T>(), false);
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
    let page = HEAP.directory.index_of(block.page).0 as usize;
    let sheet = part(part(&BOOK, creates)?.0.get(page / PAGES_PER_SHEET)?, creates)?;
    Some((sheet.records[page % PAGES_PER_SHEET].get(block.index)?, &sheet.live[page % PAGES_PER_SHEET]))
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
