//! What records add to messages about a bad `free`: where the block was allocated, and whether in another way.

use core::fmt;
use core::sync::atomic::{AtomicU32, Ordering};

use hunkgc_report_format::delivery::NAME_SUBCOMMAND;

use super::deliver;
use super::plain::CallSite;
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::base::text::Escaped;
use crate::heap::fault::HINT;
use crate::heap::page::block::Block;
use crate::leaks::record::{Family, records};
use crate::leaks::search::catalog::Catalog;
use crate::os::cpp::private;
use crate::os::kernel::threads;
use crate::os::output::say;
use crate::runtime::options;

/// A program that goes on may repeat its mistake millions of times, so only this many stacks get a message.
const MOST_MISMATCHES: usize = 20;

pub fn tell_origin(block: Block, out: &mut fmt::Formatter) -> fmt::Result {
    write_origin(block, true, out)
}

fn write_origin(block: Block, may_run_command: bool, out: &mut fmt::Formatter) -> fmt::Result {
    let Some(stack_key) = records::last_of(block).stack_key() else { return out.write_str(HINT) };
    let (mut catalog, mut name) = (Catalog::new(usize::MAX), [0; 300]);
    let Some(findings) = catalog.stack(stack_key).and_then(|_| catalog.into_findings()) else { return Ok(()) };
    let stack = &findings.stacks[0];
    let ask = || deliver::ask_command(NAME_SUBCOMMAND, &findings, libc::STDERR_FILENO, &mut name);
    match may_run_command.then(ask).flatten() {
        Some(len @ 1..) => write!(out, "; it was allocated from {}", Escaped(&name[..len])),
        _ => write!(out, "; it was allocated from {}", CallSite(&findings, stack.returns[0], stack.epoch)),
    }
}

/// Says that a block of one family is being freed by another, once for each stack. The program goes on.
#[cold]
#[inline(never)]
pub fn tell_mismatch(block: Block, origin: Family, release: Family) {
    static TOLD: [AtomicU32; MOST_MISMATCHES] = [const { AtomicU32::new(0) }; _];
    let record = records::last_of(block);
    let Some(key) = record.stack_key().map(|key| key.0.get()) else { return };
    // The stack takes the first free slot, unless it has an earlier one.
    let claim = |slot: &AtomicU32| slot.compare_exchange(0, key, Ordering::Relaxed, Ordering::Relaxed);
    let Some((position, Ok(_))) =
        TOLD.iter().map(claim).enumerate().find(|(_, had)| had.err().is_none_or(|it| it == key))
    else {
        return;
    };
    if !private::are_all_ours() {
        return;
    }
    let names = |family| match family {
        Family::Malloc => ("malloc", "free"),
        Family::New => ("new", "delete"),
        Family::NewArray => ("new[]", "delete[]"),
    };
    let ((made_by, right), (_, wrong), errno) = (names(origin), names(release), Errno::current());
    // A filter may kill a process that starts another. One that asks for a leak report has to allow that anyway.
    let place = fmt::from_fn(|out| write_origin(block, options::LEAKS.get() || !threads::may_be_filtered(), out));
    let (address, size) = (block.address(), record.size_of(block));
    say!("mismatched {wrong} of {address} ({size}-byte block), which came from {made_by} and needs {right}{place}");
    if position + 1 == MOST_MISMATCHES {
        say!("further mismatched blocks are not reported");
    }
    errno.set();
}
