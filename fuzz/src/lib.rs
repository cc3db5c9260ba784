//! The parts of the `hunkgc` command that read files. It is no library, so they are compiled again here.

#[path = "../../cli/src/files.rs"]
pub mod files;
#[path = "../../cli/src/formats/mod.rs"]
pub mod formats;
#[path = "../../cli/src/report/mod.rs"]
pub mod report;
#[path = "../../cli/src/suppress/mod.rs"]
pub mod suppress;
#[path = "../../cli/src/symbols/mod.rs"]
pub mod symbols;
#[path = "../../cli/src/terminal.rs"]
pub mod terminal;

use report::Report;
use suppress::Suppressions;

/// The rule that hides each group of leaks.
pub fn matches(suppressions: &Suppressions, report: &Report) -> Vec<Option<usize>> {
    let mut matcher = suppressions.matcher();
    let groups = report.leaks.iter().flat_map(|leak| leak.groups().enumerate());
    groups.map(|(position, group)| matcher.first_match(&report.code, &group.origin.stack, position > 0)).collect()
}
