//! Rust's libtest, in prebuilt binaries.
//!
//! A test can print between `test NAME ... ` and `ok`. So verdicts come from the lists of names at
//! the end of the log, checked against the counts in the summary line. Without those lists, reports
//! are unconfirmed.

use std::time::Duration;

use crate::framework::output::{Output, leading_number, seconds};
use crate::framework::reader::{Parser, Selection};
use crate::framework::timing::Change;
use crate::framework::{
    BuiltIn, Capabilities, Framework, Listed, PathKind, PathSyntax, Reported,
    SEPARATE_ARGUMENT_BYTES, Status, Together, counted, join, refuse_flags,
};
use crate::model::FrameworkConfig;

const PATHS: PathSyntax = PathSyntax::new(
    PathKind::RustNames,
    "--exact --ignored --include-ignored --test --bench --nocapture --show-output",
);

pub const FRAMEWORK: BuiltIn =
    BuiltIn { name: "libtest", open: |config| Box::new(Libtest(config)) };

struct Libtest<'a>(&'a FrameworkConfig);

impl Framework for Libtest<'_> {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            takes_binaries: true,
            paths: Ok(PATHS),
            counts_its_list: true,
            // With one test at a time, a crash or a hang has one suspect.
            env: &[("RUST_TEST_THREADS", "1")],
            batch_bytes: SEPARATE_ARGUMENT_BYTES,
            scope,
            ..Capabilities::DEFAULT
        }
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        // `cargo test` runs every binary, and cannot be told which binary has a given test.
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
        // Without these, a test that the listing has chosen would be ignored.
        let wanted = self.0.list_args.iter().map(String::as_str);
        flags.extend(
            wanted.filter(|it| ["--ignored", "--include-ignored"].contains(it) && !has(it)),
        );
        if !has("--show-output") {
            flags.push("--show-output");
        }
        // A crash or a hang loses captured output. The test is then run again alone, so do not
        // capture a single test's output.
        if selectors.len() == 1 && !has("--nocapture") && !has("--no-capture") {
            flags.push("--nocapture");
        }
        flags.push("--");
        [program, &join(&flags, selectors)].concat()
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        let mut order: Vec<_> = (0..selection.names().len()).collect();
        order.sort_by_key(|&test| &selection.names()[test]);
        Box::new(Log {
            order,
            finished: 0,
            changes: Vec::new(),
            tests: selection.states(),
            selection,
            announced: None,
            latest: None,
            ending: None,
            current: None,
            owner: None,
            updated: None,
            listing: None,
            failures: Vec::new(),
            summary: None,
        })
    }
}

fn scope(together: Together, selector: &str) -> &str {
    let module = selector.rsplit_once("::").filter(|_| together == Together::Class);
    module.map_or("", |(module, _)| module)
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not one state")]
struct Test {
    /// Whether the test's `test NAME ... ` line was seen.
    began: bool,
    /// The outcome at the end of that line, or of a later line that continued it.
    outcome: Option<Status>,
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
    /// The tests in the order in which libtest runs them, which is by name. The first `finished`
    /// tests have finished.
    order: Vec<usize>,
    finished: usize,
    changes: Vec<Change>,
    /// The count in the first `running N tests` line. Later such lines come from processes that
    /// tests started.
    announced: Option<usize>,
    /// The last test that began. Cleared when the closing lists start.
    latest: Option<usize>,
    /// The outcome at the end of the latest test's last line, for output that has no final newline.
    ending: Option<Status>,
    /// The test whose captured output is arriving.
    current: Option<usize>,
    /// The test that owns the last line, and the test that the last line said something new about.
    owner: Option<usize>,
    updated: Option<usize>,
    listing: Option<List>,
    /// The tests in the last list of failures.
    failures: Vec<usize>,
    summary: Option<Summary>,
}

impl Parser for Log {
    fn line(&mut self, line: &str) {
        (self.owner, self.updated) = (None, None);
        if !self.is_own(line) {
            self.print(line);
        }
        self.note_changes();
    }

    fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    fn owner(&self) -> Option<usize> {
        self.owner
    }

    fn updated(&self, of: &mut dyn FnMut(usize)) {
        self.updated.into_iter().for_each(of);
    }

    fn finish(mut self: Box<Self>) -> Vec<Reported> {
        let closed = self.is_closed();
        let Some(summary) = self.summary.take().filter(|_| closed) else {
            return self.cut_short();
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
            // The summary's counts contradict the lists, so no pass can be trusted.
            let tests = self.tests.into_iter().zip(statuses);
            return self.selection.per_selector(tests.map(|(test, status)| {
                if status.or(test.outcome) == Some(Status::Failed) {
                    test.output.unconfirmed(Status::Failed, None)
                } else {
                    Reported::Nothing
                }
            }));
        }
        let duration = summary.duration.filter(|_| self.tests.len() == 1);
        self.selection.per_selector(self.tests.into_iter().zip(statuses).map(|(test, status)| {
            status.map_or(Reported::Nothing, |status| test.output.report(status, duration))
        }))
    }
}

impl Log {
    /// A test's line reaches the log only when the line is complete. So a test is taken to begin
    /// when the previous test ends.
    fn note_changes(&mut self) {
        let seems_over = |&test: &usize| self.ending.or(self.tests[test].outcome).is_some();
        let ended = self.latest.filter(seems_over);
        self.changes.extend(ended.map(Change::Ended));
        let before = self.finished;
        while self.order.get(self.finished).is_some_and(|&it| self.tests[it].outcome.is_some()) {
            self.finished += 1;
        }
        if self.finished > before {
            let next = self.order.get(self.finished).filter(|&&test| Some(test) != ended);
            self.changes.extend(next.copied().map(Change::Began));
        }
    }

    /// Whether the last summary accounts for every test that was announced.
    fn is_closed(&self) -> bool {
        let total = |it: &Summary| it.passed.checked_add(it.failed)?.checked_add(it.ignored);
        self.summary.as_ref().is_some_and(|summary| total(summary) == self.announced)
    }

    fn cut_short(mut self) -> Vec<Reported> {
        for &test in &self.failures {
            self.tests[test].outcome.get_or_insert(Status::Failed);
        }
        let suspect = self.suspect();
        let report = |(position, test): (usize, Test)| match test.outcome {
            Some(status) => test.output.unconfirmed(status, None),
            None if suspect == Some(position) => Reported::Started,
            None => Reported::Nothing,
        };
        self.selection.per_selector(self.tests.into_iter().enumerate().map(report))
    }

    /// Handles a line that a test printed, or the outcome that follows such lines.
    fn print(&mut self, line: &str) {
        // Stderr is out of step with stdout, so a test that runs alone gets every line.
        let alone = (self.tests.len() == 1).then_some(0);
        let running = self.latest.filter(|&test| self.tests[test].outcome.is_none());
        let printer = alone.or(running).or(self.current);
        if let Some(test) = printer {
            self.tests[test].print(line);
        }
        let between_lists = self.is_closed() || (self.listing.is_some() && line.is_empty());
        self.owner = printer.filter(|_| !between_lists);
        self.updated = running;
        self.note_outcome(line);
    }

    fn note_outcome(&mut self, text: &str) {
        let Some(test) = self.latest.filter(|_| !text.is_empty()) else { return };
        let outcomes = [("ok", Status::Passed), ("FAILED", Status::Failed)];
        let ending = outcomes.into_iter().find(|(word, _)| text.ends_with(word));
        self.ending = ending.map(|(_, status)| status);
        if ending.is_some_and(|(word, _)| word == text) {
            self.tests[test].outcome = self.ending;
            (self.owner, self.updated) = (Some(test), Some(test));
        } else if self.ending == Some(Status::Failed) {
            self.updated = Some(test);
        }
    }

    /// Called when libtest has moved on, which confirms that the latest test's last line ended in
    /// its outcome.
    fn leave_latest(&mut self) {
        if let Some((test, ending)) = self.latest.take().zip(self.ending.take()) {
            let outcome = &mut self.tests[test].outcome;
            if outcome.is_none() || ending == Status::Failed {
                *outcome = Some(ending);
            }
        }
    }

    /// Handles `line` if it looks like one of libtest's own lines, and returns whether it did.
    fn is_own(&mut self, line: &str) -> bool {
        let position = |name: Option<&str>| self.selection.position(name?);
        if let Some((list, test)) = self.listing.zip(position(line.strip_prefix("    "))) {
            match list {
                List::Successes => self.tests[test].succeeded = true,
                List::Failures => self.failures.push(test),
            }
            self.updated =
                Some(test).filter(|&test| self.tests[test].outcome != Some(Status::Failed));
        } else if let Some(test) =
            position(line.strip_prefix("---- ").and_then(|it| it.strip_suffix(" stdout ----")))
        {
            (self.current, self.owner) = (Some(test), Some(test));
            self.listing = None;
        } else if line == "successes:" {
            self.leave_latest();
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
            self.changes.extend(self.order.first().copied().map(Change::Began));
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
        let Some(position) = self.selection.position(name) else { return false };
        let ignored = rest == "ignored" || rest.starts_with("ignored, ");
        self.tests[position].ignored |= ignored;
        // libtest runs a test once, so a second line for the test was printed by some test.
        if !std::mem::replace(&mut self.tests[position].began, true) {
            self.leave_latest();
            (self.latest, self.owner, self.updated) =
                (Some(position), Some(position), Some(position));
            self.note_outcome(rest);
            let test = &mut self.tests[position];
            if ignored {
                test.outcome = Some(Status::Skipped);
                test.output.set_message(rest.strip_prefix("ignored, ").unwrap_or_default());
            } else if test.outcome.is_none() {
                test.print(rest);
            }
        } else if self.latest == Some(position) {
            (self.owner, self.updated) = (self.latest, self.latest);
            self.note_outcome(rest);
        }
        self.summary = None;
        self.listing = None;
        true
    }

    /// The test that was running when the log ended. The line of a hanging test is unfinished, and
    /// so is not in the log yet.
    fn suspect(&self) -> Option<usize> {
        self.announced?;
        let order = &self.order;
        let last = order.iter().rposition(|&test| self.tests[test].began);
        let next = last.map_or(0, |at| at + usize::from(self.tests[order[at]].outcome.is_some()));
        order.get(next).copied()
    }
}

/// The number in `running 3 tests`.
fn announcement(line: &str) -> Option<usize> {
    line.strip_prefix("running ")?.trim_end_matches('s').strip_suffix(" test")?.parse().ok()
}
