//! The report as a gzipped `perftools.profiles.Profile`, already symbolised.
//!
//! `inuse_*` has the names and the meaning that servers know from Go's heap profiles: all that is allocated, leaks
//! included. `leaked_*` is the unreachable part.

use crate::report::{Amount, Frame, Group, Report};
use crate::terminal::clean;
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use std::collections::HashMap;
use std::io::Write;

pub fn render(report: &Report) -> std::io::Result<Vec<u8>> {
    let mut builder = Builder::default();
    builder.string("");
    builder.describe(report);
    for leak in &report.leaks {
        builder.sample(report, &leak.direct, "direct leak", leak.direct.amount);
        leak.indirect.iter().for_each(|group| builder.sample(report, group, "indirect leak", group.amount));
    }
    report.live.iter().for_each(|group| builder.sample(report, group, "reachable", Amount::default()));
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(&builder.profile.encode_to_vec())?;
    gzip.finish()
}

#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: HashMap<String, u64>,
    functions: HashMap<[u64; 3], u64>,
    /// By the positions of their frames in the report.
    locations: HashMap<Vec<usize>, u64>,
}

impl Builder {
    fn describe(&mut self, report: &Report) {
        let types = [
            ("inuse_objects", "count"),
            ("inuse_space", "bytes"),
            ("leaked_objects", "count"),
            ("leaked_space", "bytes"),
        ];
        for (name, unit) in types {
            let value_type = ValueType { name: self.string(name), unit: self.string(unit) };
            self.profile.sample_types.push(value_type);
        }
        self.profile.default_sample_type =
            self.string(if report.leaks.is_empty() { "inuse_space" } else { "leaked_space" });
        self.profile.period_type = Some(ValueType { name: self.string("space"), unit: self.string("bytes") });
        self.profile.period = 1;
        self.profile.time_nanos = report.time.saturating_mul(1_000_000_000);
        for (id, module) in (1..).zip(&report.code.modules) {
            let (file, build_id) = (self.string(&module.path), self.string(&module.build_id));
            let (start, limit) = (module.start, module.end);
            self.profile.mappings.push(Mapping { id, start, limit, file, build_id, has_functions: true });
        }
    }

    fn sample(&mut self, report: &Report, group: &Group, kind: &str, leaked: Amount) {
        let frames = &report.code.frames;
        let stack: Vec<usize> = group.origin.stack.iter().copied().filter(|&id| !frames[id].startup).collect();
        // A location is one address, with a line for each function that was inlined there.
        let calls = stack.split_inclusive(|&id| !frames[id].inlined);
        let mut locations: Vec<_> = calls.map(|call| self.known_location(report, call)).collect();
        if locations.is_empty() {
            let frame = Frame { function: Some(group.site.clone()), ..Frame::default() };
            locations.push(self.new_location(report, &[&frame]));
        }
        let labels = vec![Label { key: self.string("kind"), value: self.string(kind) }];
        let values = vec![group.amount.blocks, group.amount.bytes, leaked.blocks, leaked.bytes];
        self.profile.samples.push(Sample { locations, values, labels });
    }

    fn known_location(&mut self, report: &Report, call: &[usize]) -> u64 {
        if let Some(&id) = self.locations.get(call) {
            return id;
        }
        let id = self.new_location(report, &Vec::from_iter(call.iter().map(|&id| &report.code.frames[id])));
        self.locations.insert(call.to_vec(), id);
        id
    }

    fn new_location(&mut self, report: &Report, call: &[&Frame]) -> u64 {
        let line = |frame: &&Frame| Line { function: self.function(report, frame), line: frame.line.unwrap_or(0) };
        let lines = call.iter().map(line).collect();
        let id = self.profile.locations.len() as u64 + 1;
        let mapping = call[0].module.map_or(0, |module| module as u64 + 1);
        self.profile.locations.push(Location { id, mapping, address: call[0].address, lines });
        id
    }

    fn function(&mut self, report: &Report, frame: &Frame) -> u64 {
        let name = frame.function.clone().unwrap_or_else(|| report.code.describe(frame));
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
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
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
