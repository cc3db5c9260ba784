//! Suggests suppressions. Each names the whole [path](crate::report::path) of one leak, so that it outlasts a rebuild and
//! hides no later leak through the same allocation wrapper.

use super::parse::LONGEST_LINE;
use crate::report::path::{Call, SEPARATOR};
use crate::report::{Code, Leak, Report};
use crate::terminal::{clean, count};
use std::collections::HashSet;

/// The line that hides leaks from a stack.
pub fn suggestion(code: &Code, stack: &[usize]) -> Option<String> {
    let mut calls = Vec::from_iter(code.path(stack).iter().map(|(call, _)| call.to_string()));
    let mut length = "stack:...".len();
    let too_long = calls.iter().position(|call| {
        length += call.len() + SEPARATOR.len();
        length > LONGEST_LINE
    });
    if let Some(position) = too_long {
        calls.truncate(position);
        calls.extend((position > 0).then(|| "...".into()));
    }
    (!calls.is_empty()).then(|| format!("stack:{}", calls.join(SEPARATOR)))
}

/// The text that hides a report's leaks, less the lines that have been `written` before.
pub fn for_report(report: &Report, written: &mut HashSet<String>) -> String {
    let mut text = String::new();
    for leak in &report.leaks {
        let line = suggestion(&report.code, &leak.direct.origin.stack);
        if line.as_ref().is_none_or(|line| written.insert(line.clone())) {
            let (bytes, blocks) = (count(leak.total().bytes, "byte"), count(leak.total().blocks, "block"));
            text += &clean(&format!("# {}: {bytes} in {blocks}, {}", report.program, leak.direct.site));
            if lacks_names(&report.code, leak) {
                text += "\n# In another build, a frame with no name matches any such frame of its module.";
            }
            text += &format!("\n{}\n", line.as_deref().unwrap_or("# Only a leak with a stack can be suppressed."));
        }
    }
    text
}

fn lacks_names(code: &Code, leak: &Leak) -> bool {
    code.path(&leak.direct.origin.stack).iter().any(|(call, _)| matches!(call, Call::Unnamed { .. }))
}
