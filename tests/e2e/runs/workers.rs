//! `--workers` with plain commands. `frameworks/workers.rs` covers the frameworks.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use testjobs_tests::{
    Background, CommandExt, Kind, Namespace, Recorder, Signal, Wire, eventually, name_of, until,
};

use super::support::*;

fn worker_in(ns: &Namespace, test: &str) -> Value {
    eventually("a worker in that test", || {
        let log = |pod: &Value| ns.admin().kubectl(&["logs", name_of(pod)]).stdout.clone();
        ns.tests(Kind::Pod).into_iter().find(|pod| log(pod).contains(&format!("log of {test}\n")))
    })
}

#[test]
fn tests_share_a_few_pods_and_each_has_its_own_verdict_and_log() {
    let ns = Namespace::new();
    let jobs = Recorder::begin(&ns, Kind::Job);
    let mut tests = numbered("pass", 60);
    tests.push("fail it's $(odd) `é`".into());
    let script =
        r#"echo "$1|$TESTJOBS_TEST|$TESTJOBS_WORKER"; cat; case $1 in fail*) exit 7 ;; esac"#;
    let output = ns.script("run -o json --workers 2 --restricted", &tests, script).run().exits(1);
    let report = output.report();
    assert_eq!((report.summary["passed"], report.summary["failed"]), (60, 1));
    for test in &report.tests {
        let (name, attempt) = (&test.name, test.last_attempt());
        let own = format!("{name}|{name}|{}\n", attempt.worker.unwrap());
        assert_eq!((ns.saved_log(name), test.attempts.len()), (own, 1));
    }
    assert_eq!(report.tests[60].last_attempt().exit_code, Some(7));
    assert_eq!(ns.plugin("logs shop pass-7").run().success().stdout, ns.saved_log("pass-7"));
    only_these_remain(&ns, &[]);
    let names: BTreeSet<_> = jobs.objects().iter().map(|job| name_of(job).to_owned()).collect();
    assert_eq!(names.iter().filter(|name| *name != "shop-record").count(), 2, "{names:?}");
}

#[test]
fn a_suspected_test_and_a_retry_each_get_their_own_job() {
    let ns = Namespace::new();
    let tests = ["pass-1", "oom", "pass-2", "hang", "pass-3", "fail"];
    let args =
        "run -o json --workers 1 --limits memory=32Mi --test-timeout 15s --keep none -f suite.json";
    let overrides = json!([{"match": "^pass-3", "env": {"A": "b"}}]);
    let suite = json!({"apiVersion": "testjobs.dev/v1", "kind": "Suite", "overrides": overrides});
    ns.shell().write("suite.json", suite.to_string());
    let report = ns.suite(args, &tests).run().exits(1).report();
    let places =
        |test: &str| report.test(test).attempts.iter().map(|it| it.worker).collect::<Vec<_>>();
    assert_eq!(report.test("oom").outcome(), ("failed", "OOMKilled"));
    assert_eq!(report.test("hang").outcome(), ("timeout", "Timeout"));
    assert_eq!([places("oom"), places("hang")], [[Some(1), None]; 2]);
    assert_eq!(
        [places("pass-1"), places("pass-2"), places("pass-3")],
        [[Some(1)], [Some(1)], [None]]
    );
    assert_eq!(report.summary["passed"], 3);

    let flaky = r#"[ -z "$TESTJOBS_WORKER" ]"#;
    let args = "run -o json --workers 1 --retries 1 --keep none --if-exists replace";
    assert_eq!(
        ns.script(args, &["a"], flaky).run().success().report().verdicts(),
        [("a", "flaky")]
    );
    only_these_remain(&ns, &[]);
}

#[test]
fn a_test_that_exits_0_as_its_worker_is_evicted_has_not_passed() {
    let ns = Namespace::new();
    let run = ns.suite("run -o json --workers 1", &["pass", "fail-held"]).start();
    evict(&ns, name_of(&worker_in(&ns, "fail-held"))).unwrap();
    release(&ns, &running(&ns, "fail-held"));
    let report = run.wait().exits(1).report();
    assert_eq!(report.test("pass").history(), ["passed"]);
    assert_eq!(report.test("fail-held").history(), ["error", "failed"]);
}

#[test]
fn wait_reads_what_the_workers_of_a_killed_driver_finished() {
    let ns = Namespace::new();
    let run = ns.suite("run --workers 1", &["fail-held", "pass"]).start();
    let worker = worker_in(&ns, "fail-held");
    run.signal(Signal::Kill);
    run.wait();
    release(&ns, &worker);
    nothing_runs(&ns);
    let heir = ns.editor().elsewhere();
    let report = heir.plugin("wait shop -o json").run().exits(1).report();
    let held = report.test("fail-held");
    assert_eq!(
        (held.history(), held.last_attempt().pod.as_deref()),
        (vec!["failed"], Some(name_of(&worker)))
    );
    assert_eq!(heir.saved_log("fail-held"), "log of fail-held\nreleased fail-held\n");
    assert_eq!(report.test("pass").history(), ["passed"]);
    only_these_remain(&ns, &[]);
}

/// A run whose connections all go silent, without closing, while its first test runs.
fn silenced(ns: &Namespace, wire: &Wire) -> Background {
    let run = wire.shell().suite("run -o json --workers 1", &["pass-held", "pass"]).start();
    let worker = worker_in(ns, "pass-held");
    wire.silence();
    release(ns, &worker);
    run
}

#[test]
fn a_worker_that_receives_no_commands_is_replaced() {
    let ns = Namespace::new();
    let wire = Wire::start(ns.editor(), Duration::ZERO);
    let report = silenced(&ns, &wire).wait().success().report();
    assert!(report.tests.iter().all(|test| test.history() == ["passed"]), "{report:#?}");
}

#[test]
fn a_worker_ends_by_itself_though_its_input_never_closes() {
    let ns = Namespace::new();
    let wire = Wire::start(ns.editor(), Duration::ZERO);
    silenced(&ns, &wire).signal(Signal::Kill);
    nothing_runs(&ns);
    assert_eq!(ns.tests(Kind::Pod)[0]["status"]["phase"], "Succeeded");
}

#[test]
fn a_cancel_ends_the_workers() {
    let ns = Namespace::new();
    let run = ns.suite("run -o json --workers 1", &["hang", "pass"]).start();
    worker_in(&ns, "hang");
    run.signal(Signal::Int);
    assert_eq!(
        run.wait().exits(130).report().verdicts(),
        [("hang", "cancelled"), ("pass", "cancelled")]
    );
    until("no pod", || ns.tests(Kind::Pod).is_empty());
}

#[test]
fn what_workers_lack_is_named_before_any_test_starts() {
    let ns = Namespace::new();
    let rules = json!([
        {"apiGroups": ["", "batch"], "resources": ["jobs", "pods", "pods/log", "configmaps", "events"], "verbs": ["*"]},
    ]);
    let refused = ns.user_with(&rules).suite("run --workers 1", &["pass"]).run().exits(3);
    refused.says("may not attach").says("--batch auto");
    ns.suite("submit --workers 1", &["pass"]).run().exits(2).says("submit cannot honour --workers");
    ns.plugin("run --workers 1 --image shop")
        .run()
        .exits(2)
        .says("--workers needs --framework or a command");
    assert_eq!(ns.contents(), [""; 0]);
    ns.suite("run --workers 2 --env PATH=/none", &["pass"])
        .run()
        .exits(3)
        .says("the image has no sh");
    only_these_remain(&ns, &[]);
}
