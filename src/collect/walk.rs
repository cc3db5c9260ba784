//! Showing the program every collectable block of a heap.
//!
//! The walk goes by a copy of the bitmaps, so the heap runs meanwhile, and the walk ends however much is allocated. Until
//! then nothing is collected or moved, or it would miss blocks.

use core::ops::ControlFlow;
use core::sync::atomic::Ordering;

use super::heaps::AnyHeap;
use super::inhibit::InternalInhibition;
use super::pause::{self, Pause, Terms};
use crate::base::address::Address;
use crate::base::bits::ones;
use crate::base::errno::Errno;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::heap::page::kind::Kind;
use crate::os::arch;
use crate::runtime::thread::{Busy, local};

/// The blocks of one bitmap word.
struct Word {
    first: Address,
    size: usize,
    live: u64,
}

fn copy_bitmaps(pause: &Pause) -> Option<Vec<Word>> {
    let pages = pause.pages().filter(|page| page.kind() != Kind::Manual);
    let words = pages.flat_map(|page| {
        let size = page.block_size();
        (0..page.words()).map(move |word| Word { first: page.address_of(word * 64), size, live: page.live(word) })
    });
    fallible::try_collect(words.filter(|word| word.live != 0))
}

/// Calls `each` with the blocks that there are now, and that still exist when their turn comes.
pub fn walk(owner: AnyHeap, mut each: impl FnMut(Address) -> ControlFlow<()>) -> Result<(), Errno> {
    if local().is_marking.get() || Busy::now() {
        return Err(Errno::BUSY);
    }
    let _inhibition = matches!(owner, AnyHeap::Process).then(InternalInhibition::begin);
    let terms = Terms { starts_markers: None, ..Terms::for_search(true) };
    let words = pause::pause(owner, terms, copy_bitmaps).map_err(|_| Errno::BUSY)?.ok_or(Errno::NO_MEMORY)?;
    let walks = if let AnyHeap::Private(private) = owner { Some(&private.walks) } else { None };
    walks.inspect(|walks| _ = walks.fetch_add(1, Ordering::Relaxed));
    let mut addresses = words.iter().flat_map(|word| ones(word.live).map(|bit| word.first + bit * word.size));
    let _ = addresses.try_for_each(|address| match AnyHeap::find_start(address) {
        Some((_, block)) if block.page.kind() != Kind::Manual => arch::holding(address, || each(address)),
        _ => ControlFlow::Continue(()),
    });
    walks.inspect(|walks| _ = walks.fetch_sub(1, Ordering::Relaxed));
    Ok(())
}
