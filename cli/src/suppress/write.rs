//! Suggests suppressions. They name functions and not addresses, so that they outlast a rebuild.

use crate::report::{Code, Report, base_name};
use crate::terminal::{clean, count, is_unprintable};
use std::collections::HashSet;

/// The line that hides leaks from a stack: by its site's function, or in a stripped module by the module.
pub fn suggestion(code: &Code, stack: &[usize]) -> Option<String> {
    let frame = code.site_frame(stack)?;
    let line = match &frame.function {
        Some(function) => format!("leak:^{function}$"),
        None => format!("leak:/{}$", base_name(code.module_path(frame)?)),
    };
    Some(line.replace(|c| is_unprintable(c) || c == char::REPLACEMENT_CHARACTER, "*"))
}

/// The text that hides a report's leaks, less the lines that have been `written` before.
pub fn for_report(report: &Report, written: &mut HashSet<String>) -> String {
    let mut text = String::new();
    for leak in &report.leaks {
        let line = suggestion(&report.code, &leak.direct.origin.stack);
        if line.as_ref().is_none_or(|line| written.insert(line.clone())) {
            let (bytes, blocks) = (count(leak.total().bytes, "byte"), count(leak.total().blocks, "block"));
            text += &clean(&format!("# {}: {bytes} in {blocks}, {}", report.program, leak.direct.site));
            text += &format!("\n{}\n", line.as_deref().unwrap_or("# Only a leak with a stack can be suppressed."));
        }
    }
    text
}
