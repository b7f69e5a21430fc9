//! `RSpec`, by way of `marks.rb`, which every Job brings along. A test is an example.

use std::borrow::Cow;
use std::time::Duration;

use crate::framework::marks::{self, Marks};
use crate::framework::output::{Output, seconds};
use crate::framework::reader::{Parser, Selection};
use crate::framework::{
    BuiltIn, Bundle, Framework, Listed, Reported, SEPARATE_ARGUMENT_BYTES, Status, Together, join,
    refuse_flags,
};

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "rspec", open: |_| Box::new(Rspec) };

const OURS: [&str; 3] = ["--require=/testjobs-rspec/marks.rb", "--no-fail-fast", "--order=defined"];

struct Rspec;

impl Framework for Rspec {
    fn default_program(&self) -> &'static [&'static str] {
        &["ruby", "/testjobs-rspec/start.rb"]
    }

    fn counts_its_list(&self) -> bool {
        true
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        refuse_flags(program, &["--dry-run", "--bisect", "--only-failures", "--next-failure"])
    }

    fn bundle(&self, _timeout: Duration) -> Option<Bundle> {
        let files = vec![
            ("start.rb", include_str!("start.rb").into()),
            ("marks.rb", include_str!("marks.rb").into()),
        ];
        Some(Bundle { name: "testjobs-rspec", files })
    }

    fn list(&self, program: &[String], list_args: &[String]) -> Vec<String> {
        join(&self.run(program, None, &["--dry-run"]), list_args)
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        marks::listed(log, "EXAMPLE", |id: String| vec![Listed::new(id)])
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        join(&join(program, &OURS), selectors)
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        Box::new(Log {
            examples: selection.states(),
            selection,
            marks: Marks::default(),
            latest: None,
            owner: None,
            readable: None,
            whole: false,
        })
    }

    fn batch_bytes(&self) -> usize {
        SEPARATE_ARGUMENT_BYTES
    }

    fn family<'a>(&self, selector: &'a str) -> &'a str {
        selector.rsplit_once('[').map_or(selector, |(file, _)| file)
    }

    /// A class is a top-level example group.
    fn scope<'a>(&self, together: Together, selector: &'a str) -> &'a str {
        let file = self.family(selector);
        match (together, selector[file.len()..].find(':')) {
            (Together::Class, Some(group)) => &selector[..file.len() + group],
            _ => file,
        }
    }
}

fn decoded(text: &str) -> String {
    serde_json::from_str(text).unwrap_or_default()
}

#[derive(Default)]
struct Example {
    started: bool,
    status: Option<Status>,
    duration: Option<Duration>,
    output: Output,
}

impl Example {
    /// The first failure stands.
    fn end(&mut self, status: Status, text: &str) {
        if self.status != Some(Status::Failed) {
            self.status = Some(status);
            self.output.set_message(text);
            text.lines().skip(1).for_each(|line| self.output.push(line));
        }
    }
}

struct Log {
    selection: Selection,
    examples: Vec<Example>,
    marks: Marks,
    latest: Option<usize>,
    owner: Option<usize>,
    /// How much of the last line is an example's own output.
    readable: Option<usize>,
    whole: bool,
}

impl Parser for Log {
    fn line(&mut self, line: &str) {
        let mark = self.marks.find(line);
        let text = mark.as_ref().map_or(line, |mark| mark.before);
        let running = self.latest.filter(|&test| self.examples[test].status.is_none());
        self.readable = running.filter(|_| !text.is_empty()).map(|test| {
            self.examples[test].output.push(text);
            text.len()
        });
        self.owner = running;
        let Some(mark) = mark else { return };
        let text = decoded(mark.text);
        match (mark.word, self.latest.map(|test| &mut self.examples[test])) {
            ("START", _) => {
                self.latest = self.selection.position(&text);
                self.latest.into_iter().for_each(|test| self.examples[test].started = true);
            }
            ("PASSED", Some(example)) => example.end(Status::Passed, ""),
            ("SKIPPED", Some(example)) => example.end(Status::Skipped, &text),
            // A group's `after` hook follows its last example.
            ("FAILED" | "GROUP_FAULT", Some(example)) => example.end(Status::Failed, &text),
            ("TOOK", Some(example)) => example.duration = seconds(&text),
            ("SUITE_FAULT", _) => {
                self.examples.iter_mut().for_each(|example| example.end(Status::Failed, &text));
            }
            ("END", _) => self.whole = true,
            _ => {}
        }
        if matches!(mark.word, "START" | "GROUP_FAULT") {
            self.owner = self.latest;
        }
    }

    fn owner(&self) -> Option<usize> {
        self.owner
    }

    fn readable<'a>(&self, line: &'a str) -> Option<Cow<'a, str>> {
        Some(line.get(..self.readable?)?.into())
    }

    fn finish(self: Box<Self>) -> Vec<Reported> {
        let report = |Example { started, status, duration, output }| match status {
            Some(status) if self.whole => output.report(status, duration),
            Some(status) => output.unconfirmed(status, duration),
            None if started => Reported::Started,
            None => Reported::Nothing,
        };
        self.selection.answers(self.examples.into_iter().map(report))
    }
}
