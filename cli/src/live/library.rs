//! The library in a process, as its beacon describes it.
//!
//! An ELF note leads to the beacon. It is read from the process's memory and not its files, so that works when the
//! library has been upgraded since, lies in a container, or is linked statically.

use super::maps::{self, Mapping};
use super::memory::Memory;
use super::{Process, ptrace};
use anyhow::{Result, bail};
use hunkgc_report_format::StackMode;
use hunkgc_report_format::live::{self, Beacon};
use object::elf::{FileHeader64, PT_LOAD, PT_NOTE};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{NativeEndian, pod};
use std::{fs, io};

/// Linkers put the program headers at the start of the first page.
const HEADERS_SIZE: usize = 4096;
const LARGEST_NOTES: u64 = 64 << 10;

pub struct Note {
    /// The address of its contents, and what they were.
    address: u64,
    contents: [u8; 8],
}

pub struct Library {
    pub beacon: Beacon<u64>,
}

/// The library's variables in one thread.
pub struct Local {
    pub has_cache: bool,
    pub is_busy: bool,
}

impl Note {
    pub fn find(process: &Process) -> Result<Self> {
        let (memory, mappings) = (Memory::of(process.living_thread())?, maps::parse(&fs::read(process.file("maps"))?));
        let mut starts = mappings.iter().filter(|mapping| is_file_start(mapping));
        let Some((address, contents)) = starts.find_map(|mapping| find_note(&memory, mapping.span.start)) else {
            bail!("process {} does not use hunkgc; start it with LD_PRELOAD=/path/to/libhunkgc.so", process.pid)
        };
        let [a, b, c, d, ..] = contents;
        match u32::from_ne_bytes([a, b, c, d]) {
            live::VERSION => Ok(Self { address, contents }),
            other => bail!(
                "process {} runs {} release of the library than this command can ask; restart it with the library \
                 that was installed with this command, or use the hunkgc that came with its own",
                process.pid,
                if other < live::VERSION { "an older" } else { "a newer" }
            ),
        }
    }

    /// Nothing if the library has yet to start, or if the process has called `exec` since the note was found.
    pub fn library(&self, memory: &Memory) -> Option<Library> {
        memory.read(self.address, self.contents.len()).ok().filter(|now| *now == self.contents)?;
        let [_, _, _, _, distance @ ..] = self.contents;
        let address = (self.address + 4).wrapping_add_signed(i32::from_ne_bytes(distance).into());
        Some(Library { beacon: memory.value(address).ok()? }).filter(|library| library.beacon.entry != 0)
    }
}

impl Library {
    /// Nothing for a thread that something other than glibc has made.
    pub fn local(&self, memory: &Memory, thread_pointer: u64) -> Option<Local> {
        let word = |offset| memory.value::<u64>(thread_pointer.wrapping_add(offset)).ok();
        let (fast_cache, cache) = (word(self.beacon.fast_cache_offset)?, word(self.beacon.cache_offset)?);
        let is_busy = memory.value::<u32>(thread_pointer.wrapping_add(self.beacon.busy_offset)).ok()? != 0;
        (fast_cache == self.beacon.blank_cache || (fast_cache == cache && cache != 0))
            .then_some(Local { has_cache: cache != 0, is_busy })
    }

    pub fn is_inhibited(&self, memory: &Memory) -> io::Result<bool> {
        Ok(memory.value::<u32>(self.beacon.inhibitions)? != 0)
    }

    /// Leaves a wish for the next allocation to find. The threads must be stopped, and each must have a [`Local`].
    pub fn wish(&self, memory: &Memory, mode: StackMode, thread_pointers: impl Iterator<Item = u64>) -> io::Result<()> {
        memory.poke(self.beacon.wanted_stacks, ptrace::bytes_of(&live::wish_for(mode)))?;
        memory.poke(self.beacon.is_idle, &[0])?;
        // A thread that records nothing yet has no need to hear that it should not.
        for pointer in thread_pointers.filter(|_| mode != StackMode::Off) {
            let fast_cache = pointer.wrapping_add(self.beacon.fast_cache_offset);
            memory.poke(fast_cache, ptrace::bytes_of(&self.beacon.blank_cache))?;
        }
        Ok(())
    }
}

/// Whether this is a private mapping of the start of a file. Reading a device's could have effects.
fn is_file_start(mapping: &Mapping) -> bool {
    let path = &mapping.name;
    let is_file = path.starts_with('/') && (!path.starts_with("/dev/") || path.starts_with("/dev/shm/"));
    let is_constant = mapping.allows(libc::PROT_READ) && !mapping.allows(libc::PROT_WRITE) && !mapping.is_shared;
    is_file && is_constant && mapping.offset == 0
}

fn find_note(memory: &Memory, start: u64) -> Option<(u64, [u8; 8])> {
    let page = memory.read(start, HEADERS_SIZE).ok()?;
    let segments = FileHeader64::<NativeEndian>::parse(&*page).ok()?.program_headers(NativeEndian, &*page).ok()?;
    let of_type = |wanted| segments.iter().filter(move |segment| segment.p_type(NativeEndian) == wanted);
    let bias = start.wrapping_sub(of_type(PT_LOAD).next()?.p_vaddr(NativeEndian));
    let header = [live::NOTE_NAME.len() as u32, 8, live::NOTE_TYPE];
    let header = [pod::bytes_of_slice(&header), live::NOTE_NAME, &[0]].concat();
    of_type(PT_NOTE).find_map(|segment| {
        let address = bias.wrapping_add(segment.p_vaddr(NativeEndian));
        let notes = memory.read(address, segment.p_memsz(NativeEndian).min(LARGEST_NOTES) as usize).ok()?;
        let contents = notes.windows(header.len()).position(|window| window == header)? + header.len();
        Some((address + contents as u64, *notes[contents..].first_chunk()?))
    })
}
