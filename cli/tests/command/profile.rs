use crate::scene::{Scene, assert_has, assert_refused};
use serde_json::{Value, json};

/// A profile of `./shop`, whose files are gone.
const FILE: &str = "$DATA/../../../report-format/tests/profiles/version-1";

#[test]
fn text_has_the_totals_and_the_largest_stacks_first() {
    let expected = "\
==7==hunkgc: heap profile of ./shop
It began at 2023-11-14T22:13:20Z and covers 0.005s. The process has exited.
The figures are estimates, from a sample for every 512.0 KiB allocated.

Live at the peak: 800 B in 2 blocks, after 0.002s, in a heap of 2.0 KiB
Live at the end:  135 B in 3 blocks, after 0.005s, in a heap of 2.0 KiB
Allocated in all: 835 B in 4 blocks

700 B (88%) at the peak, and 0 B in 0 blocks live, allocated from:
    #0 malloc
    #1 (shop+0x3eb)
    #2 0xfffffffffffffffe

Omitting 2 smaller stacks; --top shows them.

Most was allocated from:
        700 B  (shop+0x3eb) < 0xfffffffffffffffe
";
    let scene = Scene::new();
    assert_eq!(scene.shell(&format!("$HUNKGC report --top 1 {FILE}")), expected);
    assert_eq!(
        scene.shell(&format!("cat {FILE} | $HUNKGC report - --format json | $HUNKGC report --top 1 -")),
        expected
    );
}

#[test]
fn a_bad_profile_gets_what_can_be_read_or_one_message() {
    let scene = Scene::new();
    for (make, message) in [
        (format!("head -c 3000 {FILE} > bad"), "truncated before its first stack"),
        (format!("(head -c 8 {FILE}; printf '\\2'; tail -c +10 {FILE}) > bad"), "format version 2"),
        (format!("(head -c 128 {FILE}; head -c 99999 /dev/zero) > bad"), "damaged before its first stack"),
        ("sed 's/\"stack\":.0,/\"stack\":[9999,/' $DATA/peak.json > bad".into(), "it is damaged"),
        (format!("gzip < {FILE} > bad"), "it is compressed"),
    ] {
        assert_refused(scene.try_shell(&format!("{make}; $HUNKGC report bad")), message);
    }
    assert_has(&scene.shell(&format!("head -c -50 {FILE} | $HUNKGC report -")), "some stacks are missing");
    assert_refused(scene.try_shell("$HUNKGC report $DATA/peak.json --format lsan"), "this is a profile");
    assert_refused(scene.try_shell("$HUNKGC report $DATA/peak.json --since $DATA/shop.json"), "of the same kind");
    assert_refused(scene.try_shell("cp $DATA/peak.json own; $HUNKGC report own --pprof own"), "it is an input");
    assert_refused(scene.try_shell("$HUNKGC report own --pprof own --since own"), "it is an input");
}

fn add(number: &mut Value, more: i64) {
    *number = (number.as_i64().unwrap() + more).into();
}

fn data(name: &str) -> Value {
    serde_json::from_str(&Scene::new().shell(&format!("cat $DATA/{name}"))).unwrap()
}

fn since(scene: &Scene, later: &Value, earlier: &str) -> Value {
    scene.write("later", later.to_string());
    serde_json::from_str(&scene.shell(&format!("$HUNKGC report later --since $DATA/{earlier} --format json"))).unwrap()
}

#[test]
fn two_profiles_are_compared_also_across_a_rebuild() {
    let (scene, mut later) = (Scene::new(), data("peak.json"));
    add(&mut later["sites"][0]["live"]["bytes"], 4096);
    let gone = later["sites"].as_array_mut().unwrap().remove(1);
    let difference = since(&scene, &later, "peak.json");
    let changes =
        difference["sites"].as_array().unwrap().iter().map(|site| json!([site["site"], site["live"]["bytes"]]));
    let shrunk = -gone["live"]["bytes"].as_i64().unwrap();
    assert_eq!(Value::from_iter(changes), json!([[gone["site"], shrunk], [later["sites"][0]["site"], 4096]]));
    assert_has(&scene.shell("$HUNKGC report later --since $DATA/peak.json"), "+4.0 KiB in 0 blocks live");

    let mut rebuilt = data("peak.json");
    rebuilt["modules"].as_array_mut().unwrap().iter_mut().for_each(|module| module["build_id"] = "1234".into());
    let frames = rebuilt["frames"].as_array_mut().unwrap().iter_mut();
    frames.filter(|frame| !frame["module"].is_null()).for_each(|frame| add(&mut frame["offset"], 16));
    assert_eq!(since(&scene, &rebuilt, "peak.json")["sites"], json!([]));
}

#[test]
fn lines_of_one_function_stay_apart_after_a_profile_with_no_sample() {
    let (scene, mut later, mut empty) = (Scene::new(), data("peak.json"), data("peak.json"));
    ["sites", "frames", "modules"].into_iter().for_each(|list| empty[list] = json!([]));
    let (mut twin, frames) = (later["sites"][0].clone(), later["frames"].as_array_mut().unwrap());
    let mut next_line = frames[twin["stack"][1].as_u64().unwrap() as usize].clone();
    add(&mut next_line["offset"], 16);
    twin["stack"][1] = frames.len().into();
    frames.push(next_line);
    later["sites"].as_array_mut().unwrap().push(twin);
    scene.write("later", later.to_string());
    scene.write("empty", empty.to_string());
    let difference: Value =
        serde_json::from_str(&scene.shell("$HUNKGC report later --since empty --format json")).unwrap();
    assert_eq!(difference["sites"].as_array().unwrap().len(), later["sites"].as_array().unwrap().len());
}

#[test]
fn two_reports_are_compared_in_their_leaks_and_their_live_heap() {
    let (scene, mut later) = (Scene::new(), data("shop.json"));
    for (list, more) in [("leaks", 10), ("live", 20)] {
        ["bytes", "blocks"].into_iter().for_each(|field| add(&mut later[list][1][field], more));
    }
    let difference = since(&scene, &later, "shop.json");
    for (list, more) in [("leaks", 10), ("live", 20)] {
        let left = difference[list].as_array().unwrap().iter().map(|group| json!([group["site"], group["bytes"]]));
        assert_eq!(Value::from_iter(left), json!([[later[list][1]["site"], more]]));
    }
}
