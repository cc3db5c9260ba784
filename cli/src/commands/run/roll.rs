//! Which processes the run has had, so that it can name those that were not checked.
//!
//! A process is entered when its parent starts it or when it loads the library, and is ticked off by its findings. One
//! that neither has the library nor was started by a process that has is never heard of.

use super::environment::locate;
use crate::files::path_of;
use crate::live::Process;
use crate::terminal::say;
use hunkgc_report_format::notice::{Event, Notice, Obstacle};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, ReadCache, elf};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// How many process ids a line lists.
const MOST_IDS: usize = 5;

#[derive(Default)]
pub struct Roll {
    /// By process id as this command sees it. Nothing stands for a process that has been checked.
    members: HashMap<u32, Option<Member>>,
    /// Those that can no longer be checked, since another process has their id or they never had a known one.
    lost: Vec<Member>,
    /// A spawned process and its parent both tell of it, in either order, and by the id that it has in their own
    /// namespace. These are the ones that only the parent, and only the process, has told of so far.
    spawned: HashMap<u32, Member>,
    unannounced: HashSet<u32>,
}

struct Member {
    pid: u32,
    program: PathBuf,
    directory: PathBuf,
    has_library: bool,
    obstacle: Option<Obstacle>,
}

impl Roll {
    pub fn note(&mut self, sender: u32, notice: &Notice) {
        let member = Member {
            pid: if notice.event == Event::Spawned { notice.pid } else { sender },
            program: path_of(notice.program).into(),
            directory: path_of(notice.directory).into(),
            has_library: !matches!(notice.event, Event::Executing | Event::Spawned),
            obstacle: notice.obstacle,
        };
        match notice.event {
            Event::Spawned if notice.pid == 0 => self.lost.push(member),
            Event::Spawned if self.unannounced.remove(&notice.pid) => {}
            Event::Spawned => self.lost.extend(self.spawned.insert(notice.pid, member)),
            Event::Forked => self.lost.extend(self.members.insert(sender, Some(member)).flatten()),
            // A program that is linked with the archive has two copies of the library, and one does not serve `malloc`.
            Event::Skipped if matches!(self.members.get(&sender), Some(None)) => {}
            Event::Executing | Event::Skipped | Event::Failed => _ = self.members.insert(sender, Some(member)),
            Event::Running => {
                let is_new = self.members.insert(sender, Some(member)).flatten().is_none();
                // The ids differ if the parent is outside the new process's namespace.
                if is_new && [notice.pid, sender].iter().all(|pid| self.spawned.remove(pid).is_none()) {
                    self.unannounced.extend([notice.pid, sender]);
                }
            }
        }
    }

    pub fn tick_off(&mut self, pid: u32) {
        self.members.insert(pid, None);
    }

    /// Takes a process off the roll, and says what kept it from being checked, if that is known.
    pub fn take(&mut self, pid: u32) -> Option<String> {
        let member = self.members.remove(&pid)??;
        let name = member.program.display();
        member
            .cause()
            .map(|cause| if member.has_library { cause.into() } else { format!("it ran {name}, and {cause}") })
    }

    fn unchecked(&self) -> impl Iterator<Item = &Member> {
        self.members.values().flatten().chain(self.spawned.values()).chain(&self.lost)
    }

    /// Names the processes that were not checked, in a line for each program and cause, and returns their number.
    pub fn name_unchecked(&self) -> usize {
        let mut lines = BTreeMap::<_, Vec<u32>>::new();
        for member in self.unchecked() {
            lines
                .entry((&member.program, member.cause().unwrap_or_else(|| member.guess())))
                .or_default()
                .push(member.pid);
        }
        for ((program, cause), mut pids) in lines {
            pids.sort_unstable();
            say(format_args!("no leak check ran in {} ({}): {cause}", program.display(), list(&pids)));
        }
        self.unchecked().count()
    }
}

/// `process 12`, or `7 processes: 12, 13, 14, 15, 16, ...`.
fn list(pids: &[u32]) -> String {
    let known = Vec::from_iter(pids.iter().filter(|&&pid| pid != 0).take(MOST_IDS).map(u32::to_string)).join(", ");
    match pids.len() {
        1 if known.is_empty() => "1 process".into(),
        1 => format!("process {known}"),
        count if known.is_empty() => format!("{count} processes"),
        count => format!("{count} processes: {known}{}", if count > MOST_IDS { ", ..." } else { "" }),
    }
}

impl Member {
    fn cause(&self) -> Option<&'static str> {
        Some(match self.obstacle {
            Some(Obstacle::Environment) => "its environment lacked LD_PRELOAD or a HUNKGC_ variable",
            Some(Obstacle::OwnMalloc) => "it has its own malloc",
            Some(Obstacle::Vfork) => "it called _exit after vfork or a bare clone",
            Some(Obstacle::InAllocator) => "it exited from a signal handler that had interrupted the allocator",
            Some(Obstacle::Sandbox) => "it entered a sandbox, where the check's system calls could have killed it",
            Some(Obstacle::TurnedOff) => "it turned its leak check off",
            Some(Obstacle::Failed) => "its check could not be made",
            None if self.has_library => return None,
            None if self.directory.as_os_str().is_empty() => return cause_in_file(&locate(&self.program)?),
            None => return cause_in_file(&self.directory.join(&self.program)),
        })
    }

    fn guess(&self) -> &'static str {
        if Process::new(self.pid).is_ok() {
            "it was still running"
        } else if !self.has_library {
            "it did not load the library; it may be static or set-ID, or see other files"
        } else {
            "it was killed, or ended without a call of exit or _exit"
        }
    }
}

/// Why the loader would preload nothing into a program.
fn cause_in_file(path: &Path) -> Option<&'static str> {
    let status = path.metadata().ok().filter(|status| status.is_file())?;
    if status.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 {
        return Some("it is set-user-ID or set-group-ID");
    }
    let bytes = ReadCache::new(File::open(path).ok()?);
    let file = ElfFile64::<Endianness, _>::parse(&bytes).ok()?;
    let names_loader = file.elf_program_headers().iter().any(|header| header.p_type(file.endian()) == elf::PT_INTERP);
    (!names_loader).then_some("it is linked statically")
}

#[cfg(test)]
mod tests {
    use super::*;
    use Event::*;

    /// Each step is a sender, an event, and the process that it is about. Findings stand where there is no event.
    fn unchecked(steps: &[(u32, Option<Event>, u32)]) -> usize {
        let mut roll = Roll::default();
        for &(sender, event, pid) in steps {
            match event {
                Some(event) => roll.note(sender, &Notice { event, obstacle: None, pid, program: b"x", directory: b"" }),
                None => roll.tick_off(sender),
            }
        }
        roll.unchecked().count()
    }

    #[test]
    fn a_spawned_process_counts_once_whoever_tells_first_and_in_any_namespace() {
        for (by_parent, by_itself) in [(20, 20), (2, 2), (20, 1)] {
            let (spawned, running, checked) =
                ((10, Some(Spawned), by_parent), (20, Some(Running), by_itself), (20, None, 0));
            assert_eq!([unchecked(&[spawned]), unchecked(&[spawned, running]), unchecked(&[running, spawned])], [1; 3]);
            assert_eq!([unchecked(&[spawned, running, checked]), unchecked(&[running, checked, spawned])], [0; 2]);
        }
    }

    #[test]
    fn a_process_is_not_forgotten_when_its_id_is_used_again() {
        assert_eq!(unchecked(&[(20, Some(Forked), 20), (20, Some(Forked), 20), (20, None, 0)]), 1);
    }
}
