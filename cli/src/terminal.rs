//! What reaches a person's screen. Names, paths and contents come from the checked program, so all pass [`clean`].

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// Whether a character could move the cursor, start an escape sequence or reorder the text around it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out unprintable characters, line ends included.
pub fn clean(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if !is_unprintable(c) => out.push(c),
            '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            ..='\u{ff}' => out += &format!("\\x{:02x}", c as u32),
            _ => out.extend(c.escape_unicode()),
        }
    }
    out
}

/// Prints one line on standard error.
pub fn say(message: impl Display) {
    // There is nowhere left to report a failure of standard error.
    let _ = stderr().write_all(format!("hunkgc: {}\n", clean(&message.to_string())).as_bytes());
}

pub fn complain(error: &anyhow::Error) {
    say(format_args!("{error:#}"));
}

pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|value| value != "dumb")
}

/// `3 blocks`, `1 block`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `512 B`, `1.5 MiB`.
pub fn size(bytes: u64) -> String {
    match bytes.checked_ilog2().unwrap_or(0) / 10 {
        0 => format!("{bytes} B"),
        power => format!("{:.1} {}iB", bytes as f64 / (1u64 << (10 * power)) as f64, &" KMGTPE"[power as usize..][..1]),
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Does `work`. If that takes long and standard error is a terminal, shows what is going on and for how long.
pub fn with_progress<T>(label: &str, work: impl FnOnce() -> T) -> T {
    if !stderr().is_terminal() {
        return work();
    }
    let (done, waiting) = channel::<()>();
    let show = move || {
        let start = Instant::now();
        let mut width = 0;
        while waiting.recv_timeout(Duration::from_millis(500)) == Err(RecvTimeoutError::Timeout) {
            let line = format!("hunkgc: {label}... {}s", start.elapsed().as_secs());
            width = line.len();
            let _ = write!(stderr(), "{line}\r");
        }
        if width > 0 {
            let _ = write!(stderr(), "{:width$}\r", "");
        }
    };
    std::thread::scope(|scope| {
        // The thread inherits the mask, so it takes no signal that `work` holds back.
        let blocked = crate::signals::Blocked::all();
        // The work matters more than the sign of it, so a thread that cannot be started is done without.
        let _ = std::thread::Builder::new().spawn_scoped(scope, show);
        drop(blocked);
        let _done = done;
        work()
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_spelled_out_and_other_text_is_kept() {
        assert_eq!(super::clean("é\x1b[2J\n\u{9b}\x7f\u{202e}<&>"), r"é\x1b[2J\n\x9b\x7f\u{202e}<&>");
    }
}
