//! An audit of one heap: what it finds, how that is printed, and repair.

use super::counts::{self, Counts};
use super::describe::FirstWords;
use super::directness::{self, Directness};
use crate::base::address::{Address, Span};
use crate::base::fallible;
use crate::base::text::Escaped;
use crate::collect::heaps::AnyHeap;
use crate::collect::inhibit::InternalInhibition;
use crate::collect::pause::{self, Pause, Terms};
use crate::collect::visitors::{self, MarkVisitor};
use crate::heap::page::Page;
use crate::heap::page::block::Block;
use crate::heap::page::kind::{Kind, TypeId};
use crate::leaks::search::reachability::{Failure, Reachability};
use crate::malloc::free;
use crate::os::output::say;
use crate::trace::counted::{self, StoredCount};
use crate::trace::{Marker, Thoroughness, types};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Leak,
    IndirectLeak,
    WrongCount,
    Alias,
    OnlyBorrowed,
    Dangling,
}

#[derive(Clone, Copy)]
pub struct Finding {
    pub fault: Fault,
    pub type_id: TypeId,
    pub address: Address,
    pub size: usize,
    pub stored: u64,
    pub found: u64,
    /// A pin or a conservative word may stand for a reference that was not counted.
    is_held: bool,
}

impl Finding {
    fn about(block: Block, fault: Fault) -> Finding {
        // SAFETY: only `find` comes here, with live blocks of a heap at rest.
        let stored = StoredCount::of(block).map_or(0, |field| unsafe { field.get() });
        Finding {
            fault,
            type_id: block.type_id(),
            address: block.address(),
            size: block.size(),
            stored,
            found: 0,
            is_held: false,
        }
    }

    fn is_leak(&self) -> bool {
        self.fault <= Fault::IndirectLeak
    }

    pub fn print(&self) {
        let Finding { address, size, stored, found, .. } = *self;
        let (name, words) = (Escaped(types::name(self.type_id)), FirstWords(Span::sized(address, size)));
        let block = format_args!("{size}-byte {name} block at {address}");
        match self.fault {
            Fault::Leak => say!("leak of the {block}: {words}"),
            Fault::IndirectLeak => say!("indirect leak of the {block}: {words}"),
            Fault::WrongCount => {
                say!("wrong count in the {block}, which stores {stored} but has {found} references: {words}")
            }
            Fault::Alias => say!("alias of the unique {block}, which has {found} references: {words}"),
            Fault::OnlyBorrowed => say!("only borrowed references to the {block}, which stores {stored}: {words}"),
            Fault::Dangling => say!("dangling reference to {address}, which is free memory"),
        }
    }
}

fn find(reachability: &Reachability) -> Result<Vec<Finding>, Failure> {
    let (pause, counts) = (reachability.pause, Counts::new(reachability)?);
    let (visitor, is_private) =
        (MarkVisitor::new(pause.tracer(), true).observed_by(Some(&counts)), pause.world().is_none());
    if reachability.mark(&reachability.roots(Span::EMPTY)?, visitor)? == Thoroughness::Rescanned {
        return Err(Failure::NoMemory);
    }
    let (mut findings, mut has_room) = (Vec::new(), true);
    let mut add = |finding| has_room &= fallible::try_push(&mut findings, finding).is_some();

    let is_leak = |block| is_private || counted::can_leak(block);
    directness::classify(reachability, &pause.attachments(), &is_leak, &mut |block, directness| {
        add(Finding::about(block, if directness == Directness::Direct { Fault::Leak } else { Fault::IndirectLeak }))
    })?;
    let typed = pause.pages().filter(|page| page.kind() == Kind::Typed);
    for block in typed.flat_map(Page::marked_blocks) {
        let Some(known) = counts::audited_type(block) else { continue };
        let (found, is_borrowed) = counts.of(block);
        let finding = Finding { found, is_held: block.is_held(), ..Finding::about(block, Fault::WrongCount) };
        match StoredCount::of(block) {
            Some(_) if found == 0 && is_borrowed => add(Finding { fault: Fault::OnlyBorrowed, ..finding }),
            Some(_) if found != finding.stored => add(finding),
            _ => {}
        }
        if known.is_unique && found > 1 {
            add(Finding { fault: Fault::Alias, ..finding });
        }
    }
    for address in counts.take_dangling()? {
        add(Finding {
            fault: Fault::Dangling,
            type_id: TypeId(0),
            address,
            size: 0,
            stored: 0,
            found: 0,
            is_held: false,
        });
    }
    if has_room { Ok(findings) } else { Err(Failure::NoMemory) }
}

/// Audits a heap, and runs `then` while its marks still stand.
fn search(owner: AnyHeap, then: impl FnOnce(&Pause)) -> Result<Vec<Finding>, Failure> {
    let examine = |pause: &Pause| {
        let reachability = Reachability::begin(pause);
        find(&reachability).inspect(|_| then(pause))
    };
    pause::pause(owner, Terms::for_search(true), examine).map_err(Failure::Roots)?
}

/// Audits a heap, and passes each finding to `report` once the heap runs again. Returns how many there were.
///
/// Only a private heap may be repaired.
pub fn audit(owner: AnyHeap, repairs: bool, report: impl FnMut(&Finding)) -> Result<usize, Failure> {
    // The findings are no roots, and another thread's collection must not free their blocks before they are shown.
    let inhibition = matches!(owner, AnyHeap::Process).then(InternalInhibition::begin);
    let findings = search(owner, |_| {}).inspect(|findings| findings.iter().for_each(report));
    drop(inhibition);
    let findings = findings?;
    let count = findings.len();
    if repairs && count > 0 {
        repair(owner, findings)?;
    }
    Ok(count)
}

/// Mends what was `reported` and is still so: the program has run since, and may have rescued or freed a block.
fn repair(owner: AnyHeap, mut reported: Vec<Finding>) -> Result<(), Failure> {
    let key = |finding: &Finding| (finding.address, finding.fault.max(Fault::IndirectLeak));
    reported.sort_unstable_by_key(key);
    let current = search(owner, |pause| {
        let callbacks = |marker: &mut Marker| pause.visit_callbacks(marker);
        visitors::clear_weak_slots(pause.tracer(), pause.pages(), &callbacks, &|block| !block.survives());
    })?;
    for finding in current.iter().filter(|finding| reported.binary_search_by_key(&key(finding), key).is_ok()) {
        if finding.is_leak() {
            free::free(finding.address);
        } else if finding.fault == Fault::WrongCount && !finding.is_held {
            let block = owner.heap().directory.hunk_at(finding.address);
            // SAFETY: the last search found the block live, and only this thread uses a private heap.
            unsafe { block.and_then(StoredCount::of).expect("a counted block").set(finding.found) };
        }
    }
    Ok(())
}
