//! The profile's file: what is written is read, whenever the writer is interrupted and whatever is done to the bytes.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use hunkgc_report_format::profile::*;
use hunkgc_report_format::{Module, Stack};

/// It keeps a copy of itself from before each write.
struct Memory {
    words: Vec<AtomicU64>,
    history: RefCell<Vec<Vec<u8>>>,
    keeps_history: Cell<bool>,
}

impl Memory {
    fn bytes(&self) -> Vec<u8> {
        self.words.iter().flat_map(|word| word.load(Ordering::Relaxed).to_ne_bytes()).collect()
    }
}

impl Sheet for Memory {
    fn words(&self, range: Range<usize>) -> Option<&[AtomicU64]> {
        self.history.borrow_mut().extend(self.keeps_history.get().then(|| self.bytes()));
        self.words.get(range)
    }
}

fn begin() -> Writer<Memory> {
    let memory = Memory {
        words: (0..2048).map(|_| 0.into()).collect(),
        history: [].to_vec().into(),
        keeps_history: false.into(),
    };
    let program = Program { name: b"./shop".into(), executable: b"/srv/shop".into() };
    Writer::new(memory, ProcessId { pid: 7, start_ticks: 99 }, &program, 1_700_000_000_000_000_000).unwrap()
}

fn stack(returns: &[u64]) -> Stack {
    Stack { allocator: b"malloc".into(), returns: returns.into(), epoch: 0 }
}

fn sample(bytes: u64) -> Estimate {
    Estimate { bytes, parts: Estimate::PARTS }
}

fn module(unloaded: Option<u32>) -> Module {
    Module { path: b"/srv/shop".into(), build_id: vec![1, 2], bias: 4096, start: 4096, end: 9000, loaded: 0, unloaded }
}

fn example() -> Writer<Memory> {
    let mut writer = begin();
    writer.sheet().keeps_history.set(true);
    writer.set_rate(512 << 10).unwrap();
    writer.add_module(&module(None)).unwrap();
    let [one, other] = [[5000, 6000], [5100, u64::MAX]].map(|returns| writer.add_site(&stack(&returns)).unwrap());
    let (up, down) = (Change::Allocated, Change::Freed);
    let changes = [(one, up, 100), (other, up, 700), (other, down, 700), (one, up, 30), (writer.unlisted(), up, 5)];
    for (time, (site, change, bytes)) in (1..).zip(changes) {
        writer.count(site, change, sample(bytes)).unwrap();
        writer.note_moment(time * 1_000_000, 1000, 2000).unwrap();
    }
    writer.add_module(&module(Some(1))).unwrap();
    writer.note_exit().unwrap();
    writer
}

/// This file is kept as it is, since every later release has to read it. It also seeds the fuzzer.
const VERSION_1: &[u8] = include_bytes!("profiles/version-1");

#[test]
fn version_1_reads_as_it_was_written() {
    let writer = example();
    let bytes = &writer.sheet().bytes()[..writer.size()];
    let profile = Profile::read(VERSION_1).unwrap();
    assert_eq!(Profile::read(bytes).unwrap(), profile);
    let figures = profile.sites.iter().map(|site| [site.live, site.at_peak, site.allocated].map(|it| it.bytes));
    assert_eq!(Vec::from_iter(figures), [[5, 0, 5], [130, 100, 130], [0, 700, 700]]);
    assert_eq!((&profile.sites[2].stack, &*profile.modules), (&stack(&[5100, u64::MAX]), &[module(Some(1))][..]));
    assert_eq!(Vec::from_iter(profile.timeline.iter().map(|moment| moment.live)), [100, 800, 100, 130, 135]);
    assert!(profile.header.has_exited && !profile.is_partial && profile.program.name == b"./shop");
}

#[test]
fn a_writer_that_is_killed_leaves_a_whole_profile() {
    let writer = example();
    let history = writer.sheet().history.borrow();
    assert!(history.len() > 20 && history.iter().all(|bytes| !Profile::read(bytes).unwrap().is_partial));
}

#[test]
fn a_truncated_file_gives_its_whole_entries_or_an_error() {
    let whole = Profile::read(VERSION_1).unwrap();
    let mut most_sites = 0;
    for len in 0..VERSION_1.len() {
        match Profile::read(&VERSION_1[..len]) {
            Ok(profile) => {
                assert!(profile.is_partial && whole.sites.starts_with(&profile.sites));
                most_sites = profile.sites.len();
            }
            Err(error) => assert_eq!(error, if len < MAGIC.len() { ReadError::Foreign } else { ReadError::Truncated }),
        }
    }
    assert_eq!(most_sites, whole.sites.len());
}

#[test]
fn damage_never_panics_and_a_later_version_is_refused() {
    for (position, value) in (0..VERSION_1.len()).flat_map(|position| [(position, 0xff), (position, 2)]) {
        let mut bytes = VERSION_1.to_vec();
        bytes[position] = value;
        let outcome = Profile::read(&bytes);
        assert!(position != 8 || outcome == Err(ReadError::Version(value.into())));
    }
}

#[test]
fn the_peak_and_its_sites_are_those_of_a_plain_model() {
    let mut writer = begin();
    let sites = [1, 2, 3].map(|address| writer.add_site(&stack(&[address])).unwrap());
    let (mut blocks, mut live, mut at_peak, mut state) = (Vec::new(), [0; 3], [0; 3], 1_u64);
    for step in 1..300_u64 {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let random = (state >> 33) as usize;
        if random.is_multiple_of(2) || blocks.is_empty() {
            let (site, bytes) = (random / 2 % 3, random as u64 / 8 % 100 + 1);
            blocks.push((site, bytes));
            live[site] += bytes;
            writer.count(sites[site], Change::Allocated, sample(bytes)).unwrap();
        } else {
            let (site, bytes) = blocks.swap_remove(random / 2 % blocks.len());
            live[site] -= bytes;
            writer.count(sites[site], Change::Freed, sample(bytes)).unwrap();
        }
        at_peak = if live.iter().sum::<u64>() > at_peak.iter().sum() { live } else { at_peak };
        // Time runs from microseconds to years.
        writer.note_moment(step.pow(7), 0, 0).unwrap();
        let profile = Profile::read(&writer.sheet().bytes()).unwrap();
        assert!(profile.sites[1..].iter().map(|site| site.at_peak.bytes).eq(at_peak));
        assert_eq!(profile.timeline.iter().map(|moment| moment.live).max(), Some(at_peak.iter().sum()));
        assert_eq!(profile.timeline.last().map(|it| (it.time_ns, it.live)), Some((step.pow(7), live.iter().sum())));
    }
}

#[test]
fn a_process_is_known_by_its_start_whatever_its_name() {
    let stat = |state, threads| format!("7 (a) Z 1 (b) {state} 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 4711 5 6");
    let found = [stat("S", 1), stat("Z", 2), stat("Z", 1)].map(|stat| ProcessId::of_stat(7, stat.as_bytes()));
    assert_eq!(found.map(|found| found.map(|process| process.start_ticks)), [Some(4711), Some(4711), None]);
}
