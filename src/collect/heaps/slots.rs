//! The table of private heaps, by the high bits of their addresses.
//!
//! A program's handle is the address of its heap's entry. The table is never unmapped, so any handle can be checked.

use core::mem::offset_of;
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use hunkgc_report_format::outline::SlotFields;

use super::private::PrivateHeap;
use crate::base::address::{Address, Span};
use crate::base::fallible::{self, Zeroable};
use crate::base::relaxed::Relaxed;
use crate::heap::cache::Cache;
use crate::heap::cache::bin::Bins;
use crate::heap::process::HEAP;
use crate::heap::store::space::{self, SLOT, Space};
use crate::os::libc::threads::Fork;
use crate::runtime::lock::Lock;
use crate::runtime::thread;

/// How many places in the address space are tried, which other mappings or a limit on them may all refuse.
const TRIES: usize = 64;

#[repr(C, align(16))]
pub struct HeapSlot {
    /// The bins of the innermost road, or blank ones while allocations are sampled. Only a heap's first slot has any.
    /// `hunkgc_inline.h` reads this word.
    road: AtomicPtr<Bins>,
    heap: AtomicPtr<PrivateHeap>,
}

// SAFETY: null pointers.
unsafe impl Zeroable for HeapSlot {}

const SLOTS: usize = (1 << 47) / SLOT + 1;
/// Stands for the table's address until there is one. No handle is near it.
const NO_TABLE: usize = 0xa5a5 << 48;

static TABLE: AtomicUsize = AtomicUsize::new(NO_TABLE);
/// Where the search for free slots goes on. It moves on, so that stale handles and pointers stay invalid for long.
static CURSOR: Lock<usize> = Lock::new(0);

/// For `hunkgc stats`.
pub const TABLE_WORD: *const u8 = (&raw const TABLE).cast();
pub const FIELDS: SlotFields = SlotFields {
    count: SLOTS as u64,
    size: size_of::<HeapSlot>() as u64,
    heap: offset_of!(HeapSlot, heap) as u64,
    directory: offset_of!(PrivateHeap, heap.directory) as u64,
};

#[inline(always)]
fn table() -> &'static [HeapSlot] {
    match TABLE.load(Ordering::Acquire) {
        NO_TABLE => &[],
        // SAFETY: the table is never freed.
        table => unsafe { core::slice::from_raw_parts(table as *const HeapSlot, SLOTS) },
    }
}

impl HeapSlot {
    /// The slot that a handle names, whether or not it holds a heap.
    #[inline(always)]
    pub fn of_handle(handle: Address) -> Option<&'static HeapSlot> {
        HeapSlot::with_handle(handle, Some)
    }

    /// Calls `read` with that slot. In a fast path this saves the test for null that an optional slot would need.
    #[inline(always)]
    pub fn with_handle<T>(handle: Address, read: impl FnOnce(&'static HeapSlot) -> Option<T>) -> Option<T> {
        // A misaligned handle rotates out of range.
        let index = handle.get().wrapping_sub(TABLE.get()).rotate_right(size_of::<HeapSlot>().ilog2());
        // SAFETY: the handle is the address of an entry.
        if index < SLOTS { read(unsafe { &*handle.as_ptr::<HeapSlot>() }) } else { None }
    }

    /// The bins for the fast path of the heap whose handle this is.
    #[inline(always)]
    pub fn road(&self) -> Option<&'static Bins> {
        // SAFETY: a heap keeps its innermost road, and clears this before it goes.
        unsafe { self.road.load(Ordering::Relaxed).as_ref() }
    }

    pub(super) fn set_road(&self, road: &Cache) {
        self.road.store(thread::unless_sampling(Address::of(&road.bins)).as_ptr(), Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn heap(&self) -> Option<&'static PrivateHeap> {
        // SAFETY: a heap clears this before it goes, and the program does not use a heap while it destroys it.
        unsafe { self.heap.load(Ordering::Acquire).as_ref() }
    }
}

/// The private heap whose slots hold `address`.
#[inline(always)]
pub fn around(address: Address) -> Option<&'static PrivateHeap> {
    table().get(address.get() / SLOT)?.heap()
}

/// Every private heap. The world must be stopped, or the table locked.
pub fn all() -> impl Iterator<Item = &'static PrivateHeap> {
    table().iter().filter(|slot| slot.road().is_some()).filter_map(HeapSlot::heap)
}

/// Calls `each` with every private heap, while none is made or destroyed. Their threads may be using them.
pub fn for_each_locked(each: impl FnMut(&'static PrivateHeap)) {
    let _cursor = CURSOR.lock();
    all().for_each(each);
}

/// Finds addresses for `span` bytes of pages, has `make` build a heap there, and enters it in its slots.
pub(super) fn occupy(
    span: usize,
    make: impl FnOnce(Space, &'static [HeapSlot]) -> Option<Box<PrivateHeap>>,
) -> Option<&'static HeapSlot> {
    let mut cursor = CURSOR.lock();
    if table().is_empty() {
        TABLE.store(Box::leak(fallible::try_zeroed_slice::<HeapSlot>(SLOTS)?).as_ptr() as usize, Ordering::Release);
    }
    // Programs and sanitizers use the lowest addresses, and the kernel starts from the highest.
    let existing = space::address_space() / SLOT;
    let usable = existing / 8 + 1..existing - existing / 32;
    let count = Space::extent(span).div_ceil(SLOT);
    let (process, start_of) = (HEAP.reach(), |slot: usize| Address::new(slot * SLOT));
    let is_free = |&first: &usize| {
        let slots = first..first + count;
        let spares_process = !process.overlaps(Span::new(start_of(slots.start), start_of(slots.end)));
        slots.end <= usable.end && spares_process && table()[slots].iter().all(|slot| slot.heap().is_none())
    };
    let (mut from, mut leap) = ((*cursor).max(usable.start), 1);
    for _ in 0..TRIES {
        let first = (from..usable.end).chain(usable.start..from.min(usable.end)).find(is_free)?;
        if let Some(space) = Space::at(start_of(first), span) {
            let slots = &table()[first..first + count];
            let heap = Box::leak(make(space, slots)?);
            slots[0].set_road(heap.road());
            slots.iter().for_each(|slot| slot.heap.store(heap, Ordering::Release));
            *cursor = first + count;
            return Some(&slots[0]);
        }
        (from, leap) = (first + leap, (leap * 2).min(usable.len() / 16 + 1));
    }
    None
}

/// Removes the heap whose first slot this is from the table, and frees it.
///
/// # Safety
/// No reference to the heap may be in use.
pub(in crate::collect) unsafe fn vacate(first: &HeapSlot) {
    let _cursor = CURSOR.lock();
    let (heap, Some(slots)) = (first.heap.load(Ordering::Relaxed), first.heap().map(|heap| heap.slots)) else { return };
    first.road.store(core::ptr::null_mut(), Ordering::Relaxed);
    slots.iter().for_each(|slot| slot.heap.store(core::ptr::null_mut(), Ordering::Relaxed));
    // SAFETY: `occupy` leaked the box, and nothing leads to it any more.
    drop(unsafe { Box::from_raw(heap) });
}

pub fn at_fork(step: Fork) {
    if step == Fork::Before {
        CURSOR.at_fork(step);
    }
    // A leak check in the child reads every private heap's directory and mappings.
    all().for_each(|private| private.heap.at_fork(step));
    if step != Fork::Before {
        CURSOR.at_fork(step);
    }
}
