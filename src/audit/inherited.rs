//! Which blocks the child of a `fork` got from its parent, and so does not answer for.
//!
//! A record says so itself. For other blocks, a child that is going to be checked copies the bitmaps as it starts. A hunk
//! that it then frees and uses again passes for inherited, which can hide a leak but never invents one.

use core::sync::atomic::{AtomicPtr, Ordering};

use super::origins::records;
use crate::heap::block::Block;
use crate::heap::kind::Kind;
use crate::heap::process::HEAP;
use crate::options::{self, StackMode};
use crate::os::output::say;
use crate::os::own;
use crate::os::relaxed::Relaxed;

enum Estate {
    /// The child records all that it allocates. This holds only until it leaves a gap.
    Unrecorded,
    /// For each word of a bitmap, in order: its first hunk's address, the hunks' size, and the live ones.
    Listed(Vec<((usize, usize), u64)>),
}

static ESTATE: AtomicPtr<Estate> = AtomicPtr::new(core::ptr::null_mut());

fn estate() -> Option<&'static Estate> {
    // SAFETY: only leaked values are stored.
    let estate = unsafe { ESTATE.load(Ordering::Acquire).as_ref() };
    estate.filter(|estate| !(matches!(estate, Estate::Unrecorded) && records::has_gaps()))
}

fn list() -> Option<Estate> {
    let mut words = Vec::new();
    for page in HEAP.directory.pages().filter(|page| page.kind() == Kind::Manual) {
        for word in 0..page.words() {
            own::try_push(&mut words, ((page.address_of(word * 64), page.block_size()), page.live(word)))?;
        }
    }
    Some(Estate::Listed(words))
}

/// Runs in a new child, which has one thread.
pub fn take_stock() {
    let estate = if options::stacks() == StackMode::All {
        Some(Estate::Unrecorded)
    } else {
        options::LEAKS.get().then(list).flatten()
    };
    let estate = estate.and_then(own::try_box).map_or(core::ptr::null_mut(), Box::into_raw);
    if estate.is_null() && options::LEAKS.get() {
        say!("memory is short, so the leaks of this child process may include its parent's");
    }
    // Not writing spares a child that checks nothing the copy of a page.
    if estate != ESTATE.load(Ordering::Relaxed) {
        ESTATE.store(estate, Ordering::Release);
    }
}

/// Whether this is a child that cannot tell. The stacks of its parent's other threads then have to count as roots.
pub fn is_unknown() -> bool {
    records::is_in_fork_child() && estate().is_none()
}

pub fn includes(block: Block) -> bool {
    match (records::of(block), estate()) {
        (record, _) if record.is_live() => record.is_inherited(),
        (_, None) => false,
        (_, Some(Estate::Unrecorded)) => true,
        (_, Some(Estate::Listed(words))) => {
            let key = (block.page.address_of(block.word() * 64), block.size());
            words.binary_search_by_key(&key, |word| word.0).is_ok_and(|position| words[position].1 & block.bit() != 0)
        }
    }
}
