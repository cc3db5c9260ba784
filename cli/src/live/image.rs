//! The memory that a snapshot lacks, on its way there from the process.
//!
//! Anonymous memory, the data of loaded objects and the queues of io_uring are read while the process stands still. Other
//! files and shared memory can be vast, and a check reads little of them, so they are *withheld*: the snapshot has no
//! access until it tries, and then gets that part from the running process. That is exact for what cannot change, such as
//! code. Anything else spoils the snapshot, and the next one gets it during the pause.

use super::Process;
use super::contents::{Buffers, Contents};
use super::maps::{self, Mapping, Span};
use super::memory::{Memory, Pages, extend, length};
use super::tracee::Tracee;
use anyhow::Result;
use hunkgc_report_format::held::IO_URING;
use libc::{PROT_EXEC, PROT_NONE, PROT_READ, PROT_WRITE};
use std::collections::{BTreeMap, HashSet};
use std::{fs, io};

/// How much of a withheld mapping is fetched at once. It trades stops of the snapshot against needless reading.
const FETCHED: u64 = 1 << 20;

/// What to read during the pause.
pub struct Plan {
    pub pages: Vec<Pages>,
    /// Each mapping or part of one, with the protection that it has in the snapshot at first.
    layout: Vec<(Span, i32)>,
    withheld: BTreeMap<u64, Mapping>,
}

pub struct Image {
    plan: Plan,
    contents: Contents,
}

/// The rest of the process's memory, while the snapshot runs.
pub struct Withheld<'a> {
    source: &'a Memory,
    /// By the address at which each ends.
    mappings: BTreeMap<u64, Mapping>,
    fetched: Vec<Mapping>,
}

impl Plan {
    /// `wanted` are parts of files or of shared memory that an earlier snapshot has read, in address order.
    pub fn new(memory: &Memory, mappings: &[&Mapping], wanted: &[Span]) -> io::Result<Self> {
        let objects: HashSet<u64> = mappings.iter().filter(|it| it.allows(PROT_EXEC)).map(|it| it.inode).collect();
        let mut plan = Self { pages: Vec::new(), layout: Vec::new(), withheld: BTreeMap::new() };
        for &mapping in mappings {
            let is_private = !mapping.is_shared && mapping.name != "[vdso]";
            if mapping.protection == PROT_NONE {
                plan.lay_out(&mapping.span, PROT_NONE);
            } else if is_private && mapping.inode == 0 {
                plan.lay_out(&mapping.span, mapping.protection | PROT_READ | PROT_WRITE);
                // The clock's pages cannot be read. With zeros in their place, the vDSO asks the kernel.
                if !mapping.name.starts_with("[vvar") {
                    plan.pages.extend(memory.touched(&mapping.span)?);
                }
            } else if is_private && mapping.allows(PROT_WRITE) && objects.contains(&mapping.inode)
                || mapping.name == IO_URING
            {
                plan.copy(mapping);
            } else {
                let mut from = mapping.span.start;
                for part in wanted.iter().filter_map(|span| mapping.within(span)) {
                    plan.withhold(mapping.within(&(from..part.span.start)));
                    plan.copy(&part);
                    from = part.span.end;
                }
                plan.withhold(mapping.within(&(from..mapping.span.end)));
            }
        }
        Ok(plan)
    }

    fn lay_out(&mut self, span: &Span, protection: i32) {
        match self.layout.last_mut() {
            Some((last, same)) if last.end == span.start && *same == protection => last.end = span.end,
            _ => self.layout.push((span.clone(), protection)),
        }
    }

    fn copy(&mut self, mapping: &Mapping) {
        self.lay_out(&mapping.span, mapping.protection | PROT_READ | PROT_WRITE);
        self.pages.push(Pages { span: mapping.span.clone(), are_resident: false });
    }

    fn withhold(&mut self, mapping: Option<Mapping>) {
        if let Some(mapping) = mapping {
            self.lay_out(&mapping.span, PROT_NONE);
            self.withheld.insert(mapping.span.end, mapping);
        }
    }

    pub fn size(&self) -> u64 {
        self.pages.iter().map(|pages| length(&pages.span) as u64).sum()
    }

    pub fn read(mut self, memory: &Memory, buffers: &Buffers) -> io::Result<Image> {
        Ok(Image { contents: Contents::read(memory, std::mem::take(&mut self.pages), buffers)?, plan: self })
    }
}

impl Image {
    /// Puts all that was read in its place. `source` is the process's memory.
    pub fn install<'a>(mut self, snapshot: &Tracee, source: &'a Memory) -> Result<Withheld<'a>> {
        self.plan.layout.iter().try_for_each(|(span, protection)| snapshot.map(span, *protection))?;
        let unreadable = std::mem::take(&mut self.contents.unreadable);
        self.contents.write(snapshot)?;
        unreadable.iter().try_for_each(|span| snapshot.protect(span, PROT_NONE))?;
        Ok(Withheld { source, mappings: self.plan.withheld, fetched: Vec::new() })
    }
}

impl Withheld<'_> {
    pub fn covers_any_of(&self, span: &Span) -> bool {
        self.first_in(span).is_some()
    }

    fn first_in(&self, span: &Span) -> Option<&Mapping> {
        let next = self.mappings.range(span.start.saturating_add(1)..).next();
        next.map(|(_, mapping)| mapping).filter(|mapping| mapping.span.start.max(span.start) < span.end)
    }

    /// Gives the snapshot what is withheld of `span`. Returns whether anything was.
    pub fn supply(&mut self, snapshot: &Tracee, span: Span) -> Result<bool> {
        let (before, mut from) = (self.fetched.len(), span.start);
        while let Some(mapping) = self.first_in(&(from..span.end)).cloned() {
            let (start, end) = (from.max(mapping.span.start) / FETCHED * FETCHED, mapping.span.end);
            from = end.min(start + FETCHED);
            self.mappings.remove(&end);
            let rest = [0..start, from..end].into_iter().filter_map(|span| mapping.within(&span));
            self.mappings.extend(rest.map(|part| (part.span.end, part)));
            let part = mapping.within(&(start..from)).expect("the mapping reaches into the span");
            self.fetched.push(part.clone());
            self.fetch(snapshot, &part)?;
        }
        Ok(self.fetched.len() > before)
    }

    fn fetch(&self, snapshot: &Tracee, Mapping { span, protection, .. }: &Mapping) -> Result<()> {
        let (pages, mut buffer) = ([Pages { span: span.clone(), are_resident: false }], vec![0; length(span)]);
        let unreadable = self.source.gather(&pages, &mut buffer)?;
        snapshot.protect(span, PROT_READ | PROT_WRITE)?;
        snapshot.write(span.start, &buffer)?;
        snapshot.protect(span, protection | PROT_READ)?;
        unreadable.iter().try_for_each(|span| snapshot.protect(span, PROT_NONE))
    }

    /// What the snapshot has fetched and may have changed since the pause. A process that has ended changes nothing.
    pub fn spoiled(&self, process: &Process) -> Vec<Span> {
        let now = maps::parse(&fs::read(process.file("maps")).unwrap_or_default());
        let has_moved = |part: &Mapping| {
            let place = |mapping: &Mapping| (mapping.inode, mapping.offset.wrapping_sub(mapping.span.start));
            let holder = now.get(now.partition_point(|mapping| mapping.span.end <= part.span.start));
            holder.is_none_or(|holder| holder.span.start > part.span.start || place(holder) != place(part))
        };
        let may_differ =
            |part: &&Mapping| part.is_shared || part.allows(PROT_WRITE) || !now.is_empty() && has_moved(part);
        self.fetched.iter().filter(may_differ).map(|part| part.span.clone()).collect()
    }
}

/// The union of `spans`, in address order.
pub fn union(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| span.start);
    let mut joined = Vec::<Span>::new();
    for span in spans {
        let start = joined.last().map_or(span.start, |last| last.end.max(span.start));
        if start < span.end {
            extend(&mut joined, start..span.end);
        }
    }
    joined
}
