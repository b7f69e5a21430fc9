//! Tests a suite whose configuration and plugins get in the way, in pods that allow as little as
//! possible. `tests/pytest-plugin` has many more such suites, which run outside the cluster.

use std::process::Command;

use testjobs_tests::{CommandExt, Namespace, Suite};

use super::testjobs;

fn awkward(ns: &Namespace, args: &[&str]) -> Command {
    let path = format!("--env=PYTHONPATH={}:/awkward/.plugins", Suite::PYTHON_PACKAGES);
    let common = ["--workdir=/awkward", &path, "--restricted"];
    // The session hook of pytest-rerunfailures would change how much testjobs relies on pytest's
    // exit code.
    let without_reruns = ["--env=PYTEST_ADDOPTS=-pno:rerunfailures"];
    testjobs(ns, "run", Suite::Pytest, &[&common[..], &without_reruns, args].concat())
}

#[test]
fn configuration_and_plugins_change_no_verdict() {
    let ns = Namespace::new();
    let output = awkward(&ns, &[]).run().exits(1);
    assert_eq!(output.json()["coverage"][0]["floor"], "100%");
    let report = output.report();
    let verdicts: Vec<_> = report.verdicts().into_iter().map(|(_, verdict)| verdict).collect();
    assert_eq!(verdicts, ["passed", "failed", "passed", "failed", "error"], "{report:#?}");
    assert_eq!(report.tests[0].name, "case[1]/test_renamed.py::test_renamed");
    for (test, advice) in report.tests[3..].iter().zip(["no total", "ids="]) {
        assert!(test.message.as_deref().is_some_and(|it| it.contains(advice)), "{test:?}");
    }
}

#[test]
fn one_worker_gives_the_verdicts_of_plain_pytest() {
    let ns = Namespace::new();
    let report = awkward(&ns, &["--workers=1"]).run().exits(1).report();
    let verdicts: Vec<_> = report.verdicts().into_iter().map(|(_, verdict)| verdict).collect();
    assert_eq!(verdicts, ["passed", "failed", "passed", "failed", "passed"], "{report:#?}");
}

#[test]
fn a_test_that_is_kept_with_its_prerequisite_runs_and_shows_its_output() {
    let ns = Namespace::new();
    let args = ["--together=file", "--filter=test_first|test_then"];
    let report = awkward(&ns, &args).run().exits(1).says("cart is empty").report();
    assert_eq!(
        report.verdicts(),
        [("test_order.py::test_first", "passed"), ("test_order.py::test_then", "failed")]
    );
}

#[test]
fn a_hang_shows_its_last_output_and_its_stack() {
    let ns = Namespace::new();
    // The timeout is long enough for pytest to start on a busy machine.
    let output = awkward(&ns, &["--test=hang.py::test_hangs", "--test-timeout=45s"]).run().exits(1);
    let report = output.says("waiting for the database").says("line 6 in test_hangs").report();
    assert_eq!(report.verdicts(), [("hang.py::test_hangs", "timeout")]);
}

#[test]
fn a_worker_keeps_the_order_that_a_hook_has_chosen() {
    let last =
        "def pytest_collection_modifyitems(items): items.sort(key=lambda it: 'flush' in it.name)";
    let tests = "import builtins
def test_reads(): assert not hasattr(builtins, 'flushed')
def test_flushes(): builtins.flushed = True";
    let files = [("conftest.py", last), ("test_a.py", tests), ("test_b.py", tests)];
    let (ns, project) = (Namespace::new(), testjobs_tests::Project::new(Suite::Pytest, &files));
    let mut run = super::run_project(&ns, &project, "pytest");
    assert_eq!(run.arg("--workers=1").run().success().report().summary["passed"], 4);
}
