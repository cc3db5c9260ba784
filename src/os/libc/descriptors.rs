//! Threads as the C library knows them. Each has a *descriptor*, its `struct pthread`, which leads to its stack and to its
//! thread-local storage.
//!
//! The types are the same for every C library. Each one's own `descriptors.rs` finds the descriptors, and reads them.

pub use super::internals::descriptors::{KEYS_PER_TABLE, ThreadLayout, for_each_allocated};
use crate::base::address::{Address, Span};

/// A list of threads is followed no further, since one that is half changed may not lead back to its start.
pub(super) const MOST_THREADS: usize = 1 << 22;

/// What has become of a descriptor's thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ThreadList {
    /// It runs, or has ended and has not been joined.
    Used,
    /// It is gone: glibc keeps its stack for reuse, or it was the parent's before a `fork`.
    Cached,
}

pub struct ThreadStack {
    /// All of it. If the C library has mapped it, that includes its guard, its static thread-local storage and its descriptor.
    pub span: Span,
    /// An address above all of its frames.
    pub top: Address,
    /// Only a stack that the C library has mapped has one, and such a stack is private anonymous memory.
    pub has_guard: bool,
}

#[derive(Clone, Copy)]
pub struct Descriptor {
    pub thread_pointer: Address,
    pub(super) layout: ThreadLayout,
}

impl ThreadLayout {
    /// The descriptor of the thread with this thread pointer.
    pub fn descriptor(self, thread_pointer: Address) -> Descriptor {
        Descriptor { thread_pointer, layout: self }
    }
}

impl Descriptor {
    pub fn has_ended(self) -> bool {
        self.id().is_some_and(|id| id <= 0)
    }
}
