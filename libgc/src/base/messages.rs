//! Warnings and fatal errors, which the client may intercept.

use core::ffi::{CStr, c_int};

use hunkgc::embed::{Escaped, print_line};

use super::settings::{Text, settings};
use crate::Word;

settings! {
    WARN: Option<extern "C" fn(Text, Word)> = Some(print_warning), GC_get_warn_proc, GC_set_warn_proc;
    #[unsafe(no_mangle)] GC_on_abort: Option<extern "C" fn(Text)> = Some(print_error), GC_get_abort_func, GC_set_abort_func;
}

extern "C" fn print_warning(format: Text, argument: Word) {
    unsafe extern "C" {
        fn dprintf(descriptor: c_int, format: Text, ...) -> c_int;
    }
    // SAFETY: a warning is a format that takes at most one word.
    unsafe { dprintf(libc::STDERR_FILENO, format, argument) };
}

extern "C" fn print_error(message: Text) {
    if !message.is_null() {
        // SAFETY: the message is a string.
        print_line(format_args!("{}", Escaped(unsafe { CStr::from_ptr(message) }.to_bytes())));
    }
}

/// Gives the client a `printf` format and its argument. The world must be running, since the client may lock.
pub fn warn(format: &'static CStr, argument: Word) {
    WARN.get().inspect(|warn| warn(format.as_ptr(), argument));
}

/// Tells the client, and aborts.
#[cold]
pub fn fail(message: core::fmt::Arguments) -> ! {
    GC_on_abort.get().inspect(|tell| tell(hunkgc::embed::Text::<256>::of(message).as_c_str().as_ptr()));
    std::process::abort()
}

#[unsafe(no_mangle)]
extern "C" fn GC_ignore_warn_proc(_: Text, _: Word) {}

#[unsafe(no_mangle)]
extern "C" fn GC_abort_on_oom() {
    print_line(format_args!("out of memory"));
    GC_on_abort.get().inspect(|tell| tell(core::ptr::null()));
    std::process::exit(1)
}
