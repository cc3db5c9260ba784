//! Audits and leak checks: finding what is wrong with a program's references, without changing anything.
//!
//! A leak report takes three steps: [`origins`] records where blocks come from, [`check`] finds and groups the leaks,
//! and [`report`] hands them to the `hunkgc` command. [`snapshot`] does the last two for that command, from outside.

pub mod check;
mod counts;
pub mod describe;
pub mod findings;
pub mod inherited;
pub mod leaks;
pub mod origins;
pub mod report;
pub mod roots;
pub mod snapshot;
pub mod survey;
