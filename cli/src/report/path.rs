//! What makes a stack the same stack after a rebuild: its functions in order, with no lines or addresses.
//!
//! Frames that change while the program's source does not are left out: the allocator's, the runtime's, those below
//! `main`, and generated code. A function counts only where it is innermost, so the depth of a recursion is no matter.

use super::{Code, Frame, base_name};
use crate::terminal::clean;
use std::fmt;

/// Between the calls of a path in words.
pub const SEPARATOR: &str = " < ";
/// So many digits tell the builds of one module apart.
const BUILD_DIGITS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    Function(String),
    /// A frame with no name. Its offset means something only in its own build.
    Unnamed {
        module: String,
        offset: u64,
        build: String,
    },
}

impl Code {
    /// The calls that identify a stack, innermost first, each with its frame.
    pub fn path<'a>(&'a self, stack: &'a [usize]) -> Vec<(Call, &'a Frame)> {
        let mut path = Vec::<(Call, &Frame)>::new();
        let mut seen = std::collections::HashMap::<String, Vec<usize>>::new();
        for frame in self.identifying_frames(stack) {
            let call = Call::of(self, frame);
            let alike = seen.entry(call.outline().into()).or_default();
            if !alike.iter().any(|&earlier| path[earlier].0.is(&call)) {
                alike.push(path.len());
                path.push((call, frame));
            }
        }
        path
    }

    /// The program's own frames. A leak within the runtime has only the runtime's, or at least the allocator's.
    pub fn identifying_frames<'a>(&'a self, stack: &'a [usize]) -> Vec<&'a Frame> {
        let callers = self.own_frames(stack).filter(|frame| frame.module.is_some());
        let mut frames = Vec::from_iter(callers.clone().filter(|frame| !self.is_runtime(frame)));
        if frames.is_empty() {
            frames.extend(callers);
        }
        if frames.is_empty() {
            frames.extend(self.own_frames(stack).next());
        }
        frames
    }
}

impl Call {
    fn of(code: &Code, frame: &Frame) -> Self {
        if let Some(name) = frame.function.as_deref().map(spelled).filter(|name| !name.is_empty()) {
            return Self::Function(name);
        }
        let (path, build) = frame.module.map_or(("", ""), |id| (&code.modules[id].path, &code.modules[id].build_id));
        // A library's version is no part of its name.
        let name = base_name(path);
        let name = name.find(".so.").map_or(name, |at| &name[..at + ".so".len()]);
        let build = build.chars().filter(char::is_ascii_hexdigit).take(BUILD_DIGITS).collect();
        Self::Unnamed { module: spelled(name), offset: frame.offset, build }
    }

    /// Reads what `Display` wrote.
    pub fn parse(text: &str) -> Self {
        let unnamed = || {
            let (module, place) = text.strip_prefix('(')?.strip_suffix(')')?.rsplit_once("+0x")?;
            let (offset, build) = place.split_once('@').unwrap_or((place, ""));
            let offset = u64::from_str_radix(offset, 16).ok()?;
            Some(Self::Unnamed { module: module.into(), offset, build: build.into() })
        };
        unnamed().unwrap_or_else(|| Self::Function(text.into()))
    }

    /// What all calls have in common that may be this one.
    pub fn outline(&self) -> &str {
        match self {
            Self::Function(name) => bare_name(name),
            Self::Unnamed { module, .. } => module,
        }
    }

    /// Where a static C++ function is inlined, only its bare name is known.
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Function(one), Self::Function(other)) => {
                one == other || bare_name(one) == other || one == bare_name(other)
            }
            _ => self == other,
        }
    }

    /// Whether two calls, perhaps in different builds, can be the same.
    pub fn may_be(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unnamed { module, build, .. }, Self::Unnamed { module: other_module, build: other_build, .. })
                if build != other_build || build.is_empty() =>
            {
                module == other_module
            }
            _ => self.is(other),
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Function(name) => out.write_str(name),
            Self::Unnamed { module, offset, build } if build.is_empty() => write!(out, "({module}+{offset:#x})"),
            Self::Unnamed { module, offset, build } => write!(out, "({module}+{offset:#x}@{build})"),
        }
    }
}

/// A name as one line of a file can hold it: printable, with single spaces, and with no `<` that stands alone.
fn spelled(name: &str) -> String {
    let name = clean(name).replace([char::REPLACEMENT_CHARACTER, '\u{feff}'], "?");
    let name = if has_stray_bracket(&name) { name.replace('<', "&lt;") } else { name };
    Vec::from_iter(name.split_whitespace().map(|word| if word == "<" { "&lt;" } else { word })).join(" ")
}

/// Whether a name has a `<` that is neither a template's nor an operator's, and so was meant to part two calls.
pub fn has_stray_bracket(name: &str) -> bool {
    name.contains('<') && !name.contains('>') && !name.contains("operator")
}

/// `add` for `Cart<long>::add(int)`.
pub fn bare_name(name: &str) -> &str {
    let (mut start, mut depth) = (0, 0);
    let end = name.char_indices().find_map(|(position, c)| {
        match c {
            // An operator's name may have any of the characters below, and `operator()` has the first bracket.
            'o' if depth == 0 && position == start && is_operator(&name[start..]) => {
                let after = start + "operator(".len();
                return Some(name.get(after..).and_then(|rest| rest.find('(')).map_or(name.len(), |at| after + at));
            }
            '<' => depth += 1,
            '>' => depth -= 1,
            ':' | ' ' if depth == 0 => start = position + 1,
            '(' if depth == 0 && position > start => return Some(position),
            _ => {}
        }
        None
    });
    &name[start..end.unwrap_or(name.len())]
}

fn is_operator(name: &str) -> bool {
    name.strip_prefix("operator").is_some_and(|rest| rest.starts_with(|c: char| !c.is_alphanumeric() && c != '_'))
}
