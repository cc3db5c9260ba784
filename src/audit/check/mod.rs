//! A leak check of the process heap, from marking to findings.
//!
//! The collector's marker finds what is reachable. Only what it leaves unmarked is looked at more closely: [`graph`] lays
//! that out, and [`groups`] sums it up by origin. [`census`] sums up the rest, and [`holders`] also says what holds it.

pub mod catalog;
mod census;
mod graph;
mod groups;
mod holders;
mod references;

use catalog::Catalog;
use graph::Graph;
use hunkgc_report_format::Findings;
use references::References;

use super::roots::Roots;
use super::survey::{Failure, Survey};
use crate::collect::AnyHeap;
use crate::collect::halt::{Halt, STOPS};
use crate::collect::keeper::Keeper;
use crate::heap::process::HEAP;
use crate::os::stack::Context;
use crate::os::sys;
use crate::os::world::World;
use crate::trace::Tracer;
use crate::trace::pool::{self, Roster};

/// What to say about reachable blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reachable {
    Nothing,
    Totals,
    Holders,
}

#[derive(Clone, Copy)]
pub struct Plan {
    pub reachable: Reachable,
    pub shows_contents: bool,
    pub lists_objects: bool,
    /// Look for pointers at every byte.
    pub is_unaligned: bool,
    /// The most return addresses in a stack.
    pub depth: usize,
}

/// Stops the other threads, and checks. `own` stands for the calling one.
pub fn run(own: &Context, plan: Plan) -> Result<Findings, Failure> {
    HEAP.forbid_callbacks();
    pool::prepare(HEAP.footprint().in_use);
    let _turn = STOPS.enter();
    World::give_respite();
    let roster = Roster::freeze();
    let world = World::stop(own, &|thread| roster.includes(thread)).map_err(Failure::Roots)?;
    run_in(&world, own, &roster, plan)
}

/// Checks a `world` that is at rest.
pub fn run_in(world: &World, own: &Context, roster: &Roster, plan: Plan) -> Result<Findings, Failure> {
    let tracer = Tracer::new(&HEAP, core::ptr::null_mut(), own);
    let halt = Halt { owner: AnyHeap::Process, tracer, start_ns: sys::now_ns(), world: Some((world, roster)) };
    let survey = Survey::begin(&halt);
    let roots = survey.roots()?;
    halt.with_attachments(|attachments| survey.mark(&roots, Keeper::new(&halt.tracer, false), attachments))?;
    examine(&halt, &roots, plan).ok_or(Failure::NoMemory)
}

/// Draws the findings from the marks, unless memory is short.
fn examine(halt: &Halt, roots: &Roots, plan: Plan) -> Option<Findings> {
    let mut catalog = Catalog::new(plan.depth);
    if plan.is_unaligned {
        References::with(halt, true, |references| references.mark_unaligned(roots))?;
    }
    let graph = References::with(halt, plan.is_unaligned, Graph::of_unmarked)?;
    let (leaks, site_sets) = groups::of(&graph, plan, &mut catalog)?;
    let live = match plan.reachable {
        Reachable::Nothing => Vec::new(),
        Reachable::Totals => census::of_marked(&mut catalog)?,
        Reachable::Holders => {
            References::with(halt, plan.is_unaligned, |references| holders::of(halt, roots, references, &mut catalog))?
        }
    };
    Some(Findings { leaks, site_sets, live, ..catalog.into_findings()? })
}
