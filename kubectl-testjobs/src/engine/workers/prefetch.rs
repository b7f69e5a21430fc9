//! The assignments that a worker was sent and has not begun.
//!
//! A worker has a little work queued, so that it never waits for a round trip to the driver. When
//! an assignment runs long, the worker drops its queue, and other workers steal those tests.

use std::collections::VecDeque;

use crate::model::TestId;
use crate::worker::Assignment;

/// Every assignment counts as at least this long, which bounds the length of the queue.
const LEAST_SECONDS: f64 = 0.001;

/// The driver's copy of one worker's queue.
#[derive(Debug, Default)]
pub struct PrefetchQueue {
    /// Each assignment has its expected seconds, if those are known.
    queued: VecDeque<(Assignment, Option<f64>)>,
    total_seconds: f64,
    /// How many assignments were ever sent.
    sent: u32,
    /// How often the worker has dropped its queue.
    drops: u32,
}

impl PrefetchQueue {
    pub fn is_empty(&self) -> bool {
        self.queued.is_empty()
    }

    pub fn was_ever_used(&self) -> bool {
        self.sent > 0
    }

    /// The number that commands carry, which rises each time the queue is dropped. A worker that
    /// has dropped its queue ignores any command of that generation which was still in flight.
    pub fn generation(&self) -> u32 {
        self.drops + 1
    }

    /// How long the queued assignments should take, if that is known. Nothing is queued behind an
    /// assignment of unknown length, so only the last assignment needs checking.
    pub fn seconds(&self) -> Option<f64> {
        self.queued
            .back()
            .is_none_or(|(_, seconds)| seconds.is_some())
            .then_some(self.total_seconds)
    }

    /// Queues some tests and returns their assignment. `attempts` is the total of their earlier
    /// attempts.
    pub fn push(
        &mut self,
        tests: Vec<TestId>,
        attempts: usize,
        seconds: Option<f64>,
    ) -> Assignment {
        self.sent += 1;
        let assignment = Assignment { number: self.sent, tests, attempts };
        let seconds = seconds.map(|seconds| seconds.max(LEAST_SECONDS));
        self.total_seconds += seconds.unwrap_or(0.0);
        self.queued.push_back((assignment.clone(), seconds));
        assignment
    }

    /// Takes the first assignment, with its expected seconds, if its number is at most `number`.
    pub fn pop(&mut self, number: u32) -> Option<(Assignment, Option<f64>)> {
        let (assignment, seconds) =
            self.queued.pop_front_if(|(first, _)| first.number <= number)?;
        let left = self.total_seconds - seconds.unwrap_or(0.0);
        self.total_seconds = if self.queued.is_empty() { 0.0 } else { left };
        Some((assignment, seconds))
    }

    /// Empties the queue, starts the next generation, and returns the tests that were queued.
    pub fn drop_all(&mut self) -> Vec<TestId> {
        self.drops += 1;
        std::iter::from_fn(|| self.pop(u32::MAX))
            .flat_map(|(assignment, _)| assignment.tests)
            .collect()
    }
}
