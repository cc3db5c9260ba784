//! Work for markers: items of one word, and packets of them that change hands.

use core::ptr::NonNull;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

use crate::heap::traced::Trace;
use crate::os::lock::Lock;
use crate::os::own::{self, Zeroable};
use crate::os::{Span, WORD};

/// The longest span in one item. Longer ones are split, so that markers can share them.
pub const LONGEST_SPAN: usize = 32 << 10;
pub const SHORT_SPAN: usize = 1 << 10;
pub const PACKET_LEN: usize = 510;
const SIZE_SHIFT: u32 = 48;
const TAG_MASK: usize = 7;

/// What to do with an item's address.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Task {
    /// Scan conservative words.
    Words = Trace::Words as u8,
    /// Scan the block, by its type.
    Block = Trace::Typed as u8,
    /// Scan every live block of the manual page.
    Page = 4,
    /// Show the block to the visitor.
    Notice = 5,
    /// Scan words that are all pointers.
    Pointers = 6,
}

/// An aligned address, with a task in its low bits and a size in its high ones.
#[derive(Clone, Copy)]
pub struct Work(usize);

impl Work {
    #[inline(always)]
    pub fn new(task: Task, address: usize, size: usize) -> Work {
        Work(address | task as usize | size << SIZE_SHIFT)
    }

    /// The work for a hunk of a page that is traced this way. It must not be done for a leaf.
    #[inline(always)]
    pub fn for_hunk(trace: Trace, address: usize, size: usize) -> Work {
        Work(address | trace as usize | size << SIZE_SHIFT)
    }

    #[inline(always)]
    pub fn is(self, task: Task) -> bool {
        self.0 & TAG_MASK == task as usize
    }

    /// Whether it is a span of conservative words that is shorter than [`SHORT_SPAN`], and a whole number of pairs.
    #[inline(always)]
    pub fn is_short_words(self) -> bool {
        const SIZE_BITS_TESTED: usize = !(SHORT_SPAN - 1) | WORD;
        self.0 & (SIZE_BITS_TESTED << SIZE_SHIFT | TAG_MASK) == Task::Words as usize
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0 & ((1 << SIZE_SHIFT) - 1) & !TAG_MASK
    }

    /// The last word of the item's first 64 bytes, which may lie in a second cache line. An item with no size has 64.
    #[inline(always)]
    pub fn last_near_word(self) -> usize {
        self.address() + (self.0 >> SIZE_SHIFT).wrapping_sub(WORD).min(64 - WORD)
    }

    #[inline(always)]
    pub fn span(self) -> Span {
        self.address()..self.address() + (self.0 >> SIZE_SHIFT)
    }
}

struct Contents {
    next: Option<Packet>,
    len: usize,
    items: [Work; PACKET_LEN],
}

// SAFETY: numbers, and an optional pointer.
unsafe impl Zeroable for Contents {}

/// A batch of items. It belongs to whoever has this value, and lives as long as its [`Depot`].
pub struct Packet(NonNull<Contents>);

// SAFETY: the value is the only way to its contents.
unsafe impl Send for Packet {}

impl Packet {
    fn contents(&mut self) -> &mut Contents {
        // SAFETY: the value is the only way to its contents, which the depot keeps.
        unsafe { self.0.as_mut() }
    }

    pub fn items(&mut self) -> &[Work] {
        let contents = self.contents();
        &contents.items[..contents.len]
    }
}

#[derive(Default)]
struct Pile(Option<Packet>);

impl Pile {
    fn push(&mut self, mut packet: Packet) {
        packet.contents().next = self.0.take();
        self.0 = Some(packet);
    }

    fn pop(&mut self) -> Option<Packet> {
        let mut packet = self.0.take()?;
        self.0 = packet.contents().next.take();
        Some(packet)
    }
}

#[derive(Default)]
struct Stock {
    slabs: Vec<Box<[Contents]>>,
    /// How many packets of the last slab were never used.
    unused: usize,
    /// A slab was refused, and asking again for every item would be slow.
    is_starved: bool,
    empty: Pile,
    full: Pile,
}

/// One trace's packets: the empty ones, and the full ones that any marker may take.
#[derive(Default)]
pub struct Depot {
    stock: Lock<Stock>,
    has_full: AtomicBool,
}

impl Depot {
    /// A packet of `items`, unless memory is short.
    pub fn pack(&self, items: &[Work]) -> Option<Packet> {
        let mut stock = self.stock.lock();
        let packet = stock.empty.pop().or_else(|| {
            if stock.unused == 0 {
                // The first slab is small enough to need no mapping of its own.
                let len = if stock.slabs.is_empty() { 8 } else { 64 };
                let slab = (!stock.is_starved).then(|| own::try_zeroed_slice(len)).flatten();
                stock.is_starved = slab.and_then(|slab| own::try_push(&mut stock.slabs, slab)).is_none();
                (!stock.is_starved).then_some(())?;
                stock.unused = len;
            }
            stock.unused -= 1;
            let unused = stock.unused;
            Some(Packet(NonNull::from(&mut stock.slabs.last_mut()?[unused])))
        });
        drop(stock);
        let mut packet = packet?;
        packet.contents().len = items.len();
        packet.contents().items[..items.len()].copy_from_slice(items);
        Some(packet)
    }

    pub fn recycle(&self, packet: Packet) {
        self.stock.lock().empty.push(packet);
    }

    pub fn offer(&self, packet: Packet) {
        let mut stock = self.stock.lock();
        stock.full.push(packet);
        self.has_full.store(true, SeqCst);
    }

    #[inline]
    pub fn has_offers(&self) -> bool {
        self.has_full.load(SeqCst)
    }

    pub fn take(&self) -> Option<Packet> {
        let mut stock = self.has_offers().then(|| self.stock.lock())?;
        let packet = stock.full.pop();
        self.has_full.store(stock.full.0.is_some(), SeqCst);
        packet
    }
}
