//! A report or a profile as a gzipped `perftools.profiles.Profile`, already symbolised.
//!
//! `inuse_*` and `alloc_*` have the names and the meaning that servers know from Go's heap profiles. So a report's
//! `inuse_*` is all that is allocated, and `leaked_*` the unreachable part. As there, the program is the first mapping,
//! and a stack begins with the allocator's caller.

use crate::report::profile::{self, Figures};
use crate::report::{Amount, Code, Frame, Group, Report, base_name};
use crate::terminal::clean;
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use std::collections::HashMap;
use std::io::Write;

pub fn render(report: &Report) -> Vec<u8> {
    let mut groups = Vec::new();
    for leak in &report.leaks {
        groups.push((&leak.direct, "direct leak", leak.direct.amount));
        groups.extend(leak.indirect.iter().map(|group| (group, "indirect leak", group.amount)));
    }
    groups.extend(report.live.iter().map(|group| (group, "reachable", Amount::default())));
    let has_estimates = groups.iter().any(|(group, ..)| group.estimate.is_some());
    let mut types = vec!["inuse_objects", "inuse_space", "leaked_objects", "leaked_space"];
    types.extend(["estimated_objects", "estimated_space"].into_iter().filter(|_| has_estimates));
    let default = if report.leaks.is_empty() { "inuse_space" } else { "leaked_space" };

    let mut builder = Builder::new(&report.code, &report.executable);
    builder.describe(&types, default, 1, report.time);
    for (Group { site, amount, origin, estimate, .. }, kind, leaked) in groups {
        let amounts = [*amount, leaked, estimate.unwrap_or_default()];
        let values = amounts.iter().flat_map(|it| [it.blocks, it.bytes]).map(|it| it.try_into().unwrap_or(i64::MAX));
        let labels = vec![Label { key: builder.string("kind"), value: builder.string(kind) }];
        builder.sample(site, &origin.stack, values.take(types.len()).collect(), labels);
    }
    builder.finish()
}

pub fn render_profile(profile: &profile::Profile) -> Vec<u8> {
    // Go's own four come first and in its order, by which some servers know a heap profile.
    let types = ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space", "peak_space"];
    let mut builder = Builder::new(&profile.code, &profile.executable);
    let length = profile.timeline.last().map_or(0, |moment| moment.microseconds / 1_000_000);
    builder.describe(&types, "inuse_space", profile.rate, profile.time.saturating_add(length));
    for site in &profile.sites {
        let Figures { live, peak, allocated } = site.figures;
        let values = vec![allocated.blocks, allocated.bytes, live.blocks, live.bytes, peak.bytes];
        builder.sample(&site.site, &site.stack, values, Vec::new());
    }
    builder.finish()
}

struct Builder<'a> {
    code: &'a Code,
    profile: Profile,
    strings: HashMap<String, u64>,
    functions: HashMap<[u64; 3], u64>,
    /// By the positions of their frames in `code`.
    locations: HashMap<Vec<usize>, u64>,
}

impl<'a> Builder<'a> {
    fn new(code: &'a Code, executable: &str) -> Self {
        let (profile, strings, functions, locations) = Default::default();
        let mut builder = Builder { code, profile, strings, functions, locations };
        builder.string("");
        builder.add_mappings(executable);
        builder
    }

    /// A report of the first release does not name its `executable`.
    fn add_mappings(&mut self, executable: &str) {
        let is_program =
            |path: &str| if executable.is_empty() { !base_name(path).contains(".so") } else { path == executable };
        let modules = (1..).zip(&self.code.modules);
        let mut mapping = |id, path: &str, build_id: &str, start, limit| {
            let (file, build_id) = (self.string(path), self.string(build_id));
            (!is_program(path), Mapping { id, start, limit, file, build_id, has_functions: true })
        };
        let mut mappings =
            Vec::from_iter(modules.map(|(id, it)| mapping(id, &it.path, &it.build_id, it.start, it.end)));
        if !executable.is_empty() && mappings.iter().all(|(is_library, _)| *is_library) {
            mappings.push(mapping(mappings.len() as u64 + 1, executable, "", 0, 0));
        }
        mappings.sort_by_key(|(is_library, _)| *is_library);
        self.profile.mappings = mappings.into_iter().map(|(_, mapping)| mapping).collect();
    }

    /// `time` is in seconds since 1970.
    fn describe(&mut self, types: &[&str], default: &str, period: u64, time: u64) {
        for name in types {
            let unit = if name.ends_with("_space") { "bytes" } else { "count" };
            let value_type = ValueType { name: self.string(name), unit: self.string(unit) };
            self.profile.sample_types.push(value_type);
        }
        self.profile.default_sample_type = self.string(default);
        self.profile.period_type = Some(ValueType { name: self.string("space"), unit: self.string("bytes") });
        self.profile.period = period;
        self.profile.time_nanos = time.saturating_mul(1_000_000_000);
    }

    /// `site` names a sample that has no frames.
    fn sample(&mut self, site: &str, stack: &[usize], values: Vec<i64>, labels: Vec<Label>) {
        let frames = &self.code.frames;
        let stack =
            Vec::from_iter(stack.iter().copied().filter(|&id| !frames[id].startup && !frames[id].is_allocator()));
        // A location is one address, with a line for each function that was inlined there.
        let calls = stack.split_inclusive(|&id| !frames[id].inlined);
        let mut locations: Vec<_> = calls.map(|call| self.known_location(call)).collect();
        if locations.is_empty() {
            locations.push(self.new_location(&[&Frame { function: Some(site.into()), ..Frame::default() }]));
        }
        self.profile.samples.push(Sample { locations, values, labels });
    }

    fn finish(self) -> Vec<u8> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        gzip.write_all(&self.profile.encode_to_vec()).and_then(|()| gzip.finish()).expect("memory takes any write")
    }

    fn known_location(&mut self, call: &[usize]) -> u64 {
        if let Some(&id) = self.locations.get(call) {
            return id;
        }
        let id = self.new_location(&Vec::from_iter(call.iter().map(|&id| &self.code.frames[id])));
        self.locations.insert(call.to_vec(), id);
        id
    }

    fn new_location(&mut self, call: &[&Frame]) -> u64 {
        let line = |frame: &&Frame| Line { function: self.function(frame), line: frame.line.unwrap_or(0) };
        let lines = call.iter().map(line).collect();
        let id = self.profile.locations.len() as u64 + 1;
        let mapping = call[0].module.map_or(0, |module| module as u64 + 1);
        self.profile.locations.push(Location { id, mapping, address: call[0].address, lines });
        id
    }

    fn function(&mut self, frame: &Frame) -> u64 {
        let name = frame.function.clone().unwrap_or_else(|| self.code.describe(frame));
        let key = [Some(&name), frame.symbol.as_ref(), frame.file.as_ref()].map(|s| self.string(s.map_or("", |s| s)));
        *self.functions.entry(key).or_insert_with(|| {
            let ([name, symbol, file], id) = (key, self.profile.functions.len() as u64 + 1);
            self.profile.functions.push(Function { id, name, symbol, file });
            id
        })
    }

    /// Cleaned, because pprof prints names as they are.
    fn string(&mut self, text: &str) -> u64 {
        *self.strings.entry(clean(text)).or_insert_with_key(|text| {
            self.profile.strings.push(text.clone());
            self.profile.strings.len() as u64 - 1
        })
    }
}

// The parts of profile.proto that are used. Text is a position in `Profile::strings`.

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    period: u64,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    value: u64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    start: u64,
    #[prost(uint64, tag = "3")]
    limit: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    #[prost(uint64, tag = "6")]
    build_id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "3")]
    symbol: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}
