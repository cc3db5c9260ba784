//! A processor on which live checks are refused before any thread is stopped. No thread's state can exist.

use super::ptrace::Tid;
use hunkgc_report_format::live::Thread;
use std::io::{ErrorKind, Result};

pub const LARGEST_STATE: usize = 0;

pub enum State {}

impl State {
    pub fn of(_: Tid) -> Result<Self> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn restore(&self, _: Tid) -> Result<()> {
        match *self {}
    }

    pub fn words(&self) -> Vec<u8> {
        match *self {}
    }

    pub fn describe(&self, _: Tid, _: u64) -> Thread {
        match *self {}
    }

    pub fn start_call(&self, _: Tid, _: u64, _: [u64; 2], _: Option<u64>) -> Result<()> {
        match *self {}
    }
}

pub fn finished_call(_: Tid) -> Result<Option<i64>> {
    Err(ErrorKind::Unsupported.into())
}

pub fn restart_broken_wait(_: Tid) -> Result<()> {
    Err(ErrorKind::Unsupported.into())
}
