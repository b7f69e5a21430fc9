//! Batches that run out of memory or fail at exit, although their tests pass apart.

use testjobs_tests::{CommandExt, Namespace, Project};

use super::{go, go_package, pytest, python};

#[test]
fn tests_that_run_out_of_memory_only_side_by_side_are_flaky() {
    let tests = r#"package it
import ("bytes"; "sync"; "testing")
var running sync.WaitGroup
var started int
func eat(t *testing.T) {
	started++
	running.Add(1)
	t.Parallel()
	running.Done()
	running.Wait()
	var kept [][]byte
	for started > 1 { kept = append(kept, bytes.Repeat([]byte{1}, 1<<20)) }
}
func TestFirst(t *testing.T) { eat(t) }
func TestSecond(t *testing.T) { eat(t) }
"#;
    let (ns, project) = (Namespace::new(), go_package(tests));
    let flags = "--batch=2 --limits=memory=64Mi --env=GOMAXPROCS=2";

    for (strict, exit) in [("--fail-on-flaky=false", 0), ("--fail-on-flaky", 1)] {
        let output = go(&ns, &project, flags).arg(strict).run().exits(exit);

        let report = output.report();
        assert_eq!(report.verdicts(), [("TestFirst", "flaky"), ("TestSecond", "flaky")]);
        assert_eq!(report.problems, []);
    }
}

/// Two passing tests, whose pytest session ends with this statement if both tests ran in that
/// session.
fn pair_that_ends_with(statement: &str) -> Project {
    let conftest = format!(
        "
import os
def pytest_sessionfinish(session):
    import test_it
    if len(test_it.ran) > 1:
        {statement}
"
    );
    python(&conftest, "ran = []\ndef test_1(): ran.append(1)\ndef test_2(): ran.append(2)\n")
}

fn both(verdict: &str) -> [(&str, &str); 2] {
    [("test_it.py::test_1", verdict), ("test_it.py::test_2", verdict)]
}

#[test]
fn a_batch_that_runs_out_of_memory_after_its_last_test_is_no_plain_pass() {
    let (ns, project) = (Namespace::new(), pair_that_ends_with("b'x' * 2**30"));

    let output = pytest(&ns, &project, "--batch=2 --limits=memory=128Mi --fail-on-flaky").run();

    let output = output.exits(1);
    assert_eq!(output.report().verdicts(), both("flaky"));
}

#[test]
fn retries_do_not_excuse_a_batch_that_fails_at_exit_every_time() {
    let (ns, project) = (Namespace::new(), pair_that_ends_with("session.exitstatus = 1"));

    let output = pytest(&ns, &project, "--batch=2 --retries=1").run().exits(3);

    let report = output.report();
    assert_eq!(report.verdicts(), both("passed"));
    let mut reasons = report.problem_reasons();
    // The batch and its retry may each be listed as a problem.
    reasons.dedup();
    assert_eq!(reasons, ["BatchFailed"]);
}

#[test]
fn a_batch_that_fails_at_exit_once_is_retried_whole_and_is_flaky() {
    let once = "if not os.path.exists('failed'): os.mkdir('failed'); session.exitstatus = 1";
    let (ns, project) = (Namespace::new(), pair_that_ends_with(once));

    let output = pytest(&ns, &project, "--batch=2 --retries=1").run().success();

    let report = output.report();
    assert_eq!(report.verdicts(), both("flaky"));
    let [first, second] = [0, 1].map(|index| &report.tests[index]);
    assert_eq!(first.last_attempt().job, second.last_attempt().job);
    assert_ne!(first.last_attempt().job, first.attempts[0].job);
}
