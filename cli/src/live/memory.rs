//! Another process's memory, read and written from outside.

use super::maps::{Span, page_size};
use super::ptrace::{self, Plain, Tid};
use std::fs::File;
use std::io::{Error, ErrorKind, Result};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

pub struct Memory {
    tid: Tid,
    /// It stays with the address space: after an `exec` or an exit it is empty.
    file: File,
    /// gVisor has none.
    pub pagemap: Option<File>,
}

/// Pages that are alike in whether they are known to be resident.
#[derive(Clone, Debug, PartialEq)]
pub struct Pages {
    pub span: Span,
    pub are_resident: bool,
}

/// The most spans in one [`Memory::gather`] or [`Memory::scatter`].
pub const MOST_SPANS: usize = libc::UIO_MAXIOV as usize;

impl Memory {
    pub fn of(tid: Tid) -> Result<Self> {
        Self::open(tid, true)
    }

    pub fn to_read(tid: Tid) -> Result<Self> {
        Self::open(tid, false)
    }

    fn open(tid: Tid, is_writable: bool) -> Result<Self> {
        let file = File::options().read(true).write(is_writable).open(format!("/proc/{tid}/mem"))?;
        Ok(Self { tid, file, pagemap: File::open(format!("/proc/{tid}/pagemap")).ok() })
    }

    pub fn read(&self, address: u64, size: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.file.read_exact_at(&mut bytes, address).map(|()| bytes)
    }

    pub fn value<T: Plain>(&self, address: u64) -> Result<T> {
        ptrace::from_bytes(&self.read(address, size_of::<T>())?).ok_or(ErrorKind::InvalidData.into())
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, address)
    }

    /// Writes a word at a time. The process must be stopped. This works under gVisor too.
    pub fn poke(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let start = address & !7;
        let mut words = self.read(start, (address as usize % 8 + bytes.len()).next_multiple_of(8))?;
        words[address as usize % 8..][..bytes.len()].copy_from_slice(bytes);
        let mut placed = (start..).step_by(8).zip(words.as_chunks().0);
        placed.try_for_each(|(at, word)| ptrace::poke(self.tid, at, u64::from_ne_bytes(*word)))
    }

    /// Fills `buffer` with `pages`, one after another. Returns those that cannot be read, such as guard pages.
    ///
    /// Only resident pages take the fast way, because that would wait for a stopped thread to serve a userfaultfd.
    pub fn gather(&self, pages: &[Pages], buffer: &mut [u8]) -> Result<Vec<Span>> {
        let (mut unreadable, mut rest) = (Vec::<Span>::new(), buffer);
        for alike in pages.chunk_by(|a, b| a.are_resident == b.are_resident) {
            let size = alike.iter().map(|pages| length(&pages.span)).sum();
            let mut part = rest.split_off_mut(..size).expect("room for all pages");
            // SAFETY: the kernel writes only to `part`.
            if alike[0].are_resident && unsafe { self.transfer(libc::process_vm_readv, alike, part.as_mut_ptr(), size) }
            {
                continue;
            }
            for Pages { span, .. } in alike {
                let (bytes, mut at) = (part.split_off_mut(..length(span)).expect("room for all pages"), span.start);
                while at < span.end {
                    at += match self.file.read_at(&mut bytes[(at - span.start) as usize..], at) {
                        Ok(0) => return Err(Error::from_raw_os_error(libc::ESRCH)),
                        Ok(count) => count as u64,
                        Err(error) if matches!(error.raw_os_error(), Some(libc::EIO | libc::EFAULT)) => {
                            let end = (at + 1).next_multiple_of(page_size()).min(span.end);
                            extend(&mut unreadable, at..end);
                            end - at
                        }
                        Err(error) => return Err(error),
                    }
                }
            }
        }
        Ok(unreadable)
    }

    /// Writes what [`Memory::gather`] has read.
    pub fn scatter(&self, pages: &[Pages], buffer: &[u8]) -> Result<()> {
        let mut rest = &buffer[..pages.iter().map(|pages| length(&pages.span)).sum()];
        // SAFETY: the kernel only reads the buffer.
        if unsafe { self.transfer(libc::process_vm_writev, pages, rest.as_ptr().cast_mut(), rest.len()) } {
            return Ok(());
        }
        let mut next = |size| rest.split_off(..size).expect("bytes for all pages");
        pages.iter().try_for_each(|Pages { span, .. }| self.write(span.start, next(length(span))))
    }

    /// Whether `call` has moved all of `pages`. A sandbox may lack it, or forbid it.
    ///
    /// # Safety
    ///
    /// The `size` bytes at `buffer` must be valid for what `call` does to them.
    unsafe fn transfer(&self, call: Transfer, pages: &[Pages], buffer: *mut u8, size: usize) -> bool {
        let vector = |Pages { span, .. }: &Pages| libc::iovec { iov_base: span.start as _, iov_len: length(span) };
        let (local, remote) =
            (libc::iovec { iov_base: buffer.cast(), iov_len: size }, Vec::from_iter(pages.iter().map(vector)));
        // SAFETY: passed on to the caller. The remote addresses are not ours.
        unsafe { call(self.tid as i32, &local, 1, remote.as_ptr(), remote.len() as _, 0) == size as isize }
    }

    /// The pages of a private anonymous `span` that may be other than zero: those that are resident or swapped.
    pub fn touched(&self, span: &Span) -> Result<Vec<Pages>> {
        match &self.pagemap {
            Some(pagemap) => scan(pagemap, span).or_else(|_| list(pagemap, span)),
            None => Ok(vec![Pages { span: span.clone(), are_resident: false }]),
        }
    }

    /// Whether [`Memory::touched`] leaves out the pages that were only read, and share the kernel's page of zeros.
    pub fn tells_zero_pages(&self) -> bool {
        self.pagemap.as_ref().is_some_and(|pagemap| scan(pagemap, &(0..page_size())).is_ok())
    }
}

type Transfer = unsafe extern "C" fn(i32, *const libc::iovec, u64, *const libc::iovec, u64, u64) -> isize;

pub fn length(span: &Span) -> usize {
    (span.end - span.start) as usize
}

/// Adds `span` to a list in address order, joining neighbours.
pub fn extend(spans: &mut Vec<Span>, span: Span) {
    match spans.last_mut() {
        Some(last) if last.end == span.start => last.end = span.end,
        _ => spans.push(span),
    }
}

/// Asks by `PAGEMAP_SCAN`, which Linux has had since 6.7. It takes no time over addresses that were never used.
fn scan(pagemap: &File, span: &Span) -> Result<Vec<Pages>> {
    /// `struct pm_scan_arg`.
    #[repr(C)]
    #[derive(Default)]
    struct Scan {
        size: u64,
        flags: u64,
        start: u64,
        end: u64,
        walk_end: u64,
        regions: u64,
        most_regions: u64,
        most_pages: u64,
        inverted: u64,
        all_of: u64,
        any_of: u64,
        returned: u64,
    }
    const PAGEMAP_SCAN: libc::Ioctl = libc::_IOWR::<Scan>(b'f' as u32, 16);
    const PRESENT: u64 = 1 << 3;
    const SWAPPED: u64 = 1 << 4;
    const ZERO_PAGE: u64 = 1 << 5;
    let (mut touched, mut regions, mut start) = (Vec::new(), [[0_u64; 3]; 512], span.start);
    while start < span.end {
        let mut scan = Scan {
            size: size_of::<Scan>() as u64,
            start,
            end: span.end,
            regions: regions.as_mut_ptr() as u64,
            most_regions: regions.len() as u64,
            inverted: ZERO_PAGE,
            all_of: ZERO_PAGE,
            any_of: PRESENT | SWAPPED,
            returned: PRESENT,
            ..Scan::default()
        };
        // SAFETY: the kernel writes to `scan`, and to as many `regions` as that allows.
        let count = unsafe { libc::ioctl(pagemap.as_raw_fd(), PAGEMAP_SCAN, &raw mut scan) };
        let found = &regions[..usize::try_from(count).map_err(|_| Error::last_os_error())?];
        touched.extend(found.iter().map(|&[start, end, kind]| Pages { span: start..end, are_resident: kind != 0 }));
        start = if found.len() < regions.len() { span.end } else { found[found.len() - 1][1] };
    }
    Ok(touched)
}

/// Reads the entry of every page.
fn list(pagemap: &File, span: &Span) -> Result<Vec<Pages>> {
    const PRESENT: u64 = 1 << 63;
    const SWAPPED: u64 = 1 << 62;
    const STEP: usize = 32 << 20;
    let (mut touched, page) = (Vec::<Pages>::new(), page_size());
    for start in span.clone().step_by(STEP) {
        let mut entries = vec![0; length(&(start..span.end)).min(STEP) / page as usize * 8];
        pagemap.read_exact_at(&mut entries, start / page * 8)?;
        for (entry, at) in entries.as_chunks().0.iter().zip((start..).step_by(page as usize)) {
            let entry = u64::from_ne_bytes(*entry);
            let are_resident = entry & PRESENT != 0;
            match touched.last_mut() {
                _ if entry & (PRESENT | SWAPPED) == 0 => {}
                Some(last) if last.span.end == at && last.are_resident == are_resident => last.span.end += page,
                _ => touched.push(Pages { span: at..at + page, are_resident }),
            }
        }
    }
    Ok(touched)
}

#[cfg(test)]
mod tests {
    use super::*;
    use memmap2::{Advice, MmapMut};

    #[test]
    fn old_and_new_kernels_find_the_written_pages() {
        const PAGES: u64 = 20_000;
        let mut map = MmapMut::map_anon((PAGES * page_size()) as usize).unwrap();
        let _ = map.advise(Advice::NoHugePage);
        let (start, written) = (map.as_ptr() as u64, (3..PAGES).step_by(7));
        written.clone().for_each(|page| map[(page * page_size()) as usize] = 1);
        let pages =
            |page| Pages { span: start + page * page_size()..start + (page + 1) * page_size(), are_resident: true };
        let (memory, span) = (Memory::of(std::process::id()).unwrap(), start..start + PAGES * page_size());
        assert_eq!(memory.touched(&span).unwrap(), Vec::from_iter(written.clone().map(pages)));
        assert_eq!(list(memory.pagemap.as_ref().unwrap(), &span).unwrap(), Vec::from_iter(written.map(pages)));
    }

    #[test]
    fn pages_beyond_the_end_of_a_file_are_unreadable_and_later_ones_keep_their_place() {
        let (file, later) = (tempfile::tempfile().unwrap(), vec![9_u8; page_size() as usize]);
        file.write_all_at(&vec![7; page_size() as usize], 0).unwrap();
        // SAFETY: the file is this test's, and only the kernel reads the mapping.
        let map = unsafe { memmap2::MmapOptions::new().len(3 * page_size() as usize).map(&file) }.unwrap();
        let pages = |start: *const u8, count| Pages {
            span: start as u64..start as u64 + count * page_size(),
            are_resident: true,
        };
        let (pages, mut buffer) =
            ([pages(map.as_ptr(), 3), pages(later.as_ptr(), 1)], vec![0; 4 * page_size() as usize]);
        let unreadable = Memory::of(std::process::id()).unwrap().gather(&pages, &mut buffer).unwrap();
        assert_eq!(unreadable, Vec::from_iter(Some(pages[0].span.start + page_size()..pages[0].span.end)));
        assert_eq!(Vec::from_iter(buffer.into_iter().step_by(page_size() as usize)), [7, 0, 0, 9]);
    }
}
