//! Habits of work in a checkout: `testjobs.yaml`, `--last`, `rerun` after an edit, and the hint
//! about starting pods. `frameworks/paths.rs` covers `run PATH...`.

use std::fs;

use testjobs_tests::{CommandExt, Kind, Namespace, Signal, busybox};

use super::support::*;

/// Writes a suite whose one test prints its arguments, and fails.
fn write_project(ns: &Namespace) {
    let suite = format!(
        "apiVersion: testjobs.dev/v1\nkind: Suite\nimage: {}\nsource: src\nworkdir: /tmp\n\
         command: sh check {{test}}\ntests: [a]\n",
        busybox()
    );
    ns.editor().write("testjobs.yaml", suite);
    fs::create_dir(ns.editor().dir().join("src")).unwrap();
    ns.editor().write("src/check", r#"echo "got $*"; exit 1"#);
}

#[test]
fn the_folders_suite_is_the_default_and_flags_override_it() {
    let ns = Namespace::new();
    ns.plugin("run").run().exits(2).says("kubectl testjobs init");
    write_project(&ns);

    assert_eq!(ns.plugin("discover").run().success().text(), "a");
    assert_eq!(ns.plugin("discover --test b").run().success().text(), "b");
    assert_eq!(ns.plugin("discover --image other").run().success().text(), "other");
    let template = r#"{"spec": {"containers": [{"name": "test", "image": "own"}]}}"#;
    let piped = ns.plugin("discover --pod-template -").start_with(template).wait();
    assert_eq!(piped.success().text(), "own");
}

#[test]
fn the_last_run_is_inspected_and_rerun_with_flags_and_an_edit_is_pointed_out() {
    let ns = Namespace::new();
    write_project(&ns);
    ns.plugin("status --last").run().exits(2).says("no run from this folder");
    ns.plugin("run --run-id shop --results-dir src/out").run().exits(1);
    ns.plugin("status --last a").run().success().prints("shop");
    let stored = format!("{:?}", [Kind::Job, Kind::ConfigMap].map(|kind| ns.list(kind, "")));
    assert!(!stored.contains(ns.editor().dir().to_str().unwrap()));

    let unchanged = ns.plugin("rerun --last --results-dir src/again -- -v").run().exits(1);
    assert!(!unchanged.stderr.contains("has changed"), "{}", unchanged.stderr);
    let unchanged = ns.plugin("rerun --last --dry-run").run().success();
    assert!(!unchanged.stderr.contains("has changed"), "{}", unchanged.stderr);

    ns.editor().write("src/check", "true");
    ns.plugin("rerun --last --dry-run").run().success().says("has changed").says("--source src");
    let other = ns.editor().dir().join("other");
    fs::create_dir(&other).unwrap();
    ns.plugin("status --last").current_dir(&other).run().exits(2);
    let unrelated = ns.plugin("rerun shop --dry-run").current_dir(&other).run().success();
    assert!(!unrelated.stderr.contains("has changed"), "{}", unrelated.stderr);

    ns.plugin("delete --last").run().success();
    ns.plugin("logs --last a").run().success().prints("got a -v");
    ns.plugin("rerun --last").run().exits(2).says("is no longer in namespace");
}

#[test]
fn last_means_a_submitted_run_and_never_the_run_that_took_its_id() {
    let ns = Namespace::new();
    ns.script("submit", &["a"], "echo mine").run().success();
    ns.plugin("wait --last --results-dir out").run().success();

    let colleague = ns.editor().elsewhere();
    colleague.script("submit --if-exists replace", &["a"], "echo theirs").run().success();

    ns.plugin("cancel --last").run().exits(2).says("replaced");
    ns.plugin("logs --last").run().success().prints("mine");
}

#[test]
fn last_means_the_last_round_of_a_watch_that_has_ended() {
    let ns = Namespace::new();
    write_project(&ns);
    let mut watch = ns.plugin("run --watch --workers 1").start();
    watch.until("the first round", |it| it.stderr().contains("Waiting for a change"));
    ns.plugin("logs --last").run().success().prints("got a");
    watch.signal(Signal::Int);
    watch.wait();

    let status = ns.plugin("status --last -o json").run().success();
    assert_eq!(status.report().verdicts(), [("a", "failed")]);
    ns.plugin("logs --last").run().success().prints("got a");
}

#[test]
fn a_run_that_is_bound_by_starting_pods_says_so_once_and_early() {
    let ns = Namespace::new();
    let mut run = ns.script("run --parallelism 2", &numbered("t", 100), "true").start();
    run.until("the hint", |it| it.stderr().contains("--workers 2"));
    run.signal(Signal::Int);

    let stderr = run.wait().says("this run will take about").stderr.clone();
    let parts: Vec<_> = stderr.split("starting pods").collect();
    assert!(parts.len() == 2 && parts[0].matches("PASS").count() <= 10, "{stderr}");
}
