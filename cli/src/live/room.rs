//! What the kernel would still grant a process before it refuses or kills: memory, processes, and time to run.

use super::ptrace::Tid;
use std::fs;
use std::path::{Path, PathBuf};

const CGROUPS: &str = "/sys/fs/cgroup";

/// The bytes that are left for `pid`: on the machine, and in each of its control groups. The page cache gives way.
pub fn memory(pid: Tid) -> u64 {
    let machine = text("/proc/meminfo");
    let field = |key| kibibytes(&machine, key);
    let is_strict = text("/proc/sys/vm/overcommit_memory").trim() == "2";
    let uncommitted = || Some(field("CommitLimit")?.saturating_sub(field("Committed_AS")?)).filter(|_| is_strict);
    let in_group = |group: PathBuf| {
        let statistics = text(group.join("memory.stat"));
        let cache =
            |prefix| ["active_file", "inactive_file"].map(|key| number(&statistics, &format!("{prefix}{key} ")));
        let (left, cache) = match left(&group, "memory.max", "memory.current") {
            Some(left) => (left, cache("")),
            None => (left(&group, "memory.limit_in_bytes", "memory.usage_in_bytes")?, cache("total_")),
        };
        Some(cache.into_iter().flatten().fold(left, u64::saturating_add))
    };
    let groups = groups(pid, "memory").into_iter().filter_map(in_group);
    groups.chain(field("MemAvailable")).chain(uncommitted()).min().unwrap_or(u64::MAX)
}

/// At least this many processes are left for `pid`, under its own limit and those of its control groups.
pub fn processes(pid: Tid) -> u64 {
    let limit = number(&text(format!("/proc/{pid}/limits")), "Max processes");
    // The limit is on those of one user, who cannot have more than the whole machine.
    let running = text("/proc/loadavg").split(['/', ' ']).nth(4).and_then(|all| all.parse().ok());
    let own = limit.map(|limit| limit.saturating_sub(running.unwrap_or(limit)));
    let groups = groups(pid, "pids").into_iter().filter_map(|group| left(&group, "pids.max", "pids.current"));
    groups.chain(own).min().unwrap_or(u64::MAX)
}

/// Whether a control group has frozen `pid`, as `docker pause` does. Its threads then stop, but make no system call.
pub fn is_frozen(pid: Tid) -> bool {
    groups(pid, "freezer").iter().any(|group| number(&text(group.join("cgroup.freeze")), "") == Some(1))
}

/// The bytes in a line such as `MemAvailable: 12 kB`.
pub fn kibibytes(text: &str, key: &str) -> Option<u64> {
    number(text, &format!("{key}:")).map(|size| size << 10)
}

/// The folders of the groups that hold `pid` for this controller, in either version of the hierarchy.
fn groups(pid: Tid, controller: &str) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for line in text(format!("/proc/{pid}/cgroup")).lines() {
        if let [_, controllers, path] = line.splitn(3, ':').collect::<Vec<_>>()[..]
            && (controllers.is_empty() || controllers.split(',').any(|name| name == controller))
        {
            let mount = Path::new(CGROUPS).join(controllers);
            folders.extend(Path::new(path.trim_start_matches('/')).ancestors().map(|group| mount.join(group)));
        }
    }
    folders
}

/// Nothing if the group has no such limit.
fn left(group: &Path, limit: &str, used: &str) -> Option<u64> {
    let value = |name| number(&text(group.join(name)), "");
    Some(value(limit)?.saturating_sub(value(used)?))
}

/// The number after `prefix`, in the first line that starts with that.
fn number(text: &str, prefix: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(prefix))?.split_whitespace().next()?.parse().ok()
}

/// A file that is not there sets no limit.
fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}
