//! What `/proc` says of this process: its mappings, its threads, and which pages it has touched.

use core::ffi::CStr;

use super::file::{self, File};
use super::process::ThreadId;
use super::{call, memory};
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::text::Text;

const THREADS: &CStr = c"/proc/self/task";

/// The blank-separated fields of a line.
pub fn fields(line: &[u8]) -> impl Iterator<Item = &str> {
    line.split(u8::is_ascii_whitespace)
        .filter(|field| !field.is_empty())
        .map(|field| str::from_utf8(field).unwrap_or("?"))
}

/// One of the process's mappings.
pub struct Mapping {
    pub span: Span,
    pub is_private_data: bool,
    pub is_anonymous: bool,
}

fn parse_mapping(line: &[u8]) -> Option<Mapping> {
    let mut fields = fields(line);
    let (start, end) = fields.next()?.split_once('-')?;
    let address = |digits| usize::from_str_radix(digits, 16).ok().map(Address::new);
    let span = Span::new(address(start)?, address(end)?);
    let access = fields.next()?;
    let is_private_data = access.starts_with("rw") && access.ends_with('p');
    Some(Mapping { span, is_private_data, is_anonymous: fields.nth(2)? == "0" })
}

/// Calls `each` with every mapping, in address order.
pub fn for_each_mapping(mut each: impl FnMut(Mapping)) -> Result<(), Errno> {
    // The process's own file is empty once its first thread has ended.
    File::open(c"/proc/thread-self/maps")?.for_each_line(|line| parse_mapping(line).into_iter().for_each(&mut each))
}

/// Calls `each` with the threads. While some end, any other may be left out.
pub fn for_each_thread(mut each: impl FnMut(ThreadId)) -> Result<(), Errno> {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let folder = File::open(THREADS)?;
    let mut buffer = [0u8; 1024];
    loop {
        // SAFETY: `buffer` is writable.
        let count =
            unsafe { call(libc::SYS_getdents64, [folder.0 as usize, buffer.as_mut_ptr() as usize, buffer.len()]) }?;
        if count == 0 {
            return Ok(());
        }
        let mut rest = &buffer[..count];
        while !rest.is_empty() {
            let name = CStr::from_bytes_until_nul(&rest[NAME_AT..]).ok().and_then(|name| name.to_str().ok());
            name.and_then(|name| name.parse().ok()).map(ThreadId).into_iter().for_each(&mut each);
            rest = &rest[u16::from_ne_bytes([rest[LENGTH_AT], rest[LENGTH_AT + 1]]) as usize..];
        }
    }
}

/// How many threads there are, at one instant.
pub fn thread_count() -> Result<u32, Errno> {
    // The folder has a link for each thread, and two more.
    Ok(u32::try_from(file::link_count(THREADS)?.wrapping_sub(2)).unwrap_or(0))
}

/// Opens the status line of one of this process's threads.
pub fn find_thread(thread: ThreadId) -> Result<File, Errno> {
    File::open(Text::<48>::of(format_args!("/proc/self/task/{}/stat", thread.0)).as_c_str())
}

/// Whether this process's threads can be listed.
pub fn lists_own_thread() -> bool {
    let (own, mut is_listed) = (ThreadId::current(), false);
    for_each_thread(|thread| is_listed |= thread == own).is_ok() && is_listed && thread_count().is_ok()
}

/// Whether `thread` will never run the program's code: it has ended, or it is a worker of the kernel's.
pub fn is_inert(thread: ThreadId) -> bool {
    const KERNEL_WORKER: u64 = 0x10;
    let mut line = [0; 256];
    let Ok(count) = find_thread(thread).and_then(|file| file.read_at(0, &mut line)) else { return false };
    let mut fields = fields(line[..count].rsplit(|&byte| byte == b')').next().unwrap_or_default());
    matches!(fields.next(), Some("Z" | "X"))
        || fields.nth(5).and_then(|flags| flags.parse::<u64>().ok()).is_some_and(|flags| flags & KERNEL_WORKER != 0)
}

/// Calls `part` with the parts of a private anonymous `span` that were ever touched. The rest is zero.
pub fn for_each_touched(span: Span, mut part: impl FnMut(Span)) {
    const PRESENT_OR_SWAPPED: u64 = 3 << 62;
    let Ok(file) = File::open(c"/proc/thread-self/pagemap") else { return part(span) };
    let (page, mut buffer) = (memory::system_page(), [0; 2048]);
    let (mut start, mut at) = (span.start, span.start.align_down(page));
    while at < span.end {
        let Ok(count @ 8..) = file.read_at(at.get() / page * 8, &mut buffer) else { break };
        for entry in buffer[..count].as_chunks().0.iter().take((span.end - at).div_ceil(page)) {
            if u64::from_ne_bytes(*entry) & PRESENT_OR_SWAPPED == 0 {
                if start < at {
                    part(Span::new(start, at));
                }
                start = at + page;
            }
            at += page;
        }
    }
    if start < span.end {
        part(Span::new(start, span.end));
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
        for_each_touched(Span::sized(start, 600 * page), |part| {
            parts.push(((part.start - start) / page, part.len() / page))
        });
        assert_eq!(parts, [(3, 2), (599, 1)]);
    }
}
