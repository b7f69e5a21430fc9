//! `--source` and `--watch`, in an image with a shell. `frameworks/source.rs` covers an image with
//! only Python.

use std::collections::BTreeSet;

use serde_json::json;
use testjobs_tests::{Background, CommandExt, Kind, Namespace, Signal, busybox, name_of, until};

use super::support::*;

pub fn prepare(ns: &Namespace, script: &str) {
    let commit =
        "commit() { git add -A && git -c user.name=a -c user.email=a@example.com commit -qm a; }";
    let script = format!("mkdir -p src; cd src; {commit}\n{script}");
    ns.editor().command("sh").args(["-ec", &script]).run().success();
}

#[test]
fn local_files_overlay_the_image_for_listing_submit_and_rerun() {
    let ns = Namespace::new();
    prepare(
        &ns,
        r#"echo '*.key' >.gitignore; touch secret.key; mkdir deep; echo 'one é' >deep/names; ln -s deep/names link
        head -c 1000000 /dev/urandom >noise
        printf '#!/bin/sh\necho "$1" $(ls -A) $(wc -c <noise); exit 3\n' >check; chmod +x check"#,
    );
    let mut submit = ns.plugin("submit --run-id shop --source src --workdir /tmp --restricted");
    submit.args(["--image", busybox(), "--list-command=cat link", "--", "./check", "{test}"]);
    submit.run().success();
    let elsewhere = ns.editor().elsewhere();
    let source = elsewhere.plugin("wait shop -o json").run().exits(1).json()["source"].clone();
    assert_eq!(source["files"], 5);
    assert_eq!(elsewhere.saved_log("one é"), "one é .gitignore check deep link noise 1000000\n");

    assert_eq!(elsewhere.plugin("rerun shop -o json").run().exits(1).json()["source"], source);
    prepare(&ns, "sed -i 's/exit 3/exit 0/' check");
    ns.plugin("rerun shop --source src --dry-run").run().success().says("send deep/names");
    ns.plugin("rerun shop --source src").run().success();

    let chunk = &ns.list(Kind::Secret, "testjobs.dev/run=shop,testjobs.dev/record-part=source")[0];
    ns.cluster().api().delete(&ns.path(Kind::Secret, name_of(chunk))).unwrap();
    ns.add(
        Kind::Secret,
        &json!({"metadata": {"name": name_of(chunk)}, "data": {"content.gz": "AAAA"}}),
    );
    ns.plugin("rerun shop").run().exits(3).says("the source of run shop is damaged");
}

#[test]
fn what_was_deleted_since_a_commit_is_removed_and_the_rest_of_the_image_stays() {
    let ns = Namespace::new();
    prepare(&ns, "git init -q; mkdir bin; touch bin/yes same; commit; rm bin/yes; touch new");
    let check = "[ ! -e /bin/yes ] && [ ! -e /same ] && [ -e /new ] && [ -e /bin/true ]";
    ns.script("run --source src --source-since HEAD --workdir / --workers 1", &["a"], check)
        .run()
        .success();
}

#[test]
fn what_is_ignored_stays_behind_under_a_git_hooks_variables() {
    let ns = Namespace::new();
    prepare(&ns, "git init -q; echo .env >.gitignore; mkdir api; touch api/.env api/app");
    let mut run = ns.script("run --source src/api --dry-run", &["a"], "true");
    let repository = ns.editor().command("realpath").arg("src/.git").run().success().text();
    let output = run.env("GIT_DIR", repository).run().success().says("send app");
    assert!(!output.stderr.contains(".env"), "{}", output.stderr);
}

#[test]
fn a_source_that_cannot_be_overlaid_stops_the_run_and_fails_no_test() {
    let ns = Namespace::new();
    prepare(&ns, "touch file");
    for (flags, why) in [
        (
            "--restricted --workdir /bin",
            "cannot be copied to /bin: the container's user cannot write there",
        ),
        ("--env PATH=/none", "the image has no sh"),
    ] {
        let args = format!("run -o json --source src --if-exists replace --parallelism 1 {flags}");
        let report = ns.script(&args, &["a", "b"], "true").run().exits(3).says(why).report();
        assert_eq!(report.verdicts(), [("a", "error"), ("b", "cancelled")]);
    }
}

/// Waits until this many rounds have ended, and returns the last round's state and exit code.
pub fn round(watch: &mut Background, count: usize) -> (String, i64) {
    watch.until("a round's end", |it| it.events("runFinished").len() >= count);
    let end = &watch.events("runFinished")[count - 1];
    (end["state"].as_str().unwrap().into(), end["exitCode"].as_i64().unwrap())
}

#[test]
fn watch_keeps_its_workers_cancels_an_outdated_round_and_leaves_nothing() {
    let ns = Namespace::new();
    prepare(&ns, "echo 'exit 1' >test.sh; touch doomed");
    let args = "run -o ndjson --watch --source src --workdir /tmp --workers 1";
    let mut watch = ns.script(args, &["a"], ". ./test.sh").start();
    assert_eq!(round(&mut watch, 1).1, 1);
    // The edit is atomic, so that it causes only one round.
    prepare(
        &ns,
        "mkdir ../new; echo '[ ! -e doomed ]' >../new/test.sh; cd ..; mv src old; mv new src",
    );
    assert_eq!(round(&mut watch, 2).1, 0);
    let pods: BTreeSet<_> =
        watch.events("attemptFinished").iter().map(|it| it["pod"].to_string()).collect();
    assert_eq!(pods.len(), 1);

    prepare(&ns, "echo 'sleep 3600' >../next; mv ../next test.sh");
    watch.until("the third round's test", |it| it.events("attemptStarted").len() == 3);
    prepare(&ns, "echo true >../next; mv ../next test.sh");
    assert_eq!([round(&mut watch, 3).0, round(&mut watch, 4).0], ["cancelled", "finished"]);
    assert_eq!(ns.saved().verdicts(), [("a", "passed")]);
    assert_eq!(ns.plugin("list -o name").run().success().stdout, "shop\n");
    watch.signal(Signal::Int);
    watch.wait().exits(130).says("Ending the watch and deleting its pods");
    until("an empty namespace", || ns.contents().is_empty());
}

#[test]
fn watch_can_be_stopped_while_it_waits_for_a_quota() {
    let ns = Namespace::new();
    prepare(&ns, "touch file");
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": busybox()}]});
    for name in ["one", "two"] {
        let spec = json!({"suspend": true, "template": {"spec": pod}});
        ns.add(Kind::Job, &json!({"metadata": {"name": name}, "spec": spec}));
    }
    add_quota(&ns, &json!({"count/jobs.batch": 2}));
    let args = "run --watch --source src --workdir /tmp --workers 1";
    let mut watch = ns.script(args, &["a"], "true").start();
    watch.until("the cause", |it| it.stderr().contains("quota"));

    watch.signal(Signal::Int);

    watch.wait().exits(130);
}
