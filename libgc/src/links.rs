//! Disappearing links: words that are cleared when a block dies.
//!
//! A short link is cleared before finalizers revive anything, and a long one only when the block is really freed.

use core::ffi::c_int;

use hunkgc::embed::{Address, AddressMap, Fork, HEAP, Lock, WORD, address_map, print_line};

use crate::messages::fail;
use crate::pointers::{GC_base, is_dead};
use crate::{DUPLICATE, NO_MEMORY, NOT_FOUND, SUCCESS, UNIMPLEMENTED, leaks};

/// The block that each link, by its address, depends on.
pub struct Links(Lock<AddressMap<Address>>);

pub static SHORT: Links = Links(Lock::new(address_map()));
pub static LONG: Links = Links(Lock::new(address_map()));

fn check(link: Address) {
    if link.is_null() || !link.is_aligned(WORD) {
        fail(format_args!("{link} cannot be a disappearing link: it must be the address of an aligned word"));
    }
}

impl Links {
    fn register(&self, link: Address, block: Address) -> c_int {
        check(link);
        if leaks::are_sought() {
            return UNIMPLEMENTED;
        }
        let mut links = self.0.lock();
        if links.try_reserve(1).is_err() {
            return NO_MEMORY;
        }
        links.insert(link, block).map_or(SUCCESS, |_| DUPLICATE)
    }

    fn unregister(&self, link: Address) -> c_int {
        self.0.lock().remove(&link).is_some().into()
    }

    fn relocate(&self, old: Address, new: Address) -> c_int {
        check(new);
        let mut links = self.0.lock();
        let Some(&block) = links.get(&old) else { return NOT_FOUND };
        if old == new {
            SUCCESS
        } else if links.contains_key(&new) {
            DUPLICATE
        } else if links.try_reserve(1).is_err() {
            NO_MEMORY
        } else {
            links.remove(&old);
            links.insert(new, block);
            SUCCESS
        }
    }

    pub fn print(&self, name: &str) {
        self.0.lock().iter().for_each(|(link, block)| print_line(format_args!("{name} at {link}, for {block}")));
    }

    /// Clears and forgets the links whose blocks are unmarked.
    pub fn clear_dead(&self) {
        let is_freed = |link| HEAP.directory.block_at(link).is_none() && HEAP.ever_held(link);
        for (link, _) in self.0.lock().extract_if(|_, &mut block| is_dead(block)).filter(|&(link, _)| !is_freed(link)) {
            // SAFETY: the client keeps a link writable while it is registered.
            unsafe { link.as_ptr::<Address>().write(Address::NULL) };
        }
    }

    /// Forgets the links that lie in unmarked blocks.
    pub fn forget_dangling(&self) {
        let mut links = self.0.lock();
        links.retain(|&link, _| !is_dead(link));
        crate::tables::fit(&mut links);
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
