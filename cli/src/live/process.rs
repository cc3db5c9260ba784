//! What `/proc` says about a process, and what to tell the user when it cannot be asked.

use super::ptrace::Tid;
use anyhow::{Result, anyhow, ensure};
use std::collections::HashMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Process {
    pub pid: u32,
    /// When it started, which tells it from a later process with the same id.
    birth: Option<String>,
}

/// The kernel's flag on the workers that io_uring adds to a process. They never run its code.
const PF_IO_WORKER: u64 = 0x10;

impl Process {
    /// `id` may be that of any of its threads.
    pub fn new(id: u32) -> Result<Self> {
        let pid = status(id, "Tgid").and_then(|pid| pid.parse().ok());
        let pid = pid.ok_or_else(|| anyhow!("there is no process {id}"))?;
        let process = Self { pid, birth: stat(pid, 22) };
        ensure!(!process.is_gone(), "process {pid} has exited");
        Ok(process)
    }

    /// The threads that can still run. The first may have exited long ago, while the others go on.
    pub fn threads(&self) -> Vec<Tid> {
        let entries = fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(|&tid| can_run(tid)).collect()
    }

    pub fn thread_names(&self) -> HashMap<u32, String> {
        self.threads().into_iter().filter_map(|tid| Some((tid, status(tid, "Name")?))).collect()
    }

    pub fn is_gone(&self) -> bool {
        stat(self.pid, 22) != self.birth || self.threads().is_empty()
    }

    /// A thread to ask `/proc` about: the files of an exited first thread are empty.
    pub fn living_thread(&self) -> Tid {
        if can_run(self.pid) { self.pid } else { self.threads().first().copied().unwrap_or(self.pid) }
    }

    /// One of its files in `/proc`.
    pub fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.living_thread()).into()
    }

    /// The sum of some of the sizes in its status, in bytes. Nothing if the first is not there.
    pub fn size(&self, keys: &[&str]) -> Option<u64> {
        let status = fs::read(self.file("status")).ok()?;
        let bytes = |key: &&str| super::room::kibibytes(&String::from_utf8_lossy(&status), key);
        Some(bytes(keys.first()?)? + keys[1..].iter().filter_map(bytes).sum::<u64>())
    }

    pub fn parent(&self) -> Option<Self> {
        Self::new(stat(self.pid, 4)?.parse().ok()?).ok()
    }

    /// Its children, theirs and so on, each generation by id. The command leaves itself out.
    pub fn descendants(&self) -> Vec<Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut children = HashMap::<u32, Vec<u32>>::new();
        for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            let parent = stat(pid, 4).and_then(|parent| parent.parse().ok());
            children.entry(parent.unwrap_or(0)).or_default().push(pid);
        }
        let (mut family, mut done) = (Vec::from_iter((!self.is_gone()).then_some(self.pid)), 0);
        while let Some(parent) = family.get(done) {
            family.extend(children.remove(parent).unwrap_or_default());
            done += 1;
        }
        let program = |pid: u32| fs::metadata(format!("/proc/{pid}/exe")).ok().map(|file| (file.dev(), file.ino()));
        let others = family.into_iter().skip(1).filter(|&pid| program(pid) != program(std::process::id()));
        others.filter_map(|pid| Self::new(pid).ok()).collect()
    }

    /// The kernel's short name for it.
    pub fn name(&self) -> String {
        let name = fs::read(format!("/proc/{}/comm", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(name.strip_suffix(b"\n").unwrap_or(&name)).into()
    }

    /// Puts the cause of a failure in place of its symptom.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let pid = self.pid;
        let system = error.downcast_ref::<io::Error>();
        // The only threads that we fail to let go are those that are being killed.
        let dying = self.tracer() == Some(std::process::id().to_string());
        if self.is_gone()
            || dying && system.is_some()
            || system.is_some_and(|error| error.raw_os_error() == Some(libc::ESRCH))
        {
            anyhow!("process {pid} has exited")
        } else if system.is_some_and(|error| error.kind() == ErrorKind::PermissionDenied) {
            anyhow!("not permitted to trace process {pid}: {}", self.why_refused())
        } else {
            error
        }
    }

    fn tracer(&self) -> Option<String> {
        self.threads().into_iter().filter_map(|tid| status(tid, "TracerPid")).find(|pid| pid != "0")
    }

    fn why_refused(&self) -> String {
        let (owners, ours) = (status(self.pid, "Uid"), status(std::process::id(), "Uid"));
        let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        match (self.tracer(), scope.trim()) {
            (Some(tracer), _) => format!("process {tracer} is tracing it; detach that debugger or wait for that check"),
            (_, "3") => "kernel.yama.ptrace_scope is 3, which forbids ptrace until a reboot; use `hunkgc run`".into(),
            _ if owners != ours => "it belongs to another user; run hunkgc as that user, or with sudo".into(),
            (_, scope @ ("1" | "2")) => {
                format!("kernel.yama.ptrace_scope is {scope}; use sudo, or `sysctl kernel.yama.ptrace_scope=0`")
            }
            _ => "it is not dumpable, or a security policy forbids ptrace; use sudo, and in a container add the \
                  SYS_PTRACE capability"
                .into(),
        }
    }
}

pub fn can_run(tid: Tid) -> bool {
    let flags = stat(tid, 9).and_then(|flags| flags.parse::<u64>().ok());
    flags.is_some_and(|flags| flags & PF_IO_WORKER == 0) && stat(tid, 3).is_some_and(|state| !"ZX".contains(&state))
}

/// How often the thread has gone to sleep.
#[cfg(target_arch = "aarch64")]
pub fn sleeps(tid: Tid) -> Option<u64> {
    status(tid, "voluntary_ctxt_switches")?.parse().ok()
}

/// Whether the thread has a seccomp filter. A kernel that does not say may be hiding one.
pub fn is_filtered(tid: Tid) -> bool {
    status(tid, "Seccomp").is_none_or(|mode| mode != "0")
}

/// Whether the thread is in seccomp's strict mode, which allows it only to read, write and exit.
pub fn is_strict(tid: Tid) -> bool {
    status(tid, "Seccomp").is_some_and(|mode| mode == "1")
}

/// Whether the thread is in the command's container, and has added no seccomp filter to those that both began with.
/// Linux has counted filters since 5.9.
pub fn has_only_our_filters(tid: Tid) -> bool {
    let state = |id| {
        let namespaces = ["pid", "mnt"].map(|kind| fs::read_link(format!("/proc/{id}/ns/{kind}")).ok());
        (namespaces, status(id, "Seccomp"), status(id, "Seccomp_filters"))
    };
    state(tid) == state(std::process::id())
}

/// A field of `stat`, numbered as in proc(5). The second is a name that may hold any character.
fn stat(tid: Tid, field: usize) -> Option<String> {
    let bytes = fs::read(format!("/proc/{tid}/task/{tid}/stat")).ok()?;
    String::from_utf8_lossy(&bytes).rsplit_once(')')?.1.split_whitespace().nth(field - 3).map(String::from)
}

fn status(tid: Tid, key: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{tid}/status")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).map(|value| value.trim().into())
}
