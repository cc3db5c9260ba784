//! Finds the library's entry by its ELF note. It reads the process's memory and not its files, so it works when the
//! library has been upgraded since, lies in a container, or is linked statically.

use super::Process;
use anyhow::{Result, bail};
use hunkgc_report_format::{DecodeError, VERSION, live};
use object::elf::{FileHeader64, PT_LOAD, PT_NOTE};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{NativeEndian, pod};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

/// Linkers put the program headers at the start of the first page.
const HEADERS_SIZE: u64 = 4096;
const LARGEST_NOTES: u64 = 64 << 10;

pub struct Entry {
    pub address: u64,
    /// The address of the note's contents, and what they were.
    note: (u64, [u8; 8]),
}

impl Entry {
    pub fn find(process: &Process) -> Result<Self> {
        let memory = process.memory()?;
        let maps = fs::read(process.file("maps"))?;
        let maps = String::from_utf8_lossy(&maps);
        let Some(note) = maps.lines().filter_map(file_start).find_map(|start| find_note(&memory, start)) else {
            bail!("process {} does not use hunkgc; start it with LD_PRELOAD=/path/to/libhunkgc.so", process.pid)
        };
        let [a, b, c, d, distance @ ..] = note.1;
        match u32::from_ne_bytes([a, b, c, d]) {
            VERSION => {
                Ok(Self { address: (note.0 + 4).wrapping_add_signed(i32::from_ne_bytes(distance).into()), note })
            }
            other => Err(DecodeError::Version(other).into()),
        }
    }

    /// False if the process has called `exec` since.
    pub fn is_still_in(&self, memory: &File) -> bool {
        read(memory, self.note.0, 8).is_some_and(|contents| contents == self.note.1)
    }
}

/// The address of a mapping, if it is a private one of the start of a file. Reading a device's could have effects.
fn file_start(line: &str) -> Option<u64> {
    let [range, rights, offset, _, _, path, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let is_file = path.starts_with('/') && (!path.starts_with("/dev/") || path.starts_with("/dev/shm/"));
    let wanted = is_file && matches!(rights, "r--p" | "r-xp") && u64::from_str_radix(offset, 16) == Ok(0);
    u64::from_str_radix(range.split('-').next()?, 16).ok().filter(|_| wanted)
}

fn find_note(memory: &File, start: u64) -> Option<(u64, [u8; 8])> {
    let page = read(memory, start, HEADERS_SIZE)?;
    let segments = FileHeader64::<NativeEndian>::parse(&*page).ok()?.program_headers(NativeEndian, &*page).ok()?;
    let of_type = |wanted| segments.iter().filter(move |segment| segment.p_type(NativeEndian) == wanted);
    let bias = start.wrapping_sub(of_type(PT_LOAD).next()?.p_vaddr(NativeEndian));
    let header = [live::NOTE_NAME.len() as u32, 8, live::NOTE_TYPE];
    let header = [pod::bytes_of_slice(&header), live::NOTE_NAME, &[0]].concat();
    of_type(PT_NOTE).find_map(|segment| {
        let address = bias.wrapping_add(segment.p_vaddr(NativeEndian));
        let notes = read(memory, address, segment.p_memsz(NativeEndian).min(LARGEST_NOTES))?;
        let contents = notes.windows(header.len()).position(|window| window == header)? + header.len();
        Some((address + contents as u64, *notes[contents..].first_chunk()?))
    })
}

fn read(memory: &File, address: u64, size: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    memory.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
}
