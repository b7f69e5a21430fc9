//! The tests of one part that wait for a worker, and how many of them go into one assignment.
//!
//! An assignment is a list of tests that a worker runs in one go.

use std::collections::BTreeSet;
use std::time::Duration;

use super::estimator::{Estimator, number};
use crate::model::Test;

/// The seconds that a framework is assumed to need to start, until an assignment has measured that.
const START_UP_GUESS: f64 = 0.5;
const SLOW_START_UP_GUESS: f64 = 5.0;

/// The tests of an assignment should take between these two multiples of the start-up time.
const START_UPS: (f64, f64) = (4.0, 20.0);
/// The same for a framework that starts slowly.
const SLOW_START_UPS: (f64, f64) = (20.0, 100.0);
/// However fast the start-up is, an assignment may hold this many seconds of tests.
const LEAST_ASSIGNMENT_SECONDS: f64 = 1.0;

/// While no duration is known: into how many assignments a worker's share is divided, and the most
/// tests in one of them.
const GUESS: (f64, f64) = (8.0, 20.0);
const SLOW_GUESS: (f64, f64) = (1.5, 100.0);

/// The tests of one part that wait for a worker.
#[derive(Debug, Default)]
pub struct Backlog {
    /// The ranks of the waiting tests: their positions in the starting order.
    pub waiting: BTreeSet<usize>,
    /// Each assignment starts a new process of the framework, so several tests should share one.
    pub batches: bool,
    /// That process repeats a long set-up.
    pub starts_slowly: bool,
    /// The part has no workers, so its tests run in Jobs.
    pub abandoned: bool,
    pub estimator: Estimator,
}

impl Backlog {
    pub fn add(&mut self, rank: usize, test: &Test) {
        self.waiting.insert(rank);
        self.estimator.add(test);
    }

    pub fn remove(&mut self, rank: usize, test: &Test) {
        self.waiting.remove(&rank);
        self.estimator.remove(test);
    }

    fn start_up_guess(&self) -> f64 {
        if self.starts_slowly { SLOW_START_UP_GUESS } else { START_UP_GUESS }
    }

    /// How long an assignment of these tests should take, if that can be estimated.
    pub fn seconds<'a>(&self, tests: impl Iterator<Item = &'a Test>) -> Option<f64> {
        let guess = if self.batches { self.start_up_guess() } else { 0.0 };
        let work: Option<f64> = tests.map(|test| self.estimator.seconds_of(test)).sum();
        Some(work? + self.estimator.start_up_seconds().unwrap_or(guess))
    }

    /// How much work an assignment may hold, as measured by [`Estimator::work`]. Assignments are
    /// long enough for start-up to matter little, and shrink so that the workers finish together.
    /// The other workers have `busy_seconds` of work left between them.
    pub fn budget(&self, workers: u32, busy_seconds: f64, timeout: Duration) -> f64 {
        let workers = f64::from(workers);
        let ((pieces, most_guessed), start_ups) =
            if self.starts_slowly { (SLOW_GUESS, SLOW_START_UPS) } else { (GUESS, START_UPS) };
        let Some(left) = self.estimator.seconds_left() else {
            return (number(self.waiting.len()) / (pieces * workers)).clamp(1.0, most_guessed);
        };
        let start_up = self.estimator.start_up_seconds().unwrap_or(self.start_up_guess());
        let least = (start_ups.0 * start_up).min((left + busy_seconds) / workers + 0.001);
        let most = (start_ups.1 * start_up).max(LEAST_ASSIGNMENT_SECONDS);
        // A worker's pod has a deadline, which leaves about one timeout for the last assignment.
        (left / (2.0 * workers)).clamp(least, most).min(timeout.as_secs_f64() / 2.0)
    }
}
