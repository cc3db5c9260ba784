//! The account of a process's resident memory: what the kernel says of each page, held against what the heaps say.
//!
//! It only reads, and the process keeps running.

use super::Process;
use super::heap::Heaps;
use super::maps::{self, Mapping, Span};
use super::memory::{Memory, length};
use super::objects::Note;
use crate::report::account::Account;
use anyhow::{Context, Result, ensure};
use hunkgc_report_format::outline::{self, Outline};
use std::time::Duration;
use std::{fs, io};

/// How often the library's list of its own mappings is read. It is broken while a thread removes one, and that thread may
/// be waiting for a processor.
const TRIES: usize = 5000;
const RESPITE: Duration = Duration::from_millis(1);

/// Resident addresses in order, each span with the bytes that lie before it.
#[derive(Default)]
pub struct Resident(Vec<(Span, u64)>);

impl Resident {
    /// Those of `span` that lie in private anonymous `mappings`.
    fn of(memory: &Memory, mappings: &[&Mapping], span: &Span) -> io::Result<Self> {
        let (mut resident, mut before) = (Self::default(), 0);
        let from = mappings.partition_point(|mapping| mapping.span.end <= span.start);
        for mapping in mappings[from..].iter().map_while(|mapping| mapping.within(span)) {
            for pages in memory.touched(&mapping.span)?.into_iter().filter(|pages| pages.are_resident) {
                let size = length(&pages.span) as u64;
                resident.0.push((pages.span, before));
                before += size;
            }
        }
        Ok(resident)
    }

    fn below(&self, address: u64) -> u64 {
        let last = self.0[..self.0.partition_point(|(span, _)| span.start < address)].last();
        last.map_or(0, |(span, before)| before + span.end.min(address) - span.start)
    }

    pub fn within(&self, span: &Span) -> u64 {
        self.below(span.end) - self.below(span.start)
    }
}

pub fn account(process: &Process) -> Result<Account> {
    let account = read(process).map_err(|error| process.explain(error))?;
    ensure!(!process.is_gone(), "process {} has exited", process.pid);
    Ok(account)
}

fn read(process: &Process) -> Result<Account> {
    let notes = Note::all(process, outline::NOTE_TYPE, outline::VERSION)?;
    let memory = Memory::to_read(process.living_thread())?;
    ensure!(memory.pagemap.is_some(), "this kernel does not say which pages are resident: it has no /proc/PID/pagemap");
    let mappings = maps::parse(&fs::read(process.file("smaps"))?);
    let anonymous = Vec::from_iter(mappings.iter().filter(|mapping| mapping.inode == 0 && !mapping.is_shared));
    let resident = |span: &Span| Resident::of(&memory, &anonymous, span);
    let mut account = Account { pid: process.pid, program: process.name(), ..Account::default() };
    // What the library has mapped, each with its resident bytes.
    let (mut heap_parts, mut own_parts) = (Vec::new(), Vec::new());
    for note in notes {
        let changing = || format!("process {} changes too fast to be read; try again", process.pid);
        let outline: Outline<u64> = memory.value(note.target(&memory).with_context(changing)?)?;
        let heaps = Heaps { memory: &memory, outline };
        let wait = |&attempt: &usize| {
            (attempt > 0).then(|| std::thread::sleep(RESPITE));
            attempt == 0 || !process.is_gone()
        };
        let mut own = (0..TRIES).take_while(wait).find_map(|_| heaps.own_mappings()).with_context(changing)?;
        for directory in heaps.directories()? {
            let pages = resident(&directory.pages)?;
            let in_holes = heaps.tally(&directory, &pages, &mut account)?;
            account.other_anonymous_bytes += in_holes;
            heap_parts.push((directory.pages.clone(), pages.within(&directory.pages) - in_holes));
            own.push(directory.metadata());
        }
        for span in own {
            own_parts.push((resident(&span)?, span));
        }
    }
    for tally in account.sizes.values() {
        account.allocated_blocks += tally.blocks;
        account.live_bytes += tally.live_bytes;
        account.idle_bytes += tally.idle_bytes;
    }
    let in_heaps: u64 = heap_parts.iter().map(|(_, bytes)| bytes).sum();
    account.free_page_bytes = in_heaps - account.live_bytes - account.idle_bytes;
    own_parts.sort_by_key(|(_, span)| span.start);
    let mut counted_in_heaps = 0;
    for mapping in &mappings {
        let from = own_parts.partition_point(|(_, span)| span.end <= mapping.span.start);
        let parts = own_parts[from..].iter().take_while(|(_, span)| span.start < mapping.span.end);
        let own = parts.map(|(resident, _)| resident.within(&mapping.span)).sum::<u64>().min(mapping.usage.anonymous);
        account.metadata_bytes += own;
        if heap_parts.iter().any(|(span, _)| mapping.within(span).is_some()) {
            counted_in_heaps += mapping.usage.anonymous - own;
        } else {
            account.other_anonymous_bytes += mapping.usage.anonymous - own;
        }
        add_the_rest(&mut account, mapping);
    }
    if !memory.tells_zero_pages() {
        // Pages that were only ever read have been counted, and those are nearly all in blocks from `calloc`.
        account.live_bytes = account.live_bytes.saturating_sub(in_heaps.saturating_sub(counted_in_heaps));
    }
    account.resident_bytes = account.parts().iter().map(|part| part.bytes).sum();
    Ok(account)
}

/// What `smaps` alone can tell.
fn add_the_rest(account: &mut Account, mapping: &Mapping) {
    const SHARED_MEMORY: [&str; 5] = ["/dev/zero", "/dev/shm/", "/SYSV", "/memfd:", "[anon_shmem:"];
    let is_shared_memory = SHARED_MEMORY.iter().any(|name| mapping.name.starts_with(name));
    *(if is_shared_memory { &mut account.shared_memory_bytes } else { &mut account.file_bytes }) +=
        mapping.usage.resident.saturating_sub(mapping.usage.anonymous);
    account.proportional_bytes += mapping.usage.proportional;
    account.huge_page_bytes += mapping.usage.huge;
    account.swapped_bytes += mapping.usage.swapped;
}
