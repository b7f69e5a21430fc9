//! The logs of Jobs that were made before there was a plugin, which end in pytest's `JUnit` report.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::ops::Bound;

use crate::framework::junit::{self, Case};
use crate::framework::reader::{Parser, Selection};
use crate::framework::{Reported, Status};

/// The suite's name tells our report from one that a test printed.
const REPORT_START: &str = r#"<testsuite name="testjobs" "#;
const REPORT_END: &str = "</testsuites>";

/// A larger report is not read. Its tests run again in smaller batches.
const REPORT_BYTES: usize = 8 * 1024 * 1024;

/// The `classname` and `name` under which pytest reports an id.
fn address(id: &str) -> (String, String) {
    let (path, rest) = id.split_once("::").unwrap_or((id, ""));
    let (names, parameters) = rest.split_at(rest.find('[').unwrap_or(rest.len()));
    let module = path.strip_suffix(".py").unwrap_or(path).replace('/', ".");
    let (class, function) = match names.rsplit_once("::") {
        Some((classes, function)) => (format!("{module}.{}", classes.replace("::", ".")), function),
        None => (module, names),
    };
    let mut name = String::new();
    for c in function.chars().chain(parameters.chars()) {
        if c.is_ascii_control() && !"\t\n\r".contains(c) {
            let _ = write!(name, "#x{:02X}", u32::from(c));
        } else {
            name.push(c);
        }
    }
    (class, name)
}

/// What the lines that pytest prints as it goes say of a test.
#[derive(Clone, Copy, Default)]
struct Progress {
    has_outcome: bool,
    passed: bool,
    skipped_subtest: bool,
}

pub struct JunitLog {
    selection: Selection,
    /// How each test's progress line starts.
    prefixes: BTreeMap<String, usize>,
    progress: Vec<Progress>,
    collected: bool,
    last: Option<usize>,
    /// The report so far, while it is arriving.
    xml: Option<String>,
    cases: Option<Vec<Case>>,
}

impl Parser for JunitLog {
    fn line(&mut self, line: &str) {
        self.note_progress(line);
        self.part(line);
        let Some(xml) = &mut self.xml else { return };
        xml.push('\n');
        if line.contains(REPORT_END) {
            self.cases = junit::cases(xml);
            self.xml = None;
        }
    }

    fn part(&mut self, text: &str) {
        if text.contains(REPORT_START) {
            self.xml = text.rfind(REPORT_START).map(|start| text[start..].to_owned());
            self.cases = None;
        } else if let Some(xml) = &mut self.xml {
            xml.push_str(text);
            self.xml.take_if(|xml| xml.len() > REPORT_BYTES);
        }
    }

    fn finish(mut self: Box<Self>) -> Vec<Reported> {
        let Some(cases) = self.cases.take() else {
            return self.selection.interrupted_at(self.suspect());
        };
        // Two ids can share an address, as a/b.py::t and a.py::b::t do. Neither gets its report.
        let mut positions = HashMap::new();
        for (test, id) in self.selection.names().iter().enumerate() {
            positions.entry(address(id)).and_modify(|it| *it = None).or_insert(Some(test));
        }
        let mut worst: Vec<Option<Case>> = self.selection.states();
        for case in cases {
            if let Some(&Some(test)) = positions.get(&case.address)
                && worst[test].as_ref().is_none_or(|earlier| earlier.status != Status::Failed)
            {
                worst[test] = Some(case);
            }
        }
        self.selection.answers(worst.into_iter().zip(&self.progress).map(|(case, progress)| {
            let Some(case) = case else { return Reported::Nothing };
            // The report marks a test as skipped when only one of its subtests was.
            let passed =
                case.status == Status::Skipped && progress.passed && progress.skipped_subtest;
            case.output.report(if passed { Status::Passed } else { case.status }, case.duration)
        }))
    }
}

impl JunitLog {
    pub fn new(selection: Selection) -> Self {
        Self {
            prefixes: selection.names().iter().map(|id| format!("{id} ")).zip(0..).collect(),
            progress: selection.states(),
            selection,
            collected: false,
            last: None,
            xml: None,
            cases: None,
        }
    }

    fn note_progress(&mut self, line: &str) {
        self.collected |= line.starts_with("collecting ... ") || line.starts_with("collected ");
        let mut before = self.prefixes.range::<str, _>((Bound::Unbounded, Bound::Included(line)));
        let Some((prefix, &test)) = before.next_back() else { return };
        let Some(outcome) = line.strip_prefix(prefix) else { return };
        let outcomes = ["PASSED", "FAILED", "ERROR", "SKIPPED", "XFAIL", "XPASS"];
        let progress = &mut self.progress[test];
        progress.has_outcome = outcomes.iter().any(|word| outcome.starts_with(word));
        progress.passed |= outcome.starts_with("PASSED");
        progress.skipped_subtest |= outcome.starts_with("SUBSKIPPED");
        self.last = Some(test);
    }

    /// The line of a test that hangs is unfinished, and so not in the log yet: it was the next.
    fn suspect(&self) -> Option<usize> {
        let next = || self.progress.iter().position(|progress| !progress.has_outcome);
        let unfinished = self.last.filter(|&test| !self.progress[test].has_outcome);
        unfinished.or_else(next).filter(|_| self.collected)
    }
}
