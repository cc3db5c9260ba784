//! Options: their names and values, from `HUNKGC_OPTIONS` and `gc_set_option`.

use core::ffi::CStr;
use core::fmt;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicUsize, Ordering};

pub use hunkgc_report_format::{Format, StackMode};

use crate::os::output::{Escaped, say};
use crate::os::own;
use crate::os::relaxed::Relaxed;
use crate::os::sys::Errno;

/// The most memory that the process heap may commit.
pub static HEAP_LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
/// How many threads mark; 0 leaves it to the machine.
pub static MARKERS: AtomicUsize = AtomicUsize::new(0);
/// Collect at every Nth collectable allocation; 0 is off.
pub static COLLECT_EVERY: AtomicUsize = AtomicUsize::new(0);
/// Applied to each conservative word.
pub static POINTER_MASK: AtomicUsize = AtomicUsize::new(usize::MAX);
/// Print statistics at exit.
pub static STATS: AtomicBool = AtomicBool::new(false);

/// Check for leaks at exit.
pub static LEAKS: AtomicBool = AtomicBool::new(false);
pub static EXIT_CODE: Setting = Setting::new();
static STACKS: Setting = Setting::new();
static FORMAT: Setting = Setting::new();
pub static LOG_PATH: Path = Path::new();
pub static SUPPRESSIONS: Path = Path::new();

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

    fn set(&self, value: &[u8]) -> Result<(), Expected> {
        if value.is_empty() || value.len() >= libc::PATH_MAX as usize {
            return Err(Expected::Form("the path of a file"));
        }
        let copy = own::try_copy(value).and_then(own::try_box).ok_or(Expected::Memory)?;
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

pub fn set_stacks(mode: StackMode) {
    STACKS.set(mode as u8);
}

pub fn format() -> Format {
    [Format::Text, Format::Json, Format::Lsan][usize::from(FORMAT.get().unwrap_or(0))]
}

pub const MOST_MARKERS: usize = 64;

/// What a value should have been.
enum Expected {
    Form(&'static str),
    Word(&'static str),
    /// The value is good, but there is no room for it.
    Memory,
}

impl fmt::Display for Expected {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Expected::Form(form) => write!(out, "expected {form}"),
            Expected::Word(word) => write!(out, "did you mean '{word}'?"),
            Expected::Memory => write!(out, "memory is short"),
        }
    }
}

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
    ("collect_every", |value| {
        off_or(value, number)
            .map(|count| COLLECT_EVERY.set(count))
            .ok_or(Expected::Form("a number such as 100, or off"))
    }),
    ("pointer_mask", |value| {
        let mask = number(value).filter(|&mask| keeps_addresses(mask));
        mask.map(|mask| POINTER_MASK.set(mask))
            .ok_or(Expected::Form("a mask that keeps bits 4 to 46, such as 0xffffffffffff"))
    }),
    ("stats", |value| switch(value).map(|on| STATS.set(on))),
    ("leaks", |value| switch(value).map(|on| LEAKS.set(on))),
    ("stacks", |value| choice(value, &["off", "sample", "all"]).map(|mode| STACKS.set(mode as u8))),
    ("exitcode", |value| {
        let status = number(value).and_then(|status| status.try_into().ok());
        status.map(|status| EXIT_CODE.set(status)).ok_or(Expected::Form("a number from 0 to 255"))
    }),
    ("format", |value| choice(value, &["text", "json", "lsan"]).map(|format| FORMAT.set(format as u8))),
    ("log_path", |value| LOG_PATH.set(value)),
    ("suppressions", |value| SUPPRESSIONS.set(value)),
];

/// A mask that dropped a bit of an address would make every block look dead.
fn keeps_addresses(mask: usize) -> bool {
    const ADDRESS_BITS: usize = (1 << 47) - 16;
    mask & ADDRESS_BITS == ADDRESS_BITS
}

/// How many letters must be changed, added or dropped to turn `typed` into `word`, whatever their case.
fn distance(typed: &[u8], word: &str) -> usize {
    let mut row: [usize; 32] = core::array::from_fn(|column| column);
    for letter in typed {
        let mut diagonal = row[0];
        row[0] += 1;
        for (column, wanted) in word.bytes().enumerate() {
            let changed = diagonal + usize::from(!letter.eq_ignore_ascii_case(&wanted));
            diagonal = row[column + 1];
            row[column + 1] = changed.min(diagonal + 1).min(row[column] + 1);
        }
    }
    row[word.len()]
}

fn nearest(typed: &[u8], words: impl Iterator<Item = &'static str>) -> &'static str {
    let is_part = |word: &str| word.as_bytes().windows(typed.len().max(3)).any(|part| part.eq_ignore_ascii_case(typed));
    words.min_by_key(|word| (!is_part(word), distance(typed, word))).unwrap_or_default()
}

/// The position of `value` among `words`.
fn choice(value: &[u8], words: &[&'static str]) -> Result<usize, Expected> {
    let position = words.iter().position(|word| value.eq_ignore_ascii_case(word.as_bytes()));
    position.ok_or_else(|| Expected::Word(nearest(value, words.iter().copied())))
}

fn switch(value: &[u8]) -> Result<bool, Expected> {
    choice(value, &["1", "0", "yes", "no", "true", "false", "on", "off"]).map(|position| position % 2 == 0)
}

/// The value of a switch, if it is one.
pub fn is_on(value: &[u8]) -> Option<bool> {
    switch(value).ok()
}

fn off_or(value: &[u8], parse: fn(&[u8]) -> Option<usize>) -> Option<usize> {
    choice(value, &["off", "none", "no", "false"]).map(|_| 0).ok().or_else(|| parse(value))
}

pub fn number(value: &[u8]) -> Option<usize> {
    let text = str::from_utf8(value).ok()?;
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => usize::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// A number of bytes, such as `4096`, `512M` or `1.5GiB`.
fn size(value: &[u8]) -> Option<usize> {
    let (amount, unit) = value.split_at(value.iter().position(u8::is_ascii_alphabetic).unwrap_or(value.len()));
    let shift = match unit.split_first() {
        None | Some((b'b' | b'B', [])) => 0,
        Some((b'x' | b'X', _)) => return number(value),
        Some((letter, rest)) => {
            choice(rest, &["", "b", "ib"]).ok()?;
            10 * (1 + b"kmgt".iter().position(|known| known.eq_ignore_ascii_case(letter))?)
        }
    };
    let amount = str::from_utf8(amount).ok()?.trim_end();
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, "0"));
    let scale = 10u128.checked_pow(fraction.len() as u32)?;
    let part = (u128::from(fraction.parse::<u64>().ok()?) << shift) / scale;
    usize::try_from((u128::from(whole.parse::<u64>().ok()?) << shift) + part).ok()
}

/// Sets one option. A bad name or value gets one line on standard error.
pub fn set(name: &[u8], value: &[u8]) -> Result<(), Errno> {
    let Some((name, setter)) = OPTIONS.iter().find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes())) else {
        let known = nearest(name, OPTIONS.iter().map(|option| option.0));
        say!("unknown option '{}'; did you mean '{known}'?", shortened(name));
        return Err(Errno::INVALID);
    };
    setter(value).map_err(|expected| {
        if let Expected::Memory = expected {
            say!("cannot set option '{name}', because {expected}");
            return Errno::NO_MEMORY;
        }
        say!("bad value '{}' for option '{name}'; {expected}", shortened(value));
        Errno::INVALID
    })
}

/// Leaves room in the line for the advice.
fn shortened(text: &[u8]) -> Escaped<'_> {
    Escaped(&text[..text.len().min(60)])
}

/// Splits `name=value` pairs. A name alone has an empty value; a quote that never closes is part of its value.
pub fn pairs(mut text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let separates = |byte: &u8| matches!(byte, b':' | b',') || byte.is_ascii_whitespace();
    let until = |text: &[u8], ends: &dyn Fn(&u8) -> bool| text.iter().position(ends).unwrap_or(text.len());
    core::iter::from_fn(move || {
        text = &text[text.iter().position(|byte| !separates(byte))?..];
        let (name, rest) = text.split_at(until(text, &|byte| *byte == b'=' || separates(byte)));
        let (value, rest) = match rest {
            [b'=', quote @ (b'"' | b'\''), quoted @ ..] if quoted.contains(quote) => {
                let end = until(quoted, &|byte| byte == quote);
                (&quoted[..end], &quoted[end + 1..])
            }
            [b'=', plain @ ..] => plain.split_at(until(plain, &separates)),
            _ => (&rest[..0], rest),
        };
        text = rest;
        Some((name, value))
    })
}

unsafe extern "C" {
    static environ: *const *const core::ffi::c_char;
    fn secure_getenv(name: *const core::ffi::c_char) -> *const core::ffi::c_char;
}

/// Whether the C library has set up the environment.
pub fn can_load() -> bool {
    // SAFETY: the C library's variable is only read.
    !unsafe { environ }.is_null()
}

/// An environment variable, for immediate use. A set-user-ID program has none.
pub fn variable(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: the function returns null or a string.
    unsafe { secure_getenv(name.as_ptr()).as_ref().map(|text| CStr::from_ptr(text)) }
}

/// Reads `HUNKGC_OPTIONS`, once. Before the C library has set up the environment it does nothing.
pub fn load() {
    static LOADED: AtomicBool = AtomicBool::new(false);
    if LOADED.get() || !can_load() || LOADED.swap(true, Ordering::Relaxed) {
        return;
    }
    if let Some(text) = variable(c"HUNKGC_OPTIONS") {
        // Each fault has had its line, and the program runs on.
        pairs(text.to_bytes()).for_each(|(name, value)| set(name, value).unwrap_or(()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_split_on_every_separator_but_not_inside_quotes() {
        let found: Vec<_> =
            pairs(b" a=1:b='x y:z',,c=\"2\"\td e= f='open").map(|(name, value)| [name, value].join(&b'|')).collect();
        assert_eq!(found, [&b"a|1"[..], b"b|x y:z", b"c|2", b"d|", b"e|", b"f|'open"]);
    }

    #[test]
    fn sizes_take_binary_units_and_refuse_overflow() {
        let parsed = ["4096", "512M", "1.5GiB", "2 kb", "0x100", "", "M", "1X", "-1", "99999999999T"]
            .map(|text| size(text.as_bytes()));
        assert_eq!(parsed[..5], [4096, 512 << 20, 3 << 29, 2048, 256].map(Some));
        assert_eq!(parsed[5..], [None; 5]);
    }

    #[test]
    fn the_nearest_name_survives_typos_and_truncation() {
        for (typed, meant) in
            [("marker", "markers"), ("heap-limt", "heap_limit"), ("limit", "heap_limit"), ("STAT", "stats")]
        {
            assert_eq!(nearest(typed.as_bytes(), OPTIONS.iter().map(|option| option.0)), meant);
        }
    }
}
