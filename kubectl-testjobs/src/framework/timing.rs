//! Tracks when the tests of one process begin and end, by the timestamps of the log's lines.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::since;

/// A change in the state of a test. Each number is a test's position in the selection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    /// The test began, or continued after a pause.
    Began(usize),
    Paused(usize),
    Ended(usize),
    /// A running test may be waiting for other tests to make room. The wait does not count as the
    /// test's time.
    Queued(usize),
    /// A waiting test is working again. Neither `Queued` nor `Dequeued` counts as progress.
    Dequeued(usize),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Idle,
    Running,
    Ended,
}

#[derive(Clone, Default)]
struct Stopwatch {
    phase: Phase,
    counting_since: Option<Timestamp>,
    total: Option<Duration>,
}

impl Stopwatch {
    fn stop(&mut self, at: Option<Timestamp>) {
        if let Some((start, end)) = self.counting_since.take().zip(at) {
            self.total = Some(self.total.unwrap_or_default() + since(start, end));
        }
    }
}

pub(super) struct Timing {
    tests: Vec<Stopwatch>,
    /// When a test last began, paused, continued or ended.
    pub last_progress_at: Option<Timestamp>,
}

impl Timing {
    pub fn new(tests: usize) -> Self {
        Self { tests: vec![Stopwatch::default(); tests], last_progress_at: None }
    }

    /// A change that only repeats a test's current phase does not count as progress.
    pub fn apply(&mut self, change: Change, at: Option<Timestamp>) {
        let (test, phase, counts) = match change {
            Change::Began(test) => (test, Phase::Running, true),
            Change::Paused(test) => (test, Phase::Idle, false),
            Change::Ended(test) => (test, Phase::Ended, false),
            Change::Queued(test) => (test, self.tests[test].phase, false),
            Change::Dequeued(test) => (test, self.tests[test].phase, true),
        };
        let stopwatch = &mut self.tests[test];
        if std::mem::replace(&mut stopwatch.phase, phase) != phase {
            self.last_progress_at = at;
        }
        stopwatch.stop(at);
        stopwatch.counting_since = at.filter(|_| counts && phase == Phase::Running);
    }

    /// How long a test ran, without its pauses. `None` unless the test both began and ended.
    pub fn ran_for(&self, test: usize) -> Option<Duration> {
        let stopwatch = &self.tests[test];
        stopwatch.total.filter(|_| stopwatch.phase == Phase::Ended)
    }
}
