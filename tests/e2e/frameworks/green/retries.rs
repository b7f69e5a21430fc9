//! A retry explains a failure only if the user asked for retries, and the same thing that failed
//! then passed.

use testjobs_tests::{CommandExt, Namespace, Project, Suite};

use super::{
    assert_message_says, assert_red_because_of, go, go_package, pytest, pytest_with, python,
    run_project,
};

#[test]
fn a_crash_on_a_worker_is_a_failure_unless_the_run_has_retries() {
    let tests = "
import os, signal
def test_it():
    if 'TESTJOBS_WORKER' in os.environ: os.kill(os.getpid(), signal.SIGSEGV)
";
    let (ns, project) = (Namespace::new(), python("", tests));
    let name = "test_it.py::test_it";

    let retried = pytest(&ns, &project, "--workers=1 --retries=1").run().success();
    assert_eq!(retried.report().verdicts(), [(name, "flaky")]);

    let output = pytest(&ns, &project, "--workers=1").run().exits(1);
    let report = output.report();
    assert_eq!(report.verdicts(), [(name, "failed")]);
    assert_message_says(report.test(name), "alone");
    assert_eq!(report.problems, []);
}

#[test]
fn a_failed_case_that_its_retry_does_not_report_has_failed() {
    let tests = "
const fs = require('fs');
if (!fs.existsSync('failed')) test('vanishes', () => { fs.mkdirSync('failed'); throw new Error('no') });
test('stays', () => {});
";
    let files = [("package.json", "{}"), ("it.test.js", tests)];
    let (ns, project) = (Namespace::new(), Project::new(Suite::Javascript, &files));

    let mut run = run_project(&ns, &project, "jest");
    let output = run.args(["--test=it.test.js", "--retries=1"]).run().exits(1);

    let report = output.report();
    assert_eq!(report.verdicts(), [("it.test.js", "failed")]);
    assert_eq!(report.tests[0].attempts.len(), 2);
}

#[test]
fn a_neighbours_retry_does_not_clear_a_test_that_spoils_a_shared_fixture() {
    let tests = "
import pytest
@pytest.fixture(scope='module')
def leaks():
    found = []
    yield found
    assert not found
def test_1_spoils(leaks): leaks.append(1)
def test_2_ends_the_fixture(leaks): pass
";
    let (ns, project) = (Namespace::new(), python("", tests));
    // Because another file follows, the fixture is torn down within a test and not at the end of
    // the session.
    project.write("test_later.py", "def test_later(): pass\n");

    let output = pytest(&ns, &project, "--workers=1 --retries=1").run();

    assert_red_because_of("test_it.py::test_1_spoils", output);
}

#[test]
fn a_test_that_pytest_rerunfailures_retried_is_flaky() {
    let tests = "
import pytest
tries = []
@pytest.mark.flaky(reruns=1)
def test_recovers():
    tries.append(1)
    assert len(tries) == 2
@pytest.mark.flaky(reruns=1)
def test_steady(): pass
";
    let (ns, project) = (Namespace::new(), python("", tests));

    for way in ["--batch=2", "--workers=1"] {
        let flags = format!("{way} --fail-on-flaky");
        let output = pytest_with("pytest_rerunfailures", &ns, &project, &flags).run().exits(1);

        let report = output.report();
        assert_eq!(
            report.verdicts(),
            [("test_it.py::test_recovers", "flaky"), ("test_it.py::test_steady", "passed")]
        );
        assert!(report.tests.iter().all(|test| test.attempts.len() == 1), "{report:#?}");
    }
}

#[test]
fn a_failed_go_subtest_that_its_retry_skips_has_failed() {
    let tests = r#"package it
import ("os"; "testing")
func isFirst(folder string) bool { return os.Mkdir("/project/"+folder, 0o777) == nil }
func TestRecovers(t *testing.T) {
    t.Run("db", func(t *testing.T) { if isFirst("recovers") { t.Fail() } })
}
func TestSkips(t *testing.T) {
    t.Run("db", func(t *testing.T) { if isFirst("skips") { t.Fail() } else { t.Skip() } })
}
"#;
    let (ns, project) = (Namespace::new(), go_package(tests));

    let report = go(&ns, &project, "--retries=1").run().exits(1).report();

    assert_eq!(report.verdicts(), [("TestRecovers", "flaky"), ("TestSkips", "failed")]);
    assert_eq!(report.test("TestSkips").history(), ["failed", "passed"]);
}
