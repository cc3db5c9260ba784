//! Looking at a heap for a programmer: [`findings`] is `gc_heap_audit`, and [`describe`] is `gc_describe`.
//!
//! An audit takes any heap and names single blocks. It marks as a leak check does, and meanwhile [`counts`] references.
//! [`directness`] then sorts the unmarked blocks into direct and indirect leaks.

mod counts;
pub mod describe;
mod directness;
pub mod findings;
