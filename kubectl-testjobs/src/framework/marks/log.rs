//! Parses the marks with which testjobs' scripts report on tests. `docs/internals/frameworks.md`
//! lists the marks.
//!
//! A test's marks carry its number: its position among the tests of the process, counted from 1.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;
use serde_json::from_str;

use super::sections::Sections;
use super::{MarkLine, MarkReader, first_word};
use crate::framework::cases::Cases;
use crate::framework::output::{MESSAGE_BYTES, seconds};
use crate::framework::reader::{Notes, Parser, Selection};
use crate::framework::timing::Change;
use crate::framework::{Report, Reported, Status, Unrunnable};
use crate::model::{Names, Origin};

#[derive(Deserialize)]
struct Case {
    name: String,
    #[serde(with = "Word")]
    status: Status,
    ms: Option<f64>,
    why: Option<String>,
    line: Option<NonZeroU32>,
    class: Option<String>,
}

#[derive(Deserialize)]
#[serde(remote = "Status", rename_all = "lowercase")]
enum Word {
    Passed,
    Flaky,
    Failed,
    Skipped,
}

/// What the log has said since the last test began or ended.
#[derive(Default)]
struct Pending {
    sections: Sections,
    cases: Cases,
    /// How many `CASE` and `FAILURE` marks were read.
    marks: usize,
    /// Whether a failure has details of its own, which the test's output would only repeat.
    is_explained: bool,
    line: Option<NonZeroU32>,
    names: Names,
}

pub struct Log {
    selection: Selection,
    marks: MarkReader,
    changes: Vec<Change>,
    reports: Vec<Option<Reported>>,
    running: Option<usize>,
    owner: Option<usize>,
    /// The last line as people should see it, if that line held a mark.
    shown: Option<String>,
    pending: Pending,
    notes: Notes,
    /// Whether the results stand as they are. Otherwise they wait for a `CLOSED` mark.
    is_confirmed: bool,
}

impl Log {
    pub fn new(selection: Selection) -> Self {
        Self {
            changes: Vec::new(),
            reports: selection.states(),
            selection,
            marks: MarkReader::default(),
            running: None,
            owner: None,
            shown: None,
            pending: Pending::default(),
            notes: Notes::default(),
            is_confirmed: true,
        }
    }

    /// For a framework whose hooks can still fail a test after its result.
    pub fn until_closed(selection: Selection) -> Self {
        Self { is_confirmed: false, ..Self::new(selection) }
    }

    /// A damaged mark is ignored here. The count in `END` then reveals the loss.
    fn take(&mut self, &MarkLine { word, text, .. }: &MarkLine<'_>) -> Option<()> {
        match word {
            "----" => self.pending.sections.open(text),
            "CASE" => self.pending.add(from_str(text).ok()?),
            "FAILURE" => self.pending.fail(&from_str::<String>(text).ok()?),
            "FILE" => self.pending.names.file = Some(from_str(text).ok()?),
            "TITLE" => self.pending.names.title = Some(from_str(text).ok()?),
            "WARNING" => self.notes.warn(from_str(text).ok()?),
            "PROBLEM" => _ = self.notes.problem.get_or_insert(from_str(text).ok()?),
            "CLOSED" => self.is_confirmed = true,
            _ => self.take_progress(word, text)?,
        }
        Some(())
    }

    fn take_progress(&mut self, word: &str, text: &str) -> Option<()> {
        let (number, rest) = first_word(text);
        let test = number.parse::<usize>().ok()?.checked_sub(1)?;
        let name = self.selection.names().get(test)?;
        let (duration, message) = first_word(rest);
        let (duration, line) = duration.split_once('@').unwrap_or((duration, ""));
        let duration = duration.strip_suffix('s').and_then(seconds);
        let message = &message[..message.floor_char_boundary(MESSAGE_BYTES)];
        let pending = Pending { line: line.parse().ok(), ..std::mem::take(&mut self.pending) };
        let report = match word {
            "START" => Reported::Started,
            "PASSED" => pending.result(Status::Passed, duration, message),
            "FLAKY" => pending.result(Status::Flaky, duration, message),
            "FAILED" => pending.result(Status::Failed, duration, message),
            "SKIPPED" => pending.result(Status::Skipped, duration, message),
            "END" => pending.end(duration, message.parse().ok()),
            "NEEDS" => Reported::Unrunnable(Unrunnable::MissingPrerequisite, needs(message)),
            "GONE" => Reported::Unrunnable(Unrunnable::UnstableId, gone(name).into()),
            _ => Reported::Nothing,
        };
        self.owner = Some(test);
        self.running = self.owner.filter(|_| report == Reported::Started);
        self.changes.push(self.running.map_or(Change::Ended(test), Change::Began));
        self.record(test, report);
        Some(())
    }

    /// A plugin may run a test again, but a later pass does not undo a reported failure.
    fn record(&mut self, test: usize, report: Reported) {
        if !matches!(&self.reports[test], Some(Reported::Ended(it)) if it.status == Status::Failed)
        {
            self.reports[test] = Some(report);
        }
    }
}

impl Pending {
    fn add(&mut self, Case { name, status, ms, why, line, class }: Case) {
        let duration = ms.and_then(|ms| Duration::try_from_secs_f64(ms / 1000.0).ok());
        self.cases.add(&name, status, duration, why.as_deref(), why.as_deref().unwrap_or_default());
        self.cases.locate_last(Origin::new(line, Names { class, ..Names::default() }));
        self.is_explained |= status == Status::Failed;
        self.marks += 1;
    }

    /// A failure of one line, such as a crash, is explained by the test's output.
    fn fail(&mut self, why: &str) {
        let is_bare = !self.is_explained && !why.trim().contains('\n');
        let output = self.sections.text().filter(|_| is_bare);
        self.cases.fail(why, output.as_deref().unwrap_or(why));
        self.is_explained = true;
        self.marks += 1;
    }

    /// The result of a test that has no cases.
    fn result(self, status: Status, duration: Option<Duration>, message: &str) -> Reported {
        Reported::Ended(Report {
            cases: Vec::new(),
            cases_say_all: false,
            origin: Origin::new(self.line, self.names),
            status,
            duration,
            message: (!message.is_empty()).then(|| message.to_owned()),
            output: (status == Status::Failed).then(|| self.sections.text()).flatten(),
        })
    }

    /// The result of a test whose script has written this many `marks` of cases and failures.
    fn end(self, duration: Option<Duration>, marks: Option<usize>) -> Reported {
        if marks == Some(self.marks) {
            return self.cases.ended(duration);
        }
        let damaged = "its report is damaged: the log lacks some of its lines";
        self.cases.cut_short(Reported::Unusable(damaged.into()))
    }
}

impl Parser for Log {
    fn line(&mut self, line: &str) {
        (self.owner, self.shown) = (self.running, None);
        let Some(mark) = self.marks.find(line) else {
            return self.pending.sections.push(line);
        };
        if !mark.before.is_empty() {
            self.pending.sections.push(mark.before);
        }
        self.shown = Some(match mark.word {
            "----" => format!("{}---- {}", mark.before, mark.text),
            _ => mark.before.to_owned(),
        });
        self.take(&mark);
    }

    fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    fn owner(&self) -> Option<usize> {
        self.owner
    }

    fn readable<'a>(&self, line: &'a str) -> Option<Cow<'a, str>> {
        match &self.shown {
            None => Some(line.into()),
            Some(shown) => (!shown.is_empty()).then(|| shown.clone().into()),
        }
    }

    fn notes(&self) -> Notes {
        self.notes.clone()
    }

    fn finish(mut self: Box<Self>) -> Vec<Reported> {
        if let Some(test) = self.running {
            let cases = std::mem::take(&mut self.pending.cases);
            self.record(test, cases.cut_short(Reported::Started));
        }
        let report = |report| match report {
            Some(Reported::Ended(report)) if !self.is_confirmed => Reported::Unconfirmed(report),
            report => report.unwrap_or(Reported::Nothing),
        };
        self.selection.per_selector(self.reports.into_iter().map(report))
    }
}

fn needs(prerequisite: &str) -> String {
    format!(
        "it depends on {prerequisite}, which did not run in its process: keep them together with \
         --together file, or across files with an xdist_group mark"
    )
}

fn gone(name: &str) -> &'static str {
    if name.ends_with(']') {
        "its id changes between processes: it was listed, but its Job has no such test. Give its \
         parameters fixed ids, with ids= in parametrize"
    } else {
        "its id changes between processes, or it exists only beside other files: it was listed, \
         but its Job has no such test. Give it a fixed name, or give its parameters fixed ids \
         with ids= in parametrize"
    }
}
