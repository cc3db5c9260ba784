use hunkgc_report_format::delivery::{Ending, Run, Verdict};
use hunkgc_report_format::*;
use std::collections::{BTreeSet, HashMap};

fn random(state: &mut u64, below: usize) -> usize {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    (*state >> 33) as usize % below
}

fn example() -> Findings {
    let origin = Origin { stack: Some(0), size: 0, type_name: b"pair".into() };
    let amount = Amount { blocks: 1_000_000, bytes: u64::MAX };
    let direct = LeakGroup { origin: origin.clone(), amount, reached_from: Some(0), ..Default::default() };
    let path = vec![Step { origin: origin.clone(), blocks: 7, offset: Some(8) }];
    let holder =
        Some(Holder { root: Root::Static { address: 0x5555_0000_4010 }, size_class: 48, path, shortened: true });
    Findings {
        pid: 4711,
        program: b"./s\xffrver".into(),
        occasion: Occasion::Live,
        modules: vec![Module { path: b"/a.so".into(), unloaded: Some(3), ..Default::default() }],
        stacks: vec![Stack { allocator: b"calloc".into(), returns: vec![0x7fff_1234_5678, 1], epoch: 2 }],
        site_sets: vec![SiteSet::One { site: Site { stack: 0, indirect: true } }],
        leaks: vec![direct.clone(), LeakGroup { held_by: Some(0), ..direct }],
        live: vec![LiveGroup { origin, amount, holder, ..Default::default() }],
        ..Default::default()
    }
}

#[test]
fn findings_come_back_as_they_were_sent() {
    let bytes = example().encode().unwrap();
    assert_eq!(Findings::decode(&bytes), Ok(example()));
    assert!(bytes.len() < 200, "two million leaks took {} bytes", bytes.len());
}

#[test]
fn cut_foreign_and_newer_streams_are_told_apart() {
    let mut bytes = example().encode().unwrap();
    for length in 0..bytes.len() {
        assert_eq!(Findings::decode(&bytes[..length]), Err(DecodeError::Truncated));
    }
    assert_eq!(Findings::decode(&[b'x'; 40]), Err(DecodeError::Foreign));
    bytes[8] = 9;
    assert_eq!(Findings::decode(&bytes), Err(DecodeError::Version(9)));
}

#[test]
fn indices_out_of_range_are_refused() {
    let changes: [fn(&mut Findings); 4] = [
        |findings| findings.stacks.clear(),
        |findings| findings.leaks[0].reached_from = Some(1),
        |findings| findings.leaks[1].held_by = Some(1),
        |findings| findings.site_sets.push(SiteSet::Union { low: 0, high: 1 }),
    ];
    for change in changes {
        let mut findings = example();
        change(&mut findings);
        assert_eq!(Findings::decode(&findings.encode().unwrap()), Err(DecodeError::Damaged));
    }
}

#[test]
fn damaged_streams_never_panic() {
    let mut seed = 1;
    for _ in 0..20_000 {
        let mut bytes = example().encode().unwrap();
        let position = random(&mut seed, bytes.len());
        bytes[position] = random(&mut seed, 256) as u8;
        let _ = Findings::decode(&bytes);
    }
}

#[test]
fn site_sets_hold_their_members_and_equal_sets_have_one_id() {
    let (mut seed, mut sets) = (2, <SiteSets>::default());
    let mut made: Vec<(SiteSetId, BTreeSet<Site>)> = Vec::new();
    for stack in (0..12).chain([1000, u32::MAX]) {
        let site = Site { stack, indirect: stack % 3 == 0 };
        made.push((sets.one(site).unwrap(), [site].into()));
    }
    for _ in 0..3000 {
        let (a, b) = (&made[random(&mut seed, made.len())], &made[random(&mut seed, made.len())]);
        made.push((sets.union(a.0, b.0).unwrap(), &a.1 | &b.1));
    }
    let mut members: Vec<BTreeSet<Site>> = Vec::new();
    for set in sets.into_vec() {
        members.push(match set {
            SiteSet::One { site } => [site].into(),
            SiteSet::Union { low, high } => &members[low as usize] | &members[high as usize],
        });
    }
    let mut ids = HashMap::new();
    for (id, expected) in made {
        assert_eq!(members[id as usize], expected);
        assert_eq!(*ids.entry(expected).or_insert(id), id);
    }
}

#[test]
fn a_chain_through_many_sites_takes_few_nodes() {
    let (mut sets, mut chain) = (<SiteSets>::default(), None);
    for stack in 0..4096 {
        let site = sets.one(Site { stack, indirect: true }).unwrap();
        sets.include(&mut chain, Some(site)).unwrap();
    }
    assert!(sets.into_vec().len() < 4096 * 8);
}

#[test]
fn verdicts_and_the_run_variable_come_back_as_they_were_sent() {
    let verdict = Verdict { leaked_blocks: 1 << 40, ending: Ending::Failed };
    assert_eq!(Verdict::decode(verdict.encode()), Some(verdict));
    let run = Run { pid: 12, children: true, socket: "hunkgc-1" };
    assert_eq!(run.to_string(), "12:children:hunkgc-1");
    assert_eq!(Run::parse(b"12:children:hunkgc-1"), Some(run));
    assert_eq!(Run::parse(b"12"), None);
}
