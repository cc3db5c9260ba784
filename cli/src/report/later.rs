//! Names the frames of a saved report or profile from debug files that were not at hand when it was made.

use super::profile::Profile;
use super::{Code, Frame, Leak, Origin, Report};
use crate::symbols::Symbols;
use hunkgc_report_format as raw;
use std::collections::HashSet;

impl Report {
    pub fn name_later(&mut self, symbols: &mut Symbols) {
        let Some(expanded) = self.code.name_later(self.pid, symbols) else { return };
        let leaked = self.leaks.iter_mut().flat_map(Leak::groups_mut);
        for group in leaked.chain(&mut self.live) {
            group.origin.stack = expand(&group.origin.stack, &expanded);
            group.site = self.code.site(&group.origin);
        }
    }
}

impl Profile {
    pub fn name_later(&mut self, symbols: &mut Symbols) {
        let Some(expanded) = self.code.name_later(self.pid, symbols) else { return };
        for site in self.sites.iter_mut().filter(|site| !site.stack.is_empty()) {
            let origin = Origin { stack: expand(&site.stack, &expanded), ..Origin::default() };
            (site.site, site.stack) = (self.code.site(&origin), origin.stack);
        }
    }
}

fn expand(stack: &[usize], expanded: &[Vec<usize>]) -> Vec<usize> {
    stack.iter().flat_map(|&id| &expanded[id]).copied().collect()
}

impl Code {
    /// If any frame has changed, returns what each has become: the functions that were inlined into it, and then itself.
    ///
    /// Frames that have a line stay as they are, and so do those of a module with no build id to check a file against.
    fn name_later(&mut self, pid: u32, symbols: &mut Symbols) -> Option<Vec<Vec<usize>>> {
        let is_known = |frame: &&Frame| frame.line.is_some() || frame.inlined;
        let known = HashSet::<_>::from_iter(self.frames.iter().filter(is_known).map(|it| (it.module, it.offset)));
        let mut expanded = Vec::new();
        let mut has_changed = false;
        for id in 0..self.frames.len() {
            let frame = &self.frames[id];
            let is_known = known.contains(&(frame.module, frame.offset));
            let mut frames = if is_known { Vec::new() } else { rename(self, frame, pid, symbols) };
            if let Some(outermost) = frames.pop().filter(|new| new.function.is_some() && new != frame) {
                (self.frames[id], has_changed) = (outermost, true);
            }
            let first = self.frames.len();
            self.frames.extend(frames);
            expanded.push(Vec::from_iter((first..self.frames.len()).chain([id])));
        }
        (has_changed || self.frames.len() > expanded.len()).then_some(expanded)
    }
}

fn rename(code: &Code, frame: &Frame, pid: u32, symbols: &mut Symbols) -> Vec<Frame> {
    let functions = match frame.module.map(|id| &code.modules[id]) {
        Some(module) => {
            let Some(build_id) = bytes_of(&module.build_id).filter(|id| !id.is_empty()) else { return Vec::new() };
            symbols.functions(
                &raw::Module { path: module.path.clone().into(), build_id, ..Default::default() },
                frame.offset,
            )
        }
        None if frame.function.is_none() => vec![symbols.generated(pid, frame.address)],
        None => Vec::new(),
    };
    frame.named(functions)
}

fn bytes_of(hex: &str) -> Option<Vec<u8>> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok()).collect()
}
