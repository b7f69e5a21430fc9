//! Lists and runs, in real pods, each framework that writes its report to files. Each suite's
//! `traps.json` covers the other ways to go wrong.

use testjobs_tests::{CommandExt, Namespace, Suite};

use super::testjobs;
use crate::usage::own_reports::results;

#[test]
fn junit_gives_each_class_of_a_batch_its_methods() {
    let ns = Namespace::new();
    let args = ["--batch=4", "--list-arg=--select-package=shop", "--list-arg=--exclude-tag=slow"];
    let run = testjobs(&ns, "run", Suite::Junit, &args).run().exits(1).says("tax is wrong").json();
    assert_eq!(
        results(&run),
        [
            "shop.CartTest failed [WhenEmpty::isFree() passed, adds() passed, holds(int)[1] \
             passed, holds(int)[2] passed, ships() skipped, taxes() failed]",
            "shop.SlowTest skipped []",
            "shop.StockTest passed [counts() passed, shop.Goods$Weighed::isPositive() passed]",
            "shop.VintageTest passed [stillRuns passed]",
        ]
    );
}

#[test]
fn nextest_runs_a_batch_from_an_archive() {
    let ns = Namespace::new();
    let choice = ["--batch=9", "--filter=twin|exit|retried", "--", "--test-threads", "2"];
    let mut run = testjobs(&ns, "run", Suite::Nextest, &choice);
    run.args(["--archive-file=tests.tar.zst", "--workspace-remap=."]);
    let report = run.run().exits(1).says("tax is wrong").says("exited 0 before").report();
    assert_eq!(
        report.verdicts(),
        [
            ("shop twin", "failed"),
            ("shop::traps exit", "failed"),
            ("shop::traps passes_when_retried", "flaky"),
            ("shop::traps twin", "passed")
        ]
    );
}

#[test]
fn ctest_keeps_a_test_with_the_one_that_it_depends_on() {
    let ns = Namespace::new();
    let args = ["--list-arg=-R", "--list-arg=^(writes|reads|lacks_file)$"];
    let mut run = testjobs(&ns, "run", Suite::Ctest, &args);
    let report = run.run().exits(1).says("Unable to find required file").report();
    assert_eq!(
        report.verdicts(),
        [("lacks_file", "failed"), ("reads", "passed"), ("writes", "passed")]
    );
}
