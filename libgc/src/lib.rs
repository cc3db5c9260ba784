//! `libgc.so.1`: the ABI of Boehm's collector 8.2, on hunkgc's heap and marker.
//!
//! Boehm's headers document the exported names, and `docs/boehm.md` says where this differs. Each module exports the
//! names of its subject, and each folder uses only those below it:
//!
//! | Folder | Job |
//! |---|---|
//! | [`blocks`] | Blocks, as the client makes them |
//! | [`collect`] | Collections, and what they leave |
//! | [`process`] | The start, the threads and the roots |
//! | [`attached`] | The tables that a collection consults |
//! | [`base`] | Settings, kinds and counts |
//!
//! All that it uses of the core comes through `hunkgc::embed`.
//!
//! Nothing that runs with the world stopped uses a `thread_local!`: reaching one may call `malloc`.
#![allow(non_snake_case, non_upper_case_globals)]

mod attached;
mod base;
mod blocks;
mod collect;
mod process;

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
