//! What several fuzz targets share.

use hunkgc_cli::report::Report;
use hunkgc_cli::suppress::Suppressions;

/// The rule that hides each group of leaks.
pub fn matches(suppressions: &Suppressions, report: &Report) -> Vec<Option<usize>> {
    let mut matcher = suppressions.matcher();
    let groups = report.leaks.iter().flat_map(|leak| leak.groups().enumerate());
    groups.map(|(position, group)| matcher.first_match(&report.code, &group.origin.stack, position > 0)).collect()
}
