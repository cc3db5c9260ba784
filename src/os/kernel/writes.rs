//! Learning which system pages have been written, with no signal: asynchronous userfaultfd protection, and `PAGEMAP_SCAN`.
//!
//! A page counts as written unless it is protected. The kernel ends the protection at the first write, its own included.
//! So whatever goes wrong with a page, it errs towards written. Linux has had both since 6.7.

use super::call;
use super::file::{self, File};
use super::pagemap::Pagemap;
use super::process::ThreadId;
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;

const UFFDIO_API: usize = 0xc018_aa3f;
const UFFDIO_REGISTER: usize = 0xc020_aa00;
const UFFDIO_UNREGISTER: usize = 0x8010_aa01;
const UFFDIO_WRITEPROTECT: usize = 0xc018_aa06;
const PAGEMAP_SCAN: usize = 0xc060_6610;

/// # Safety
/// The request must take these words, and any address among them must be valid for it.
unsafe fn control<const N: usize>(descriptor: i32, request: usize, words: &mut [usize; N]) -> Result<usize, Errno> {
    // SAFETY: the caller vouches for the words.
    unsafe { call(libc::SYS_ioctl, [descriptor as usize, request, words.as_mut_ptr() as usize]) }
}

/// A userfaultfd. The program may close it, or have another file under its number, at any time between two uses.
pub struct WriteTracker {
    descriptor: i32,
    identity: Option<(u64, u64)>,
    /// In the child of a `fork` the descriptor still acts on the parent's memory.
    process: ThreadId,
}

impl WriteTracker {
    pub fn open() -> Result<WriteTracker, Errno> {
        const USER_MODE_ONLY: i32 = 1;
        const VERSION: usize = 0xaa;
        const ASYNCHRONOUS_AND_UNPOPULATED: usize = 1 << 15 | 1 << 13;
        // SAFETY: the call takes only flags.
        let file = File(unsafe { call(libc::SYS_userfaultfd, [(libc::O_CLOEXEC | USER_MODE_ONLY) as usize]) }? as i32);
        // SAFETY: these are the request's words.
        unsafe { control(file.0, UFFDIO_API, &mut [VERSION, ASYNCHRONOUS_AND_UNPOPULATED, 0]) }?;
        // A program that has closed a standard stream expects its next file to get that number.
        let descriptor = if file.0 > 2 { file } else { file::copy_above(file.0, 3)? }.into_descriptor();
        Ok(WriteTracker { descriptor, identity: file::identity(descriptor), process: ThreadId::first() })
    }

    fn is_open(&self) -> bool {
        self.identity.is_some() && file::identity(self.descriptor) == self.identity
    }

    pub fn is_usable(&self) -> bool {
        self.usable().is_ok()
    }

    fn usable(&self) -> Result<i32, Errno> {
        (self.process == ThreadId::first() && self.is_open()).then_some(self.descriptor).ok_or(Errno(libc::EBADF))
    }

    /// Lets `span` be scanned. That changes nothing for the parts that already can be.
    pub fn cover(&self, span: Span) -> Result<(), Errno> {
        const WRITE_PROTECTION: usize = 2;
        // SAFETY: these are the request's words.
        unsafe { control(self.usable()?, UFFDIO_REGISTER, &mut [span.start.get(), span.len(), WRITE_PROTECTION, 0]) }
            .map(drop)
    }

    /// Makes `spans` count as written, which spares each of their pages a fault.
    pub fn unprotect(&self, spans: impl Iterator<Item = Span>) {
        let Ok(descriptor) = self.usable() else { return };
        for span in spans {
            // SAFETY: these are the request's words.
            let _ = unsafe { control(descriptor, UFFDIO_WRITEPROTECT, &mut [span.start.get(), span.len(), 0]) };
        }
    }

    /// Ends all protection in `span`. Closing does that too, but all at once, and only if no child has the descriptor.
    pub fn release(&self, span: Span) {
        // SAFETY: these are the request's words.
        let _ = self.usable().map(|it| unsafe { control(it, UFFDIO_UNREGISTER, &mut [span.start.get(), span.len()]) });
    }
}

impl Drop for WriteTracker {
    fn drop(&mut self) {
        if self.is_open() {
            file::close(self.descriptor);
        }
    }
}

impl Pagemap {
    /// Calls `each` with the written parts of a covered `span`, and perhaps `protects` them. Untouched pages are left out.
    pub fn for_each_written(&self, span: Span, protects: bool, each: impl FnMut(Span)) -> Result<(), Errno> {
        const PRESENT_OR_SWAPPED: usize = 8 | 16;
        self.scan(span, protects, PRESENT_OR_SWAPPED, each)
    }

    /// Calls `each` with the parts of a covered `span` that are written or untouched. The kernel finds those several times
    /// as fast.
    pub fn for_each_unprotected(&self, span: Span, each: impl FnMut(Span)) -> Result<(), Errno> {
        self.scan(span, false, 0, each)
    }

    /// Finds the unprotected pages that are in `any_of` some categories, if any is given.
    fn scan(&self, span: Span, protects: bool, any_of: usize, mut each: impl FnMut(Span)) -> Result<(), Errno> {
        // Without this, memory that is no longer covered would look clean.
        const MUST_BE_COVERED: usize = 2;
        const WRITTEN: usize = 2;
        const WALK_END: usize = 4;
        let (file, mut parts, mut at) = (self.file().ok_or(Errno(libc::EMFILE))?, [[0usize; 3]; 64], span.start);
        while at < span.end {
            let (flags, buffer) = (MUST_BE_COVERED | usize::from(protects), parts.as_mut_ptr() as usize);
            let mut request =
                [96, flags, at.get(), span.end.get(), 0, buffer, parts.len(), 0, 0, WRITTEN, any_of, WRITTEN];
            // SAFETY: these are the request's words, and the buffer has room for that many parts.
            let count = unsafe { control(file.0, PAGEMAP_SCAN, &mut request) }?;
            parts[..count].iter().for_each(|&[start, end, _]| each(Span::new(Address::new(start), Address::new(end))));
            at = Some(Address::new(request[WALK_END])).filter(|&end| end > at).ok_or(Errno::INVALID)?;
        }
        Ok(())
    }
}
