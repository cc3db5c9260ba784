//! The kernel, glibc and the processor. Nothing here knows of heaps, and nothing here calls `malloc`.

pub mod arch;
pub mod child;
pub mod cpus;
pub mod descriptors;
mod emulator;
pub mod fork;
pub mod glibc;
pub mod images;
pub mod local;
pub mod lock;
pub mod memory;
pub mod objects;
pub mod output;
pub mod own;
mod parking;
pub mod probe;
pub mod proc;
pub mod relaxed;
pub mod sanitizer;
pub mod signal;
pub mod stack;
pub mod sys;
pub mod table;
pub mod unwind;
pub mod world;

/// A range of addresses.
pub type Span = core::ops::Range<usize>;

/// The size of a pointer.
pub const WORD: usize = size_of::<usize>();
