//! Parsers for JUnit XML and TAP, which many tools write to their output or to files.

pub mod files;
mod progress;
mod tap;
#[cfg(test)]
mod tests;
mod xml;

use std::num::NonZeroU32;
use std::time::Duration;

pub use self::progress::Step;
use super::cases::{Cases, MAX_CASES, NAME_BYTES};
use super::output::Output;
use super::reader::{Parser, Selection};
use super::{Report, Reported, Status};
use crate::model::{Names, Origin};

/// The size limit for one report file, or for a process's output from the start of its XML.
const MAX_BYTES: usize = 32 << 20;

/// How many bytes of failure details are kept: for one case, and for all cases of a process.
const DETAIL_BYTES: usize = 3 << 10;
const ALL_DETAIL_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Junit,
    Tap,
}

/// One case as a report describes it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub class: String,
    pub name: String,
    pub status: Status,
    pub duration: Option<Duration>,
    pub message: Option<String>,
    pub details: String,
    /// The text after [`Dialect::marker`] in the first line of the case's output that has the
    /// marker.
    pub marker: Option<String>,
    /// Whether the report stated its number of cases before the first case.
    pub is_planned: bool,
    pub file: Option<String>,
    pub line: Option<NonZeroU32>,
}

impl Entry {
    pub fn new(name: &str, status: Status) -> Self {
        let (class, duration, message, details, marker) = Default::default();
        Self {
            class,
            name: name.into(),
            status,
            duration,
            message,
            details,
            marker,
            is_planned: false,
            file: None,
            line: None,
        }
    }

    /// The name with the class in front, unless the name already starts with the class.
    pub fn full_name(&self) -> String {
        if self.name.starts_with(&self.class) {
            self.name.clone()
        } else {
            format!("{}::{}", self.class, self.name)
        }
    }
}

/// Everything that the reports of one process say, held in bounded memory.
#[derive(Default)]
pub struct Findings {
    /// A copy of [`Dialect::marker`].
    marker: &'static str,
    entries: Vec<Entry>,
    detail_bytes: usize,
    /// The message and the details of the first failure outside any case.
    fault: Option<(String, String)>,
    /// The first defect that keeps the reports from giving a pass, such as a missing end.
    flaw: Option<String>,
}

impl Findings {
    /// Returns false if the entry was dropped because there are too many.
    fn add(&mut self, mut entry: Entry) -> bool {
        if self.entries.len() == MAX_CASES {
            self.flaw(format!("its report is over the limit of {MAX_CASES} cases"));
            return false;
        }
        if entry.status == Status::Passed || self.detail_bytes > ALL_DETAIL_BYTES {
            entry.details = String::new();
        }
        self.detail_bytes += entry.details.len();
        for text in [&mut entry.class, &mut entry.name]
            .into_iter()
            .chain(&mut entry.message)
            .chain(&mut entry.file)
        {
            *text = first_bytes(text, NAME_BYTES).to_owned();
        }
        self.entries.push(entry);
        true
    }

    fn fault(&mut self, message: &str, details: &str) {
        self.fault.get_or_insert_with(|| (message.into(), details.into()));
    }

    fn flaw(&mut self, why: String) {
        self.flaw.get_or_insert(why);
    }

    /// Reads a whole report file. `what` names the file in messages.
    fn read(&mut self, format: Format, what: &str, bytes: &[u8]) {
        let text = xml::decode(bytes);
        match format {
            _ if text.trim().is_empty() => self.flaw(format!("{what} is empty")),
            Format::Junit => xml::read_file(&text, what, self),
            Format::Tap => {
                let mut tap = tap::Tap::new(what);
                text.lines().for_each(|line| tap.line(line, self));
                tap.finish(self);
            }
        }
    }

    /// One result for each selector. A failure counts even if the rest of the report is defective.
    /// A failure outside any case fails a test that ran alone, and leaves the tests of a batch
    /// without a result.
    fn into_reports(mut self, selection: &Selection, dialect: Dialect) -> Vec<Reported> {
        let mut tests: Vec<Cases> = selection.states();
        let mut after_failures: Vec<AfterFailure> = selection.states();
        for mut entry in std::mem::take(&mut self.entries) {
            let test = (dialect.place)(selection, &mut entry);
            let Entry { status, duration, message, details, .. } = &entry;
            match test {
                Some(test) => {
                    after_failures[test].add(*status, entry.is_planned || !dialect.may_stop_early);
                    // The entry is the test itself, so the message needs no case name in front.
                    let mut details = details.as_str();
                    if !dialect.has_cases && *status == Status::Failed {
                        let why = message.as_deref().unwrap_or("failed");
                        tests[test].fail(why, std::mem::take(&mut details));
                    }
                    let name = entry.full_name();
                    tests[test].add(&name, *status, *duration, message.as_deref(), details);
                    let class = Some(entry.class.clone()).filter(|it| !it.is_empty());
                    // The case's name leaves out the class if the report's name begins with it.
                    let title = (class.is_some() && name == entry.name).then_some(name);
                    tests[test].locate_last(Origin::new(
                        entry.line,
                        Names { file: entry.file, class, title },
                    ));
                }
                None if *status == Status::Failed => {
                    self.fault(&format!("{} failed", entry.full_name()), details);
                }
                None => {}
            }
        }
        for (cases, after_failure) in tests.iter_mut().zip(after_failures) {
            if matches!(after_failure, AfterFailure::MayHaveStopped | AfterFailure::Skipped) {
                cases.doubt_completeness();
            }
        }
        match (self.fault.take(), &mut tests[..]) {
            (Some((message, details)), [test]) => test.fail(&message, &details),
            (Some((message, _)), _) => self.flaw(message),
            (None, _) => {}
        }
        let report = |cases: Cases| match &self.flaw {
            Some(why) => cases.cut_short(Reported::Unusable(why.clone())),
            None => match dialect.absent.filter(|_| cases.is_empty()) {
                Some(why) => {
                    let mut output = Output::default();
                    output.set_message(why);
                    output.report(Status::Skipped, None)
                }
                None => cases.ended(None),
            },
        };
        selection.per_selector(tests.into_iter().map(report).map(|reported| match reported {
            Reported::Ended(mut report) if !dialect.has_cases => {
                let cases = std::mem::take(&mut report.cases);
                let message =
                    report.message.or_else(|| cases.into_iter().find_map(|it| it.message));
                Reported::Ended(Report { message, ..report })
            }
            other => other,
        }))
    }
}

/// What a report shows about the cases that follow a test's failed case.
#[derive(Clone, Copy, Default, PartialEq)]
enum AfterFailure {
    #[default]
    NoFailure,
    MayHaveStopped,
    WentOn,
    /// A later case was skipped, and reports do not say whether the failure caused the skip.
    Skipped,
}

impl AfterFailure {
    /// `shows_the_rest` is true if a case that never ran would be noticed as missing from the
    /// report.
    fn add(&mut self, status: Status, shows_the_rest: bool) {
        *self = match (*self, status) {
            (Self::Skipped, _) => Self::Skipped,
            (_, Status::Failed) if shows_the_rest => Self::WentOn,
            (_, Status::Failed) => Self::MayHaveStopped,
            (Self::NoFailure, _) => Self::NoFailure,
            (_, Status::Skipped) => Self::Skipped,
            (_, Status::Passed | Status::Flaky) => Self::WentOn,
        };
    }
}

/// How the entries of a tool's report relate to the tests that the tool was asked to run.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// Returns the position of the test that an entry belongs to. May also correct the entry.
    pub place: fn(&Selection, &mut Entry) -> Option<usize>,
    /// True if an entry is one case of a test, and false if an entry is a whole test.
    pub has_cases: bool,
    /// Whether the tool may have been told to stop at a failure.
    pub may_stop_early: bool,
    /// Text to look for in each entry's output, or empty. See [`Entry::marker`].
    pub marker: &'static str,
    /// Parses a line of the log for a test's progress.
    pub step: fn(&Selection, &str) -> Option<Step>,
    /// Set for a tool that writes several reports, where one complete report does not prove that
    /// the tool finished.
    pub closing: Option<Closing>,
    /// If set, a test that is absent from complete reports is skipped with this reason. Otherwise
    /// such a test has no result.
    pub absent: Option<&'static str>,
}

/// Two signs that a tool ran to its end. Either sign is enough.
#[derive(Clone, Copy)]
pub struct Closing {
    /// Text in a line of the log.
    pub line: &'static str,
    /// Text in the path of a transferred file. That file is not parsed as a report.
    pub file: &'static str,
}

impl Dialect {
    /// For a process that runs one test, so that every entry is a case of that test.
    pub const ALONE: Self = Self {
        place: |_, _| Some(0),
        has_cases: true,
        may_stop_early: true,
        marker: "",
        step: |_, _| None,
        closing: None,
        absent: None,
    };
}

/// A parser for a report that one test prints to its output.
pub fn from_output(format: Format, selection: Selection) -> Box<dyn Parser> {
    let tap = (format == Format::Tap).then(|| tap::Tap::new("its report"));
    Box::new(Printed { selection, tap, xml: String::new(), findings: Findings::default() })
}

struct Printed {
    selection: Selection,
    tap: Option<tap::Tap>,
    /// The output from the first `testsuite` tag on.
    xml: String,
    findings: Findings,
}

impl Parser for Printed {
    fn line(&mut self, line: &str) {
        if let Some(tap) = &mut self.tap {
            return tap.line(line, &mut self.findings);
        }
        self.part(line);
        self.part("\n");
    }

    fn part(&mut self, text: &str) {
        let start = if self.xml.is_empty() { text.find(xml::START) } else { Some(0) };
        let Some(start) = start.filter(|_| self.tap.is_none()) else { return };
        if self.xml.len() + text.len() > MAX_BYTES {
            self.findings.flaw(too_large("its report"));
        } else if self.findings.flaw.is_none() {
            self.xml.push_str(&text[start..]);
        }
    }

    fn owner(&self) -> Option<usize> {
        Some(0)
    }

    fn finish(mut self: Box<Self>) -> Vec<Reported> {
        match self.tap {
            Some(tap) => tap.finish(&mut self.findings),
            None => xml::read_output(&self.xml, &mut self.findings),
        }
        self.findings.into_reports(&self.selection, Dialect::ALONE)
    }
}

fn too_large(what: &str) -> String {
    format!("{what} is over the limit of {} MiB", MAX_BYTES >> 20)
}

fn first_bytes(text: &str, most: usize) -> &str {
    &text[..text.floor_char_boundary(most)]
}

/// Appends up to the size limit. The beginning is kept, because a stack trace starts with the
/// cause.
fn append(details: &mut String, text: &str) {
    details.push_str(first_bytes(text, DETAIL_BYTES.saturating_sub(details.len())));
}

/// The first line that is not blank.
fn first_line(text: &str) -> Option<String> {
    let mut output = Output::default();
    output.set_message(text);
    output.message().map(str::to_owned)
}
