//! Audits and leak checks: finding what is wrong with a program's references, without changing anything.
//!
//! A leak report takes three steps: [`origins`] records where blocks come from, [`check`] finds and groups the leaks,
//! and [`report`] hands them to the `hunkgc` command. [`snapshot`] does the last two for that command, from outside.
//!
//! [`findings`] is `gc_heap_audit`, which takes any heap and names single blocks. It gets its reference counts from
//! [`counts`] and its kinds of leak from [`directness`]. Both searches mark through a [`survey`] of the [`roots`].

mod area;
pub mod check;
mod counts;
pub mod describe;
mod directness;
pub mod findings;
pub mod inherited;
pub mod origins;
pub mod report;
pub mod roots;
pub mod snapshot;
pub mod survey;
