//! A heap profile with names. Every format is made from it, and JSON is its exact image.
//!
//! Every index in it is in range, and its sites are sorted: first those that held most, now or at the peak.

use super::{Code, Frame, Namer, Origin, base_name, lossy};
use crate::symbols::Symbols;
use hunkgc_report_format::Findings;
use hunkgc_report_format::profile::{self as raw, Estimate};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, UNIX_EPOCH};

pub const FORMAT_NAME: &str = "hunkgc-profile";
const UNLISTED: &str = "stacks that were not recorded";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub format: String,
    pub version: u32,
    pub program: String,
    pub executable: String,
    pub pid: u32,
    /// When it began, in seconds since 1970.
    pub time: u64,
    pub state: State,
    /// The mean number of bytes between samples.
    pub rate: u64,
    /// The file was truncated or damaged, so some stacks are missing.
    pub partial: bool,
    /// An earlier profile has been subtracted from all figures but the timeline's.
    pub difference: bool,
    #[serde(flatten)]
    pub totals: Figures,
    pub timeline: Vec<Moment>,
    pub sites: Vec<Site>,
    #[serde(flatten)]
    pub code: Code,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Exited,
    /// The process has stopped keeping the profile. Nothing is known of it since.
    Closed,
    /// It has ended in some other way, or runs where we cannot see it.
    Ended,
}

/// An estimate, or the difference of two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimated {
    pub bytes: i64,
    pub blocks: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub live: Estimated,
    /// What was live when the whole process had most.
    pub peak: Estimated,
    pub allocated: Estimated,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// In words, for display.
    pub site: String,
    /// As [`Origin::stack`].
    pub stack: Vec<usize>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    /// Since the profile began.
    pub microseconds: u64,
    pub live_bytes: u64,
    pub in_use_bytes: u64,
    pub committed_bytes: u64,
}

impl From<Estimate> for Estimated {
    fn from(estimate: Estimate) -> Self {
        let (rounded, signed) = (estimate.rounded(), |number| i64::try_from(number).unwrap_or(i64::MAX));
        Self { bytes: signed(rounded.bytes), blocks: signed(rounded.blocks) }
    }
}

impl Figures {
    fn all(&mut self) -> [&mut i64; 6] {
        let Self { live, peak, allocated } = self;
        [
            &mut live.bytes,
            &mut live.blocks,
            &mut peak.bytes,
            &mut peak.blocks,
            &mut allocated.bytes,
            &mut allocated.blocks,
        ]
    }

    fn add(&mut self, mut other: Self) {
        self.all().into_iter().zip(other.all()).for_each(|(sum, more)| *sum = sum.saturating_add(*more));
    }

    /// The larger of the bytes that are live and those at the peak, whatever their sign.
    pub fn held(&self) -> u64 {
        self.live.bytes.unsigned_abs().max(self.peak.bytes.unsigned_abs())
    }
}

impl Profile {
    pub fn build(raw: raw::Profile, is_running: bool, symbols: &mut Symbols) -> Profile {
        let raw::Profile { header, program, modules, sites, timeline, is_partial } = raw;
        let figures = |site: &raw::SiteFigures| Figures {
            live: site.live.into(),
            peak: site.at_peak.into(),
            allocated: site.allocated.into(),
        };
        let (figures, stacks): (Vec<_>, _) = sites.into_iter().map(|site| (figures(&site), site.stack)).unzip();
        let (findings, mut namer) =
            (Findings { pid: header.process.pid, modules, stacks, ..Findings::default() }, Namer::new(symbols));
        let mut named = BTreeMap::<Vec<usize>, Figures>::new();
        for ((id, raw), figures) in (0..).zip(&findings.stacks).zip(figures) {
            let stack = if raw.allocator.is_empty() { Vec::new() } else { namer.stack(&findings, id) };
            named.entry(stack).or_default().add(figures);
        }
        let mut timeline = Vec::from_iter(timeline.iter().map(|moment| Moment {
            microseconds: moment.time_ns / 1000,
            live_bytes: moment.live,
            in_use_bytes: moment.in_use,
            committed_bytes: moment.committed,
        }));
        let state = match header {
            raw::Header { is_closed: true, .. } => State::Closed,
            raw::Header { has_exited: true, .. } => State::Exited,
            _ if is_running => State::Running,
            _ => State::Ended,
        };
        if let Some(&last) = timeline.last().filter(|_| state == State::Running) {
            let age = UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(Duration::from_nanos(header.start_ns));
            timeline.push(Moment { microseconds: last.microseconds.max(age.as_micros() as u64), ..last });
        }
        let site = |(stack, figures)| {
            let origin = Origin { stack, ..Origin::default() };
            let site = if origin.stack.is_empty() { UNLISTED.into() } else { namer.code.site(&origin) };
            Site { site, stack: origin.stack, figures }
        };
        let mut profile = Profile {
            format: FORMAT_NAME.into(),
            version: super::VERSION,
            program: lossy(&program.name),
            executable: lossy(&program.executable),
            pid: header.process.pid,
            time: Duration::from_nanos(header.start_ns).as_secs(),
            state,
            rate: header.rate,
            partial: is_partial,
            difference: false,
            totals: Figures::default(),
            timeline,
            sites: named.into_iter().map(site).collect(),
            code: namer.code,
        };
        profile.settle();
        profile
    }

    /// Restores the order and the totals after a change.
    fn settle(&mut self) {
        self.sites.retain(|site| site.figures != Figures::default());
        self.sites.sort_by_key(|site| Reverse((site.figures.held(), site.figures.allocated.bytes.unsigned_abs())));
        self.totals = Figures::default();
        self.sites.iter().for_each(|site| self.totals.add(site.figures));
    }

    /// The first moment at which most was live.
    pub fn peak_moment(&self) -> Option<&Moment> {
        self.timeline.iter().rev().max_by_key(|moment| moment.live_bytes)
    }

    /// Leaves what has changed since an `earlier` profile, which may be of another run or another build.
    pub fn subtract(&mut self, mut earlier: Profile) {
        earlier.sites.iter_mut().flat_map(|site| site.figures.all()).for_each(|it| *it = it.saturating_neg());
        self.absorb(earlier);
        self.difference = true;
    }

    /// Adds the figures of another profile to those of the same stacks. The timeline stays as it is.
    pub fn absorb(&mut self, other: Profile) {
        let rebuilt = rebuilt_modules(&self.code, &other.code);
        let first_frame = self.code.absorb(other.code);
        let others = other.sites.into_iter().map(|mut site| {
            site.stack.iter_mut().for_each(|id| *id += first_frame);
            site
        });
        let mut merged = BTreeMap::<Vec<_>, Site>::new();
        for site in std::mem::take(&mut self.sites).into_iter().chain(others) {
            let frames = site.stack.iter().map(|&id| &self.code.frames[id]).filter(|frame| !frame.startup);
            let key = frames.map(|frame| place(&self.code, frame, &rebuilt)).collect();
            merged.entry(key).and_modify(|known| known.figures.add(site.figures)).or_insert(site);
        }
        self.sites = merged.into_values().collect();
        self.partial |= other.partial;
        self.settle();
    }
}

/// The build ids of the modules that may have been rebuilt between two profiles, perhaps under another name.
///
/// A profile lists only the modules that its stacks run through. So it shows no rebuild if just one has modules of its own.
fn rebuilt_modules(one: &Code, other: &Code) -> HashSet<String> {
    let [one, other] =
        [one, other].map(|code| HashSet::<_>::from_iter(code.modules.iter().map(|it| it.build_id.clone())));
    if one.is_subset(&other) || other.is_subset(&one) { HashSet::new() } else { &one ^ &other }
}

/// A frame, in terms that hold from one profile to the next. In a module that was rebuilt, only a function's name does.
fn place<'a>(code: &'a Code, frame: &'a Frame, rebuilt: &HashSet<String>) -> (&'a str, &'a str, u64) {
    let module = frame.module.map(|id| &code.modules[id]);
    let is_same_build = module.is_none_or(|it| !it.build_id.is_empty() && !rebuilt.contains(&it.build_id));
    match (&frame.function, module) {
        (Some(function), _) if !is_same_build => ("", function, 0),
        (function, module) => {
            (module.map_or("", |it| base_name(&it.path)), function.as_deref().unwrap_or_default(), frame.offset)
        }
    }
}
