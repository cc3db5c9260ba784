//! Matches valgrind's entries, which were written for stacks as valgrind sees them.

use super::allocators;
use super::glob::{self, Glob};
use crate::report::path::bare_name;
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
#[derive(Default)]
pub struct Aliases {
    functions: Vec<String>,
    modules: Vec<String>,
    files: Vec<String>,
    line: Option<u32>,
    /// Whether valgrind replaces this function too, so that its stacks may start here.
    is_replaced: bool,
    /// For the allocator, the runs of frames that may stand in its place.
    stand_ins: Vec<Vec<Aliases>>,
}

impl Aliases {
    /// The frame also counts as lying in each of the `runtimes`.
    pub fn of(code: &Code, frame: &Frame, runtimes: &[String]) -> Self {
        let symbol = frame.symbol.as_deref().unwrap_or("???");
        let mut functions = vec![symbol.to_owned()];
        functions.extend(symbol.split_once('.').map(|(original, _copy)| original.into()));
        // `new[]` jumps to `new`, and leaves no frame of its own.
        functions.extend(symbol.strip_prefix("_Znw").map(|rest| format!("_Zna{rest}")));
        functions.extend(inlined_names(frame).filter(|_| frame.inlined).map(String::from));
        functions.extend(symbol.strip_prefix("__libc_").filter(|&name| name == "reallocarray").map(String::from));
        // Under valgrind, which lacks the newer call, glibc starts threads with the older.
        functions.extend(symbol.ends_with("clone3").then(|| "clone".into()));
        functions.extend(frame.startup.then(|| "(below main)".into()));
        let path = code.module_path(frame);
        let mut modules = vec![path.unwrap_or("???").to_owned()];
        // valgrind names the file itself, where the loader may have been given a link to it.
        let paths = path.into_iter().chain(runtimes.iter().map(String::as_str));
        modules.extend(paths.flat_map(std::fs::canonicalize).map(|it| it.to_string_lossy().into()));
        modules.extend_from_slice(runtimes);
        let files = frame.file.iter().flat_map(|file| [base_name(file).into(), file.clone()]).collect();
        let is_replaced = symbol.starts_with("_Znw")
            || symbol.starts_with("_Zna")
            || functions.iter().any(|name| name == "reallocarray");
        let mut stand_ins = Vec::new();
        if frame.is_allocator() {
            modules.push(ALLOCATOR_MODULE.into());
            let run = |names: &&[&str]| names.iter().map(|name| Self::in_allocator(name, &modules)).collect();
            stand_ins.extend(allocators::in_valgrind(symbol).iter().map(run));
            if let Some(plain) = allocators::plain_form(symbol) {
                stand_ins.extend([&[plain][..], &[plain, symbol]].iter().map(run));
            }
        }
        modules.extend(is_replaced.then(|| ALLOCATOR_MODULE.into()));
        Self { functions, modules, files, line: frame.line, is_replaced, stand_ins }
    }

    fn in_allocator(function: &str, modules: &[String]) -> Self {
        Self { functions: vec![function.into()], modules: modules.into(), ..Self::default() }
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        let frames = std::iter::once(self).chain(self.stand_ins.iter().flatten());
        frames.flat_map(|it| it.functions.iter().chain(&it.modules).chain(&it.files)).map(String::as_str)
    }
}

impl Entry {
    pub fn matches(&self, stack: &[&Aliases], indirect: bool) -> bool {
        let Some((allocator, callers)) = stack.split_first() else { return false };
        let covers = |stack: &[&Aliases]| {
            glob::matches(&self.frames, stack, |pattern| *pattern == FramePattern::Any, |pattern, it| pattern.fits(it))
        };
        let replaced = callers.iter().take_while(|frame| frame.is_replaced).count();
        let with_top = |top: &Vec<Aliases>| covers(&Vec::from_iter(top.iter().chain(callers.iter().copied())));
        let with_operator = |operator: &Vec<Aliases>| {
            let stack = Vec::from_iter([*allocator].into_iter().chain(operator).chain(callers[1..].iter().copied()));
            covers(&stack) || covers(&stack[1..])
        };
        (if indirect { self.indirect } else { self.direct })
            && ((0..=replaced).any(|start| covers(&stack[start..]))
                || allocator.stand_ins.iter().any(with_top)
                || callers.first().is_some_and(|it| it.stand_ins.iter().any(with_operator)))
    }
}

impl FramePattern {
    /// Two parts of a name are not compared. Frames here have no symbol version, as in `fopen@@GLIBC_2.2.5`. And for an
    /// inlined template, valgrind has the arguments as the compiler spells them, which is not as a demangler does.
    pub fn function(name: &str) -> Self {
        let name = name.split_once('@').map_or(name, |(name, _version)| name);
        let template = name.split_once('<').filter(|(base, _)| !base.ends_with("operator") && !base.contains('*'));
        Self::Function(Glob::whole(&template.map_or(name.into(), |(base, _)| format!("{base}<*"))))
    }

    pub fn glob(&self) -> Option<&Glob> {
        match self {
            Self::Function(glob) | Self::Module(glob) | Self::Source(glob, _) => Some(glob),
            Self::Any => None,
        }
    }

    fn fits(&self, frame: &Aliases) -> bool {
        let any = |glob: &Glob, names: &[String]| names.iter().any(|name| glob.matches(name));
        match self {
            Self::Function(glob) => any(glob, &frame.functions),
            Self::Module(glob) => any(glob, &frame.modules),
            Self::Source(glob, line) => any(glob, &frame.files) && line.is_none_or(|line| frame.line == Some(line)),
            Self::Any => true,
        }
    }
}

/// valgrind knows an inlined function only by its bare name, `add` for `Cart<long>::add(int)`, or not at all.
fn inlined_names(frame: &Frame) -> impl Iterator<Item = &str> {
    [bare_name(frame.function.as_deref().unwrap_or_default()), "UnknownInlinedFun"].into_iter()
}
