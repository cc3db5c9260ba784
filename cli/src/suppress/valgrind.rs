//! Matches valgrind's entries, which were written for stacks as valgrind sees them.

use super::glob::{self, Glob};
use crate::report::{Code, Frame, base_name};

/// The module that entries expect the allocator to be in.
const ALLOCATOR_MODULE: &str = "/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so";

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub direct: bool,
    pub indirect: bool,
    pub frames: Vec<FramePattern>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FramePattern {
    Function(Glob),
    Module(Glob),
    Source(Glob, Option<u32>),
    /// Any number of frames.
    Any,
}

impl Entry {
    pub fn matches(&self, code: &Code, stack: &[usize], indirect: bool) -> bool {
        if !(if indirect { self.indirect } else { self.direct }) {
            return false;
        }
        // valgrind replaces `operator new` too, so its stacks start there and not at the `malloc` within.
        let news = stack.iter().skip(1).take_while(|&&id| is_new(&code.frames[id])).count();
        (0..=news).any(|start| {
            let fits = |pattern: &FramePattern, &id: &usize| pattern.fits(code, &code.frames[id], id == stack[start]);
            glob::matches(&self.frames, &stack[start..], |pattern| *pattern == FramePattern::Any, fits)
        })
    }
}

impl FramePattern {
    fn fits(&self, code: &Code, frame: &Frame, is_allocator: bool) -> bool {
        match self {
            Self::Function(glob) => {
                let symbol = frame.symbol.as_deref().unwrap_or("???");
                glob.matches(symbol)
                    || symbol.split_once('.').is_some_and(|(original, _copy)| glob.matches(original))
                    // `new[]` jumps to `new`, and leaves no frame of its own.
                    || symbol.strip_prefix("_Znw").is_some_and(|rest| glob.matches(&format!("_Zna{rest}")))
                    || frame.inlined && inlined_names(frame).any(|name| glob.matches(name))
                    || frame.startup && glob.matches("(below main)")
            }
            Self::Module(glob) => {
                let path = code.module_path(frame);
                // valgrind names the file itself, where the loader may have been given a link to it.
                let resolved = || path.and_then(|path| std::fs::canonicalize(path).ok());
                glob.matches(path.unwrap_or("???"))
                    || is_allocator && glob.matches(ALLOCATOR_MODULE)
                    || resolved().is_some_and(|path| glob.matches(&path.to_string_lossy()))
            }
            Self::Source(glob, line) => {
                frame.file.as_ref().is_some_and(|file| glob.matches(base_name(file)) || glob.matches(file))
                    && line.is_none_or(|line| frame.line == Some(line))
            }
            Self::Any => true,
        }
    }
}

fn is_new(frame: &Frame) -> bool {
    frame.symbol.as_ref().is_some_and(|symbol| symbol.starts_with("_Znw") || symbol.starts_with("_Zna"))
}

/// valgrind knows an inlined function only by its bare name, `add` for `Cart<long>::add(int)`, or not at all.
fn inlined_names(frame: &Frame) -> impl Iterator<Item = &str> {
    let name = frame.function.as_deref().unwrap_or_default();
    let (mut start, mut depth) = (0, 0);
    let end = name.char_indices().find_map(|(position, c)| {
        match c {
            '<' => depth += 1,
            '>' => depth -= 1,
            ':' | ' ' if depth == 0 => start = position + 1,
            '(' if depth == 0 && position > start => return Some(position),
            _ => {}
        }
        None
    });
    [&name[start..end.unwrap_or(name.len())], "UnknownInlinedFun"].into_iter()
}
