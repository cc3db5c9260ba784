//! Boehm's mark descriptors: one word that says where a block's pointers are, or which procedure knows.

use core::ffi::{c_int, c_uint};
use core::sync::atomic::{AtomicUsize, Ordering};

use hunkgc::embed::{Address, Marker, Reference, Relaxed, Span, WORD, fallible, ones};

use super::messages::fail;
use super::settings::Variable;
use crate::Word;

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
/// The procedure whose environment is the address of a long bitmap. The client may choose any of the first numbers.
const LONG_BITMAP: usize = (1 << PROCEDURE_BITS) - 1;
/// Part of the distance from a block's class to the descriptor there.
const INDIRECT_BIAS: usize = 0x10;
/// How far away a procedure is told that the mark stack ends. It never fills.
const STACK_ROOM: usize = 1 << 20;

/// It gets a block, a mark stack's top and limit, and its environment. Here the top is the marker itself.
pub type Procedure = extern "C" fn(Address, Address, Address, Word) -> Address;

static PROCEDURES: [Variable<Option<Procedure>>; LONG_BITMAP] = [const { Variable::new(None) }; _];
static NEXT_PROCEDURE: AtomicUsize = AtomicUsize::new(FIRST_PROCEDURE);

pub fn has_procedures() -> bool {
    PROCEDURES.iter().any(|procedure| procedure.get().is_some())
}

/// Gives a procedure the number that the client has chosen, if it may. Returns a descriptor that calls it.
pub fn set_procedure(number: c_int, procedure: Option<Procedure>, environment: Word) -> Option<Descriptor> {
    let number = usize::try_from(number).ok().filter(|&number| number < NEXT_PROCEDURE.get())?;
    PROCEDURES.get(number)?.set(procedure);
    Some(Descriptor::of_procedure(number, environment))
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Descriptor(pub Word);

impl Descriptor {
    /// With a block's size added, it describes all of the block's words.
    pub const NO_WORDS: Descriptor = Descriptor(LENGTH);

    fn of_procedure(number: usize, environment: Word) -> Descriptor {
        Descriptor((environment << PROCEDURE_BITS | number) << TAG_BITS | PROCEDURE)
    }

    /// Stands for the descriptor at this offset in the class that a block's first word names.
    pub fn in_class(offset: usize) -> Descriptor {
        Descriptor((offset + INDIRECT_BIAS).wrapping_neg() | TAGS)
    }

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
            let Some(mut copy) = fallible::try_collect(core::iter::repeat_n(0u64, words.div_ceil(64))) else {
                return everything;
            };
            pointers().for_each(|word| copy[word / 64] |= 1 << (word % 64));
            let Some(long) = fallible::try_box(copy) else { return everything };
            Descriptor::of_procedure(LONG_BITMAP, Box::into_raw(long) as Word)
        }
    }

    /// Visits the pointers in `block`.
    ///
    /// # Safety
    /// The span must lie in a live block, and the descriptor must be the one that the client gave for it.
    pub unsafe fn scan(self, marker: &mut Marker, block: Span) {
        // SAFETY: the caller vouches for both.
        unsafe {
            match self.0 & TAGS {
                LENGTH => marker.visit_range(Span::sized(block.start, self.0.min(block.len()))),
                BITMAP => visit_words(marker, block, ones((self.0 & !TAGS).reverse_bits() as u64)),
                PROCEDURE => self.call(marker, block),
                _ => self.found_in(block).into_iter().for_each(|found| found.scan(marker, block)),
            }
        }
    }

    /// # Safety
    /// As for [`Descriptor::scan`].
    unsafe fn call(self, marker: &mut Marker, block: Span) {
        let (number, environment) =
            ((self.0 >> TAG_BITS) % (1 << PROCEDURE_BITS), self.0 >> (TAG_BITS + PROCEDURE_BITS));
        if number == LONG_BITMAP {
            // SAFETY: `of` made this descriptor, and leaked the bitmap. The caller vouches for the block.
            unsafe { visit_words(marker, block, set_bits(&*(environment as *const Vec<u64>))) };
        } else if let Some(procedure) = PROCEDURES[number].get() {
            let top = Address::of(marker.as_c());
            procedure(block.start, top, top + STACK_ROOM, environment);
        } else {
            // The client has given no such procedure, so any word may be a pointer.
            marker.visit_range(block);
        }
    }

    /// The descriptor that a block holds itself, or that the class in its first word does.
    ///
    /// # Safety
    /// As for [`Descriptor::scan`].
    unsafe fn found_in(self, block: Span) -> Option<Descriptor> {
        // SAFETY: these are words of the live block, and the one that the client's descriptor says its class has.
        let found = unsafe {
            let place = if self.0 as isize >= 0 {
                Some(block.start + (self.0 & !TAGS)).filter(|&place| block.contains(place))?
            } else {
                let distance = (self.0 & !TAGS).wrapping_add(INDIRECT_BIAS).wrapping_neg();
                block.start.read::<Address>().non_null()?.wrapping_offset(distance as isize)
            };
            place.read::<Word>()
        };
        (found & TAGS != TAGS).then_some(Descriptor(found))
    }
}

fn set_bits(bitmap: &[u64]) -> impl Iterator<Item = usize> {
    bitmap.iter().enumerate().flat_map(|(word, &bits)| ones(bits).map(move |bit| word * 64 + bit))
}

/// # Safety
/// The span must lie in a live block.
unsafe fn visit_words(marker: &mut Marker, block: Span, words: impl Iterator<Item = usize>) {
    for slot in words.map(|word| block.start + word * WORD).take_while(|&slot| slot < block.end) {
        // SAFETY: the slot is a word of the live block.
        marker.visit(unsafe { slot.read() }, Reference::Conservative);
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
unsafe extern "C" fn GC_mark_and_push(
    pointer: Address,
    top: *mut Marker,
    _limit: Address,
    _source: Address,
) -> Address {
    // SAFETY: a procedure passes on the top that it was given.
    unsafe { &mut *top }.visit(pointer, Reference::Conservative);
    Address::of(top)
}
