use super::*;

/// Checks each TAP text against its expected result. A `|` stands for a line break.
#[track_caller]
fn check(table: &[(&str, &str)]) {
    for (tap, expected) in table {
        let outcome = of_log("tap", tap.replace('|', "\r\n"));
        assert!(outcome.contains(expected), "{tap}: {outcome}");
    }
}

#[test]
fn a_plan_is_needed_and_must_be_met() {
    check(&[
        ("noise|ok|okay|ok 2 - b|1..2", "Passed [test 1=Passed, b=Passed]"),
        ("1..2|ok 2 b|ok 1 a", "Passed [b=Passed, a=Passed]"),
        ("1..1|ok 1 a|1..1|ok 1 b|TAP version 13|ok 1 c|1..1|ok 1 d|1..1", "Passed [a=Passed, b"),
        ("1..0 # Skipped: no db", "Skipped [all=Skipped]"),
        ("1..0", "is empty"),
        ("hello", "is missing"),
        ("ok 1", "cut short: it has no plan"),
        ("ok 1|1..1|ok 2", "cut short: it has no plan"),
        ("1..1|ok 1|TAP version 13", "cut short: it has no plan"),
        ("1..2|ok 1", "cut short: it plans 2 tests and has 1"),
        ("1..1|ok 1|ok 2", "plans 1 tests and has 2"),
        ("1..2|ok 1|ok 1", "does not number its tests from 1 to 2"),
        ("1..2|not ok 1 a", "Failed [a=Failed]"),
        ("1..1|ok 1 a|    Bail out! no db", "Failed [a=Passed] Bail out! no db"),
    ]);
}

#[test]
fn directives_and_escapes() {
    check(&[
        ("1..2|ok 1 a # SKIP why|not ok 2 b # todo", "Skipped [a=Skipped, b=Skipped]"),
        ("1..1|ok # skip", "Skipped [test 1=Skipped]"),
        (r"1..1|not ok 1 a \# TODO \\", r"Failed [a # TODO \=Failed]"),
        (r"1..1|not ok 1 a \\# TODO", r"Skipped [a \=Skipped]"),
        ("1..1|not ok 1 a#todo", "Failed"),
        ("1..1|not ok 1 a # b # TODO", "Failed"),
        ("1..1|not ok 1 a # SKIP", "Failed"),
        ("TAP version 14|1..1|not ok 1 a # SKIP", "Skipped"),
    ]);
}

#[test]
fn subtests_are_the_cases() {
    check(&[
        ("    ok 1 a|    1..1|ok 1 s|1..1", "Passed [s > a=Passed]"),
        ("    not ok 1 a|    1..1|ok 1 s|1..1", "Failed [s > a=Failed]"),
        ("    ok 1 a|    1..1|not ok 1 s|1..1", "Failed [s > a=Passed, s=Failed]"),
        ("    not ok 1 a|    1..1|not ok 1 s # TODO|1..1", "Skipped [s > a=Skipped]"),
        ("    1..0|ok 1 s|1..1", "Skipped [s=Skipped]"),
        ("    1..2|    ok 1 a|ok 1 s|1..1", "plans 2 tests and has 1"),
        ("1..1|ok 1 s|    1..1|    ok 1 a", "subtests with no parent test"),
        ("1..1|ok 1 s # time=2ms {|    1..1|    ok 1 a # time=1ms|}", "Passed [s > a=Passed]"),
        ("1..1|ok 1 s # time=2ms {|    1..1|    ok 1 a", "cut short"),
    ]);
}

#[test]
fn a_yaml_block_is_not_parsed_as_tap_and_hides_no_test_point() {
    check(&[
        ("1..1|ok 1 a|  ---|  out:|noise|    not ok 1|  ...", "Passed [a=Passed]"),
        ("1..2|ok 1 a|  ---|not ok 2 b", "Failed [a=Passed, b=Failed]"),
        ("1..1|not ok 1 a|  ---|  message: >-|    no stock|  ...", "a: no stock"),
    ]);
}

#[test]
fn a_yaml_message_loses_its_own_quotes_and_no_others() {
    for (yaml, message) in [
        (r#""got \"x\"""#, r#"got "x""#),
        ("'got ''x''' # why", "got 'x'"),
        (r#"'got "x"'"#, r#"got "x""#),
        ("got 'x'", "got 'x'"),
        (r#""first\nsecond""#, "first"),
        ("'it''s\n    folded'", "it's"),
    ] {
        let outcome = of_log("tap", format!("1..1\nnot ok 1 a\n  ---\n  message:  {yaml}\n  ..."));
        assert_eq!(outcome, format!("Failed [a=Failed] a: {message}"));
    }
}

#[test]
fn a_failing_subtest_does_not_hide_its_parents_own_failure() {
    for (kind, cases_say_all) in [("subtestsFailed", true), ("hookFailed", false)] {
        let tap = format!(
            "    not ok 1 a\n    1..1\nnot ok 1 s\n  ---\n  failureType: '{kind}'\n  ...\nok 2 b\n1..2"
        );
        let reported = super::read_file(super::Format::Tap, tap.as_bytes());
        let super::Reported::Ended(report) = reported else { panic!("{reported:?}") };
        assert_eq!(report.cases_say_all, cases_say_all, "{kind}");
    }
}
