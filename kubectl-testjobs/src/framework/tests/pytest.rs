//! Tests for parsing the log of the pytest plugin.

use std::time::Duration;

use super::{config, recorded, words};
use crate::framework::{Reading, Report, Reported, Status, Together, Unrunnable};
use crate::model::FrameworkConfig;

const MARK: &str = "[testjobs 0123abcd]";

fn read(selectors: &[&str], log: &str) -> Reading {
    let mut reader = config("pytest", &[]).reader(selectors);
    reader.feed(log.as_bytes());
    reader.finish()
}

fn ended(reported: &Reported) -> &Report {
    let Reported::Ended(report) = reported else { panic!("{reported:?}") };
    report
}

#[test]
fn a_log_with_no_marks_reports_nothing() {
    let log = r#"a PASSED
<testsuite><testcase classname="" name="a"/></testsuite>"#;
    assert_eq!(read(&["a"], log).reports, [Reported::Nothing]);
}

#[test]
fn a_pass_on_a_plugins_rerun_is_flaky() {
    let log = format!("{MARK} START 1 a\n{MARK} FLAKY 1 0s assert 0\n");
    assert_eq!(ended(&read(&["a"], &log).reports[0]).status, Status::Flaky);
}

#[test]
fn a_crash_keeps_the_reports_before_it_and_owns_its_stack() {
    let log = recorded!("pytest-crash");
    let Reading { reports, shares, .. } = read(&["a", "b", "e"], log);
    assert_eq!(ended(&reports[0]).status, Status::Passed);
    assert_eq!(reports[1..], [Reported::Started, Reported::Nothing]);
    let [[start, end]] = shares[1].ranges[..] else { panic!("{shares:?}") };
    let own = &log[usize::try_from(start).unwrap()..usize::try_from(end).unwrap()];
    assert!(own.lines().next().unwrap().contains("START 2"), "{own}");
    assert!(own.ends_with("in test_b_crashes\n"), "{own}");
}

#[test]
fn unrunnable_tests_get_advice_and_a_warning_is_kept() {
    let reading = read(&["then", "key[7f3a]"], recorded!("pytest-unrunnable"));
    let [
        Reported::Unrunnable(Unrunnable::MissingPrerequisite, needs),
        Reported::Unrunnable(Unrunnable::UnstableId, gone),
    ] = &reading.reports[..]
    else {
        panic!("{reading:?}")
    };
    assert!(needs.contains("test_first") && needs.contains("--together"), "{needs}");
    assert!(gone.contains("changes between processes") && gone.contains("ids="), "{gone}");
    assert!(reading.notes.warnings[0].contains("floor of 100% was not checked"), "{reading:?}");
}

#[test]
fn only_the_first_token_counts() {
    let log =
        format!("{MARK} START 1 a\n[testjobs ffffffff] PASSED 1 0s\n{}", recorded!("pytest-run"));
    assert_eq!(read(&["cart/test_cart.py::test_total"], &log).reports, [Reported::Started]);
}

#[test]
fn a_second_try_does_not_undo_a_failure() {
    let log = format!("{MARK} FAILED 1 0s no\n{MARK} START 1 a\n{MARK} PASSED 1 0s\n");
    assert_eq!(ended(&read(&["a"], &log).reports[0]).status, Status::Failed);
}

#[test]
fn no_part_of_a_failure_crowds_out_another() {
    for lines in [[9999, 9999, 9999], [1, 9999, 1], [9999, 1, 1]] {
        let titles = ["Captured stdout call", "Traceback", "Captured log teardown"];
        let section = |(title, lines): (&str, usize)| {
            format!("{MARK} ---- {title}\n{}end of {title}\n", "é line\n".repeat(lines))
        };
        let sections: String = titles.into_iter().zip(lines).map(section).collect();
        let log = format!("{MARK} START 1 a\n{sections}{MARK} FAILED 1 1.5s why\n");
        let reading = read(&["a"], &log);
        let report = ended(&reading.reports[0]);
        let output = report.output.as_deref().unwrap();
        assert!((4000..=4096).contains(&output.len()), "{output}");
        assert!(titles.iter().all(|it| output.contains(&format!("end of {it}"))), "{output}");
        assert_eq!(report.message.as_deref(), Some("why"));
        assert_eq!(report.duration, Some(Duration::from_millis(1500)));
    }
}

#[test]
fn a_listing_has_units_and_may_be_empty() {
    let found = |log: String| config("pytest", &[]).found(&[log]).unwrap();
    let grouped = found(format!("{MARK} TESTS [\"a.py\",\"db\",[\"::t\"]]\n{MARK} LISTED 1\n"));
    assert_eq!((grouped[0].name.as_str(), grouped[0].unit.as_deref()), ("a.py::t", Some("db")));
    assert_eq!(found(format!("{MARK} LISTED 0\n")), []);
}

#[test]
fn a_class_is_not_looked_for_in_parameters() {
    let pytest = config("pytest", &[]);
    for (id, file, class) in [
        ("a[1]/b.py::C::D::t[x::y]", "a[1]/b.py", "a[1]/b.py::C"),
        ("b.py::t[x::y]", "b.py", "b.py"),
        ("b.rst", "b.rst", "b.rst"),
    ] {
        assert_eq!(pytest.scope(Together::File, id), file);
        assert_eq!(pytest.scope(Together::Class, id), class);
    }
}

#[test]
fn a_job_has_the_listings_command_and_then_its_tests() {
    let pytest = FrameworkConfig { list_args: words("lib"), ..config("pytest", &[]) };
    let base = words("uv run -p 3.13 pytest -p mine -x --noconftest");
    let listing = pytest.listings(&base).remove(0).command;
    assert_eq!(crate::framework::without_launch(&listing), words("uv run -p 3.13 pytest -x"));
    assert!(listing.last().unwrap().contains(r#"["-p","mine","--noconftest","lib"]"#));
    assert_eq!(pytest.command(&base, None, &["t"]), [listing, words("t")].concat());
}
