//! `--test-timeout` applies to each test, and a test that exceeds it gets the verdict `timeout`.

use testjobs_tests::{CommandExt, Namespace, RunReport};

use super::{assert_message_says, go, go_package, pytest, python};

#[test]
fn a_test_that_hangs_late_in_its_batch_times_out_though_it_passes_alone() {
    let tests = "
import threading, time
lock = threading.Lock()
def test_1_keeps_the_lock(): lock.acquire(); time.sleep(9)
def test_2_needs_the_lock(): lock.acquire()
";
    let (ns, project) = (Namespace::new(), python("", tests));

    let output = pytest(&ns, &project, "--batch=2 --test-timeout=18s").run().exits(1);

    let report = output.report();
    let hung = "test_it.py::test_2_needs_the_lock";
    let verdicts = [("test_it.py::test_1_keeps_the_lock", "passed"), (hung, "timeout")];
    assert_eq!(report.verdicts(), verdicts);
    assert_message_says(report.test(hung), "alone");
    assert_eq!(report.problems, []);
}

#[test]
fn a_batch_that_hangs_at_exit_is_a_problem_though_its_tests_pass_apart() {
    let conftest = "
import time
def pytest_unconfigure(config):
    import test_it
    if len(test_it.ran) > 1: time.sleep(3600)
";
    let tests = "ran = []\ndef test_1(): ran.append(1)\ndef test_2(): ran.append(2)\n";
    let (ns, project) = (Namespace::new(), python(conftest, tests));

    let output = pytest(&ns, &project, "--batch=2 --test-timeout=15s").run().exits(3);

    let report = output.report();
    let verdicts = [("test_it.py::test_1", "passed"), ("test_it.py::test_2", "passed")];
    assert_eq!(report.verdicts(), verdicts);
    assert_eq!(report.problem_reasons(), ["BatchFailed"]);
}

/// Each of the two slow tests takes 60% of this timeout.
const TIMEOUT: &str = "--test-timeout=25s";

#[track_caller]
fn assert_both_passed_in_one_process(report: &RunReport) {
    let histories: Vec<_> = report.tests.iter().map(|test| test.history()).collect();
    assert_eq!(histories, [["passed"]; 2]);
    let [first, second] = [0, 1].map(|index| report.tests[index].last_attempt());
    assert_eq!((&first.pod, &first.turn), (&second.pod, &second.turn));
    assert_eq!(report.problems, []);
}

#[test]
fn each_test_of_a_batch_or_a_group_has_the_whole_timeout() {
    let tests = "import time\ndef test_1(): time.sleep(15)\ndef test_2(): time.sleep(15)\n";
    let (ns, project) = (Namespace::new(), python("", tests));

    let runs = ["--batch=2", "--together=file", "--together=file --workers=1"]
        .map(|way| pytest(&ns, &project, way).arg(TIMEOUT).start());

    for run in runs {
        let output = run.wait().success();
        assert_both_passed_in_one_process(&output.report());
    }
}

#[test]
fn each_test_of_a_workers_assignment_has_the_whole_timeout() {
    let tests = r#"package it
import ("testing"; "time")
func TestFirst(t *testing.T) { time.Sleep(15 * time.Second) }
func TestSecond(t *testing.T) { time.Sleep(15 * time.Second) }
"#;
    let (ns, project) = (Namespace::new(), go_package(tests));

    let output = go(&ns, &project, "--together=file --workers=1").arg(TIMEOUT).run().success();

    let report = output.report();
    assert_both_passed_in_one_process(&report);
    assert_eq!(report.tests[0].last_attempt().worker, Some(1));
}
