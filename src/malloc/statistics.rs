//! The heap's figures, in the forms that glibc's `mallinfo` and `malloc_info` have.

use core::ffi::CStr;
use core::fmt;

use crate::base::text::Text;
use crate::heap::process::HEAP;
use crate::heap::stats::Row;
use crate::heap::stats::Tally;

/// The figures that `mallinfo` has a meaning for, in bytes.
#[derive(Clone, Copy)]
pub struct Usage {
    pub committed: usize,
    pub live: usize,
    /// In free pages that are not yet given back.
    pub trimmable: usize,
}

pub fn usage() -> Usage {
    let (live, footprint) = (HEAP.tally().live, HEAP.footprint());
    Usage { committed: footprint.committed().max(live), live, trimmable: footprint.free }
}

/// Gives `put` the XML of `malloc_info`, in pieces. No lock is held meanwhile, so it may allocate.
pub fn describe(mut put: impl FnMut(&CStr)) {
    let (usage, mut line) = (usage(), |text: fmt::Arguments| put(Text::<256>::of(text).as_c_str()));
    line(format_args!("<malloc version=\"hunkgc-1\">\n"));
    for (row, Tally { blocks, live, idle }) in HEAP.tally_by_class() {
        let size = match row {
            Row::Class(size) => size,
            Row::Large => 0,
            Row::Gaps => {
                line(format_args!("<mixed idle=\"{idle}\"/>\n"));
                continue;
            }
        };
        line(format_args!("<class size=\"{size}\" blocks=\"{blocks}\" live=\"{live}\" idle=\"{idle}\"/>\n"));
    }
    line(format_args!("<total type=\"live\" size=\"{}\"/>\n", usage.live));
    line(format_args!("<system type=\"current\" size=\"{}\"/>\n</malloc>\n", usage.committed));
}
