//! What it takes to run inside `malloc`, where the C library's own services are out of reach.
//!
//! | Module | Job |
//! |---|---|
//! | [`thread`] | The library's thread-local storage, and the mark of a thread that must not be stopped |
//! | [`lock`], [`fork`] | Locks, and taking them all around a `fork` |
//! | [`metadata`] | The allocator for the library's own data |
//! | [`sharing`] | Being a crate of a Rust program, whose allocator the library then shares |
//! | [`options`] | What the user can set |
//! | [`stop`] | Stopping the other threads |
//! | [`own_threads`] | Starting threads of the library's |
//! | [`helper`] | Running another program |

pub mod fork;
pub mod helper;
pub mod lock;
pub mod metadata;
pub mod options;
pub mod own_threads;
pub mod sharing;
pub mod stop;
pub mod thread;
