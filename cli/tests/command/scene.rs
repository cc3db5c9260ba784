//! A scratch directory with test programs in it, and findings about them.

use hunkgc_report_format::delivery::{SUBCOMMAND, Verdict};
use hunkgc_report_format::*;
use object::Object;
use std::collections::HashMap;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Output};

pub const HUNKGC: &str = env!("CARGO_BIN_EXE_hunkgc");

pub struct Scene(tempfile::TempDir);

/// The status, standard output and standard error.
pub type Outcome = (i32, String, String);

pub fn outcome(output: Output) -> Outcome {
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap_or(-1), text(output.stdout), text(output.stderr))
}

impl Scene {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().permissions().mode() & 0o777
    }

    /// `$DATA` is the directory of test programs, and `$HUNKGC` the command.
    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(self.0.path()).env("HUNKGC", HUNKGC).env_remove("HUNKGC_OPTIONS");
        command.env("DATA", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data"));
        command
    }

    pub fn try_shell(&self, script: &str) -> Outcome {
        outcome(self.command(script).output().unwrap())
    }

    pub fn shell(&self, script: &str) -> String {
        let (status, stdout, stderr) = self.try_shell(script);
        assert_eq!(status, 0, "{script}: {stderr}");
        stdout
    }

    /// Runs `./server`, and returns findings with its modules and stacks, and the last stack for each block size.
    pub fn record(&self) -> (Findings, HashMap<u64, StackId>) {
        let log = self.shell("cc -shared -fPIC $DATA/recorder.c -o recorder.so && LD_PRELOAD=./recorder.so ./server");
        let bytes = |path: PathBuf| path.into_os_string().into_encoded_bytes();
        let mut findings = Findings { pid: 4711, program: b"./server".into(), ..Default::default() };
        (findings.executable, findings.directory) = (bytes(self.path("server")), bytes(self.path("")));
        findings.options.stacks = StackMode::All;
        let mut by_size = HashMap::new();
        for line in log.lines() {
            let words: Vec<_> = line.split(' ').collect();
            let numbers: Vec<_> = words[2..].iter().map(|word| u64::from_str_radix(word, 16).unwrap()).collect();
            if words[0] == "stack" {
                by_size.insert(numbers[0], findings.stacks.len() as StackId);
                findings.stacks.push(Stack { allocator: words[1].into(), returns: numbers[1..].into(), epoch: 0 });
                continue;
            }
            let path = self.path(if words[1] == "-" { "server" } else { words[1] });
            let Ok(file) = std::fs::read(&path) else { continue };
            let build_id = object::File::parse(&*file).unwrap().build_id().unwrap().unwrap_or_default().into();
            let (bias, start, end) = (numbers[0], numbers[0], numbers[1]);
            findings.modules.push(Module { path: bytes(path), build_id, bias, start, end, ..Default::default() });
        }
        (findings, by_size)
    }

    /// What the library would find in `ring.c`.
    pub fn ring(&self, flags: &str) -> Findings {
        self.shell(&format!("cp $DATA/ring.c . && cc -g {flags} ring.c -o server"));
        let (mut findings, stacks) = self.record();
        let mut sets = <SiteSets>::default();
        let [head, rest, tail] = [(48, false), (48, true), (8, true)]
            .map(|(size, indirect)| sets.one(Site { stack: stacks[&size], indirect }).unwrap());
        let ring = sets.union(head, rest).unwrap();
        let cycle = Some(Cycle { blocks: 3, offset: Some(0) });
        findings.leaks = vec![
            LeakGroup { reached_from: Some(ring), cycle, ..group(Some(stacks[&48]), 1, 48) },
            LeakGroup {
                reached_from: Some(sets.union(ring, tail).unwrap()),
                held_by: Some(0),
                ..group(Some(stacks[&8]), 1, 8)
            },
            LeakGroup { reached_from: Some(ring), held_by: Some(0), ..group(Some(stacks[&48]), 2, 48) },
        ];
        findings.site_sets = sets.into_vec();
        findings
    }

    /// Hands in findings as the library does, and returns the verdict and standard error.
    pub fn deliver(&self, findings: &Findings) -> (Verdict, String) {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        ours.write_all(&findings.encode().unwrap()).unwrap();
        let output = Command::new(HUNKGC).arg(SUBCOMMAND).stdin(OwnedFd::from(theirs)).output().unwrap();
        let mut verdict = [0; Verdict::SIZE];
        ours.read_exact(&mut verdict).unwrap();
        (Verdict::decode(verdict).unwrap(), outcome(output).2)
    }
}

pub fn group(stack: Option<StackId>, blocks: u64, size: u64) -> LeakGroup {
    let origin = Origin { stack, size, type_name: Vec::new() };
    LeakGroup { origin, amount: Amount { blocks, bytes: blocks * size }, ..Default::default() }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// One line on standard error, and status 2.
#[track_caller]
pub fn assert_refused((status, stdout, stderr): Outcome, message: &str) {
    assert_has(&stderr, message);
    assert_eq!((status, stdout.as_str(), stderr.lines().count()), (2, "", 1), "{stderr}");
}
