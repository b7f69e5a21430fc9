//! Every verdict is the one that the framework gives, with a Job for each test and in batches.

use std::collections::BTreeSet;

use testjobs_tests::{CommandExt, Namespace, RunReport, Suite};

use super::direct::{self, Verdicts};
use super::testjobs;

const BINARIES: [&str; 2] = ["--binary=/tests/cart", "--binary=/tests/stock"];

#[track_caller]
fn assert_agrees(report: &RunReport, direct: &Verdicts) {
    let direct: Vec<_> = direct.iter().map(|(name, verdict)| (name.as_str(), *verdict)).collect();
    assert_eq!(report.verdicts(), direct);
}

fn jobs(report: &RunReport) -> usize {
    report.tests.iter().map(|test| &test.last_attempt().job).collect::<BTreeSet<_>>().len()
}

/// Runs the suite with a Job for each test, and in batches. `failure` is a test that fails with
/// `message`.
#[track_caller]
fn assert_both_agree(
    ns: &Namespace,
    suite: Suite,
    args: &[&str],
    direct: &Verdicts,
    failure: (&str, &str),
) {
    let kinds: BTreeSet<_> = direct.values().copied().collect();
    assert_eq!(kinds, BTreeSet::from(["failed", "passed", "skipped"]));
    let (test, message) = failure;
    for batch in ["1", "100"] {
        let report = testjobs(ns, "run", suite, args)
            .args(["--batch", batch])
            .run()
            .exits(1)
            .says(message)
            .report();
        assert_agrees(&report, direct);
        let groups: BTreeSet<_> = report.tests.iter().map(|test| &test.group).collect();
        assert_eq!(jobs(&report), if batch == "1" { direct.len() } else { groups.len() });
        let test = report.test(test);
        assert!(test.message.as_deref().is_some_and(|it| it.contains(message)), "{test:?}");
        assert!(test.log(&ns.editor().results(&report.id)).contains(message));
    }
}

#[test]
fn verdicts_match_plain_pytest() {
    let ns = Namespace::new();
    let direct = direct::pytest(&ns, "/suite", &["cart", "stock"]);
    let failure = ("cart/test_cart.py::test_teardown_fails", "still connected");
    assert_both_agree(&ns, Suite::Pytest, &["--skip=unruly"], &direct, failure);
}

#[test]
fn a_public_pytest_suite_runs_from_its_installed_package() {
    let ns = Namespace::new();
    // A Job for each test is slow, so that run gets a small module.
    for (module, least, modes) in [
        ("networkx.utils", 50, &["--batch=auto", "--workers=2"][..]),
        ("networkx.utils.tests.test_unionfind", 5, &["--batch=1"]),
    ] {
        let direct = direct::pytest(&ns, Suite::PYTHON_PACKAGES, &["--pyargs", module]);
        assert!(direct.len() >= least, "{direct:?}");
        let args =
            ["--workdir", Suite::PYTHON_PACKAGES, "--list-arg=--pyargs", "--list-arg", module];
        for mode in modes {
            let output = testjobs(&ns, "run", Suite::Pytest, &args).arg(mode).run().success();
            assert_agrees(&output.report(), &direct);
        }
    }
}

#[test]
fn verdicts_match_plain_go_from_source_and_from_binaries() {
    let ns = Namespace::new();
    let direct = direct::go(&ns, &["./cart", "./stock", "./careless"]);
    let failure = ("example.com/shop/careless::TestFails", "nobody looks");
    assert_both_agree(&ns, Suite::Go, &["--skip=unruly"], &direct, failure);

    let prebuilt = [&BINARIES[..], &["--binary=/tests/careless", "--batch=100"]].concat();
    let report = testjobs(&ns, "run", Suite::Go, &prebuilt).run().exits(1).report();
    let by_binary =
        direct.iter().map(|(name, verdict)| (name.replace("example.com/shop/", ""), *verdict));
    assert_agrees(&report, &by_binary.collect());
    assert_eq!(report.test("stock::TestTotal").group.as_deref(), Some("/tests/stock"));
}

#[test]
fn verdicts_match_plain_libtest() {
    let ns = Namespace::new();
    let direct = ["cart", "stock"].into_iter().flat_map(|it| direct::libtest(&ns, it)).collect();
    assert_both_agree(
        &ns,
        Suite::Libtest,
        &BINARIES,
        &direct,
        ("cart::total_with_tax", "tax is missing"),
    );
}

#[test]
fn verdicts_match_plain_gtest() {
    let ns = Namespace::new();
    let direct = ["cart", "stock"].into_iter().flat_map(|it| direct::gtest(&ns, it)).collect();
    assert_both_agree(
        &ns,
        Suite::Gtest,
        &BINARIES,
        &direct,
        ("cart::BadSetUp.Query", "no database"),
    );
}

#[test]
fn a_name_that_matches_nothing_never_passes() {
    let ns = Namespace::new();
    let runs = [Suite::Go, Suite::Libtest, Suite::Gtest]
        .map(|suite| testjobs(&ns, "run", suite, &[BINARIES[0], "--test=Total"]).start());
    for run in runs {
        assert_eq!(run.wait().exits(3).report().test("Total").outcome(), ("error", "NoResult"));
    }
}
