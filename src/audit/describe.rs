//! Saying what an address is. Nothing here locks, so a debugger can call it at any point.

use core::fmt;

use crate::collect::AnyHeap;
use crate::os::output::{Escaped, say};
use crate::os::{Span, WORD, probe};
use crate::trace::types;

/// Shows the first words of a block.
pub struct FirstWords(pub Span);

impl fmt::Display for FirstWords {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (position, address) in self.0.clone().step_by(WORD).take(4).enumerate() {
            let space = if position == 0 { "" } else { " " };
            match probe::try_read::<usize>(address) {
                Some(word) => write!(out, "{space}{word:#x}"),
                None => write!(out, "{space}unreadable"),
            }?;
        }
        Ok(())
    }
}

/// Prints one line about `address`.
pub fn describe(address: usize) {
    let owner = AnyHeap::around(address);
    let directory = &owner.heap().directory;
    let heap = if owner.heap().is_private() { "a private heap" } else { "the process heap" };
    match directory.hunk_at(address) {
        Some(block) if block.is_live() => {
            let (start, size, name) = (block.address(), block.size(), Escaped(types::name(block.type_id())));
            let words = FirstWords(block.span());
            say!(
                "{address:#x} is {} bytes into the live {size}-byte {name} block at {start:#x}, in {heap}: {words}",
                address - start
            )
        }
        Some(hunk) => say!("{address:#x} is in the free {}-byte hunk at {:#x}, in {heap}", hunk.size(), hunk.address()),
        None if directory.entry_at(address).is_some() => say!("{address:#x} is free memory in {heap}"),
        None => say!("{address:#x} is not in any heap"),
    }
}
