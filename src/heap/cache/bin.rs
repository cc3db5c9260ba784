//! Bins: the fast paths. A bin serves one class and kind for one thread or road, with no lock and no atomic update.
//!
//! There are two sorts: [`manual`](super::manual) and [`bump`](super::bump). A bin of zero bytes is valid and empty.

use core::cell::Cell;
use core::ffi::c_void;
use core::mem::offset_of;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::{AtomicBool, Ordering};

use super::bump::BumpBin;
use super::manual::{Freed, ManualBin};
use crate::base::address::{Address, AtomicAddress};
use crate::base::relaxed::Relaxed;
use crate::heap::page::Page;
use crate::heap::page::block::Block;
use crate::heap::page::class::MANUAL_CLASSES;
use crate::heap::page::class::{ByExactSize, BySize, CLASSES, Class, LARGEST_LISTED, PAGE, divide};
use crate::heap::page::directory::Directory;
use crate::heap::page::kind::{Kind, TypeId};
use crate::os::arch;
use crate::os::arch::materialize;
use crate::os::kernel::time;

/// Names a bin within its cache.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BinId {
    pub kind: Kind,
    pub class: Class,
}

impl BinId {
    pub const COUNT: usize = MANUAL_CLASSES + (Kind::ALL.len() - 1) * CLASSES;

    pub fn of(page: &Page) -> BinId {
        BinId { kind: page.kind(), class: page.class() }
    }

    pub fn from_index(index: usize) -> BinId {
        let (kind, class) = index.checked_sub(MANUAL_CLASSES).map_or((0, index), |it| (1 + it / CLASSES, it % CLASSES));
        BinId { kind: Kind::ALL[kind], class: Class::from_index(class as u8) }
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.class.index() + (self.kind as usize).checked_sub(1).map_or(0, |kind| MANUAL_CLASSES + kind * CLASSES)
    }
}

/// What every bin starts with.
#[repr(C)]
pub struct Bin {
    pub(in crate::heap) page: Cell<Option<&'static Page>>,
    /// The address of the cache, once the bin has had a page.
    pub(in crate::heap) cache: AtomicAddress,
    /// Where the search of the page goes on.
    pub(in crate::heap) next_word: AtomicU32,
    /// Odd only in a bump bin that is not in the middle of changing what it has claimed.
    pub(in crate::heap) version: AtomicU32,
}

impl Bin {
    /// The current page, with its next word that has a free hunk.
    #[inline(always)]
    pub(super) fn next_free_word(&self) -> Option<(&'static Page, usize)> {
        let page = self.page.get()?;
        (self.next_word.get() as usize..page.words()).find(|&word| page.free(word).get() != 0).map(|word| (page, word))
    }
}

/// All the bins of a cache.
#[repr(C)]
pub struct Bins {
    /// A safepoint has found nothing to do, and little has been allocated since. `hunkgc_inline.h` reads this byte.
    pub is_settled: AtomicBool,
    /// Another thread is giving back the memory of free hunks: see `handshake.rs`.
    pub(super) is_being_trimmed: AtomicBool,
    /// The directory as it was when a bin last got a page: its addresses, and where the entry for address 0 would be.
    /// Counting from the first entry would save `free` an instruction, but make it wait for one more.
    base: Cell<Address>,
    size: Cell<usize>,
    entries: Cell<*const Page>,
    /// The fast paths serve the sizes below this. In blank bins it is 0, so a thread that samples loses little time there.
    served: Cell<usize>,
    manual: [ManualBin; MANUAL_CLASSES],
    collectable: [BumpBin; BinId::COUNT - MANUAL_CLASSES],
}

const fn manual_offset(index: usize) -> usize {
    offset_of!(Bins, manual) + index * size_of::<ManualBin>()
}

/// Where the manual bin of each small size lies. Fitted classes change it.
static MANUAL: ByExactSize = BySize::new(manual_offset(0), size_of::<ManualBin>());

const _: () = assert!(offset_of!(Bins, is_settled) == 0);

impl Bins {
    /// Where the cursor of each small size lies, for a kind other than manual.
    pub const fn cursors(kind: Kind) -> BySize {
        let first = offset_of!(Bins, collectable) + (kind as usize - 1) * CLASSES * size_of::<BumpBin>();
        BySize::new(first + BumpBin::CURSOR_OFFSET, size_of::<BumpBin>())
    }

    #[inline(always)]
    pub fn manual(&self, class: Class) -> &ManualBin {
        &self.manual[class.index()]
    }

    /// The bin for a kind other than manual.
    #[inline(always)]
    pub(in crate::heap) fn collectable(&self, id: BinId) -> &BumpBin {
        &self.collectable[id.index() - MANUAL_CLASSES]
    }

    #[inline(always)]
    pub fn get(&self, id: BinId) -> &Bin {
        if id.kind == Kind::Manual { &self.manual(id.class).bin } else { &self.collectable(id).bin }
    }

    /// Allocates a block, if that takes no more than a few stores.
    #[inline(always)]
    pub fn take(&self, type_id: TypeId, class: Class) -> Option<Address> {
        match type_id.kind() {
            Kind::Manual => self.manual(class).take(self),
            kind => self.collectable(BinId { kind, class }).take(type_id),
        }
    }

    /// The `size`, if the fast paths serve it.
    #[inline(always)]
    fn small(&self, size: usize) -> Option<usize> {
        (size < self.served.get()).then(|| {
            // SAFETY: no greater limit is stored.
            unsafe { core::hint::assert_unchecked(size <= LARGEST_LISTED) };
            size
        })
    }

    /// The manual bin of a small size.
    #[inline(always)]
    pub(super) fn manual_for(&self, size: usize) -> Option<&ManualBin> {
        let bin = materialize(Address::of(self) + MANUAL.get(size)?);
        // SAFETY: the offset is that of a class's manual bin.
        unsafe {
            core::hint::assert_unchecked(!bin.is_null());
            Some(&*bin.as_ptr())
        }
    }

    /// Like [`Bins::take`] for a small size, with the bin one look-up away.
    #[inline(always)]
    pub fn take_small(&self, type_id: TypeId, size: usize) -> Option<Address> {
        static COLLECTABLE: BySize = BySize::new(offset_of!(Bins, collectable), size_of::<BumpBin>());
        let (bins, size) = (self as *const Bins, self.small(size)?);
        match type_id.kind() {
            Kind::Manual => self.manual_for(size)?.take(self),
            // SAFETY: the offset is that of a class's first collectable bin.
            kind => unsafe {
                let first = bins.byte_add(COLLECTABLE.get(size)?).cast::<BumpBin>();
                (*first.add((kind as usize - 1) * CLASSES)).take(type_id)
            },
        }
    }

    /// Allocates a small manual block whose `size` is a multiple of its alignment, if that takes no more than a few stores.
    ///
    /// Every hunk of the fixed class of such a size has that alignment.
    #[inline(always)]
    pub fn take_aligned(&self, size: usize) -> Option<Address> {
        static FIXED: BySize = BySize::new(manual_offset(0), size_of::<ManualBin>());
        // SAFETY: the offset is that of a class's manual bin.
        unsafe { &*core::ptr::from_ref(self).byte_add(FIXED.get(size)?).cast::<ManualBin>() }.take(self)
    }

    /// Sends the small sizes that a `fitted` class holds to its bin, from that of the class that served them.
    pub(super) fn redirect(from: Class, fitted: Class) {
        MANUAL.replace(fitted.size(), manual_offset(from.index()), manual_offset(fitted.index()));
    }

    /// Returns the address of a block that was just taken, once no other thread could be giving its memory back.
    #[inline(always)]
    pub(super) fn once_trimmed(&self, address: Address) -> Address {
        #[cold]
        #[inline(never)]
        extern "C" fn wait(address: Address, bins: &Bins) -> *mut c_void {
            // The trimmer is busy, so no stop finds it with the flag up.
            (0..).take_while(|_| bins.is_being_trimmed.load(Ordering::Acquire)).for_each(time::back_off);
            materialize(address).as_ptr()
        }
        // SAFETY: that is the flag's offset.
        let is_trimmed = unsafe { arch::is_raised::<{ offset_of!(Bins, is_being_trimmed) }>(Address::of(self)) };
        // As a pointer, the answer is that of `malloc` as it stands, which can then jump to the function.
        Address::of(if is_trimmed { wait(address, self) } else { address.as_ptr() })
    }

    /// Lets the fast paths find every page that the heap has now.
    pub(in crate::heap) fn follow(&self, directory: &Directory) {
        let span = directory.span();
        self.base.set(span.start);
        self.size.set(span.len());
        self.served.set(LARGEST_LISTED + 1);
        self.entries.set(directory.entries().wrapping_sub(span.start.get() / PAGE));
    }

    /// The hunk that starts at `address`, live or not, if its page belongs to a manual bin of these and has no flag.
    ///
    /// It does not ask the directory, since the copy here lies beside the bins and is quicker to reach.
    #[inline(always)]
    fn own_hunk(&self, address: Address) -> Option<(&ManualBin, Block)> {
        let offset = address.offset_from(self.base.get());
        if offset >= self.size.get() {
            return None;
        }
        // SAFETY: the page has had an entry, and entries stay mapped.
        let entry: &'static Page =
            unsafe { &*materialize(Address::of(self.entries.get().wrapping_add(address.get() / PAGE))).as_ptr() };
        let owner = entry.owner.get();
        // The page is ours if its owner word, with no flag, is the address of one of our manual bins. Those lie after the
        // start of `self` and before the collectable ones, so one wrapping subtraction and one comparison test that.
        if (self as *const Bins as usize).wrapping_sub(owner) <= offset_of!(Bins, collectable).wrapping_neg() {
            return None;
        }
        // SAFETY: only the owner changes the shape of its pages.
        let (first, reciprocal) = unsafe { (entry.first.settled(), entry.reciprocal.settled()) };
        let (index, true) = divide(address.offset_from(first), reciprocal) else {
            core::hint::cold_path();
            return None;
        };
        // SAFETY: an owner is a bin, and this one lies among the manual ones.
        unsafe {
            core::hint::assert_unchecked(owner != 0);
            Some((&*(owner as *const ManualBin), Block { page: entry, index }))
        }
    }

    /// Frees `address` if it is a live manual hunk of these bins.
    #[inline(always)]
    pub fn put(&self, address: Address) -> Freed {
        self.own_hunk(address).map_or(Freed::Refused, |(bin, hunk)| bin.put(hunk, address))
    }

    /// The size of the block at `address`, if [`Bins::put`] would free it.
    #[inline(always)]
    pub fn size_of(&self, address: Address) -> Option<usize> {
        let (_, hunk) = self.own_hunk(address)?;
        (hunk.free_word().get() & hunk.bit() == 0).then(|| hunk.page.size.get() as usize)
    }
}
