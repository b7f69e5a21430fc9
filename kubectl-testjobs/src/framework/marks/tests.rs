//! Tests with logs that a real run cannot produce on demand. The recorded traps cover real logs.

use crate::framework::{Reading, Reported, Status};
use crate::model::FrameworkConfig;

const CASE: &str = r#"CASE {"name":"adds","status":"passed","ms":1.5}"#;
const END: &str = "END 1 0.02s 1";

fn log(marks: &[&str]) -> String {
    marks.iter().map(|mark| format!("[testjobs 0123abcd] {mark}\n")).collect::<Vec<_>>().concat()
}

fn reading(framework: &str, marks: &[&str]) -> Reading {
    let mut reader = FrameworkConfig::new(framework).reader(&["a.js"]);
    reader.feed(log(&[&["START 1 a.js"], marks].concat()).as_bytes());
    reader.finish()
}

fn read(marks: &[&str]) -> Reported {
    reading("jest", marks).reports.remove(0)
}

#[test]
fn a_pass_needs_every_line_of_its_report() {
    assert!(matches!(read(&[CASE, END]), Reported::Ended(it) if it.status == Status::Passed));
    assert_eq!(read(&[CASE]), Reported::Started);
    for (marks, expected) in [
        (&[&CASE[..20], END][..], "damaged"),
        (&[CASE, "END 1 0.02s"], "damaged"),
        (&["END 1 0.02s 0"], "empty"),
    ] {
        assert!(matches!(read(marks), Reported::Unusable(why) if why.contains(expected)));
    }
}

#[test]
fn a_crash_fails_a_file_whose_cases_passed_and_shows_its_output() {
    let marks = ["---- Output\nout of cheese", CASE, r#"FAILURE "it crashed""#, "END 1 0.02s 2"];
    let Reported::Ended(report) = read(&marks) else { panic!() };
    assert_eq!((report.status, report.message.as_deref()), (Status::Failed, Some("it crashed")));
    assert!(report.output.unwrap().ends_with("out of cheese"));
}

#[test]
fn a_failing_case_does_not_explain_a_failure_of_its_file() {
    let failed = CASE.replace("passed", "failed");
    for (marks, cases_say_all) in
        [(&[&failed, END][..], true), (&[&failed, r#"FAILURE "bad""#, "END 1 0s 2"], false)]
    {
        let Reported::Ended(report) = read(marks) else { panic!() };
        assert_eq!((report.status, report.cases_say_all), (Status::Failed, cases_say_all));
    }
}

#[test]
fn an_rspec_result_waits_for_the_last_hook() {
    let result = |marks: &[&str]| reading("rspec", marks).reports.remove(0);
    assert!(matches!(result(&["PASSED 1 0s"]), Reported::Unconfirmed(_)));
    let late_failure = result(&["PASSED 1 0s", "FAILED 1 - after(:suite)", "CLOSED"]);
    assert!(matches!(late_failure, Reported::Ended(it) if it.status == Status::Failed));
}

#[test]
fn a_list_must_have_its_count() {
    let found = |marks: &[&str]| FrameworkConfig::new("mocha").found(&[log(marks)]);
    let file = r#"TESTS ["a b.js",null,[""],7]"#;
    let listed = found(&[file, "LISTED 1"]).unwrap();
    assert_eq!((listed[0].name.as_str(), listed[0].bytes), ("a b.js", 7));
    let error = |marks: &[&str]| found(marks).unwrap_err().to_string();
    assert!(error(&[file, "LISTED 2"]).contains("counts 2 tests and names 1"));
    assert!(error(&[file]).contains("does not end"));
}

#[test]
fn a_flag_that_would_hide_files_is_refused() {
    let error = FrameworkConfig::new("vitest").check(&["--shard=1/2".into()]).unwrap_err();
    assert!(error.contains("take --shard out"));
}
