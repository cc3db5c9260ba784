use crate::scene::{Scene, assert_refused};
use std::process::Command;

#[test]
fn a_process_without_the_library_or_gone_is_refused() {
    let scene = Scene::new();
    let mut child = Command::new("sleep").arg("60").env_remove("LD_PRELOAD").spawn().unwrap();
    let pid = child.id();
    let ask = || {
        ["leaks", "growth", "stats", "stacks all"].map(|what| scene.try_shell(&format!("$HUNKGC {what} --pid {pid}")))
    };
    let running = ask();
    child.kill().unwrap();
    child.wait().unwrap();
    for (running, gone) in running.into_iter().zip(ask()) {
        assert_refused(running, &format!("process {pid} does not use hunkgc"));
        assert_refused(gone, &format!("there is no process {pid}"));
    }
}
