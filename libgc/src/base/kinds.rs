//! Boehm's kinds of block, as the heap's types.
//!
//! Normal blocks are conservative, atomic ones are leaves, and uncollectable ones are manual. Every other kind is a
//! registered type. This library registers no other types, so their numbers follow those of the kinds.

use core::ffi::{CStr, c_int, c_uint, c_void};
use core::sync::atomic::AtomicU64;

use hunkgc::embed::types::{TraceFn, Type};
use hunkgc::embed::{Address, Block, Escaped, HEAP, Marker, Span, Text, TypeId, WORD, fallible, types};

use super::descriptors::Descriptor;
use super::messages::fail;
use super::settings::Variable;
use crate::Word;

/// Neither scanned nor collected: `roots` lists each such block.
pub const ATOMIC_UNCOLLECTABLE: TypeId = TypeId(4);
/// Ends in its descriptor.
pub const DESCRIBED: TypeId = TypeId(5);
/// Ends in the size of its elements, their count, and their descriptor.
pub const DESCRIBED_ARRAY: TypeId = TypeId(6);

/// The kinds that have no registered type, by their numbers. A later kind's number is one less than its type's.
const PLAIN: [TypeId; 3] = [TypeId::LEAF, TypeId::CONSERVATIVE, TypeId::MANUAL];
pub const MOST_TYPES: usize = 256;
/// The entries of a free list array: one for each size up to 2 KiB.
const FREE_LISTS: usize = 129;

/// For the type of each of the client's kinds: its descriptor, and whether a block's size is added to that.
static TEMPLATES: [(Variable<Word>, Variable<bool>); MOST_TYPES] =
    [const { (Variable::new(0), Variable::new(false)) }; _];

/// It gets a block as the client sees it, and room for `GC_TYPE_DESCR_LEN` bytes and a NUL.
pub type Describer = extern "C" fn(Address, &mut [u8; 41]);

static DESCRIBERS: [Variable<Option<Describer>>; MOST_TYPES] = [const { Variable::new(None) }; _];

fn register(name: &str, trace: Option<TraceFn>) -> TypeId {
    types::register(Type { trace, name: Some(name.as_bytes().into()), ..Type::default() })
        .filter(|type_id| usize::from(type_id.0) < MOST_TYPES)
        .unwrap_or_else(|| fail(format_args!("no room for another kind of block")))
}

/// Registers the types that have fixed numbers. It comes before any other.
pub fn start() {
    assert_eq!(register("atomic uncollectable", None), ATOMIC_UNCOLLECTABLE);
    assert_eq!(register("explicitly typed", Some(trace)), DESCRIBED);
    assert_eq!(register("explicitly typed array", Some(trace)), DESCRIBED_ARRAY);
}

/// Adds a kind of the client's. Its blocks are always zeroed.
pub fn add(template: Descriptor, adds_size: bool) -> c_uint {
    let type_id = register("client's kind", Some(trace));
    TEMPLATES[usize::from(type_id.0)].0.set(template.0);
    TEMPLATES[usize::from(type_id.0)].1.set(adds_size);
    number_of(type_id) as c_uint
}

#[inline]
pub fn type_of(kind: c_int) -> TypeId {
    let registered = || types::registered((kind as u32).wrapping_add(1));
    (PLAIN.get(kind as usize).copied().or_else(registered))
        .unwrap_or_else(|| fail(format_args!("{kind} is not a kind of block")))
}

/// Whether a collection may free blocks of this type.
#[inline(always)]
pub fn is_collectable(type_id: TypeId) -> bool {
    type_id != TypeId::MANUAL && type_id != ATOMIC_UNCOLLECTABLE
}

/// Whether `address` is in a block of a kind that the client has added, and so may have a mark procedure.
pub fn is_clients(address: Address) -> bool {
    HEAP.directory.block_at(address).is_some_and(|block| block.type_id().0 > DESCRIBED_ARRAY.0)
}

pub fn number_of(type_id: TypeId) -> c_int {
    PLAIN.iter().position(|&plain| plain == type_id).map_or(c_int::from(type_id.0) - 1, |kind| kind as c_int)
}

/// The bytes at the end of a block of this type that describe it.
pub fn trailer_size(type_id: TypeId) -> usize {
    match type_id {
        DESCRIBED => WORD,
        DESCRIBED_ARRAY => 3 * WORD,
        _ => 0,
    }
}

/// What the client calls the type of a block that it knows by `pointer`. It may be nothing.
pub fn describe(block: Block, pointer: Address) -> Text<64> {
    let mut name = [0; _];
    DESCRIBERS[usize::from(block.type_id().0)].get().inspect(|describe| describe(pointer, &mut name));
    Text::of(format_args!("{}", Escaped(CStr::from_bytes_until_nul(&name).map_or(&name[..], CStr::to_bytes))))
}

pub fn set_describer(kind: c_int, describer: Option<Describer>) {
    DESCRIBERS[usize::from(type_of(kind).0)].set(describer);
}

unsafe extern "C" fn trace(marker: *mut c_void, block: *mut c_void, _: *mut c_void) {
    // SAFETY: a trace callback is given a marker that does nothing else until it returns.
    HEAP.directory.hunk_at(Address::of(block)).inspect(|&block| scan(unsafe { &mut *marker.cast() }, block));
}

fn scan(marker: &mut Marker, block: Block) {
    let (span, type_id) = (block.span(), block.type_id());
    let body = Span::new(span.start, span.end - trailer_size(type_id));
    // SAFETY: a block of a type with a trailer has room for it, and each descriptor is the client's for this block.
    unsafe {
        let from_end = |words: usize| (span.end - words * WORD).read::<Word>();
        match type_id {
            DESCRIBED => Descriptor(from_end(1)).scan(marker, body),
            DESCRIBED_ARRAY => {
                let (size, count) = (from_end(3).max(WORD), from_end(2));
                body.pieces(size).take(count).for_each(|element| Descriptor(from_end(1)).scan(marker, element));
            }
            _ => {
                let (template, adds_size) = &TEMPLATES[usize::from(type_id.0)];
                Descriptor(template.get().wrapping_add(if adds_size.get() { span.len() } else { 0 })).scan(marker, body)
            }
        }
    }
}

/// The heap keeps no free lists, so the array stays empty.
#[unsafe(no_mangle)]
extern "C" fn GC_new_free_list() -> *mut AtomicU64 {
    let lists =
        fallible::try_zeroed_slice(FREE_LISTS).unwrap_or_else(|| fail(format_args!("no memory for a new kind")));
    Box::leak(lists).as_mut_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn GC_new_free_list_inner() -> *mut AtomicU64 {
    GC_new_free_list()
}
