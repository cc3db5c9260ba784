//! An audit of one heap: what it finds, how that is printed, and repair.

use super::counts::{self, Counts, StoredCount};
use super::describe::FirstWords;
use super::directness::{self, Directness};
use super::survey::{Failure, Survey};
use crate::collect::attachments::Attachments;
use crate::collect::keeper::{self, Keeper};
use crate::collect::{AnyHeap, blocks, policy};
use crate::heap::block::Block;
use crate::heap::kind::{Kind, TypeId};
use crate::os::output::{Escaped, say};
use crate::os::own;
use crate::os::relaxed::Relaxed;
use crate::trace::{Thoroughness, types};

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
    pub address: usize,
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
        let (name, words) = (Escaped(types::name(self.type_id)), FirstWords(address..address + size));
        let block = format_args!("{size}-byte {name} block at {address:#x}");
        match self.fault {
            Fault::Leak => say!("leak of the {block}: {words}"),
            Fault::IndirectLeak => say!("indirect leak of the {block}: {words}"),
            Fault::WrongCount => {
                say!("wrong count in the {block}, which stores {stored} but has {found} references: {words}")
            }
            Fault::Alias => say!("alias of the unique {block}, which has {found} references: {words}"),
            Fault::OnlyBorrowed => say!("only borrowed references to the {block}, which stores {stored}: {words}"),
            Fault::Dangling => say!("dangling reference to {address:#x}, which is free memory"),
        }
    }
}

fn find(survey: &Survey, attachments: &Attachments) -> Result<Vec<Finding>, Failure> {
    let (counts, is_private) = (Counts::new(survey)?, survey.halt.world.is_none());
    if survey.mark(&survey.roots()?, Keeper::new(&survey.halt.tracer, true).observed_by(Some(&counts)), attachments)?
        == Thoroughness::Rescanned
    {
        return Err(Failure::NoMemory);
    }
    let (mut findings, mut has_room) = (Vec::new(), true);
    let mut add = |finding| has_room &= own::try_push(&mut findings, finding).is_some();

    let is_leak = |block| is_private || counts::can_leak(block);
    directness::classify(survey, attachments, &is_leak, &mut |block, directness| {
        add(Finding::about(block, if directness == Directness::Direct { Fault::Leak } else { Fault::IndirectLeak }))
    })?;
    let typed = survey.pages().filter(|page| page.kind() == Kind::Typed);
    for block in typed.flat_map(|page| page.blocks(|word| page.live(word) & page.marks(word).get())) {
        let Some(known) = counts::audited_type(block) else { continue };
        let (found, is_borrowed) = counts.of(block);
        let is_held = block.page.held(block.word()).get() & block.bit() != 0;
        let finding = Finding { found, is_held, ..Finding::about(block, Fault::WrongCount) };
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
fn search(owner: AnyHeap, then: impl FnOnce(&Survey)) -> Result<Vec<Finding>, Failure> {
    let halted = owner.halt(|halt| {
        let survey = Survey::begin(halt);
        Ok(halt.with_attachments(|attachments| find(&survey, attachments)).inspect(|_| then(&survey)))
    });
    halted.map_err(Failure::Roots)?
}

/// Audits a heap, and passes each finding to `report` once the heap runs again. Returns how many there were.
pub fn audit(owner: AnyHeap, repairs: bool, report: impl FnMut(&Finding)) -> Result<usize, Failure> {
    // The findings are no roots, and another thread's collection must not free their blocks before they are shown.
    let shield = matches!(owner, AnyHeap::Process).then(policy::Shield::raise);
    let findings = search(owner, |_| {}).inspect(|findings| findings.iter().for_each(report));
    drop(shield);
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
    let current = search(owner, |survey| {
        let callbacks = |marker: &mut crate::trace::Marker| survey.halt.visit_callbacks(marker);
        keeper::clear_weak_slots(&survey.halt.tracer, survey.pages(), &callbacks, &|block| !block.survives());
    })?;
    for finding in current.iter().filter(|finding| reported.binary_search_by_key(&key(finding), key).is_ok()) {
        if finding.is_leak() {
            blocks::free(finding.address);
        } else if finding.fault == Fault::WrongCount && !finding.is_held {
            let block = owner.heap().directory.hunk_at(finding.address);
            // SAFETY: the last search found the block live, and only this thread uses a private heap.
            unsafe { block.and_then(StoredCount::of).expect("a counted block").set(finding.found) };
        }
    }
    Ok(())
}
