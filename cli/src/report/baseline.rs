//! Tells new leaks from those that a saved report has, also after a rebuild.
//!
//! Stacks are compared by their [paths](super::path). Two leaks from one function have the same path, so each path also
//! has a count of the lines that it leaks through, and is new when that count has risen.

use super::path::Call;
use super::{Amount, Code, Group, Report, Suppressed, base_name};
use std::collections::{HashMap, HashSet};

pub struct Baseline {
    /// What a report lists the hidden leaks under.
    name: String,
    /// Each program, by its file name, with the positions of its processes. One that leaked nothing is here too.
    programs: HashMap<String, HashSet<usize>>,
    /// What each process had, by outline.
    known: HashMap<Vec<String>, Vec<(usize, Source, usize)>>,
}

/// Where leaks come from. Those with no stack go by size and type.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Source {
    Path(Vec<Call>),
    Unrecorded(String),
}

impl Source {
    fn of(code: &Code, group: &Group) -> Self {
        if group.origin.stack.is_empty() {
            return Self::Unrecorded(code.site(&group.origin));
        }
        Self::Path(code.path(&group.origin.stack).into_iter().map(|(call, _)| call).collect())
    }

    fn outline(&self) -> Vec<String> {
        match self {
            Self::Path(calls) => calls.iter().map(|call| call.outline().into()).collect(),
            Self::Unrecorded(words) => vec![words.clone()],
        }
    }

    /// For two with the same outline.
    fn may_be(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Path(one), Self::Path(other)) => one.iter().zip(other).all(|(one, other)| one.may_be(other)),
            _ => self == other,
        }
    }

    /// Without the offsets, which a rebuild changes.
    fn shape(&self) -> Self {
        let Self::Path(calls) = self else { return self.clone() };
        let blank = |call: &Call| match call {
            Call::Unnamed { module, .. } => Call::Unnamed { module: module.clone(), offset: 0, build: String::new() },
            named => named.clone(),
        };
        Self::Path(calls.iter().map(blank).collect())
    }
}

/// Each source in a report, with how many lines its shape leaks through, or with no stack how many blocks it leaks.
fn extents(report: &Report) -> HashMap<Source, usize> {
    let mut sources = HashSet::new();
    let mut shapes = HashMap::<Source, (HashSet<_>, u64)>::new();
    for group in report.leaks.iter().flat_map(|leak| leak.groups()).filter(|group| group.amount.blocks > 0) {
        let source = Source::of(&report.code, group);
        let (places, blocks) = shapes.entry(source.shape()).or_default();
        for (call, frame) in report.code.path(&group.origin.stack) {
            places.insert((call.outline().to_owned(), frame.line.map_or(frame.offset, u64::from)));
        }
        *blocks = blocks.saturating_add(if group.origin.stack.is_empty() { group.amount.blocks } else { 0 });
        sources.insert(source);
    }
    let measure = |source: Source| {
        let (places, blocks) = &shapes[&source.shape()];
        (source, places.len().max(*blocks as usize))
    };
    sources.into_iter().map(measure).collect()
}

impl Baseline {
    pub fn new(name: String, reports: &[Report]) -> Self {
        let mut baseline = Self { name, programs: HashMap::new(), known: HashMap::new() };
        for (process, report) in reports.iter().enumerate() {
            baseline.programs.entry(base_name(&report.program).into()).or_default().insert(process);
            for (source, extent) in extents(report) {
                baseline.known.entry(source.outline()).or_default().push((process, source, extent));
            }
        }
        baseline
    }

    /// Leaves the new leaks in a report, and all that those hold. An old one that holds a new one stays, with no bytes.
    pub fn hide_known(&self, report: &mut Report) {
        // One test's `main` is not another's. A program that the baseline lacks may only have been renamed.
        let namesakes = self.programs.get(base_name(&report.program));
        let is_known = |(source, extent): &(Source, usize)| {
            self.known.get(&source.outline()).into_iter().flatten().any(|(process, old, old_extent)| {
                namesakes.is_none_or(|them| them.contains(process)) && extent <= old_extent && old.may_be(source)
            })
        };
        let known: HashSet<_> = extents(report).into_iter().filter(is_known).map(|(source, _)| source).collect();
        let is_new = |group: &Group| group.amount.blocks > 0 && !known.contains(&Source::of(&report.code, group));
        report.leaks.retain_mut(|leak| {
            if is_new(&leak.direct) {
                return true;
            }
            leak.direct.amount = Amount::default();
            leak.direct.objects.clear();
            leak.indirect.retain(is_new);
            !leak.indirect.is_empty()
        });
        let before = report.leaked;
        report.settle();
        let amount = before.less(report.leaked);
        report.suppressions.extend((amount.blocks > 0).then(|| Suppressed { pattern: self.name.clone(), amount }));
    }
}
