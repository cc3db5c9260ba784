//! How the command asks a running process.
//!
//! The library has one [`Entry`] function, announced by an ELF note ([`entry_note!`](crate::entry_note)), so it
//! exports no name for it and does nothing until it is asked. The command stops *every* thread with ptrace, which
//! unlike a signal makes no system call fail, and then has one of them make these calls:
//!
//! | Call | Argument | The library | Result |
//! |---|---|---|---|
//! | [`OPEN`] | a size | maps that much as the *area*, which is its own memory and no root | its address |
//! | [`ASK`] | a [`Request`] in the area | see below | a descriptor, 0, or [`BUSY`] |
//! | [`CLOSE`] | 0 | closes that descriptor, if any, and unmaps the area | 0 |
//!
//! A failure is `-errno`; [`NOT_SERVING`] answers `OPEN` when another allocator serves `malloc`. The entry does not
//! return. It ends with `syscall(SYS_getpid, DONE, result)`, at which the command puts back all registers.
//!
//! The entry may have interrupted anything, while all other threads stand still. So it takes no lock that it would
//! wait for, never calls `malloc` or the loader, leaves `errno` as it was, and makes no timed wait (the kernel keeps
//! one restart record a thread, and the interrupted call may need it). Signals are blocked. `OPEN` and `CLOSE` run on
//! the thread's own stack, below the red zone, and must use little of it. `ASK` runs on [`STACK_SIZE`] bytes of the
//! area.
//!
//! **`ASK`** first sets [`Thread::busy`] for each thread that is inside the allocator, its own included, judging by
//! the program counter or by a flag found through the thread pointer. If there is one, or the library is otherwise in
//! no state to be copied (it is starting, collecting or forking), the result is `BUSY`. The command then lets only the
//! busy threads run for a moment, and asks again; if that does not help, or none was named, it lets all run.
//!
//! For [`SET_STACKS`] it changes the mode and gives 0. For [`LEAKS`] and [`GROWTH`] it makes a close-on-exec pipe,
//! forks a snapshot with raw `clone` (no fork handlers), closes the write end, and gives the read end. The command
//! opens that through `/proc`, calls `CLOSE`, and lets the process go.
//!
//! The snapshot must be no child that the program can see: fork it from an intermediate child that has no exit signal,
//! and reap that with `__WCLONE`. (If the process is the first of its pid namespace or a subreaper, the orphan comes
//! back to it; there, fork the snapshot directly with no exit signal, and reap it at the next `OPEN`.)
//!
//! The snapshot first closes every descriptor but the write end, so that it keeps no connection open. It has one
//! thread, and the locks of glibc may be held for good, so it must use none of them, the loader's included.
//! It takes the threads' roots from the [`Request`], writes [`Findings::encode`](crate::Findings::encode) and
//! calls `_exit`. If the command has gone, the write fails with `EPIPE`.

use crate::StackMode;

pub type Entry = unsafe extern "C" fn(call: u64, argument: u64) -> !;

pub const OPEN: u64 = 1;
pub const ASK: u64 = 2;
pub const CLOSE: u64 = 3;

/// The first argument of the `getpid` system call that ends a call.
pub const DONE: u64 = u64::from_be_bytes(*b"hunkdone");

/// Results beyond the range of `-errno`.
pub const BUSY: i64 = -5000;
pub const NOT_SERVING: i64 = -5001;

/// The stack that `ASK`, and so the snapshot, runs on.
pub const STACK_SIZE: u64 = 1 << 20;

/// [`Request::kind`]: leaks, and the live heap by origin.
pub const LEAKS: u32 = 1;
/// [`Request::kind`]: the same, with a [`Holder`](crate::Holder) in each live group.
pub const GROWTH: u32 = 2;
/// [`Request::kind`]: record stacks from now on as [`Request::stack_mode`] says.
pub const SET_STACKS: u32 = 3;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub kind: u32,
    /// For `LEAKS`, 1 to include contents. For `SET_STACKS`, a [`StackMode`] as a number.
    pub argument: u32,
    /// The address of `thread_count` [`Thread`]s in the area: all the threads that can run the program's code.
    pub threads: u64,
    pub thread_count: u64,
}

impl Request {
    pub fn stack_mode(&self) -> Option<StackMode> {
        [StackMode::Off, StackMode::Sample, StackMode::All].get(self.argument as usize).copied()
    }
}

/// A thread as it was when it stopped. For the thread that runs the entry, this is its state before the call.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Thread {
    /// As the command sees it, which in a container is not what `gettid` gives. Use it only to name roots.
    pub tid: u32,
    /// 0 on entry; the library sets it to 1.
    pub busy: u32,
    pub program_counter: u64,
    /// Without allowance for the red zone.
    pub stack_pointer: u64,
    pub thread_pointer: u64,
    /// The address, in the area, of its general and vector registers: `register_words` words to scan as roots.
    pub registers: u64,
    pub register_words: u64,
}

/// The note's name. Its contents are two 32-bit words: [`VERSION`](crate::VERSION), and the distance from the second
/// word to the entry.
pub const NOTE_NAME: &[u8] = b"hunkgc\0";
pub const NOTE_TYPE: u32 = 1;

/// Announces an [`Entry`]. Use it once, in the module of `malloc`, so that a static link keeps it too.
#[macro_export]
macro_rules! entry_note {
    ($entry:path) => {
        const _: $crate::live::Entry = $entry;
        core::arch::global_asm!(
            ".pushsection .note.hunkgc, \"aR\", %note",
            ".balign 4",
            ".long 7, 8, {note_type}",
            ".asciz \"hunkgc\"",
            ".balign 4",
            ".long {version}",
            ".hidden {entry}",
            ".long {entry} - .",
            ".popsection",
            note_type = const $crate::live::NOTE_TYPE,
            version = const $crate::VERSION,
            entry = sym $entry,
        );
    };
}
