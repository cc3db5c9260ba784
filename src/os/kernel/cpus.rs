//! How many processors the process can keep busy.

use super::call;
use super::file::File;
use super::proc::fields;
use crate::base::text::Text;

/// The processors in the affinity mask, cut down to the control group's quota.
pub fn usable() -> usize {
    let mut mask = [0u64; 64];
    // SAFETY: `mask` is writable.
    let _ = unsafe { call(libc::SYS_sched_getaffinity, [0, size_of_val(&mask), mask.as_mut_ptr() as usize]) };
    let allowed: u32 = mask.iter().map(|word| word.count_ones()).sum();
    (allowed as usize).min(quota()).max(1)
}

/// The first two numbers in a file of the control groups.
fn numbers(folder: &str, name: &str) -> [Option<usize>; 2] {
    let mut line = [0; 64];
    let path = Text::<320>::of(format_args!("/sys/fs/cgroup{folder}/{name}"));
    let count = File::open(path.as_c_str()).and_then(|file| file.read_at(0, &mut line)).unwrap_or(0);
    let mut numbers = fields(&line[..count]).map(|field| field.parse().ok());
    [numbers.next().flatten(), numbers.next().flatten()]
}

fn quota() -> usize {
    let mut least = usize::MAX;
    let mut note = |limit: [Option<usize>; 2]| {
        if let [Some(quota), Some(period @ 1..)] = limit {
            least = least.min(usize::div_ceil(quota, period));
        }
    };
    note([numbers("/cpu", "cpu.cfs_quota_us")[0], numbers("/cpu", "cpu.cfs_period_us")[0]]);
    let _ = File::open(c"/proc/self/cgroup").and_then(|file| {
        file.for_each_line(|line| {
            let mut group = line.strip_prefix(b"0::").and_then(|path| str::from_utf8(path).ok());
            while let Some(folder) = group {
                note(numbers(folder, "cpu.max"));
                group = folder.rsplit_once('/').map(|(parent, _)| parent);
            }
        })
    });
    least
}
