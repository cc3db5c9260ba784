//! Runs the library's entry in a snapshot, and stands between that and the kernel.
//!
//! The code is the checked process's, which may have fewer rights than the command, so it is not trusted: the only
//! system calls that reach the kernel are those that cannot affect anything outside the snapshot.

use super::arch::Registers;
use super::image::Withheld;
use super::maps::{Span, page_size};
use super::memory::length;
use super::ptrace::{self, Stop, SystemCall, Tid};
use super::tracee::Tracee;
use crate::signals;
use anyhow::{Context, Result, bail};
use hunkgc_report_format::live;
use std::os::unix::fs::FileExt;

/// The snapshot's descriptors for the two files that it may read.
const MAPS: u64 = 1000;
const PAGEMAP: u64 = 1001;
/// The most that one `read` or `write` moves.
const LARGEST_TRANSFER: u64 = 16 << 20;
/// Advice from this number on takes physical pages out of service.
const HARMFUL_ADVICE: u64 = libc::MADV_HWPOISON as u64;
const POPULATE_READ: u64 = libc::MADV_POPULATE_READ as u64;

/// What the snapshot is told when it asks about itself: how the process was when it stopped.
pub struct Identity {
    pub pid: u32,
    pub tid: Tid,
    pub maps: Vec<u8>,
    pub program: Vec<u8>,
    pub directory: Vec<u8>,
}

pub struct Supervisor<'a, 'b> {
    snapshot: &'a Tracee,
    withheld: &'a mut Withheld<'b>,
    identity: &'a Identity,
    findings: Vec<u8>,
    reason: Vec<u8>,
}

/// What becomes of a system call.
enum Ruling {
    /// The kernel makes it, and may read these addresses.
    Pass(Span),
    /// The command makes it.
    Answer,
    Exit,
}

/// gVisor, which has no pagemap, lacks `MADV_POPULATE_READ` too. The library would then ask about every page on its own.
fn rule((number, arguments): SystemCall, has_pagemap: bool) -> Ruling {
    let span = |start: u64, size| start..start.saturating_add(size);
    match (number, arguments) {
        (libc::SYS_madvise, [_, _, POPULATE_READ, ..]) if !has_pagemap => Ruling::Answer,
        (libc::SYS_mmap, [_, _, _, flags, ..]) if flags as i32 & libc::MAP_ANONYMOUS != 0 => Ruling::Pass(0..0),
        (libc::SYS_madvise, [start, size, advice, ..]) if advice < HARMFUL_ADVICE => Ruling::Pass(span(start, size)),
        (libc::SYS_mprotect | libc::SYS_mremap, [start, size, ..]) => Ruling::Pass(span(start, size)),
        (libc::SYS_rt_sigprocmask, [_, mask, _, size, ..]) => Ruling::Pass(span(mask, size)),
        (libc::SYS_munmap | libc::SYS_mincore | libc::SYS_sigaltstack | libc::SYS_clock_gettime, _) => {
            Ruling::Pass(0..0)
        }
        (libc::SYS_msync, [_, _, flags, ..]) if flags == libc::MS_ASYNC as u64 => Ruling::Pass(0..0),
        (libc::SYS_exit_group | libc::SYS_exit, _) => Ruling::Exit,
        _ => Ruling::Answer,
    }
}

impl<'a, 'b> Supervisor<'a, 'b> {
    pub fn new(snapshot: &'a Tracee, withheld: &'a mut Withheld<'b>, identity: &'a Identity) -> Self {
        Self { snapshot, withheld, identity, findings: Vec::new(), reason: Vec::new() }
    }

    /// Runs the snapshot to its end, and gives the encoded findings.
    pub fn run(mut self) -> Result<Vec<u8>> {
        let (snapshot, pid) = (self.snapshot, self.snapshot.pid);
        loop {
            if let Stop::Signal(signal) = snapshot.step()? {
                let address = ptrace::fault_address(pid)?.unwrap_or(0);
                if signal != libc::SIGSEGV || !self.withheld.supply(snapshot, address..address.saturating_add(1))? {
                    bail!("the snapshot got {} at address {address:#x}", signals::describe(signal));
                }
                continue;
            }
            let registers = Registers::of(pid)?;
            let call = registers.system_call(snapshot.memory()).context("the snapshot made a 32-bit system call")?;
            match rule(call, snapshot.memory().pagemap.is_some()) {
                Ruling::Pass(span) if !self.withheld.covers_any_of(&span) => drop(snapshot.step()?),
                Ruling::Pass(span) => {
                    self.skip(registers)?;
                    self.withheld.supply(snapshot, span)?;
                    registers.calling(registers.call_site(), call).give_to(pid)?;
                }
                Ruling::Answer => {
                    self.skip(registers)?;
                    registers.with_result(self.answer(call)?).give_to(pid)?;
                }
                Ruling::Exit if self.reason.is_empty() => return Ok(self.findings),
                Ruling::Exit => bail!("{}", String::from_utf8_lossy(&self.reason)),
            }
        }
    }

    /// Takes the snapshot from the entry to a system call to the exit, without making it.
    fn skip(&self, registers: Registers) -> Result<()> {
        registers.skipping_call().give_to(self.snapshot.pid)?;
        self.snapshot.step().map(drop)
    }

    fn answer(&mut self, (number, arguments): SystemCall) -> Result<i64> {
        let (identity, failure) = (self.identity, |error: i32| -i64::from(error));
        Ok(match (number, arguments) {
            (libc::SYS_getpid, _) => identity.pid.into(),
            (libc::SYS_gettid, _) => identity.tid.into(),
            (libc::SYS_getcwd, [buffer, size, ..]) if size > identity.directory.len() as u64 => {
                self.put(buffer, size, &[&identity.directory[..], b"\0"].concat())?
            }
            (libc::SYS_readlinkat, [_, path, buffer, size, ..]) => match self.own_file(path)?.as_deref() {
                Some(b"exe") => self.put(buffer, size, &identity.program)?,
                _ => failure(libc::ENOENT),
            },
            (libc::SYS_openat, [_, path, ..]) => match self.own_file(path)?.as_deref() {
                Some(b"maps") => MAPS as i64,
                Some(b"pagemap") if self.snapshot.memory().pagemap.is_some() => PAGEMAP as i64,
                _ => failure(libc::ENOENT),
            },
            (libc::SYS_pread64, [MAPS, buffer, size, offset, ..]) => {
                self.put(buffer, size, identity.maps.get(offset as usize..).unwrap_or_default())?
            }
            (libc::SYS_pread64, [PAGEMAP, buffer, size, offset, ..]) => {
                let mut entries = vec![0; size.min(LARGEST_TRANSFER) as usize];
                let pagemap = self.snapshot.memory().pagemap.as_ref().context("the snapshot has no pagemap")?;
                let count = pagemap.read_at(&mut entries, offset)?;
                self.put(buffer, size, &entries[..count])?
            }
            (libc::SYS_madvise, [start, size, POPULATE_READ, ..]) => {
                if self.is_readable(start..start.saturating_add(size))? { 0 } else { failure(libc::ENOMEM) }
            }
            (libc::SYS_close, _) => 0,
            (libc::SYS_write, [descriptor, buffer, size, ..]) => {
                let bytes = self.get(buffer, size.min(LARGEST_TRANSFER))?;
                match descriptor as i32 {
                    live::FINDINGS => self.findings.extend(&bytes),
                    live::REASON => self.reason.extend(&bytes),
                    _ => {}
                }
                bytes.len() as i64
            }
            (libc::SYS_futex, [_, operation, _, limit, ..]) => match operation as i32 & libc::FUTEX_CMD_MASK {
                libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if limit == 0 => {
                    bail!("a root or trace callback waits for a lock that a thread of the process holds")
                }
                libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => failure(libc::ETIMEDOUT),
                _ => 0,
            },
            _ => failure(libc::ENOSYS),
        })
    }

    /// The protections tell, since a copy has only anonymous memory.
    fn is_readable(&mut self, span: Span) -> Result<bool> {
        self.withheld.supply(self.snapshot, span.clone())?;
        let readable = self.snapshot.mappings()?.into_iter().filter(|mapping| mapping.allows(libc::PROT_READ));
        Ok(readable.filter_map(|it| it.within(&span)).map(|part| length(&part.span)).sum::<usize>() == length(&span))
    }

    fn get(&mut self, address: u64, size: u64) -> Result<Vec<u8>> {
        self.withheld.supply(self.snapshot, address..address.saturating_add(size))?;
        Ok(self.snapshot.memory().read(address, size as usize)?)
    }

    /// Writes as many of the `bytes` as there is room for, and gives their number.
    fn put(&mut self, address: u64, room: u64, bytes: &[u8]) -> Result<i64> {
        let bytes = &bytes[..bytes.len().min(room as usize)];
        self.withheld.supply(self.snapshot, address..address.saturating_add(bytes.len() as u64))?;
        self.snapshot.write(address, bytes)?;
        Ok(bytes.len() as i64)
    }

    /// The name in the process's own folder of `/proc`, if the path at `address` leads there.
    fn own_file(&mut self, address: u64) -> Result<Option<Vec<u8>>> {
        const LONGEST: u64 = 64;
        let mut path = self.get(address, LONGEST.min(page_size() - address % page_size()))?;
        if !path.contains(&0) {
            path = self.get(address, LONGEST)?;
        }
        path.truncate(path.iter().position(|&byte| byte == 0).unwrap_or(0));
        let folders = [&b"/proc/thread-self/"[..], b"/proc/self/"];
        Ok(folders.into_iter().find_map(|folder| path.strip_prefix(folder)).map(Vec::from))
    }
}
