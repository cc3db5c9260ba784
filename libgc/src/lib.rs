//! `libgc.so.1`: the ABI of Boehm's collector 8.2, on hunkgc's heap and marker.
//!
//! Boehm's headers document the exported names, and `docs/boehm.md` says where this differs. Each module exports the
//! names of its subject, and uses only those below it:
//!
//! | Module | Job |
//! |---|---|
//! | [`gcj`], [`finalized`] | Blocks with a class; blocks with their finalizer |
//! | [`debug`] | Blocks with guards around them |
//! | [`typed`], [`strings`] | Blocks with a layout; copies of strings |
//! | [`resize`] | `GC_free` and `GC_realloc` |
//! | [`allocate`] | New blocks, and running out of memory |
//! | [`collection`] | One collection, and what the client hears of it |
//! | [`incremental`] | Collections in slices |
//! | [`disclaim`], [`dump`] | Procedures that hear of dead blocks; printing |
//! | [`marks`], [`free`] | Mark bits; freeing one block |
//! | [`pthreads`], [`suspension`] | Starting threads; keeping them from running |
//! | [`roots`] | The roots outside threads |
//! | [`world`], [`threads`] | Stopping threads; those that need no stopping |
//! | [`startup`], [`registry`] | The environment; the registered threads |
//! | [`finalizers`], [`links`], [`toggles`], [`leaks`], [`guards`] | The tables that a collection consults |
//! | [`pointers`] | What an address is |
//! | [`stats`], [`tables`] | Statistics; locking, counting and shrinking tables |
//! | [`budget`], [`time_limit`] | The heap's size, and when to collect; the pause to aim for |
//! | [`kinds`], [`descriptors`] | How blocks are scanned |
//! | [`lock`], [`block_set`] | The allocation lock; a bitmap of blocks |
//! | [`messages`], [`settings`] | Warnings, and the client's variables |
//!
//! All that it uses of the core comes through `hunkgc::embed`.
//!
//! Nothing that runs with the world stopped uses a `thread_local!`: reaching one may call `malloc`.
#![allow(non_snake_case, non_upper_case_globals)]

mod allocate;
mod block_set;
mod budget;
mod collection;
mod debug;
mod descriptors;
mod disclaim;
mod dump;
mod finalized;
mod finalizers;
mod free;
mod gcj;
mod guards;
mod incremental;
mod kinds;
mod leaks;
mod links;
mod lock;
mod marks;
mod messages;
mod pointers;
mod pthreads;
mod registry;
mod resize;
mod roots;
mod settings;
mod startup;
mod stats;
mod strings;
mod suspension;
mod tables;
mod threads;
mod time_limit;
mod toggles;
mod typed;
mod world;

use core::ffi::c_int;

#[global_allocator]
static METADATA: hunkgc::embed::Metadata = hunkgc::embed::Metadata;

/// A `GC_word` of the client's. Its `void *` is an `Address`, which also travels in an integer register.
type Word = usize;

const SUCCESS: c_int = 0;
const DUPLICATE: c_int = 1;
const NO_MEMORY: c_int = 2;
const UNIMPLEMENTED: c_int = 3;
const NOT_FOUND: c_int = 4;

/// Stores a result for a caller that may not want it.
fn give<T>(place: Option<&mut T>, value: T) {
    if let Some(place) = place {
        *place = value;
    }
}
