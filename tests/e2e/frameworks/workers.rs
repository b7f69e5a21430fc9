//! Tests frameworks on workers. `tests/pytest-plugin` has more tests of the long-lived pytest
//! worker, outside the cluster.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use testjobs_tests::{CommandExt, Kind, Namespace, Recorder, Suite, busybox, name_of, until};

use super::testjobs;

/// Flags that give an image a shell.
fn with_a_shell(ns: &Namespace) -> [&'static str; 2] {
    let mounts = json!([{"name": "tools", "mountPath": "/tools"}]);
    let copy =
        "cp /bin/busybox /tools; for it in sh sleep setsid; do ln -s busybox /tools/$it; done";
    let spec = json!({
        "initContainers": [{"name": "tools", "image": busybox(), "command": ["sh", "-c", copy], "volumeMounts": mounts}],
        "containers": [{"name": "test", "volumeMounts": mounts}],
        "volumes": [{"name": "tools", "emptyDir": {}}],
    });
    ns.editor()
        .write("pod.json", json!({"apiVersion": "v1", "kind": "Pod", "spec": spec}).to_string());
    ["--pod-template=pod.json", "--env=PATH=/tools"]
}

#[test]
fn unruly_tests_get_the_verdicts_that_they_have_with_a_job_each() {
    let ns = Namespace::new();
    let common = ["--workers=2", "--test-timeout=60s"];
    let pytest =
        testjobs(&ns, "run", Suite::Pytest, &common).arg("--list-arg=test_unruly.py").start();
    let go = testjobs(&ns, "run", Suite::Go, &common)
        .args(with_a_shell(&ns))
        .arg("--binary=/tests/unruly")
        .start();
    for run in [pytest, go] {
        let report = run.wait_within(Duration::from_mins(10)).exits(1).report();
        let verdicts: Vec<_> = report.verdicts().into_iter().map(|(_, verdict)| verdict).collect();
        assert_eq!(verdicts, ["passed", "failed", "error", "timeout", "passed"], "{report:#?}");
        assert!(report.tests.iter().all(|test| test.attempts[0].worker.is_some()), "{report:#?}");
    }
}

#[test]
fn a_resident_pytest_lists_and_runs_a_suite_in_one_pod() {
    let ns = Namespace::new();
    let jobs = Recorder::begin(&ns, Kind::Job);
    let args = ["--list-arg=cart", "--restricted", "--workers=1", "--run-id=one"];
    let on_a_worker =
        testjobs(&ns, "run", Suite::Pytest, &args).run().exits(1).says("tax is <missing>").report();
    let made: Vec<_> = jobs.objects().iter().map(|job| name_of(job)[..10].to_owned()).collect();
    assert_eq!(made, ["one-worker"]);
    let in_a_batch =
        testjobs(&ns, "run", Suite::Pytest, &[args[0], "--batch=50"]).run().exits(1).report();
    assert_eq!(on_a_worker.verdicts(), in_a_batch.verdicts());
}

/// Runs the tests of a file with this text.
fn run_file(ns: &Namespace, text: &str) -> Command {
    let mut run = testjobs(ns, "run", Suite::Pytest, &[]);
    run.args(super::with_files(ns, "/own", &json!({"test_it.py": text})));
    run
}

#[test]
fn a_worker_that_ends_badly_after_its_last_test_keeps_the_run_from_green() {
    let ns = Namespace::new();
    let file = "import pytest\n\
        @pytest.fixture(scope='session')\n\
        def database():\n    yield\n    raise OSError('still connected')\n\
        def test_it(database): pass\n";
    let mut run = run_file(&ns, file);
    let output = run
        .arg("--workers=1")
        .run()
        .exits(3)
        .says("worker 1 exited with code 1 after its last test");
    let log = output.json()["problems"][0]["log"].as_str().unwrap().to_owned();
    let log = std::fs::read_to_string(ns.editor().results(&output.report().id).join(log)).unwrap();
    assert!(log.contains("still connected"), "{log}");
}

#[test]
fn a_test_in_quarantine_is_not_blamed_for_what_another_test_left_in_a_shared_fixture() {
    let file = "import pytest\n\
        @pytest.fixture(scope='module')\n\
        def leaks():\n    found = []\n    yield found\n    assert not found\n\
        def test_a(leaks): leaks.append(1)\n\
        def test_q(leaks): pass\n";
    for way in ["--workers=1", "--batch=2"] {
        let ns = Namespace::new();
        ns.editor().write("quarantine.txt", "test_it.py::test_q");
        let mut run = run_file(&ns, file);
        let report = run.args([way, "--quarantine=quarantine.txt"]).run().exits(1).report();
        assert_eq!(report.verdicts()[0], ("test_it.py::test_a", "failed"), "{way}");
    }
}

#[test]
fn workers_that_collect_different_tests_stop_the_run() {
    let ns = Namespace::new();
    let file = "import os, time, pytest\n\
        def test_waits(): time.sleep(3600)\n\
        @pytest.mark.parametrize('it', [os.environ['TESTJOBS_WORKER']])\n\
        def test_z(it): pass\n";
    let mut run = run_file(&ns, file);
    run.args(["--workers=2"])
        .run()
        .exits(3)
        .says("different tests")
        .says("test_z[1]")
        .says("test_z[2]");
}

const HANGS_ON_IMPORT: &str = "import time; time.sleep(3600)";

#[test]
fn a_run_whose_workers_are_still_listing_is_alive_and_can_be_cancelled() {
    let ns = Namespace::new();
    let run = run_file(&ns, HANGS_ON_IMPORT).args(["--workers=1", "--run-id=shop"]).start();
    until("a worker", || !ns.tests(Kind::Pod).is_empty());
    let mut wait = ns.testjobs(&["wait", "shop", "--results-dir=other"]).start();
    wait.until("the cause", |it| it.stderr().contains("run shop has no tests yet"));
    ns.testjobs(&["list"]).run().success().prints("submitted");

    ns.testjobs(&["cancel", "shop"]).run().success().prints("run shop cancelled");

    run.wait().exits(3).says("the record of run shop is gone");
    wait.wait().exits(3).says("the record of run shop is gone");
    until("an empty namespace", || ns.tests(Kind::Job).is_empty());
}

#[test]
fn a_slow_listing_by_workers_shows_progress_and_can_be_interrupted() {
    let ns = Namespace::new();
    let mut run = run_file(&ns, HANGS_ON_IMPORT).arg("--workers=1").start();
    run.until("progress", |it| it.stderr().contains("\nWaiting for a worker to finish listing"));

    run.signal(testjobs_tests::Signal::Int);

    run.wait().exits(130).says("stopped by Ctrl-C while listing the tests; no test was run");
    until("an empty namespace", || ns.tests(Kind::Job).is_empty());
}

#[test]
fn the_runs_timeout_bounds_a_listing_by_workers() {
    let ns = Namespace::new();
    let mut run = run_file(&ns, HANGS_ON_IMPORT);
    run.args(["--workers=1", "--run-timeout=5s"]).run().exits(3).says("--run-timeout ran out");
    until("an empty namespace", || ns.tests(Kind::Job).is_empty());
}
