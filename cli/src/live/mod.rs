//! Asks a running process, by the protocol in `hunkgc_report_format::live`.
//!
//! | Modules | Job |
//! |---|---|
//! | `process`, `maps`, `memory`, `kernel_words`, `room`, `seccomp` | What `/proc` and its kin tell |
//! | `ptrace`, `arch`, `stop` | Stopping threads, unnoticed |
//! | `objects`, `library`, `rest` | Finding the library, and a moment at which no thread is inside it |
//! | `tracee`, `fork` | A process to be the snapshot: an empty one of our own, or a fork |
//! | `contents`, `image` | Giving it the memory that it lacks |
//! | `supervise` | Running the check there |
//! | `snapshot` | All of that, in order |
//! | `recording` | Changing what is recorded, which needs no snapshot |
//! | `heap`, `resident`, `profile` | The account of resident memory and the heap profile, which need no stop |
//!
//! Whatever goes wrong, every thread is let go as it was and the snapshot is ended: each of those duties belongs to the
//! `Drop` of a value.

mod arch;
mod contents;
mod fork;
mod heap;
mod image;
mod kernel_words;
mod library;
mod maps;
mod memory;
mod objects;
mod process;
mod profile;
mod ptrace;
mod recording;
mod resident;
mod rest;
mod room;
mod seccomp;
mod snapshot;
mod stop;
mod supervise;
mod tracee;

use crate::signals::Blocked;
use crate::symbols::Symbols;
use anyhow::{Context, Result, bail};
use hunkgc_report_format::Findings;
use hunkgc_report_format::live;
pub use objects::NotOurs;
pub use process::Process;
pub use profile::profile;
pub use recording::Wish;
pub use resident::account;
use snapshot::{Check, Question};
use std::io::Read;
use std::time::Duration;

/// How long to try a process that is never out of the allocator.
const PATIENCE: Duration = Duration::from_secs(20);

pub fn leaks(process: &Process, contents: bool) -> Result<Findings> {
    check(process, Question { kind: live::LEAKS, shows_contents: contents, variables: Vec::new() })
}

pub fn holders(process: &Process, symbols: &mut Symbols) -> Result<Findings> {
    let variables = objects::variables(process, symbols).map_err(|error| process.explain(error))?;
    check(process, Question { kind: live::GROWTH, shows_contents: false, variables })
}

fn check(process: &Process, question: Question) -> Result<Findings> {
    // If memory runs out, the kernel should end the command and not the program. gVisor may have no such file.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let mut check = Check::new(process, question);
    persist(process, || check.attempt())
}

/// With `is_forced`, a seccomp filter that cannot be read is taken to allow what recording needs.
pub fn change_recording(process: &Process, wish: Wish, is_forced: bool) -> Result<()> {
    persist(process, || recording::attempt(process, wish, is_forced))
}

/// Reads one stream of findings, without waiting for the end of the input.
pub fn receive(mut input: impl Read) -> Result<Findings> {
    let mut header = [0; hunkgc_report_format::HEADER_SIZE];
    input.read_exact(&mut header).context("the check ended before it sent its findings")?;
    let mut bytes = header.to_vec();
    input.take(hunkgc_report_format::body_size(&header)?).read_to_end(&mut bytes)?;
    Ok(Findings::decode(&bytes)?)
}

/// Repeats an `attempt` until it gives something, and lets the process run in between.
fn persist<T>(process: &Process, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let (mut waited, mut respite) = (Duration::ZERO, Duration::from_millis(1));
    while waited < PATIENCE {
        // Ending in the middle, as by Ctrl-C, could leave a broken wait or a zombie behind.
        let blocked = Blocked::all();
        if let Some(answer) = attempt().map_err(|error| process.explain(error))? {
            return Ok(answer);
        }
        drop(blocked);
        std::thread::sleep(respite);
        (waited, respite) = (waited + respite, (respite * 2).min(rest::LONGEST_WAIT * 10));
    }
    bail!("process {} stayed inside the allocator for {} seconds; try again", process.pid, PATIENCE.as_secs())
}
