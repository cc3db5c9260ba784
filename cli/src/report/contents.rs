//! Makes sense of a block's first bytes.

use super::{Contents, Namer};
use hunkgc_report_format::Findings;

const WORDS: usize = 4;
/// Shorter runs of printable bytes are too often parts of numbers or pointers.
const SHORTEST_TEXT: usize = 3;

pub fn interpret(bytes: &[u8], findings: &Findings, namer: &mut Namer) -> Option<Contents> {
    let mut contents = Contents { text: text(bytes), ..Contents::default() };
    for (position, chunk) in bytes.chunks(8).take(WORDS).enumerate() {
        let word = chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let symbol = namer.symbol(findings, word);
        if let (0, Some((name, _))) = (position, &symbol) {
            contents.class = class(name).map(String::from);
        }
        contents.words.push(match symbol {
            Some((name, 0)) => format!("{word:#x} <{name}>"),
            Some((name, distance)) => format!("{word:#x} <{name}+{distance}>"),
            None => format!("{word:#x}"),
        });
    }
    (!bytes.is_empty()).then_some(contents)
}

fn class(symbol: &str) -> Option<&str> {
    symbol.strip_prefix("{vtable(")?.strip_suffix(")}")
}

fn text(bytes: &[u8]) -> Option<String> {
    let string = bytes.split(|&byte| byte == 0).next()?;
    let text = match std::str::from_utf8(string) {
        Ok(text) => text,
        // The sample may end within a character.
        Err(error) if error.error_len().is_none() => std::str::from_utf8(&string[..error.valid_up_to()]).ok()?,
        Err(_) => return None,
    };
    // Six bytes and two zeros are also what a pointer looks like, so such a string must be plain.
    let plain = |c: char| c.is_ascii_alphanumeric() || " ./_-:=".contains(c);
    let pointer = string.len() == 6 && bytes.len() >= 8 && !text.chars().all(plain);
    let printable = text.chars().filter(|c| !c.is_control() || c.is_whitespace()).count();
    (!pointer && printable >= SHORTEST_TEXT && printable * 4 >= text.chars().count() * 3).then(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::text;

    #[test]
    fn strings_are_text_and_numbers_are_not() {
        assert_eq!(text(b"one line\n\0junk").as_deref(), Some("one line\n"));
        assert_eq!(text(b"caf\xc3\xa9 \xc3").as_deref(), Some("café "));
        assert_eq!(text(&0x7f41_4243_4450_u64.to_le_bytes()), None);
        assert_eq!(text(&0x4142_u64.to_le_bytes()), None);
        assert_eq!(text(&[0; 16]), None);
    }
}
