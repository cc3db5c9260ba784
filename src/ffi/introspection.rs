//! glibc's functions for asking about its allocator and tuning it, answered for this one.

use core::ffi::c_int;

use super::malloc::aliases;
use super::status;
use crate::base::errno::Errno;
use crate::heap::process::{self, HEAP};
use crate::heap::store::retention::{self, Tuning};
use crate::malloc::statistics::{self, Usage};
use crate::runtime::sharing::serve;

#[unsafe(no_mangle)]
extern "C" fn malloc_trim(pad: usize) -> c_int {
    serve!(malloc_trim(pad));
    c_int::from(HEAP.trim(process::existing_cache()) > 0)
}

/// Only the parameters about giving memory back have a counterpart here. As in glibc, any other is accepted.
#[unsafe(no_mangle)]
extern "C" fn mallopt(parameter: c_int, value: c_int) -> c_int {
    serve!(mallopt(parameter, value));
    // glibc reads a negative size as a huge one.
    let bytes = usize::try_from(value).unwrap_or(usize::MAX);
    match parameter {
        libc::M_TRIM_THRESHOLD => retention::tune(Tuning::TrimThreshold(bytes)),
        libc::M_TOP_PAD => retention::tune(Tuning::TopPad(bytes)),
        libc::M_MMAP_THRESHOLD => retention::tune(Tuning::MmapThreshold(bytes)),
        libc::M_MMAP_MAX => retention::tune(Tuning::MayMap(value > 0)),
        _ => {}
    }
    1
}

#[unsafe(no_mangle)]
extern "C" fn mallinfo2() -> libc::mallinfo2 {
    serve!(mallinfo2());
    let Usage { committed: arena, live: uordblks, trimmable: keepcost } = statistics::usage();
    let fordblks = arena - uordblks;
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
    serve!(malloc_stats());
    HEAP.print_stats()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_info(options: c_int, stream: *mut libc::FILE) -> c_int {
    serve!(malloc_info(options, stream));
    if options != 0 || stream.is_null() {
        return status(Err(Errno::INVALID));
    }
    let mut has_failed = false;
    // SAFETY: the caller passes an open stream.
    statistics::describe(|text| has_failed |= unsafe { libc::fputs(text.as_ptr(), stream) } < 0);
    -c_int::from(has_failed)
}

aliases! {
    mallinfo() -> libc::mallinfo = __libc_mallinfo;
    mallopt(parameter: c_int, value: c_int) -> c_int = __libc_mallopt;
}
