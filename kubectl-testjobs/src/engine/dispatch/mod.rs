//! Gives out the tests that run next, grades the executions that have ended, and writes the
//! journal.
//!
//! An execution is one process that ran some tests. The dispatcher knows nothing of Jobs or pods:
//! the code that runs tests asks the dispatcher for some, and later reports how their execution
//! ended.

mod images;
#[cfg(test)]
mod tests;

use std::mem;
use std::time::Duration;

use jiff::Timestamp;

use super::grade::{Ended, grade_after, recheck};
use super::pins::Pins;
use super::queue::{NextAssignment, Queue};
use crate::journal::{Entry, Ledger, Stop};
use crate::model::{
    Adjustment, Coverage, End, Execution, Names, Next, Origin, Outcome, PartId, Reason, TestId,
    Verdict, since,
};
use crate::worker::Assignment;

/// The least time between two writes while tests are queued, so that one write carries many
/// results.
const STORE_PAUSE: Duration = Duration::from_millis(100);

/// Owns the queue of tests and the writes to the journal.
#[derive(Debug)]
pub struct Dispatcher<'a> {
    /// The stored journal. An entry is applied here only after its write has succeeded.
    ledger: &'a mut Ledger,
    queue: Queue,
    /// The entries that wait for the next write.
    unwritten: Vec<Entry>,
    /// The entries of the write that is in flight. There is at most one such write.
    writing: Option<Vec<Entry>>,
    written_at: Timestamp,
    /// How many retries the entries in `unwritten` and `writing` grant. These already count against
    /// `--max-retries`.
    unstored_retries: usize,
    pins: Pins,
    adjustments: Vec<Adjustment>,
    /// A stop of the run is stored, or is waiting to be stored.
    stopping: bool,
}

impl<'a> Dispatcher<'a> {
    /// Starts or resumes a run, from the end of its ledger.
    pub fn new(ledger: &'a mut Ledger) -> Self {
        Self {
            queue: Queue::new(ledger),
            unwritten: load_failures(ledger).into_iter().collect(),
            writing: None,
            unstored_retries: 0,
            pins: Pins::new(ledger),
            adjustments: ledger.digests().adjustments().collect(),
            written_at: Timestamp::UNIX_EPOCH,
            stopping: ledger.stop().is_some(),
            ledger,
        }
    }

    pub fn ledger(&self) -> &Ledger {
        self.ledger
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }

    /// Whether any test is queued and may still start.
    pub fn has_work(&self) -> bool {
        !self.stopping && !self.queue.is_empty()
    }

    /// Whether batches are sized automatically and no duration is known yet.
    pub fn is_guessing(&self) -> bool {
        self.queue.is_guessing()
    }

    /// Removes the tests of the next Job from the queue. `idle` is the number of free
    /// `--parallelism` slots, including the slot that this Job will fill.
    pub fn take(&mut self, idle: usize) -> Option<Vec<TestId>> {
        self.queue.pop(idle)
    }

    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// Removes the tests of a worker's next assignment from the queue. See
    /// [`Queue::pop_assignment`].
    pub fn take_assignment(
        &mut self,
        part: PartId,
        last: Option<TestId>,
        others: impl Iterator<Item = TestId> + Clone,
        busy_seconds: f64,
    ) -> Option<NextAssignment> {
        self.queue.pop_assignment(part, last, others, busy_seconds)
    }

    /// Makes the tests of this part run in Jobs from now on.
    pub fn abandon_workers(&mut self, part: PartId) {
        self.queue.abandon_workers(part, self.ledger);
    }

    /// Whether the list is not empty and all its tests are queued.
    pub fn are_waiting(&self, tests: &[TestId]) -> bool {
        !tests.is_empty() && tests.iter().all(|&test| self.queue.contains(test))
    }

    /// Removes tests from the queue that turn out to be running already.
    pub fn claim(&mut self, tests: &[TestId]) {
        self.queue.remove_all(tests);
    }

    /// The total number of stored attempts of these tests.
    pub fn attempts_of(&self, tests: &[TestId]) -> usize {
        tests.iter().map(|&test| self.ledger.outcomes(test).count()).sum()
    }

    /// Claims the tests of an assignment that an earlier driver sent, if that assignment is their
    /// next attempt. Returns whether the tests were claimed.
    pub fn claim_assignment(&mut self, Assignment { tests, attempts, .. }: &Assignment) -> bool {
        let is_next_attempt = self.are_waiting(tests) && self.attempts_of(tests) == *attempts;
        if is_next_attempt {
            self.claim(tests);
        }
        is_next_attempt
    }

    /// Grades an execution that has ended, and adds the result to the next write.
    pub fn ended(&mut self, ended: Ended<'_>) {
        if !matches!(ended.end, End::WrongImage(_)) {
            self.use_image(ended.tests[0], ended.facts.pod.image_id.as_deref());
        }
        let execution = grade_after(self.ledger, self.unstored_retries, self.digests(), ended);
        self.unstored_retries += execution.retries();
        // A worker's next assignment is sized at once, so the estimate cannot wait for the write.
        if execution.is_assignment() {
            self.queue.learn(&execution);
        }
        self.store(execution);
    }

    /// Adds an execution to the next write as it is, without grading.
    pub fn store(&mut self, execution: Execution) {
        self.unwritten.push(Entry::Ended(Box::new(execution)));
    }

    pub fn store_coverage(&mut self, coverage: Vec<Coverage>) {
        self.unwritten.push(Entry::Coverage(coverage));
    }

    /// Queues tests again. The caller must wait until their last execution is stored and has
    /// stopped.
    pub fn put_back(&mut self, tests: Vec<TestId>) {
        for test in tests {
            self.queue.push(test, self.ledger);
        }
    }

    /// Stops the run early, unless the run is already stopping or every test has its final verdict.
    pub fn stop(&mut self, stop: Stop) {
        let summary = self.ledger.summary();
        let is_open =
            summary.judged() < summary.total || self.ledger.provisional().next().is_some();
        if is_open && !self.is_finishing() && !mem::replace(&mut self.stopping, true) {
            self.unwritten.push(Entry::Stopped(stop));
        }
    }

    /// Returns the entries to store now, or `None` if no write is due. With `even_if_empty`, a
    /// write is due even when there are no entries.
    pub fn begin_write(&mut self, even_if_empty: bool, now: Timestamp) -> Option<Vec<Entry>> {
        let paused = !self.queue.is_empty() && since(self.written_at, now) < STORE_PAUSE;
        if self.writing.is_some() || paused || (self.unwritten.is_empty() && !even_if_empty) {
            return None;
        }
        self.written_at = now;
        Some(self.writing.insert(mem::take(&mut self.unwritten)).clone())
    }

    /// Applies the write that has just succeeded to the ledger, and returns its entries.
    pub fn end_write(&mut self) -> Vec<Entry> {
        let entries = self.writing.take().unwrap_or_default();
        for entry in &entries {
            let applied = self.ledger.apply(entry.clone());
            assert_eq!(
                applied,
                Ok(()),
                "a test has one attempt at a time, and none after its verdict"
            );
            self.unstored_retries -= entry.execution().map_or(0, Execution::retries);
            match entry {
                Entry::Ended(execution) if !execution.is_assignment() => {
                    self.queue.learn(execution)
                }
                Entry::Rescheduled { tests, .. } => self.put_back(tests.clone()),
                _ => {}
            }
        }
        let limit = self.ledger.plan().settings.max_fail;
        if limit.is_some_and(|limit| self.ledger.failures() >= limit.get() as usize) {
            self.stop(Stop::MaxFail);
        }
        entries
    }

    /// Whether nothing is queued or unstored, so that the run can end once no test is running.
    pub fn is_idle(&self) -> bool {
        !self.has_work()
            && self.writing.is_none()
            && self.unwritten.is_empty()
            && !self.is_finishing()
    }

    /// Reschedules the tests that must run again before an idle run may end: those with a
    /// provisional pass, or with no coverage data. Returns whether there is anything to store.
    pub fn recheck(&mut self) -> bool {
        self.unwritten.extend(recheck(self.ledger));
        !self.unwritten.is_empty()
    }

    /// Adds the journal's last entry to the next write.
    pub fn finish(&mut self, now: Timestamp) {
        self.unwritten.push(Entry::Finished(now));
    }

    /// Whether the journal's last entry is stored, or is waiting to be stored.
    pub fn is_finishing(&self) -> bool {
        let all =
            [self.ledger.entries(), self.writing.as_deref().unwrap_or_default(), &self.unwritten];
        all.iter().any(|entries| matches!(entries.last(), Some(Entry::Finished(_))))
    }
}

/// Fails the files that did not load, unless the journal already does. The listing has shown their
/// errors, so they need no Job.
fn load_failures(ledger: &Ledger) -> Option<Entry> {
    let failure = |test| {
        let error = ledger.plan().test(test).load_error()?;
        Some(Outcome {
            reason: Some(Reason::DoesNotLoad),
            message: Some(error.message.clone()),
            tail: Some(error.details.clone()),
            origin: Origin::new(error.line, Names::default()),
            ..Outcome::new(test, Verdict::Failed, Next::Done)
        })
    };
    let outcomes: Vec<_> = ledger.open_tests().filter_map(failure).collect();
    (!outcomes.is_empty())
        .then(|| Entry::Ended(Box::new(Execution { outcomes, ..Execution::default() })))
}
