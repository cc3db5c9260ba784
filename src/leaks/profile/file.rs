//! One process's profile: which stacks and modules its file has, and where.

use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicU64};

use hunkgc_report_format::profile::{Change, Program, Sheet, SiteId, Writer};

use super::Sample;
use super::place::{self, Pattern};
use crate::base::errno::Errno;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::base::table::{Table, table};
use crate::heap::stats::Footprint;
use crate::leaks::record::trie::{self, StackKey};
use crate::os::kernel::shared::SharedFile;
use crate::os::kernel::time;
use crate::os::libc::environment;
use crate::os::libc::images;
use crate::os::output::say;
use crate::runtime::options;

/// A stack has failed to get a site. No later one gets any, so a sample always ends at the site where it began.
pub static IS_FULL: AtomicBool = AtomicBool::new(false);

struct Mapped(SharedFile);

impl Sheet for Mapped {
    fn words(&self, range: Range<usize>) -> Option<&[AtomicU64]> {
        self.0.writable(range)
    }
}

/// Each method gives nothing if the file can no longer be written.
pub struct ProfileFile {
    writer: Writer<Mapped>,
    sites: Table<StackKey, SiteId>,
    /// Each module that was entered: its start, and its epochs.
    modules: Vec<(u64, u32, Option<u32>)>,
    module_changes: u64,
    start_ns: u64,
    footprint: Footprint,
}

impl ProfileFile {
    pub fn create(pattern: &Pattern, is_child: bool) -> Result<ProfileFile, Errno> {
        let (name, executable) =
            fallible::try_collect(environment::program_name()).zip(images::executable()).ok_or(Errno::NO_MEMORY)?;
        let program = Program { name, executable };
        let begin = |file, process| Writer::new(Mapped(file), process, &program, time::since_1970_ns());
        let writer = place::claim(pattern, is_child, begin)?;
        IS_FULL.set(false);
        let (sites, modules, footprint) = (table(), Vec::new(), Footprint { in_use: 0, free: 0 });
        let file = ProfileFile { writer, sites, modules, module_changes: 0, start_ns: time::now_ns(), footprint };
        file.note_rate().map(|()| file).ok_or(Errno(libc::ENOSPC))
    }

    /// Whether this process made the file.
    pub fn is_own(&self) -> bool {
        self.writer.sheet().0.is_mapped()
    }

    pub fn note_rate(&self) -> Option<()> {
        self.writer.set_rate(options::PROFILE_RATE.get() as u64)
    }

    pub fn note_exit(&self) -> Option<()> {
        self.writer.note_exit()
    }

    /// Ends the profile, while the process runs on. It ends just as well if the file can no longer be written.
    pub fn close(mut self) {
        let _ = self.note_totals(None).and_then(|()| self.writer.note_closing());
    }

    /// Without a `footprint`, the last one stands.
    pub fn note_totals(&mut self, footprint: Option<Footprint>) -> Option<()> {
        self.footprint = footprint.unwrap_or(self.footprint);
        let time_ns = time::now_ns().saturating_sub(self.start_ns);
        self.writer.note_moment(time_ns, self.footprint.in_use as u64, self.footprint.committed() as u64)
    }

    pub fn enter(&mut self, sample: Sample, change: Change) -> Option<()> {
        let site = sample.stack.and_then(|key| self.sites.get(&key).copied().or_else(|| self.add_site(key)));
        self.writer.count(site.unwrap_or(self.writer.unlisted()), change, sample.estimate)
    }

    #[cold]
    fn add_site(&mut self, key: StackKey) -> Option<SiteId> {
        let mut add = || {
            self.sites.try_reserve(1).ok().and_then(|()| self.add_modules())?;
            self.writer.add_site(&trie::stack(key)?).inspect(|&site| _ = self.sites.insert(key, site))
        };
        let site = (!IS_FULL.get()).then(&mut add)?;
        if site.is_none() {
            IS_FULL.set(true);
            say!("the profile has no room for more stacks, and counts new ones together");
        }
        site
    }

    fn add_modules(&mut self) -> Option<()> {
        for module in trie::changed_modules(&mut self.module_changes)? {
            let identity = (module.start, module.loaded, module.unloaded);
            if !self.modules.contains(&identity) {
                self.writer.add_module(&module)?;
                fallible::try_push(&mut self.modules, identity)?;
            }
        }
        Some(())
    }

    pub fn copy(&self) -> Result<Vec<u8>, Errno> {
        let words = self.writer.sheet().words(0..self.writer.size() / size_of::<u64>()).ok_or(Errno(libc::EIO))?;
        fallible::try_collect(words.iter().flat_map(|word| word.get().to_ne_bytes())).ok_or(Errno::NO_MEMORY)
    }
}
