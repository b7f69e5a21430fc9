//! How much work is left, and how much of it one batch should take.

use std::time::Duration;

use crate::model::{Batch, Execution, Next, Plan, Settings, Test, TestId, since};

/// While all slots are busy, less work than this is not worth the start of a pod of its own.
const MIN_BATCH_SECONDS: f64 = 5.0;
/// Nor is less than this many times what the framework takes to start, with its imports.
const MIN_BATCH_START_UPS: f64 = 4.0;

/// What each Job takes of a stock control plane's time.
const JOB_SECONDS: f64 = 0.3;

/// The slots that wait for a batch, the next one's included.
#[derive(Clone, Copy, Debug)]
pub enum Slots {
    /// Each gets another batch when it has finished this one.
    Sliding(usize),
    /// No batch comes after these.
    Last(usize),
}

#[derive(Debug, Default)]
pub struct Workload {
    /// The work that waits: seconds of the tests with a timing, and the count of those without.
    timed_seconds: f64,
    untimed: u32,
    /// Seconds and tests, from timings and finished batches, whose ratio stands in for a timing.
    sample: (f64, f64),
    /// The least that a finished batch spent outside its tests.
    start_up_seconds: Option<f64>,
    planned_tests: f64,
    /// The whole plan's work, if it has timings.
    planned_seconds: Option<f64>,
}

impl Workload {
    /// With no test waiting yet.
    pub fn new(plan: &Plan) -> Self {
        let timings = plan.tests.iter().filter_map(|test| test.expected_seconds);
        let sample = timings.fold((0.0, 0.0), |(sum, count), seconds| (sum + seconds, count + 1.0));
        let planned_tests = number(plan.tests.len());
        let planned_seconds = (sample.1 > 0.0).then(|| planned_tests * sample.0 / sample.1);
        Self { sample, planned_tests, planned_seconds, ..Self::default() }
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

    /// Takes note of how long a batch took.
    pub fn learn(&mut self, job: &Execution) {
        let settled = job
            .outcomes
            .iter()
            .all(|outcome| matches!(outcome.next, Next::Done | Next::Retry | Next::Held(_)));
        if let (true, Some(start), Some(end)) = (settled, job.started_at, job.finished_at) {
            // Whole seconds: a batch that shows none took some of one.
            let whole = since(start, end).as_secs_f64().max(0.5);
            // Start-up taken for work would make batches smaller, and so their tests look slower
            // still. Reported durations can be rounded down to nothing, so they have a floor.
            let reported: Option<f64> = job.outcomes.iter().map(|outcome| outcome.seconds).sum();
            let work = reported.map_or(whole, |seconds| seconds.clamp(whole / 10.0, whole));
            let start_up = whole - work;
            self.start_up_seconds =
                Some(self.start_up_seconds.map_or(start_up, |least| least.min(start_up)));
            self.sample.0 += work;
            self.sample.1 += number(job.outcomes.len());
        }
    }

    pub fn mean_seconds(&self) -> Option<f64> {
        (self.sample.1 > 0.0).then(|| self.sample.0 / self.sample.1)
    }

    /// A test's work, in the unit of [`Self::budget`].
    pub fn of(&self, test: &Test) -> f64 {
        test.expected_seconds.or(self.mean_seconds()).unwrap_or(1.0)
    }

    /// How much work the batch that begins with `first` may hold: seconds, or tests while nothing is known of times.
    pub fn budget(&self, plan: &Plan, first: TestId, slots: Slots) -> f64 {
        let settings = &plan.settings;
        let parallelism = f64::from(settings.parallelism.get());
        match (plan.batch(first), slots, self.planned_seconds) {
            (Batch::Auto, ..) => self.automatic(settings, plan.timeout(first), slots),
            // Longest first, the size alone would put all the long tests in one batch.
            (Batch::Fixed(_), Slots::Sliding(_), Some(seconds)) => {
                (seconds / parallelism).max(MIN_BATCH_SECONDS)
            }
            (Batch::Fixed(_), ..) => f64::INFINITY,
        }
    }

    /// In a sliding window, each batch takes half of one slot's share of what is left. Batches start
    /// large, which saves pods, and end small, so that the slots finish together.
    fn automatic(&self, settings: &Settings, timeout: Duration, slots: Slots) -> f64 {
        let (idle, shares, tests) = match slots {
            Slots::Sliding(idle) => {
                (idle, 2.0 * f64::from(settings.parallelism.get()), self.planned_tests)
            }
            Slots::Last(idle) => (idle, number(idle), self.untimed.into()),
        };
        let Some(mean) = self.mean_seconds() else { return (tests / shares).ceil() };
        // Rounding can leave a little more or less than the tests that wait add up to.
        let left = self.timed_seconds.max(0.0) + f64::from(self.untimed) * mean + 0.001;
        let worth_a_pod =
            MIN_BATCH_SECONDS.max(MIN_BATCH_START_UPS * self.start_up_seconds.unwrap_or(0.0));
        // Idle slots start up side by side, so there only the control plane's pace limits the split.
        // Batches of this size all end together though each starts `JOB_SECONDS` after the last.
        let spread = (left / number(idle)).max((2.0 * left * JOB_SECONDS).sqrt());
        // The test timeout bounds a whole batch.
        (left / shares).max(worth_a_pod.min(spread)).min(timeout.as_secs_f64() / 2.0)
    }
}

pub fn number(count: usize) -> f64 {
    u32::try_from(count).unwrap_or(u32::MAX).into()
}
