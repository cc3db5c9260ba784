//! `hunkgc run`, installed beside an empty library. `sender` hands in findings as the real one does.

use crate::scene::{Scene, assert_has, assert_refused};
use hunkgc_report_format::{Findings, Occasion};
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

fn installed() -> Scene {
    let scene = Scene::new();
    scene.shell("mkdir -p bin lib/hunkgc && (ln $HUNKGC bin || cp $HUNKGC bin) && cc -w $DATA/sender.c -o sender");
    scene.shell("cc -shared -xc /dev/null -o lib/libhunkgc.so && ln -s . lib/hunkgc-children");
    scene.write("clean", Findings::default().encode().unwrap());
    scene
}

#[test]
fn a_clean_check_is_announced_and_keeps_the_status_and_input() {
    let scene = installed();
    let outcome =
        scene.try_shell("echo in | bin/hunkgc run -- sh -c 'cat; echo $HUNKGC_OPTIONS; exec ./sender clean 7'");
    assert_eq!(outcome, (7, "in\nleaks=1\n".into(), "hunkgc: no leaks found in sh\n".into()));
}

#[test]
fn a_library_for_musl_is_refused_for_a_program_that_uses_glibc() {
    let scene = installed();
    for name in ["libc.so", "libc.musl-x86_64.so.1"] {
        scene.shell(&format!("cc -shared -nostdlib -xc /dev/null -Wl,-soname,{name} -o musl.so"));
        scene.shell("cc -shared -nostdlib -Wl,--no-as-needed musl.so -o lib/libhunkgc.so");
        assert_refused(scene.try_shell("bin/hunkgc run ./sender clean 0"), "was built for musl");
    }
}

#[test]
fn written_suppressions_hide_the_leaks_next_time() {
    let scene = installed();
    scene.write("leaky", scene.ring("-O2").encode().unwrap());
    let (status, _, stderr) = scene.try_shell("bin/hunkgc run --write-suppressions known --log log ./sender leaky 0");
    assert_eq!((status, &*stderr), (23, "hunkgc: 152 byte(s) in 4 allocation(s) leaked from ./sender; see the log\n"));
    assert_has(&scene.read("log"), "#1 make_ring ring.c:12");
    let known = "# ./server: 152 bytes in 4 blocks, make_ring ring.c:12\nstack:make_ring < main\n";
    assert_eq!(scene.read("known"), known);

    scene.shell("bin/hunkgc run --suppressions known --write-suppressions known ./sender leaky 0");
    assert_eq!(scene.read("known"), known);
}

#[test]
fn an_exit_code_of_zero_keeps_the_programs_own() {
    let scene = installed();
    let mut findings = scene.ring("-O2");
    findings.options.exit_code = 0;
    scene.write("leaky", findings.encode().unwrap());
    assert_eq!(scene.try_shell("bin/hunkgc run --children sh -c './sender leaky 0; exec ./sender clean 5'").0, 5);
}

#[test]
fn children_report_but_keep_their_status() {
    let scene = installed();
    scene.write("leaky", scene.ring("-O2").encode().unwrap());
    let script = "./sender leaky 5; echo $?; ./sender leaky 0; exec ./sender clean 0";
    let (status, stdout, stderr) =
        scene.try_shell(&format!("bin/hunkgc run --children --format json --log log sh -c '{script}'"));
    assert_eq!((status, &*stdout), (23, "5\n"));
    assert_has(&stderr, "304 byte(s) in 8 allocation(s) leaked from sh and 2 child process(es)");
    assert_eq!(scene.shell("$HUNKGC report log").matches("#1 make_ring").count(), 2);
    assert_has(&scene.shell("$HUNKGC report log --html -"), "\"processes\":3");
}

#[test]
fn a_run_without_a_final_check_fails() {
    let scene = installed();
    scene.write("call", Findings { occasion: Occasion::Call, ..Default::default() }.encode().unwrap());
    assert_refused(
        scene.try_shell("bin/hunkgc run ./sender call 0"),
        "no leak check ran in ./sender: it ended with status 0",
    );
    assert_refused(scene.try_shell("bin/hunkgc run sh -c 'kill -9 $$'"), "killed by signal 9");
    scene.write("off", Findings { occasion: Occasion::TurnedOff, ..Default::default() }.encode().unwrap());
    let expected = (4, String::new(), "hunkgc: ./sender turned its leak check off\n".into());
    assert_eq!(scene.try_shell("bin/hunkgc run ./sender off 4"), expected);
}

#[test]
fn signals_are_passed_on() {
    let scene = installed();
    let handles = "trap \"exec ./sender clean 9\" TERM; echo; while :; do sleep 0.01; done";
    for (script, expected) in [(handles, (Some(9), None)), ("echo; exec sleep 60", (None, Some(libc::SIGTERM)))] {
        let mut command = scene.command(&format!("exec bin/hunkgc run sh -c '{script}' 2> /dev/null"));
        let mut run = command.stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(run.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        scene.shell(&format!("kill {}", run.id()));
        let status = run.wait().unwrap();
        assert_eq!((status.code(), status.signal()), expected);
    }
}

#[test]
fn mistakes_are_found_before_the_program_starts() {
    let scene = installed();
    scene.write("bad", "leak:a\nb\n");
    for (arguments, message) in [
        ("--suppressions bad echo", "bad:2: expected `leak:PATTERN`"),
        ("--suppressions absent echo", "cannot read the suppressions in absent"),
        ("--log no/log echo", "cannot write no/log"),
        ("--log no/log.%p echo", "cannot write no/log.%p"),
        ("--libgc echo", "lib/hunkgc/libgc.so.1 is missing"),
        ("./absent", "cannot run ./absent"),
    ] {
        assert_refused(scene.try_shell(&format!("bin/hunkgc run {arguments}")), message);
    }
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let scene = installed();
    scene.shell("cp $DATA/shop.json report && echo leak:other > known && echo kept > old && cp /bin/true program");
    for input in ["report", "known", "old", "program"] {
        scene.shell(&format!("ln {input} {input}.hard && ln -s {input} {input}.soft"));
    }
    let state = || scene.shell("cksum report known old program && stat -c %a report known program");
    let before = state();
    for (arguments, file, message) in [
        ("report report --html @", "report", "it is an input"),
        ("report report --html page --pprof @", "report", "it is an input"),
        ("report - --pprof @ < report", "report", "it is an input"),
        ("leaks --pid $$ --since report --log @", "report", "it is an input"),
        ("leaks --pid $$ --since report --write-suppressions @", "report", "it is an input"),
        ("run --suppressions known --log @ true", "known", "it is an input"),
        ("run --log @ ./program", "program", "it is an input"),
        ("report report --html old --pprof @", "old", "two outputs"),
        ("run --log old --write-suppressions @ true", "old", "two outputs"),
    ] {
        for spelling in ["@", "$PWD/lib/../@", "@.hard", "@.soft"] {
            let arguments = arguments.replace('@', &spelling.replace('@', file));
            assert_refused(scene.try_shell(&format!("bin/hunkgc {arguments}")), message);
            assert_eq!(state(), before, "{arguments}");
        }
    }
    scene.shell("bin/hunkgc report report --html /dev/null --pprof /dev/null");
    scene.write("leaky", scene.ring("-O2").encode().unwrap());
    scene.try_shell("bin/hunkgc run --suppressions known --write-suppressions known.hard ./sender leaky 0");
    assert!(scene.read("known").starts_with("leak:other\n# ./server"));
}

#[test]
fn libgc_sets_only_the_search_path() {
    let scene = installed();
    scene.write("lib/hunkgc/libgc.so.1", "");
    let run =
        "LD_LIBRARY_PATH=/x bin/hunkgc run --libgc sh -c 'echo $LD_LIBRARY_PATH$HUNKGC_OPTIONS$HUNKGC_RUN; exit 3'";
    assert_eq!(scene.try_shell(run), (3, format!("{}:/x\n", scene.path("lib/hunkgc").display()), String::new()));
    assert_has(&scene.try_shell("bin/hunkgc run --libgc --log log echo").2, "cannot be used with");
}

#[test]
fn under_any_limit_on_memory_the_result_is_right_or_there_is_none() {
    let scene = installed();
    scene.write("leaky", scene.ring("-O2").encode().unwrap());
    // The padding makes the program too large to be mapped under the lower limits.
    scene.shell("truncate -s 12M server && echo leak:ring.c > known && mkdir tmp");
    scene.write("large", include_str!("../data/shop.json").repeat(300));
    let limited = |mib: u32, command: &str| {
        scene.try_shell(&format!("ulimit -v {}; TMPDIR=$PWD/tmp bin/hunkgc {command}", mib << 10))
    };
    let least = (1..).find(|&mib| limited(mib, "--version").0 == 0).unwrap();
    for command in ["run --suppressions known --log log ./sender leaky 0", "report large --html page --pprof profile"] {
        let mut shortages = 0;
        let run = |mib| (mib, limited(mib, command));
        for (mib, outcome) in (least..).step_by(3).map(run).take_while(|(_, outcome)| outcome.0 != 0) {
            assert!(mib < 2048, "{command} fails under any limit: {}", outcome.2);
            shortages += u32::from(outcome.2.contains("out of memory"));
            assert_refused(outcome, "hunkgc: ");
        }
        assert!(shortages > 0, "{command}");
    }
    scene.shell("rmdir tmp");
}
