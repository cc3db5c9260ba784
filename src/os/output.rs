//! Messages on standard error, built on the stack and written in one piece.

use core::fmt::{self, Write};

use super::sys::{Errno, call};

/// Text in a fixed buffer. What does not fit is cut off.
pub struct Text<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Text<N> {
    pub fn of(text: fmt::Arguments) -> Text<N> {
        let mut made = Text { bytes: [0; N], len: 0 };
        let _ = made.write_fmt(text);
        made
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// The text with a NUL byte after it.
    pub fn as_c_str(&self) -> &core::ffi::CStr {
        core::ffi::CStr::from_bytes_until_nul(&self.bytes).expect("the last byte is never written")
    }
}

impl<const N: usize> Write for Text<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let count = text.floor_char_boundary(N - 1 - self.len);
        self.bytes[self.len..][..count].copy_from_slice(&text.as_bytes()[..count]);
        self.len += count;
        Ok(())
    }
}

/// Bytes from the program, shown so that no control character reaches a terminal.
pub struct Escaped<'a>(pub &'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for letter in chunk.valid().chars() {
                if letter.is_control() { write!(out, "{}", letter.escape_default()) } else { out.write_char(letter) }?;
            }
            write!(out, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// Writes all of `bytes`, and returns whether that worked.
pub fn write_all(descriptor: i32, mut bytes: &[u8]) -> bool {
    while !bytes.is_empty() {
        // SAFETY: `bytes` is readable.
        match unsafe { call(libc::SYS_write, [descriptor as usize, bytes.as_ptr() as usize, bytes.len()]) } {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno(libc::EINTR)) => {}
            Err(_) => return false,
        }
    }
    true
}

#[cold]
#[inline(never)]
pub fn print_line(message: fmt::Arguments) {
    print_line_to(libc::STDERR_FILENO, message);
}

pub fn print_line_to(descriptor: i32, message: fmt::Arguments) {
    let mut line = Text::<512>::of(format_args!("hunkgc: {message}"));
    line.bytes[line.len] = b'\n';
    write_all(descriptor, &line.bytes[..=line.len]);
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

/// Prints one line on standard error, and aborts.
macro_rules! fatal {
    ($($message:tt)*) => { $crate::os::output::print_and_abort(format_args!($($message)*)) };
}

pub(crate) use {fatal, say};
