use super::glob::Glob;
use super::parse::parse;
use super::*;
use crate::report::{Code, Frame, Module};

const CLEAN: &str = "# known\nleak:^a b$\nstack:f(int, int) < main\n{\nname\nMemcheck:Leak\nmatch-leak-kinds: definite\nfun:malloc\n...\nsrc:a.c:3\n}\n";

/// `malloc`, `operator new`, `Cart::add()` inlined into `main`, and a start-up frame.
fn hides(text: &str, indirect: bool) -> bool {
    let frame = |function: &str, symbol: &str, module| Frame {
        function: Some(function.into()),
        symbol: Some(symbol.into()),
        module,
        ..Frame::default()
    };
    let frames = vec![
        frame("malloc", "malloc", None),
        frame("operator new(unsigned long)", "_Znwm", Some(0)),
        Frame {
            file: Some("/src/cart.h".into()),
            line: Some(9),
            inlined: true,
            ..frame("Cart::add()", "_ZN4Cart3addEv", Some(1))
        },
        frame("main", "main.cold", Some(1)),
        Frame { startup: true, ..frame("__libc_start_main", "__libc_start_main", Some(2)) },
    ];
    let module = |path: &str| Module { path: path.into(), build_id: String::new(), start: 0, end: 0 };
    let code = Code { frames, modules: ["/l/libstdc++.so.6", "/opt/shop", "/l/libc.so.6"].map(module).into() };
    let mut suppressions = Suppressions::default();
    assert_eq!(suppressions.add_text("test", text.as_bytes()), [""; 0]);
    suppressions.matcher().first_match(&code, &[0, 1, 2, 3, 4], indirect).is_some()
}

fn entry(lines: &str) -> String {
    format!("{{\nname\nMemcheck:Leak\n{}\n}}", lines.replace(' ', "\n"))
}

#[test]
fn a_leak_pattern_is_a_substring_with_stars_and_anchors() {
    for pattern in ["ring", "^make", "ring$", "^make_ring$", "m*r*g", "*", "^*ring$"] {
        assert!(Glob::substring(pattern).matches("make_ring"), "{pattern}");
    }
    for pattern in ["Ring", "^ring", "make$", "r?ng", "ring*make"] {
        assert!(!Glob::substring(pattern).matches("make_ring"), "{pattern}");
    }
    assert!(Glob::substring("ab$").matches("abab"));
    assert!(!Glob::substring(&"a*".repeat(200)).matches(&"a".repeat(199)));
}

#[test]
fn a_leak_pattern_tries_function_file_and_module_but_not_below_main() {
    for pattern in ["^Cart::add()$", "/src/cart.h", "/opt/shop", "libstdc++", "^main$", "^malloc$"] {
        assert!(hides(&format!("leak:{pattern}"), false), "{pattern}");
    }
    for pattern in ["libc.so", "__libc_start_main", "_ZN4Cart"] {
        assert!(!hides(&format!("leak:{pattern}"), false), "{pattern}");
    }
}

#[test]
fn a_stack_rule_names_all_of_the_programs_own_functions_in_order() {
    for calls in
        ["Cart::add() < main", "add \t<  main", "... < main", "Cart::add() < \u{2026}", "... < add < ... < main"]
    {
        assert!(hides(&format!("stack:{calls}"), false), "{calls}");
    }
    for calls in ["Cart::add()", "main", "main < Cart::add()", "Bag::add() < main", "ad < main", "(shop+0x0) < main"] {
        assert!(!hides(&format!("stack:{calls}"), false), "{calls}");
    }
    let (rules, problems) = parse(b"stack:\nstack:a < < b\nstack:a<b\nstack:a <b\nstack:operator< (a, b) < c<d>::e()");
    assert_eq!((rules.len(), Vec::from_iter(problems.iter().map(|problem| problem.0))), (1, vec![1, 2, 3, 4]));
}

#[test]
fn a_written_rule_hides_its_leak_whatever_the_names() {
    let long = "x".repeat(40_000);
    for name in ["a < b", "a<b", "f<(1) < (2)>()", " two  spaces ", "line\nend", "\u{fffd}\u{feff}", "", "#", &long] {
        let frame = |name: String| Frame { function: Some(name), module: Some(0), ..Frame::default() };
        let frames = vec![frame(name.into()), frame(format!("{name}{}", name.len()))];
        let module = Module { path: "/a b < c.so.1".into(), build_id: "0123456789".into(), start: 0, end: 0 };
        let code = Code { frames, modules: vec![module] };
        let mut suppressions = Suppressions::default();
        assert_eq!(suppressions.add_text("test", write::suggestion(&code, &[0, 1]).unwrap().as_bytes()), [""; 0]);
        assert_eq!(suppressions.matcher().first_match(&code, &[0, 1], false), Some(0), "{name}");
    }
}

#[test]
fn valgrind_frames_match_in_order_and_whole_on_mangled_names() {
    for frames in [
        "fun:malloc",
        "fun:_Znwm fun:_ZN4Cart3addEv fun:main",
        "fun:_Znam fun:_ZN?Cart*",
        "obj:*/vgpreload_memcheck-*.so src:cart.h:9 obj:/opt/shop",
        "fun:_Znwm fun:add fun:main",
        "... fun:main ...",
        "fun:malloc ... src:cart.h ... obj:*/libc.so.6",
    ] {
        assert!(hides(&entry(frames), false), "{frames}");
    }
    for frames in ["fun:main", "fun:mall", "fun:malloc fun:main", "... fun:Cart::add*", "... src:cart.h:8"] {
        assert!(!hides(&entry(frames), false), "{frames}");
    }
}

#[test]
fn valgrind_entries_apply_to_their_kinds_only() {
    for (kinds, expected) in [
        ("definite", [true, false]),
        ("possible,indirect", [false, true]),
        ("all", [true; 2]),
        ("reachable", [false; 2]),
    ] {
        let text = entry(&format!("match-leak-kinds:{kinds} fun:malloc"));
        assert_eq!([false, true].map(|indirect| hides(&text, indirect)), expected, "{kinds}");
    }
    assert!(!hides("{\nx\nMemcheck:Param\nwrite(buf)\nfun:malloc\n}\n{\ny\nHelgrind:Leak\n...\n}", false));
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " \t\n\n  "),
        CLEAN.replace("leak:", "leak : "),
        format!("\u{feff}{}", CLEAN.trim_end()),
    ];
    let clean = parse(CLEAN.as_bytes());
    assert_eq!((clean.0.len(), clean.1.len()), (3, 0));
    for variant in variants.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(parse(&variant), clean);
    }
}

#[test]
fn bad_lines_are_numbered_and_cost_no_others() {
    let long = "x".repeat(70_000);
    let text = format!("leek:a\r\n\r\nleak:\nleak:good\n{}\nleak:{long}\n{{\nopen\n{}", entry("fn:a"), entry("fun:a"));
    let (rules, problems) = parse(text.as_bytes());
    assert_eq!(rules.iter().map(|rule| &rule.name).collect::<Vec<_>>(), ["good", "name"]);
    assert_eq!(problems.iter().map(|problem| problem.0).collect::<Vec<_>>(), [1, 3, 8, 10, 11]);
}

#[test]
fn a_file_of_another_sort_gets_few_messages() {
    let messages = Suppressions::default().add_text("a.c", "int x;\n".repeat(50).as_bytes());
    assert_eq!((messages.len(), messages[10].as_str()), (11, "a.c: 40 more lines cannot be read"));
    let error = Suppressions::default().add_file("/dev/zero".as_ref(), &[]).unwrap_err();
    assert!(format!("{error:#}").ends_with("larger than the limit of 16 MiB"));
}
