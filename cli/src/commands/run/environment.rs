//! Finds the libraries beside this command, and puts them into a program's environment.

use super::Mode;
use crate::formats::Format;
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use object::{Object, ObjectSection, ReadCache};
use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn preload(command: &mut Command, directory: &str, library: &str) -> Result<()> {
    let directory = installed(directory, library)?;
    locate(command.get_program().as_ref())
        .map_or(Ok(()), |program| check_c_library(&program, &directory.join(library)))?;
    // The loader splits LD_PRELOAD at spaces, but not its search path.
    if directory.to_string_lossy().contains(' ') {
        prepend(command, "LD_LIBRARY_PATH", directory);
        prepend(command, "LD_PRELOAD", library);
    } else {
        prepend(command, "LD_PRELOAD", directory.join(library));
    }
    Ok(())
}

/// The loader would fail with a message about missing files or symbols.
fn check_c_library(program: &Path, library: &Path) -> Result<()> {
    let has = |file: &Path, section, text: &[u8]| {
        // Opening a pipe would wait for its writer.
        file.is_file().then_some(())?;
        let file = ReadCache::new(File::open(file).ok()?);
        let bytes = object::File::parse(&file).ok()?.section_by_name(section)?.data().ok()?;
        Some(bytes.windows(text.len()).any(|window| window == text))
    };
    let Some(wants_musl) = has(program, ".interp", b"ld-musl") else { return Ok(()) };
    // Alpine has a name of its own for musl.
    let (wanted, other, names): (_, _, &[&[u8]]) = match wants_musl {
        true => ("musl", "glibc", &[b"\0libc.so.6\0"]),
        false => ("glibc", "musl", &[b"\0libc.so\0", b"\0libc.musl-"]),
    };
    ensure!(
        !names.iter().any(|name| has(library, ".dynstr", name) == Some(true)),
        "{} uses {wanted}, but {} was built for {other}; use a hunkgc that was built for {wanted}",
        program.display(),
        library.display()
    );
    Ok(())
}

pub fn check_leaks(command: &mut Command, format: Option<Format>, stacks: Option<Mode>) {
    let mut options = String::from("leaks=1");
    let format = format.and_then(|format| format.to_possible_value());
    for (name, value) in [("format", format), ("stacks", stacks.and_then(|mode| mode.to_possible_value()))] {
        if let Some(value) = value {
            options += &format!(":{name}={}", value.get_name());
        }
    }
    add_options(command, options.as_ref());
}

pub fn keep_profile(command: &mut Command, path: &Path) -> Result<()> {
    let quote = ["'", "\""].into_iter().find(|quote| !path.to_string_lossy().contains(quote));
    let quote = OsStr::new(quote.context("the path of a profile cannot have both kinds of quote")?);
    add_options(command, &["profile=".as_ref(), quote, path.as_os_str(), quote].join(OsStr::new("")));
    Ok(())
}

/// They come after those of the environment, since the last setting of an option wins.
fn add_options(command: &mut Command, added: &OsStr) {
    let inherited = env::var_os("HUNKGC_OPTIONS").filter(|options| !options.is_empty());
    command.env("HUNKGC_OPTIONS", inherited.map_or(added.into(), |options| [&options, added].join(OsStr::new(":"))));
}

pub fn use_libgc(command: &mut Command) -> Result<()> {
    ensure!(!cfg!(target_env = "musl"), "--libgc needs glibc; there is no libgc.so.1 for musl");
    prepend(command, "LD_LIBRARY_PATH", installed("lib/hunkgc", "libgc.so.1")?);
    Ok(())
}

/// The file that running `program` would run.
pub fn locate(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return Some(program.into());
    }
    env::split_paths(&env::var_os("PATH")?).map(|directory| directory.join(program)).find(|path| path.is_file())
}

/// A directory of the prefix that this command is installed in, if it holds `file`.
fn installed(directory: &str, file: &str) -> Result<PathBuf> {
    let command = env::current_exe().context("cannot tell where hunkgc is installed")?;
    let directory = command.ancestors().nth(2).unwrap_or(Path::new("/")).join(directory);
    let path = directory.join(file);
    ensure!(path.is_file(), "{} is missing; hunkgc needs its bin and lib directories side by side", path.display());
    ensure!(!path.to_string_lossy().contains(':'), "the loader cannot take {}, which has a colon", path.display());
    Ok(directory)
}

fn prepend(command: &mut Command, variable: &str, first: impl AsRef<OsStr>) {
    let mut value = first.as_ref().to_owned();
    if let Some(rest) = env::var_os(variable).filter(|rest| !rest.is_empty()) {
        value.extend([":".into(), rest]);
    }
    command.env(variable, value);
}
