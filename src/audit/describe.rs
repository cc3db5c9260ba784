//! Saying what an address is, and whether a heap is sound.

use core::fmt;

use crate::base::WORD;
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::text::Escaped;
use crate::collect::heaps::AnyHeap;
use crate::collect::pause::{self, Terms};
use crate::os::kernel::probe;
use crate::os::output::say;
use crate::trace::types;

/// Shows the first words of a block.
pub struct FirstWords(pub Span);

impl fmt::Display for FirstWords {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (position, address) in self.0.step_by(WORD).take(4).enumerate() {
            let space = if position == 0 { "" } else { " " };
            match probe::try_read::<usize>(address) {
                Some(word) => write!(out, "{space}{word:#x}"),
                None => write!(out, "{space}unreadable"),
            }?;
        }
        Ok(())
    }
}

/// Prints one line about `address`. This takes no lock, so a debugger can call it at any point.
pub fn describe(address: Address) {
    let owner = AnyHeap::around(address);
    let directory = &owner.heap().directory;
    let heap = if owner.heap().is_private() { "a private heap" } else { "the process heap" };
    match directory.hunk_at(address) {
        Some(block) if block.is_live() => {
            let (start, size, name) = (block.address(), block.size(), Escaped(types::name(block.type_id())));
            let words = FirstWords(block.span());
            say!(
                "{address} is {} bytes into the live {size}-byte {name} block at {start}, in {heap}: {words}",
                address - start
            )
        }
        Some(hunk) => say!("{address} is in the free {}-byte hunk at {}, in {heap}", hunk.size(), hunk.address()),
        None if directory.entry_at(address).is_some() => say!("{address} is free memory in {heap}"),
        None => say!("{address} is not in any heap"),
    }
}

/// Checks a heap's own invariants, and prints the first that is broken.
pub fn verify(owner: AnyHeap) -> Result<(), Errno> {
    let outcome = pause::pause(owner, Terms::default(), |pause| pause.verify());
    let outcome = outcome.inspect_err(|error| say!("cannot verify the heap, because {error}")).or(Err(Errno::BUSY))?;
    outcome.inspect_err(|broken| say!("{broken}")).or(Err(Errno(libc::EFAULT)))
}
