//! Which pages of private anonymous memory were ever touched. The others are zero, and need no scan.
//!
//! A touched page is present or swapped out. `mincore` cannot tell the second from a page that was never used.

use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use super::file::{self, File};
use super::memory;
use crate::base::address::Span;

/// A shorter span is read sooner than the kernel is asked about it.
const LEAST_ASKED: usize = 128 << 10;
/// Finding that memory is untouched is about this much quicker than marking it.
pub const SPEEDUP: usize = 128;
/// Values of the descriptor.
const UNOPENED: i32 = -1;
const REFUSED: i32 = -2;

/// The kernel's table of the process's pages, which is opened when first needed. Several threads may use it at once.
pub struct Pagemap(AtomicI32);

impl Pagemap {
    pub const fn new() -> Pagemap {
        Pagemap(AtomicI32::new(UNOPENED))
    }

    pub(super) fn file(&self) -> Option<core::mem::ManuallyDrop<File>> {
        if self.0.load(Relaxed) == UNOPENED {
            let opened = File::open(c"/proc/thread-self/pagemap");
            if self.0.compare_exchange(UNOPENED, opened.as_ref().map_or(REFUSED, |it| it.0), Relaxed, Relaxed).is_ok() {
                core::mem::forget(opened);
            }
        }
        Some(self.0.load(Relaxed)).filter(|&descriptor| descriptor >= 0).map(File).map(core::mem::ManuallyDrop::new)
    }

    /// Calls `part` with the parts of a private anonymous `span` that may have been touched. Returns the other bytes.
    pub fn for_each_touched(&self, span: Span, mut part: impl FnMut(Span)) -> usize {
        const PRESENT_OR_SWAPPED: u64 = 3 << 62;
        let file = (span.len() >= LEAST_ASKED).then(|| self.file()).flatten();
        let (page, mut buffer, mut untouched) = (memory::system_page(), [0; 2048], span.len());
        let mut give = |touched: Span| {
            if !touched.is_empty() {
                untouched -= touched.len();
                part(touched);
            }
        };
        let (mut start, mut at) = (span.start, span.start.align_down(page));
        while let Some(file) = file.as_ref().filter(|_| at < span.end) {
            let wanted = buffer.len().min((span.end - at).div_ceil(page) * 8);
            let Ok(count @ 8..) = file.read_at(at.get() / page * 8, &mut buffer[..wanted]) else { break };
            for entry in buffer[..count].as_chunks().0 {
                if u64::from_ne_bytes(*entry) & PRESENT_OR_SWAPPED == 0 {
                    give(Span::new(start, at));
                    start = at + page;
                }
                at += page;
            }
        }
        give(Span::new(start, span.end));
        untouched
    }
}

impl Drop for Pagemap {
    fn drop(&mut self) {
        if let descriptor @ 0.. = self.0.load(Relaxed) {
            file::close(descriptor);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_written_pages_count_as_touched() {
        let (page, start) = (memory::system_page(), memory::map(600 * memory::system_page()).unwrap());
        memory::advise_huge(Span::sized(start, 600 * page), false);
        for index in [3, 4, 599] {
            // SAFETY: the mapping is this test's.
            unsafe { (start + index * page).as_ptr::<u8>().write_volatile(1) };
        }
        let mut parts = Vec::new();
        Pagemap::new().for_each_touched(Span::sized(start, 600 * page), |part| {
            parts.push(((part.start - start) / page, part.len() / page))
        });
        assert_eq!(parts, [(3, 2), (599, 1)]);
    }
}
