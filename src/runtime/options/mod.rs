//! Options: their names and values, from `HUNKGC_OPTIONS` and `gc_set_option`.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicUsize, Ordering};

use crate::base::errno::Errno;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::base::text::Escaped;
use crate::os::libc::environment;
use crate::os::output::say;
use parse::{Expected, choice, nearest, number, off_or, pairs, size, switch};

pub use hunkgc_report_format::{Format, StackMode};

pub mod heap;
pub mod parse;

/// The most memory that the process heap may commit.
pub static HEAP_LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
/// How many threads mark; 0 leaves it to the machine.
pub static MARKERS: AtomicUsize = AtomicUsize::new(0);
/// Collect at every Nth collectable allocation; 0 is off.
pub static COLLECT_EVERY: AtomicUsize = AtomicUsize::new(0);
/// Look for missing write barriers.
pub static CHECK_BARRIER: AtomicBool = AtomicBool::new(false);
/// Applied to each conservative word.
pub static POINTER_MASK: AtomicUsize = AtomicUsize::new(usize::MAX);
/// How long free memory stays resident, in nanoseconds.
pub static DECAY_NS: AtomicU64 = AtomicU64::new(USUAL_DECAY_NS);
/// Trades resident memory after a burst against page faults at the next one.
pub const USUAL_DECAY_NS: u64 = 1_000_000_000;
pub const NEVER: u64 = u64::MAX;
/// A thread gives memory back.
pub static BACKGROUND: AtomicBool = AtomicBool::new(false);
static HUGE_PAGES: Setting = Setting::new();
/// Print statistics at exit.
pub static STATS: AtomicBool = AtomicBool::new(false);

/// Check for leaks at exit.
pub static LEAKS: AtomicBool = AtomicBool::new(false);
pub static EXIT_CODE: Setting = Setting::new();
static STACKS: Setting = Setting::new();
static FORMAT: Setting = Setting::new();
pub static LOG_PATH: Path = Path::new();
pub static SUPPRESSIONS: Path = Path::new();

/// The file of the heap profile.
pub static PROFILE: Path = Path::new();
/// The mean number of bytes between samples.
pub static PROFILE_RATE: AtomicUsize = AtomicUsize::new(512 << 10);
static SAMPLE_RATE: AtomicUsize = AtomicUsize::new(0);

/// A byte that may not have been set.
pub struct Setting(AtomicBool, AtomicU8);

impl Setting {
    const fn new() -> Setting {
        Setting(AtomicBool::new(false), AtomicU8::new(0))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<u8> {
        self.0.load(Ordering::Acquire).then(|| self.1.get())
    }

    fn set(&self, value: u8) {
        self.1.set(value);
        self.0.store(true, Ordering::Release);
    }
}

/// A path that may not have been set. Earlier values are never freed, so it is read with no lock.
pub struct Path(AtomicPtr<Vec<u8>>);

impl Path {
    const fn new() -> Path {
        Path(AtomicPtr::new(core::ptr::null_mut()))
    }

    pub fn get(&self) -> Option<&'static [u8]> {
        // SAFETY: only leaked values are stored.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }.map(Vec::as_slice)
    }

    pub fn clear(&self) {
        self.0.store(core::ptr::null_mut(), Ordering::Release);
    }

    fn set(&self, value: &[u8]) -> Result<(), Expected> {
        if value.is_empty() || value.len() >= libc::PATH_MAX as usize {
            return Err(Expected::Form("the path of a file"));
        }
        let copy = fallible::try_copy(value).and_then(fallible::try_box).ok_or(Expected::Memory)?;
        self.0.store(Box::into_raw(copy), Ordering::Release);
        Ok(())
    }
}

/// Which allocations get a stack.
#[inline(always)]
pub fn stacks() -> StackMode {
    match STACKS.get() {
        Some(1) => StackMode::Sample,
        Some(2) => StackMode::All,
        None if LEAKS.get() => StackMode::All,
        _ => StackMode::Off,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HugePages {
    Auto,
    Always,
    Never,
}

pub fn huge_pages() -> HugePages {
    [HugePages::Auto, HugePages::Always, HugePages::Never][usize::from(HUGE_PAGES.get().unwrap_or(0))]
}

pub fn set_stacks(mode: StackMode) {
    STACKS.set(mode as u8);
}

/// The rate at which allocations are being sampled, or 0.
#[inline(always)]
pub fn sample_rate() -> usize {
    if cfg!(feature = "leaks") { SAMPLE_RATE.get() } else { 0 }
}

/// Makes [`sample_rate`] follow the options.
pub fn settle_sample_rate() {
    SAMPLE_RATE.set(if PROFILE.get().is_some() || stacks() == StackMode::Sample { PROFILE_RATE.get() } else { 0 });
}

pub fn format() -> Format {
    [Format::Text, Format::Json, Format::Lsan][usize::from(FORMAT.get().unwrap_or(0))]
}

pub const MOST_MARKERS: usize = 64;

type Setter = fn(&[u8]) -> Result<(), Expected>;

const OPTIONS: &[(&str, Setter)] = &[
    ("heap_limit", |value| {
        let limit = off_or(value, size).ok_or(Expected::Form("a size such as 512M, or none"))?;
        HEAP_LIMIT.set(if limit == 0 { usize::MAX } else { limit });
        Ok(())
    }),
    ("markers", |value| {
        let count = number(value).filter(|count| (1..=MOST_MARKERS).contains(count));
        count.map(|count| MARKERS.set(count)).ok_or(Expected::Form("a number from 1 to 64"))
    }),
    ("collect_every", |value| heap::period(value).map(|count| COLLECT_EVERY.set(count))),
    ("move", |value| heap::DEFAULTS.set_move(value)),
    ("pause", |value| heap::DEFAULTS.set_pause(value)),
    ("check_barrier", |value| switch(value).map(|on| CHECK_BARRIER.set(on))),
    ("collect_at_limit", |value| heap::DEFAULTS.set_collect_at_limit(value)),
    ("pointer_mask", |value| {
        let mask = number(value).filter(|&mask| keeps_addresses(mask));
        mask.map(|mask| POINTER_MASK.set(mask))
            .ok_or(Expected::Form("a mask that keeps bits 4 to 46, such as 0xffffffffffff"))
    }),
    ("huge_pages", |value| choice(value, &["auto", "always", "never"]).map(|mode| HUGE_PAGES.set(mode as u8))),
    ("decay", |value| {
        let time = choice(value, &["never"]).map(|_| NEVER).ok().or_else(|| parse::time(value));
        time.map(|time| DECAY_NS.set(time)).ok_or(Expected::Form("a time such as 500ms or 10s, 0, or never"))
    }),
    ("background", |value| switch(value).map(|on| BACKGROUND.set(on))),
    ("stats", |value| switch(value).map(|on| STATS.set(on))),
    ("leaks", |value| switch(value).and_then(needing_leaks).map(|on| LEAKS.set(on))),
    ("stacks", |value| {
        choice(value, &["off", "sample", "all"]).and_then(needing_leaks).map(|mode| STACKS.set(mode as u8))
    }),
    ("exitcode", |value| {
        let status = number(value).and_then(|status| status.try_into().ok());
        status.map(|status| EXIT_CODE.set(status)).ok_or(Expected::Form("a number from 0 to 255"))
    }),
    ("format", |value| choice(value, &["text", "json", "lsan"]).map(|format| FORMAT.set(format as u8))),
    ("log_path", |value| LOG_PATH.set(value)),
    ("suppressions", |value| SUPPRESSIONS.set(value)),
    ("profile", |value| match off_or(value, |_| None) {
        Some(_) => {
            PROFILE.clear();
            Ok(())
        }
        None => needing_leaks(true).and_then(|_| PROFILE.set(value)),
    }),
    ("profile_rate", |value| {
        let rate = size(value).filter(|rate| (1..=1 << 40).contains(rate));
        rate.map(|rate| PROFILE_RATE.set(rate)).ok_or(Expected::Form("a size from 1 to 1T, such as 512K"))
    }),
];

/// Refuses all but the default `setting` in a crate that has no leak checks, whose silence would pass for a clean run.
fn needing_leaks<T: Default + PartialEq>(setting: T) -> Result<T, Expected> {
    let is_left_out = super::sharing::IS_CRATE && !cfg!(feature = "leaks");
    if is_left_out && setting != T::default() { Err(Expected::Feature) } else { Ok(setting) }
}

/// A mask that dropped a bit of an address would make every block look dead.
fn keeps_addresses(mask: usize) -> bool {
    const ADDRESS_BITS: usize = (1 << 47) - 16;
    mask & ADDRESS_BITS == ADDRESS_BITS
}

/// Sets one option. A bad name or value gets one line on standard error.
pub fn set(name: &[u8], value: &[u8]) -> Result<(), Errno> {
    let Some((name, setter)) = OPTIONS.iter().find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes())) else {
        let known = nearest(name, OPTIONS.iter().map(|option| option.0));
        say!("unknown option '{}'; did you mean '{known}'?", shortened(name));
        return Err(Errno::INVALID);
    };
    setter(value).map_err(|expected| complain(name.as_bytes(), value, expected))
}

fn complain(name: &[u8], value: &[u8], expected: Expected) -> Errno {
    match expected {
        Expected::Memory | Expected::Feature => say!("cannot set option '{}', because {expected}", Escaped(name)),
        _ => say!("bad value '{}' for option '{}'; {expected}", shortened(value), Escaped(name)),
    }
    if matches!(expected, Expected::Memory) { Errno::NO_MEMORY } else { Errno::INVALID }
}

/// Leaves room in the line for the advice.
fn shortened(text: &[u8]) -> Escaped<'_> {
    Escaped(&text[..text.len().min(60)])
}

/// Reads `HUNKGC_OPTIONS`, once. Before the C library has set up the environment it does nothing.
pub fn load() {
    static LOADED: AtomicBool = AtomicBool::new(false);
    if LOADED.get() || !environment::is_ready() || LOADED.swap(true, Ordering::Relaxed) {
        return;
    }
    if let Some(text) = environment::variable(c"HUNKGC_OPTIONS") {
        // Each fault has had its line, and the program runs on.
        pairs(text.to_bytes()).for_each(|(name, value)| set(name, value).unwrap_or(()));
    }
}
