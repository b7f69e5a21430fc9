//! Tests that behave differently in one process than apart.

use std::process::Command;

use serde_json::json;
use testjobs_tests::{CommandExt, Kind, Namespace, Suite, eventually, name_of};

use super::testjobs;

fn run(ns: &Namespace, tests: &[&str], flags: &[&str]) -> Command {
    let mut command =
        testjobs(ns, "run", Suite::Go, &["--binary=/tests/unrulypairs", "--run-id=shop"]);
    command.args(tests.iter().map(|test| format!("--test=Test{test}"))).args(flags);
    command
}

#[test]
fn a_flaky_test_hides_no_fault_of_its_neighbour_and_its_batch_can_be_repeated() {
    let ns = Namespace::new();
    let tests = ["FailsBesideOthers", "Leaks"];

    let report = run(&ns, &tests, &["--batch=2", "--retries=1"]).run().exits(1).report();

    assert_eq!(report.verdicts(), [("TestFailsBesideOthers", "flaky"), ("TestLeaks", "failed")]);
    let flaky = report.test("TestFailsBesideOthers");
    assert!(flaky.message.as_ref().unwrap().contains("passed alone"), "{flaky:?}");
    let job = flaky.attempts[0].job.as_deref().unwrap();
    let again = ns.testjobs(&["rerun", "shop", "--job", job, "-ojson"]).run().report();
    assert_eq!(again.test("TestFailsBesideOthers").history(), ["failed", "failed"]);
}

#[test]
fn a_reported_failure_stands_when_its_batch_runs_out_of_memory() {
    let ns = Namespace::new();
    let tests = ["FailsBesideOthers", "EatsMemoryBesideOthers"];

    let report = run(&ns, &tests, &["--batch=2", "--limits=memory=64Mi"]).run().exits(1).report();

    let verdicts = [("TestEatsMemoryBesideOthers", "flaky"), ("TestFailsBesideOthers", "failed")];
    assert_eq!(report.verdicts(), verdicts);
}

#[test]
fn a_reported_failure_stands_when_its_batch_is_evicted() {
    let ns = Namespace::new();
    let running = run(&ns, &["FailsBesideOthers", "HangsBesideOthers"], &["--batch=2"]).start();
    let waits = |pod: &_| ns.admin().kubectl(&["logs", name_of(pod)]).stdout.contains("waiting");
    let pod = eventually("the second test", || ns.tests(Kind::Pod).into_iter().find(waits));
    // Only the first half of an eviction is simulated. Deleting the pod would race with the
    // plugin's read of the log.
    let path = ns.path(Kind::Pod, name_of(&pod));
    let evicted = json!([{"type": "DisruptionTarget", "status": "True", "lastTransitionTime": jiff::Timestamp::now()}]);
    ns.cluster()
        .api()
        .merge_patch(&format!("{path}/status"), &json!({"status": {"conditions": evicted}}))
        .unwrap();

    let report = running.wait().exits(1).report();

    assert_eq!(report.test("TestFailsBesideOthers").history(), ["failed"]);
    assert_eq!(report.test("TestHangsBesideOthers").history(), ["error", "passed"]);
}

#[test]
fn a_batch_that_fails_though_its_tests_pass_apart_is_no_success() {
    let ns = Namespace::new();

    let output = run(&ns, &["Passes", "LeaksBesideOthers"], &["--batch=2"]).run().exits(3);

    let report = output.says("a batch of 2 tests exited with code 1").report();
    assert_eq!(report.summary["passed"], 2);
    let junit = std::fs::read_to_string(ns.editor().results("shop").join("junit.xml")).unwrap();
    assert!(junit.contains("<error type=\"BatchFailed\""), "{junit}");
}

#[test]
fn a_hang_does_not_cost_the_tests_that_had_finished() {
    let ns = Namespace::new();

    let output = run(&ns, &["Passes", "Hangs"], &["--batch=2", "--test-timeout=15s"]).run();

    let report = output.exits(1).report();
    assert_eq!(report.verdicts(), [("TestHangs", "timeout"), ("TestPasses", "passed")]);
    assert_eq!(report.test("TestPasses").history(), ["passed"]);
}

#[test]
fn together_keeps_tests_in_one_process_also_for_a_retry() {
    let ns = Namespace::new();
    let tests = ["Prepares", "NeedsPreparation"];
    run(&ns, &tests, &["--together=file"]).run().success();

    let tests = ["Passes", "FailsBesideOthers"];
    let flags = ["--together=file", "--retries=1", "--if-exists=replace"];
    let report = run(&ns, &tests, &flags).run().exits(1).report();

    assert_eq!(report.test("TestPasses").history(), ["passed", "passed"]);
    assert_eq!(report.test("TestFailsBesideOthers").history(), ["failed", "failed"]);
}
