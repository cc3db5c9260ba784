//! Names for code that was made at run time, from the `perf-PID.map` that its maker writes.
//!
//! A line is `START SIZE NAME`, in hexadecimal. Code is freed and its room used again, so a later line wins.

use super::stores;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Far above the longest name, and a bound on what a file of another sort can cost.
const LONGEST_LINE: u64 = 64 << 10;

/// One process's map, as far as it has been read.
#[derive(Default)]
pub struct PerfMap {
    /// By start, with the end. No two overlap.
    code: BTreeMap<u64, (u64, String)>,
}

/// A map's file and its length. The process adds to it while it runs.
#[derive(PartialEq)]
pub struct Version(PathBuf, u64);

impl Version {
    /// `process` is the folder in `/proc` of one that still runs, which in a container knows itself by another id.
    pub fn find(root: &Path, process: Option<&Path>, pid: u32) -> Option<Self> {
        let name = format!("perf-{}.map", process.and_then(own_pid).unwrap_or(pid));
        let copies = stores::directories().iter().map(|directory| directory.join(&name));
        let copy = copies.filter_map(|path| Some((path.metadata().ok().filter(|it| it.is_file())?, path))).next();
        let (file, path) = copy.or_else(|| {
            // Anyone can make a file in `/tmp`.
            let path = root.join("tmp").join(&name);
            let file = path.symlink_metadata().ok().filter(|file| file.is_file())?;
            let owner = |folder: &Path| Some(folder.metadata().ok()?.uid());
            let trusted = [Some(0), owner("/proc/self".as_ref()), process.and_then(owner)];
            trusted.contains(&Some(file.uid())).then_some((file, path))
        })?;
        Some(Self(path, file.len()))
    }
}

fn own_pid(process: &Path) -> Option<u32> {
    let status = fs::read(process.join("status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("NStgid:"))?.split_whitespace().last()?.parse().ok()
}

impl PerfMap {
    pub fn read(Version(path, length): &Version) -> Self {
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        file.map(|file| Self::parse(BufReader::new(file.take(*length)))).unwrap_or_default()
    }

    fn parse(mut input: impl BufRead) -> Self {
        let (mut map, mut line) = (Self::default(), Vec::new());
        while input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            // A line with no end is still being written, or is too long.
            if line.ends_with(b"\n") {
                map.add(&String::from_utf8_lossy(&line));
            } else if input.skip_until(b'\n').is_err() {
                break;
            }
            line.clear();
        }
        map
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
        let (start, rest) = line.trim().split_once([' ', '\t'])?;
        let (size, name) = rest.trim_start().split_once([' ', '\t'])?;
        let start = number(start)?;
        let end = start.checked_add(number(size)?).filter(|&end| end > start)?;
        while let Some((&older, _)) = self.code.range(..end).next_back().filter(|(_, (until, _))| *until > start) {
            self.code.remove(&older);
        }
        self.code.insert(start, (end, name.trim_start().into()));
        Some(())
    }

    pub fn name(&self, address: u64) -> Option<&str> {
        self.code.range(..=address).next_back().filter(|(_, (end, _))| address < *end).map(|(_, (_, name))| &**name)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_later_line_wins_and_a_bad_one_costs_no_others() {
        let long = format!("500 10 {}\n", "x".repeat(70_000));
        let text = format!(
            "100 20 old\n120 20 JS:*kept a.js:1:2\r\nnonsense\nffffffffffffffff 2 wraps\n{long}0x0f0  0x18\tnew\n200 8 half wri"
        );
        let map = super::PerfMap::parse(text.as_bytes());
        let names = [0xef, 0xf0, 0x107, 0x108, 0x13f, 0x140, 0x200, 0x500].map(|address| map.name(address));
        assert_eq!(names, [None, Some("new"), Some("new"), None, Some("JS:*kept a.js:1:2"), None, None, None]);
    }
}
