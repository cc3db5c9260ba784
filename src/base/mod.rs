//! The vocabulary of all other layers. Nothing here makes a system call or knows of a heap.
//!
//! [`address`] and [`extent`] say where things are, and [`assertions`] explains the three tiers of checks.

pub mod address;
pub mod assertions;
pub mod bits;
pub mod errno;
pub mod extent;
pub mod fallible;
pub mod relaxed;
pub mod sparse;
pub mod table;
pub mod text;

/// The size of a pointer.
pub const WORD: usize = size_of::<usize>();
