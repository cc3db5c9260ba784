//! Which running processes a command asks: one, or a service with its workers.

use crate::FAILED;
use crate::live::{NotOurs, Process};
use crate::terminal::complain;
use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct TargetOptions {
    /// The process, started with the library
    #[arg(long, short, value_name = "N")]
    pid: u32,
    /// Also each of its descendants that has the library, such as a service's workers
    #[arg(long)]
    children: bool,
}

pub struct Targets {
    pub first: Process,
    pub has_children: bool,
    has_failed: bool,
}

impl Targets {
    pub fn new(options: &TargetOptions) -> Result<Self> {
        Ok(Self { first: Process::new(options.pid)?, has_children: options.children, has_failed: false })
    }

    /// The processes as they are now.
    pub fn list(&self) -> Vec<Process> {
        let descendants = if self.has_children { self.first.descendants() } else { Vec::new() };
        std::iter::once(self.first.clone()).chain(descendants).collect()
    }

    /// The answer of each process that has one. There is at least one.
    ///
    /// Workers come and go, and a service may run other programs, so neither is a failure. Any other is told, and the rest
    /// are still asked.
    pub fn ask<T>(&mut self, mut question: impl FnMut(&Process) -> Result<T>) -> Result<Vec<T>> {
        let (mut answers, pid) = (Vec::new(), self.first.pid);
        for process in self.list() {
            match question(&process) {
                Ok(answer) => answers.push(answer),
                Err(error) if !self.has_children => return Err(error),
                Err(error) if error.is::<NotOurs>() || process.is_gone() => {}
                Err(error) => {
                    complain(&error);
                    self.has_failed = true;
                }
            }
        }
        if answers.is_empty() {
            ensure!(!self.first.is_gone(), "process {pid} has exited");
            ensure!(!self.has_failed, "neither process {pid} nor any of its descendants could be asked");
            anyhow::bail!(
                "neither process {pid} nor any of its descendants uses hunkgc; start it with \
                 LD_PRELOAD=/path/to/libhunkgc.so"
            );
        }
        Ok(answers)
    }

    /// The exit status, if nothing was found.
    pub fn status(&self) -> u8 {
        if self.has_failed { FAILED } else { 0 }
    }
}
