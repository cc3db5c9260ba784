//! Reports for a process that checks itself with no `hunkgc run` around it.

use super::reporting::{ReportOptions, Reporter};
use crate::files::Output;
use crate::live::receive;
use crate::report::Report;
use crate::terminal::complain;
use anyhow::Result;
use hunkgc_findings::Findings;
use hunkgc_findings::delivery::{Ending, Verdict};
use std::fs::File;
use std::io::{Write, stdin};
use std::os::fd::AsFd;

pub fn execute() -> Result<u8> {
    let mut socket = File::from(stdin().as_fd().try_clone_to_owned()?);
    let findings = receive(&socket)?;
    let mut reporter = Reporter::new(ReportOptions::default(), None, "/".into())?;
    let (_, verdict) = judge(&mut reporter, &findings);
    socket.write_all(&verdict.encode())?;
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
