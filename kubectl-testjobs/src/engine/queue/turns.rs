//! The tests of one part that wait for its workers, and how long turns take.

use std::collections::BTreeSet;
use std::time::Duration;

use super::workload::number;
use crate::model::{Execution, Test, since};

/// What a framework is taken to need to start, until a turn has shown it.
const START_UP_GUESS: f64 = 0.5;

/// A turn that starts a process holds between so many times that start's worth of tests.
const START_UPS: (f64, f64) = (4.0, 20.0);
const LEAST_TURN_SECONDS: f64 = 1.0;

/// The most tests in a turn while nothing is known of their times.
const MOST_GUESSED: f64 = 20.0;

/// How much of the mean each finished test replaces. Slow tests sit near one another, so the
/// latest say most about the next.
const RECENCY: f64 = 0.1;

#[derive(Debug, Default)]
pub struct Backlog {
    /// By rank.
    pub waiting: BTreeSet<usize>,
    /// Whether a turn is a process that can take several tests.
    pub batches: bool,
    /// Its tests get Jobs of their own.
    pub abandoned: bool,
    timed_seconds: f64,
    untimed: u32,
    /// The mean seconds of a test, and how many it rests on.
    mean: Option<(f64, f64)>,
    /// The least that a turn spent outside its tests.
    start_up: Option<f64>,
}

impl Backlog {
    pub fn add(&mut self, rank: usize, test: &Test) {
        self.waiting.insert(rank);
        match test.expected_seconds {
            Some(seconds) => self.timed_seconds += seconds,
            None => self.untimed += 1,
        }
    }

    pub fn remove(&mut self, rank: usize, test: &Test) {
        self.waiting.remove(&rank);
        match test.expected_seconds {
            Some(seconds) => self.timed_seconds -= seconds,
            None => self.untimed -= 1,
        }
    }

    pub fn learn(&mut self, turn: &Execution) {
        let (Some((start, end)), Some(_)) = (turn.started_at.zip(turn.finished_at), turn.exit_code)
        else {
            return;
        };
        let (whole, tests) = (since(start, end).as_secs_f64(), number(turn.outcomes.len()));
        let reported: Option<f64> = turn.outcomes.iter().map(|outcome| outcome.seconds).sum();
        // Reported durations can be rounded down to nothing, so they have a floor.
        let work = reported.map_or(whole, |seconds| seconds.clamp(whole / 10.0, whole));
        self.start_up = Some(self.start_up.map_or(whole - work, |least| least.min(whole - work)));
        let (mean, seen) = self.mean.unwrap_or_default();
        let weight = (tests / (seen + tests)).max((tests * RECENCY).min(0.5));
        self.mean = Some((mean + (work / tests - mean) * weight, seen + tests));
    }

    fn seconds_of(&self, test: &Test) -> Option<f64> {
        test.expected_seconds.or(self.mean.map(|(mean, _)| mean))
    }

    /// How long a turn should take, if anything says.
    pub fn seconds<'a>(&self, tests: impl Iterator<Item = &'a Test>) -> Option<f64> {
        let guess = if self.batches { START_UP_GUESS } else { 0.0 };
        let work: Option<f64> = tests.map(|test| self.seconds_of(test)).sum();
        Some(work? + self.start_up.unwrap_or(guess))
    }

    /// The seconds of work that wait, if anything says.
    pub fn left(&self) -> Option<f64> {
        let untimed = if self.untimed == 0 { 0.0 } else { f64::from(self.untimed) * self.mean?.0 };
        Some(self.timed_seconds.max(0.0) + untimed)
    }

    /// A test's work, in the unit of [`Self::budget`].
    pub fn work(&self, test: &Test) -> f64 {
        self.left().and(self.seconds_of(test)).unwrap_or(1.0)
    }

    /// How much work a turn may hold: seconds, or tests while not all times are known. Turns are
    /// long enough for their start to matter little, and shrink so that the workers end together.
    pub fn budget(&self, workers: u32, timeout: Duration) -> f64 {
        let workers = f64::from(workers);
        let Some(left) = self.left() else {
            return (number(self.waiting.len()) / (8.0 * workers)).clamp(1.0, MOST_GUESSED);
        };
        let start_up = self.start_up.unwrap_or(START_UP_GUESS);
        let least = (START_UPS.0 * start_up).min(left / workers + 0.001);
        let most = (START_UPS.1 * start_up).max(LEAST_TURN_SECONDS);
        // The test timeout bounds a whole turn.
        (left / (2.0 * workers)).clamp(least, most).min(timeout.as_secs_f64() / 2.0)
    }
}
