//! A file that is written through a shared mapping, at no risk to the process.
//!
//! A store to such a mapping gives `SIGBUS` if the file has been truncated or the disk is full. So the kernel is first made
//! to write to each page itself, which fails with an error instead. The child of a `fork` does not get the mapping, and
//! can tell, whichever way it was forked.

use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::call;
use super::file::File;
use super::memory::{self, LEAST_SYSTEM_PAGE, advise};
use super::process::ThreadId;
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;

pub struct SharedFile {
    span: Span,
    /// In a page of its own, which a `fork` wipes.
    is_mapped: &'static AtomicBool,
    /// The process, under a kernel that wipes nothing, as gVisor. A `vfork` can mislead this, and asking takes a call.
    owner: Option<ThreadId>,
}

impl SharedFile {
    /// Makes an empty file `size` bytes long, and maps it. It takes room on the disk only where it is written.
    pub fn map(file: &File, size: usize) -> Result<SharedFile, Errno> {
        let flag = Span::sized(memory::map(memory::system_page())?, memory::system_page());
        let (access, descriptor) = ((libc::PROT_READ | libc::PROT_WRITE) as usize, file.descriptor() as usize);
        // SAFETY: both mappings are new, replace nothing, and stay until the value is dropped.
        unsafe {
            let owner = advise(flag, libc::MADV_WIPEONFORK).is_err().then(ThreadId::first);
            let mut shared = SharedFile { span: Span::EMPTY, is_mapped: &*flag.start.as_ptr(), owner };
            shared.is_mapped.set(true);
            call(libc::SYS_ftruncate, [descriptor, size])?;
            let start = call(libc::SYS_mmap, [0, size.max(1), access, libc::MAP_SHARED as usize, descriptor, 0])?;
            shared.span = Span::sized(Address::new(start), size);
            // Reading ahead would fill the page cache with zeros.
            advise(shared.span, libc::MADV_RANDOM)?;
            advise(shared.span, libc::MADV_DONTFORK).map(|()| shared)
        }
    }

    /// False in the child of a `fork`.
    pub fn is_mapped(&self) -> bool {
        self.is_mapped.get() && self.owner.is_none_or(|owner| owner == ThreadId::first())
    }

    /// These words of the file, for immediate use, if they can be written.
    pub fn writable(&self, range: Range<usize>) -> Option<&[AtomicU64]> {
        // SAFETY: the span is mapped, and any bytes are valid words.
        let all =
            || unsafe { core::slice::from_raw_parts(self.span.start.as_ptr(), self.span.len() / size_of::<u64>()) };
        let words: &[AtomicU64] = self.is_mapped().then(all)?.get(range)?;
        let span = Span::of(words);
        let mut pages = Span::new(span.start.align_down(LEAST_SYSTEM_PAGE), span.end).step_by(LEAST_SYSTEM_PAGE);
        pages.all(kernel_can_write).then_some(words)
    }
}

/// Has the kernel add 0 to the word at `address`.
fn kernel_can_write(address: Address) -> bool {
    let operation = (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG) as usize;
    let add_nothing = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0) as usize;
    // SAFETY: the word keeps its value, and nobody waits on it.
    unsafe { call(libc::SYS_futex, [address.get(), operation, 0, 0, address.get(), add_nothing]) }.is_ok()
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        let file = if self.is_mapped() { self.span } else { Span::EMPTY };
        for span in [file, Span::sized(Address::of(self.is_mapped), memory::system_page())] {
            // SAFETY: both mappings are this value's. In a child, another may be where the file's was.
            unsafe { memory::unmap(span) };
        }
    }
}
