//! Registered types. A type is never removed or changed, so markers read the table with no lock.

use core::ffi::c_void;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};

use crate::base::fallible::{self, Zeroable};
use crate::heap::page::block::Block;
use crate::heap::page::kind::TypeId;
use crate::os::libc::threads::Fork;
use crate::runtime::lock::Lock;

/// The type of weak references, which only the library allocates. Markers see no pointer in one.
pub const WEAK: TypeId = TypeId(3);
const FIRST: u32 = 4;
const CAPACITY: usize = u16::MAX as usize + 1 - FIRST as usize;

/// A callback that visits the references of a block: it gets a marker, the block and the heap's context.
pub type TraceFn = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void);

/// Where a block keeps its reference count.
#[derive(Clone, Copy, Default)]
pub struct CountField {
    pub offset: u32,
    /// In bytes; 0 for none.
    pub size: u32,
}

#[derive(Default)]
pub struct Type {
    pub trace: Option<TraceFn>,
    /// With no callback: bit i says that word i is a pointer, and bit 63 speaks for all later words too.
    pub pointer_words: u64,
    pub count: CountField,
    pub is_unique: bool,
    pub name: Option<Box<[u8]>>,
}

// SAFETY: zero bytes are the default value.
unsafe impl Zeroable for Type {}

static TABLE: AtomicPtr<Type> = AtomicPtr::new(core::ptr::null_mut());
static COUNT: AtomicU32 = AtomicU32::new(0);
static ANY_HAS_CALLBACK: AtomicBool = AtomicBool::new(false);
static REGISTERING: Lock<()> = Lock::new(());

/// Adds a type, unless memory or the 65,532 numbers have run out.
pub fn register(new: Type) -> Option<TypeId> {
    let _registering = REGISTERING.lock();
    let count = Some(COUNT.load(Ordering::Relaxed)).filter(|&count| (count as usize) < CAPACITY)?;
    if count == 0 {
        TABLE.store(Box::leak(fallible::try_zeroed_slice(CAPACITY)?).as_mut_ptr(), Ordering::Relaxed);
    }
    ANY_HAS_CALLBACK.fetch_or(new.trace.is_some(), Ordering::Relaxed);
    // SAFETY: the entry is within the table, and nobody reads it until it is counted.
    unsafe { TABLE.load(Ordering::Relaxed).add(count as usize).write(new) };
    COUNT.store(count + 1, Ordering::Release);
    Some(TypeId((FIRST + count) as u16))
}

/// The registered type with this number.
#[inline(always)]
pub fn registered(number: u32) -> Option<TypeId> {
    (number.wrapping_sub(FIRST) < COUNT.load(Ordering::Acquire)).then(|| {
        // SAFETY: registered numbers start at `FIRST`, and fit.
        unsafe { core::hint::assert_unchecked(number as u16 >= FIRST as u16) };
        TypeId(number as u16)
    })
}

/// The conservative or the leaf type, by its number.
#[inline(always)]
pub fn built_in(number: u32) -> Option<TypeId> {
    (1..=2).contains(&number).then_some(TypeId(number as u16))
}

/// The type with this number, if a program may allocate it.
#[inline(always)]
pub fn allocatable(number: u32) -> Option<TypeId> {
    built_in(number).or_else(|| registered(number))
}

#[inline(always)]
pub fn get(type_id: TypeId) -> Option<&'static Type> {
    // SAFETY: counted entries are written and never change.
    registered(type_id.0.into())
        .map(|_| unsafe { &*TABLE.load(Ordering::Relaxed).add(type_id.0 as usize - FIRST as usize) })
}

pub fn has_callback(block: Block) -> bool {
    get(block.type_id()).is_some_and(|known| known.trace.is_some())
}

pub fn any_has_callback() -> bool {
    ANY_HAS_CALLBACK.load(Ordering::Relaxed)
}

/// What reports call blocks of this type.
pub fn name(type_id: TypeId) -> &'static [u8] {
    match type_id {
        TypeId::MANUAL => b"malloc",
        TypeId::CONSERVATIVE => b"conservative",
        TypeId::LEAF => b"leaf",
        WEAK => b"weak reference",
        _ => get(type_id).and_then(|known| known.name.as_deref()).unwrap_or(b"unnamed"),
    }
}

pub fn at_fork(step: Fork) {
    REGISTERING.at_fork(step);
}
