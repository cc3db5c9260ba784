//! A processor on which live checks are refused before any thread is stopped. No thread's registers can exist.

use super::memory::Memory;
use super::ptrace::{SystemCall, Tid};
use std::io::{ErrorKind, Result};

pub const SYSTEM_CALL: &[u8] = &[];
pub const AUDIT_ARCH: u32 = 0;

#[derive(Clone, Copy)]
pub enum Registers {}

impl Registers {
    pub fn of(_: Tid) -> Result<Self> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn give_to(&self, _: Tid) -> Result<()> {
        match *self {}
    }

    pub fn with_vectors(&self, _: Tid) -> Result<Vec<u8>> {
        match *self {}
    }

    pub fn program_counter(&self) -> u64 {
        match *self {}
    }

    pub fn stack_pointer(&self) -> u64 {
        match *self {}
    }

    pub fn thread_pointer(&self) -> u64 {
        match *self {}
    }

    pub fn jumping_to(self, _: u64) -> Self {
        match self {}
    }

    pub fn entering(self, _: u64, _: u64, _: u64, _: u64) -> Self {
        match self {}
    }

    pub fn calling(self, _: u64, _: SystemCall) -> Self {
        match self {}
    }

    pub fn system_call(&self, _: &Memory) -> Option<SystemCall> {
        match *self {}
    }

    pub fn call_site(&self) -> u64 {
        match *self {}
    }

    pub fn skipping_call(self) -> Self {
        match self {}
    }

    pub fn result(&self) -> i64 {
        match *self {}
    }

    pub fn with_result(self, _: i64) -> Self {
        match self {}
    }
}

pub fn restart_broken_wait(_: Tid) -> Result<()> {
    Err(ErrorKind::Unsupported.into())
}
