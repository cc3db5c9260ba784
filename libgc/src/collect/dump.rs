//! What the client may print of the heap and the tables, and where its own lines go.

use core::ffi::c_int;

use hunkgc::embed::{fallible, print_line, write_all};

use super::marks;
use crate::attached::{finalizers, links};
use crate::base::lock;
use crate::base::settings::Variable;
use crate::process::threads::in_heap;
use crate::process::world;

static LOG: Variable<c_int> = Variable::new(libc::STDERR_FILENO);

#[unsafe(no_mangle)]
extern "C" fn GC_set_log_fd(descriptor: c_int) {
    LOG.set(descriptor);
}

/// For `printf.c`. A negative descriptor stands for the log.
#[unsafe(no_mangle)]
unsafe extern "C" fn hunkgc_libgc_write(descriptor: c_int, text: *const u8, len: usize) {
    // SAFETY: the text has this length.
    write_all(if descriptor < 0 { LOG.get() } else { descriptor }, unsafe { core::slice::from_raw_parts(text, len) });
}

/// The pages are printed with the world running, since another thread may be the reader.
#[unsafe(no_mangle)]
extern "C" fn GC_dump_regions() {
    let pages = in_heap(|| {
        world::at_rest(&lock::hold(), "GC_dump_regions", |pause, _| {
            fallible::try_collect(pause.pages().map(|page| {
                let marked = page.live_blocks().filter(|&block| marks::is_set(block)).count();
                (page.span(), page.kind(), page.live_count(), page.live_bytes(), marked)
            }))
        })
    });
    let Some(pages) = pages else { return print_line(format_args!("no memory to list the heap's pages")) };
    for (span, kind, blocks, bytes, marked) in pages {
        print_line(format_args!("{span}: {kind:?}, {blocks} blocks of {bytes} bytes in all, {marked} marked"));
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_dump_finalization() {
    links::SHORT.print("link");
    links::LONG.print("long link");
    finalizers::print();
}

/// The heap keeps no free lists, so each is empty.
#[unsafe(no_mangle)]
extern "C" fn GC_print_free_list(_kind: c_int, _granules: usize) {}
