//! What grew and what shrank between two snapshots of a process, and which roots hold it. JSON is its exact image.

use super::account::Account;
use super::naming::module_at;
use super::turnover::{self, Change};
use super::{Amount, Code, Namer, Origin, base_name, lossy};
use hunkgc_report_format::{Findings, Holder, Root};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

pub struct Snapshot {
    pub findings: Findings,
    /// Nothing under a kernel that cannot give one.
    pub account: Option<Account>,
}

#[derive(Serialize)]
pub struct Comparison {
    pub pid: u32,
    pub program: String,
    pub seconds: f64,
    pub reachable: Both<Amount>,
    pub leaked: Both<Amount>,
    pub resident: Option<Both<Account>>,
    /// The bytes of new blocks that only took the place of others.
    pub turnover_bytes: u64,
    /// Largest first.
    pub grown: Vec<Growth>,
    pub shrunk: Vec<Growth>,
    #[serde(flatten)]
    pub code: Code,
}

#[derive(Serialize)]
pub struct Both<T> {
    pub before: T,
    pub after: T,
}

/// Reachable blocks of one origin that take more bytes than they did, or fewer.
#[derive(Serialize)]
pub struct Growth {
    pub site: String,
    /// By how much, after turnover.
    #[serde(flatten)]
    pub change: Amount,
    #[serde(flatten)]
    pub origin: Origin,
    pub now: Amount,
    /// The roots whose share has changed so, largest first.
    pub holders: Vec<Holding>,
}

#[derive(Serialize)]
pub struct Holding {
    pub root: String,
    #[serde(flatten)]
    pub change: Amount,
    /// Empty if the root holds none of the blocks now.
    pub path: Vec<Step>,
    pub shortened: bool,
}

#[derive(Serialize)]
pub struct Step {
    pub site: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub blocks: u64,
    pub offset: Option<u64>,
}

/// What one root holds of one origin and size class.
#[derive(Default)]
struct Share<'a> {
    before: Amount,
    after: Amount,
    /// The largest part of `after`, whose path stands for all.
    example: Option<(Amount, &'a Holder)>,
}

/// By origin, root and size class.
type Shares<'a> = BTreeMap<(Origin, String, u64), Share<'a>>;

/// `threads` has the threads' names.
pub fn compare(
    snapshots: Both<Snapshot>,
    over: Duration,
    threads: &HashMap<u32, String>,
    mut namer: Namer,
) -> Comparison {
    let (before, after) = (&snapshots.before.findings, &snapshots.after.findings);
    let shares = shares(before, after, threads, &mut namer);
    let mut changes = changes(&shares);
    let turnover_bytes = turnover::net_off(&mut changes);
    let (cells, mut grown, mut shrunk) = (Vec::from_iter(shares.iter().zip(&changes)), Vec::new(), Vec::new());
    for cells in cells.chunk_by(|(_, one), (_, other)| one.origin == other.origin) {
        let (change, has_grown) = total(cells);
        if change.bytes > 0 {
            let ((origin, ..), _) = cells[0].0;
            let by_root = cells.chunk_by(|(_, one), (_, other)| one.root == other.root);
            let mut holders = Vec::from_iter(by_root.filter_map(|cells| holding(cells, after, &mut namer)));
            holders.sort_by_key(|holding| Reverse(holding.change));
            let now = cells.iter().map(|((_, share), _)| share.after).sum();
            let growth = Growth { site: namer.code.site(origin), change, origin: origin.clone(), now, holders };
            if has_grown { grown.push(growth) } else { shrunk.push(growth) }
        }
    }
    [&mut grown, &mut shrunk].into_iter().for_each(|list| list.sort_by_key(|growth| Reverse(growth.change)));
    let both = |sum: fn(&Findings) -> Amount| Both { before: sum(before), after: sum(after) };
    Comparison {
        pid: after.pid,
        program: lossy(&after.program),
        seconds: over.as_secs_f64(),
        reachable: both(|all| all.live.iter().map(|group| Amount::from(group.amount)).sum()),
        leaked: both(|all| all.leaks.iter().map(|group| Amount::from(group.amount)).sum()),
        resident: snapshots.before.account.zip(snapshots.after.account).map(|(before, after)| Both { before, after }),
        turnover_bytes,
        grown,
        shrunk,
        code: namer.code,
    }
}

fn shares<'a>(
    before: &'a Findings,
    after: &'a Findings,
    threads: &HashMap<u32, String>,
    namer: &mut Namer,
) -> Shares<'a> {
    let mut shares = Shares::new();
    for (findings, is_after) in [(before, false), (after, true)] {
        for (group, holder) in findings.live.iter().filter_map(|group| Some((group, group.holder.as_ref()?))) {
            let root = name_root(holder.root, findings, threads, namer);
            let share = shares.entry((namer.origin(findings, &group.origin), root, holder.size_class)).or_default();
            let amount = group.amount.into();
            *(if is_after { &mut share.after } else { &mut share.before }) += amount;
            if is_after && share.example.is_none_or(|(largest, _)| largest < amount) {
                share.example = Some((amount, holder));
            }
        }
    }
    shares
}

/// One for each share, in order.
fn changes(shares: &Shares) -> Vec<Change> {
    let (mut origins, mut roots) = (HashMap::new(), HashMap::new());
    let changes = shares.iter().enumerate().map(|(position, ((origin, root, size_class), share))| Change {
        origin: *origins.entry(origin).or_insert(position),
        root: *roots.entry(root).or_insert(position),
        size_class: *size_class,
        population: share.before.blocks + share.after.blocks,
        blocks: share.after.blocks as f64 - share.before.blocks as f64,
        bytes: share.after.bytes as f64 - share.before.bytes as f64,
    });
    changes.collect()
}

type Cell<'a> = ((&'a (Origin, String, u64), &'a Share<'a>), &'a Change);

/// The size of the change, and whether it is a gain.
fn total(cells: &[Cell]) -> (Amount, bool) {
    let (bytes, blocks) = cells.iter().fold((0.0, 0.0), |sum, (_, it)| (sum.0 + it.bytes, sum.1 + it.blocks));
    (Amount { bytes: bytes.abs().round() as u64, blocks: (blocks * bytes.signum()).round() as u64 }, bytes > 0.0)
}

/// For the cells of one origin and root.
fn holding(cells: &[Cell], findings: &Findings, namer: &mut Namer) -> Option<Holding> {
    let change = Some(total(cells).0).filter(|change| change.bytes > 0)?;
    let (((_, root, _), share), _) = cells.iter().max_by_key(|(_, change)| change.bytes.abs() as u64)?;
    let holder = share.example.map(|(_, holder)| holder);
    let path = holder.iter().flat_map(|holder| &holder.path).map(|step| {
        let origin = namer.origin(findings, &step.origin);
        Step { site: namer.code.site(&origin), origin, blocks: step.blocks, offset: step.offset }
    });
    Some(Holding { root: root.clone(), change, path: path.collect(), shortened: holder.is_some_and(|it| it.shortened) })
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
