//! The report of a library that has no `hunkgc` command to turn to: modules and offsets, and no suppressions.

use core::fmt::{self, Write};

use hunkgc_report_format::delivery::{Ending, Verdict};
use hunkgc_report_format::{Findings, LeakGroup, paths};

use crate::base::fallible;
use crate::base::text::{Escaped, Text, until_nul};
use crate::os::kernel::file::{File, write_all};
use crate::os::output::print_line_to;

/// A return address of a stack from an epoch, as `addr2line` wants it.
pub struct CallSite<'a>(pub &'a Findings, pub u64, pub u32);

impl fmt::Display for CallSite<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (address, epoch) = (self.1.saturating_sub(1), self.2);
        let mut modules =
            self.0.modules.iter().filter(|it| (it.loaded..it.unloaded.unwrap_or(u32::MAX)).contains(&epoch));
        match modules.find(|module| (module.start..module.end).contains(&address)) {
            Some(module) => write!(out, "({}+{:#x})", Escaped(&module.path), address.wrapping_sub(module.bias)),
            None => write!(out, "{address:#x}"),
        }
    }
}

/// Text that fails to be written when memory is short.
struct Buffer(Vec<u8>);

impl Write for Buffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        fallible::try_extend(&mut self.0, text.bytes()).ok_or(fmt::Error)
    }
}

fn write_group(out: &mut Buffer, findings: &Findings, group: &LeakGroup) -> fmt::Result {
    let (kind, amount) = (if group.held_by.is_none() { "Direct" } else { "Indirect" }, group.amount);
    writeln!(out, "{kind} leak of {} byte(s) in {} object(s) allocated from:", amount.bytes, amount.blocks)?;
    let Some(stack) = group.origin.stack.map(|id| &findings.stacks[id as usize]) else {
        return writeln!(out, "    an unrecorded site: {}-byte blocks\n", group.origin.size);
    };
    writeln!(out, "    #0 {}", Escaped(&stack.allocator))?;
    for (number, &address) in (1..).zip(&stack.returns) {
        writeln!(out, "    #{number} {}", CallSite(findings, address, stack.epoch))?;
    }
    writeln!(out)
}

fn render(findings: &Findings, blocks: u64) -> Option<Vec<u8>> {
    let (mut out, program) = (Buffer(Vec::new()), Escaped(&findings.program));
    writeln!(out, "=={}==ERROR: hunkgc: detected memory leaks in {program}\n", findings.pid).ok()?;
    let mut groups = fallible::try_collect(&findings.leaks)?;
    groups.sort_unstable_by_key(|group| (group.held_by.is_some(), !group.amount.bytes));
    groups.iter().try_for_each(|group| write_group(&mut out, findings, group)).ok()?;
    let bytes: u64 = groups.iter().map(|group| group.amount.bytes).sum();
    writeln!(out, "SUMMARY: hunkgc: {bytes} byte(s) leaked in {blocks} allocation(s).").ok().map(|()| out.0)
}

/// Adds `text` to the log that the options name. Returns false if that cannot be written.
fn write_log(findings: &Findings, text: &[u8]) -> Option<bool> {
    let (pid, name) = (Text::<12>::of(format_args!("{}", findings.pid)), &findings.options.log_path);
    let mut path =
        if name.starts_with(b"/") { Vec::new() } else { fallible::try_concat(&[&findings.directory, b"/"])? };
    fallible::try_extend(&mut path, paths::with_pid(name, pid.as_bytes()).chain([0]))?;
    Some(File::create_or_append(until_nul(&path)).is_ok_and(|log| write_all(log.descriptor(), text)))
}

/// Writes the report, unless memory is short.
pub fn report(findings: &Findings, standard_error: i32) -> Option<Verdict> {
    let say = |text: &[u8]| write_all(standard_error, text);
    say(b"hunkgc: the hunkgc command is missing or failed, so there are no names, suppressions or other formats; \
          install it in the bin directory beside the library's\n");
    let leaked_blocks = findings.leaks.iter().map(|group| group.amount.blocks).sum();
    if leaked_blocks == 0 {
        return Some(Verdict { leaked_blocks, ending: Ending::Unchanged });
    }
    let text = render(findings, leaked_blocks)?;
    match findings.options.log_path.as_slice() {
        b"" | b"stderr" => _ = say(&text),
        b"stdout" => _ = write_all(libc::STDOUT_FILENO, &text),
        _ if write_log(findings, &text)? => {}
        path => {
            print_line_to(standard_error, format_args!("cannot write {}", Escaped(path)));
            return Some(Verdict { leaked_blocks, ending: Ending::Failed });
        }
    }
    Some(Verdict { leaked_blocks, ending: Ending::Leaked })
}
