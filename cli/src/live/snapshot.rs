//! One check: takes a snapshot of the process, and has the library examine it there.
//!
//! The snapshot is a child of the command's, into which the memory is copied. That asks nothing of the process. One
//! that is large enough for the copying to hurt forks instead, where that is [safe](super::fork).

use super::contents::Buffers;
use super::fork::{self, Child};
use super::image::{self, Image, Plan};
use super::maps::{self, Mapping, Span, page_size};
use super::memory::Memory;
use super::objects::Note;
use super::rest::AtRest;
use super::supervise::{Identity, Supervisor};
use super::tracee::Tracee;
use super::{Process, arch::Registers, kernel_words, process, ptrace, room};
use anyhow::{Context, Result, ensure};
use hunkgc_report_format::Findings;
use hunkgc_report_format::live::{self, Request, Thread};
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant};

/// A process with more memory than this forks if it can. Copying so much takes some tens of milliseconds.
const LARGE: u64 = 128 << 20;
/// The same for `growth`, which is asked of a process that may be short of memory already. A copy takes it again.
const LARGE_FOR_GROWTH: u64 = 8 << 20;
/// So does one with more writable addresses than this, whose used pages an old kernel takes as long to list.
const WIDE: u64 = 64 << 30;
/// For the data of loaded objects, and what the process allocates before it stops.
const SLACK: u64 = 4 << 20;
/// The share of a copy that the check may need on top, for marks and page tables.
const WORKING_SHARE: u64 = 8;
/// How many snapshots may be spoiled before the command gives up.
const MOST_SPOILED: u32 = 5;
/// As long as `gc_check_leaks` waits for other threads' inhibitions.
const INHIBITION_PATIENCE: Duration = Duration::from_secs(2);

/// As in [`Request`].
pub struct Question {
    pub kind: u32,
    pub shows_contents: bool,
    pub variables: Vec<Span>,
}

/// What lasts from one attempt to the next.
pub struct Check<'a> {
    process: &'a Process,
    question: Question,
    buffers: Buffers,
    /// Withheld memory that an earlier snapshot has needed.
    wanted: Vec<Span>,
    spoiled: u32,
    /// False once a forked snapshot has failed, as it does if it has inherited a filter that is too strict.
    may_fork: bool,
    /// When the process was first found inside `gc_inhibit`, where it may have disguised a pointer.
    first_inhibited: Option<Instant>,
}

enum Snapshot<'a> {
    Forked(Child<'a>),
    Empty(Tracee),
}

enum Outcome {
    Found(Box<Findings>),
    /// The snapshot has read these, and they may have changed since the pause.
    Spoiled(Vec<Span>),
}

/// All that is taken from the process during the pause.
struct Capture {
    identity: Identity,
    mappings: Vec<Mapping>,
    /// Each with its registers, to which it has no address yet.
    threads: Vec<(Thread, Vec<u8>)>,
    kernel_words: Vec<u64>,
    entry: u64,
    image: Image,
}

impl<'a> Check<'a> {
    pub fn new(process: &'a Process, question: Question) -> Self {
        Self {
            process,
            question,
            buffers: Buffers::default(),
            wanted: Vec::new(),
            spoiled: 0,
            may_fork: true,
            first_inhibited: None,
        }
    }

    /// Nothing if it has to be tried again.
    pub fn attempt(&mut self) -> Result<Option<Findings>> {
        let (process, tid) = (self.process, self.process.living_thread());
        let note = Note::find(process)?;
        let size = process.size(&["RssAnon", "VmSwap"]).or_else(|| process.size(&["VmRSS"])).unwrap_or(0);
        let large = if self.question.kind == live::GROWTH { LARGE_FOR_GROWTH } else { LARGE };
        let is_large = size > large || process.size(&["VmData"]).is_some_and(|addresses| addresses > WIDE);
        let mut snapshot = Snapshot::Empty(Tracee::spawn()?);
        let room = room::memory(std::process::id()).saturating_add(self.buffers.size());
        let may_fork = is_large && self.may_fork && fork::seems_safe(tid, size);
        if !may_fork {
            self.ensure_room(size, room)?;
        }
        // A filter can be read only during the pause, and may then rule a fork out.
        if !may_fork || process::is_filtered(tid) && self.ensure_room(size, room).is_ok() {
            self.buffers.prepare(size + SLACK).context("cannot get memory for a copy of the process")?;
        }
        let holders = kernel_words::holders(tid);

        // The snapshot outlives the pause even on failure, since a forked one needs a stop of its own to be reaped.
        let Some(rest) = AtRest::reach(process, &note)? else { return Ok(None) };
        if rest.library.is_inhibited(&rest.memory)?
            && self.first_inhibited.get_or_insert_with(Instant::now).elapsed() < INHIBITION_PATIENCE
        {
            return Ok(None);
        }
        let mut capture = self.capture(&rest, &mut snapshot, may_fork.then_some(size), room, &holders)?;
        let source = rest.resume();

        self.buffers = Buffers::default();
        let newer = kernel_words::holders(tid);
        capture
            .kernel_words
            .extend(kernel_words::of_holders(tid, newer.iter().filter(|number| !holders.contains(number))));
        let outcome = self.examine(&snapshot, capture, &source);
        if outcome.is_err() && matches!(snapshot, Snapshot::Forked(_)) && self.ensure_room(size, room).is_ok() {
            self.may_fork = false;
            return Ok(None);
        }
        let spoiled = match outcome.with_context(|| format!("process {} cannot be checked", process.pid))? {
            Outcome::Found(findings) => return Ok(Some(*findings)),
            Outcome::Spoiled(spans) => spans,
        };
        self.spoiled += 1;
        ensure!(
            self.spoiled < MOST_SPOILED,
            "process {} keeps moving its roots in shared memory or files",
            process.pid
        );
        self.wanted = image::union([std::mem::take(&mut self.wanted), spoiled].concat());
        Ok(None)
    }

    fn examine(&self, snapshot: &Snapshot, capture: Capture, source: &Memory) -> Result<Outcome> {
        let tracee = self.set_up(snapshot, &capture)?;
        let mut withheld = capture.image.install(tracee, source)?;
        tracee.take_name()?;
        let encoded = Supervisor::new(tracee, &mut withheld, &capture.identity).run();
        // Memory that has changed may also be why it failed.
        let spoiled = withheld.spoiled(self.process);
        Ok(if spoiled.is_empty() {
            Outcome::Found(super::receive(&encoded?[..])?.into())
        } else {
            Outcome::Spoiled(spoiled)
        })
    }

    fn ensure_room(&self, size: u64, room: u64) -> Result<()> {
        let (pid, needed) = (self.process.pid, size + size / WORKING_SHARE + SLACK);
        ensure!(
            needed <= room,
            "a copy of process {pid} needs {} MiB of memory, and only {} MiB are free; if that is a container's limit, \
             run hunkgc outside it",
            needed >> 20,
            room >> 20
        );
        Ok(())
    }

    /// The work of the pause. With a `large_size`, the process is forked if it can be.
    fn capture(
        &self,
        rest: &AtRest,
        snapshot: &mut Snapshot<'a>,
        large_size: Option<u64>,
        room: u64,
        holders: &[u32],
    ) -> Result<Capture> {
        let describe = |&(tid, registers): &(ptrace::Tid, Registers)| {
            let (stack_pointer, thread_pointer) = (registers.stack_pointer(), registers.thread_pointer());
            let thread = Thread { tid: tid.into(), stack_pointer, thread_pointer, registers: 0, register_words: 0 };
            Ok((thread, registers.with_vectors(tid)?))
        };
        let threads = rest.threads.iter().map(describe).collect::<Result<_>>()?;
        let (tid, _) = *rest.threads.first().context("no thread of the process was started by the C library")?;
        let link = |name| fs::read_link(format!("/proc/{tid}/{name}")).unwrap_or_default().into_os_string().into_vec();
        let maps = fs::read(format!("/proc/{tid}/maps"))?;
        let mut mappings = maps::parse(&maps);
        let identity = Identity { pid: self.process.pid, tid, maps, program: link("exe"), directory: link("cwd") };

        // A kernel that has no pagemap only imitates Linux.
        if let Some(size) = large_size.filter(|_| rest.memory.pagemap.is_some())
            && let Some((child, flagged)) = Child::of(self.process, tid, size)?
        {
            (*snapshot, mappings) = (Snapshot::Forked(child), flagged);
        }
        let is_missing = |mapping: &&Mapping| matches!(snapshot, Snapshot::Empty(_)) || fork::leaves_out(mapping);
        let plan = Plan::new(&rest.memory, &Vec::from_iter(mappings.iter().filter(is_missing)), &self.wanted)?;
        self.ensure_room(plan.size(), room)?;
        let image = plan.read(&rest.memory, &self.buffers)?;
        let mut kernel_words = [kernel_words::of_holders(tid, holders.iter()), kernel_words::of_timers(tid)].concat();
        // Their stacks count as any other mapping does.
        for (tid, registers) in &rest.strangers {
            kernel_words.extend(registers.with_vectors(*tid)?.as_chunks().0.iter().map(|&it| u64::from_ne_bytes(it)));
        }
        Ok(Capture { identity, mappings, threads, kernel_words, entry: rest.library.beacon.entry, image })
    }

    /// Gives the snapshot a stack and the request, and points it at the entry.
    fn set_up<'b>(&self, snapshot: &'b Snapshot, capture: &Capture) -> Result<&'b Tracee> {
        let spans = capture.mappings.iter().map(|mapping| &mapping.span);
        let (tracee, vacancy) = match snapshot {
            Snapshot::Forked(child) => child.isolate().map(|()| (&child.tracee, maps::vacancy(spans)))?,
            Snapshot::Empty(tracee) => {
                let vacancy = maps::vacancy(spans.chain(tracee.mappings()?.iter().map(|mapping| &mapping.span)));
                tracee.empty(vacancy).map(|()| (tracee, vacancy))?
            }
        };
        // One page is the snapshot's own, and the next guards the stack.
        let stack = vacancy + 2 * page_size()..vacancy + 2 * page_size() + live::STACK_SIZE;
        let request = self.request(capture, stack.end);
        let end = stack.end + (request.len() as u64).next_multiple_of(page_size());
        tracee.map(&(stack.start..end), libc::PROT_READ | libc::PROT_WRITE)?;
        tracee.write(stack.end, &request)?;
        let thread_pointer = capture.threads[0].0.thread_pointer;
        Registers::of(tracee.pid)?.entering(capture.entry, stack.end, stack.end, thread_pointer).give_to(tracee.pid)?;
        Ok(tracee)
    }

    /// The request for `address`, followed by the threads, the kernel's words, the variables, and each thread's registers.
    fn request(&self, capture: &Capture, address: u64) -> Vec<u8> {
        let (thread_count, kernel_word_count) = (capture.threads.len() as u64, capture.kernel_words.len() as u64);
        let threads = address + size_of::<Request>() as u64;
        let kernel_words = threads + thread_count * size_of::<Thread>() as u64;
        let request = Request {
            kind: self.question.kind,
            shows_contents: self.question.shows_contents.into(),
            threads,
            thread_count,
            kernel_words,
            kernel_word_count,
            variables: kernel_words + 8 * kernel_word_count,
            variable_count: self.question.variables.len() as u64,
        };
        let (mut table, mut words) = (ptrace::bytes_of(&request).to_vec(), Vec::new());
        words.extend(capture.kernel_words.iter().flat_map(|word| word.to_ne_bytes()));
        words.extend(self.question.variables.iter().flat_map(|it| [it.start, it.end]).flat_map(u64::to_ne_bytes));
        for (thread, state) in &capture.threads {
            let (registers, register_words) = (kernel_words + words.len() as u64, state.len() as u64 / 8);
            table.extend(ptrace::bytes_of(&Thread { registers, register_words, ..*thread }));
            words.extend(&state[..register_words as usize * 8]);
        }
        [table, words].concat()
    }
}
