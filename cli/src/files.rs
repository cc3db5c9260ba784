//! Files that the command reads and writes. Reports may hold heap contents, so only their owner can read them.
//!
//! No file that the command has read is ever replaced by its output. Files are told apart by device and inode, so that
//! holds under any name. Nor is a heap profile.

use crate::terminal::wants_colour;
use anyhow::{Context, Result, ensure};
use hunkgc_report_format::paths;
use hunkgc_report_format::profile::MAGIC;
use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

const OWNER_ONLY: u32 = 0o600;

/// The device and inode of a regular file. Terminals, pipes and `/dev/null` have nothing to lose, and so have none.
type Identity = (u64, u64);

static INPUTS: Mutex<Vec<Identity>> = Mutex::new(Vec::new());

fn identity(file: &Metadata) -> Option<Identity> {
    file.is_file().then(|| (file.dev(), file.ino()))
}

/// Keeps any later [`Output`] from replacing this file.
pub fn protect(file: &Metadata) {
    let mut inputs = INPUTS.lock().unwrap();
    let new = identity(file).filter(|identity| !inputs.contains(identity));
    inputs.extend(new);
}

/// Opens a file to read it, and protects it. `-` is standard input.
pub fn open_input(path: &Path) -> io::Result<File> {
    let file = if path == "-" { io::stdin().as_fd().try_clone_to_owned()?.into() } else { File::open(path)? };
    protect(&file.metadata()?);
    Ok(file)
}

/// Whether two paths lead to one regular file.
pub fn is_same(one: &Path, other: &Path) -> bool {
    let [one, other] = [one, other].map(|path| identity(&path.metadata().ok()?));
    one.is_some() && one == other
}

/// Whether it is a profile as the library writes them, which a process may still have mapped.
fn is_profile(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == MAGIC
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Replaces each `%p`.
pub fn with_pid(path: &Path, pid: u32) -> PathBuf {
    path_of(&Vec::from_iter(paths::with_pid(path.as_os_str().as_bytes(), pid.to_string().as_bytes()))).to_owned()
}

/// Fails at once for a regular file of more than `limit` bytes. Other files show their size only as they are read.
pub fn check_size(file: &File, limit: u64) -> Result<()> {
    within(file.metadata()?.len(), limit)
}

/// All of `input`, which may have `limit` bytes.
pub fn read_at_most(input: impl Read, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(limit + 1).read_to_end(&mut bytes)?;
    within(bytes.len() as u64, limit).map(|()| bytes)
}

fn within(size: u64, limit: u64) -> Result<()> {
    ensure!(size <= limit, "it is larger than the limit of {} MiB", limit >> 20);
    Ok(())
}

/// UTF-8, or UTF-16 with a byte-order mark, which is what Windows PowerShell's `>` writes.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).into()
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest),
    }
}

/// Where output goes.
pub enum Output {
    Stdout,
    Stderr,
    File(File, PathBuf),
}

impl Output {
    /// Opens a file to add to it. Opening early finds an unwritable path before any work is done.
    pub fn open(path: &Path) -> Result<Self> {
        let existing = path.metadata().ok().and_then(|file| identity(&file)).filter(|_| path != "-");
        let is_input = existing.is_some_and(|existing| INPUTS.lock().unwrap().contains(&existing));
        ensure!(!is_input, "cannot write {}: it is an input of this command; name another file", path.display());
        Self::extend(path)
    }

    /// As [`Output::open`], for a file that is meant to be both read and added to.
    pub fn extend(path: &Path) -> Result<Self> {
        match path.to_str() {
            Some("-" | "/dev/stdout") => return Ok(Self::Stdout),
            Some("/dev/stderr") => return Ok(Self::Stderr),
            _ => {}
        }
        if is_profile(path) {
            let error = io::Error::from_raw_os_error(libc::EEXIST);
            return Err(error)
                .context(format!("cannot write {} over a heap profile; name another file", path.display()));
        }
        let file = File::options().create(true).append(true).mode(OWNER_ONLY).open(path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        if file.metadata()?.is_file() {
            // This fails only for another user's file, whose mode is that user's choice.
            let _ = file.set_permissions(Permissions::from_mode(OWNER_ONLY));
        }
        Ok(Self::File(file, path.to_owned()))
    }

    /// Opens a file and empties it.
    pub fn create(path: &Path) -> Result<Self> {
        let output = Self::open(path)?;
        output.clear()?;
        Ok(output)
    }

    /// Fails if what is written to one would be mixed into the other's file.
    pub fn keep_apart(&self, other: &Self) -> Result<()> {
        if let (Self::File(_, one), Self::File(_, other)) = (self, other) {
            ensure!(!is_same(one, other), "cannot write two outputs to {}; name another file for one", one.display());
        }
        Ok(())
    }

    pub fn clear(&self) -> Result<()> {
        match self {
            Self::File(file, path) if file.metadata()?.is_file() => {
                file.set_len(0).with_context(|| format!("cannot write {}", path.display()))
            }
            _ => Ok(()),
        }
    }

    pub fn wants_colour(&self) -> bool {
        match self {
            Self::Stdout => wants_colour(&io::stdout()),
            Self::Stderr => wants_colour(&io::stderr()),
            Self::File(..) => false,
        }
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        let bytes = bytes.as_ref();
        let (result, name) = match self {
            Self::Stdout => (io::stdout().write_all(bytes), Path::new("standard output")),
            Self::Stderr => (io::stderr().write_all(bytes), Path::new("standard error")),
            Self::File(file, path) => (file.write_all(bytes), path.as_path()),
        };
        match result {
            // A reader such as `head` has seen enough.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            other => other.with_context(|| format!("cannot write {}", name.display())),
        }
    }
}
