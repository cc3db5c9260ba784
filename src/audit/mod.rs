//! Audits: finding what is wrong with a program's references, without changing anything.

mod counts;
pub mod describe;
pub mod findings;
pub mod leaks;
pub mod roots;
pub mod survey;
