//! A collection's garbage as a leak report, for an interface whose client means to free every collectable block.
//!
//! That interface keeps each block's stack. The grouping and the report are those of any other check.

use hunkgc_report_format::{Findings, Occasion};

use super::record::trie::{self, StackKey};
use super::record::{self, Allocator};
use super::report::settings::{self, Settings};
use super::search::catalog::{Catalog, Provenance};
use super::search::graph::Graph;
use super::search::groups::{self, Suspects};
use super::search::reachability::Failure;
use super::search::references::References;
use super::{ARE_CHECKED, report};
use crate::base::address::Span;
use crate::base::fallible;
use crate::base::text::Text;
use crate::collect::cycle::Cycle;
use crate::heap::page::Page;
use crate::heap::page::block::Block;
use crate::os::libc::threads::Fork;
use crate::os::unwind::call_with_frame;
use crate::os::unwind::walk::Frame;

/// A stack that was recorded, or none if memory was short.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Callers(Option<core::num::NonZeroU32>);

/// The calling thread's stack. A report leaves out its innermost frames, which are the library's.
#[unsafe(naked)]
pub extern "C" fn callers() -> Callers {
    extern "C" fn from(_: usize, _: usize, _: usize, frame: Frame) -> Callers {
        record::refresh_for_sample();
        Callers(trie::capture(Allocator::Malloc, frame).map(|key| key.0))
    }
    call_with_frame!(from)
}

/// What the interface knows of its blocks. The world is stopped when it is asked.
pub trait Origins {
    fn callers(&self, block: Block) -> Callers;
    /// The part that the client asked for.
    fn data(&self, block: Block) -> Span;
    /// What to show as the innermost frame.
    fn allocator(&self, block: Block) -> Text<256>;
    /// It may be empty.
    fn type_name(&self, block: Block) -> Text<64>;
}

/// One check, from before its collection until after it.
pub struct GarbageCheck {
    settings: Option<Settings>,
    findings: Result<Findings, Failure>,
}

impl GarbageCheck {
    /// Reads the options. The world must be running, since this calls the program's `__lsan_default_*` functions.
    pub fn new() -> GarbageCheck {
        let settings = Settings::gather(settings::variable(c"LSAN_OPTIONS")).and_then(|settings| settings.current());
        GarbageCheck { settings, findings: Ok(Findings::default()) }
    }

    /// Takes every block that `cycle` has left unmarked for a leak.
    pub fn examine(&mut self, cycle: &Cycle, origins: &dyn Origins) {
        let findings = self.settings.as_ref().and_then(|settings| find(cycle, origins, settings));
        self.findings = findings.ok_or(Failure::NoMemory);
    }

    /// Reports the leaks, if there were any. Returns how many blocks were not suppressed.
    pub fn report(self) -> u64 {
        let options = self.settings.map(|settings| settings.options).unwrap_or_default();
        let leaked = self.findings.and_then(|findings| match findings.leaks.len() {
            0 => Ok(0),
            _ => report::hand_in(findings, Occasion::Call, options, libc::STDERR_FILENO).map(|it| it.leaked_blocks),
        });
        leaked.inspect_err(|failure| report::complain(libc::STDERR_FILENO, failure)).unwrap_or(0)
    }
}

impl Default for GarbageCheck {
    fn default() -> GarbageCheck {
        GarbageCheck::new()
    }
}

fn find(cycle: &Cycle, origins: &dyn Origins, settings: &Settings) -> Option<Findings> {
    let garbage = cycle.condemned.pages().flat_map(Page::unmarked_blocks);
    let graph = References::with(cycle.pause, false, |references| Graph::of(garbage, references))?;
    if graph.nodes.is_empty() {
        return Some(Findings::default());
    }
    let key_of = |block| origins.callers(block).0.map(StackKey);
    let describe = &|block: Block| {
        let data = origins.data(block);
        (key_of(block).map_or(Provenance::Sized(data.len(), block.type_id()), Provenance::Recorded), data)
    };
    // The library's frames do not count towards the depth, so stacks are cut further down.
    let mut catalog = Catalog::new(usize::MAX);
    // One block for each stack, in the order of their numbers.
    let mut examples = Vec::new();
    for (block, key) in graph.nodes.iter().filter_map(|node| Some((node.block, key_of(node.block)?))) {
        if catalog.stack(key)? as usize == examples.len() {
            fallible::try_push(&mut examples, block)?;
        }
    }
    let suspects = Suspects { can_leak: |_| true, describe };
    let (leaks, site_sets) = groups::of(&graph, suspects, settings.check, &mut catalog)?;
    let mut findings = Findings { leaks, site_sets, ..catalog.into_findings()? };
    let library =
        findings.modules.iter().map(|it| it.start..it.end).rfind(|it| it.contains(&(find as *const () as u64)));
    for (stack, &block) in findings.stacks.iter_mut().zip(&examples) {
        let own = stack.returns.iter().take_while(|at| library.as_ref().is_some_and(|it| it.contains(at))).count();
        stack.returns.drain(..own);
        stack.returns.truncate(settings.check.depth);
        stack.allocator = fallible::try_copy(origins.allocator(block).as_bytes())?;
    }
    for origin in findings.leaks.iter_mut().map(|group| &mut group.origin) {
        if let Some(id) = origin.stack {
            origin.type_name = fallible::try_copy(origins.type_name(examples[id as usize]).as_bytes())?;
        }
    }
    Some(findings)
}

/// Takes the locks of recording for a `fork`, in a build whose own handlers leave them out.
pub fn at_fork(step: Fork) {
    if !ARE_CHECKED {
        record::at_fork(step);
    }
}
