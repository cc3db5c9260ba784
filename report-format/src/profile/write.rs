//! Keeping a profile current. Nothing here allocates, or trusts a word that it reads back.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering};

use super::*;
use crate::wire::Wire;
use crate::{Module, Stack};

/// The first length of a slot. It doubles whenever the timeline is full.
const FIRST_SLOT_NS: u64 = 1_000_000;

/// The words of a file, which start as zero after the magic number.
pub trait Sheet {
    /// These words, if they exist and can be written now.
    fn words(&self, range: Range<usize>) -> Option<&[AtomicU64]>;
}

/// Where a site's figures are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteId(u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Allocated,
    Freed,
    /// Undoes `Freed`, for a block that could not be resized.
    Restored,
}

/// Each method gives nothing if the sheet refuses it.
pub struct Writer<S> {
    sheet: S,
    end: usize,
    unlisted: SiteId,
    live: u64,
    peak: u64,
    peaks: u64,
    slot_ns: u64,
}

fn store(word: &AtomicU64, value: u64) {
    word.store(value.to_le(), Ordering::Release);
}

fn load(word: &AtomicU64) -> u64 {
    u64::from_le(word.load(Ordering::Relaxed))
}

fn load_moment(words: &[AtomicU64]) -> Moment {
    Moment::of(core::array::from_fn(|position| load(&words[position])))
}

/// The time comes last, since it says whether there is a moment.
fn store_moment(words: &[AtomicU64], Moment { time_ns, live, in_use, committed }: Moment) {
    words.iter().zip([time_ns, live, in_use, committed]).rev().for_each(|(word, value)| store(word, value));
}

impl<S: Sheet> Writer<S> {
    /// `start_ns` is the time since 1970.
    pub fn new(sheet: S, process: ProcessId, program: &Program, start_ns: u64) -> Option<Self> {
        // This also claims the timeline's room on the disk.
        sheet.words(0..ENTRIES_AT)?;
        let (end, unlisted, slot_ns) = (ENTRIES_AT, SiteId(0), FIRST_SLOT_NS);
        let mut writer = Writer { sheet, end, unlisted, live: 0, peak: 0, peaks: 0, slot_ns };
        writer.add(Kind::Program, 0, |mut out| [&program.name, &program.executable].map(|it| it.put(&mut out))[0])?;
        writer.unlisted = writer.add_site(&Stack::default())?;
        let header = writer.sheet.words(0..TIMELINE_AT)?;
        for (field, value) in [
            (Field::Magic, u64::from_le_bytes(MAGIC)),
            (Field::Pid, process.pid.into()),
            (Field::StartTicks, process.start_ticks),
            (Field::StartNs, start_ns),
            (Field::Version, VERSION),
        ] {
            store(&header[field as usize], value);
        }
        Some(writer)
    }

    pub fn sheet(&self) -> &S {
        &self.sheet
    }

    /// The bytes in use.
    pub fn size(&self) -> usize {
        self.end * WORD
    }

    fn set(&self, field: Field, value: u64) -> Option<()> {
        self.sheet.words(0..TIMELINE_AT).map(|header| store(&header[field as usize], value))
    }

    pub fn set_rate(&self, rate: u64) -> Option<()> {
        self.set(Field::Rate, rate)
    }

    pub fn note_exit(&self) -> Option<()> {
        self.set(Field::HasExited, 1)
    }

    pub fn note_closing(&self) -> Option<()> {
        self.set(Field::IsClosed, 1)
    }

    /// Adds an entry of `zeros` words and then what `encode` gives. Returns where those words are.
    fn add(&mut self, kind: Kind, zeros: usize, encode: impl Fn(&mut dyn FnMut(u8))) -> Option<usize> {
        let (mut size, mut position) = (zeros * WORD, zeros * WORD);
        encode(&mut |_| size += 1);
        let (start, end) = (self.end + 1, self.end + 1 + size.div_ceil(WORD));
        let (head, body) = self.sheet.words(self.end..end)?.split_first()?;
        store(head, kind as u64 | (size as u64) << 8);
        let mut word = 0;
        encode(&mut |byte| {
            word = if position % WORD == 0 { 0 } else { word } | u64::from(byte) << (position % WORD * 8);
            store(&body[position / WORD], word);
            position += 1;
        });
        self.set(Field::End, end as u64)?;
        self.end = end;
        Some(start)
    }

    /// A module comes before the stacks that run through it.
    pub fn add_module(&mut self, module: &Module) -> Option<()> {
        let encode = |mut out: &mut dyn FnMut(u8)| {
            [&module.path, &module.build_id].iter().for_each(|text| text.put(&mut out));
            [module.bias, module.start, module.end, module.loaded.into()].iter().for_each(|it| it.put(&mut out));
            module.unloaded.put(&mut out);
        };
        self.add(Kind::Module, 0, encode).map(drop)
    }

    pub fn add_site(&mut self, stack: &Stack) -> Option<SiteId> {
        let encode = |mut out: &mut dyn FnMut(u8)| {
            stack.allocator.put(&mut out);
            stack.returns.put(&mut out);
            stack.epoch.put(&mut out);
        };
        self.add(Kind::Site, FIGURE_WORDS, encode).map(|start| SiteId(start as u32))
    }

    /// The site for stacks that have none of their own.
    pub fn unlisted(&self) -> SiteId {
        self.unlisted
    }

    pub fn count(&mut self, SiteId(start): SiteId, change: Change, sample: Estimate) -> Option<()> {
        let words = self.sheet.words(start as usize..start as usize + FIGURE_WORDS)?;
        let get = |at: Figure| Estimate { bytes: load(&words[at as usize]), parts: load(&words[at as usize + 1]) };
        let put = |at: Figure, value: Estimate| {
            store(&words[at as usize], value.bytes);
            store(&words[at as usize + 1], value.parts);
        };
        let live = get(Figure::Live);
        if load(&words[Figure::Peaks as usize]) != self.peaks {
            put(Figure::Saved, live);
            store(&words[Figure::Peaks as usize], self.peaks);
        }
        if change == Change::Freed {
            put(Figure::Live, live.less(sample));
            self.live = self.live.saturating_sub(sample.bytes);
            return Some(());
        }
        if change == Change::Allocated {
            put(Figure::Allocated, get(Figure::Allocated).plus(sample));
        }
        put(Figure::Live, live.plus(sample));
        self.live = self.live.saturating_add(sample.bytes);
        if self.live > self.peak {
            (self.peak, self.peaks) = (self.live, self.peaks + 1);
            self.set(Field::Peaks, self.peaks)?;
        }
        Some(())
    }

    /// Enters the totals in the timeline. Time must not go back.
    pub fn note_moment(&mut self, time_ns: u64, in_use: u64, committed: u64) -> Option<()> {
        while time_ns / self.slot_ns >= SLOTS as u64 {
            self.merge_slots()?;
        }
        let now = Moment { time_ns: time_ns.max(1), live: self.live, in_use, committed };
        let start = TIMELINE_AT + (time_ns / self.slot_ns) as usize * SLOT_WORDS;
        let (highest, last) = self.sheet.words(start..start + SLOT_WORDS)?.split_at(MOMENT_WORDS);
        if load_moment(highest).time_ns == 0 || now.live > load_moment(highest).live {
            store_moment(highest, now);
        }
        store_moment(last, now);
        Some(())
    }

    /// Makes one slot of every two. Each moment has its own time, so a reader need not know how far this has got.
    fn merge_slots(&mut self) -> Option<()> {
        let timeline = self.sheet.words(TIMELINE_AT..ENTRIES_AT)?;
        let moment = |position: usize| &timeline[position * MOMENT_WORDS..][..MOMENT_WORDS];
        for slot in 0..SLOTS / 2 {
            let [highest, last, next_highest, next_last] = [0, 1, 2, 3].map(|it| load_moment(moment(4 * slot + it)));
            let keeps_first = highest.time_ns != 0 && highest.live >= next_highest.live;
            store_moment(moment(2 * slot), if keeps_first { highest } else { next_highest });
            store_moment(moment(2 * slot + 1), last.max(next_last));
        }
        (SLOTS..2 * SLOTS).for_each(|position| store(&moment(position)[0], 0));
        self.slot_ns *= 2;
        Some(())
    }
}
