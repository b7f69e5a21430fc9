//! A test that crashes its process, exits 0 early or hangs gets the same verdict in a batch as
//! alone, and costs its neighbours neither their verdicts nor a retry.

use std::time::Duration;

use testjobs_tests::{CommandExt, Namespace, Suite};

use super::testjobs;

fn assert_batching_changes_no_verdict(suite: Suite, source: &str) {
    let ns = Namespace::new();
    // Long enough for the tests that pass on a crowded machine.
    let args = [source, "--test-timeout=60s"];
    let runs = ["--batch=1", "--batch=5"]
        .map(|batch| testjobs(&ns, "run", suite, &args).arg(batch).start());
    for run in runs {
        let report = run.wait_within(Duration::from_mins(10)).exits(1).report();
        let verdicts: Vec<_> = report.verdicts().into_iter().map(|(_, verdict)| verdict).collect();
        assert_eq!(verdicts, ["passed", "failed", "error", "timeout", "passed"], "{report:#?}");
        assert_eq!(report.tests[2].outcome(), ("error", "NoResult"));
    }
}

#[test]
fn unruly_pytest_tests_harm_no_neighbour() {
    assert_batching_changes_no_verdict(Suite::Pytest, "--list-arg=test_unruly.py");
}

#[test]
fn unruly_go_tests_harm_no_neighbour() {
    assert_batching_changes_no_verdict(Suite::Go, "--binary=/tests/unruly");
}

#[test]
fn unruly_libtest_tests_harm_no_neighbour() {
    assert_batching_changes_no_verdict(Suite::Libtest, "--binary=/tests/unruly");
}

#[test]
fn unruly_gtest_tests_harm_no_neighbour() {
    assert_batching_changes_no_verdict(Suite::Gtest, "--binary=/tests/unruly");
}

#[test]
fn a_name_that_aborts_a_pytest_batch_harms_no_neighbour() {
    let ns = Namespace::new();
    let tests = [
        "--test=cart/test_cart.py::test_total",
        "--test=cart/test_cart.py::test_typo",
        "--batch=2",
    ];
    let report =
        testjobs(&ns, "run", Suite::Pytest, &tests).run().exits(1).says("not found").report();
    assert_eq!(
        report.verdicts(),
        [("cart/test_cart.py::test_total", "passed"), ("cart/test_cart.py::test_typo", "failed")]
    );
}
