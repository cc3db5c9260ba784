//! Wildcard matching, for characters in a name and for frames in a stack. It takes at most quadratic time.

#[derive(Clone, Debug, PartialEq)]
pub struct Glob {
    pattern: Vec<u8>,
    question_marks: bool,
}

impl Glob {
    /// LeakSanitizer's: a substring with `*`, tied to the start by `^` and to the end by `$`.
    pub fn substring(pattern: &str) -> Self {
        let pattern = pattern.strip_prefix('^').map_or_else(|| format!("*{pattern}"), String::from);
        let pattern = pattern.strip_suffix('$').map_or_else(|| format!("{pattern}*"), String::from);
        Self { pattern: pattern.into(), question_marks: false }
    }

    /// valgrind's: the whole name, with `*` and `?`.
    pub fn whole(pattern: &str) -> Self {
        Self { pattern: pattern.into(), question_marks: true }
    }

    /// The runs of bytes that every name which matches must hold.
    pub fn literals(&self) -> impl Iterator<Item = &[u8]> {
        self.pattern.split(|&byte| byte == b'*' || self.question_marks && byte == b'?').filter(|run| !run.is_empty())
    }

    pub fn matches(&self, name: &str) -> bool {
        let fits = |&wanted: &u8, &found: &u8| wanted == found || self.question_marks && wanted == b'?';
        matches(&self.pattern, name.as_bytes(), |&wanted| wanted == b'*', fits)
    }
}

/// Whether `pattern` covers all of `items`, where a star stands for any run of them.
pub fn matches<P, I>(pattern: &[P], items: &[I], is_star: impl Fn(&P) -> bool, fits: impl Fn(&P, &I) -> bool) -> bool {
    let (mut wanted, mut found) = (0, 0);
    let mut last_star = None;
    while found < items.len() {
        match (pattern.get(wanted), last_star) {
            (Some(part), _) if is_star(part) => {
                wanted += 1;
                last_star = Some((wanted, found));
            }
            (Some(part), _) if fits(part, &items[found]) => (wanted, found) = (wanted + 1, found + 1),
            (_, Some((after_star, skipped))) => {
                (wanted, found) = (after_star, skipped + 1);
                last_star = Some((wanted, found));
            }
            _ => return false,
        }
    }
    pattern[wanted..].iter().all(is_star)
}
