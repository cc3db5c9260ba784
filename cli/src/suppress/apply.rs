//! Which groups of leaks the suppressions hide: those whose own site matches, and all that such a group reaches.

use super::Suppressions;
use crate::report::{Amount, Namer, Suppressed};
use hunkgc_report_format::{Findings, LeakGroup, SiteSet};
use std::collections::BTreeMap;

/// The groups that no suppression hides, and what each suppression hid.
pub fn apply<'a>(
    findings: &'a Findings,
    suppressions: &Suppressions,
    namer: &mut Namer,
) -> (Vec<&'a LeakGroup>, Vec<Suppressed>) {
    let mut matcher = None;
    let mut rules: Vec<Option<usize>> = Vec::with_capacity(findings.site_sets.len());
    for set in &findings.site_sets {
        rules.push(match *set {
            SiteSet::One { .. } if suppressions.is_empty() => None,
            SiteSet::One { site } => {
                let stack = namer.stack(findings, site.stack);
                let modules = findings.modules.iter().map(|module| String::from_utf8_lossy(&module.path).into());
                let matcher = matcher.get_or_insert_with(|| suppressions.matcher().among(modules));
                matcher.first_match(&namer.code, &stack, site.indirect)
            }
            SiteSet::Union { low, high } => [low, high].into_iter().filter_map(|part| rules[part as usize]).min(),
        });
    }
    let mut used = BTreeMap::<usize, Amount>::new();
    let mut remaining = Vec::new();
    let rule_for = |group: &LeakGroup| rules[group.reached_from? as usize];
    for group in &findings.leaks {
        match rule_for(group).or_else(|| rule_for(&findings.leaks[group.held_by? as usize])) {
            Some(rule) => *used.entry(rule).or_default() += group.amount.into(),
            None => remaining.push(group),
        }
    }
    let used = used.into_iter().map(|(rule, amount)| Suppressed { pattern: suppressions.name(rule).into(), amount });
    (remaining, used.collect())
}
