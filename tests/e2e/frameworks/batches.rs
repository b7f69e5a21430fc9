//! A test that crashes its process, exits 0 early or hangs gets the same verdict in a batch as
//! alone. The other tests of the batch keep their verdicts, and use up no retry.

use std::time::Duration;

use testjobs_tests::{CommandExt, Namespace, Suite};

use super::testjobs;

fn assert_batching_changes_no_verdict(suite: Suite, source: &str) {
    let ns = Namespace::new();
    // The timeout is long enough for the passing tests, even on a busy machine.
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

#[test]
fn the_log_of_a_single_failure_has_neither_marks_nor_prefixes() {
    let ns = Namespace::new();
    let args = ["--filter=^cart/test_cart.py::test_total", "--batch=9", "--run-id=shop"];
    testjobs(&ns, "run", Suite::Pytest, &args).run().exits(1);
    let logs = |args: &[&str]| ns.testjobs(&["logs", "shop"]).args(args).run().success();

    let failed = logs(&["--failed"]).prints("\nE       assert 4 == 5\n");

    assert!(!failed.stdout.contains("[testjobs"), "{}", failed.stdout);
    logs(&["--failed", "--whole"]).prints("[cart/test_cart.py::test_total_with_tax] [testjobs ");
}

#[test]
fn logs_tell_the_tests_of_a_batch_apart() {
    let ns = Namespace::new();
    let args = ["--binary=/tests/cart", "--batch=20", "--run-id=shares", "--keep=all"];
    testjobs(&ns, "run", Suite::Gtest, &args).run().exits(1).says("failed only in a batch");
    let own = "[ RUN      ] Cart.Skipped\n";
    // Read the logs from the results folder, and then from the cluster.
    for folder in ["--results-dir=testjobs-results/shares", "--results-dir=elsewhere"] {
        let logs = |args: &[&str]| {
            ns.testjobs(&["logs", "shares", folder]).args(args).run().success().stdout.clone()
        };
        let part = logs(&["Cart.Skipped"]);
        assert!(part.starts_with(own) && part.lines().count() == 4, "{part}");
        let whole = logs(&["Cart.Skipped", "--whole"]);
        assert!(whole.contains(&part) && whole.contains("\n[ RUN      ] Cart.Total\n"), "{whole}");
        let failed = logs(&["--failed"]);
        assert!(failed.contains("[All/Sizes.Fit/1] Expected equality"), "{failed}");
        assert!(failed.starts_with("[shares-") && !failed.contains(own), "{failed}");
    }
}
