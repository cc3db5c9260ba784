//! The platform. Every system call and every internal of the C library lies behind this layer.
//!
//! It knows nothing of heaps or of the library's own threads and locks, and only [`libc`] and [`cpp`] can lead to a call of
//! `malloc`.
//!
//! | Module | Job |
//! |---|---|
//! | [`arch`] | What differs between processors |
//! | [`kernel`] | System calls, `/proc`, and the kernel's signal frames |
//! | [`libc`] | The C library: its public functions, and in `glibc/` or `musl/` its internals |
//! | [`cpp`] | C++'s operators, a program's replacements for them, and its C++ runtime |
//! | [`elf`], `symbol_file` | The symbols of loaded objects, and those that only their files have |
//! | [`unwind`] | Finding a function's callers |
//! | [`output`], [`sanitizer`] | Messages on standard error; AddressSanitizer |

pub mod arch;
pub mod cpp;
pub mod elf;
pub mod kernel;
pub mod libc;
pub mod output;
pub mod sanitizer;
#[cfg(target_env = "gnu")]
pub mod symbol_file;
pub mod unwind;
