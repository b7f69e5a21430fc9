//! pytest. Verdicts come from its `JUnit` report, since its `PASSED` comes before the teardown.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::ops::Bound;

use super::junit::{self, Case};
use super::reader::{Parser, Selection, leading_number};
use super::{
    Framework, Listed, Reported, SEPARATE_ARGUMENT_BYTES, Status, counted, join, refuse_flags,
};

/// pytest's exit code when it collected nothing.
pub(super) const NO_TESTS: i32 = 5;

/// Ids are relative to the root directory, but select relative to the working directory.
const COMMON_FLAGS: [&str; 2] = ["--rootdir=.", "--color=no"];

/// The suite's name tells our report from one that a test printed.
const REPORT_START: &str = r#"<testsuite name="testjobs" "#;
const REPORT_END: &str = "</testsuites>";

/// A larger report is not read. Its tests run again in smaller batches.
const REPORT_BYTES: usize = 8 * 1024 * 1024;

pub(super) struct Pytest;

impl Framework for Pytest {
    fn default_program(&self) -> &'static [&'static str] {
        &["pytest"]
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        refuse_flags(program, &["--collect-only", "--co", "--setup-only", "--setup-plan"])?;
        refuse_flags(program, &["--pyargs", "--rootdir", "--junitxml", "--junit-xml"])?;
        let own = program.iter().position(|word| word.rsplit('/').next() == Some("pytest"));
        let words = own.map_or(&[][..], |at| &program[at..]);
        match words.windows(2).find(|pair| !takes_value(&pair[0]) && !pair[1].starts_with('-')) {
            Some([_, path]) => Err(format!(
                "every Job would run all of {path}: move it from the command to --list-arg"
            )),
            _ => Ok(()),
        }
    }

    fn env(&self) -> &'static [(&'static str, &'static str)] {
        // Parameters that are drawn from a set must get the same ids in every process.
        &[("PYTHONHASHSEED", "0")]
    }

    fn list(&self, program: &[String], list_args: &[String]) -> Vec<String> {
        // Unlike -q, --verbosity does not add to the verbosity in the project's `addopts`. Rewriting
        // assertions would take most of a listing's time, and only helps to explain a failure.
        let flags = join(&COMMON_FLAGS, &["--collect-only", "--verbosity=-1", "--assert=plain"]);
        [program, list_args, &flags].concat()
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        // Sections after the ids, such as the warnings, name tests again.
        let lines = log.lines().skip_while(|line| !is_id(line));
        let ids = lines.take_while(|line| !(line.starts_with("==") && line.ends_with("==")));
        let count = log.lines().rev().find_map(collected);
        counted(ids.filter(|line| is_id(line)).map(Listed::new).collect(), count)
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        let mut command = join(program, &COMMON_FLAGS);
        if !program.iter().any(|word| word.starts_with("-vv")) {
            command.push("--verbosity=1".into());
        }
        let flags = [
            "--maxfail=0",
            "--junitxml=/dev/stdout",
            "--junit-prefix=",
            "--override-ini=junit_suite_name=testjobs",
            "--override-ini=junit_logging=no",
            "--",
        ];
        [command, join(&flags, selectors)].concat()
    }

    fn batch_bytes(&self) -> usize {
        SEPARATE_ARGUMENT_BYTES
    }

    fn family<'a>(&self, selector: &'a str) -> &'a str {
        selector.split_once("::").map_or(selector, |(file, _)| file)
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        let prefixes = selection.names().iter().map(|id| format!("{id} ")).zip(0..).collect();
        Box::new(Log {
            progress: selection.states(),
            selection,
            prefixes,
            collected: false,
            last: None,
            xml: None,
            cases: None,
        })
    }
}

/// Whether the word after this one may be its value. Plugins add options, so most may.
fn takes_value(word: &str) -> bool {
    let switches =
        word.strip_prefix('-').is_some_and(|it| it.chars().all(|c| "vqxsl-".contains(c)));
    word.starts_with('-') && !word.contains('=') && !switches
}

fn is_id(line: &str) -> bool {
    let Some((path, _)) = line.split_once("::") else { return false };
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    !path.starts_with(char::is_whitespace)
        && !path.contains(": ")
        && extension.starts_with(char::is_alphabetic)
        && extension.chars().all(char::is_alphanumeric)
}

/// The number of selected tests in a listing's last line, such as `2/5 tests collected`.
fn collected(line: &str) -> Option<usize> {
    let (count, _) = line.split_once(" tests collected").or(line.split_once(" test collected"))?;
    if count == "no" { Some(0) } else { leading_number(count) }
}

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

struct Log {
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

impl Parser for Log {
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

impl Log {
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
