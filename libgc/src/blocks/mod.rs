//! Blocks, as the client makes them. Each module uses only those below it.
//!
//! | Module | Job |
//! |---|---|
//! | [`gcj`], [`finalized`] | Blocks with a class; blocks with their finalizer |
//! | [`debug`] | Blocks with guards around them |
//! | [`typed`], [`strings`] | Blocks with a layout; copies of strings |
//! | [`resize`] | `GC_free` and `GC_realloc` |
//! | [`allocate`] | New blocks, and running out of memory |

pub mod allocate;
pub mod debug;
pub mod finalized;
pub mod gcj;
pub mod resize;
pub mod strings;
pub mod typed;
