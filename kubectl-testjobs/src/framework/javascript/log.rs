//! Reads the marks of `launch.cjs`. A file's output lies between its `START` and its `END`.

use std::borrow::Cow;
use std::time::Duration;

use serde::Deserialize;
use serde_json::from_str;

use crate::framework::cases::Cases;
use crate::framework::marks::{Mark, Marks};
use crate::framework::output::Output;
use crate::framework::reader::{Parser, Selection};
use crate::framework::{Reported, Status};

#[derive(Deserialize)]
struct Case {
    name: String,
    #[serde(with = "Word")]
    status: Status,
    ms: Option<f64>,
    why: Option<String>,
}

#[derive(Deserialize)]
#[serde(remote = "Status", rename_all = "lowercase")]
enum Word {
    Passed,
    Flaky,
    Failed,
    Skipped,
}

#[derive(Deserialize)]
struct End {
    /// How many cases and failures were written.
    marks: usize,
    /// Whether the framework reached the end of its report.
    whole: bool,
    /// How its process ended, unless that was cleanly.
    fault: Option<String>,
    /// Whether `fault` is only the exit code that the framework gives for failing cases.
    #[serde(default)]
    exited: bool,
    ms: u64,
    /// Whether the test is itself what the framework calls a test, and so has no cases.
    #[serde(default)]
    single: bool,
}

/// The file that is running.
#[derive(Default)]
struct Open {
    test: usize,
    cases: Cases,
    marks: usize,
    output: Output,
    /// Whether a failure was reported, which the output would only repeat.
    explained: bool,
}

impl Open {
    fn add(&mut self, Case { name, status, ms, why }: Case) {
        let duration = ms.and_then(|ms| Duration::try_from_secs_f64(ms / 1000.0).ok());
        self.cases.add(&name, status, duration, why.as_deref(), why.as_deref().unwrap_or_default());
        self.explained |= status == Status::Failed;
        self.marks += 1;
    }

    fn fail(&mut self, why: &str) {
        self.cases.fail(why, why);
        self.explained = true;
        self.marks += 1;
    }

    fn end(mut self, end: &End) -> Reported {
        // A failing case accounts for an exit code, which is then no failure of the file's own.
        if let Some(fault) = end.fault.as_ref().filter(|_| !(self.explained && end.exited)) {
            let output = self.output.tail().filter(|_| !self.explained);
            self.cases.fail(fault, &output.unwrap_or_default());
        }
        let why = match (end.whole, end.marks) {
            (_, marks) if marks != self.marks => "its report is damaged: lines of it were lost",
            (true, _) => return self.cases.ended(Some(Duration::from_millis(end.ms))),
            (false, 0) => "its report is missing. Did it call process.exit?",
            (false, _) => "its report is cut short. Did it call process.exit?",
        };
        self.cases.cut_short(Reported::Unusable(why.into()))
    }
}

pub struct Log {
    selection: Selection,
    marks: Marks,
    reports: Vec<Reported>,
    open: Option<Open>,
    owner: Option<usize>,
    /// How much of the last line is not a mark.
    readable: Option<usize>,
    warnings: Vec<String>,
}

impl Log {
    pub fn new(selection: Selection) -> Self {
        Self {
            reports: vec![Reported::Nothing; selection.names().len()],
            selection,
            marks: Marks::default(),
            open: None,
            owner: None,
            readable: None,
            warnings: Vec::new(),
        }
    }

    /// A mark that cannot be read is left out, which the count in `END` shows.
    fn mark(&mut self, Mark { word, text, .. }: &Mark<'_>) -> Option<()> {
        match *word {
            "START" => {
                self.owner =
                    from_str(text).ok().and_then(|it: String| self.selection.position(&it));
                self.open = self.owner.map(|test| Open { test, ..Open::default() });
            }
            "CASE" => self.open.as_mut()?.add(from_str(text).ok()?),
            "FAILURE" => self.open.as_mut()?.fail(&from_str::<String>(text).ok()?),
            "WARNING" => self.warnings = vec![from_str(text).ok()?],
            "END" => {
                let end = from_str(text).ok()?;
                let open = self.open.take()?;
                let test = open.test;
                self.reports[test] = open.end(&end);
                if let (true, Reported::Ended(report)) = (end.single, &mut self.reports[test]) {
                    let case = std::mem::take(&mut report.cases).pop();
                    report.message = report.message.take().or_else(|| case?.message);
                }
            }
            _ => {}
        }
        Some(())
    }
}

impl Parser for Log {
    fn line(&mut self, line: &str) {
        self.owner = self.open.as_ref().map(|open| open.test);
        self.readable = Some(line.len());
        if let Some(mark) = self.marks.find(line) {
            self.readable = Some(mark.before.len()).filter(|&length| length > 0);
            self.mark(&mark);
        } else if let Some(open) = &mut self.open {
            open.output.push(line);
        }
    }

    fn owner(&self) -> Option<usize> {
        self.owner
    }

    fn readable<'a>(&self, line: &'a str) -> Option<Cow<'a, str>> {
        Some(line.get(..self.readable?)?.into())
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }

    fn finish(mut self: Box<Self>) -> Vec<Reported> {
        if let Some(open) = self.open.take() {
            self.reports[open.test] = open.cases.cut_short(Reported::Started);
        }
        self.selection.answers(self.reports)
    }
}
