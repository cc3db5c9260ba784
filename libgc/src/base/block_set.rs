//! A set of blocks, as a bitmap beside the heap. It needs no lock, and a thread may be stopped anywhere in it.

use core::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use hunkgc::embed::fallible::{self, Zeroable};
use hunkgc::embed::{Address, HEAP, Relaxed, ones};

/// Each member is at least this large, so no two share a bit.
pub const GRAIN: usize = 32;
/// The bytes of heap that one part covers. Only the words in use are touched, and so cost memory.
const PART_SPAN: usize = 256 << 20;
const WORD_SPAN: usize = 64 * GRAIN;

struct Part([AtomicU64; PART_SPAN / WORD_SPAN]);
/// Enough for the largest heap.
struct Parts([AtomicPtr<Part>; (16 << 40) / PART_SPAN]);

// SAFETY: numbers only.
unsafe impl Zeroable for Part {}
// SAFETY: null pointers only.
unsafe impl Zeroable for Parts {}

pub struct BlockSet(AtomicPtr<Parts>);

#[inline(always)]
fn follow<T: Zeroable>(slot: &AtomicPtr<T>, creates: bool) -> Option<&'static T> {
    #[cold]
    fn create<T: Zeroable>(slot: &AtomicPtr<T>) -> Option<&'static T> {
        let new = Box::into_raw(fallible::try_zeroed::<T>()?);
        if slot.compare_exchange(core::ptr::null_mut(), new, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: no other thread has seen it.
            drop(unsafe { Box::from_raw(new) });
        }
        follow(slot, false)
    }
    // SAFETY: only leaked values are stored.
    unsafe { slot.load(Ordering::Acquire).as_ref() }.or_else(|| creates.then(|| create(slot))?)
}

impl BlockSet {
    pub const fn new() -> BlockSet {
        BlockSet(AtomicPtr::new(core::ptr::null_mut()))
    }

    #[inline(always)]
    fn place(&self, block: Address, creates: bool) -> Option<(&'static AtomicU64, u64)> {
        let (parts, offset) = (follow(&self.0, creates)?, block.offset_from(HEAP.directory.span().start));
        let part = follow(parts.0.get(offset / PART_SPAN)?, creates)?;
        Some((&part.0[offset % PART_SPAN / WORD_SPAN], 1 << (offset / GRAIN % 64)))
    }

    /// Adds the block that starts here, unless memory is short.
    #[inline(always)]
    pub fn insert(&self, block: Address) -> Option<()> {
        self.place(block, true).map(|(word, bit)| _ = word.fetch_or(bit, Ordering::Release))
    }

    /// Whether a member starts in the same grain. For a block of at least that size, it is the block itself.
    #[inline(always)]
    pub fn contains(&self, block: Address) -> bool {
        self.place(block, false).is_some_and(|(word, bit)| word.get() & bit != 0)
    }

    pub fn remove(&self, block: Address) {
        self.place(block, false).inspect(|(word, bit)| _ = word.fetch_and(!bit, Ordering::Relaxed));
    }

    /// Keeps the members that `stays` chooses. It gets an address within each one's first grain. The world must be stopped.
    pub fn retain(&self, mut stays: impl FnMut(Address) -> bool) {
        let Some(parts) = follow(&self.0, false) else { return };
        for (span, part) in HEAP.directory.span().pieces(PART_SPAN).zip(&parts.0) {
            let words = follow(part, false).into_iter().flat_map(|part| span.step_by(WORD_SPAN).zip(&part.0));
            for (start, word) in words.filter(|(_, word)| word.get() != 0) {
                let gone = ones(word.get()).filter(|bit| !stays(start + (bit + 1) * GRAIN - 1));
                word.set(gone.fold(word.get(), |bits, bit| bits & !(1 << bit)));
            }
        }
    }
}
