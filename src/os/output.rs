//! Messages on standard error, built on the stack and written in one piece.

use core::fmt;

use super::kernel::file;
use crate::base::text::Text;

#[cold]
#[inline(never)]
pub fn print_line(message: fmt::Arguments) {
    print_line_to(libc::STDERR_FILENO, message);
}

pub fn print_line_to(descriptor: i32, message: fmt::Arguments) {
    file::write_all(descriptor, Text::<512>::of(format_args!("hunkgc: {message}")).as_line());
}

#[cold]
#[inline(never)]
pub fn print_and_abort(message: fmt::Arguments) -> ! {
    print_line(message);
    std::process::abort()
}

/// Prints one line on standard error.
macro_rules! say {
    ($($message:tt)*) => { $crate::os::output::print_line(format_args!($($message)*)) };
}

/// Like [`say`], but only the first time that this place is reached.
macro_rules! say_once {
    ($($message:tt)*) => {{
        static SAID: core::sync::atomic::AtomicBool = core::sync::atomic::AtomicBool::new(false);
        if !SAID.swap(true, core::sync::atomic::Ordering::Relaxed) {
            $crate::os::output::say!($($message)*);
        }
    }};
}

/// Prints one line on standard error, and aborts.
macro_rules! fatal {
    ($($message:tt)*) => { $crate::os::output::print_and_abort(format_args!($($message)*)) };
}

pub(crate) use {fatal, say, say_once};
