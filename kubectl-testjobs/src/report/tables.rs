//! The tables of `list` and `status`.

use std::borrow::{Borrow, Cow};
use std::collections::HashMap;
use std::io::{self, Write};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use tabwriter::TabWriter;

use super::terminal::counts;
use crate::console::Printable;
use crate::model::{Attempt, Reason, Run, TestResult, brief, measured, since};

#[derive(Clone, Copy, Debug)]
pub struct Style {
    pub wide: bool,
    pub headers: bool,
}

/// A column's header, whether the column is shown, and a function that gives its cell. An empty
/// cell shows as `-`.
pub type Column<'a, T> = (&'a str, bool, &'a dyn Fn(&T) -> Option<String>);

pub fn table<T>(
    out: &mut dyn Write,
    columns: &[Column<'_, T>],
    rows: impl Iterator<Item = impl Borrow<T>>,
    style: Style,
) -> io::Result<()> {
    let mut table = TabWriter::new(out).padding(3);
    let columns = || columns.iter().filter(|(_, shown, _)| *shown);
    if style.headers {
        writeln!(
            table,
            "{}",
            columns().map(|(header, ..)| *header).collect::<Vec<_>>().join("\t")
        )?;
    }
    for row in rows {
        let cells = columns()
            .map(|(.., cell)| Printable(cell(row.borrow()).as_deref().unwrap_or("-")).to_string());
        writeln!(table, "{}", cells.collect::<Vec<_>>().join("\t"))?;
    }
    table.flush()
}

pub fn runs(
    out: &mut dyn Write,
    runs: &[Run],
    namespaces: bool,
    now: Timestamp,
    style: Style,
) -> io::Result<()> {
    let count = |count: usize| Some(count.to_string());
    let columns: [Column<'_, Run>; 12] = [
        ("NAMESPACE", namespaces, &|run| Some(run.namespace.clone())),
        ("NAME", true, &|run| Some(run.id.clone())),
        ("STATE", true, &|run| Some(run.state.to_string())),
        ("TESTS", true, &|run| {
            let tests = run.summary.tests;
            Some(format!("{}/{}", tests.judged() - tests.cancelled, tests.total))
        }),
        ("PASSED", true, &|run| count(run.summary.tests.passed + run.summary.tests.flaky)),
        ("FAILED", true, &|run| count(run.summary.tests.failed + run.summary.tests.timeout)),
        ("ERRORS", true, &|run| count(run.summary.tests.error)),
        ("AGE", true, &|run| Some(brief(since(run.started_at?, now)))),
        ("FLAKY", style.wide, &|run| count(run.summary.tests.flaky)),
        ("SKIPPED", style.wide, &|run| count(run.summary.tests.skipped)),
        ("DURATION", style.wide, &|run| Some(brief(since(run.started_at?, run.finished_at?)))),
        ("IMAGE", style.wide, &|run| run.image.clone()),
    ];
    table(out, &columns, runs.iter(), style)
}

pub fn tests<'a>(
    out: &mut dyn Write,
    tests: impl Iterator<Item = Cow<'a, TestResult>>,
    style: Style,
) -> io::Result<()> {
    let columns: [Column<'_, TestResult>; 9] = [
        ("TEST", true, &|test| Some(test.title())),
        ("STATUS", true, &|test| Some(status(test))),
        ("DURATION", true, &|test| test.duration_seconds.map(seconds)),
        ("ATTEMPTS", true, &|test| Some(test.attempts.len().to_string())),
        ("REASON", true, &|test| {
            test.reason.as_ref().or_else(|| under_way(test)?.reason.as_ref()).map(Reason::to_string)
        }),
        ("JOB", style.wide, &|test| test.attempts.last()?.job.clone()),
        ("POD", style.wide, &|test| test.attempts.last()?.pod.as_deref().map(String::from)),
        ("NODE", style.wide, &|test| test.attempts.last()?.node.as_deref().map(String::from)),
        ("MESSAGE", style.wide, &|test| {
            test.message.clone().or_else(|| under_way(test)?.message.clone())
        }),
    ];
    table(out, &columns, tests, style)
}

fn under_way(test: &TestResult) -> Option<&Attempt> {
    test.attempts.last().filter(|attempt| attempt.verdict.is_none())
}

/// The test's verdict, or its progress if it has no verdict yet.
pub fn status(test: &TestResult) -> String {
    match (test.verdict, under_way(test)) {
        (Some(verdict), _) => verdict.to_string(),
        (None, Some(attempt)) => attempt_status(attempt),
        (None, None) => "queued".into(),
    }
}

fn attempt_status(attempt: &Attempt) -> String {
    let progress = if attempt.started_at.is_some() { "running" } else { "starting" };
    attempt.verdict.map_or_else(|| progress.into(), |verdict| verdict.to_string())
}

fn seconds(seconds: f64) -> String {
    measured(seconds, 2)
}

pub fn headline(run: &Run) -> String {
    let message = run.message.as_ref().map(|message| format!(" ({message})")).unwrap_or_default();
    format!(
        "Run {} is {}: {} of {}{message}",
        run.id,
        run.state,
        counts(run.summary.tests),
        run.summary.tests.total
    )
}

/// Describes one test and all its attempts, like `kubectl describe`. `events` is keyed by object
/// name.
pub fn describe(
    out: &mut dyn Write,
    test: &TestResult,
    events: &HashMap<&str, Vec<Event>>,
) -> io::Result<()> {
    let mut fields = vec![
        ("Test", Some(test.title())),
        ("Group", test.group.as_deref().map(str::to_owned)),
        ("Status", Some(status(test))),
    ];
    for (index, attempt) in test.attempts.iter().enumerate() {
        let time = |time: Option<Timestamp>| time.map(|time| time.strftime("%FT%TZ").to_string());
        fields.extend([
            ("Attempt", Some((index + 1).to_string())),
            ("  Status", Some(attempt_status(attempt))),
            ("  Reason", attempt.reason.as_ref().map(Reason::to_string)),
            ("  Message", attempt.message.clone()),
            ("  Exit code", attempt.exit_code.map(|code| code.to_string())),
            ("  Job", attempt.job.clone()),
            ("  Worker", attempt.worker.map(|number| number.to_string())),
            ("  Pod", attempt.pod.as_deref().map(String::from)),
            ("  Node", attempt.node.as_deref().map(String::from)),
            ("  Image ID", attempt.image_id.as_deref().map(String::from)),
            ("  Started", time(attempt.started_at)),
            ("  Duration", attempt.duration_seconds.map(seconds)),
            ("  Log", attempt.log.as_deref().map(String::from)),
            ("  Artifacts", attempt.artifacts.clone()),
        ]);
        let when = |event: &Event| {
            event.last_timestamp.as_ref().map(|t| t.0).or(event.event_time.as_ref().map(|t| t.0))
        };
        let objects = [attempt.job.as_deref(), attempt.pod.as_deref()].into_iter().flatten();
        let mut events: Vec<&Event> =
            objects.filter_map(|name| events.get(name)).flatten().collect();
        events.sort_by_key(|event| when(event));
        fields.extend(events.into_iter().map(|event| {
            let parts = [time(when(event)), event.reason.clone(), event.message.clone()];
            ("  Event", Some(parts.into_iter().flatten().collect::<Vec<_>>().join("  ")))
        }));
    }
    for (name, value) in fields {
        if let Some(value) = value {
            writeln!(out, "{:14}{}", format!("{name}:"), Printable(&value))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::State;
    use crate::store::format::fixtures;

    #[test]
    fn tables_align_and_keep_names_as_text() {
        let (identity, ledger) = fixtures::open();
        let mut run = ledger.run(&identity, State::Finished);
        run.tests.to_mut()[0].name = "with\ttab\nand newline".into();
        let (mut out, now) = (Vec::new(), run.finished_at.unwrap());
        for wide in [false, true] {
            let style = Style { wide, headers: true };
            runs(&mut out, std::slice::from_ref(&run), wide, now, style).unwrap();
            tests(&mut out, run.tests.iter(), style).unwrap();
        }
        describe(&mut out, &run.tests.at(2), &HashMap::new()).unwrap();
        insta::assert_snapshot!(String::from_utf8(out).unwrap());
    }
}
