//! Finds the heap profile that a running process keeps.
//!
//! It is read through the process's own mapping, so its name does not matter: it may lie in a container, or be deleted.

use super::Process;
use super::maps::{self, Mapping, Span};
use super::memory::{Memory, length};
use hunkgc_report_format::profile::MAGIC;
use std::fs;
use std::io::{Read, Result};

/// The rest of the file's bytes.
struct Mapped {
    memory: Memory,
    span: Span,
}

impl Read for Mapped {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let bytes = self.memory.read(self.span.start, buffer.len().min(length(&self.span)))?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.span.start += bytes.len() as u64;
        Ok(bytes.len())
    }
}

/// Nothing if it keeps none.
pub fn profile(process: &Process) -> Result<Option<impl Read + use<>>> {
    let (memory, mappings) = (Memory::to_read(process.living_thread())?, maps::parse(&fs::read(process.file("maps"))?));
    let may_be = |it: &Mapping| it.is_of_a_file() && it.is_shared && it.allows(libc::PROT_WRITE) && it.offset == 0;
    let has_magic = |it: &Mapping| memory.read(it.span.start, MAGIC.len()).is_ok_and(|start| start == MAGIC);
    let found = mappings.into_iter().find(|mapping| may_be(mapping) && has_magic(mapping));
    Ok(found.map(|mapping| Mapped { memory, span: mapping.span }))
}
