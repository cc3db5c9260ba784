//! From findings to a report: name, merge, sort.

use super::{Amount, Cycle, FORMAT_NAME, Group, Leak, Namer, Object, Origin, Report, Suppressed, VERSION};
use super::{contents, lossy};
use hunkgc_report_format::profile::Estimate;
use hunkgc_report_format::{Findings, LeakGroup, Occasion, StackMode};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

/// `remaining` are the leaks that suppressions have left, and `suppressed` what those hid.
pub fn build(findings: &Findings, remaining: &[&LeakGroup], suppressed: Vec<Suppressed>, mut namer: Namer) -> Report {
    let mut report = Report {
        format: FORMAT_NAME.into(),
        version: VERSION,
        program: lossy(&findings.program),
        executable: lossy(&findings.executable),
        pid: findings.pid,
        time: UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs()),
        occasion: match findings.occasion {
            Occasion::Exit | Occasion::TurnedOff => "exit",
            Occasion::Call => "call",
            Occasion::Live => "live",
        }
        .into(),
        stacks: match findings.options.stacks {
            StackMode::Off => "off",
            StackMode::Sample => "sample",
            StackMode::All => "all",
        }
        .into(),
        leaked: Amount::default(),
        leaks: leaks(findings, remaining, &mut namer),
        suppressions: suppressed,
        live: live(findings, &mut namer),
        code: namer.code,
    };
    report.settle();
    report
}

impl Report {
    /// Restores the order and the total after a change.
    pub(super) fn settle(&mut self) {
        for leak in &mut self.leaks {
            leak.indirect.sort_by_key(|group| Reverse(group.amount));
        }
        self.leaks.sort_by_cached_key(|leak| Reverse(leak.total()));
        self.live.sort_by_key(|group| Reverse(group.amount));
        self.leaked = self.leaks.iter().map(Leak::total).sum();
    }
}

impl Group {
    fn add(&mut self, amount: Amount, estimate: Estimate) {
        self.amount += amount;
        if estimate.parts > 0 {
            *self.estimate.get_or_insert_default() += estimate.rounded().into();
        }
    }
}

fn leaks(findings: &Findings, groups: &[&LeakGroup], namer: &mut Namer) -> Vec<Leak> {
    let mut leaks = BTreeMap::<Origin, (Leak, BTreeMap<Origin, Group>)>::new();
    for &raw in groups {
        let head = raw.held_by.map_or(raw, |id| &findings.leaks[id as usize]);
        let (leak, indirect) = leaks.entry(namer.origin(findings, &head.origin)).or_default();
        let group = if raw.held_by.is_some() {
            indirect.entry(namer.origin(findings, &raw.origin)).or_default()
        } else {
            leak.cycle = leak.cycle.or(raw.cycle.map(|cycle| Cycle { blocks: cycle.blocks, offset: cycle.offset }));
            &mut leak.direct
        };
        group.add(raw.amount.into(), raw.estimate);
        group.objects.extend(raw.objects.iter().map(|object| Object { address: object.address, size: object.size }));
        group.contents = group.contents.take().or_else(|| contents::interpret(&raw.contents, findings, namer));
    }
    let finish = |(origin, (leak, indirect)): (Origin, (Leak, BTreeMap<Origin, Group>))| Leak {
        direct: with_origin(leak.direct, origin, namer),
        cycle: leak.cycle,
        indirect: indirect.into_iter().map(|(origin, group)| with_origin(group, origin, namer)).collect(),
    };
    leaks.into_iter().map(finish).collect()
}

fn live(findings: &Findings, namer: &mut Namer) -> Vec<Group> {
    let mut groups = BTreeMap::<Origin, Group>::new();
    for raw in &findings.live {
        groups.entry(namer.origin(findings, &raw.origin)).or_default().add(raw.amount.into(), raw.estimate);
    }
    groups.into_iter().map(|(origin, group)| with_origin(group, origin, namer)).collect()
}

fn with_origin(group: Group, origin: Origin, namer: &Namer) -> Group {
    Group { site: namer.code.site(&origin), origin, ..group }
}
