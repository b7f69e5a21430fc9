//! Estimates how long the waiting tests will take, from timings and from the tests that have run.

use crate::model::{Execution, Test, Why, since};

/// The weight of each finished test in the moving mean. Slow tests tend to be near one another, so
/// the latest tests predict the next best.
const RECENCY: f64 = 0.1;

/// Container times are whole seconds, so a Job that seems to take no time is counted as this long.
const LEAST_JOB_SECONDS: f64 = 0.5;

/// Running totals for a set of waiting tests. A timing is a test's expected duration, from
/// `--timings` or the history.
#[derive(Debug, Default)]
pub struct Estimator {
    /// The total seconds of the waiting tests that have a timing.
    timed_seconds: f64,
    /// How many waiting tests have no timing.
    untimed: u32,
    /// The mean seconds of a test, and how many tests that mean is based on.
    mean: Option<(f64, f64)>,
    /// The start-up time in seconds: the least time that any process has spent outside its tests.
    start_up: Option<f64>,
}

impl Estimator {
    /// An estimator with no waiting test, whose mean is that of these tests' timings.
    pub fn with_timings(tests: &[Test]) -> Self {
        let timings = tests.iter().filter_map(|test| test.expected_seconds);
        let (sum, count) =
            timings.fold((0.0, 0.0), |(sum, count), seconds| (sum + seconds, count + 1.0));
        Self { mean: (count > 0.0).then(|| (sum / count, count)), ..Self::default() }
    }

    pub fn add(&mut self, test: &Test) {
        match test.expected_seconds {
            Some(seconds) => self.timed_seconds += seconds,
            None => self.untimed += 1,
        }
    }

    pub fn remove(&mut self, test: &Test) {
        match test.expected_seconds {
            Some(seconds) => self.timed_seconds -= seconds,
            None => self.untimed -= 1,
        }
    }

    /// Updates the mean and the start-up time from a batch or an assignment, if it ran all its
    /// tests.
    pub fn learn(&mut self, execution: &Execution) {
        let is_whole =
            execution.outcomes.iter().all(|it| it.next.why().is_none_or(|why| why == Why::Retry));
        let (true, Some(start), Some(end)) =
            (is_whole, execution.started_at, execution.finished_at)
        else {
            return;
        };
        let least = if execution.is_assignment() { 0.0 } else { LEAST_JOB_SECONDS };
        let (whole, tests) =
            (since(start, end).as_secs_f64().max(least), number(execution.outcomes.len()));
        // Reported durations are preferred. Counting start-up as test time would make batches
        // smaller, and so make their tests look slower still. A framework may round durations down
        // to zero, so their sum has a floor.
        let reported: Option<f64> = execution.outcomes.iter().map(|outcome| outcome.seconds).sum();
        let work = reported.map_or(whole, |seconds| seconds.clamp(whole / 10.0, whole));
        self.start_up = Some(self.start_up.map_or(whole - work, |least| least.min(whole - work)));
        let (mean, seen) = self.mean.unwrap_or_default();
        let weight = (tests / (seen + tests)).max((tests * RECENCY).min(0.5));
        self.mean = Some((mean + (work / tests - mean) * weight, seen + tests));
    }

    pub fn mean_seconds(&self) -> Option<f64> {
        self.mean.map(|(mean, _)| mean)
    }

    pub fn start_up_seconds(&self) -> Option<f64> {
        self.start_up
    }

    pub fn untimed_tests(&self) -> u32 {
        self.untimed
    }

    /// The test's timing or, without one, the mean.
    pub fn seconds_of(&self, test: &Test) -> Option<f64> {
        test.expected_seconds.or(self.mean_seconds())
    }

    /// How long all waiting tests should take, one after another.
    pub fn seconds_left(&self) -> Option<f64> {
        let untimed =
            if self.untimed == 0 { 0.0 } else { f64::from(self.untimed) * self.mean_seconds()? };
        // Rounding can leave the sum a little below zero.
        Some(self.timed_seconds.max(0.0) + untimed)
    }

    /// How much of a batch's budget a test uses: its seconds, or 1 while some waiting test's
    /// duration cannot be estimated.
    pub fn work(&self, test: &Test) -> f64 {
        self.seconds_left().and(self.seconds_of(test)).unwrap_or(1.0)
    }
}

/// Converts a count to a float.
pub fn number(count: usize) -> f64 {
    u32::try_from(count).unwrap_or(u32::MAX).into()
}
