//! Names the frames of a saved report from debug files that were not at hand when it was made.

use super::{Code, Frame, Report};
use crate::symbols::Symbols;
use hunkgc_report_format as raw;
use std::collections::HashSet;

impl Report {
    /// Frames that have a line stay as they are, and so do those of a module with no build id to check a file against.
    pub fn name_later(&mut self, symbols: &mut Symbols) {
        let is_known = |frame: &&Frame| frame.line.is_some() || frame.inlined;
        let known = HashSet::<_>::from_iter(self.code.frames.iter().filter(is_known).map(|it| (it.module, it.offset)));
        // What each frame has become: the functions that were inlined into it, and then itself.
        let mut expanded = Vec::new();
        let mut has_changed = false;
        for id in 0..self.code.frames.len() {
            let frame = &self.code.frames[id];
            let is_known = known.contains(&(frame.module, frame.offset));
            let mut frames = if is_known { Vec::new() } else { rename(&self.code, frame, self.pid, symbols) };
            if let Some(outermost) = frames.pop().filter(|new| new.function.is_some() && new != frame) {
                (self.code.frames[id], has_changed) = (outermost, true);
            }
            let first = self.code.frames.len();
            self.code.frames.extend(frames);
            expanded.push(Vec::from_iter((first..self.code.frames.len()).chain([id])));
        }
        if !has_changed && self.code.frames.len() == expanded.len() {
            return;
        }
        let leaked = self.leaks.iter_mut().flat_map(|leak| std::iter::once(&mut leak.direct).chain(&mut leak.indirect));
        for group in leaked.chain(&mut self.live) {
            group.origin.stack = group.origin.stack.iter().flat_map(|&id| &expanded[id]).copied().collect();
            group.site = self.code.site(&group.origin);
        }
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
