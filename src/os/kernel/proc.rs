//! What `/proc` says of this process's mappings.

use core::mem::ManuallyDrop;
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, Ordering};

use hunkgc_report_format::held::IO_URING;

use super::file::{self, File};
use super::process::ThreadId;
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;

/// The blank-separated fields of a line.
pub fn fields(line: &[u8]) -> impl Iterator<Item = &str> {
    line.split(u8::is_ascii_whitespace)
        .filter(|field| !field.is_empty())
        .map(|field| str::from_utf8(field).unwrap_or("?"))
}

/// One of the process's mappings.
pub struct Mapping {
    pub span: Span,
    pub is_readable: bool,
    pub is_private_data: bool,
    pub is_anonymous: bool,
    /// It holds queues that the process shares with io_uring.
    pub is_ring: bool,
}

fn parse_mapping(line: &[u8]) -> Option<Mapping> {
    let mut fields = fields(line);
    let (start, end) = fields.next()?.split_once('-')?;
    let address = |digits| usize::from_str_radix(digits, 16).ok().map(Address::new);
    let span = Span::new(address(start)?, address(end)?);
    let access = fields.next()?;
    let is_private_data = access.starts_with("rw") && access.ends_with('p');
    let (is_anonymous, is_ring) = (fields.nth(2)? == "0", fields.next() == Some(IO_URING));
    Some(Mapping { span, is_readable: access.starts_with('r'), is_private_data, is_anonymous, is_ring })
}

/// The list of mappings as a file that is kept open, with its identity, since the program may close it and reuse its number.
struct KeptList {
    descriptor: AtomicI32,
    identity: [AtomicU64; 2],
    /// Whose list it is. Not every `fork` runs the library's handlers.
    process: AtomicU32,
}

static KEPT: KeptList =
    KeptList { descriptor: AtomicI32::new(-1), identity: [const { AtomicU64::new(0) }; _], process: AtomicU32::new(0) };

impl KeptList {
    fn file(&self) -> Option<ManuallyDrop<File>> {
        let (descriptor, [device, inode]) =
            (self.descriptor.load(Ordering::Acquire), self.identity.each_ref().map(Relaxed::get));
        (descriptor >= 0 && file::identity(descriptor) == Some((device, inode)))
            .then(|| ManuallyDrop::new(File(descriptor)))
    }
}

/// Keeps the list of mappings open, with a number that `place` picks, for a time when it can no longer be opened. Unlike
/// a folder, it is no way out of a jail.
pub fn keep_mappings(place: impl FnOnce(i32) -> Option<File>) {
    if KEPT.file().is_none()
        && let Some(kept) = File::open(c"/proc/self/maps").ok().and_then(|list| place(list.descriptor()))
        && let Some((device, inode)) = file::identity(kept.descriptor())
    {
        KEPT.identity.iter().zip([device, inode]).for_each(|(field, value)| field.set(value));
        KEPT.process.set(ThreadId::first().0);
        KEPT.descriptor.store(kept.into_descriptor(), Ordering::Release);
    }
}

/// Closes the list that was kept. In the child of a `fork` it is the parent's.
pub fn drop_mappings() {
    if let Some(kept) = KEPT.file() {
        KEPT.descriptor.store(-1, Ordering::Release);
        drop(ManuallyDrop::into_inner(kept));
    }
}

/// Calls `each` with every mapping, in address order.
pub fn for_each_mapping(mut each: impl FnMut(Mapping)) -> Result<(), Errno> {
    read_mappings(&mut [0; 256], |line| parse_mapping(line).into_iter().for_each(&mut each))
}

/// Calls `found` with the path of the file that is mapped at `address`, if there is one. A line has to fit in `room`.
pub fn find_mapped_file(address: Address, room: &mut [u8], mut found: impl FnMut(&[u8])) -> Result<(), Errno> {
    read_mappings(room, |line| {
        if parse_mapping(line).is_some_and(|mapping| mapping.span.contains(address)) {
            line.iter().position(|&byte| byte == b'/').inspect(|&start| found(&line[start..]));
        }
    })
}

fn read_mappings(room: &mut [u8], line: impl FnMut(&[u8])) -> Result<(), Errno> {
    // The process's own file is empty if it is opened after the first thread has ended.
    match File::open(c"/proc/thread-self/maps") {
        Ok(list) => list.for_each_line_in(room, line),
        Err(error) => {
            KEPT.file().filter(|_| KEPT.process.get() == ThreadId::first().0).ok_or(error)?.for_each_line_in(room, line)
        }
    }
}
