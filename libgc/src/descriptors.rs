//! Boehm's mark descriptors: one word that says where a block's pointers are, or which procedure knows.

use core::ffi::c_uint;
use core::sync::atomic::{AtomicUsize, Ordering};

use hunkgc::heap::bits::ones;
use hunkgc::os::relaxed::Relaxed;
use hunkgc::os::{Span, WORD, own};
use hunkgc::trace::{Marker, Reference};

use crate::Word;
use crate::messages::fail;
use crate::settings::Variable;

const TAG_BITS: u32 = 2;
const TAGS: Word = 3;
const LENGTH: Word = 0;
const BITMAP: Word = 1;
const PROCEDURE: Word = 2;
/// The words that a bitmap descriptor covers.
const BITMAP_WORDS: usize = 62;
const PROCEDURE_BITS: u32 = 6;
/// A client's procedures are numbered from here.
const FIRST_PROCEDURE: usize = 8;
/// The reserved procedure whose environment is the address of a long bitmap.
const LONG_BITMAP: usize = FIRST_PROCEDURE - 1;
/// Part of the distance from a block's class to the descriptor there.
const INDIRECT_BIAS: usize = 0x10;
/// How far away a procedure is told that the mark stack ends. It never fills.
const STACK_ROOM: usize = 1 << 20;

/// It gets a block, a mark stack's top and limit, and its environment. Here the top is the marker itself.
type Procedure = extern "C" fn(Word, Word, Word, Word) -> Word;

static PROCEDURES: [Variable<Option<Procedure>>; 1 << PROCEDURE_BITS] = [const { Variable::new(None) }; _];
static NEXT_PROCEDURE: AtomicUsize = AtomicUsize::new(FIRST_PROCEDURE);

pub fn has_procedures() -> bool {
    NEXT_PROCEDURE.get() > FIRST_PROCEDURE
}

/// # Safety
/// The word must be aligned and readable.
#[inline(always)]
pub unsafe fn read(address: Word) -> Word {
    // SAFETY: the caller vouches for the word.
    unsafe { (address as *const Word).read_volatile() }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Descriptor(pub Word);

impl Descriptor {
    /// Describes the first `len` bits of `bitmap`, in which the lowest bit stands for the first word.
    fn of(bitmap: &[u64], len: usize) -> Descriptor {
        let pointers = || set_bits(bitmap).take_while(|&word| word < len);
        let words = pointers().last().map_or(0, |last| last + 1);
        let everything = Descriptor((words * WORD) | LENGTH);
        if pointers().count() == words {
            everything
        } else if words <= BITMAP_WORDS {
            Descriptor(pointers().fold(BITMAP, |bits, word| bits | 1 << (63 - word)))
        } else {
            let Some(mut copy) = own::try_collect(core::iter::repeat_n(0u64, words.div_ceil(64))) else {
                return everything;
            };
            pointers().for_each(|word| copy[word / 64] |= 1 << (word % 64));
            let Some(long) = own::try_box(copy) else { return everything };
            Descriptor(((Box::into_raw(long) as Word) << PROCEDURE_BITS | LONG_BITMAP) << TAG_BITS | PROCEDURE)
        }
    }

    /// Visits the pointers in `block`.
    pub fn scan(self, marker: &mut Marker, block: Span) {
        match self.0 & TAGS {
            LENGTH => marker.visit_range(block.start..block.start + self.0.min(block.len())),
            BITMAP => visit_words(marker, block, ones((self.0 & !TAGS).reverse_bits() as u64)),
            PROCEDURE => self.call(marker, block),
            _ => self.found_in(&block).into_iter().for_each(|found| found.scan(marker, block.clone())),
        }
    }

    fn call(self, marker: &mut Marker, block: Span) {
        let (number, environment) = ((self.0 >> TAG_BITS) % PROCEDURES.len(), self.0 >> (TAG_BITS + PROCEDURE_BITS));
        if number == LONG_BITMAP {
            // SAFETY: `of` made this descriptor, and leaked the bitmap.
            visit_words(marker, block, set_bits(unsafe { &*(environment as *const Vec<u64>) }));
        } else if let Some(procedure) = PROCEDURES[number].get() {
            let top = marker.as_c() as Word;
            procedure(block.start, top, top + STACK_ROOM, environment);
        }
    }

    /// The descriptor that a block holds itself, or that the class in its first word does.
    fn found_in(self, block: &Span) -> Option<Descriptor> {
        // SAFETY: it is given words of the live block, and the one that the client's descriptor says its class has.
        let read = |address| unsafe { read(address) };
        let place = if self.0 as isize >= 0 {
            Some(block.start + (self.0 & !TAGS)).filter(|place| block.contains(place))
        } else {
            let class = Some(read(block.start)).filter(|&class| class != 0);
            class.map(|class| class.wrapping_sub(self.0 & !TAGS).wrapping_sub(INDIRECT_BIAS))
        };
        place.map(read).filter(|found| found & TAGS != TAGS).map(Descriptor)
    }
}

fn set_bits(bitmap: &[u64]) -> impl Iterator<Item = usize> {
    bitmap.iter().enumerate().flat_map(|(word, &bits)| ones(bits).map(move |bit| word * 64 + bit))
}

fn visit_words(marker: &mut Marker, block: Span, words: impl Iterator<Item = usize>) {
    for slot in words.map(|word| block.start + word * WORD).take_while(|&slot| slot < block.end) {
        // SAFETY: the slot is a word of the live block.
        marker.visit(unsafe { read(slot) }, Reference::Conservative);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_make_descriptor(bitmap: *const u64, len: usize) -> Descriptor {
    // SAFETY: the client's bitmap has `len` bits.
    Descriptor::of(if len == 0 { &[] } else { unsafe { core::slice::from_raw_parts(bitmap, len.div_ceil(64)) } }, len)
}

#[unsafe(no_mangle)]
extern "C" fn GC_new_proc(procedure: Procedure) -> c_uint {
    let number = NEXT_PROCEDURE.fetch_add(1, Ordering::Relaxed);
    let place = PROCEDURES.get(number).unwrap_or_else(|| fail(format_args!("too many mark procedures")));
    place.set(Some(procedure));
    number as c_uint
}

#[unsafe(no_mangle)]
extern "C" fn GC_new_proc_inner(procedure: Procedure) -> c_uint {
    GC_new_proc(procedure)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_mark_and_push(pointer: Word, top: *mut Marker, _limit: Word, _source: Word) -> Word {
    // SAFETY: a procedure passes on the top that it was given.
    unsafe { &mut *top }.visit(pointer, Reference::Conservative);
    top as Word
}
