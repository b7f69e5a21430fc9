//! The files in `samples` are real reports, less their paths, host names and properties.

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
    told(&reader(report, log.as_ref()).finish().reports[0])
}

fn read_file(format: Format, bytes: &[u8]) -> Reported {
    let mut findings = Findings::default();
    findings.read(format, "it", bytes);
    findings.answers(&Selection::new(&["t"]), Dialect::ALONE).remove(0)
}

/// On one line: the status, each case, and the message.
fn told(reported: &Reported) -> String {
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
fn no_beginning_of_a_failing_report_passes() {
    for (name, format, bytes) in samples() {
        for length in 0..bytes.len() {
            let told = told(&read_file(format, &bytes[..length]));
            assert!(told.starts_with("Failed") || told.starts_with("Unusable"), "{name}: {told}");
        }
    }
}
