//! What the library runs this command for: reports, where no `hunkgc run` is around it, names, and pprof files.

use super::reporting::{ReportOptions, Reporter};
use crate::files::{Output, path_of};
use crate::formats::{pprof, saved};
use crate::live::receive;
use crate::report::{Namer, Report};
use crate::symbols::Symbols;
use crate::terminal::complain;
use anyhow::{Result, ensure};
use hunkgc_report_format::Findings;
use hunkgc_report_format::delivery::{Ending, Verdict};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write, stdin};
use std::os::fd::AsFd;
use std::path::PathBuf;

/// The library gives this command a socket as its standard input, and reads the answer there.
fn library_socket() -> io::Result<File> {
    stdin().as_fd().try_clone_to_owned().map(File::from)
}

pub fn execute() -> Result<u8> {
    let mut socket = library_socket()?;
    let findings = receive(&socket)?;
    let mut reporter = Reporter::new(ReportOptions::default(), None, "/".into())?;
    reporter.find_modules_under(root_of(&findings));
    let (_, verdict) = judge(&mut reporter, &findings);
    socket.write_all(&verdict.encode())?;
    Ok(0)
}

/// Names a block's site and its next callers, for the library's message about a bad `free`.
pub fn name_stack() -> Result<u8> {
    const FRAMES: usize = 3;
    let mut socket = library_socket()?;
    let findings = receive(&socket)?;
    ensure!(!findings.stacks.is_empty(), "the library sent no stack");
    let mut symbols = Symbols::under(root_of(&findings));
    let mut namer = Namer::new(&mut symbols);
    let (stack, code) = (namer.stack(&findings, 0), &namer.code);
    let site = code.site_frame(&stack);
    let frames = code.own_frames(&stack).skip_while(|&frame| Some(frame) != site).take(FRAMES);
    socket.write_all(frames.map(|frame| code.describe(frame)).collect::<Vec<_>>().join(" < ").as_bytes())?;
    Ok(0)
}

/// The process's own `/`, which is ours. It is named through `/proc` if that shows the process, which is waiting.
fn root_of(findings: &Findings) -> PathBuf {
    let folder = PathBuf::from(format!("/proc/{}", findings.pid));
    let shown = folder.join("exe").read_link().unwrap_or_default().into_os_string().into_encoded_bytes();
    let is_the_sender = shown.strip_suffix(b" (deleted)").unwrap_or(&shown) == findings.executable;
    if is_the_sender && !shown.is_empty() { folder.join("root") } else { "/".into() }
}

/// Does the work of `gc_write_profile`.
pub fn write_pprof() -> Result<u8> {
    let socket = library_socket()?;
    let (mut input, mut path) = (BufReader::new(&socket), Vec::new());
    input.read_until(0, &mut path)?;
    path.pop();
    let profile = saved::name_profile(saved::read_profile(input)?, true);
    let error = match Output::create(path_of(&path)).and_then(|mut it| it.write(pprof::render_profile(&profile))) {
        Ok(()) => 0,
        Err(error) => error.downcast_ref().and_then(io::Error::raw_os_error).unwrap_or(libc::EIO),
    };
    (&socket).write_all(&error.to_ne_bytes())?;
    Ok(0)
}

/// Writes the report on findings that a process handed in.
pub fn judge(reporter: &mut Reporter, findings: &Findings) -> (Report, Verdict) {
    let report = reporter.build(findings);
    let ending = match reporter.write(findings, &report, Output::Stderr, false) {
        Ok(()) if report.leaks.is_empty() => Ending::Unchanged,
        Ok(()) => Ending::Leaked,
        Err(error) => {
            complain(&error);
            Ending::Failed
        }
    };
    let verdict = Verdict { leaked_blocks: report.leaked.blocks, ending };
    (report, verdict)
}
