//! A suite whose configuration and plugins get in the way, in pods that allow as little as can be.
//! `tests/pytest-plugin` has many more such suites, outside the cluster.

use std::process::Command;

use testjobs_tests::{CommandExt, Namespace, Suite};

use super::testjobs;

fn awkward(ns: &Namespace, args: &[&str]) -> Command {
    let path = format!("--env=PYTHONPATH={}:/awkward/.plugins", Suite::PYTHON_PACKAGES);
    let common = ["--workdir=/awkward", &path, "--env=COVERAGE_FILE=/tmp/coverage", "--restricted"];
    testjobs(ns, "run", Suite::Pytest, &[&common, args].concat())
}

#[test]
fn configuration_and_plugins_change_no_verdict() {
    let ns = Namespace::new();
    let output = awkward(&ns, &[]).run().exits(1);
    assert_eq!(output.stderr.matches("floor of 100% was not checked").count(), 1);
    let report = output.report();
    let verdicts: Vec<_> = report.verdicts().into_iter().map(|(_, verdict)| verdict).collect();
    assert_eq!(verdicts, ["passed", "failed", "passed", "error", "error"], "{report:#?}");
    assert_eq!(report.tests[0].name, "case[1]/test_renamed.py::test_renamed");
    for (test, advice) in report.tests[3..].iter().zip(["--together", "ids="]) {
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
    // Long enough for pytest to start on a crowded machine.
    let output = awkward(&ns, &["--test=hang.py::test_hangs", "--test-timeout=45s"]).run().exits(1);
    let report = output.says("waiting for the database").says("line 6 in test_hangs").report();
    assert_eq!(report.verdicts(), [("hang.py::test_hangs", "timeout")]);
}
