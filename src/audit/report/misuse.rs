//! The end of a message about a bad `free`: where the block was allocated.

use core::fmt;

use hunkgc_report_format::delivery::NAME_SUBCOMMAND;

use super::deliver;
use super::plain::Call;
use crate::audit::check::catalog::Catalog;
use crate::audit::origins::records;
use crate::heap::block::Block;
use crate::heap::fault::HINT;
use crate::os::output::Escaped;

pub fn tell_origin(block: Block, out: &mut fmt::Formatter) -> fmt::Result {
    let Some(trail) = records::last_of(block).trail() else { return out.write_str(HINT) };
    let (mut catalog, mut name) = (Catalog::new(usize::MAX), [0; 300]);
    let Some(findings) = catalog.stack(trail).and_then(|_| catalog.into_findings()) else { return Ok(()) };
    let stack = &findings.stacks[0];
    match deliver::ask_command(NAME_SUBCOMMAND, &findings, libc::STDERR_FILENO, &mut name) {
        Some(len @ 1..) => write!(out, "; it was allocated from {}", Escaped(&name[..len])),
        _ => write!(out, "; it was allocated from {}", Call(&findings, stack.returns[0], stack.epoch)),
    }
}
