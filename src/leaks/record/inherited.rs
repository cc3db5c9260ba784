//! Which blocks the child of a `fork` got from its parent, and so does not answer for.
//!
//! A record says so itself. For other blocks, a child that is going to be checked copies the bitmaps as it starts. A hunk
//! that it then frees and uses again passes for inherited, which can hide a leak but never invents one.

use core::sync::atomic::{AtomicPtr, Ordering};

use super::records;
use crate::base::address::Address;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::heap::page::Page;
use crate::heap::page::block::Block;
use crate::heap::page::kind::Kind;
use crate::heap::process::HEAP;
use crate::os::output::say;
use crate::runtime::options::{self, StackMode};

enum Inheritance {
    /// The child records all that it allocates. This holds only until it leaves a gap.
    Unrecorded,
    /// For each word of a bitmap, in the order of their keys: the live hunks.
    Listed(Vec<(Key, u64)>),
}

/// A word of a bitmap: its page's entry, its position, and the hunks' size.
type Key = (Address, u32, u32);

fn key(page: &Page, word: usize) -> Key {
    (Address::of(page), word as u32, page.block_size() as u32)
}

static INHERITANCE: AtomicPtr<Inheritance> = AtomicPtr::new(core::ptr::null_mut());

fn inheritance() -> Option<&'static Inheritance> {
    // SAFETY: only leaked values are stored.
    let inheritance = unsafe { INHERITANCE.load(Ordering::Acquire).as_ref() };
    inheritance.filter(|inheritance| !(matches!(inheritance, Inheritance::Unrecorded) && records::has_gaps()))
}

fn list() -> Option<Inheritance> {
    let mut words = Some(Vec::new());
    HEAP.for_each_page(|page| {
        let listed = (0..page.words()).map(|word| (key(page, word), page.live(word)));
        words.take_if(|words| page.kind() == Kind::Manual && fallible::try_extend(words, listed).is_none());
    });
    let mut words = words?;
    words.sort_unstable_by_key(|word| word.0);
    Some(Inheritance::Listed(words))
}

/// Runs in a new child, which has one thread.
pub fn note_inherited() {
    let inheritance = if options::stacks() == StackMode::All {
        Some(Inheritance::Unrecorded)
    } else {
        options::LEAKS.get().then(list).flatten()
    };
    let inheritance = inheritance.and_then(fallible::try_box).map_or(core::ptr::null_mut(), Box::into_raw);
    if inheritance.is_null() && options::LEAKS.get() {
        say!("memory is short, so the leaks of this child process may include its parent's");
    }
    // Not writing spares a child that checks nothing the copy of a page.
    if inheritance != INHERITANCE.load(Ordering::Relaxed) {
        INHERITANCE.store(inheritance, Ordering::Release);
    }
}

/// Whether this is a child that cannot tell. The stacks of its parent's other threads then have to count as roots.
pub fn is_unknown() -> bool {
    records::is_in_fork_child() && inheritance().is_none()
}

pub fn includes(block: Block) -> bool {
    match (records::of(block), inheritance()) {
        (record, _) if record.is_live() => record.is_inherited(),
        (_, None) => false,
        (_, Some(Inheritance::Unrecorded)) => true,
        (_, Some(Inheritance::Listed(words))) => {
            let key = key(block.page, block.word());
            words.binary_search_by_key(&key, |word| word.0).is_ok_and(|position| words[position].1 & block.bit() != 0)
        }
    }
}
