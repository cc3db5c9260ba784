//! Finding a file for a profile, without sharing or losing one that exists.
//!
//! | The name has | What happens |
//! |---|---|
//! | Nothing, or an empty file | It is taken |
//! | The profile of a process that has ended | That becomes `NAME.previous`. If only the one before may explain a kill, that becomes `NAME.killed` |
//! | This process's profile from before an `exec` | That becomes `NAME.before-exec`, so a wrapper script does not oust the last run's |
//! | The profile of a process that runs, or anything else | `NAME.PID` is tried, then `NAME.PID.2` and so on |
//!
//! A process holds a lock on its file for as long as it has the mapping, and only the holder renames one. On an overlay
//! file system the lock ends early, so the process in the header is looked for too.

use core::ffi::CStr;
use core::fmt;
use core::sync::atomic::AtomicBool;

use hunkgc_report_format::paths;
use hunkgc_report_format::profile::{HEADER_SIZE, Header, LARGEST_FILE, MAGIC, ProcessId};

use crate::base::errno::Errno;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::base::text::{Escaped, Text, until_nul};
use crate::os::kernel::file::{self, File};
use crate::os::kernel::process::{self, ThreadId};
use crate::os::kernel::shared::SharedFile;
use crate::os::libc::images;
use crate::os::output::say;

/// How many names are tried, and how often each while other processes rename it.
const TRIES: usize = 16;

/// Whether this process has had a file since its last `exec`.
static HAS_CLAIMED: AtomicBool = AtomicBool::new(false);

/// An absolute path, in which `%p` is the process's number.
pub struct Pattern(Vec<u8>);

impl Pattern {
    /// Gives nothing if memory is short.
    pub fn new(path: &[u8]) -> Option<Pattern> {
        if path.starts_with(b"/") { fallible::try_copy(path) } else { Pattern::relative(path) }.map(Pattern)
    }

    /// Without a working directory the path stays relative, and fails to open.
    fn relative(path: &[u8]) -> Option<Vec<u8>> {
        let directory = images::directory()?;
        fallible::try_concat(&[&directory, if directory.is_empty() { b"" } else { b"/" }, path])
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    fn has_pid(&self) -> bool {
        self.0.windows(2).any(|pair| pair == b"%p")
    }

    /// The name to try after `failures` others, with a NUL.
    fn name(&self, pid: u32, failures: usize) -> Option<Vec<u8>> {
        let digits = Text::<12>::of(format_args!("{pid}"));
        let suffix = match failures {
            0 => Text::<32>::of(format_args!("")),
            1 => Text::of(format_args!(".{pid}")),
            _ => Text::of(format_args!(".{pid}.{failures}")),
        };
        let suffix = suffix.as_c_str().to_bytes_with_nul().iter().copied();
        fallible::try_collect(paths::with_pid(&self.0, digits.as_bytes()).chain(suffix))
    }
}

fn running(pid: u32, folder: fmt::Arguments) -> Option<ProcessId> {
    let (path, mut stat) = (Text::<32>::of(format_args!("/proc/{folder}/stat")), [0; 400]);
    let len = File::open(path.as_c_str()).and_then(|file| file.read_at(0, &mut stat)).ok()?;
    ProcessId::of_stat(pid, &stat[..len])
}

/// Makes a file for this process, and has `begin` write its start. The child of a `fork` leaves its parent's name alone.
pub fn claim<T>(
    pattern: &Pattern,
    is_child: bool,
    begin: impl FnOnce(SharedFile, ProcessId) -> Option<T>,
) -> Result<T, Errno> {
    let pid = ThreadId::first().0;
    let own = running(pid, format_args!("self")).unwrap_or(ProcessId { pid, start_ticks: 0 });
    for failures in usize::from(is_child && !pattern.has_pid())..TRIES {
        let name = pattern.name(pid, failures).ok_or(Errno::NO_MEMORY)?;
        let Some(file) = empty_file(until_nul(&name), own)? else { continue };
        HAS_CLAIMED.set(true);
        // A longer file would get the process a `SIGXFSZ`. One that is killed here leaves a file that is known as a profile.
        let size = LARGEST_FILE.min(process::largest_file());
        let has_room = size >= MAGIC.len() && file::write_all(file.descriptor(), &MAGIC);
        let mapped = if has_room { SharedFile::map(&file, size) } else { Err(Errno(libc::ENOSPC)) };
        let begun = mapped.and_then(|mapped| begin(mapped, own).ok_or(Errno(libc::ENOSPC)));
        return begun.inspect_err(|_| _ = file::remove(until_nul(&name)));
    }
    Err(Errno(libc::EEXIST))
}

/// An empty, locked file of this name, unless the name is taken.
fn empty_file(name: &CStr, own: ProcessId) -> Result<Option<File>, Errno> {
    for _ in 0..TRIES {
        let file = File::create_or_update(name)?;
        let mut start = [0; HEADER_SIZE];
        file.is_own_and_regular().then_some(()).ok_or(Errno(libc::EPERM))?;
        if file.try_lock() == Err(Errno(libc::EAGAIN)) {
            return Ok(None);
        }
        if !file.is_at(name) {
            continue;
        }
        let len = file.read_at(0, &mut start)?;
        let keep_as = |suffix: &[u8]| file::rename(name, until_nul(&suffixed(name, suffix)?));
        let is_running =
            |other @ ProcessId { pid, .. }| other != own && running(pid, format_args!("{pid}")) == Some(other);
        match Header::read(&start[..len]) {
            _ if len == 0 => return file.keep_private().map(|()| Some(file)),
            Ok(header) if header.process == own && own.start_ticks != 0 && !HAS_CLAIMED.get() => {
                if header.has_samples() { keep_as(b".before-exec") } else { file::remove(name) }?
            }
            Ok(header) if is_running(header.process) => return Ok(None),
            Ok(header) if !may_explain_a_kill(&header) => {
                set_killed_aside(name).and_then(|()| keep_as(b".previous"))?
            }
            _ if start.starts_with(&MAGIC) => keep_as(b".previous")?,
            _ => {
                say!("{} is not a profile, and is left alone; this one gets a suffix", Escaped(name.to_bytes()));
                return Ok(None);
            }
        }
    }
    Err(Errno::BUSY)
}

fn suffixed(name: &CStr, suffix: &[u8]) -> Result<Vec<u8>, Errno> {
    fallible::try_concat(&[name.to_bytes(), suffix, b"\0"]).ok_or(Errno::NO_MEMORY)
}

/// A shell ends by `_exit`, as if it had been killed, but seldom has a sample.
fn may_explain_a_kill(header: &Header) -> bool {
    header.has_samples() && !header.has_exited
}

/// Saves the previous profile if it may explain a kill. The one that ousts it may be that of a mere helper of a restart.
fn set_killed_aside(name: &CStr) -> Result<(), Errno> {
    let (previous, mut start) = (suffixed(name, b".previous")?, [0; HEADER_SIZE]);
    let len = File::open_at_once(until_nul(&previous)).and_then(|file| file.read_at(0, &mut start)).unwrap_or(0);
    match Header::read(&start[..len]) {
        Ok(header) if may_explain_a_kill(&header) => {
            file::rename(until_nul(&previous), until_nul(&suffixed(name, b".killed")?))
        }
        _ => Ok(()),
    }
}

/// The reason for a failure of [`claim`].
pub fn explain(error: Errno) -> impl fmt::Display {
    fmt::from_fn(move |out| {
        out.write_str(match error.0 {
            libc::ENOENT | libc::ENOTDIR => "its folder does not exist",
            libc::EACCES | libc::EROFS => "it cannot be written",
            libc::EPERM | libc::EISDIR | libc::ELOOP | libc::ENXIO => "it is not a plain file of this user's",
            libc::ENOSPC | libc::EDQUOT => "there is no room for it",
            libc::ENAMETOOLONG => "its name is too long",
            libc::ENOMEM => "memory is short",
            libc::EMFILE | libc::ENFILE => "too many files are open",
            other => return write!(out, "error {other}"),
        })
    })
}
