//! Disappearing links: words that are cleared when a block dies.
//!
//! A short link is cleared before finalizers revive anything, and a long one only when the block is really freed.

use core::ffi::c_int;

use hunkgc::embed::{Address, Fork, HEAP, Lock, SparseMap, WORD, print_line};

use super::leaks;
use crate::base::messages::fail;
use crate::base::pointers::{GC_base, is_dead};
use crate::base::tables;
use crate::{DUPLICATE, NO_MEMORY, NOT_FOUND, SUCCESS, UNIMPLEMENTED};

/// About what one link takes in its table.
const COST: usize = 2 * WORD;

struct Table {
    /// The block that each link depends on, by the number of the link's word.
    blocks: SparseMap<Address>,
    additions: usize,
}

pub struct Links(Lock<Table>);

pub static SHORT: Links = Links(Lock::new(Table { blocks: SparseMap::new(), additions: 0 }));
pub static LONG: Links = Links(Lock::new(Table { blocks: SparseMap::new(), additions: 0 }));

/// The number of an aligned word.
fn number(link: Address) -> Option<usize> {
    link.is_aligned(WORD).then(|| link.get() / WORD)
}

fn link_at(number: usize) -> Address {
    Address::new(number * WORD)
}

#[inline]
fn checked_number(link: Address) -> usize {
    number(link).filter(|_| !link.is_null()).unwrap_or_else(|| {
        fail(format_args!("{link} cannot be a disappearing link: it must be the address of an aligned word"))
    })
}

impl Links {
    fn register(&self, link: Address, block: Address) -> c_int {
        let link = checked_number(link);
        if leaks::are_sought() {
            return UNIMPLEMENTED;
        }
        let Table { blocks, additions } = &mut *tables::open(&self.0);
        let before = blocks.len();
        match blocks.insert(link, block) {
            None => NO_MEMORY,
            Some(()) if blocks.len() == before => DUPLICATE,
            Some(()) => {
                tables::count_addition(additions, COST);
                SUCCESS
            }
        }
    }

    fn unregister(&self, link: Address) -> c_int {
        number(link).and_then(|link| tables::open(&self.0).blocks.remove(link)).is_some().into()
    }

    fn relocate(&self, old: Address, new: Address) -> c_int {
        let (new, blocks) = (checked_number(new), &mut tables::open(&self.0).blocks);
        let Some((old, block)) = number(old).and_then(|old| Some((old, blocks.get(old)?))) else { return NOT_FOUND };
        if old == new {
            SUCCESS
        } else if blocks.get(new).is_some() {
            DUPLICATE
        } else if blocks.insert(new, block).is_none() {
            NO_MEMORY
        } else {
            blocks.remove(old);
            SUCCESS
        }
    }

    pub fn print(&self, name: &str) {
        for (link, block) in self.0.lock().blocks.iter() {
            print_line(format_args!("{name} at {}, for {block}", link_at(link)));
        }
    }

    /// Clears and forgets the links whose blocks are unmarked.
    pub fn clear_dead(&self) {
        self.0.lock().blocks.retain(|link, block| {
            let (link, has_died) = (link_at(link), is_dead(block));
            // A link in a block that has been freed is no longer the client's.
            if has_died && (HEAP.directory.block_at(link).is_some() || !HEAP.ever_held(link)) {
                // SAFETY: the client keeps a link writable while it is registered.
                unsafe { link.as_ptr::<Address>().write(Address::NULL) };
            }
            !has_died
        });
    }

    /// Forgets the links that lie in unmarked blocks.
    pub fn forget_dangling(&self) {
        self.0.lock().blocks.retain(|link, _| !is_dead(link_at(link)));
    }
}

pub fn at_fork(step: Fork) {
    SHORT.0.at_fork(step);
    LONG.0.at_fork(step);
}

#[unsafe(no_mangle)]
extern "C" fn GC_general_register_disappearing_link(link: Address, block: Address) -> c_int {
    SHORT.register(link, block)
}

#[unsafe(no_mangle)]
extern "C" fn GC_register_disappearing_link(link: Address) -> c_int {
    match GC_base(link) {
        Address::NULL => fail(format_args!("GC_register_disappearing_link: {link} is in no block")),
        block => SHORT.register(link, block),
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_unregister_disappearing_link(link: Address) -> c_int {
    SHORT.unregister(link)
}

#[unsafe(no_mangle)]
extern "C" fn GC_move_disappearing_link(old: Address, new: Address) -> c_int {
    SHORT.relocate(old, new)
}

#[unsafe(no_mangle)]
extern "C" fn GC_register_long_link(link: Address, block: Address) -> c_int {
    LONG.register(link, block)
}

#[unsafe(no_mangle)]
extern "C" fn GC_unregister_long_link(link: Address) -> c_int {
    LONG.unregister(link)
}

#[unsafe(no_mangle)]
extern "C" fn GC_move_long_link(old: Address, new: Address) -> c_int {
    LONG.relocate(old, new)
}
