//! Marking on several threads.
//!
//! The thread that asks for a trace *leads* it. Once the trace has proved long, the leader wakes *helpers* from the
//! [`pool`]. They [`share`] work in [`packets`], until [`termination`] finds that none is left.
use core::sync::atomic;

pub(super) mod packets;
pub mod pool;
pub(super) mod share;
pub(super) mod termination;
