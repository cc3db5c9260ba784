//! Collections, and what they leave. Each module uses only those below it.
//!
//! | Module | Job |
//! |---|---|
//! | [`collection`] | One collection, and what the client hears of it |
//! | [`incremental`] | Collections in slices |
//! | [`disclaim`], [`dump`] | Procedures that hear of dead blocks; printing |
//! | [`marks`], [`free`] | Mark bits; freeing one block |

pub mod collection;
pub mod disclaim;
pub mod dump;
pub mod free;
pub mod incremental;
pub mod marks;
