//! The process heap against a model: a table of blocks, each with a size and contents that must stay as written.
//!
//! Threads share the table, so most frees are remote. It is static data, and so the only root of its blocks.

#[path = "support/dice.rs"]
mod dice;
#[path = "support/seeds.rs"]
mod seeds;

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use dice::Dice;
use hunkgc::embed::process::existing_cache;
use hunkgc::embed::{Address, HEAP, Request, TypeId, allocate_manual};
use hunkgc::ffi::blocks::*;
use hunkgc::ffi::stats::{gc_heap_stat, gc_heap_verify, gc_stat_id};

#[global_allocator]
static METADATA: hunkgc::embed::Metadata = hunkgc::embed::Metadata;

static TABLE: [Mutex<Option<Block>>; 4096] = [const { Mutex::new(None) }; _];

/// How often a block was checked that was a guest, or a host, of a mixed page.
static GUESTS_SEEN: AtomicUsize = AtomicUsize::new(0);
static HOSTS_SEEN: AtomicUsize = AtomicUsize::new(0);

/// The kind of block that plain `malloc` gives.
const PLAIN: usize = 4;

struct Block {
    address: usize,
    size: usize,
    /// Every byte holds this, which is never 0. Eight of them are no address.
    byte: u8,
    is_collectable: bool,
    is_zeroed: bool,
}

fn all_are(bytes: &[u8], byte: u8) -> bool {
    bytes.first().is_none_or(|&first| first == byte && bytes[1..] == bytes[..bytes.len() - 1])
}

impl Block {
    fn new(dice: &mut Dice, size: usize) -> Block {
        let kind = dice.below(8);
        Block::of_kind(dice, size, kind)
    }

    fn of_kind(dice: &mut Dice, size: usize, kind: usize) -> Block {
        let mut request = Request::new(TypeId::MANUAL, size);
        request.zeroed = kind == 2;
        if kind == 3 {
            request.alignment = dice.size(22).next_power_of_two();
        }
        let address = match kind {
            0 => gc_alloc(size) as usize,
            1 => gc_alloc_leaf(size) as usize,
            _ => allocate_manual(request).unwrap_or_default().get(),
        };
        assert!(address != 0 && address.is_multiple_of(request.alignment.max(16)), "{address:#x} for {size} bytes");
        let mut block = Block { address, size, byte: 0, is_collectable: kind < 2, is_zeroed: kind == 0 };
        assert!(!request.zeroed || all_are(&block.bytes()[..size], 0), "calloc of {size} bytes is not zero");
        block.refill(dice, 0);
        block
    }

    fn pointer(&self) -> *mut c_void {
        self.address as _
    }

    /// All that is usable.
    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the block is live, and the table's lock makes it this thread's.
        unsafe { std::slice::from_raw_parts_mut(self.pointer().cast(), gc_size(self.pointer())) }
    }

    /// Checks a block of which `kept` bytes have been written, and writes all of it.
    fn refill(&mut self, dice: &mut Dice, kept: usize) {
        let (size, byte, is_zeroed) = (self.size, self.byte, self.is_zeroed);
        assert!(all_are(&self.bytes()[..kept], byte), "resizing to {size} lost some of {kept} bytes");
        assert!(!is_zeroed || all_are(&self.bytes()[kept..], 0), "{size} bytes are not zero past {kept}");
        let byte = 1 + dice.below(255) as u8;
        self.bytes()[..size].fill(byte);
        self.byte = byte;
    }

    fn check(&mut self) {
        let (size, byte) = (self.size, self.byte);
        let page = HEAP.directory.block_at(Address::new(self.address)).expect("a live block").page;
        GUESTS_SEEN.fetch_add(page.holds_guests().into(), Relaxed);
        HOSTS_SEEN.fetch_add(page.is_mixed().into(), Relaxed);
        assert_eq!(gc_base(self.pointer().wrapping_byte_add(size.saturating_sub(1))), self.pointer());
        assert!(all_are(&self.bytes()[..size], byte), "a block of {size} bytes was overwritten");
    }

    fn resize(&mut self, dice: &mut Dice, size: usize) {
        // SAFETY: the block is live.
        self.address = unsafe { gc_realloc(self.pointer(), size) } as usize;
        let kept = size.min(std::mem::replace(&mut self.size, size));
        self.refill(dice, kept);
    }

    fn free(mut self) {
        self.check();
        // SAFETY: the block is live, and goes with this value.
        unsafe { gc_free(self.pointer()) };
    }
}

/// Most sizes are the `usual` one, so that pages fill and empty.
fn any_size(dice: &mut Dice, usual: usize) -> usize {
    match dice.below(8000) {
        0 => (16 << 20) + dice.size(25),
        1..100 => dice.size(21),
        100..3000 => dice.size(14) - 1,
        _ => usual,
    }
}

fn verify() {
    // SAFETY: NULL is the process heap.
    assert_eq!(unsafe { gc_heap_verify(null_mut()) }, 0);
}

/// Fills many pages with one size, and leaves only a few of those blocks, in the table. Their pages can become mixed.
fn thin_out(dice: &mut Dice) {
    let size = dice.pick(&[256, 400, 1024]);
    let blocks: Vec<_> = (0..(4 << 20) / size).map(|_| Block::of_kind(dice, size, PLAIN)).collect();
    for block in blocks {
        let is_kept = dice.one_in(20);
        let dropped = if is_kept { TABLE[dice.below(TABLE.len())].lock().unwrap().replace(block) } else { Some(block) };
        dropped.into_iter().for_each(Block::free);
    }
    HEAP.trim(existing_cache());
}

fn work(seed: u64, steps: usize, drops_garbage: bool) {
    let dice = &mut Dice::new(seed, &[]);
    let (usual, rarity) = (dice.size(11), dice.pick(&[1, 2, 8]));
    thin_out(dice);
    for _ in 0..steps {
        match dice.below(3000) {
            0 => _ = gc_collect(),
            1 => _ = gc_pack(),
            2 => _ = HEAP.trim(existing_cache()),
            3..6 => verify(),
            // This thread sleeps while it is trimmed.
            6..9 => _ = std::thread::spawn(|| HEAP.trim(None)).join().unwrap(),
            _ => {}
        }
        let (mut slot, size) = (TABLE[dice.below(TABLE.len())].lock().unwrap(), any_size(dice, usual));
        match (slot.take(), dice.below(6)) {
            (Some(mut block), choice @ 0..2) => {
                let nearby = block.size * (6 + dice.below(5)) / 8 + dice.below(32);
                block.check();
                block.resize(dice, if choice == 0 { size } else { nearby }.max(1));
                *slot = Some(block);
            }
            (Some(mut block), 2) if block.is_collectable && drops_garbage => block.check(),
            (Some(block), _) => block.free(),
            (None, _) => *slot = dice.one_in(rarity).then(|| Block::new(dice, size)),
        }
    }
}

/// The live bytes that are not in the table.
fn unlisted_bytes() -> usize {
    let usable = |block: &mut Block| {
        block.check();
        block.bytes().len()
    };
    let listed: usize = TABLE.iter().map(|slot| slot.lock().unwrap().as_mut().map_or(0, usable)).sum();
    // SAFETY: NULL is the process heap.
    let live = unsafe { gc_heap_stat(null_mut(), MaybeUninit::new(gc_stat_id::GC_STAT_LIVE_BYTES)) };
    (live as usize).checked_sub(listed).expect("at least the table's blocks are live")
}

fn run_threads(seed: u64, drops_garbage: bool) {
    let start = |thread| std::thread::spawn(move || work(seed * 8 + thread, 8000, drops_garbage));
    (0..=seed % 5).map(start).collect::<Vec<_>>().into_iter().for_each(|thread| thread.join().unwrap());
    verify();
}

#[test]
fn blocks_keep_their_contents_and_every_byte_is_accounted_for() {
    seeds::for_each_seed(15, |seed| {
        run_threads(seed, false);
        assert_eq!(unlisted_bytes(), 0);
    });
    assert!(GUESTS_SEEN.load(Relaxed) > 0 && HOSTS_SEEN.load(Relaxed) > 0, "no page was mixed");
    seeds::for_each_seed(5, |seed| run_threads(seed, true));
    let garbage = unlisted_bytes();
    assert_eq!(gc_collect(), garbage - unlisted_bytes());
    TABLE.iter().filter_map(|slot| slot.lock().unwrap().take()).for_each(Block::free);
    verify();
}
