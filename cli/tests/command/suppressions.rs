use crate::scene::{Scene, assert_has};
use hunkgc_report_format::SiteSet;
use hunkgc_report_format::delivery::{Ending, Verdict};

#[test]
fn a_suppression_hides_what_its_blocks_reach_and_no_more() {
    let scene = Scene::new();
    let mut findings = scene.ring("-O2");
    let head = "{\nhead\nMemcheck:Leak\nmatch-leak-kinds: definite\nfun:calloc\nfun:make_ring\n}";
    for (text, remaining, used) in [
        ("leak:^calloc$", 0, "      4        152 ^calloc$\n"),
        (head, 0, "      4        152 head\n"),
        ("leak:unused\nleak:make_tail", 3, "template\n      1          8 make_tail\n---"),
        ("leak:libc.so\nleak:_start", 4, "SUMMARY"),
    ] {
        findings.options.default_suppressions = text.into();
        let (verdict, report) = scene.deliver(&findings);
        let ending = if remaining == 0 { Ending::Unchanged } else { Ending::Leaked };
        assert_eq!(verdict, Verdict { leaked_blocks: remaining, ending }, "{text}");
        assert_has(&report, used);
    }
}

#[test]
fn any_site_that_reaches_a_block_can_hide_it() {
    let scene = Scene::new();
    let mut findings = scene.ring("-O2");
    findings.options.default_suppressions = b"leak:make_tail".into();
    for _ in 0..2 {
        assert_eq!(scene.deliver(&findings).0.leaked_blocks, 3);
        for set in &mut findings.site_sets {
            if let SiteSet::Union { low, high } = set {
                std::mem::swap(low, high);
            }
        }
    }
}

#[test]
fn a_file_is_found_beside_the_executable_and_its_good_lines_apply() {
    let scene = Scene::new();
    let mut findings = scene.ring("-O2");
    scene.write("known", "\u{feff}# ours\r\nmake_ring\r\n leak:ring.c ");
    findings.directory = b"/".into();
    (findings.options.suppressions, findings.options.print_suppressions) = (vec![b"known".into()], false);
    let (verdict, text) = scene.deliver(&findings);
    assert_eq!(verdict.leaked_blocks, 0);
    assert_eq!(
        text,
        "hunkgc: known:2: expected `leak:PATTERN`, `stack:FUNCTION < CALLER`, or `{` alone to open a valgrind entry\n"
    );
}
