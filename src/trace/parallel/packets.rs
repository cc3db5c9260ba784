//! Packets: batches of work that change hands between markers.

use core::ptr::NonNull;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

use crate::base::fallible::{self, Zeroable};
use crate::runtime::lock::Lock;
use crate::trace::work::Work;

pub const PACKET_LEN: usize = 510;

struct Contents {
    next: Option<Packet>,
    len: usize,
    items: [Work; PACKET_LEN],
}

// SAFETY: numbers, and an optional pointer.
unsafe impl Zeroable for Contents {}

/// A batch of items. It belongs to whoever has this value, and lives as long as its [`PacketPool`].
pub struct Packet(NonNull<Contents>);

// SAFETY: the value is the only way to its contents.
unsafe impl Send for Packet {}

impl Packet {
    fn contents(&mut self) -> &mut Contents {
        // SAFETY: the value is the only way to its contents, which the pool keeps.
        unsafe { self.0.as_mut() }
    }

    pub fn items(&mut self) -> &[Work] {
        let contents = self.contents();
        &contents.items[..contents.len]
    }
}

#[derive(Default)]
struct PacketList(Option<Packet>);

impl PacketList {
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
    empty: PacketList,
    full: PacketList,
}

/// One trace's packets: the empty ones, and the full ones that any marker may take.
#[derive(Default)]
pub struct PacketPool {
    stock: Lock<Stock>,
    has_full: AtomicBool,
}

impl PacketPool {
    /// A packet of `items`, unless memory is short.
    pub fn pack(&self, items: &[Work]) -> Option<Packet> {
        let mut stock = self.stock.lock();
        let packet = stock.empty.pop().or_else(|| {
            if stock.unused == 0 {
                // The first slab is small enough to need no mapping of its own.
                let len = if stock.slabs.is_empty() { 8 } else { 64 };
                let slab = (!stock.is_starved).then(|| fallible::try_zeroed_slice(len)).flatten();
                stock.is_starved = slab.and_then(|slab| fallible::try_push(&mut stock.slabs, slab)).is_none();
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
