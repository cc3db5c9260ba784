//! `hunkgc profile`: starts or ends the heap profile of a running process.

use crate::files::with_pid;
use crate::live::{self, Process, Wish};
use crate::terminal::{say, with_progress};
use anyhow::{Result, ensure};
use hunkgc_report_format::live::WISHED_PROFILE_SIZE;
use std::path::{Path, PathBuf};

/// Make a running process keep a heap profile, or stop it
///
/// Only blocks that are allocated afterwards are in it. `hunkgc report FILE` reads it at any time.
#[derive(clap::Args)]
pub struct Arguments {
    /// The process, started with the library
    #[arg(long, short, value_name = "N")]
    pid: u32,
    /// Where the process is to write it, or off; %p is the process id
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Go ahead although the process has a seccomp filter that cannot be read
    #[arg(long)]
    force: bool,
}

pub fn execute(arguments: Arguments) -> Result<u8> {
    let process = Process::new(arguments.pid)?;
    let path = (arguments.file != Path::new("off")).then(|| checked(&process, &arguments.file)).transpose()?;
    let wish = Wish::Profile(path.as_deref());
    with_progress("waiting for the process", || live::change_recording(&process, wish, arguments.force))?;
    match path.map(|path| with_pid(&path, process.pid)) {
        Some(path) => say(format_args!(
            "process {} starts {} at its next allocation, or says on its standard error why it cannot",
            process.pid,
            path.display()
        )),
        None => say(format_args!("process {} keeps no profile from now on", process.pid)),
    }
    Ok(0)
}

/// The path as the process gets it, which has another working directory and perhaps another root.
fn checked(process: &Process, file: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(file)?;
    ensure!(path.as_os_str().len() < WISHED_PROFILE_SIZE, "the path of the profile is too long");
    let folder = with_pid(path.parent().unwrap_or(&path), process.pid);
    let is_missing = process.file("root").join(folder.strip_prefix("/")?).try_exists().is_ok_and(|exists| !exists);
    ensure!(!is_missing, "process {} has no folder {}", process.pid, folder.display());
    Ok(path)
}
