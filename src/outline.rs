//! Tells `hunkgc stats` where the heaps are and how to read them, as `hunkgc_report_format::outline` describes it.
//!
//! Every build has this, also one that exports nothing. It is constant, so it costs a process nothing.

use hunkgc_report_format::outline::{self, Outline};

use crate::collect::heaps::slots;
use crate::heap::cache::bump::BumpBin;
use crate::heap::page::Page;
use crate::heap::page::directory::Directory;
use crate::heap::process::HEAP;
use crate::runtime::metadata;

#[repr(transparent)]
struct Published(Outline<*const u8>);

// SAFETY: nothing in the process follows its pointers.
unsafe impl Sync for Published {}

#[used]
static OUTLINE: Published = Published(Outline {
    directory: (&raw const HEAP.directory).cast(),
    private_heaps: slots::TABLE_WORD,
    own_mappings: metadata::FIRST_MAPPING_WORD,
    slots: slots::FIELDS,
    mapping: metadata::FIELDS,
    heap: Directory::FIELDS,
    entry: Page::FIELDS,
    bin: BumpBin::FIELDS,
});

hunkgc_report_format::note!(outline::NOTE_TYPE, outline::VERSION, OUTLINE);
