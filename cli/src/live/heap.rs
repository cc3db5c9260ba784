//! Reads the heaps of a process that keeps running, by `hunkgc_report_format::outline`.
//!
//! An entry may change while it is read. One that makes no sense is taken for a free page, so each byte counts once.

use super::maps::{Span, page_size};
use super::memory::{MOST_SPANS, Memory, Pages, length};
use super::resident::Resident;
use crate::report::account::{Account, Row, Tally};
use hunkgc_report_format::outline::Outline;
use std::io::Result;
use std::ops::Range;

/// Entries that are read at once. Their bitmaps are read next, in one call, so that few have changed in between.
const BATCH: u64 = MOST_SPANS as u64 / 2;
/// Linux allows a process about this many mappings. A list that is longer has changed into a ring under us.
const MOST_MAPPINGS: usize = 1 << 16;

pub struct Heaps<'a> {
    pub memory: &'a Memory,
    pub outline: Outline<u64>,
}

pub struct Directory {
    pub pages: Span,
    entries: u64,
    to_guests: u64,
}

/// A run of pages in use, or the guests of a mixed one.
struct Run {
    span: Span,
    first: u64,
    hunk_size: u64,
    hunks: u64,
    bitmaps: u64,
    row: Row,
    is_guests: bool,
    is_collectable: bool,
    /// The address of the bin, if that may have claimed hunks.
    bin: Option<u64>,
}

/// The number of `SIZE` bytes at an offset.
fn field<const SIZE: usize>(bytes: &[u8], offset: u64) -> u64 {
    let bytes = bytes.get(offset as usize..).unwrap_or_default();
    bytes.iter().take(SIZE).rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl Directory {
    /// The addresses of its entries and bitmaps.
    pub fn metadata(&self) -> Span {
        self.entries..self.pages.start
    }
}

impl Heaps<'_> {
    fn word(&self, address: u64, offset: u64) -> Result<u64> {
        self.memory.value(address.wrapping_add(offset))
    }

    /// That of each heap that has addresses. A private heap may go at any time.
    pub fn directories(&self) -> Result<Vec<Directory>> {
        let Outline { directory, private_heaps, slots, .. } = self.outline;
        let (table, mut heaps) = (self.word(private_heaps, 0)?, Vec::new());
        if table.cast_signed() > 0 {
            let table = self.memory.read(table, (slots.count * slots.size) as usize)?;
            heaps.extend(table.chunks(slots.size as usize).map(|slot| field::<8>(slot, slots.heap)));
        }
        heaps.dedup();
        heaps.retain(|&heap| heap != 0);
        let private = heaps.into_iter().filter_map(|heap| self.directory(heap + slots.directory).ok().flatten());
        Ok(self.directory(directory)?.into_iter().chain(private).collect())
    }

    fn directory(&self, address: u64) -> Result<Option<Directory>> {
        let fields = self.outline.heap;
        let [base, size, entries, to_guests] =
            [fields.base, fields.size, fields.entries, fields.to_guests].map(|offset| self.word(address, offset));
        let (base, entries, to_guests) = (base?, entries?, to_guests?);
        let end = base.checked_add(size?).filter(|_| 0 < entries && entries.saturating_add(to_guests) < base);
        Ok(end.map(|end| Directory { pages: base..end, entries, to_guests }))
    }

    /// The mappings for the library's own data. Nothing if one has gone while the list was read.
    pub fn own_mappings(&self) -> Option<Vec<Span>> {
        let (fields, mut spans) = (self.outline.mapping, Vec::new());
        let mut next = self.word(self.outline.own_mappings, 0).ok()?;
        while next != 0 && spans.len() < MOST_MAPPINGS {
            let size = self.word(next, fields.size).ok().filter(|&size| size > 0)?;
            spans.push(next..next.checked_add(size)?.checked_next_multiple_of(page_size())?);
            next = self.word(next, fields.next).ok()?;
        }
        Some(spans)
    }

    /// Adds the blocks and the idle room of a heap to `account`. Returns the resident bytes of its holes.
    pub fn tally(&self, directory: &Directory, resident: &Resident, account: &mut Account) -> Result<u64> {
        let fields = self.outline.entry;
        let (count, mut index, mut in_holes) = (length(&directory.pages) as u64 / fields.page_size, 1, 0);
        while index < count {
            let (from, mut runs) = (index, Vec::new());
            let (to, address) = (count.min(from + BATCH), |index| directory.entries + index * fields.entry_size);
            // The heap has been destroyed, or the process has ended, which the caller looks for.
            let Ok(entries) = self.memory.read(address(from), length(&(address(from)..address(to)))) else { break };
            while index < to {
                let entry = &entries[((index - from) * fields.entry_size) as usize..];
                let (state, pages) = (field::<1>(entry, fields.state), field::<4>(entry, fields.pages));
                let start = directory.pages.start + index * fields.page_size;
                let span = start..start + pages.min(count - index).max(1) * fields.page_size;
                let step = length(&span) as u64 / fields.page_size;
                if state == fields.hole_state {
                    in_holes += resident.within(&span);
                    index += step;
                } else if let Some(run) = (state > fields.hole_state).then(|| self.run(entry, span)).flatten() {
                    let guests =
                        (run.row == Row::Mixed).then(|| self.guests(address(index) + directory.to_guests, &run));
                    runs.extend([Some(run), guests.flatten()].into_iter().flatten());
                    index += step;
                } else {
                    index += 1;
                }
            }
            self.tally_runs(&runs, resident, account)?;
        }
        Ok(in_holes)
    }

    fn run(&self, entry: &[u8], span: Span) -> Option<Run> {
        let fields = self.outline.entry;
        let (state, is_collectable) = (field::<1>(entry, fields.state), field::<1>(entry, fields.kind) != 0);
        let (hunk_size, row) = match field::<4>(entry, fields.hunk_size) {
            0 => (length(&span) as u64, Row::Large),
            size if field::<1>(entry, fields.class) == fields.mixed_class => (size, Row::Mixed),
            size => (size, Row::Class(size)),
        };
        let (first, hunks) = (field::<8>(entry, fields.first), field::<2>(entry, fields.hunks));
        let fits = span.contains(&first) && hunks > 0 && hunks <= (span.end - first) / hunk_size;
        let (bitmaps, is_guests) = (field::<8>(entry, fields.free_bit) / 8, state == fields.guests_state);
        let has_claims = is_collectable && state == fields.current_state;
        let bin = has_claims.then(|| field::<8>(entry, fields.owner) & fields.owner_mask);
        fits.then_some(Run { span, first, hunk_size, hunks, bitmaps, row, is_guests, is_collectable, bin })
    }

    fn guests(&self, address: u64, host: &Run) -> Option<Run> {
        let entry = self.memory.read(address, self.outline.entry.entry_size as usize).ok()?;
        self.run(&entry, host.span.clone()).filter(|run| run.is_guests).map(|run| Run { row: Row::Mixed, ..run })
    }

    fn tally_runs(&self, runs: &[Run], resident: &Resident, account: &mut Account) -> Result<()> {
        let tables = Vec::from_iter(runs.iter().map(|run| Pages { span: run.table(), are_resident: true }));
        let mut bytes = vec![0; tables.iter().map(|table| length(&table.span)).sum()];
        self.memory.gather(&tables, &mut bytes)?;
        let mut words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
        let mut spare = 0;
        for run in runs {
            let table = Vec::from_iter(words.by_ref().take(length(&run.table()) / 8));
            let [free, remote] = [0, 1].map(|nth| &table[nth * run.words()..][..run.words()]);
            let mut live = Vec::from_iter(free.iter().zip(remote).map(|(free, remote)| !(free | remote)));
            clear(&mut live, run.hunks..u64::MAX);
            run.bin.map(|bin| self.clear_claims(bin, run, &mut live));
            let blocks = live.iter().map(|word| u64::from(word.count_ones())).sum::<u64>();
            let in_run = resident.within(&run.span);
            let (allocated_bytes, live_bytes) = if !run.is_guests && in_run == length(&run.span) as u64 {
                (blocks * run.hunk_size, blocks * run.hunk_size)
            } else {
                let spans = run.blocks(&live, &table[2 * run.words()..]);
                spans.fold((0, 0), |(all, here), it| (all + length(&it) as u64, here + resident.within(&it)))
            };
            // Guests come right after their host, and live in its idle room.
            let room = if run.is_guests { spare } else { in_run };
            let live_bytes = live_bytes.min(room);
            spare = room - live_bytes;
            let tally: &mut Tally = account.sizes.entry(run.row).or_default();
            tally.idle_bytes = tally.idle_bytes + if run.is_guests { 0 } else { in_run } - live_bytes;
            (tally.blocks, tally.live_bytes) = (tally.blocks + blocks, tally.live_bytes + live_bytes);
            account.allocated_bytes += allocated_bytes;
            account.collectable_bytes += if run.is_collectable { allocated_bytes } else { 0 };
        }
        Ok(())
    }

    fn clear_claims(&self, bin: u64, run: &Run, live: &mut [u64]) -> Result<()> {
        let fields = self.outline.bin;
        let hunk = |offset| {
            self.word(bin, offset).map(|it| (it & fields.position_mask).saturating_sub(run.first) / run.hunk_size)
        };
        clear(live, hunk(fields.cursor)?..hunk(fields.limit)?);
        if let Some(word) = live.get_mut(self.memory.value::<u32>(bin + fields.word)? as usize) {
            *word &= !self.word(bin, fields.rest)?;
        }
        Ok(())
    }
}

impl Run {
    fn words(&self) -> usize {
        self.hunks.div_ceil(64) as usize
    }

    /// The free bitmap, the remote one, and for guests that of their ends.
    fn table(&self) -> Span {
        self.bitmaps..self.bitmaps + (2 + u64::from(self.is_guests)) * 8 * self.words() as u64
    }

    /// The blocks that start in the `live` hunks. Only guests have `ends`.
    fn blocks<'a>(&'a self, live: &'a [u64], ends: &'a [u64]) -> impl Iterator<Item = Span> + 'a {
        let is_set = |bitmap: &[u64], hunk: u64| bitmap[hunk as usize / 64] >> (hunk % 64) & 1 != 0;
        let mut from = 0;
        std::iter::from_fn(move || {
            let start = (from..self.hunks).find(|&hunk| is_set(live, hunk))?;
            let last = (start..self.hunks).find(|&hunk| !self.is_guests || is_set(ends, hunk));
            from = last.map_or(self.hunks, |last| last + 1);
            Some(self.first + start * self.hunk_size..self.first + from * self.hunk_size)
        })
    }
}

fn clear(bitmap: &mut [u64], bits: Range<u64>) {
    for bit in bits.start..bits.end.min(64 * bitmap.len() as u64) {
        bitmap[bit as usize / 64] &= !(1 << (bit % 64));
    }
}
