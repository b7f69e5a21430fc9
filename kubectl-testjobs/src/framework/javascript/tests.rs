//! Logs that no real run gives on demand. The table of traps has the real ones.

use crate::framework::{Reported, Status};
use crate::model::FrameworkConfig;

const CASE: &str = r#"CASE {"name":"adds","status":"passed","ms":1.5}"#;
const END: &str = r#"END {"marks":1,"whole":true,"ms":20}"#;

fn log(marks: &[&str]) -> String {
    marks.iter().map(|mark| format!("[testjobs 0123abcd] {mark}\n")).collect::<Vec<_>>().concat()
}

fn read(marks: &[&str]) -> Reported {
    let mut reader = FrameworkConfig::new("jest").reader(&["a.js"]);
    reader.feed(log(&[&[r#"START "a.js""#], marks].concat()).as_bytes());
    reader.finish().reports.remove(0)
}

#[test]
fn a_pass_needs_every_line_of_its_report() {
    assert!(matches!(read(&[CASE, END]), Reported::Ended(it) if it.status == Status::Passed));
    assert_eq!(read(&[CASE]), Reported::Started);
    for (marks, expected) in [
        (&[&CASE[..20], END][..], "damaged"),
        (&[CASE, r#"END {"marks":1,"whole":false,"ms":20}"#], "cut short"),
        (&[r#"END {"marks":0,"whole":false,"ms":20}"#], "missing"),
        (&[r#"END {"marks":0,"whole":true,"ms":20}"#], "empty"),
    ] {
        assert!(matches!(read(marks), Reported::Unusable(why) if why.contains(expected)));
    }
}

#[test]
fn a_bad_exit_fails_a_file_whose_cases_passed() {
    let end = r#"END {"marks":1,"whole":true,"fault":"jest exited with code 1","ms":20}"#;
    let Reported::Ended(report) = read(&[CASE, end]) else { panic!() };
    assert_eq!(report.status, Status::Failed);
    assert_eq!(report.message.as_deref(), Some("jest exited with code 1"));
}

#[test]
fn only_an_exit_code_is_put_down_to_a_failing_case() {
    let failed = CASE.replace("passed", "failed");
    for (case, exited, cases_say_all) in
        [(&*failed, true, true), (&failed, false, false), (CASE, true, false)]
    {
        let end =
            format!(r#"END {{"marks":1,"whole":true,"fault":"bad","exited":{exited},"ms":20}}"#);
        let Reported::Ended(report) = read(&[case, &end]) else { panic!() };
        assert_eq!((report.status, report.cases_say_all), (Status::Failed, cases_say_all));
    }
}

#[test]
fn a_list_must_have_its_count() {
    let found = |marks: &[&str]| FrameworkConfig::new("mocha").found(&[log(marks)]);
    assert_eq!(found(&[r#"FILE "a b.js""#, "LISTED 1"]).unwrap()[0].name, "a b.js");
    let error = |marks| found(marks).unwrap_err().to_string();
    assert!(error(&[r#"FILE "a.js""#, "LISTED 2"]).contains("counts 2 tests and names 1"));
    assert!(error(&[r#"FILE "a.js""#]).contains("does not end"));
}

#[test]
fn a_flag_that_would_hide_files_is_refused() {
    let error = FrameworkConfig::new("vitest").check(&["--shard=1/2".into()]).unwrap_err();
    assert!(error.contains("take --shard out"));
}
