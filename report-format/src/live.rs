//! How the command asks a running process.
//!
//! The process runs none of the library's code for it. An ELF note ([`note!`](crate::note)) leads to the
//! library's [`Beacon`], which tells the command all that it needs to work from outside. The command stops every thread
//! with ptrace, and lets those that are inside the allocator run on until none is. Every lock of the library's is then
//! free.
//!
//! **To change what is recorded,** it writes to [`Beacon::wish`], clears [`Beacon::is_idle`], and points each
//! thread's fast caches at [`Beacon::blank_cache`]. The next allocation takes the slow path, and finds the wish.
//!
//! **To check,** it makes a *snapshot*: a process with one thread, which has the same memory at the same addresses. It
//! starts that at the [`Entry`], on a stack of [`STACK_SIZE`] bytes and with the first [`Thread`]'s thread pointer. The
//! C library's locks may be held for good there, the loader's included. The entry writes
//! [`Findings::encode`](crate::Findings::encode) to the descriptor [`FINDINGS`] and exits with 0, or else writes why it
//! cannot to the descriptor [`REASON`] and exits with 1.
//!
//! The command sees every system call of the snapshot, and lets through only those that manage its memory. It answers
//! for the process those that ask for its number, directory and program. Of all files, only `maps` and `pagemap` in
//! `/proc/thread-self` can be read, and `maps` lists what the process had when it stopped. Other calls fail.

use crate::StackMode;

/// The version of this protocol.
pub const VERSION: u32 = 2;

pub type Entry = unsafe extern "C" fn(request: *const Request) -> !;

pub const STACK_SIZE: u64 = 1 << 20;

/// Descriptors that no process can have.
pub const FINDINGS: i32 = i32::MAX;
pub const REASON: i32 = i32::MAX - 1;

/// Where the library keeps things. Each `Word` has 64 bits, and is atomic in the library.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Beacon<Word> {
    /// The address of the [`Entry`]. It is set last, and is 0 until the library has started.
    pub entry: Word,
    /// 1 if the program's calls of `malloc` come straight to the library.
    pub owns_malloc: Word,
    /// From a thread pointer to the addresses of the two caches that the thread's fast paths use.
    pub fast_cache_offset: Word,
    /// From a thread pointer to the address of the thread's cache, which is 0 if it has none.
    pub cache_offset: Word,
    /// From a thread pointer to 32 bits that are not 0 while the thread is inside the allocator.
    pub busy_offset: Word,
    /// The address of the cache in which every fast path fails.
    pub blank_cache: Word,
    /// The address of a byte that is 1 while the slow paths skip recording.
    pub is_idle: Word,
    /// The address of a word with a wish that the library has yet to grant, or 0. It has [`STACKS_WISH`] and [`PROFILE_WISH`].
    pub wish: Word,
    /// The address of [`WISHED_PROFILE_SIZE`] bytes, for the value of the option `profile` and a NUL.
    pub wished_profile: Word,
    /// The address of 32 bits that are not 0 while any thread is inside `gc_inhibit`.
    pub inhibitions: Word,
}

/// The bits of a wish that may ask for a mode, and the one that asks to set the option `profile`.
pub const STACKS_WISH: u64 = 0xff;
pub const PROFILE_WISH: u64 = 0x100;
pub const WISHED_PROFILE_SIZE: usize = 4096;

/// The bits that ask for `mode`.
pub fn wish_for(mode: StackMode) -> u64 {
    mode as u64 + 1
}

pub fn wished_mode(wish: u64) -> Option<StackMode> {
    [StackMode::Off, StackMode::Sample, StackMode::All].into_iter().find(|&mode| wish_for(mode) == wish & STACKS_WISH)
}

/// [`Request::kind`]: leaks, and the live heap by origin.
pub const LEAKS: u32 = 1;
/// [`Request::kind`]: the live heap with a [`Holder`](crate::Holder) in each group, and all leaks as one group.
pub const GROWTH: u32 = 2;

/// In one object's data, this many words outside [`Request::variables`] are roots of their own, and the rest are taken
/// together. It trades the size of the findings against the precision of a name in a stripped program.
pub const SEPARATE_WORDS: u64 = 12 << 10;

/// What the snapshot is to do. It lies in a mapping that `maps` does not list, with the stack and all that it points to.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub kind: u32,
    /// 1 to include the start of a block from each leak.
    pub shows_contents: u32,
    /// The address of `thread_count` [`Thread`]s: all those that have the library's thread-local storage.
    pub threads: u64,
    pub thread_count: u64,
    /// The address of `kernel_word_count` words that the kernel holds for the process, and that are roots.
    pub kernel_words: u64,
    pub kernel_word_count: u64,
    /// The address of `variable_count` pairs of words, in order: the start and the end of each static variable whose words
    /// count as one [`Root`](crate::Root).
    pub variables: u64,
    pub variable_count: u64,
}

/// A thread as it was when it stopped.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Thread {
    /// As the command sees it, which in a container is not what `gettid` gives.
    pub tid: u64,
    /// Without allowance for the red zone.
    pub stack_pointer: u64,
    pub thread_pointer: u64,
    /// The address of its general and vector registers: `register_words` words to scan as roots.
    pub registers: u64,
    pub register_words: u64,
}

/// The name of the library's notes. Each has two 32-bit words: a version, and the distance from the second word to what
/// it announces.
pub const NOTE_NAME: &[u8] = b"hunkgc\0";
/// That of the note with [`VERSION`] and the [`Beacon`].
pub const NOTE_TYPE: u32 = 1;

/// Announces a static. Use it in the static's own module, so that a link that keeps the one keeps the other.
#[macro_export]
macro_rules! note {
    ($note_type:path, $version:path, $target:path) => {
        core::arch::global_asm!(
            ".pushsection .note.hunkgc, \"aR\", %note",
            ".balign 4",
            ".long 7, 8, {note_type}",
            ".asciz \"hunkgc\"",
            ".balign 4",
            ".long {version}",
            ".hidden {target}",
            ".long {target} - .",
            ".popsection",
            note_type = const $note_type,
            version = const $version,
            target = sym $target,
        );
    };
}
