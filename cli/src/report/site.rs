//! How frames and origins are put into words, and which frame of a stack stands for it.

use super::{Code, Frame, Module, Origin, base_name};
use std::collections::BTreeSet;

/// Libraries and functions that allocate for their callers: naming one says nothing about a leak, and suppressing one
/// would hide unrelated leaks.
const RUNTIME_MODULES: &[&str] =
    &["libc.so", "libstdc++.so", "libc++.so", "libc++abi.so", "ld-linux", "ld-musl", "libhunkgc"];
const RUNTIME_PREFIXES: &[&str] =
    &["operator new", "std::", "__gnu_cxx::", "alloc::", "core::", "hashbrown::", "__rust", "__rdl_"];
const RUNTIME_SOURCES: &[&str] = &["/include/c++/", "/rustc/"];
const WRAPPERS: &[&str] =
    &["xmalloc", "xcalloc", "xrealloc", "xstrdup", "g_malloc", "g_malloc0", "g_realloc", "g_strdup"];

impl Code {
    pub fn module_path(&self, frame: &Frame) -> Option<&str> {
        frame.module.map(|id| self.modules[id].path.as_str())
    }

    /// A stack without its start-up frames.
    pub fn own_frames<'a>(&'a self, stack: &'a [usize]) -> impl Iterator<Item = &'a Frame> + Clone {
        stack.iter().map(|&id| &self.frames[id]).filter(|frame| !frame.startup)
    }

    /// The innermost frame of the program's own code, or failing that the allocator's caller.
    pub fn site_frame<'a>(&'a self, stack: &'a [usize]) -> Option<&'a Frame> {
        let callers = self.own_frames(stack).skip(1);
        callers
            .clone()
            .find(|frame| !self.is_runtime(frame))
            .or(callers.clone().next())
            .or(self.own_frames(stack).next())
    }

    /// `make_ring ring.c:26`, or without a stack `48-byte blocks`.
    pub fn site(&self, origin: &Origin) -> String {
        let place = match self.site_frame(&origin.stack) {
            Some(frame) => self.describe(frame),
            None => format!("{}-byte blocks", origin.size.unwrap_or(0)),
        };
        match &origin.type_name {
            Some(name) => format!("{place} (type {name})"),
            None => place,
        }
    }

    /// The function, and the best that is known of its place.
    pub fn describe(&self, frame: &Frame) -> String {
        let place = match (&frame.file, frame.line, self.module_path(frame)) {
            (Some(file), Some(line), _) => Some(format!("{}:{line}", base_name(file))),
            (_, _, Some(module)) => Some(format!("({}+{:#x})", base_name(module), frame.offset)),
            _ => frame.function.is_none().then(|| format!("{:#x}", frame.address)),
        };
        [frame.function.clone(), place].into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// The modules in which a frame of the program's own has no name.
    pub fn nameless_modules(&self) -> impl Iterator<Item = &Module> {
        let nameless = self.frames.iter().filter(|it| it.function.is_none() && !it.startup && !self.is_runtime(it));
        BTreeSet::from_iter(nameless.filter_map(|frame| frame.module)).into_iter().map(|id| &self.modules[id])
    }

    pub(super) fn is_runtime(&self, frame: &Frame) -> bool {
        let module = base_name(self.module_path(frame).unwrap_or_default());
        let function = frame.function.as_deref().unwrap_or_default().trim_start_matches('<');
        RUNTIME_MODULES.iter().any(|name| module.starts_with(name))
            || RUNTIME_PREFIXES.iter().any(|prefix| function.starts_with(prefix))
            || RUNTIME_SOURCES.iter().any(|part| frame.file.as_ref().is_some_and(|file| file.contains(part)))
            || WRAPPERS.contains(&function)
    }
}
