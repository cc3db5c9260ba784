//! Reads a file that is a profile or holds reports, whichever it turns out to be.

use super::json;
use crate::files;
use crate::report::Report;
use crate::report::profile::Profile;
use crate::symbols::Symbols;
use anyhow::{Context, Result, bail, ensure};
use hunkgc_report_format::profile::{self as raw, HEADER_SIZE, Header, MAGIC, ProcessId};
use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::Path;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

pub enum Saved {
    /// There is at least one.
    Reports(Vec<Report>),
    Profile(Box<Profile>),
}

impl Saved {
    /// `path` is where they came from.
    pub fn into_reports(self, path: &Path) -> Result<Vec<Report>> {
        let Saved::Reports(reports) = self else {
            bail!("{} is a heap profile, and not a leak report", path.display())
        };
        Ok(reports)
    }
}

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Saved> {
    let file = files::open_input(path).map_err(Into::into);
    file.and_then(|file| read_from(&file)).with_context(|| format!("cannot read the report {}", path.display()))
}

/// The reports in a file, of which there is at least one. `-` is standard input.
pub fn read_reports(path: &Path) -> Result<Vec<Report>> {
    read(path)?.into_reports(path)
}

fn read_from(file: &File) -> Result<Saved> {
    let mut start = Vec::new();
    file.take(HEADER_SIZE as u64).read_to_end(&mut start)?;
    ensure!(
        !start.starts_with(GZIP_MAGIC),
        "it is compressed; for a profile or a report, try `zcat FILE | hunkgc report -`"
    );
    if !start.starts_with(&MAGIC) {
        files::check_size(file, json::LARGEST_FILE)?;
        return json::read_from(start.chain(file));
    }
    Ok(Saved::Profile(name_profile(read_profile(start.chain(file))?, is_locked(file)).into()))
}

/// Finds the names, among the process's own files while it runs. `is_kept` says that it does, even if it cannot be seen.
pub fn name_profile(raw: raw::Profile, is_kept: bool) -> Profile {
    let is_visible = is_running(raw.header.process);
    let root = if is_visible { format!("/proc/{}/root", raw.header.process.pid) } else { "/".into() };
    Profile::build(raw, is_visible || is_kept, &mut Symbols::under(root.into()))
}

/// Reads the part of a profile that is in use, and no more. Its process may be writing it meanwhile.
pub fn read_profile(mut input: impl Read) -> Result<raw::Profile> {
    let mut bytes = Vec::new();
    input.by_ref().take(HEADER_SIZE as u64).read_to_end(&mut bytes)?;
    input.take((Header::read(&bytes)?.size - HEADER_SIZE) as u64).read_to_end(&mut bytes)?;
    Ok(raw::Profile::read(&bytes)?)
}

pub fn is_running(process: ProcessId) -> bool {
    let stat = std::fs::read(format!("/proc/{}/stat", process.pid));
    stat.is_ok_and(|stat| ProcessId::of_stat(process.pid, &stat) == Some(process))
}

/// Whether a process keeps this profile, which tells also of one in another container. It takes no lock itself.
fn is_locked(file: &File) -> bool {
    let mut lock = libc::flock { l_type: libc::F_RDLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    // SAFETY: `lock` is valid for the call to fill.
    unsafe {
        libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &mut lock) == 0 && i32::from(lock.l_type) != libc::F_UNLCK
    }
}
