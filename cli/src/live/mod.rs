//! Asks a running process, by the protocol in `hunkgc_report_format::live`.
//!
//! Whatever goes wrong, every thread gets its registers and its signal mask back and is let go: each of those duties
//! belongs to the `Drop` of a value.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "unsupported.rs")]
mod arch;
mod call;
mod entry;
mod process;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
mod ptrace;
mod stop;

use crate::signals::Blocked;
use anyhow::{Context, Result, bail};
use call::Caller;
use entry::Entry;
use hunkgc_report_format::live::{self, Request, Thread};
use hunkgc_report_format::{Findings, StackMode};
pub use process::Process;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};
use stop::Stopped;

/// How long to try a process that is never out of the allocator.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long the other threads may stand still while busy ones get out of the allocator.
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

pub fn leaks(process: &Process, contents: bool) -> Result<Findings> {
    snapshot(process, live::LEAKS, contents.into())
}

pub fn holders(process: &Process) -> Result<Findings> {
    snapshot(process, live::GROWTH, 0)
}

pub fn set_stacks(process: &Process, mode: StackMode) -> Result<()> {
    ask(process, live::SET_STACKS, mode as u32).map(drop)
}

fn snapshot(process: &Process, kind: u32, argument: u32) -> Result<Findings> {
    let pipe = ask(process, kind, argument)?.context("the library made no snapshot")?;
    let failed = || format!("the snapshot of process {} gave no result, most likely for lack of memory", process.pid);
    let findings = receive(pipe).with_context(failed)?;
    // In a container the process knows itself by another number.
    Ok(Findings { pid: process.pid, ..findings })
}

/// Reads one stream of findings, without waiting for the end of the input.
pub fn receive(mut input: impl Read) -> Result<Findings> {
    let mut header = [0; hunkgc_report_format::HEADER_SIZE];
    input.read_exact(&mut header).context("the check ended before it sent its findings")?;
    let mut bytes = header.to_vec();
    input.take(hunkgc_report_format::body_size(&header)?).read_to_end(&mut bytes)?;
    Ok(Findings::decode(&bytes)?)
}

enum Answer {
    /// With the snapshot's pipe, if the request makes one.
    Done(Option<File>),
    Busy,
}

fn ask(process: &Process, kind: u32, argument: u32) -> Result<Option<File>> {
    if !cfg!(target_arch = "x86_64") {
        bail!("a running process can be asked only on x86-64; `hunkgc run` checks one when it exits");
    }
    let start = Instant::now();
    let mut rest = Duration::from_millis(1);
    while start.elapsed() < PATIENCE {
        match attempt(process, kind, argument).map_err(|error| process.explain(error))? {
            Answer::Done(pipe) => return Ok(pipe),
            Answer::Busy => std::thread::sleep(rest),
        }
        rest = (rest * 2).min(LONGEST_PAUSE * 10);
    }
    bail!("process {} stayed inside the allocator for {} seconds; try again", process.pid, PATIENCE.as_secs())
}

fn attempt(process: &Process, kind: u32, argument: u32) -> Result<Answer> {
    let entry = Entry::find(process)?;
    // Ending now, as by Ctrl-C, would leave a thread running with our registers.
    let _blocked = Blocked::all();
    let mut stopped = Stopped::all(process)?;
    let memory = process.memory()?;
    if !entry.is_still_in(&memory) {
        return Ok(Answer::Busy);
    }
    let caller = Caller { entry: entry.address, pid: process.pid };
    let first = stopped.tids()[0];
    let size = Area::size(stopped.tids().len());
    let area = match caller.call(first, live::OPEN, size, None)? {
        live::BUSY => return Ok(Answer::Busy),
        result => Area(check(process, result)?),
    };
    let answer = converse(process, &mut stopped, &caller, &memory, &area, (kind, argument));
    let closed = stopped.tids().first().map(|&tid| caller.call(tid, live::CLOSE, 0, None)).transpose();
    answer.and_then(|answer| closed.map(|_| answer))
}

fn converse(
    process: &Process,
    stopped: &mut Stopped,
    caller: &Caller,
    memory: &File,
    area: &Area,
    (kind, argument): (u32, u32),
) -> Result<Answer> {
    let (start, capacity) = (Instant::now(), stopped.tids().len());
    loop {
        let tids = stopped.tids().to_vec();
        area.write(memory, kind, argument, &tids)?;
        let result = caller.call(tids[0], live::ASK, area.request(), Some(area.request()))?;
        if result != live::BUSY {
            let path = format!("/proc/{}/fd/{}", tids[0], check(process, result)?);
            let pipe = (kind != live::SET_STACKS).then(|| File::open(&path)).transpose();
            return Ok(Answer::Done(pipe.with_context(|| format!("cannot open the snapshot's pipe {path}"))?));
        }
        let busy = area.busy(memory, &tids)?;
        if busy.is_empty() || start.elapsed() > LONGEST_PAUSE {
            return Ok(Answer::Busy);
        }
        stopped.nudge(&busy)?;
        if stopped.tids().len() > capacity {
            return Ok(Answer::Busy);
        }
    }
}

fn check(process: &Process, result: i64) -> Result<u64> {
    let pid = process.pid;
    match result {
        0.. => Ok(result as u64),
        live::NOT_SERVING => {
            bail!("process {pid} has loaded hunkgc, but another allocator serves its malloc; preload libhunkgc.so")
        }
        _ => bail!("process {pid} could not make a snapshot: {}", io::Error::from_raw_os_error(-result as i32)),
    }
}

/// The memory that the library lends us: a stack, then the request, the threads, and each thread's registers.
struct Area(u64);

impl Area {
    fn size(threads: usize) -> u64 {
        live::STACK_SIZE + (size_of::<Request>() + threads * (size_of::<Thread>() + arch::LARGEST_STATE)) as u64
    }

    fn request(&self) -> u64 {
        self.0 + live::STACK_SIZE
    }

    fn thread(&self, position: usize) -> u64 {
        self.request() + (size_of::<Request>() + position * size_of::<Thread>()) as u64
    }

    fn write(&self, memory: &File, kind: u32, argument: u32, tids: &[ptrace::Tid]) -> Result<()> {
        let request = Request { kind, argument, threads: self.thread(0), thread_count: tids.len() as u64 };
        let mut table = ptrace::bytes_of(&request).to_vec();
        let mut registers = Vec::new();
        for &tid in tids {
            let state = arch::State::of(tid)?;
            let thread = state.describe(tid, self.thread(tids.len()) + registers.len() as u64);
            table.extend(ptrace::bytes_of(&thread));
            registers.extend(state.words());
        }
        Ok(memory.write_all_at(&[table, registers].concat(), self.request())?)
    }

    fn busy(&self, memory: &File, tids: &[ptrace::Tid]) -> Result<Vec<ptrace::Tid>> {
        let mut table = vec![0; tids.len() * size_of::<Thread>()];
        memory.read_exact_at(&mut table, self.thread(0))?;
        let is_busy = |thread: &[u8]| thread[std::mem::offset_of!(Thread, busy)..][..4] != [0; 4];
        Ok(table
            .chunks(size_of::<Thread>())
            .zip(tids)
            .filter(|(thread, _)| is_busy(thread))
            .map(|(_, &tid)| tid)
            .collect())
    }
}
