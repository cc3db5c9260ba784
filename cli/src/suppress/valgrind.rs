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

/// All that valgrind might call a frame's function, module and source file.
pub struct Aliases {
    functions: Vec<String>,
    modules: Vec<String>,
    files: Vec<String>,
    line: Option<u32>,
    is_new: bool,
}

impl Aliases {
    pub fn of(code: &Code, frame: &Frame) -> Self {
        let symbol = frame.symbol.as_deref().unwrap_or("???");
        let mut functions = vec![symbol.to_owned()];
        functions.extend(symbol.split_once('.').map(|(original, _copy)| original.into()));
        // `new[]` jumps to `new`, and leaves no frame of its own.
        functions.extend(symbol.strip_prefix("_Znw").map(|rest| format!("_Zna{rest}")));
        functions.extend(inlined_names(frame).filter(|_| frame.inlined).map(String::from));
        functions.extend(frame.startup.then(|| "(below main)".into()));
        let path = code.module_path(frame);
        let mut modules = vec![path.unwrap_or("???").to_owned()];
        // valgrind names the file itself, where the loader may have been given a link to it.
        modules.extend(path.and_then(|path| std::fs::canonicalize(path).ok()).map(|it| it.to_string_lossy().into()));
        let files = frame.file.iter().flat_map(|file| [base_name(file).into(), file.clone()]).collect();
        let is_new = symbol.starts_with("_Znw") || symbol.starts_with("_Zna");
        Self { functions, modules, files, line: frame.line, is_new }
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        let names = self.functions.iter().chain(&self.modules).chain(&self.files);
        names.map(String::as_str).chain([ALLOCATOR_MODULE])
    }
}

impl Entry {
    pub fn matches(&self, stack: &[&Aliases], indirect: bool) -> bool {
        if !(if indirect { self.indirect } else { self.direct }) {
            return false;
        }
        // valgrind replaces `operator new` too, so its stacks start there and not at the `malloc` within.
        let news = stack.iter().skip(1).take_while(|frame| frame.is_new).count();
        (0..=news).any(|start| {
            let fits =
                |pattern: &FramePattern, &frame: &&Aliases| pattern.fits(frame, std::ptr::eq(frame, stack[start]));
            glob::matches(&self.frames, &stack[start..], |pattern| *pattern == FramePattern::Any, fits)
        })
    }
}

impl FramePattern {
    pub fn glob(&self) -> Option<&Glob> {
        match self {
            Self::Function(glob) | Self::Module(glob) | Self::Source(glob, _) => Some(glob),
            Self::Any => None,
        }
    }

    fn fits(&self, frame: &Aliases, is_allocator: bool) -> bool {
        let any = |glob: &Glob, names: &[String]| names.iter().any(|name| glob.matches(name));
        match self {
            Self::Function(glob) => any(glob, &frame.functions),
            Self::Module(glob) => any(glob, &frame.modules) || is_allocator && glob.matches(ALLOCATOR_MODULE),
            Self::Source(glob, line) => any(glob, &frame.files) && line.is_none_or(|line| frame.line == Some(line)),
            Self::Any => true,
        }
    }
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
