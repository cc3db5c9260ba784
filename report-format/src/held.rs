//! Words that the kernel holds for a process, as `/proc` shows them. One may be the only pointer to a block.
//!
//! The library reads them for its own checks, and the command for a live check.

/// What `/proc` calls an io_uring instance, as the target of a descriptor and as a mapping.
pub const IO_URING: &str = "anon_inode:[io_uring]";

/// Whether a descriptor with this target has such words in its `fdinfo`.
pub fn has_words(target: &[u8]) -> bool {
    target == b"anon_inode:[eventpoll]" || target == IO_URING.as_bytes()
}

/// The word in a line of such an `fdinfo`, or of `timers`.
pub fn word_in(line: &str) -> Option<u64> {
    let number_after = |label, radix| {
        let rest = line.split_once(label)?.1.trim_start();
        u64::from_str_radix(rest.split(|letter: char| !letter.is_digit(radix)).next()?, radix).ok()
    };
    match line.split_once(':').map(|(key, _)| key.trim_start()) {
        Some("tfd") => number_after(" data:", 16),
        Some("signal") => number_after("/", 16),
        // An entry of one of io_uring's queues, or one of its registered buffers.
        Some(key) if key.parse::<u32>().is_ok() => number_after("user_data:", 10).or_else(|| number_after(": 0x", 16)),
        // A completion that did not fit in its queue.
        _ => number_after("user_data=", 10),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_kind_of_line_gives_its_word_and_others_give_none() {
        for (line, word) in [
            ("tfd:        5 events:       19 data:     7f00c0de0010  pos:0 ino:61af sdev:7", Some(0x7f00_c0de_0010)),
            ("signal: 14/00007f00c0de0020", Some(0x7f00_c0de_0020)),
            ("    0: 0x7f00c0de0030/4096", Some(0x7f00_c0de_0030)),
            ("    3: user_data:12345, res:0, flag:0", Some(12345)),
            ("  user_data=678, res=0, flags=0", Some(678)),
            ("    1: /dev/null", None),
            ("SqMask:\t0x3", None),
            ("notify: signal/pid.42", None),
            ("", None),
        ] {
            assert_eq!(super::word_in(line), word, "{line}");
        }
    }
}
