//! The files in `samples` are real reports, with paths, host names and properties removed.

mod files;
mod tap;
mod xml;

use std::fmt::Write;
use std::fs;
use std::path::Path;

use super::{Dialect, Findings, Format};
use crate::framework::reader::Selection;
use crate::framework::{OwnReport, Reader, Reported};
use crate::model::FrameworkConfig;

fn reader(report: &str, log: &[u8]) -> Reader {
    let mut reader = FrameworkConfig::from(&report.parse::<OwnReport>().unwrap()).reader(&["t"]);
    reader.feed(log);
    reader
}

fn of_log(report: &str, log: impl AsRef<[u8]>) -> String {
    describe(&reader(report, log.as_ref()).finish().reports[0])
}

fn read_file(format: Format, bytes: &[u8]) -> Reported {
    let mut findings = Findings::default();
    findings.read(format, "it", bytes);
    findings.into_reports(&Selection::new(&["t"]), Dialect::ALONE).remove(0)
}

/// Formats the status, each case and the message on one line.
fn describe(reported: &Reported) -> String {
    let Reported::Ended(report) = reported else { return format!("{reported:?}") };
    let cases: Vec<_> =
        report.cases.iter().map(|c| format!("{}={:?}", c.name, c.verdict)).collect();
    let message = report.message.as_deref().unwrap_or_default();
    format!("{:?} [{}] {message}", report.status, cases.join(", ")).trim_end().into()
}

fn samples() -> Vec<(String, Format, Vec<u8>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/framework/formats/tests/samples");
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    let sample = |path: &Path| {
        let format = if path.extension().unwrap() == "tap" { Format::Tap } else { Format::Junit };
        (path.file_name().unwrap().display().to_string(), format, fs::read(path).unwrap())
    };
    paths.iter().map(|path| sample(path)).collect()
}

#[test]
fn real_reports_give_each_case() {
    let mut text = String::new();
    for (name, format, bytes) in samples() {
        let reported = read_file(format, &bytes);
        let Reported::Ended(report) = &reported else { panic!("{name}: {reported:?}") };
        writeln!(text, "{name}: {:?}", report.status).unwrap();
        for case in &report.cases {
            let message = case.message.as_deref().unwrap_or("-");
            writeln!(text, "  {:?} {}: {message}", case.verdict, case.name).unwrap();
        }
    }
    insta::assert_snapshot!(text);
}

#[test]
fn no_prefix_of_a_failing_report_passes() {
    for (name, format, bytes) in samples() {
        for length in 0..bytes.len() {
            let outcome = describe(&read_file(format, &bytes[..length]));
            assert!(
                outcome.starts_with("Failed") || outcome.starts_with("Unusable"),
                "{name}: {outcome}"
            );
        }
    }
}

#[test]
fn cases_explain_a_failure_only_if_the_runner_continued_after_it() {
    let xml = |cases: &str| {
        let case = |inner| format!("<testcase name='a'>{inner}</testcase>");
        format!("<testsuite>{}</testsuite>", cases.split('|').map(case).collect::<String>())
    };
    let tap = |lines: &str| lines.replace('|', "\n");
    for (format, text, expected) in [
        (Format::Junit, xml("<skipped/>|<failure/>|"), true),
        (Format::Junit, xml("|<failure/>"), false),
        (Format::Junit, xml("<failure/>||<error/>"), false),
        (Format::Junit, xml("<failure/>|<skipped/>|"), false),
        (Format::Tap, tap("not ok 1|ok 2|1..2"), true),
        (Format::Tap, tap("1..2|ok 1|not ok 2"), true),
        (Format::Tap, tap("ok 1|not ok 2|1..2"), false),
        (Format::Tap, tap("1..2|not ok 1|ok 2 # SKIP"), false),
        (Format::Tap, tap("1..1|    not ok 1|    1..1|not ok 1"), false),
        (Format::Tap, tap("    1..1|    not ok 1|not ok 1|1..1"), false),
    ] {
        let Reported::Ended(report) = read_file(format, text.as_bytes()) else { panic!("{text}") };
        assert_eq!(report.cases_say_all, expected, "{text}");
    }
}
