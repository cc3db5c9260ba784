//! glibc's functions for asking about its allocator and tuning it, answered for this one.

use core::ffi::c_int;

#[cfg(target_env = "gnu")]
use super::malloc::aliases;
use super::status;
use crate::base::errno::Errno;
use crate::heap::process::{self, HEAP};
use crate::heap::store::retention::{self, Tuning};
use crate::malloc::statistics::{self, Usage};
use crate::os::libc::MallocInfo;
use crate::runtime::sharing::serve;

// These are declared here because musl has none of them.
const M_TRIM_THRESHOLD: c_int = -1;
const M_TOP_PAD: c_int = -2;
const M_MMAP_THRESHOLD: c_int = -3;
const M_MMAP_MAX: c_int = -4;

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
        M_TRIM_THRESHOLD => retention::tune(Tuning::TrimThreshold(bytes)),
        M_TOP_PAD => retention::tune(Tuning::TopPad(bytes)),
        M_MMAP_THRESHOLD => retention::tune(Tuning::MmapThreshold(bytes)),
        M_MMAP_MAX => retention::tune(Tuning::MayMap(value > 0)),
        _ => {}
    }
    1
}

#[unsafe(no_mangle)]
extern "C" fn mallinfo2() -> MallocInfo<usize> {
    serve!(mallinfo2());
    let Usage { committed: arena, live: uordblks, trimmable: keepcost } = statistics::usage();
    let fordblks = arena - uordblks;
    MallocInfo { arena, uordblks, fordblks, keepcost, unused: [0; _] }
}

#[unsafe(no_mangle)]
extern "C" fn mallinfo() -> MallocInfo<c_int> {
    let wide = mallinfo2();
    let [arena, uordblks, fordblks, keepcost] =
        [wide.arena, wide.uordblks, wide.fordblks, wide.keepcost].map(|bytes| bytes.try_into().unwrap_or(c_int::MAX));
    MallocInfo { arena, uordblks, fordblks, keepcost, unused: [0; _] }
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

#[cfg(target_env = "gnu")]
aliases! {
    mallinfo() -> MallocInfo<c_int> = __libc_mallinfo;
    mallopt(parameter: c_int, value: c_int) -> c_int = __libc_mallopt;
}
