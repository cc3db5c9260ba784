//! Reading a profile, which may be cut short, damaged or hostile. Time and memory follow its real length.

use core::fmt;
use std::collections::BTreeMap;

use super::*;
use crate::wire::Wire;
use crate::{Module, Stack};

/// Every frame is looked up among them.
const MOST_MODULES: usize = 1 << 14;

/// Why bytes are no profile at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadError {
    Foreign,
    Version(u64),
    /// Not even the part before the first stack is whole.
    Truncated,
    Damaged,
}

impl fmt::Display for ReadError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Foreign => out.write_str("it is not a hunkgc profile"),
            Self::Version(found) => {
                write!(out, "it is a profile of format version {found}, and this hunkgc reads version {VERSION}")
            }
            Self::Truncated => out.write_str("it is a profile that is truncated before its first stack"),
            Self::Damaged => out.write_str("it is a profile that is damaged before its first stack"),
        }
    }
}

impl core::error::Error for ReadError {}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub process: ProcessId,
    /// When the profile began, since 1970.
    pub start_ns: u64,
    /// The mean number of bytes between samples, as it last was.
    pub rate: u64,
    /// Whether the process has called `exit`.
    pub has_exited: bool,
    /// Whether the process has turned the profile off, or moved it to another file.
    pub is_closed: bool,
    /// The bytes that hold anything. The rest of the file need not be read.
    pub size: usize,
    peaks: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SiteFigures {
    /// It has no frames if the site stands for the stacks that the file had no room for.
    pub stack: Stack,
    pub live: Estimate,
    pub allocated: Estimate,
    pub at_peak: Estimate,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub header: Header,
    pub program: Program,
    pub modules: Vec<Module>,
    pub sites: Vec<SiteFigures>,
    /// In order of time.
    pub timeline: Vec<Moment>,
    /// Whether entries were lost, because the file is truncated or damaged.
    pub is_partial: bool,
}

fn words<const N: usize>(bytes: &[u8]) -> Option<[u64; N]> {
    Some(bytes.as_chunks().0.first_chunk::<N>()?.map(u64::from_le_bytes))
}

impl Header {
    pub fn has_samples(&self) -> bool {
        self.peaks > 0
    }

    /// Reads the first [`HEADER_SIZE`] bytes of a file.
    pub fn read(bytes: &[u8]) -> Result<Header, ReadError> {
        if !bytes.starts_with(&MAGIC) {
            return Err(ReadError::Foreign);
        }
        if let Some([_, version]) = words(bytes).filter(|[_, version]| *version != VERSION) {
            return Err(if version == 0 { ReadError::Truncated } else { ReadError::Version(version) });
        }
        let header = words::<TIMELINE_AT>(bytes).ok_or(ReadError::Truncated)?;
        let get = |field: Field| header[field as usize];
        Ok(Header {
            process: ProcessId { pid: get(Field::Pid) as u32, start_ticks: get(Field::StartTicks) },
            start_ns: get(Field::StartNs),
            rate: get(Field::Rate),
            has_exited: get(Field::HasExited) != 0,
            is_closed: get(Field::IsClosed) != 0,
            size: get(Field::End).clamp(ENTRIES_AT as u64, (LARGEST_FILE / WORD) as u64) as usize * WORD,
            peaks: get(Field::Peaks),
        })
    }
}

impl Profile {
    /// Reads as much as is whole. If the process runs, the header must have been read before the other bytes.
    pub fn read(bytes: &[u8]) -> Result<Profile, ReadError> {
        let header = Header::read(bytes)?;
        let fault = if bytes.len() < header.size { ReadError::Truncated } else { ReadError::Damaged };
        let (start, mut entries) =
            bytes[..header.size.min(bytes.len())].split_at_checked(ENTRIES_AT * WORD).ok_or(fault)?;
        let program = match next_entry(&mut entries) {
            Some((kind, mut body)) if kind == Kind::Program as u8 => read_program(&mut body).ok_or(fault)?,
            _ => return Err(fault),
        };
        let mut profile =
            Profile { header, program, timeline: read_timeline(&start[HEADER_SIZE..]), ..Profile::default() };
        let mut modules = BTreeMap::new();
        profile.is_partial = profile.read_entries(entries, &mut modules).is_none() || fault == ReadError::Truncated;
        profile.modules = modules.into_values().collect();
        Ok(profile)
    }

    fn read_entries(&mut self, mut entries: &[u8], modules: &mut BTreeMap<(u64, u32), Module>) -> Option<()> {
        while !entries.is_empty() {
            let (kind, mut body) = next_entry(&mut entries)?;
            if kind == Kind::Site as u8 {
                self.sites.push(read_site(body, self.header.peaks)?);
            } else if kind == Kind::Module as u8 {
                let module = read_module(&mut body).filter(|_| modules.len() < MOST_MODULES)?;
                modules.insert((module.start, module.loaded), module);
            }
        }
        Some(())
    }
}

/// No kind is 0, which is what a part that never reached the disk reads as.
fn next_entry<'a>(entries: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let [head] = words(entries.split_off(..WORD)?).filter(|[head]| *head as u8 != 0)?;
    let size = (head >> 8) as usize;
    Some((head as u8, &entries.split_off(..size.next_multiple_of(WORD))?[..size]))
}

fn read_timeline(bytes: &[u8]) -> Vec<Moment> {
    let moments = bytes.chunks(MOMENT_WORDS * WORD).filter_map(words).map(Moment::of);
    let mut timeline = Vec::from_iter(moments.filter(|moment| moment.time_ns != 0));
    timeline.sort_by_key(|moment| moment.time_ns);
    timeline.dedup();
    timeline
}

fn read_program(body: &mut &[u8]) -> Option<Program> {
    Some(Program { name: Wire::take(body)?, executable: Wire::take(body)? })
}

fn read_module(body: &mut &[u8]) -> Option<Module> {
    Some(Module {
        path: Wire::take(body)?,
        build_id: Wire::take(body)?,
        bias: Wire::take(body)?,
        start: Wire::take(body)?,
        end: Wire::take(body)?,
        loaded: Wire::take(body)?,
        unloaded: Wire::take(body)?,
    })
}

fn read_site(mut body: &[u8], peaks: u64) -> Option<SiteFigures> {
    let (figures, body) = (words::<FIGURE_WORDS>(body.split_off(..FIGURE_WORDS * WORD)?)?, &mut body);
    let get = |at: Figure| Estimate { bytes: figures[at as usize], parts: figures[at as usize + 1] };
    let has_changed = figures[Figure::Peaks as usize] >= peaks;
    Some(SiteFigures {
        stack: Stack { allocator: Wire::take(body)?, returns: Wire::take(body)?, epoch: Wire::take(body)? },
        live: get(Figure::Live),
        allocated: get(Figure::Allocated),
        at_peak: get(if has_changed { Figure::Saved } else { Figure::Live }),
    })
}
