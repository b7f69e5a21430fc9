//! A model of a test process, which knows what each of its tests really did.

use std::time::Duration;

use jiff::Timestamp;

use crate::framework::{LogShare, Reading, Report, Reported, Status, Unrunnable};
use crate::model::{Case, TestId, Verdict, since};

/// The duration of a slow test. Two slow tests in a row take longer than one test's timeout.
const SLOW: Duration = Duration::from_secs(12);

/// What a test does when it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    Pass,
    /// The test passes, and takes most of its timeout.
    Slow,
    Skip,
    /// The test fails outside its cases, if it has any.
    Fail,
    /// The case with this name fails. The case `extra` exists only when it fails.
    FailCase(&'static str),
    /// The test is reported as failed, and leaves the exit code at 0.
    FailWithExit0,
    /// The test fails, and passes on the framework's own retry.
    Recover,
    /// The test is reported as passed, and a check at the end makes the exit code 1.
    Leak,
    /// The test is reported as passed, and its process never ends.
    HangAtExit,
    /// The process crashes during the test.
    Crash,
    OutOfMemory,
    Hang,
    /// The process exits with 0 during the test, and reports no result.
    ExitEarly,
    /// The test depends on the previous test of its unit. In each process this becomes `After`.
    NeedsPrevious,
    /// The test is skipped unless the test at this position in its process has passed. With `None`,
    /// the prerequisite is missing from the process.
    After(Option<usize>),
}

/// How a framework runs tests and reports on them.
#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not one state")]
pub struct Dialect {
    /// The framework says when a test starts.
    pub announces: bool,
    /// Each test starts before the previous test has ended.
    pub parallel: bool,
    pub has_cases: bool,
    /// Results are unconfirmed until the process reaches its end.
    pub confirms_at_the_end: bool,
    /// The exit code of a batch in which nothing went wrong except the reported failures.
    pub only_failures: Option<i32>,
}

/// What a test does when it is told to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    Dies,
    ClaimsPass,
    ReportsFailure,
}

/// One process that runs some tests.
#[derive(Debug)]
pub struct Process {
    pub tests: Vec<TestId>,
    /// What each test is going to do.
    acts: Vec<Act>,
    dialect: Dialect,
    /// What each test has done so far, and when. What a test does after it is told to stop is left
    /// out.
    pub performed: Vec<(Act, Timestamp)>,
    /// The exit code and its time, if the process ended by itself.
    pub own_exit: Option<(i32, Timestamp)>,
    /// The last time at which the process was running or hanging.
    pub alive_at: Timestamp,
    pub reaction: Option<Reaction>,
    slow_since: Option<Timestamp>,
    log: Reading,
    lines: u64,
}

impl Act {
    pub fn is_reported_failure(self) -> bool {
        matches!(self, Self::Fail | Self::FailCase(_) | Self::FailWithExit0)
    }

    pub fn is_reported_pass(self) -> bool {
        matches!(self, Self::Pass | Self::Slow | Self::Recover | Self::Leak | Self::HangAtExit)
    }
}

impl Process {
    pub fn new(tests: Vec<TestId>, acts: Vec<Act>, dialect: Dialect) -> Self {
        let log = Reading {
            reports: vec![Reported::Nothing; tests.len()],
            shares: vec![LogShare::default(); tests.len()],
            ..Reading::default()
        };
        Self {
            tests,
            acts,
            dialect,
            performed: Vec::new(),
            own_exit: None,
            alive_at: Timestamp::UNIX_EPOCH,
            reaction: None,
            slow_since: None,
            log,
            lines: 0,
        }
    }

    /// What this test did, if the process got that far.
    pub fn act_of(&self, test: TestId) -> Option<Act> {
        let position = self.tests.iter().position(|&other| other == test)?;
        self.performed.get(position).map(|&(act, _)| act)
    }

    pub fn did(&self, act: Act) -> bool {
        self.performed.iter().any(|it| it.0 == act)
    }

    pub fn exit_code(&self) -> Option<i32> {
        self.own_exit.map(|(code, _)| code)
    }

    pub fn log(&self) -> Reading {
        self.log.clone()
    }

    /// Runs the next test, and returns the exit code if the process ends.
    pub fn step(&mut self, now: Timestamp) -> Option<i32> {
        self.alive_at = now;
        let position = self.performed.len();
        if self.did(Act::Hang) && (!self.dialect.parallel || position == self.acts.len()) {
            return None;
        }
        let Some(&act) = self.acts.get(position) else { return self.end(now) };
        let act = match act {
            Act::After(Some(other)) if self.performed[other].0.is_reported_pass() => Act::Pass,
            Act::After(Some(_)) => Act::Skip,
            Act::Slow if self.slow_since.is_none() => {
                self.slow_since = Some(now);
                self.announce(position, now);
                return None;
            }
            Act::Slow if self.slow_since.take_if(|start| since(*start, now) >= SLOW).is_none() => {
                return None;
            }
            act => act,
        };
        self.performed.push((act, now));
        let code = match act {
            Act::Crash => Some(139),
            Act::OutOfMemory => Some(137),
            Act::ExitEarly => Some(0),
            _ => None,
        };
        match act {
            Act::After(_) => self.write(
                position,
                Reported::Unrunnable(Unrunnable::MissingPrerequisite, String::new()),
                now,
            ),
            Act::Hang | Act::Crash | Act::OutOfMemory | Act::ExitEarly => {
                self.announce(position, now)
            }
            _ => self.write(position, self.report(act), now),
        }
        if self.dialect.parallel && code.is_some() && position + 1 < self.tests.len() {
            self.announce(position + 1, now);
        }
        self.own_exit = code.map(|code| (code, now));
        code
    }

    fn end(&mut self, now: Timestamp) -> Option<i32> {
        self.confirm();
        if self.did(Act::HangAtExit) {
            return None;
        }
        let has_failed =
            self.performed.iter().any(|it| matches!(it.0, Act::Fail | Act::FailCase(_)));
        let code = match self.dialect.only_failures {
            _ if self.did(Act::Leak) => 1,
            Some(code) if has_failed && self.tests.len() > 1 => code,
            _ => has_failed.into(),
        };
        self.own_exit = Some((code, now));
        Some(code)
    }

    /// Ends the process by a signal, and returns the exit code.
    pub fn stop(&mut self, reaction: Reaction, now: Timestamp) -> i32 {
        self.reaction = Some(reaction);
        let (act, code) = match reaction {
            Reaction::Dies => return 143,
            Reaction::ClaimsPass => (Act::Pass, 0),
            Reaction::ReportsFailure => (Act::Fail, 1),
        };
        for position in 0..self.tests.len() {
            if self.performed.get(position).is_none_or(|it| it.0 == Act::Hang) {
                self.write(position, self.report(act), now);
            }
        }
        self.confirm();
        code
    }

    fn report(&self, act: Act) -> Reported {
        let status = match act {
            Act::Skip => Status::Skipped,
            Act::Recover => Status::Flaky,
            _ if act.is_reported_failure() => Status::Failed,
            _ => Status::Passed,
        };
        let verdict = |name| match act {
            Act::FailCase(failed) if failed == name => Verdict::Failed,
            Act::Skip => Verdict::Skipped,
            Act::Recover if name == "first" => Verdict::Flaky,
            _ => Verdict::Passed,
        };
        let case = |name: &'static str| Case::new(name, verdict(name));
        let names = ["first", "second"]
            .into_iter()
            .chain((act == Act::FailCase("extra")).then_some("extra"));
        let report = Report {
            duration: Some(if act == Act::Slow { SLOW } else { Duration::ZERO }),
            cases: names.filter(|_| self.dialect.has_cases).map(case).collect(),
            cases_say_all: self.dialect.has_cases && !matches!(act, Act::Fail | Act::FailWithExit0),
            ..Report::new(status)
        };
        if self.dialect.confirms_at_the_end {
            Reported::Unconfirmed(report)
        } else {
            Reported::Ended(report)
        }
    }

    fn announce(&mut self, position: usize, now: Timestamp) {
        if self.dialect.announces {
            self.write(position, Reported::Started, now);
        }
    }

    fn confirm(&mut self) {
        for said in &mut self.log.reports {
            if let Reported::Unconfirmed(report) = said {
                *said = Reported::Ended(report.clone());
            }
        }
    }

    fn write(&mut self, position: usize, said: Reported, now: Timestamp) {
        self.log.reports[position] = said;
        self.lines += 1;
        self.log.shares[position].ranges.push([self.lines - 1, self.lines]);
        self.log.shares[position].last_line_at = Some(now);
        self.log.last_line_at = Some(now);
    }
}
