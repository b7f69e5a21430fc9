//! `GoogleTest`, in prebuilt binaries.
//!
//! A test's own result line is not final, because the tear-down of the test's suite may still fail.
//! So every report is unconfirmed until the summary has been read.

use std::collections::HashSet;
use std::time::Duration;

use quick_xml::events::Event;

use crate::framework::junit::attribute;
use crate::framework::output::{Output, leading_number};
use crate::framework::reader::{Parser, Selection};
use crate::framework::timing::Change;
use crate::framework::{
    BuiltIn, Capabilities, Framework, Listed, Reported, Status, Together, counted, join,
    refuse_flags,
};
use crate::model::FrameworkConfig;

const RUN: &str = "[ RUN      ] ";
const OK: &str = "[       OK ] ";
const FAILED: &str = "[  FAILED  ] ";
const SKIPPED: &str = "[  SKIPPED ] ";
const PASSED: &str = "[  PASSED  ] ";
const SECTION: &str = "[----------] ";
const BANNER: &str = "[==========] ";
const TAGS: [&str; 7] = [RUN, OK, FAILED, SKIPPED, PASSED, SECTION, BANNER];

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "gtest", open: |config| Box::new(Gtest(config)) };

struct Gtest<'a>(&'a FrameworkConfig);

impl Framework for Gtest<'_> {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            takes_binaries: true,
            // These are variables and not flags, because a release that does not know a flag runs
            // no test.
            env: &[
                ("GTEST_BRIEF", "0"),
                ("GTEST_COLOR", "no"),
                ("GTEST_PRINT_TIME", "1"),
                ("GTEST_REPEAT", "1"),
            ],
            family: suite_of,
            scope,
            ..Capabilities::DEFAULT
        }
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        if program.first().is_none_or(|word| word.starts_with('-')) {
            return Err("gtest needs --binary for each test program in the image".into());
        }
        refuse_flags(program, &["--gtest_filter", "--gtest_list_tests", "--gtest_repeat"])?;
        refuse_flags(program, &["--gtest_brief"])
    }

    fn list(&self, program: &[String], list_args: &[String]) -> Vec<String> {
        // Ask for XML, because the plain list looks like any other output and has no closing line.
        [program, &join(list_args, &["--gtest_list_tests", "--gtest_output=xml:/dev/stdout"])]
            .concat()
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        let mut listed = Vec::new();
        let (mut suite, mut count) = (String::new(), 0_usize);
        // Parse line by line: each tag is on its own line, and lines of stderr may come between the
        // tags.
        for line in log.lines().map(str::trim) {
            if line == "</testsuites>" {
                return counted(listed, Some(count));
            }
            let Ok(Event::Start(tag) | Event::Empty(tag)) =
                quick_xml::Reader::from_str(line).read_event()
            else {
                continue;
            };
            let name = attribute(&tag, "name");
            match tag.name().as_ref() {
                b"testsuite" => {
                    count = count.saturating_add(attribute(&tag, "tests").parse().unwrap_or(0));
                    suite = name;
                }
                b"testcase" => listed.push(Listed::new(format!("{suite}.{name}"))),
                _ => {}
            }
        }
        counted(listed, None)
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        // A filter cannot escape special characters, so `?` matches them as it matches any
        // character.
        let names: Vec<_> = selectors.iter().map(|it| it.replace([':', '-', '*'], "?")).collect();
        let mut command = join(program, &[format!("--gtest_filter={}", names.join(":"))]);
        let wants_disabled = |word: &&String| word.starts_with("--gtest_also_run_disabled_tests");
        command.extend(self.0.list_args.iter().filter(wants_disabled).cloned());
        command
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        Box::new(Log { tests: selection.states(), selection, state: State::default() })
    }
}

fn scope(together: Together, selector: &str) -> &str {
    if together == Together::Class { suite_of(selector) } else { "" }
}

#[derive(Default)]
struct Test {
    ended: Option<(Status, Option<Duration>)>,
    /// The test's status in the summary. The summary does not name tests that passed.
    summarized: Option<Status>,
    output: Printed,
    /// What the test's suite printed outside any test.
    suite_output: Printed,
    /// The test was skipped without a reason after a failure, which is how `fail_fast` leaves tests
    /// out.
    not_reached: bool,
    /// A line has reported a failure of the test, of its suite or of the global environment.
    blamed: bool,
}

#[derive(Clone, Default)]
struct Printed {
    output: Output,
    /// Whether the last line was a heading such as `cart.cc:11: Failure`.
    reason_follows: bool,
    has_failure: bool,
    has_skip: bool,
}

impl Printed {
    fn push(&mut self, line: &str) {
        self.output.push(line);
        if self.reason_follows && line == "Failed" {
            return;
        }
        if self.reason_follows && !self.output.has_message() {
            self.output.set_message(line);
        }
        let is_place =
            |it: &str| it == "unknown file" || it.ends_with(|c: char| c.is_ascii_digit());
        self.has_failure |= line.strip_suffix(": Failure").is_some_and(is_place);
        self.has_skip |= line.strip_suffix(": Skipped").is_some_and(is_place);
        self.reason_follows = line.ends_with(": Failure") || line.ends_with(": Skipped");
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    SetUp,
    #[default]
    Tests,
    TearDown,
    Summary,
}

#[derive(Default)]
struct State {
    phase: Phase,
    running: Option<usize>,
    /// The test that owns the last line, and the tests that the last line blamed for the first
    /// time.
    owner: Option<usize>,
    blamed: Vec<usize>,
    changes: Vec<Change>,
    /// What was printed outside any test since the last section line.
    outside: Printed,
    /// The suite that the last section line began.
    suite: Option<String>,
    /// What the global environment printed, if it failed.
    environment: Option<Printed>,
    /// What the global environment printed, if its set-up has skipped all tests.
    skip: Option<Output>,
    failed_suites: HashSet<String>,
    failed_suite_count: usize,
    passed: Option<usize>,
    disabled: usize,
    any_failed: bool,
}

struct Log {
    selection: Selection,
    tests: Vec<Test>,
    state: State,
}

impl Parser for Log {
    fn line(&mut self, line: &str) {
        self.state.owner = self.state.running;
        self.state.blamed.clear();
        // Output without a final newline shares its line with the next tag.
        let tagged = line.match_indices('[').find_map(|(at, _)| {
            let tag = TAGS.into_iter().find(|tag| line[at..].starts_with(tag))?;
            Some((&line[..at], tag, &line[at + tag.len()..]))
        });
        let Some((before, tag, rest)) = tagged else { return self.print(line) };
        if !before.is_empty() {
            self.print(before);
        }
        match tag {
            RUN => self.start(rest),
            SECTION | BANNER => self.section(tag, rest),
            PASSED if self.state.phase == Phase::Summary => {
                self.state.passed = leading_number(rest);
            }
            OK => self.end(Status::Passed, rest),
            FAILED => self.end(Status::Failed, rest),
            SKIPPED => self.end(Status::Skipped, rest),
            _ => {}
        }
    }

    fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.state.changes)
    }

    fn owner(&self) -> Option<usize> {
        self.state.owner
    }

    fn updated(&self, of: &mut dyn FnMut(usize)) {
        self.state.blamed.iter().copied().chain(self.state.owner).for_each(of);
    }

    fn finish(mut self: Box<Self>) -> Vec<Reported> {
        self.close_section();
        let Self { selection, tests, state } = *self;
        let status = |test: &Test| test.summarized.or(test.ended.map(|_| Status::Passed));
        let passes = tests.iter().filter(|test| status(test) == Some(Status::Passed)).count();
        let is_left_out = |test: &Test| {
            matches!((test.ended, test.summarized), (Some((Status::Failed, _)), None))
        };
        let is_whole = state.passed.is_some_and(|passed| passed >= passes)
            && !tests.iter().any(is_left_out)
            && state.failed_suites.len() >= state.failed_suite_count;
        if state.phase != Phase::Summary || !is_whole {
            let tests = selection.names().iter().zip(tests).enumerate();
            return selection.per_selector(tests.map(|(position, (name, test))| {
                state.unconfirmed(name, test, state.running == Some(position))
            }));
        }
        let not_run =
            || selection.names().iter().zip(&tests).filter(|(_, it)| status(it).is_none());
        let disabled_exist =
            not_run().filter(|(name, _)| is_disabled(name)).count() <= state.disabled;
        selection.per_selector(selection.names().iter().zip(tests).map(|(name, test)| {
            let duration = test.ended.and_then(|(_, duration)| duration);
            match (status(&test), &state.environment) {
                (Some(Status::Failed), _) => test.output.output.report(Status::Failed, duration),
                (None, _) if is_disabled(name) && disabled_exist => {
                    let mut output = Output::default();
                    output.set_message("disabled");
                    output.report(Status::Skipped, None)
                }
                (_, Some(environment)) => {
                    environment.output.clone().report(Status::Failed, duration)
                }
                (None, _) => state
                    .skip
                    .clone()
                    .map_or(Reported::Nothing, |it| it.report(Status::Skipped, None)),
                (Some(_), _) if state.suite_failed(name, &test) => {
                    test.suite_output.output.report(Status::Failed, duration)
                }
                (Some(Status::Skipped), _) if test.not_reached => Reported::Nothing,
                (Some(status), _) => test.output.output.report(status, duration),
            }
        }))
    }
}

impl State {
    fn suite_failed(&self, name: &str, test: &Test) -> bool {
        test.suite_output.has_failure || self.failed_suites.contains(suite_of(name))
    }

    /// A test's result from the lines so far, for a log without a complete summary.
    fn unconfirmed(&self, name: &str, test: Test, running: bool) -> Reported {
        let (status, duration) = test.ended.unzip();
        let failed =
            |printed: Printed| printed.output.unconfirmed(Status::Failed, duration.flatten());
        if [status, test.summarized].contains(&Some(Status::Failed))
            || (running && test.output.has_failure)
        {
            return failed(test.output);
        }
        match (status, &self.environment) {
            (None, _) if is_disabled(name) && !running => Reported::Nothing,
            (_, Some(environment)) => failed(environment.clone()),
            _ if self.suite_failed(name, &test) => failed(test.suite_output),
            _ if test.not_reached => Reported::Nothing,
            (Some(status), _) => test.output.output.unconfirmed(status, duration.flatten()),
            _ if running => Reported::Started,
            _ => Reported::Nothing,
        }
    }
}

impl Log {
    /// The positions of one suite's tests, or of all tests if `suite` is `None`.
    fn members(&self, suite: Option<&str>) -> Vec<usize> {
        let belongs = |name: &str| suite.is_none_or(|suite| suite_of(name) == suite);
        (0..self.tests.len()).filter(|&test| belongs(&self.selection.names()[test])).collect()
    }

    /// The tests to blame for a failure that happens now, outside any test.
    fn suspects(&self) -> Vec<usize> {
        match (self.state.phase, &self.state.suite) {
            (Phase::SetUp | Phase::TearDown, _) => self.members(None),
            (Phase::Tests, Some(suite)) => self.members(Some(suite)),
            _ => Vec::new(),
        }
    }

    fn blame(&mut self, tests: impl IntoIterator<Item = usize>) {
        let is_new = |&test: &usize| !std::mem::replace(&mut self.tests[test].blamed, true);
        self.state.blamed.extend(tests.into_iter().filter(is_new));
    }

    fn print(&mut self, line: &str) {
        if let Some(test) = self.state.running {
            self.tests[test].output.push(line);
        } else {
            let had_failure = self.state.outside.has_failure;
            self.state.outside.push(line);
            if self.state.outside.has_failure && !had_failure {
                self.blame(self.suspects());
            }
        }
        if let Some(count) = line.strip_prefix("  YOU HAVE ").and_then(leading_number) {
            self.state.disabled = count;
        } else if line.trim_end_matches('S').ends_with(" FAILED TEST SUITE") {
            self.state.failed_suite_count = leading_number(line.trim_start()).unwrap_or_default();
        }
    }

    fn start(&mut self, name: &str) {
        let Some(test) = self.selection.position(name) else { return };
        // A set-up that lets a test start has not skipped all tests.
        self.state.skip = None;
        self.state.phase = Phase::Tests;
        self.state.running = Some(test);
        self.state.changes.push(Change::Began(test));
        self.state.owner = Some(test);
        self.state.suite = Some(suite_of(name).to_owned());
        self.tests[test].ended = None;
    }

    fn close_section(&mut self) {
        let outside = std::mem::take(&mut self.state.outside);
        if !outside.has_failure {
            if outside.has_skip && self.state.phase == Phase::SetUp {
                self.state.skip = Some(outside.output);
            }
            return;
        }
        self.state.any_failed = true;
        if matches!(self.state.phase, Phase::SetUp | Phase::TearDown) {
            self.state.environment.get_or_insert(outside);
        } else {
            for test in self.suspects() {
                self.tests[test].suite_output = outside.clone();
            }
        }
    }

    fn section(&mut self, tag: &str, title: &str) {
        self.close_section();
        let opens_suite = tag == SECTION && !title.ends_with(" ms total)");
        let suite = title.split_once(" from ").and_then(|(_, it)| it.split(", where ").next());
        self.state.suite = suite.filter(|_| opens_suite).map(str::to_owned);
        self.state.phase = match title {
            "Global test environment set-up." => Phase::SetUp,
            "Global test environment tear-down" => Phase::TearDown,
            _ if tag == BANNER && self.state.phase == Phase::TearDown => Phase::Summary,
            // With no tests to run, the environment is not set up or torn down.
            _ if tag == BANNER && title.starts_with("0 tests ") => Phase::Summary,
            _ => Phase::Tests,
        };
        if self.state.phase == Phase::Summary {
            // Discard any earlier summary, which came from a process that a test started.
            self.state.passed = None;
            self.state.failed_suites.clear();
            self.state.failed_suite_count = 0;
            self.tests.iter_mut().for_each(|test| test.summarized = None);
        }
    }

    /// Handles a result line. `rest` is `Suite.Name`, then perhaps `, where GetParam() = 3`, and
    /// outside the summary ` (5 ms)`.
    fn end(&mut self, status: Status, rest: &str) {
        let timed = rest.strip_suffix(" ms)").and_then(|it| it.rsplit_once(" ("));
        let name = |text: &'_ str| self.selection.position(text.split(", where ").next()?);
        if self.state.phase == Phase::Summary && self.state.running.is_none() {
            if let Some(suite) = rest.strip_suffix(": SetUpTestSuite or TearDownTestSuite") {
                let members = self.members(Some(suite));
                if !members.is_empty() {
                    self.state.failed_suites.insert(suite.to_owned());
                }
                self.blame(members);
            } else if let Some(test) = name(rest) {
                self.tests[test].summarized = Some(status);
                self.blame((status == Status::Failed).then_some(test));
            }
        } else if let Some(test) = name(timed.map_or(rest, |(text, _)| text))
            // A result line for any other test was printed by the running test.
            && self.state.running.is_none_or(|running| running == test)
        {
            self.state.owner = Some(test);
            self.blame((status == Status::Failed).then_some(test));
            let duration = timed.and_then(|(_, ms)| ms.parse().ok()).map(Duration::from_millis);
            self.tests[test].ended = Some((status, duration));
            self.state.changes.push(Change::Ended(test));
            self.state.any_failed |= status == Status::Failed || self.state.outside.has_failure;
            // The suite's set-up has skipped the test, and has the reason.
            if status == Status::Skipped
                && self.state.outside.has_skip
                && !self.state.outside.has_failure
            {
                self.tests[test].output = self.state.outside.clone();
            }
            self.tests[test].not_reached = status == Status::Skipped
                && self.state.any_failed
                && !self.tests[test].output.output.has_message();
            let was_running = self.state.running.take_if(|running| *running == test).is_some();
            // The test printed a line that looked like its own result, and failed afterwards.
            if !was_running && self.state.outside.has_failure {
                self.tests[test].output = std::mem::take(&mut self.state.outside);
            }
        }
    }
}

fn suite_of(name: &str) -> &str {
    name.split_once('.').map_or(name, |(suite, _)| suite)
}

fn is_disabled(name: &str) -> bool {
    name.split(['.', '/']).any(|part| part.starts_with("DISABLED_"))
}
