//! The command as its users and the library see it, on the real stacks of small programs.

mod formats;
mod pid;
mod profile;
mod run;
mod sarif;
mod scene;
mod suppressions;
mod symbols;
