//! Tests for each test's share of a log, and for logs that were cut short.

use jiff::Timestamp;

use super::{config, recorded};
use crate::framework::{Reading, Reported, Status, Together};

/// Reads `log` as if line N had been written at second N.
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
    for (kind, log, test, reported_by) in [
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
        let reported_at = 1 + lines.iter().position(|line| line.contains(reported_by)).unwrap();
        for end in 0..=lines.len() {
            let reading = read(kind, &[test], &lines[..end].concat());
            assert_eq!(failed(&reading.reports[0]), end >= reported_at, "{test} at line {end}");
            let at = reading.shares[0].last_line_at.map_or(0, Timestamp::as_second);
            assert!(
                end < reported_at || at >= reported_at.try_into().unwrap(),
                "{test} at line {end}: {at}"
            );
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
    let alternating = "\x16=== NAME  TestA\na\n\x16=== NAME  TestB\nb\n".repeat(1000);
    let log = format!("{}\n{alternating}", "x".repeat(1 << 20));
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

/// The numbers of the lines that count as progress, and for how many lines each test ran.
fn timing(kind: &str, selectors: &[&str], log: &str) -> (Vec<i64>, Vec<Option<u64>>) {
    let (mut reader, mut progress) = (config(kind, &[]).reader(selectors), Vec::new());
    for (line, second) in log.split('|').zip(1..) {
        reader.advance_to(Timestamp::from_second(second).ok());
        reader.feed(format!("{line}\n").replace('@', "[testjobs 0123abcd] ").as_bytes());
        progress.extend(reader.last_progress_at().map(Timestamp::as_second));
    }
    progress.dedup();
    (progress, reader.finish().shares.iter().map(|it| Some(it.ran_for?.as_secs())).collect())
}

#[test]
fn a_beginning_or_an_end_is_progress_and_output_is_not() {
    for (kind, tests, log) in [
        ("pytest", ["a", "b"], "@START 1 a|x|@PASSED 1 0s|@START 2 b|x".to_owned()),
        ("jest", ["a", "b"], "@START 1 a|x|@END 1 0.001s 0|@START 2 b|x".into()),
        ("rspec", ["a", "b"], "@START 1 a|x|@PASSED 1 1s|@START 2 b|x".into()),
        (
            "go",
            ["A", "B"],
            "\x16=== RUN A|x|\x16--- PASS: A (1s)|\x16=== RUN B|\x16=== RUN B/c".into(),
        ),
        ("gtest", ["a", "b"], "[ RUN      ] a|x|[       OK ] a (1 ms)|[ RUN      ] b|x".into()),
        ("ctest", ["a", "b"], "Start 1: a|x|1/2 Test #1: a ...   Passed|Start 2: b|x".into()),
    ] {
        assert_eq!(timing(kind, &tests, &log), (vec![1, 3, 4], vec![Some(2), None]), "{kind}");
    }
}

#[test]
fn a_libtest_test_begins_as_the_one_before_it_ends() {
    let log = "running 3 tests|test a ... ok|test b ... x|x|ok|test c ... x";
    let expected = (vec![1, 2, 5], vec![None, Some(3), Some(1)]);
    assert_eq!(timing("libtest", &["c", "b", "a"], log), expected);
}

#[test]
fn nextest_reports_only_the_end_of_a_test() {
    let log = "SLOW [> 60.000s] (---) s a|PASS [ 61.000s] (1/2) s a|SLOW [> 60.000s] (---) s b";
    assert_eq!(timing("nextest", &["s a", "s b"], log), (vec![2], vec![None, None]));
}

#[test]
fn a_go_test_does_not_run_while_it_waits_for_others() {
    let log = "=== RUN A|=== PAUSE A|=== RUN B|=== PAUSE B|=== CONT A|=== RUN A/x|=== PAUSE A/x|\
               === CONT B|--- PASS: B (1s)|=== CONT A/x|--- PASS: A/x (1s)|--- PASS: A (1s)";
    let log = log.replace("===", "\x16===").replace("---", "\x16---");
    let expected = (vec![1, 2, 3, 4, 5, 8, 9, 12], vec![Some(5), Some(2)]);
    assert_eq!(timing("go", &["A", "B"], &log), expected);

    let (start, _) = log.split_once("\x16=== CONT B").unwrap();
    let reports = read("go", &["A", "B"], &start.replace('|', "\n")).reports;
    assert_eq!(reports, [Reported::Started, Reported::Nothing]);
}

#[test]
fn the_output_of_a_go_test_shows_none_of_the_marks() {
    let log = "\x16=== RUN   TestA\n\x16=== NAME  TestA\n\x0f    a_test.go:5: want 2\x0e\n\
               \x16--- FAIL: TestA (0.00s)\n\x16FAIL\n";
    let tail = read("go", &["TestA"], log).shares.remove(0).tail.unwrap();
    let lines: Vec<_> = tail.lines().collect();
    assert_eq!(lines, ["=== RUN   TestA", "    a_test.go:5: want 2", "--- FAIL: TestA (0.00s)"]);
}
