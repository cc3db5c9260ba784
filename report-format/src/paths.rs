//! Paths that a user gives for a log or a profile, in which `%p` stands for the process's number.

/// The bytes of `path`, with `pid` in place of each `%p`. Allocates nothing.
pub fn with_pid<'a>(mut path: &'a [u8], pid: &'a [u8]) -> impl Iterator<Item = u8> {
    let next = move || match path.strip_prefix(b"%p") {
        Some(rest) => {
            path = rest;
            Some(pid)
        }
        None => path.split_off(..1),
    };
    core::iter::from_fn(next).flatten().copied()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_percent_p_is_replaced() {
        for (path, expected) in [("", ""), ("%p", "42"), ("a%p%p/%P.%%p%", "a4242/%P.%42%")] {
            assert_eq!(Vec::from_iter(super::with_pid(path.as_bytes(), b"42")), expected.as_bytes());
        }
    }
}
