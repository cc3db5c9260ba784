//! glibc's functions for asking about its allocator and tuning it, answered for this one.

use core::ffi::c_int;

use super::malloc::aliases;
use super::status;
use crate::heap::process::{self, HEAP};
use crate::os::output::Text;
use crate::os::sys::Errno;

#[unsafe(no_mangle)]
extern "C" fn malloc_trim(_pad: usize) -> c_int {
    c_int::from(HEAP.trim(process::existing_cache()) > 0)
}

/// glibc's parameters have no counterpart here. As there, one that means nothing is accepted.
#[unsafe(no_mangle)]
extern "C" fn mallopt(_parameter: c_int, _value: c_int) -> c_int {
    1
}

#[unsafe(no_mangle)]
extern "C" fn mallinfo2() -> libc::mallinfo2 {
    let (live, footprint) = (HEAP.tally().live, HEAP.footprint());
    let arena = footprint.committed().max(live);
    let (uordblks, fordblks, keepcost) = (live, arena - live, footprint.free);
    // SAFETY: every field is an integer.
    libc::mallinfo2 { arena, uordblks, fordblks, keepcost, ..unsafe { core::mem::zeroed() } }
}

#[unsafe(no_mangle)]
extern "C" fn mallinfo() -> libc::mallinfo {
    let wide = mallinfo2();
    let [arena, uordblks, fordblks, keepcost] =
        [wide.arena, wide.uordblks, wide.fordblks, wide.keepcost].map(|bytes| bytes.try_into().unwrap_or(c_int::MAX));
    // SAFETY: every field is an integer.
    libc::mallinfo { arena, uordblks, fordblks, keepcost, ..unsafe { core::mem::zeroed() } }
}

#[unsafe(no_mangle)]
extern "C" fn malloc_stats() {
    HEAP.print_stats()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_info(options: c_int, stream: *mut libc::FILE) -> c_int {
    if options != 0 || stream.is_null() {
        return status(Err(Errno::INVALID));
    }
    let mut has_failed = false;
    // SAFETY: the caller passes an open stream. No lock is held, so it may allocate.
    let mut put = |text: Text<256>| has_failed |= unsafe { libc::fputs(text.as_c_str().as_ptr(), stream) } < 0;
    let info = mallinfo2();
    put(Text::of(format_args!("<malloc version=\"hunkgc-1\">\n")));
    for (size, tally) in HEAP.tally_by_class() {
        let (size, blocks, live, idle) = (size.unwrap_or(0), tally.blocks, tally.live, tally.idle);
        put(Text::of(format_args!("<class size=\"{size}\" blocks=\"{blocks}\" live=\"{live}\" idle=\"{idle}\"/>\n")));
    }
    put(Text::of(format_args!("<total type=\"live\" size=\"{}\"/>\n", info.uordblks)));
    put(Text::of(format_args!("<system type=\"current\" size=\"{}\"/>\n</malloc>\n", info.arena)));
    -c_int::from(has_failed)
}

aliases! {
    mallinfo() -> libc::mallinfo = __libc_mallinfo;
    mallopt(parameter: c_int, value: c_int) -> c_int = __libc_mallopt;
}
