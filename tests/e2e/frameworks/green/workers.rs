//! No fault is lost when a worker is lost, or when a worker loses its driver.

use testjobs_tests::{
    Background, CommandExt, Kind, Namespace, Project, Signal, Suite, busybox, name_of, until,
};

use super::{assert_red_because_of, pytest, python};
use crate::runs::support::{Plugin, evict, nothing_runs};

const LEAKS: &str = "test_it.py::test_1_leaks";
const SECOND: &str = "test_it.py::test_2";

/// The first test fails a check at the end of the session. The second runs `statement` on its first attempt.
fn leak_and_then(statement: &str) -> Project {
    let conftest = "
def pytest_sessionfinish(session):
    import test_it
    if test_it.leaks: session.exitstatus = 1
";
    let tests = format!(
        "
import os, signal, time
leaks = []
def test_1_leaks(): leaks.append(1)
def test_2():
    if not os.path.exists('reached'):
        os.mkdir('reached')
        {statement}
"
    );
    python(conftest, &tests)
}

const CRASH: &str = "os.kill(os.getpid(), signal.SIGSEGV)";
const WAIT: &str = "while not os.path.exists('released'): time.sleep(0.1)";

/// Waits for a test to create `reached`, and returns the name of the run's one pod.
fn waiting_worker(ns: &Namespace, project: &Project, run: &mut Background) -> String {
    run.until("the test that waits", |_| project.has("reached"));
    name_of(&ns.tests(Kind::Pod)[0]).to_owned()
}

#[test]
fn a_crash_that_skips_a_workers_closing_check_is_a_failure() {
    let (ns, project) = (Namespace::new(), leak_and_then(CRASH));

    let output = pytest(&ns, &project, "--workers=1").run().exits(1);

    assert_eq!(output.report().test(SECOND).outcome().0, "failed");
}

#[test]
fn a_retry_of_the_crash_does_not_replace_the_closing_check() {
    let (ns, project) = (Namespace::new(), leak_and_then(CRASH));

    let output = pytest(&ns, &project, "--workers=1 --retries=1").run();

    assert_eq!(output.report().test(SECOND).outcome().0, "flaky");
    assert_red_because_of(LEAKS, output);
}

#[test]
fn the_passes_of_an_evicted_worker_run_again_for_their_closing_check() {
    let (ns, project) = (Namespace::new(), leak_and_then(WAIT));
    let mut run = pytest(&ns, &project, "--workers=1").start();

    evict(&ns, &waiting_worker(&ns, &project, &mut run)).unwrap();

    let output = run.wait();
    assert!(output.report().test(LEAKS).attempts.len() > 1, "the pass did not run again");
    assert_red_because_of(LEAKS, output);
}

#[test]
fn a_workers_closing_check_counts_when_its_driver_was_killed() {
    let (ns, project) = (Namespace::new(), leak_and_then(WAIT));
    let mut run = pytest(&ns, &project, "--workers=1 --run-id=shop").start();
    waiting_worker(&ns, &project, &mut run);

    run.signal(Signal::Kill);
    run.wait();
    project.write("released", "");

    assert_red_because_of(LEAKS, ns.testjobs(&["wait", "shop", "-o=json"]).run());
}

#[test]
fn a_stored_pass_runs_again_when_its_worker_was_lost_with_no_driver() {
    let (ns, project) = (Namespace::new(), leak_and_then(WAIT));
    let mut run = pytest(&ns, &project, "--workers=1 --run-id=shop").start();
    let pod = waiting_worker(&ns, &project, &mut run);
    until("the pass to be stored", || !ns.status().test(LEAKS).attempts.is_empty());

    run.signal(Signal::Kill);
    run.wait();
    evict(&ns, &pod).unwrap();

    assert_red_because_of(LEAKS, ns.testjobs(&["wait", "shop", "-o=json"]).run());
}

#[test]
fn a_failure_stands_when_rotation_took_its_start_and_no_driver_saw_it() {
    // A second attempt would pass.
    let script = "
        await() { until [ -e $1 ]; do sleep 0.1; done; }
        echo the first line; mkdir reached || exit 0
        await orphaned; yes $(printf %01000d 0) | head -n 12500
        await rotated; exit 1";
    let (ns, project) = (Namespace::new(), Project::new(Suite::Pytest, &[("loud.sh", script)]));
    let mut run = ns.testjobs(&["run", "--run-id=shop", "--workers=1", "--test=loud"]);
    run.args(["--image", busybox()]).args(project.flags()).args(["--", "sh", "loud.sh"]);
    let mut run = run.start();
    let pod = waiting_worker(&ns, &project, &mut run);
    let has_first_line = || {
        let start = ns.admin().kubectl(&["logs", &pod, "--limit-bytes=4096"]);
        start.stdout.contains("the first line")
    };
    until("the test's first line", has_first_line);

    run.signal(Signal::Kill);
    run.wait();
    project.write("orphaned", "");
    until("the log's rotation", || !has_first_line());
    project.write("rotated", "");
    nothing_runs(&ns);

    let output = ns.testjobs(&["wait", "shop", "-o=json"]).run().exits(1);
    let report = output.report();
    assert_eq!(report.verdicts(), [("loud", "failed")]);
    assert_eq!(report.tests[0].attempts[0].exit_code, Some(1));
}

#[test]
fn a_forked_child_that_exits_does_not_go_on_as_the_worker() {
    let tests = "
import os, sys
def test_child_exits():
    pid = os.fork()
    if not pid: sys.exit(0)
    os.waitpid(pid, 0)
def test_next(): pass
def test_last(): pass
";
    let (ns, project) = (Namespace::new(), python("", tests));

    let output = pytest(&ns, &project, "--workers=1 --run-timeout=90s").run().success();

    let report = output.report();
    let histories: Vec<_> = report.tests.iter().map(|test| test.history()).collect();
    assert_eq!(histories, [["passed"]; 3]);
}
