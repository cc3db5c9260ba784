//! The samples that are live, and the profile that follows them.
//!
//! `record/sampler.rs` chooses the samples. A manual block's record says that it is one, and a collectable block has a
//! [`Tag`]. With the option `profile`, each sample that comes or goes is entered in the [`mod@file`], whose name [`place`]
//! finds. A file that fails is given up, and the program runs on.

mod file;
mod place;

use core::num::NonZeroU64;
use core::sync::atomic::{AtomicU64, Ordering};

use hunkgc_report_format::profile::{Change, Estimate};

use super::record::trie::StackKey;
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::base::table::{Table, table, try_entry};
use crate::base::text::Escaped;
use crate::collect::attach;
use crate::collect::attached::tag::{ON_DROP, OnDrop, Tag};
use crate::heap::process::HEAP;
use crate::heap::stats::Footprint;
use crate::os::kernel::time;
use crate::os::libc::threads::Fork;
use crate::os::output::say;
use crate::runtime::lock::Lock;
use crate::runtime::options;
use file::ProfileFile;
use place::Pattern;

/// How often the heap's totals are entered while blocks are freed and none is sampled.
const TOTALS_EVERY_NS: u64 = 100_000_000;

#[derive(Clone, Copy)]
pub struct Sample {
    pub stack: Option<StackKey>,
    pub estimate: Estimate,
}

struct Samples {
    /// By a manual block's address, or by a tag's number, which is odd.
    live: Table<usize, Sample>,
    /// The option as it was last acted on, and where that says the file is.
    option: Option<&'static [u8]>,
    pattern: Option<Pattern>,
    /// The child of a `fork` has none until its first sample, since most children only call `exec`.
    file: Option<ProfileFile>,
}

static SAMPLES: Lock<Samples> = Lock::new(Samples { live: table(), option: None, pattern: None, file: None });

impl Samples {
    /// The file, unless it is that of a process which this one was forked from.
    fn own_file(&mut self) -> Option<&mut ProfileFile> {
        self.file.take_if(|file| !file.is_own());
        self.file.as_mut()
    }

    /// Starts a file if one is wanted and there is none. It begins with the samples that are live.
    fn open(&mut self, is_child: bool) -> Result<(), Errno> {
        let (None, Some(pattern)) = (self.own_file().map(drop), &self.pattern) else { return Ok(()) };
        match ProfileFile::create(pattern, is_child) {
            Ok(file) => self.file = Some(file),
            Err(error) => {
                say!("cannot keep a profile in {}: {}", Escaped(pattern.as_bytes()), place::explain(error));
                self.give_up();
                return Err(error);
            }
        }
        let enter = |file: &mut ProfileFile| self.live.values().try_for_each(|&it| file.enter(it, Change::Allocated));
        let outcome = self.file.as_mut().and_then(enter);
        self.check(outcome);
        Ok(())
    }

    fn write(&mut self, work: impl FnOnce(&mut ProfileFile) -> Option<()>) {
        let outcome = self.own_file().map_or(Some(()), work);
        self.check(outcome);
    }

    fn check(&mut self, outcome: Option<()>) {
        if outcome.is_none() {
            say!("the profile ends here, because its file was truncated or its disk is full");
            self.give_up();
        }
    }

    /// Setting the option again makes a new attempt.
    fn give_up(&mut self) {
        options::PROFILE.clear();
        options::settle_sample_rate();
        (self.option, self.pattern, self.file) = (None, None, None);
    }

    fn add(&mut self, key: usize, sample: Sample, change: Change, footprint: Footprint) -> Option<()> {
        let _ = self.open(true);
        try_entry(&mut self.live, key)?.insert_entry(sample);
        self.write(|file| file.enter(sample, change).and_then(|()| file.note_totals(Some(footprint))));
        Some(())
    }

    fn remove(&mut self, key: usize) -> Option<Sample> {
        let sample = self.live.remove(&key)?;
        self.write(|file| file.enter(sample, Change::Freed));
        Some(sample)
    }
}

/// Starts, moves or ends the profile, as the options say. If that fails, it says why.
pub fn apply_options() -> Result<(), Errno> {
    let mut samples = SAMPLES.lock();
    let option = options::PROFILE.get();
    if option != samples.option {
        samples.pattern = option.map(|option| Pattern::new(option).ok_or(Errno::NO_MEMORY)).transpose()?;
        samples.option = option;
        if let Some(file) = samples.file.take().filter(ProfileFile::is_own) {
            file.close();
        }
        samples.open(false)?;
    }
    samples.write(|file| file.note_rate());
    drop(samples);
    option.inspect(|_| note_totals());
    Ok(())
}

/// Takes note of a sampled manual block, unless memory is short.
#[inline(never)]
pub fn add_manual(address: Address, sample: Sample, change: Change) -> Option<()> {
    let footprint = HEAP.footprint();
    SAMPLES.lock().add(address.get(), sample, change, footprint)
}

/// Ends the sample of a manual block, before another thread can get its address. [`note_totals`] should follow the free.
#[cold]
#[inline(never)]
pub fn remove_manual(address: Address) -> Option<Sample> {
    SAMPLES.lock().remove(address.get())
}

/// What the sampled manual block at `address` stands for.
pub fn estimate_of(address: Address) -> Estimate {
    SAMPLES.lock().live.get(&address.get()).map_or(Estimate::default(), |sample| sample.estimate)
}

/// Takes note of a sampled collectable block, unless memory is short. The sample ends when its tag is dropped.
#[inline(never)]
pub fn add_collectable(address: Address, sample: Sample) -> Option<()> {
    static TAGS: AtomicU64 = AtomicU64::new(0);
    static REMOVE: OnDrop = |number| {
        let mut samples = SAMPLES.lock();
        samples.remove(number.get() as usize);
        samples.write(|file| file.note_totals(None));
    };
    let _ = ON_DROP.set(&REMOVE);
    let (number, footprint) = (NonZeroU64::MIN | TAGS.fetch_add(2, Ordering::Relaxed), HEAP.footprint());
    SAMPLES.lock().add(number.get() as usize, sample, Change::Allocated, footprint)?;
    attach::set_tag(address, Some(Tag(number))).ok()
}

/// Enters the heap's totals in the timeline.
#[inline(never)]
pub fn note_totals() {
    if options::PROFILE.get().is_some() {
        let footprint = HEAP.footprint();
        SAMPLES.lock().write(|file| file.note_totals(Some(footprint)));
    }
}

/// Calls [`note_totals`], at most every [`TOTALS_EVERY_NS`].
#[inline]
pub fn tick() {
    static NEXT_NS: AtomicU64 = AtomicU64::new(0);
    if options::PROFILE.get().is_some()
        && let now = time::coarse_now_ns()
        && now >= NEXT_NS.get()
    {
        NEXT_NS.set(now + TOTALS_EVERY_NS);
        note_totals();
    }
}

/// Whether the file has no room for another stack.
pub fn is_full() -> bool {
    file::IS_FULL.get()
}

pub fn note_exit() {
    if options::PROFILE.get().is_some() {
        note_totals();
        SAMPLES.lock().write(|file| file.note_exit());
    }
}

/// The profile as it is now. `EINVAL` means that none is being kept.
pub fn copy() -> Result<Vec<u8>, Errno> {
    note_totals();
    let mut samples = SAMPLES.lock();
    samples.open(true)?;
    samples.own_file().ok_or(Errno::INVALID)?.copy()
}

pub fn at_fork(step: Fork) {
    SAMPLES.at_fork(step);
}
