//! Audits: the findings must be those that the model gives.

use std::collections::BTreeMap;
use std::ffi::c_void;

use hunkgc::ffi::audit::gc_finding_kind::*;
use hunkgc::ffi::audit::{GC_AUDIT_REPAIR, gc_finding, gc_heap_audit};

use super::layout::first_word;
use super::model::{Id, Ids, Kind, Role};
use super::subject::Subject;

#[derive(Default)]
struct Findings {
    ids: BTreeMap<usize, Id>,
    direct: Ids,
    indirect: Ids,
    borrowed: Ids,
    /// The references found, where the stored count differs.
    miscounted: BTreeMap<Id, usize>,
}

extern "C" fn record(finding: *const gc_finding, findings: *mut c_void) {
    // SAFETY: the library passes a finding, and the argument that `audit` gave it.
    let (finding, findings) = unsafe { (&*finding, &mut *findings.cast::<Findings>()) };
    let id = findings.ids[&(finding.block as usize)];
    assert!(match finding.kind {
        GC_FINDING_LEAK => findings.direct.insert(id),
        GC_FINDING_INDIRECT_LEAK => findings.indirect.insert(id),
        GC_FINDING_ONLY_BORROWED => findings.borrowed.insert(id),
        GC_FINDING_WRONG_COUNT => findings.miscounted.insert(id, finding.found as usize).is_none(),
        GC_FINDING_ALIAS | GC_FINDING_DANGLING => false,
    });
}

impl Subject {
    pub fn audit(&mut self, repairs: bool) {
        let repairs = repairs && self.is_private();
        let ids = self.graph.nodes.iter().map(|(&id, node)| (node.address, id)).collect();
        let (mut found, flags) = (Findings { ids, ..Findings::default() }, if repairs { GC_AUDIT_REPAIR } else { 0 });
        // SAFETY: the heap is live, or NULL, and the callback gets the findings.
        unsafe { gc_heap_audit(self.heap, flags, Some(record), (&raw mut found).cast()) };

        let reachable =
            self.graph.mark(Ids::new(), self.graph.select(|node| node.pins > 0 || node.kind == Kind::Roots));
        let leaks = &found.direct | &found.indirect;
        assert!(leaks.is_disjoint(&reachable) && found.direct.is_disjoint(&found.indirect));
        self.tally.leaks += leaks.len();
        if self.is_private() {
            assert_eq!(leaks, &self.graph.select(|_| true) - &reachable);
            self.check_heads(&found.direct, &reachable);
            self.check_counts(&found, &reachable);
        }
        if repairs {
            let held = self.graph.held(&reachable);
            for (id, count) in found.miscounted.into_iter().filter(|(id, _)| !held.contains(id)) {
                self.graph.nodes.get_mut(&id).unwrap().words.insert(0, first_word(id, count));
            }
            self.forget(&leaks);
        }
        self.compare();
    }

    /// The direct leaks lead to all the others, and never to each other.
    fn check_heads(&self, heads: &Ids, reachable: &Ids) {
        assert_eq!(self.graph.mark(reachable.clone(), heads.clone()).len(), self.graph.nodes.len());
        let mut seen = reachable.clone();
        for &head in heads {
            let mut pending = vec![head];
            while let Some(id) = pending.pop() {
                assert!(id == head || !heads.contains(&id), "the direct leak {head} leads to {id}, which is one too");
                if seen.insert(id) {
                    pending.extend(self.graph.nodes[&id].strong_targets());
                }
            }
        }
    }

    fn check_counts(&self, found: &Findings, reachable: &Ids) {
        let counted = &self.graph.select(|node| node.kind == Kind::Bitmap) & reachable;
        let mut counts: BTreeMap<Id, (usize, bool)> = counted.into_iter().map(|id| (id, (0, false))).collect();
        for (_, role, target) in reachable.iter().flat_map(|id| self.graph.nodes[id].references()) {
            match (counts.get_mut(&target), role) {
                (Some((_, is_borrowed)), Role::Conservative) => *is_borrowed = true,
                (Some((count, _)), Role::Plain | Role::Boxed | Role::Offset) => *count += 1,
                _ => {}
            }
        }
        let borrowed: Ids = counts.extract_if(.., |_, count| *count == (0, true)).map(|(id, _)| id).collect();
        let is_wrong = |&(id, count): &(Id, usize)| self.graph.nodes[&id].words[&0] != first_word(id, count);
        assert_eq!(found.borrowed, borrowed);
        assert_eq!(found.miscounted, counts.into_iter().map(|(id, (count, _))| (id, count)).filter(is_wrong).collect());
    }
}
