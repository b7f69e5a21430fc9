//! Hands out tests, takes in executions that have ended, and decides what is stored.
//!
//! It knows nothing of Jobs or pods. Whatever runs tests asks it for some, and tells it how their
//! execution ended.

mod held;
mod images;
#[cfg(test)]
mod tests;

use std::mem;
use std::time::Duration;

use jiff::Timestamp;

use super::grade::{Ended, grade_after};
use super::pins::Pins;
use super::queue::{NextTurn, Queue};
use crate::journal::{Entry, Ledger, Stop};
use crate::model::{Adjustment, Execution, Next, PartId, TestId, since};

/// Verdicts that arrive within this time of the last write share the next.
const STORE_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct Dispatcher<'a> {
    run: String,
    /// Holds exactly what is stored.
    ledger: &'a mut Ledger,
    queue: Queue,
    /// The journal's entries with results that are held, and not yet on their way to a release.
    held: Vec<usize>,
    unwritten: Vec<Entry>,
    /// One write is under way at a time.
    writing: Option<Vec<Entry>>,
    written_at: Timestamp,
    unstored_retries: usize,
    pins: Pins,
    adjustments: Vec<Adjustment>,
    /// A stop is in the record or on its way there.
    stopping: bool,
}

impl<'a> Dispatcher<'a> {
    /// Takes up the run with the id `run` where its ledger ends.
    pub fn new(ledger: &'a mut Ledger, run: &str) -> Self {
        let mut dispatcher = Self {
            run: run.to_owned(),
            queue: Queue::new(ledger),
            held: held::entries(ledger, 0),
            unwritten: Vec::new(),
            writing: None,
            unstored_retries: 0,
            pins: Pins::new(ledger),
            adjustments: ledger.digests().adjustments().collect(),
            written_at: Timestamp::UNIX_EPOCH,
            stopping: ledger.stop().is_some(),
            ledger,
        };
        dispatcher.release(false);
        dispatcher.recall_images();
        dispatcher
    }

    pub fn ledger(&self) -> &Ledger {
        self.ledger
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }

    /// Whether any test waits to be taken.
    pub fn has_work(&self) -> bool {
        !self.stopping && !self.queue.is_empty()
    }

    /// Whether batches are sized automatically, with no time known yet to size them by.
    pub fn is_guessing(&self) -> bool {
        self.queue.is_guessing()
    }

    /// The tests of the next execution. `idle` slots, its own too, wait for one.
    pub fn take(&mut self, idle: usize) -> Option<Vec<TestId>> {
        self.queue.pop(idle)
    }

    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// The tests of a worker's next turn. See [`Queue::pop_turn`].
    pub fn take_turn(
        &mut self,
        part: PartId,
        last: Option<TestId>,
        others: impl Iterator<Item = TestId> + Clone,
    ) -> Option<NextTurn> {
        self.queue.pop_turn(part, last, others)
    }

    pub fn abandon_workers(&mut self, part: PartId) {
        self.queue.abandon_workers(part, self.ledger);
    }

    pub fn are_waiting(&self, tests: &[TestId]) -> bool {
        !tests.is_empty() && tests.iter().all(|&test| self.queue.contains(test))
    }

    /// Takes tests that turn out to be running already.
    pub fn claim(&mut self, tests: &[TestId]) {
        self.queue.remove_all(tests);
    }

    pub fn ended(&mut self, ended: Ended<'_>) {
        self.use_image(ended.tests[0], ended.facts.pod.image_id.as_deref());
        let execution =
            grade_after(self.ledger, self.unstored_retries, self.digests(), &self.run, ended);
        self.unstored_retries += retries_in(&execution);
        // A worker cannot wait for the write to have its next turns sized.
        if execution.is_turn() {
            self.queue.learn(&execution);
        }
        self.note(execution);
    }

    /// Stores an execution that needs no grading.
    pub fn note(&mut self, execution: Execution) {
        self.unwritten.push(Entry::Ended(Box::new(execution)));
    }

    /// Takes back tests that run again, once their last execution is stored and has stopped.
    pub fn put_back(&mut self, tests: Vec<TestId>) {
        for test in tests {
            self.queue.push(test, self.ledger);
        }
    }

    pub fn stop(&mut self, stop: Stop) {
        let summary = self.ledger.summary();
        if summary.judged() < summary.total && !mem::replace(&mut self.stopping, true) {
            self.unwritten.push(Entry::Stopped(stop));
        }
    }

    /// The entries to store now, if it is time for a write. With `even_if_empty`, there may be none.
    pub fn begin_write(&mut self, even_if_empty: bool, now: Timestamp) -> Option<Vec<Entry>> {
        let paused = !self.queue.is_empty() && since(self.written_at, now) < STORE_PAUSE;
        if self.writing.is_some() || paused || (self.unwritten.is_empty() && !even_if_empty) {
            return None;
        }
        self.written_at = now;
        Some(self.writing.insert(mem::take(&mut self.unwritten)).clone())
    }

    /// Takes note that the write has succeeded, and returns its entries.
    pub fn end_write(&mut self) -> Vec<Entry> {
        let (entries, known) =
            (self.writing.take().unwrap_or_default(), self.ledger.entries().len());
        for entry in &entries {
            let applied = self.ledger.apply(entry.clone());
            assert_eq!(
                applied,
                Ok(()),
                "a test has one attempt at a time, and none after its verdict"
            );
            self.unstored_retries -= entry.execution().map_or(0, retries_in);
            match entry {
                Entry::Ended(execution) if !execution.is_turn() => self.queue.learn(execution),
                Entry::Released { tests, next: Next::Split(_) } => self.put_back(tests.clone()),
                _ => {}
            }
        }
        let limit = self.ledger.plan().settings.max_fail;
        if limit.is_some_and(|limit| self.ledger.failures() >= limit.get() as usize) {
            self.stop(Stop::MaxFail);
        }
        self.held.extend(held::entries(self.ledger, known));
        self.release(false);
        entries
    }

    /// Whether the run could end, were no test running.
    pub fn is_idle(&self) -> bool {
        !self.has_work()
            && self.writing.is_none()
            && self.unwritten.is_empty()
            && !self.is_finishing()
    }

    pub fn finish(&mut self, now: Timestamp) {
        // A run that was stopped leaves failures that no retry will outweigh.
        self.release(true);
        self.unwritten.push(Entry::Finished(now));
    }

    /// Whether the run's end is in the record or on its way there.
    pub fn is_finishing(&self) -> bool {
        let all =
            [self.ledger.entries(), self.writing.as_deref().unwrap_or_default(), &self.unwritten];
        all.iter().any(|entries| matches!(entries.last(), Some(Entry::Finished(_))))
    }

    fn release(&mut self, last: bool) {
        if self.is_finishing() {
            return;
        }
        self.held.retain(|&index| {
            let entry = held::release(self.ledger, index, last);
            let undecided = entry.is_none();
            self.unwritten.extend(entry);
            undecided
        });
    }
}

fn retries_in(execution: &Execution) -> usize {
    execution.outcomes.iter().filter(|outcome| outcome.next == Next::Retry).count()
}
