//! The end of a message about a bad `free`: where the block was allocated.

use core::fmt;

use hunkgc_report_format::delivery::NAME_SUBCOMMAND;

use super::deliver;
use super::plain::CallSite;
use crate::base::text::Escaped;
use crate::heap::fault::HINT;
use crate::heap::page::block::Block;
use crate::leaks::record::records;
use crate::leaks::search::catalog::Catalog;

pub fn tell_origin(block: Block, out: &mut fmt::Formatter) -> fmt::Result {
    let Some(stack_key) = records::last_of(block).stack_key() else { return out.write_str(HINT) };
    let (mut catalog, mut name) = (Catalog::new(usize::MAX), [0; 300]);
    let Some(findings) = catalog.stack(stack_key).and_then(|_| catalog.into_findings()) else { return Ok(()) };
    let stack = &findings.stacks[0];
    match deliver::ask_command(NAME_SUBCOMMAND, &findings, libc::STDERR_FILENO, &mut name) {
        Some(len @ 1..) => write!(out, "; it was allocated from {}", Escaped(&name[..len])),
        _ => write!(out, "; it was allocated from {}", CallSite(&findings, stack.returns[0], stack.epoch)),
    }
}
