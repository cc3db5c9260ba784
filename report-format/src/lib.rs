//! What `libhunkgc.so` and the `hunkgc` command say to each other.
//!
//! The library finds leaks and knows only addresses. The command turns addresses into names, applies suppressions and
//! writes reports, so programs that never report carry none of that.
//!
//! | Module | Defines |
//! |---|---|
//! | [`stream`] | [`Findings`]: the result of one check, and how blocks are grouped in it |
//! | [`sites`] | The sets that make "what a suppressed block reaches is suppressed" exact |
//! | [`delivery`] | How findings reach the command at exit or from `gc_check_leaks`, and the answer |
//! | [`notice`] | How `hunkgc run` learns of the processes that send no findings |
//! | [`held`] | How both read the words that the kernel holds for a process |
//! | [`paths`] | How both expand `%p` in a path |
//! | [`live`] | How the command asks a running process |
//! | [`outline`] | How it reads the heaps of one without stopping it |
//! | [`profile`] | The file of a heap profile, which has a version of its own |
//!
//! What the library calls here gives nothing when memory is short, and never aborts.
//!
//! Both sides are built from one source tree, so every other encoding is private and any change to it raises [`VERSION`].

pub mod delivery;
pub mod held;
pub mod live;
pub mod notice;
pub mod outline;
pub mod paths;
pub mod profile;
pub mod sites;
pub mod stream;
mod validate;
mod wire;

pub use sites::{Site, SiteSet, SiteSetId, SiteSets};
pub use stream::*;
pub use wire::{DecodeError, HEADER_SIZE, body_size};

/// The version of everything in this crate but [`live`], [`outline`] and [`profile`], which have their own. Each side
/// refuses any other.
pub const VERSION: u32 = 2;
