use std::fmt::Write;

use proptest::prelude::*;

use super::{config, recorded};
use crate::framework::{Reported, Status};

/// For each framework: the log of a listing, and the log of running all listed tests as one batch.
const BATCHES: [(&str, &str, &str); 4] = [
    ("pytest", recorded!("pytest-list"), recorded!("pytest-run")),
    ("go", recorded!("go-binary-list"), recorded!("go-run")),
    ("libtest", recorded!("libtest-list"), recorded!("libtest-run")),
    ("gtest", recorded!("gtest-list"), recorded!("gtest-run")),
];

fn selectors(kind: &str, listing: &str) -> Vec<String> {
    let found = config(kind, &["/t"]).found(&[listing.into()]).unwrap();
    found.into_iter().map(|test| test.selector).collect()
}

fn read<'a>(
    kind: &str,
    selectors: &[impl AsRef<str>],
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> Vec<Reported> {
    let selectors: Vec<_> = selectors.iter().map(AsRef::as_ref).collect();
    let mut reader = config(kind, &[]).reader(&selectors);
    chunks.into_iter().for_each(|chunk| reader.feed(chunk));
    reader.finish().reports
}

fn status(reported: &Reported) -> Option<Status> {
    match reported {
        Reported::Ended(report) => Some(report.status),
        _ => None,
    }
}

/// The outcome of each of the space-separated selectors, as one word each.
fn outcomes(kind: &str, selectors: &str, log: &str) -> String {
    let selectors: Vec<_> = selectors.split_whitespace().collect();
    let word = |it: &Reported| match it {
        Reported::Ended(report) => format!("{:?}", report.status),
        Reported::Unconfirmed(report) => format!("{:?}?", report.status),
        _ => format!("{it:?}"),
    };
    read(kind, &selectors, [log.as_bytes()]).iter().map(word).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_go_tests_panic_is_no_fault_of_the_tests_that_run_beside_it() {
    let after = |crash: &str| {
        let log =
            format!("~=== RUN   TestA\n~=== RUN   TestB\n~--- FAIL: TestA (0.00s)\n{crash}\n");
        outcomes("go", "TestA TestB", &log.replace('~', "\x16"))
    };
    assert_eq!(after("panic: boom [recovered]"), "Failed Nothing");
    assert_eq!(after("panic: two\n\tlines [recovered, repanicked]"), "Failed Nothing");
    // Go recovers only from the panic of a test's own goroutine, so this panic may be TestB's.
    assert_eq!(after("panic: boom"), "Failed Started");
}

#[test]
fn go_subtests_are_cases_and_a_parent_does_not_repeat_the_failure_of_its_child() {
    let log = "~=== RUN   TestA
~=== RUN   TestA/db
~=== RUN   TestA/db/empty
    a_test.go:7: no rows
~--- FAIL: TestA/db/empty (0.25s)
~=== NAME  TestA/db
~--- FAIL: TestA/db (0.25s)
~=== RUN   TestA/web
~=== RUN   TestA/web/get
~--- FAIL: TestA/web/get (0.00s)
~=== NAME  TestA/web
    a_test.go:12: still listening
~--- FAIL: TestA/web (0.00s)
~=== RUN   TestA/later
    a_test.go:15: not today
~--- SKIP: TestA/later (0.00s)
~=== RUN   TestA/sum
~--- PASS: TestA/sum (0.00s)
~--- FAIL: TestA (1.00s)
"
    .replace('~', "\x16");
    let Reported::Ended(report) = read("go", &["TestA"], [log.as_bytes()]).remove(0) else {
        panic!("TestA has no result")
    };
    let cases = report.cases.iter().map(|case| {
        format!("{} {} {}", case.name, case.verdict, case.message.as_deref().unwrap_or("-"))
    });
    assert_eq!(
        cases.collect::<Vec<_>>(),
        [
            "TestA/db/empty failed a_test.go:7: no rows",
            "TestA/web/get failed -",
            "TestA/web failed a_test.go:12: still listening",
            "TestA/later skipped a_test.go:15: not today",
            "TestA/sum passed -",
        ]
    );
    assert_eq!(report.cases[0].duration_seconds, Some(0.25));
    assert_eq!((report.status, report.cases_say_all), (Status::Failed, false));
}

const PYTEST_TRIO: &str = "test_unruly.py::test_a_passes test_unruly.py::test_b_crashes \
                           test_unruly.py::test_e_passes";

#[test]
fn each_test_of_a_batch_gets_its_own_report() {
    for (kind, listing, log) in BATCHES {
        let selectors = selectors(kind, listing);
        let mut text = String::new();
        for (selector, reported) in selectors.iter().zip(read(kind, &selectors, [log.as_bytes()])) {
            let Reported::Ended(report) = reported else { panic!("{selector}: {reported:?}") };
            writeln!(
                text,
                "{:?} {selector} {:?} {:?}",
                report.status, report.duration, report.message
            )
            .unwrap();
            for line in report.output.unwrap_or_default().lines() {
                writeln!(text, "    |{line}").unwrap();
            }
        }
        insta::assert_snapshot!(kind.to_lowercase(), text);
    }
}

#[test]
fn a_crash_has_one_suspect() {
    assert_eq!(
        outcomes("pytest", PYTEST_TRIO, recorded!("pytest-crash")),
        "Passed Started Nothing"
    );
    let go = outcomes("go", "TestAPasses TestBCrashes TestEPasses", recorded!("go-crash"));
    assert_eq!(go, "Nothing Failed Nothing");
    let libtest = outcomes("libtest", "e_passes a_passes b_crashes", recorded!("libtest-crash"));
    assert_eq!(libtest, "Nothing Passed? Started");
    let tests = "Unruly.APasses Unruly.BCrashes Unruly.EPasses";
    assert_eq!(outcomes("gtest", tests, recorded!("gtest-crash")), "Passed? Started Nothing");
}

#[test]
fn a_test_that_hangs_is_suspected_before_its_line_is_finished() {
    let until = |log: &'static str, line| log.split(line).next().unwrap();
    let pytest = until(recorded!("pytest-crash"), "---- Stack");
    assert_eq!(outcomes("pytest", PYTEST_TRIO, pytest), "Passed Started Nothing");
    let libtest = until(recorded!("libtest-crash"), "test b_crashes");
    assert_eq!(
        outcomes("libtest", "a_passes b_crashes e_passes", libtest),
        "Passed? Started Nothing"
    );
}

#[test]
fn a_test_that_prints_a_pass_and_exits_does_not_pass() {
    for (kind, test, log) in [
        ("go", "TestCExitsEarly", recorded!("go-exit")),
        ("libtest", "c_exits_early", recorded!("libtest-exit")),
        ("gtest", "Unruly.CExitsEarly", recorded!("gtest-exit")),
    ] {
        let outcome = outcomes(kind, test, log);
        assert!(matches!(outcome.as_str(), "Nothing" | "Started" | "Passed?"), "{kind}: {outcome}");
    }
}

#[test]
fn a_name_that_matches_nothing_has_no_report() {
    assert_eq!(outcomes("go", "Nope", recorded!("go-no-match")), "Nothing");
    assert_eq!(
        outcomes("libtest", "a_passes nope", recorded!("libtest-no-match")),
        "Passed Nothing"
    );
    let tests = "Unruly.APasses Unruly.Nope Unruly.DISABLED_Nope";
    assert_eq!(outcomes("gtest", tests, recorded!("gtest-no-match")), "Passed Nothing Nothing");
}

#[test]
fn a_pass_under_rspec_retry_is_flaky() {
    let tests = "a_spec.rb[1:1] a_spec.rb[1:2]";
    assert_eq!(outcomes("rspec", tests, recorded!("rspec-retry")), "Flaky Passed");
}

#[test]
fn one_execution_is_no_verdict_for_two_iterations() {
    assert_eq!(outcomes("go", "TestTotal TestTotal", recorded!("go-run")), "Passed Nothing");
}

#[test]
fn a_disabled_gtest_test_is_skipped_when_alone_too() {
    assert_eq!(outcomes("gtest", "Cart.DISABLED_Old", recorded!("gtest-disabled")), "Skipped");
}

#[test]
fn a_gtest_test_that_fail_fast_passed_over_has_no_report() {
    let run = recorded!("gtest-fail-fast");
    assert_eq!(outcomes("gtest", "S.Skips S.Fails S.Later", run), "Skipped Failed Nothing");
    let (cut, _) = run.split_once("Global test environment tear-down").unwrap();
    assert_eq!(outcomes("gtest", "S.Skips S.Fails S.Later", cut), "Skipped? Failed? Nothing");
}

#[test]
fn a_failed_gtest_environment_fails_its_tests() {
    for log in [recorded!("gtest-environment-up"), recorded!("gtest-environment-down")] {
        assert_eq!(outcomes("gtest", "Cart.Total", log), "Failed");
    }
}

#[test]
fn a_libtest_test_that_runs_alone_has_its_panic_as_the_message() {
    let reports = read("libtest", &["total"], [recorded!("libtest-alone").as_bytes()]);
    let [Reported::Ended(report)] = &reports[..] else { panic!("{reports:?}") };
    assert_eq!((report.status, report.message.as_deref()), (Status::Failed, Some("out of stock")));
}

#[test]
fn a_report_is_found_at_the_end_of_a_huge_line() {
    let noise = "é".repeat(1 << 20);
    for (kind, listing, log) in BATCHES {
        let loud = log
            .replace("no newline", &noise)
            .replace("[testjobs ", &format!("{}[testjobs ", &noise[..1 << 18]));
        let statuses = |log: &str| {
            let reports = read(kind, &selectors(kind, listing), [log.as_bytes()]);
            reports.iter().map(status).collect::<Vec<_>>()
        };
        assert!(loud.len() > noise.len());
        assert_eq!(statuses(&loud), statuses(log), "{kind}");
    }
}

#[test]
fn a_failure_keeps_only_the_end_of_its_output() {
    let log =
        format!("\x16=== RUN   TestA\n{}end\n\x16--- FAIL: TestA (1.50s)\n", "é\n".repeat(9999));
    let reports = read("go", &["TestA"], [log.as_bytes()]);
    let [Reported::Ended(report)] = &reports[..] else { panic!("{reports:?}") };
    let output = report.output.as_deref().unwrap();
    assert!((4000..=4096).contains(&output.len()) && output.ends_with("é\nend"), "{output}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn reports_do_not_depend_on_how_the_log_is_cut(batch in 0..4_usize, size in 1..200_usize) {
        let (kind, listing, log) = BATCHES[batch];
        let selectors = selectors(kind, listing);
        let whole = read(kind, &selectors, [log.as_bytes()]);
        prop_assert_eq!(read(kind, &selectors, log.as_bytes().chunks(size)), whole);
    }

    #[test]
    fn a_line_of_stderr_at_any_byte_makes_no_false_pass(
        batch in 0..4_usize,
        at: prop::sample::Index,
        noise in "[ -~]{0,20}\n",
    ) {
        let (kind, listing, log) = BATCHES[batch];
        let selectors = selectors(kind, listing);
        let (before, after) = log.as_bytes().split_at(at.index(log.len()));
        let damaged = read(kind, &selectors, [before, noise.as_bytes(), after]);
        for (damaged, whole) in damaged.iter().zip(read(kind, &selectors, [log.as_bytes()])) {
            if status(damaged) == Some(Status::Passed) {
                prop_assert_eq!(status(&whole), Some(Status::Passed));
            }
        }
    }
}

#[test]
fn a_gtest_environment_that_skips_skips_every_test() {
    let log = recorded!("gtest-environment-skip");
    assert_eq!(outcomes("gtest", "Cart.Adds Cart.Totals", log), "Skipped Skipped");
    let (cut, _) = log.split_once("[==========] 2 tests").unwrap();
    assert_eq!(outcomes("gtest", "Cart.Adds", cut), "Nothing");
}

#[test]
fn a_gtest_suite_that_skips_in_its_set_up_is_skipped_after_a_failure_too() {
    let log = "[----------] 1 test from A\n[ RUN      ] A.x\n[  FAILED  ] A.x (0 ms)\n\
               [----------] 1 test from B\nb.cc:4: Skipped\nno GPU\n\n\
               [ RUN      ] B.y\nb.cc:9: Skipped\n\n[  SKIPPED ] B.y (0 ms)\n\
               [----------] Global test environment tear-down\n\
               [==========] 2 tests from 2 test suites ran. (0 ms total)\n[  PASSED  ] 0 tests.\n\
               [  SKIPPED ] B.y\n[  FAILED  ] A.x\n";
    assert_eq!(outcomes("gtest", "A.x B.y", log), "Failed Skipped");
}

#[test]
fn the_marks_of_go_1_27_hide_no_message_and_an_escaped_mark_is_text() {
    let log = "\x16=== RUN   TestA\n\x0f    a_test.go:5: want \x1b\x1b[1m2\x0e\n\
               \x16--- FAIL: TestA (0.00s)\n\x16=== RUN   TestB\n    b_test.go:9: \x1b\x16--- FAIL: TestB (0.00s)\n\
               \x16--- SKIP: TestB (0.00s)\n\x16FAIL\n";
    assert_eq!(outcomes("go", "TestA TestB", log), "Failed Skipped");
    let Reported::Ended(report) = &read("go", &["TestA"], [log.as_bytes()])[0] else { panic!() };
    let message = report.message.as_deref().unwrap();
    assert!(
        message.contains("want ") && message.ends_with('2') && !message.contains("\x1b\x1b"),
        "{message:?}"
    );
}
