use crate::scene::{Scene, assert_has, assert_refused, group};
use hunkgc_report_format::delivery::{Ending, Verdict};
use hunkgc_report_format::{Findings, Format, LeakGroup, LiveGroup};

const RING: &str = "\
==4711==ERROR: hunkgc: detected memory leaks in ./server

Direct leak of 48 byte(s) in 1 object(s) allocated from:
    #0 calloc
    #1 make_ring ring.c:12
    #2 main ring.c:19
  It is in a cycle of 3 blocks, each linked through offset 0.
  Indirect leak of 96 byte(s) in 2 object(s) allocated from make_ring ring.c:12
  Indirect leak of 8 byte(s) in 1 object(s) allocated from make_tail ring.c:8
  To suppress: stack:make_ring < main

SUMMARY: hunkgc: 152 byte(s) leaked in 4 allocation(s).
";

#[test]
fn text_is_exact_at_any_optimisation() {
    for flags in ["-O0", "-O2"] {
        let scene = Scene::new();
        let expected = (Verdict { leaked_blocks: 4, ending: Ending::Leaked }, RING.into());
        assert_eq!(scene.deliver(&scene.ring(flags)), expected);
    }
}

#[test]
fn leaks_without_stacks_go_by_size_largest_first() {
    let scene = Scene::new();
    let mut findings = Findings::default();
    findings.options.max_leaks = 1;
    findings.leaks = vec![
        group(None, 1, 64),
        LeakGroup { contents: 42_u64.to_le_bytes().into(), ..group(None, 1_000_000, 32) },
        LeakGroup { held_by: Some(1), contents: b"hello\0".into(), ..group(None, 1, 16) },
    ];
    assert_has(
        &scene.deliver(&findings).1,
        "\n\nDirect leak of 32000000 byte(s) in 1000000 object(s) allocated from:
    an unrecorded site: 32-byte blocks
  One starts with 0x2a.
  Indirect leak of 16 byte(s) in 1 object(s) allocated from an unrecorded site: 16-byte blocks
    It holds the text \"hello\".

Omitting 1 more leak(s).

To see where blocks are allocated, add stacks=all to HUNKGC_OPTIONS.

SUMMARY: hunkgc: 32000080 byte(s) leaked in 1000002 allocation(s).\n",
    );
}

/// Without what must differ: the process id, addresses, the allocator's own frame, and glibc's internal aliases.
fn comparable(text: &str) -> Vec<String> {
    let line = |line: &str| match line.trim_start().splitn(3, ' ').collect::<Vec<_>>()[..] {
        ["#0", ..] => "#0".into(),
        [depth, _, rest] if depth.starts_with('#') && rest.contains("libc") => {
            format!("{depth} {:?}", rest.rsplit('/').next())
        }
        [depth, _, rest] if depth.starts_with('#') => format!("{depth} {rest}"),
        _ if line.contains("==ERROR") => line.replace(|c: char| c.is_ascii_digit(), ""),
        _ => line.into(),
    };
    text.lines().map(line).collect()
}

#[test]
fn lsan_lines_are_those_of_leak_sanitizer() {
    let scene = Scene::new();
    scene.write("lost.c", "#include <stdlib.h>\nvoid hidden(void) { malloc(5); }\nint main(void) {\nhidden();\n*(void **)malloc(48) = malloc(8);\nmalloc(7);\nchar scrub[4096] = {0};\n}");
    scene.write("known", "leak:^hidden$");
    scene.shell("cc -g -w -fno-builtin lost.c -o server");
    let (mut findings, stacks) = scene.record();
    let leak = |size| group(Some(stacks[&size]), 1, size);
    let site = hunkgc_report_format::Site { stack: stacks[&5], indirect: false };
    findings.site_sets = vec![hunkgc_report_format::SiteSet::One { site }];
    findings.leaks = vec![leak(48), leak(7), LeakGroup { held_by: Some(0), ..leak(8) }];
    findings.leaks.push(LeakGroup { reached_from: Some(0), ..leak(5) });
    (findings.options.format, findings.options.suppressions) = (Format::Lsan, vec![b"known".into()]);
    for top in [0, 1] {
        findings.options.max_leaks = top;
        let options =
            format!("fast_unwind_on_malloc=0:use_stacks=0:use_registers=0:suppressions=known:max_leaks={top}");
        let real = scene.try_shell(&format!("LSAN_OPTIONS={options} LD_PRELOAD=liblsan.so.0 ./server")).2;
        assert_eq!(comparable(&scene.deliver(&findings).1), comparable(&real));
    }
}

#[test]
fn json_holds_leaks_and_the_live_heap_and_reads_back() {
    let scene = Scene::new();
    let mut findings = scene.ring("-O2");
    let LeakGroup { origin, amount, .. } = group(None, 3, 32);
    findings.live = vec![LiveGroup { origin, amount, ..Default::default() }; 2];
    (findings.options.format, findings.options.log_path) = (Format::Json, b"report-%p.json".into());
    scene.write("report-4711.json", "an older report that others could read");
    assert_eq!(scene.deliver(&findings).1, "");

    let json: serde_json::Value = serde_json::from_str(&scene.read("report-4711.json")).unwrap();
    assert_eq!((&json["version"], &json["leaked"]["bytes"]), (&1.into(), &152.into()));
    assert_eq!(
        json["live"],
        serde_json::json!([{"site": "32-byte blocks", "bytes": 192, "blocks": 6, "stack": [], "size": 32, "type": null}])
    );
    let frame = &json["frames"][json["leaks"][0]["stack"][1].as_u64().unwrap() as usize];
    assert_eq!((&frame["function"], &frame["line"]), (&"make_ring".into(), &12.into()));

    assert_eq!(scene.shell("rm server; $HUNKGC report report-4711.json"), RING);
    scene.shell("$HUNKGC report report-4711.json --html page --pprof profile");
    assert_eq!(["report-4711.json", "page", "profile"].map(|name| scene.mode(name)), [0o600; 3]);
}

#[test]
fn text_from_the_program_stays_text() {
    let scene = Scene::new();
    let hostile = "</script><b>\x1b[2J\u{9b}\x7f\n/*STYLE*/ and more";
    let mut findings = Findings { program: hostile.into(), ..scene.ring("-O2") };
    findings.leaks[0].contents = hostile.into();
    findings.leaks[0].origin.type_name = hostile.into();
    findings.stacks.iter_mut().for_each(|stack| stack.allocator = hostile.into());
    let is_plain = |text: &str| !text.contains(|c: char| c.is_control() && c != '\n') && !text.contains("\n/*");
    for format in [Format::Text, Format::Lsan, Format::Json] {
        findings.options.format = format;
        let text = scene.deliver(&findings).1;
        assert!(is_plain(&text), "{text}");
        scene.write("report", text);
    }
    assert_eq!(serde_json::from_str::<serde_json::Value>(&scene.read("report")).unwrap()["program"], hostile);
    let page = scene.shell("$HUNKGC report report --html -");
    assert!(is_plain(&page) && !page.contains("<b>"));
    assert_eq!(page.matches("</script>").count(), 2);
}

#[test]
fn bad_reports_and_paths_get_one_message() {
    let scene = Scene::new();
    for (make, message) in [
        ("rm -f bad", "cannot read the report bad: No such file"),
        (": > bad", "it is empty"),
        ("head -c 900 $DATA/shop.json > bad", "it is truncated"),
        ("cp /bin/sh bad", "it is not a hunkgc report"),
        ("echo '{\"name\": 1}' > bad", "it is not a hunkgc report"),
        ("sed 's/\"version\":1/\"version\":2/' $DATA/shop.json > bad", "it has format version 2"),
        ("sed 's/\"version\":1/\"version\":1.0/' $DATA/shop.json > bad", "it has format version 1.0"),
        ("sed 's/\"stack\":.0,/\"stack\":[9999,/' $DATA/shop.json > bad", "it is damaged"),
        ("cp $DATA/shop.json bad; truncate -s 1073741825 bad", "it is larger than the limit of 1024 MiB"),
        ("cp $DATA/shop.json bad", "cannot write no/page"),
    ] {
        assert_refused(scene.try_shell(&format!("{make}; $HUNKGC report bad --html no/page")), message);
    }
}

#[test]
fn a_saved_report_reads_the_same_however_it_was_passed_on() {
    let scene = Scene::new();
    let expected = scene.shell("$HUNKGC report $DATA/shop.json");
    assert_has(&expected, "SUMMARY");
    for convert in ["cat", "iconv -t UTF-16", "sed '1s/^/\\xef\\xbb\\xbf/; s/,\"/,\\r\\n \"/g'"] {
        assert_eq!(scene.shell(&format!("{convert} < $DATA/shop.json | $HUNKGC report -")), expected, "{convert}");
    }
}

#[test]
fn an_unwritable_log_fails_the_check() {
    let mut findings = Findings { leaks: vec![group(None, 1, 8)], ..Default::default() };
    findings.options.log_path = b"/dev/full".into();
    let (verdict, text) = Scene::new().deliver(&findings);
    assert_eq!(verdict.ending, Ending::Failed);
    assert_eq!(text, "hunkgc: cannot write /dev/full: No space left on device (os error 28)\n");
}
