//! The syntax of options, and of their values.

use core::fmt;

/// What a value should have been.
pub enum Expected {
    Form(&'static str),
    Word(&'static str),
    /// The value is good, but there is no room for it.
    Memory,
    /// The value is good, but this build cannot act on it.
    Feature,
}

impl fmt::Display for Expected {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Expected::Form(form) => write!(out, "expected {form}"),
            Expected::Word(word) => write!(out, "did you mean '{word}'?"),
            Expected::Memory => write!(out, "memory is short"),
            Expected::Feature => write!(out, "the crate was built without its feature 'leaks'"),
        }
    }
}

/// How many letters must be changed, added or dropped to turn `typed` into `word`, whatever their case.
fn distance(typed: &[u8], word: &str) -> usize {
    let mut row: [usize; 32] = core::array::from_fn(|column| column);
    for letter in typed {
        let mut diagonal = row[0];
        row[0] += 1;
        for (column, wanted) in word.bytes().enumerate() {
            let changed = diagonal + usize::from(!letter.eq_ignore_ascii_case(&wanted));
            diagonal = row[column + 1];
            row[column + 1] = changed.min(diagonal + 1).min(row[column] + 1);
        }
    }
    row[word.len()]
}

pub fn nearest(typed: &[u8], words: impl Iterator<Item = &'static str>) -> &'static str {
    let is_part = |word: &str| word.as_bytes().windows(typed.len().max(3)).any(|part| part.eq_ignore_ascii_case(typed));
    words.min_by_key(|word| (!is_part(word), distance(typed, word))).unwrap_or_default()
}

/// The position of `value` among `words`.
pub fn choice(value: &[u8], words: &[&'static str]) -> Result<usize, Expected> {
    let position = words.iter().position(|word| value.eq_ignore_ascii_case(word.as_bytes()));
    position.ok_or_else(|| Expected::Word(nearest(value, words.iter().copied())))
}

pub fn switch(value: &[u8]) -> Result<bool, Expected> {
    choice(value, &["1", "0", "yes", "no", "true", "false", "on", "off"]).map(|position| position % 2 == 0)
}

/// The value of a switch, if it is one.
pub fn is_on(value: &[u8]) -> Option<bool> {
    switch(value).ok()
}

pub fn off_or(value: &[u8], parse: fn(&[u8]) -> Option<usize>) -> Option<usize> {
    choice(value, &["off", "none", "no", "false"]).map(|_| 0).ok().or_else(|| parse(value))
}

pub fn number(value: &[u8]) -> Option<usize> {
    let text = str::from_utf8(value).ok()?;
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => usize::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// A number of bytes, such as `4096`, `512M` or `1.5GiB`.
pub fn size(value: &[u8]) -> Option<usize> {
    let (amount, unit) = value.split_at(value.iter().position(u8::is_ascii_alphabetic).unwrap_or(value.len()));
    let shift = match unit.split_first() {
        None | Some((b'b' | b'B', [])) => 0,
        Some((b'x' | b'X', _)) => return number(value),
        Some((letter, rest)) => {
            choice(rest, &["", "b", "ib"]).ok()?;
            10 * (1 + b"kmgt".iter().position(|known| known.eq_ignore_ascii_case(letter))?)
        }
    };
    let amount = str::from_utf8(amount).ok()?.trim_end();
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, "0"));
    let scale = 10u128.checked_pow(fraction.len() as u32)?;
    let part = (u128::from(fraction.parse::<u64>().ok()?) << shift) / scale;
    usize::try_from((u128::from(whole.parse::<u64>().ok()?) << shift) + part).ok()
}

/// A time in nanoseconds, such as `500ms`, `1.5s` or `0`.
pub fn time(value: &[u8]) -> Option<u64> {
    let (amount, unit) = value.split_at(value.iter().position(u8::is_ascii_alphabetic).unwrap_or(value.len()));
    let amount: f64 = str::from_utf8(amount).ok()?.trim_end().parse().ok().filter(|amount| *amount >= 0.0)?;
    let unit =
        if unit.is_empty() && amount == 0.0 { 0 } else { choice(unit, &["us", "ms", "s", "m", "min", "h"]).ok()? };
    Some(amount * [1e3, 1e6, 1e9, 60e9, 60e9, 3600e9][unit]).filter(|&ns| ns < i64::MAX as f64).map(|ns| ns as u64)
}

/// Splits `name=value` pairs. A name alone has an empty value; a quote that never closes is part of its value.
pub fn pairs(mut text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let separates = |byte: &u8| matches!(byte, b':' | b',') || byte.is_ascii_whitespace();
    let until = |text: &[u8], ends: &dyn Fn(&u8) -> bool| text.iter().position(ends).unwrap_or(text.len());
    core::iter::from_fn(move || {
        text = &text[text.iter().position(|byte| !separates(byte))?..];
        let (name, rest) = text.split_at(until(text, &|byte| *byte == b'=' || separates(byte)));
        let (value, rest) = match rest {
            [b'=', quote @ (b'"' | b'\''), quoted @ ..] if quoted.contains(quote) => {
                let end = until(quoted, &|byte| byte == quote);
                (&quoted[..end], &quoted[end + 1..])
            }
            [b'=', plain @ ..] => plain.split_at(until(plain, &separates)),
            _ => (&rest[..0], rest),
        };
        text = rest;
        Some((name, value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_split_on_every_separator_but_not_inside_quotes() {
        let found: Vec<_> =
            pairs(b" a=1:b='x y:z',,c=\"2\"\td e= f='open").map(|(name, value)| [name, value].join(&b'|')).collect();
        assert_eq!(found, [&b"a|1"[..], b"b|x y:z", b"c|2", b"d|", b"e|", b"f|'open"]);
    }

    #[test]
    fn sizes_take_binary_units_and_refuse_overflow() {
        let parsed = ["4096", "512M", "1.5GiB", "2 kb", "0x100", "", "M", "1X", "-1", "99999999999T"]
            .map(|text| size(text.as_bytes()));
        assert_eq!(parsed[..5], [4096, 512 << 20, 3 << 29, 2048, 256].map(Some));
        assert_eq!(parsed[5..], [None; 5]);
    }

    #[test]
    fn times_need_a_unit_unless_they_are_zero() {
        let parsed = ["0", "500ms", "1.5S", "2 min", "10", "", "s", "-1s", "1e3s", "999999999h"]
            .map(|text| time(text.as_bytes()));
        assert_eq!(parsed[..4], [0, 500_000_000, 1_500_000_000, 120_000_000_000].map(Some));
        assert_eq!(parsed[4..], [None; 6]);
    }

    #[test]
    fn the_nearest_name_survives_typos_and_truncation() {
        for (typed, meant) in
            [("marker", "markers"), ("heap-limt", "heap_limit"), ("limit", "heap_limit"), ("STAT", "stats")]
        {
            assert_eq!(nearest(typed.as_bytes(), super::super::OPTIONS.iter().map(|option| option.0)), meant);
        }
    }
}
