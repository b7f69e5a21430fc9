//! Each test's share of a log, and what a log that was cut short says.

use jiff::Timestamp;

use super::{config, recorded};
use crate::framework::{Reading, Reported, Status, Together};

/// Each line is written in the second of its number.
fn read(kind: &str, selectors: &[&str], log: &str) -> Reading {
    let mut reader = config(kind, &[]).reader(selectors);
    for (line, second) in log.split_inclusive('\n').zip(1..) {
        reader.advance_to(Timestamp::from_second(second).ok());
        reader.feed(line.as_bytes());
    }
    reader.finish()
}

fn share(reading: &Reading, test: usize, log: &str) -> String {
    let text = |range: &[u64; 2]| {
        let [start, end] = range.map(|at| usize::try_from(at).unwrap());
        &log[start..end]
    };
    reading.shares[test].ranges.iter().map(text).collect()
}

fn failed(reported: &Reported) -> bool {
    matches!(reported, Reported::Ended(it) | Reported::Unconfirmed(it) if it.status == Status::Failed)
}

#[test]
fn a_failure_stands_from_its_line_on_wherever_the_log_ends() {
    let (gtest, libtest) = (recorded!("gtest-run"), recorded!("libtest-run"));
    for (kind, log, test, told_by) in [
        ("gtest", gtest, "All/Sizes.Fit/1", "cart.cc:31: Failure"),
        ("gtest", gtest, "BadSetUp.Query", "cart.cc:21: Failure"),
        ("gtest", gtest, "BadTearDown.Query", "cart.cc:26: Failure"),
        ("gtest", recorded!("gtest-environment-up"), "Cart.Total", "env.cc:2: Failure"),
        ("gtest", recorded!("gtest-environment-down"), "Cart.Total", "env.cc:2: Failure"),
        ("libtest", libtest, "returns_an_error", "returns_an_error ... FAILED"),
        ("libtest", recorded!("libtest-alone"), "total", "FAILED"),
        ("go", recorded!("go-run"), "TestSubtestFails", "--- FAIL: TestSubtestFails/a_b"),
    ] {
        let lines: Vec<_> = log.split_inclusive('\n').collect();
        let told = 1 + lines.iter().position(|line| line.contains(told_by)).unwrap();
        for end in 0..=lines.len() {
            let reading = read(kind, &[test], &lines[..end].concat());
            assert_eq!(failed(&reading.reports[0]), end >= told, "{test} at line {end}");
            let at = reading.shares[0].last_line_at.map_or(0, Timestamp::as_second);
            assert!(end < told || at >= told.try_into().unwrap(), "{test} at line {end}: {at}");
        }
    }
}

#[test]
fn a_closing_report_does_not_make_a_failure_later() {
    for (kind, log, tests, line) in [
        ("gtest", recorded!("gtest-run"), ["Cart.TotalWithTax", "Cart.Total"], 14),
        ("libtest", recorded!("libtest-run"), ["returns_an_error", "total"], 6),
    ] {
        assert_eq!(read(kind, &tests, log).shares[0].last_line_at.unwrap().as_second(), line);
    }
}

#[test]
fn a_share_has_its_own_lines_and_no_others() {
    for (kind, log, tests, own) in [
        (
            "go",
            recorded!("go-run"),
            ["TestTotalWithTax", "TestTotal"],
            "\x16=== RUN   TestTotalWithTax\n\x16=== PAUSE TestTotalWithTax\n\
             \x16=== CONT  TestTotalWithTax\n    cart_test.go:19: tax is missing\n\
             \x16--- FAIL: TestTotalWithTax (0.00s)\n",
        ),
        (
            "gtest",
            recorded!("gtest-run"),
            ["Cart.Total", "Cart.ImitatesAFailure"],
            "[ RUN      ] Cart.Total\n[       OK ] Cart.Total (0 ms)\n",
        ),
        (
            "libtest",
            recorded!("libtest-run"),
            ["returns_an_error", "total_with_tax"],
            "test returns_an_error ... FAILED\n---- returns_an_error stdout ----\n\
             Error: \"no database\"\n\n",
        ),
    ] {
        assert_eq!(share(&read(kind, &tests, log), 0, log), own);
    }
}

#[test]
fn only_a_test_that_did_not_pass_has_a_tail() {
    let log = "\x16=== RUN   TestA\nfine\n\x16--- PASS: TestA (0s)\n\x16=== RUN   TestB\nwaiting";
    let reading = read("go", &["TestA", "TestB"], log);
    let tails: Vec<_> = reading.shares.iter().map(|part| part.tail.as_deref()).collect();
    assert_eq!(tails, [None, Some("=== RUN   TestB\nwaiting")]);
}

#[test]
fn ranges_stay_few_and_exact_among_long_and_interleaved_lines() {
    let turns = "\x16=== NAME  TestA\na\n\x16=== NAME  TestB\nb\n".repeat(1000);
    let log = format!("{}\n{turns}", "x".repeat(1 << 20));
    let reading = read("go", &["TestA", "TestB"], &log);
    assert_eq!(share(&reading, 0, &log), "\x16=== NAME  TestA\na\n".repeat(256));
}

#[test]
fn libtest_keeps_its_failures_where_its_counts_do_not_add_up() {
    let log = "running 2 tests\ntest a ... no newlineFAILED\ntest b ... ok\n\n\
               test result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured\n";
    let reports = read("libtest", &["a", "b"], log).reports;
    assert!(failed(&reports[0]) && reports[1] == Reported::Nothing, "{reports:?}");
}

#[test]
fn a_class_is_a_suite_or_a_module_and_a_file_is_the_binary() {
    for (kind, test, class) in
        [("gtest", "All/Sizes.Fit/1", "All/Sizes"), ("libtest", "a::b::c", "a::b")]
    {
        let scopes = [Together::Class, Together::File].map(|it| config(kind, &[]).scope(it, test));
        assert_eq!(scopes, [class, ""]);
    }
}
