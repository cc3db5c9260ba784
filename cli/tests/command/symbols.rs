use crate::scene::{Scene, assert_has, group};
use hunkgc_report_format::{LeakGroup, Module};
use object::{Object, ObjectSymbol};

#[test]
fn inlined_calls_get_frames_of_their_own() {
    let scene = Scene::new();
    let mut findings = scene.ring("-O2");
    findings.leaks = vec![group(findings.leaks[1].origin.stack, 1, 8)];
    let frames = "#0 malloc\n    #1 make_tail ring.c:8\n    #2 make_ring ring.c:11\n    #3 main ring.c:19\n  To";
    assert_has(&scene.deliver(&findings).1, frames);
}

#[test]
fn a_stripped_program_gets_offsets_until_its_debug_file_is_found() {
    let scene = Scene::new();
    let findings = scene.ring("-O2");
    scene.shell("objcopy --only-keep-debug --compress-debug-sections server server.debug && strip server");
    let offset = findings.stacks.last().unwrap().returns[0] - 1 - findings.modules[0].bias;
    let text = scene.deliver(&findings).1;
    assert_has(&text, &format!("#1 (server+{offset:#x})\n"));
    assert_has(&text, &format!("To suppress: stack:(server+{offset:#x}@"));
    assert!(!text.contains("#3"), "{text}");

    scene.shell("objcopy --add-gnu-debuglink=server.debug server");
    assert_has(&scene.deliver(&findings).1, "#1 make_ring ring.c:12\n");
}

#[test]
fn a_rebuilt_program_lends_no_names() {
    let scene = Scene::new();
    let findings = scene.ring("-O2");
    scene.shell("cc -g -O0 ring.c -o server");
    let text = scene.deliver(&findings).1;
    assert_has(&text, "server is gone or was replaced");
    assert!(!text.contains("make_ring"), "{text}");
}

#[test]
fn an_unloaded_module_names_the_stacks_of_its_time() {
    let scene = Scene::new();
    let mut findings = scene.ring("-O2");
    let successor = Module { path: b"later.so".into(), loaded: 1, ..findings.modules[0].clone() };
    findings.modules[0].unloaded = Some(1);
    findings.modules.insert(0, successor);
    assert_has(&scene.deliver(&findings).1, "#1 make_ring ring.c:12\n");
    findings.stacks.iter_mut().for_each(|stack| stack.epoch = 1);
    assert_has(&scene.deliver(&findings).1, "#1 (later.so+0x");
}

#[test]
fn generated_code_is_named_by_its_makers_map_and_is_no_part_of_a_suppression() {
    let scene = Scene::new();
    let mut findings = scene.ring("-O2");
    findings.stacks.iter_mut().for_each(|stack| stack.returns.insert(1, 0x1010));
    (findings.options.format, findings.options.log_path) = (hunkgc_report_format::Format::Json, b"saved".into());
    scene.deliver(&findings);
    assert_has(&scene.shell("$HUNKGC report saved"), "#2 0x100f\n");
    scene.write("perf-4711.map", "1000 10 JS:*render page.js:3:9\n1010 10 next\n");
    let text = scene.shell("$HUNKGC report saved --debug-dir .");
    assert_has(&text, "#2 JS:*render page.js:3:9\n");
    assert_has(&text, "To suppress: stack:make_ring < main\n");
}

#[test]
fn cpp_leaks_show_their_class_and_are_not_blamed_on_new() {
    let scene = Scene::new();
    scene.shell("c++ -g -pthread $DATA/cart.cpp -o server");
    let (mut findings, stacks) = scene.record();
    let file = std::fs::read(scene.path("server")).unwrap();
    let vtable = object::File::parse(&*file).unwrap().symbol_by_name("_ZTVN4shop4CartE").unwrap().address();
    let contents = (findings.modules[0].bias + vtable + 16).to_le_bytes().into();
    findings.leaks = vec![LeakGroup { contents, ..group(Some(stacks[&40]), 1, 40) }];
    let text = scene.deliver(&findings).1;
    assert_has(&text, "#1 operator new(unsigned long) ");
    assert_has(
        &text,
        "#2 shop::open_cart(void*) cart.cpp:10\n  It is an object of class shop::Cart.\n  \
         To suppress: stack:shop::open_cart(void*)\n",
    );
}

#[test]
fn rust_leaks_are_blamed_on_the_program_and_not_on_its_standard_library() {
    let scene = Scene::new();
    scene
        .write("main.rs", "fn lose() {\n    std::mem::forget(Vec::<u8>::with_capacity(777));\n}\nfn main() { lose() }");
    scene.shell("rustc -g main.rs --crate-name shop -o server");
    let (mut findings, stacks) = scene.record();
    findings.leaks = vec![group(Some(stacks[&777]), 1, 777)];
    let text = scene.deliver(&findings).1;
    assert_has(&text, " shop::lose main.rs:2\n");
    assert_has(&text, "To suppress: stack:shop::lose < shop::main\n");
}
