//! Reports in the formats that many tools write, from the output or from files.

pub mod files;
mod progress;
mod tap;
#[cfg(test)]
mod tests;
mod xml;

use std::time::Duration;

pub use self::progress::Step;
use super::cases::{Cases, MAX_CASES, NAME_BYTES};
use super::output::Output;
use super::reader::{Parser, Selection};
use super::{Report, Reported, Status};

/// The most bytes of one file, or of the output from where its XML begins.
const MAX_BYTES: usize = 32 << 20;

/// What is kept of why a case failed: of one, and of all those of a process.
const DETAIL_BYTES: usize = 3 << 10;
const ALL_DETAIL_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Junit,
    Tap,
}

/// A case as its report has it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub class: String,
    pub name: String,
    pub status: Status,
    pub duration: Option<Duration>,
    pub message: Option<String>,
    pub details: String,
    /// The rest of the first line of its output that has [`Dialect::sign`].
    pub sign: Option<String>,
}

impl Entry {
    pub fn new(name: &str, status: Status) -> Self {
        let (class, duration, message, details, sign) = Default::default();
        Self { class, name: name.into(), status, duration, message, details, sign }
    }

    /// With its class, unless the name has that already.
    pub fn full_name(&self) -> String {
        if self.name.starts_with(&self.class) {
            self.name.clone()
        } else {
            format!("{}::{}", self.class, self.name)
        }
    }
}

/// All that the reports of one process say, in bounded memory.
#[derive(Default)]
pub struct Findings {
    /// As [`Dialect::sign`].
    sign: &'static str,
    entries: Vec<Entry>,
    detail_bytes: usize,
    /// The first failure outside any case: its message and its details.
    fault: Option<(String, String)>,
    /// The first reason why the reports cannot give a pass.
    flaw: Option<String>,
}

impl Findings {
    /// Whether there was room for it.
    fn add(&mut self, mut entry: Entry) -> bool {
        if self.entries.len() == MAX_CASES {
            self.flaw(format!("its report is over the limit of {MAX_CASES} cases"));
            return false;
        }
        if entry.status == Status::Passed || self.detail_bytes > ALL_DETAIL_BYTES {
            entry.details = String::new();
        }
        self.detail_bytes += entry.details.len();
        for text in [&mut entry.class, &mut entry.name].into_iter().chain(&mut entry.message) {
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

    /// Reads a whole file. `what` names it in messages.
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

    /// A failure stands however flawed the rest is. One that is no test's own fails a test that ran
    /// alone, and leaves those of a batch without a result.
    fn answers(mut self, selection: &Selection, dialect: Dialect) -> Vec<Reported> {
        let mut tests: Vec<Cases> = selection.states();
        for mut entry in std::mem::take(&mut self.entries) {
            let test = (dialect.place)(selection, &mut entry);
            let Entry { status, duration, message, details, .. } = &entry;
            match test {
                Some(test) => {
                    // The entry is the test, so the message needs no name before it.
                    let mut details = details.as_str();
                    if !dialect.has_cases && *status == Status::Failed {
                        let why = message.as_deref().unwrap_or("failed");
                        tests[test].fail(why, std::mem::take(&mut details));
                    }
                    let name = entry.full_name();
                    tests[test].add(&name, *status, *duration, message.as_deref(), details);
                }
                None if *status == Status::Failed => {
                    self.fault(&format!("{} failed", entry.full_name()), details);
                }
                None => {}
            }
        }
        match (self.fault.take(), &mut tests[..]) {
            (Some((message, details)), [test]) => test.fail(&message, &details),
            (Some((message, _)), _) => self.flaw(message),
            (None, _) => {}
        }
        let answer = |cases: Cases| match &self.flaw {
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
        selection.answers(tests.into_iter().map(answer).map(|reported| match reported {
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

/// How a tool's entries relate to the tests that it was asked to run.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// The position of the test that an entry is of. It may put the entry right, too.
    pub place: fn(&Selection, &mut Entry) -> Option<usize>,
    /// Whether an entry is a case of its test, and not the test itself.
    pub has_cases: bool,
    /// Text to look for in each entry's output, if any.
    pub sign: &'static str,
    /// What a line of the log says of a test's progress.
    pub step: fn(&Selection, &str) -> Option<Step>,
    /// For a tool that writes several reports, so that a whole one does not mean that it finished.
    pub closing: Option<Closing>,
    /// Why a test with no entry in whole reports is skipped. Otherwise it has no result.
    pub absent: Option<&'static str>,
}

/// Either shows that a tool came to its end.
#[derive(Clone, Copy)]
pub struct Closing {
    /// Text in a line of the log.
    pub line: &'static str,
    /// Text in the path of a file that is handed over, and is no report.
    pub file: &'static str,
}

impl Dialect {
    /// For a process that runs one test, whose cases are all that it reports.
    pub const ALONE: Self = Self {
        place: |_, _| Some(0),
        has_cases: true,
        sign: "",
        step: |_, _| None,
        closing: None,
        absent: None,
    };
}

/// Reads a report that is the output of one test.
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
        self.findings.answers(&self.selection, Dialect::ALONE)
    }
}

fn too_large(what: &str) -> String {
    format!("{what} is over the limit of {} MiB", MAX_BYTES >> 20)
}

fn first_bytes(text: &str, most: usize) -> &str {
    &text[..text.floor_char_boundary(most)]
}

/// Keeps the beginning, where a stack has its cause.
fn append(details: &mut String, text: &str) {
    details.push_str(first_bytes(text, DETAIL_BYTES.saturating_sub(details.len())));
}

/// The first line that is not blank.
fn first_line(text: &str) -> Option<String> {
    let mut output = Output::default();
    output.set_message(text);
    output.message().map(str::to_owned)
}
