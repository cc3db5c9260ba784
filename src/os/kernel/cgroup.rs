//! The limits of the process's control groups, in both versions of them.

use super::file::File;
use super::proc::fields;
use crate::base::text::Text;

/// A control group's folder, by its hierarchy's mount and its path there.
#[derive(Clone, Copy)]
struct Group<'a> {
    mount: &'a str,
    path: &'a str,
}

impl Group<'_> {
    fn open(self, name: &str) -> Option<File> {
        File::open(Text::<320>::of(format_args!("/sys/fs/cgroup/{}{}/{name}", self.mount, self.path)).as_c_str()).ok()
    }

    /// The first two numbers in a file.
    fn numbers(self, name: &str) -> [Option<usize>; 2] {
        let mut line = [0; 64];
        let count = self.open(name).and_then(|file| file.read_at(0, &mut line).ok()).unwrap_or(0);
        let mut numbers = fields(&line[..count]).map(|field| field.parse().ok());
        [numbers.next().flatten(), numbers.next().flatten()]
    }

    fn number(self, name: &str) -> Option<usize> {
        self.numbers(name)[0]
    }

    fn memory_statistic(self, name: &str) -> Option<usize> {
        let mut found = None;
        let note = |line: &[u8]| {
            let mut fields = fields(line);
            if fields.next() == Some(name) {
                found = fields.next().and_then(|number| number.parse().ok());
            }
        };
        self.open("memory.stat")?.for_each_line(note).ok().and(found)
    }
}

/// Calls `each` with the process's group and all above it: in version 2, and in the `controller`'s hierarchy of version 1.
fn for_each_group(controller: &str, mut each: impl FnMut(Group)) {
    let visit = |line: &[u8]| {
        let mut parts = str::from_utf8(line).unwrap_or_default().splitn(3, ':').skip(1);
        let mount = match parts.next() {
            Some("") => "",
            Some(names) if names.split(',').any(|name| name == controller) => controller,
            _ => return,
        };
        let paths = core::iter::successors(parts.next(), |path| path.rsplit_once('/').map(|(parent, _)| parent));
        paths.for_each(|path| each(Group { mount, path }));
    };
    let _ = File::open(c"/proc/self/cgroup").and_then(|file| file.for_each_line(visit));
}

/// How many processors' time the process may have, rounded up.
pub fn processor_quota() -> usize {
    let mut least = usize::MAX;
    for_each_group("cpu", |group| {
        let limit = match group.mount {
            "" => group.numbers("cpu.max"),
            _ => [group.number("cpu.cfs_quota_us"), group.number("cpu.cfs_period_us")],
        };
        if let [Some(quota), Some(period @ 1..)] = limit {
            least = least.min(quota.div_ceil(period));
        }
    });
    least
}

/// Whether some group has less than this `share` of its memory left. Cached files that are not in use count as left.
pub fn is_near_memory_limit(share: usize) -> bool {
    let mut is_near = false;
    for_each_group("memory", |group| {
        let (limits, usage, droppable): (&[&str], _, _) = match group.mount {
            "" => (&["memory.max", "memory.high"], "memory.current", "inactive_file"),
            _ => (&["memory.limit_in_bytes"], "memory.usage_in_bytes", "total_inactive_file"),
        };
        let Some(limit) = limits.iter().filter_map(|name| group.number(name)).min() else { return };
        let over = group.number(usage).and_then(|used| used.checked_sub(limit - limit / share));
        is_near |= over.is_some_and(|over| over > group.memory_statistic(droppable).unwrap_or(0));
    });
    is_near
}
