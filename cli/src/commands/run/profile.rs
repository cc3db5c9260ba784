//! `hunkgc run --profile`: the program keeps its own profile, and this only starts it and passes on how it ends.

use super::environment;
use crate::files::with_pid;
use crate::formats::saved;
use crate::signals::{self, Blocked};
use crate::terminal::say;
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn run(mut command: Command, file: &Path) -> Result<u8> {
    // The program may change its directory before it starts another.
    let path = std::path::absolute(file)?;
    check_place(&path).with_context(|| format!("cannot write {}", file.display()))?;
    environment::keep_profile(&mut command, &path)?;

    let blocked = Blocked::for_passing_on();
    let program = Path::new(command.get_program()).display().to_string();
    let mut child = blocked.spawn(&mut command).with_context(|| format!("cannot run {program}"))?;
    let status = blocked.pass_on(&mut child)?.status;
    match find(&with_pid(file, child.id()), child.id()) {
        Some(found) => say(format_args!("`hunkgc report {}` shows the profile of {program}", found.display())),
        None => say(format_args!("{program} kept no profile; it may be linked statically, or be set-user-ID")),
    }
    Ok(status.signal().map_or(status.code().unwrap_or_default() as u8, |signal| signals::die_by(signal)))
}

/// A folder with `%p` in its name cannot be known yet.
fn check_place(path: &Path) -> Result<()> {
    ensure!(!path.is_dir(), "it is a folder");
    if let Some(folder) = path.parent().filter(|&folder| with_pid(folder, 0) == folder) {
        ensure!(folder.is_dir(), "its folder does not exist");
        tempfile::tempfile_in(folder)?;
    }
    Ok(())
}

/// The profile of this process, which has a suffix if the name was taken.
fn find(path: &Path, pid: u32) -> Option<PathBuf> {
    let read = |path: &PathBuf| saved::read_profile(path.is_file().then(|| File::open(path))?.ok()?).ok();
    let is_its = |path: &PathBuf| read(path).is_some_and(|profile| profile.header.process.pid == pid);
    [path.to_owned(), path.with_added_extension(pid.to_string())].into_iter().find(is_its)
}
