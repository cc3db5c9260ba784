//! One word for each recorded block, outside the heap.
//!
//! A page with a live record is flagged, which turns `free` away from its fast path to one that ends the record. So a
//! live record always belongs to the block that is there now.
//!
//! While records are *sparse* they are in a hash table, and a few counters for each page spare most frees a look at it.
//! Once they are *dense*, each hunk has a word of its own, in which an ended record still tells where a freed block came from.

use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, Ordering};

use super::Family;
use super::trie::StackKey;
use crate::base::address::{Address, Span};
use crate::base::extent::Position;
use crate::base::fallible::{self, Zeroable};
use crate::base::relaxed::Relaxed;
use crate::base::table::{AddressMap, address_map, try_entry};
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

/// From the low bits: a stack's key, three flags, a family if the record is exact, a generation, and the bytes that were not asked for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Record(u64);

impl Record {
    const LIVE: u64 = 1 << StackKey::BITS;
    const IGNORED: u64 = Record::LIVE << 1;
    const SAMPLED: u64 = Record::LIVE << 2;
    const FAMILY_AT: u32 = StackKey::BITS + 3;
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
        Record(self.0 | (family as u64) << Record::FAMILY_AT).padded(slack)
    }

    /// Likewise, where the program's part may be more than it asked for.
    #[inline(always)]
    pub fn padded(self, slack: usize) -> Record {
        Record(self.0 | (slack as u64).min(u64::MAX >> Record::SLACK_AT) << Record::SLACK_AT)
    }

    #[inline(always)]
    pub fn ignored_if(self, is_ignored: bool) -> Record {
        Record(self.0 | if is_ignored { Record::IGNORED } else { 0 })
    }

    /// The record of a block that is among the profile's live samples, if `is_sampled`.
    #[inline(always)]
    pub fn sampled_if(self, is_sampled: bool) -> Record {
        Record(self.0 | if is_sampled { Record::SAMPLED } else { 0 })
    }

    #[inline(always)]
    pub fn is_sampled(self) -> bool {
        self.0 & Record::SAMPLED != 0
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

/// Something for each page of the process heap. Only the parts that are touched cost memory.
struct ByPage<T>(AtomicPtr<ChunkTable<T>>);

struct ChunkTable<T>([AtomicPtr<Chunk<T>>; CHUNKS]);

// SAFETY: null pointers only.
unsafe impl<T> Zeroable for ChunkTable<T> {}

struct Chunk<T>([T; PAGES_PER_CHUNK]);

type Words = [AtomicU64; PAGE / ALIGNMENT];
/// How many of a page's sparse records there are for each remainder of a hunk's index.
type Counters = [AtomicU8; 64];

// SAFETY: numbers only.
unsafe impl Zeroable for Chunk<Words> {}
// SAFETY: numbers only.
unsafe impl Zeroable for Chunk<Counters> {}

static DENSE: ByPage<Words> = ByPage(AtomicPtr::new(core::ptr::null_mut()));
static COUNTERS: ByPage<Counters> = ByPage(AtomicPtr::new(core::ptr::null_mut()));
/// Its lock also guards changes to the counters, and the making of chunks.
static SPARSE: Lock<AddressMap<Record>> = Lock::new(address_map());
/// New records are dense. Until then a page with none left is fast again.
static IS_DENSE: AtomicBool = AtomicBool::new(false);
/// How many forks lie between this process and the one that was started.
static GENERATION: AtomicU32 = AtomicU32::new(0);
static HAS_IGNORED: AtomicBool = AtomicBool::new(false);
/// Some block that this generation allocated may have no record.
static HAS_GAPS: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn part<T: Zeroable>(slot: &AtomicPtr<T>, creates: bool) -> Option<&'static T> {
    #[cold]
    fn create<T: Zeroable>(slot: &AtomicPtr<T>) -> Option<&'static T> {
        let _sparse = SPARSE.lock();
        if slot.load(Ordering::Acquire).is_null() {
            let new = Box::into_raw(fallible::try_zeroed::<T>()?);
            let span = Span::sized(Address::of(new), size_of::<T>());
            if span.len() > PAGE {
                memory::advise_huge(Span::new(span.start.align_down(memory::system_page()), span.end), false);
            }
            slot.store(new, Ordering::Release);
        }
        part(slot, false)
    }
    // SAFETY: only leaked values are stored.
    unsafe { slot.load(Ordering::Acquire).as_ref() }.or_else(|| creates.then(|| create(slot))?)
}

impl<T: 'static> ByPage<T>
where
    Chunk<T>: Zeroable,
{
    #[inline(always)]
    fn of(&self, block: Block, creates: bool) -> Option<&'static T> {
        let (table, page) = (part(&self.0, creates)?, HEAP.directory.index_of(block.page).number());
        Some(&part(table.0.get(page / PAGES_PER_CHUNK)?, creates)?.0[page % PAGES_PER_CHUNK])
    }
}

#[inline(always)]
fn dense_word(block: Block, creates: bool) -> Option<&'static AtomicU64> {
    DENSE.of(block, creates)?.get(block.index())
}

#[inline(always)]
fn counter(counters: &Counters, block: Block) -> &AtomicU8 {
    &counters[block.index() % counters.len()]
}

#[inline(always)]
fn may_be_sparse(block: Block) -> bool {
    COUNTERS.of(block, false).is_some_and(|counters| counter(counters, block).get() != 0)
}

/// The live record of `block`, or a blank one.
#[inline(always)]
pub fn of(block: Block) -> Record {
    block.page.is_recorded().then(|| last_of(block)).filter(|record| record.is_live()).unwrap_or_default()
}

/// The live record of this hunk, or else the last dense one.
#[inline(always)]
pub fn last_of(block: Block) -> Record {
    #[inline(never)]
    fn sparse(block: Block) -> Option<Record> {
        SPARSE.lock().get(&block.address()).copied()
    }
    let dense = || dense_word(block, false).map(|word| Record(word.get()));
    let find = || may_be_sparse(block).then(|| sparse(block)).flatten().or_else(dense);
    (block.page.kind() == Kind::Manual).then(find).flatten().unwrap_or_default()
}

/// Gives a live record to a manual block that has none, unless memory is short.
#[inline(always)]
pub fn set(block: Block, record: Record) -> Option<()> {
    if record.is_ignored() {
        HAS_IGNORED.set(true);
    }
    let outcome = if IS_DENSE.get() { set_dense(block, record) } else { set_sparse(block, record) };
    outcome.or_else(|| {
        note_gap();
        None
    })
}

#[inline(always)]
fn set_dense(block: Block, record: Record) -> Option<()> {
    dense_word(block, true)?.set(record.0);
    if !block.page.is_recorded() {
        block.page.set_recorded(true);
    }
    Some(())
}

#[inline(never)]
fn set_sparse(block: Block, record: Record) -> Option<()> {
    let (counters, mut sparse) = (COUNTERS.of(block, true)?, SPARSE.lock());
    try_entry(&mut sparse, block.address())?.insert_entry(record);
    counter(counters, block).set(counter(counters, block).get() + 1);
    block.page.set_recorded(true);
    Some(())
}

/// Keeps a live manual block out of leak reports, unless memory is short.
pub fn ignore(block: Block) -> Option<()> {
    HAS_IGNORED.set(true);
    if let Some(record) = SPARSE.lock().get_mut(&block.address()) {
        *record = record.ignored_if(true);
        return Some(());
    }
    set(block, Some(of(block)).filter(|record| record.is_live()).unwrap_or(Record::new(None)).ignored_if(true))
}

/// Ends the record of a block that is about to be freed or resized, and returns it as it was.
#[inline(always)]
pub fn end(block: Block) -> Record {
    let end_dense = || {
        let (word, record) = dense_word(block, false).map(|word| (word, Record(word.get())))?;
        record.is_live().then(|| word.set(record.0 & !Record::LIVE)).map(|()| record)
    };
    let end_any = || may_be_sparse(block).then(|| end_sparse(block)).flatten().or_else(end_dense);
    block.page.is_recorded().then(end_any).flatten().unwrap_or_default()
}

#[inline(never)]
fn end_sparse(block: Block) -> Option<Record> {
    let (counters, mut sparse) = (COUNTERS.of(block, false)?, SPARSE.lock());
    let record = sparse.remove(&block.address())?;
    counter(counters, block).set(counter(counters, block).get() - 1);
    block.page.set_recorded(IS_DENSE.get() || counters.iter().any(|counter| counter.get() != 0));
    Some(record)
}

/// Makes new records dense, for good, because nearly every block is going to have one.
pub fn expect_many() {
    let _sparse = SPARSE.lock();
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
    SPARSE.at_fork(step);
}

/// Runs in the child of a `fork`.
pub fn begin_generation() {
    GENERATION.set(GENERATION.get() + 1);
    HAS_GAPS.set(false);
}
