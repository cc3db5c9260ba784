//! The objects that a process has loaded, and their ELF notes.
//!
//! They are read from the process's memory and not its files, so that works when one has been upgraded since, lies in a
//! container, or is linked statically.

use super::Process;
use super::maps::{self, Mapping, Span};
use super::memory::Memory;
use crate::symbols::Symbols;
use anyhow::Result;
use hunkgc_report_format::{Module, live};
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID, PF_W, PT_LOAD, PT_NOTE};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{NativeEndian, pod};
use std::{fmt, fs};

/// Linkers put the program headers at the start of the first page.
const HEADERS_SIZE: usize = 4096;
const LARGEST_NOTES: u64 = 64 << 10;
const SHA1_SIZE: u32 = 20;

pub struct Object {
    module: Module,
    /// The bytes of its static data.
    data_size: u64,
    /// Each segment of notes, with its address.
    notes: Vec<(u64, Vec<u8>)>,
}

/// One of the library's notes.
pub struct Note {
    /// The address of its contents, and what they were.
    address: u64,
    contents: [u8; 8],
}

/// The error for a process that has no copy of the library.
#[derive(Debug)]
pub struct NotOurs(u32);

impl std::error::Error for NotOurs {}

impl fmt::Display for NotOurs {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "process {} does not use hunkgc; start it with LD_PRELOAD=/path/to/libhunkgc.so", self.0)
    }
}

fn loaded(process: &Process) -> Result<Vec<Object>> {
    let (memory, mappings) = (Memory::to_read(process.living_thread())?, maps::parse(&fs::read(process.file("maps"))?));
    Ok(mappings.iter().filter(|it| is_file_start(it)).filter_map(|start| Object::at(&memory, start)).collect())
}

/// Whether this is a private mapping of the start of a file. Reading a device's could have effects.
fn is_file_start(mapping: &Mapping) -> bool {
    let is_constant = mapping.allows(libc::PROT_READ) && !mapping.allows(libc::PROT_WRITE) && !mapping.is_shared;
    mapping.is_of_a_file() && is_constant && mapping.offset == 0
}

impl Object {
    fn at(memory: &Memory, mapping: &Mapping) -> Option<Self> {
        let (start, path) = (mapping.span.start, mapping.name.trim_end_matches(" (deleted)").into());
        let page = memory.read(start, HEADERS_SIZE).ok()?;
        let segments = FileHeader64::<NativeEndian>::parse(&*page).ok()?.program_headers(NativeEndian, &*page).ok()?;
        let of_type = |wanted| segments.iter().filter(move |segment| segment.p_type(NativeEndian) == wanted);
        let bias = start.wrapping_sub(of_type(PT_LOAD).next()?.p_vaddr(NativeEndian));
        let last = of_type(PT_LOAD).next_back()?;
        let end = bias.wrapping_add(last.p_vaddr(NativeEndian)).wrapping_add(last.p_memsz(NativeEndian));
        let data = of_type(PT_LOAD).filter(|segment| segment.p_flags(NativeEndian).contains(PF_W));
        let notes = of_type(PT_NOTE).filter_map(|segment| {
            let address = bias.wrapping_add(segment.p_vaddr(NativeEndian));
            Some((address, memory.read(address, segment.p_memsz(NativeEndian).min(LARGEST_NOTES) as usize).ok()?))
        });
        Some(Self {
            module: Module { path, bias, start, end, ..Module::default() },
            data_size: data.map(|segment| segment.p_memsz(NativeEndian)).fold(0, u64::saturating_add),
            notes: notes.collect(),
        })
    }

    /// The address and the contents of the note with this name, size and type. The name has its final NUL.
    fn note(&self, name: &[u8], size: u32, note_type: u32) -> Option<(u64, &[u8])> {
        let mut header = [pod::bytes_of_slice(&[name.len() as u32, size, note_type]), name].concat();
        header.resize(header.len().next_multiple_of(4), 0);
        self.notes.iter().find_map(|(address, notes)| {
            let contents = notes.windows(header.len()).position(|window| window == header)? + header.len();
            Some((address + contents as u64, notes[contents..].get(..size as usize)?))
        })
    }

    fn own_note(&self, note_type: u32) -> Option<Note> {
        let (address, contents) = self.note(live::NOTE_NAME, 8, note_type)?;
        Some(Note { address, contents: contents.try_into().ok()? })
    }

    fn build_id(&self) -> Vec<u8> {
        let name = [ELF_NOTE_GNU, b"\0"].concat();
        let found = (1..=2 * SHA1_SIZE).find_map(|size| self.note(&name, size, NT_GNU_BUILD_ID.0));
        found.map(|(_, id)| id.to_vec()).unwrap_or_default()
    }
}

impl Note {
    /// That of each copy of the library in the process. There is at least one, and all have this `version`.
    pub fn all(process: &Process, note_type: u32, version: u32) -> Result<Vec<Self>> {
        let (objects, pid) = (loaded(process)?, process.pid);
        let of_type = |note_type| objects.iter().filter_map(move |object| object.own_note(note_type));
        let notes = Vec::from_iter(of_type(note_type));
        // The first release had only a beacon.
        let missing = (notes.is_empty() && of_type(live::NOTE_TYPE).next().is_some()).then_some(0);
        match notes.iter().map(Note::version).chain(missing).find(|&found| found != version) {
            None if notes.is_empty() => Err(NotOurs(pid).into()),
            None => Ok(notes),
            Some(other) => anyhow::bail!(
                "process {pid} runs {} release of the library than this command can ask; restart it with the library \
                 that was installed with this command, or use the hunkgc that came with its own",
                if other < version { "an older" } else { "a newer" }
            ),
        }
    }

    fn version(&self) -> u32 {
        let [a, b, c, d, ..] = self.contents;
        u32::from_ne_bytes([a, b, c, d])
    }

    /// The address of what it announces. Nothing if the process has called `exec` since the note was found.
    pub fn target(&self, memory: &Memory) -> Option<u64> {
        memory.read(self.address, self.contents.len()).ok().filter(|now| *now == self.contents)?;
        let [_, _, _, _, distance @ ..] = self.contents;
        Some((self.address + 4).wrapping_add_signed(i32::from_ne_bytes(distance).into()))
    }
}

/// The variables of the objects that have too much data for each word to be a root, in address order.
pub fn variables(process: &Process, symbols: &mut Symbols) -> Result<Vec<Span>> {
    // No symbols are read for a process that cannot be asked.
    Note::find(process)?;
    let large = loaded(process)?.into_iter().filter(|object| object.data_size > 8 * live::SEPARATE_WORDS);
    let modules = large.map(|object| Module { build_id: object.build_id(), ..object.module });
    let mut variables = Vec::from_iter(modules.flat_map(|module| symbols.variables(&module)));
    variables.sort_by_key(|span| span.start);
    variables.dedup_by(|next, last| next.start < last.end);
    Ok(variables)
}
