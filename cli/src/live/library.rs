//! The library in a process, as its beacon describes it.

use super::memory::Memory;
use super::objects::Note;
use super::{Process, Wish, ptrace};
use anyhow::Result;
use hunkgc_report_format::live::{self, Beacon};
use object::pod;
use std::io;
use std::os::unix::ffi::OsStrExt;

pub struct Library {
    pub beacon: Beacon<u64>,
}

/// The library's variables in one thread.
pub struct Local {
    pub has_cache: bool,
    pub is_busy: bool,
}

impl Note {
    /// The one that leads to the beacon.
    pub fn find(process: &Process) -> Result<Self> {
        let (mut notes, memory) =
            (Self::all(process, live::NOTE_TYPE, live::VERSION)?, Memory::to_read(process.living_thread())?);
        // A Rust program's own copy never starts if the shared library is loaded too.
        Ok(notes.swap_remove(notes.iter().position(|note| note.library(&memory).is_some()).unwrap_or(0)))
    }

    /// Nothing if the library has yet to start, or if the process has called `exec` since the note was found.
    pub fn library(&self, memory: &Memory) -> Option<Library> {
        Some(Library { beacon: memory.value(self.target(memory)?).ok()? }).filter(|library| library.beacon.entry != 0)
    }
}

impl Library {
    /// Nothing for a thread that something other than the C library has made.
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
    pub fn wish(&self, memory: &Memory, wish: Wish, thread_pointers: impl Iterator<Item = u64>) -> io::Result<()> {
        let pending = memory.value::<u64>(self.beacon.wish)?;
        let word = match wish {
            Wish::Stacks(mode) => pending & !live::STACKS_WISH | live::wish_for(mode),
            Wish::Profile(path) => {
                let value = path.map_or(&b"none"[..], |path| path.as_os_str().as_bytes());
                memory.poke(self.beacon.wished_profile, &[value, b"\0"].concat())?;
                pending | live::PROFILE_WISH
            }
        };
        memory.poke(self.beacon.wish, ptrace::bytes_of(&word))?;
        memory.poke(self.beacon.is_idle, &[0])?;
        // A thread that records nothing yet has no need to hear that it should not.
        for pointer in thread_pointers.filter(|_| wish.records()) {
            let fast_caches = pointer.wrapping_add(self.beacon.fast_cache_offset);
            memory.poke(fast_caches, pod::bytes_of_slice(&[self.beacon.blank_cache; 2]))?;
        }
        Ok(())
    }
}
