//! Brings a process to rest: every thread stopped, and none inside the allocator.

use super::Process;
use super::arch::Registers;
use super::library::Library;
use super::memory::Memory;
use super::objects::Note;
use super::ptrace::Tid;
use super::stop::Stopped;
use anyhow::Result;
use std::time::{Duration, Instant};

/// How long the other threads may stand still while busy ones get out of the allocator.
pub const LONGEST_WAIT: Duration = Duration::from_millis(50);

/// While this lives, all of the library's locks are free and its tables are whole.
pub struct AtRest<'a> {
    pub memory: Memory,
    pub library: Library,
    /// Those that have the library's thread-local storage.
    pub threads: Vec<(Tid, Registers)>,
    /// Whether any of them has ever allocated.
    pub has_caches: bool,
    /// The other threads, such as those of a bare `clone`.
    pub strangers: Vec<(Tid, Registers)>,
    _stopped: Stopped<'a>,
}

impl<'a> AtRest<'a> {
    /// Nothing if the process is starting, or stays inside the allocator.
    pub fn reach(process: &'a Process, note: &Note) -> Result<Option<Self>> {
        let (mut stopped, start) = (Stopped::all(process)?, Instant::now());
        loop {
            let memory = Memory::of(stopped.tids()[0])?;
            let Some(library) = note.library(&memory) else { return Ok(None) };
            let (mut threads, mut strangers, mut busy, mut has_caches) = (Vec::new(), Vec::new(), Vec::new(), false);
            for &tid in stopped.tids() {
                let registers = Registers::of(tid)?;
                if let Some(local) = library.local(&memory, registers.thread_pointer()) {
                    threads.push((tid, registers));
                    busy.extend(local.is_busy.then_some(tid));
                    has_caches |= local.has_cache;
                } else {
                    strangers.push((tid, registers));
                }
            }
            if busy.is_empty() {
                return Ok(Some(Self { memory, library, threads, has_caches, strangers, _stopped: stopped }));
            }
            if start.elapsed() > LONGEST_WAIT {
                return Ok(None);
            }
            stopped.nudge(&busy)?;
        }
    }

    /// Lets the process go on, and keeps the way to its memory.
    pub fn resume(self) -> Memory {
        self.memory
    }
}
