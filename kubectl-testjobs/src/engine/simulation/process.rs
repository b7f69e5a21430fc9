//! A model of a test process, which knows what each of its tests really did.

use std::time::Duration;

use jiff::Timestamp;

use crate::framework::{LogShare, Reading, Report, Reported, Status, Unrunnable};
use crate::model::TestId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    Pass,
    Skip,
    Fail,
    /// It is reported as failed, and leaves the exit code at 0.
    Careless,
    /// It is reported as passed, and a check at the end makes the exit code 1.
    Leak,
    Crash,
    OutOfMemory,
    Hang,
    ExitEarly,
    /// A habit, which becomes `After` in each process.
    NeedsPrevious,
    /// It is skipped unless the test at this position of its process has passed.
    After(Option<usize>),
}

/// How a framework reports.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dialect {
    /// It says when a test starts.
    pub announces: bool,
    pub confirms_at_the_end: bool,
    /// The exit code of a batch in which nothing went wrong but the reported failures.
    pub only_failures: Option<i32>,
}

/// What a test does when it is told to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    Dies,
    ClaimsPass,
    ReportsFailure,
}

#[derive(Debug)]
pub struct Process {
    pub tests: Vec<TestId>,
    acts: Vec<Act>,
    dialect: Dialect,
    /// What each test did while nothing disturbed it, as far as the process came, and when.
    pub deeds: Vec<(Act, Timestamp)>,
    /// Its exit code, if it ended by itself.
    pub own_exit: Option<i32>,
    pub reaction: Option<Reaction>,
    log: Reading,
}

impl Process {
    pub fn new(tests: Vec<TestId>, acts: Vec<Act>, dialect: Dialect) -> Self {
        let log = Reading {
            reports: vec![Reported::Nothing; tests.len()],
            shares: vec![LogShare::default(); tests.len()],
            ..Reading::default()
        };
        Self { tests, acts, dialect, deeds: Vec::new(), own_exit: None, reaction: None, log }
    }

    pub fn deed(&self, test: TestId) -> Option<Act> {
        let position = self.tests.iter().position(|&other| other == test)?;
        self.deeds.get(position).map(|&(act, _)| act)
    }

    pub fn did(&self, act: Act) -> bool {
        self.deeds.iter().any(|deed| deed.0 == act)
    }

    pub fn log(&self) -> Reading {
        self.log.clone()
    }

    /// Runs the next test, and returns the exit code if the process ends.
    pub fn step(&mut self, now: Timestamp) -> Option<i32> {
        if self.did(Act::Hang) {
            return None;
        }
        let position = self.deeds.len();
        let Some(&act) = self.acts.get(position) else {
            self.confirm();
            let failures = self.dialect.only_failures.filter(|_| self.tests.len() > 1);
            self.own_exit = Some(match (self.did(Act::Leak), self.did(Act::Fail)) {
                (true, _) => 1,
                (_, true) => failures.unwrap_or(1),
                _ => 0,
            });
            return self.own_exit;
        };
        let act = match act {
            Act::After(Some(other)) if matches!(self.deeds[other].0, Act::Pass | Act::Leak) => {
                Act::Pass
            }
            Act::After(Some(_)) => Act::Skip,
            act => act,
        };
        self.deeds.push((act, now));
        let said = match act {
            Act::Pass | Act::Leak => self.ended(Status::Passed),
            Act::Fail | Act::Careless => self.ended(Status::Failed),
            Act::Skip => self.ended(Status::Skipped),
            Act::After(_) => Reported::Unrunnable(Unrunnable::MissingPrerequisite, String::new()),
            _ if self.dialect.announces => Reported::Started,
            _ => Reported::Nothing,
        };
        self.write(position, said, now);
        self.own_exit = match act {
            Act::Crash => Some(139),
            Act::OutOfMemory => Some(137),
            Act::ExitEarly => Some(0),
            _ => None,
        };
        self.own_exit
    }

    /// Ends it by a signal, and returns the exit code.
    pub fn stop(&mut self, reaction: Reaction, now: Timestamp) -> i32 {
        self.reaction = Some(reaction);
        let (status, code) = match reaction {
            Reaction::Dies => return 143,
            Reaction::ClaimsPass => (Status::Passed, 0),
            Reaction::ReportsFailure => (Status::Failed, 1),
        };
        for position in self.deeds.len() - usize::from(self.did(Act::Hang))..self.tests.len() {
            self.write(position, self.ended(status), now);
        }
        self.confirm();
        code
    }

    fn ended(&self, status: Status) -> Reported {
        let report = Report {
            status,
            duration: Some(Duration::ZERO),
            message: None,
            output: None,
            cases: Vec::new(),
            cases_say_all: false,
        };
        if self.dialect.confirms_at_the_end {
            Reported::Unconfirmed(report)
        } else {
            Reported::Ended(report)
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
        self.log.shares[position].last_line_at = Some(now);
        self.log.last_line_at = Some(now);
    }
}
