use crate::scene::{Scene, assert_refused, group};
use hunkgc_report_format::Format;
use serde_json::{Value, json};

/// Saves a report on a program that is built in a folder of its own, and leaks through a wrapper.
fn leaking() -> Scene {
    let scene = Scene::new();
    scene.shell("mkdir 'my src' build");
    let source = "#include <stdlib.h>\nvoid *app_alloc(int n) { return malloc(n); }\n\
                  void serve(void) { app_alloc(77); }\nint main(void) { serve(); }\n";
    scene.write("my src/app.c", source);
    scene.shell("cd build && cc -g '../my src/app.c' -o ../server");
    let (mut findings, stacks) = scene.record();
    findings.leaks = vec![group(Some(stacks[&77]), 2, 77), group(None, 1, 8)];
    (findings.options.format, findings.options.log_path) = (Format::Json, b"saved".into());
    scene.deliver(&findings);
    scene
}

fn results(scene: &Scene, command: &str) -> Vec<Value> {
    let log: Value = serde_json::from_str(&scene.shell(command)).unwrap();
    assert_eq!(log["runs"].as_array().unwrap().len(), 1);
    log["runs"][0]["results"].as_array().unwrap().clone()
}

#[test]
fn a_leak_is_on_the_line_that_calls_the_wrapper_once_for_all_processes() {
    let results = results(&leaking(), "cat saved saved | $HUNKGC report - --sarif -");
    let [leak, stackless] = &results[..] else { panic!("{results:?}") };
    let place = |uri| json!({ "uri": uri, "uriBaseId": "SRCROOT" });
    assert_eq!(
        leak["locations"][0]["physicalLocation"],
        json!({ "artifactLocation": place("my%20src/app.c"), "region": { "startLine": 3 } })
    );
    assert_eq!(leak["message"]["text"], "Leak of 308 bytes in 4 blocks in ./server, allocated from serve app.c:3.");
    let steps = leak["codeFlows"][0]["threadFlows"][0]["locations"].as_array().unwrap().iter();
    assert!(steps.map(|step| &step["location"]["physicalLocation"]["region"]["startLine"]).eq(&[4, 3, 2]));
    assert_eq!(stackless["locations"][0]["physicalLocation"], json!({ "artifactLocation": place("server") }));
}

#[test]
fn no_leak_gives_no_results_and_no_file_is_lost() {
    let scene = leaking();
    assert!(results(&scene, "$HUNKGC report saved --baseline saved --sarif -").is_empty());
    assert_refused(scene.try_shell("$HUNKGC report saved --sarif saved"), "it is an input");
    assert_refused(scene.try_shell("$HUNKGC report saved --sarif one --html one"), "two outputs");
}
