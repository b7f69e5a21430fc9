//! Rust's libtest, in prebuilt binaries.
//!
//! A test can write between `test NAME ... ` and `ok`, so verdicts come from the lists of names at
//! the end, checked against the counts in the last line.

use std::time::Duration;

use super::reader::{Output, Parser, Selection, leading_number, seconds};
use super::{
    Framework, Listed, Reported, SEPARATE_ARGUMENT_BYTES, Status, counted, join, refuse_flags,
};

pub(super) struct Libtest;

impl Framework for Libtest {
    fn check(&self, program: &[String]) -> Result<(), String> {
        // `cargo test` runs every binary in turn, and cannot be told which one a name is in.
        if program
            .first()
            .is_none_or(|it| it.starts_with('-') || it.rsplit('/').next() == Some("cargo"))
        {
            return Err("libtest needs --binary for each test program in the image: \
                        `cargo test --no-run` builds them and prints their paths"
                .into());
        }
        refuse_flags(program, &["--list", "--exact", "--skip", "--format", "-q", "--quiet"])
    }

    fn env(&self) -> &'static [(&'static str, &'static str)] {
        // With one test at a time, a crash or a hang has one suspect.
        &[("RUST_TEST_THREADS", "1")]
    }

    fn list(&self, program: &[String], list_args: &[String]) -> Vec<String> {
        [&join(program, &["--list"]), list_args].concat()
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        let name = |line: &str| {
            line.strip_suffix(": test").or(line.strip_suffix(": benchmark")).map(Listed::new)
        };
        let count = log.lines().rev().find_map(|line| {
            let (tests, benchmarks) = line.trim_end_matches('s').split_once(", ")?;
            leading_number(tests)?.checked_add(benchmarks.strip_suffix(" benchmark")?.parse().ok()?)
        });
        counted(log.lines().filter_map(name).collect(), count)
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        let has = |flag: &str| program.iter().any(|word| word == flag);
        let mut flags = vec!["--exact"];
        if !has("--show-output") {
            flags.push("--show-output");
        }
        // Captured output is lost in a crash or a hang, after which a test runs alone.
        if selectors.len() == 1 && !has("--nocapture") && !has("--no-capture") {
            flags.push("--nocapture");
        }
        flags.push("--");
        [program, &join(&flags, selectors)].concat()
    }

    fn batch_bytes(&self) -> usize {
        SEPARATE_ARGUMENT_BYTES
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        Box::new(Log {
            tests: selection.states(),
            selection,
            announced: None,
            current: None,
            listing: None,
            failures: Vec::new(),
            summary: None,
        })
    }
}

#[derive(Default)]
struct Test {
    /// Its `test NAME ... ` line was seen, and whether that had an outcome.
    progress: Option<bool>,
    ignored: bool,
    succeeded: bool,
    output: Output,
    message_follows: bool,
}

impl Test {
    fn print(&mut self, line: &str) {
        self.output.push(line);
        if self.message_follows || line.starts_with("Error: ") || line.starts_with("note: test did")
        {
            self.output.set_message(line);
        }
        self.message_follows = line.starts_with("thread '") && line.contains(" panicked at ");
    }
}

#[derive(Clone, Copy)]
enum List {
    Successes,
    Failures,
}

/// `test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.01s`
struct Summary {
    passed: usize,
    failed: usize,
    ignored: usize,
    duration: Option<Duration>,
}

impl Summary {
    fn parse(line: &str) -> Option<Self> {
        let (_, counts) = line.strip_prefix("test result: ")?.split_once(". ")?;
        let mut counts = counts.split("; ").map(leading_number);
        Some(Self {
            passed: counts.next()??,
            failed: counts.next()??,
            ignored: counts.next()??,
            duration: line.rsplit_once(" in ").and_then(|(_, it)| seconds(it.strip_suffix('s')?)),
        })
    }
}

struct Log {
    selection: Selection,
    tests: Vec<Test>,
    /// From the first `running N tests`. Later ones come from processes that tests started.
    announced: Option<usize>,
    /// Whose captured output is arriving.
    current: Option<usize>,
    listing: Option<List>,
    /// The last list of failures.
    failures: Vec<usize>,
    summary: Option<Summary>,
}

impl Parser for Log {
    fn line(&mut self, line: &str) {
        if !self.is_own(line) {
            // Stderr is not in step with stdout, so all of it goes to a test that runs alone.
            let alone = (self.tests.len() == 1).then_some(0);
            if let Some(test) = alone.or(self.current) {
                self.tests[test].print(line);
            }
        }
    }

    fn finish(mut self: Box<Self>) -> Vec<Reported> {
        let total = |it: &Summary| it.passed.checked_add(it.failed)?.checked_add(it.ignored);
        let Some(summary) = self.summary.take().filter(|it| total(it) == self.announced) else {
            return self.selection.interrupted_at(self.suspect());
        };
        let mut statuses: Vec<_> = (self.tests.iter())
            .map(|test| match (test.ignored, test.succeeded) {
                (_, true) => Some(Status::Passed),
                (true, _) => Some(Status::Skipped),
                _ => None,
            })
            .collect();
        for &test in self.failures.iter().filter(|_| summary.failed > 0) {
            statuses[test] = Some(Status::Failed);
        }
        let count = |status| statuses.iter().filter(|&&it| it == Some(status)).count();
        if [Status::Passed, Status::Failed, Status::Skipped].map(count)
            != [summary.passed, summary.failed, summary.ignored]
        {
            return self.selection.interrupted_at(None);
        }
        let duration = summary.duration.filter(|_| self.tests.len() == 1);
        self.selection.answers(self.tests.into_iter().zip(statuses).map(|(test, status)| {
            status.map_or(Reported::Nothing, |status| test.output.report(status, duration))
        }))
    }
}

impl Log {
    /// Takes in a line, and says whether it looks like one of libtest's own.
    fn is_own(&mut self, line: &str) -> bool {
        let position = |name: Option<&str>| self.selection.position(name?);
        if let Some((list, test)) = self.listing.zip(position(line.strip_prefix("    "))) {
            match list {
                List::Successes => self.tests[test].succeeded = true,
                List::Failures => self.failures.push(test),
            }
        } else if let Some(test) =
            position(line.strip_prefix("---- ").and_then(|it| it.strip_suffix(" stdout ----")))
        {
            self.current = Some(test);
            self.listing = None;
        } else if line == "successes:" {
            self.listing = Some(List::Successes);
        } else if line == "failures:" {
            self.listing = Some(List::Failures);
            self.failures.clear();
        } else if let Some(summary) = Summary::parse(line) {
            self.summary = Some(summary);
            self.listing = None;
        } else if self.announced.is_none()
            && let Some(count) = announcement(line)
        {
            self.announced = Some(count);
        } else {
            return self.is_progress(line);
        }
        true
    }

    fn is_progress(&mut self, line: &str) -> bool {
        let Some((name, rest)) = line.strip_prefix("test ").and_then(|it| it.split_once(" ... "))
        else {
            return false;
        };
        let name = name.strip_suffix(" - should panic").unwrap_or(name);
        let Some(test) = self.selection.position(name).map(|test| &mut self.tests[test]) else {
            return false;
        };
        let ignored = rest == "ignored" || rest.starts_with("ignored, ");
        let has_outcome = ignored || rest == "ok" || rest == "FAILED";
        test.progress = Some(has_outcome);
        test.ignored |= ignored;
        if ignored {
            test.output.set_message(rest.strip_prefix("ignored, ").unwrap_or_default());
        } else if !has_outcome {
            test.print(rest);
        }
        self.summary = None;
        self.listing = None;
        true
    }

    /// Tests run in the order of their names. The line of one that hangs is unfinished, and so not
    /// in the log yet.
    fn suspect(&self) -> Option<usize> {
        self.announced?;
        let mut order: Vec<_> = (0..self.tests.len()).collect();
        order.sort_by_key(|&test| &self.selection.names()[test]);
        let last = order.iter().rposition(|&test| self.tests[test].progress.is_some());
        let next =
            last.map_or(0, |at| at + usize::from(self.tests[order[at]].progress == Some(true)));
        order.get(next).copied()
    }
}

/// The number in `running 3 tests`.
fn announcement(line: &str) -> Option<usize> {
    line.strip_prefix("running ")?.trim_end_matches('s').strip_suffix(" test")?.parse().ok()
}
