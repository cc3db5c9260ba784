//! What grew between two snapshots of a process, and which roots hold it.

use super::naming::module_at;
use super::{Amount, Namer, Origin, base_name, lossy};
use hunkgc_report_format::{Findings, Holder, Root};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// Reachable blocks of one origin that take more bytes than they did.
pub struct Growth {
    pub origin: Origin,
    pub grown: Amount,
    pub now: Amount,
    /// The roots whose share grew, by how much.
    pub holders: Vec<Holding>,
}

pub struct Holding {
    pub root: String,
    pub grown: Amount,
    pub path: Vec<Step>,
    pub shortened: bool,
}

pub struct Step {
    pub origin: Origin,
    pub blocks: u64,
    pub offset: Option<u64>,
}

#[derive(Default)]
struct Share<'a> {
    before: Amount,
    after: Amount,
    /// The largest part of `after`, whose path stands for all.
    example: Option<(Amount, &'a Holder)>,
}

/// Largest growth first. `threads` has the threads' names.
pub fn compare(before: &Findings, after: &Findings, threads: &HashMap<u32, String>, namer: &mut Namer) -> Vec<Growth> {
    let mut origins = BTreeMap::<Origin, BTreeMap<String, Share>>::new();
    for (findings, is_after) in [(before, false), (after, true)] {
        for group in &findings.live {
            let root = group.holder.as_ref().map(|holder| name_root(holder.root, findings, threads, namer));
            let shares = origins.entry(namer.origin(findings, &group.origin)).or_default();
            let share = shares.entry(root.unwrap_or_default()).or_default();
            let amount = group.amount.into();
            *(if is_after { &mut share.after } else { &mut share.before }) += amount;
            if is_after && share.example.is_none_or(|(largest, _)| largest < amount) {
                share.example = group.holder.as_ref().map(|holder| (amount, holder));
            }
        }
    }
    let mut growths = Vec::new();
    for (origin, shares) in origins {
        let now: Amount = shares.values().map(|share| share.after).sum();
        let grown = now.less(shares.values().map(|share| share.before).sum());
        if grown.bytes > 0 {
            let mut holders: Vec<_> = shares.into_iter().filter_map(|share| holding(share, after, namer)).collect();
            holders.sort_by_key(|holding| Reverse(holding.grown));
            growths.push(Growth { origin, grown, now, holders });
        }
    }
    growths.sort_by_key(|growth| Reverse(growth.grown));
    growths
}

fn holding((root, share): (String, Share), findings: &Findings, namer: &mut Namer) -> Option<Holding> {
    let grown = share.after.less(share.before);
    let (_, holder) = share.example.filter(|_| grown.bytes > 0)?;
    let path = holder.path.iter().map(|step| Step {
        origin: namer.origin(findings, &step.origin),
        blocks: step.blocks,
        offset: step.offset,
    });
    Some(Holding { root, grown, path: path.collect(), shortened: holder.shortened })
}

/// All words of one variable get one name, so that a table counts as one root.
fn name_root(root: Root, findings: &Findings, threads: &HashMap<u32, String>, namer: &mut Namer) -> String {
    let thread = |tid| threads.get(&tid).map_or(format!("thread {tid}"), |name| format!("thread {tid} ({name})"));
    match root {
        Root::Static { address } => {
            let Some(module) = module_at(findings, address, u32::MAX) else { return format!("data at {address:#x}") };
            let path = lossy(&module.path);
            match namer.symbol(findings, address) {
                Some((name, _)) => format!("the global {name} in {}", base_name(&path)),
                None => format!("the global at {}+{:#x}", base_name(&path), address.wrapping_sub(module.bias)),
            }
        }
        Root::Stack { tid } => format!("the stack of {}", thread(tid)),
        Root::ThreadLocal { tid } => format!("thread-local data of {}", thread(tid)),
        Root::Mapping { address } => format!("the mapping at {address:#x}"),
        Root::Registered { address } => format!("the registered root at {address:#x}"),
        Root::Kept => "a pinned or ignored block".into(),
        Root::Kernel => "a word that the kernel keeps, as for epoll or a timer".into(),
    }
}
