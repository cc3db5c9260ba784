//! A leak check of the process heap, from marking to findings.
//!
//! The collector's marker finds what is reachable: see [`reachability`], which starts from a [`root_set`]. Only what it
//! leaves unmarked is looked at more closely: [`graph`] lays that out, and [`groups`] sums it up by origin. [`census`]
//! sums up the rest, and [`holders`] also says what holds it, from the [`tree`] below each root.

pub mod catalog;
mod census;
pub(super) mod graph;
pub(super) mod groups;
mod holders;
pub mod reachability;
pub(super) mod references;
pub mod root_set;
mod tree;

use crate::base::address::Span;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::collect::heaps::AnyHeap;
use crate::collect::pause::{self, Pause, Terms};
use crate::collect::visitors::MarkVisitor;
use catalog::Catalog;
use graph::Graph;
use hunkgc_report_format::{Findings, LeakGroup};
use reachability::{Failure, Reachability};
use references::References;
use root_set::RootSet;
use tree::Tree;

/// What to say about reachable blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reachable {
    Nothing,
    Totals,
    /// With the start and the end of each variable that is one root, in order. Leaks are then only counted.
    Holders(&'static [[usize; 2]]),
}

#[derive(Clone, Copy)]
pub struct CheckOptions {
    pub reachable: Reachable,
    pub shows_contents: bool,
    pub lists_objects: bool,
    /// Look for pointers at every byte.
    pub is_unaligned: bool,
    /// The most return addresses in a stack.
    pub depth: usize,
    /// Copies of words that the kernel holds for the process. They are roots.
    pub kernel_words: Span,
}

/// Pauses the process heap on these terms, and checks it.
pub fn run(terms: Terms, options: CheckOptions) -> Result<Findings, Failure> {
    let check = |pause: &Pause| {
        pause.tracer().pointer_mask.set(references::pointer_mask());
        let reachability = Reachability::begin(pause);
        let roots = reachability.roots(options.kernel_words)?;
        reachability.mark(&roots, MarkVisitor::new(pause.tracer(), false))?;
        examine(&reachability, &roots, options).ok_or(Failure::NoMemory)
    };
    pause::pause(AnyHeap::Process, terms, check).map_err(Failure::Roots)?
}

/// Draws the findings from the marks, unless memory is short.
fn examine(reachability: &Reachability, roots: &RootSet, options: CheckOptions) -> Option<Findings> {
    let (pause, mut catalog) = (reachability.pause, Catalog::new(options.depth));
    if options.is_unaligned {
        References::with(pause, true, |references| references.mark_unaligned(pause, roots))?;
    }
    if let Reachable::Holders(variables) = options.reachable {
        let (leaked, reachable_blocks) = census::totals(pause);
        reachability.clear_marks();
        let tree = Tree::with_room(reachable_blocks, options.is_unaligned)?;
        let live = holders::of(pause, roots, variables, &tree, &mut catalog)?;
        let leaks = fallible::try_collect([LeakGroup { amount: leaked, ..LeakGroup::default() }])?;
        return Some(Findings { leaks, live, ..catalog.into_findings()? });
    }
    let graph = References::with(pause, options.is_unaligned, |references| Graph::of_unmarked(pause, references))?;
    let (leaks, site_sets) = groups::of(&graph, groups::Suspects::RECORDED, options, &mut catalog)?;
    let live =
        if options.reachable == Reachable::Totals { census::of_marked(pause, &mut catalog)? } else { Vec::new() };
    Some(Findings { leaks, site_sets, live, ..catalog.into_findings()? })
}
