//! The fold over a journal, shared by drivers, followers and `status`.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Entry, JobEntry, Next, Outcome, Stop};
use crate::plan::{Plan, Test, TestId};
use crate::run::{Summary, Verdict};

/// A plan and every entry stored for it so far.
#[derive(Clone, Debug)]
pub struct Ledger {
    plan: Arc<Plan>,
    entries: Vec<Entry>,
    /// For each test, where its outcomes are: the entry, and the position within it.
    history: Vec<Vec<(usize, usize)>>,
    summary: Summary,
    stop: Option<Stop>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Inconsistent {
    #[error("it judges test {0}, which is not in the plan")]
    UnknownTest(usize),
    #[error("it judges test {0} twice")]
    SecondVerdict(usize),
    #[error("it goes on after the run's end")]
    AfterTheEnd,
}

impl Ledger {
    pub fn new(plan: Arc<Plan>) -> Self {
        let total = plan.tests.len();
        Self {
            plan,
            entries: Vec::new(),
            history: vec![Vec::new(); total],
            summary: Summary { total, ..Summary::default() },
            stop: None,
        }
    }

    /// For runs of other clients, which have no plan but the Jobs that turn up.
    pub fn add_test(&mut self, test: Test) -> TestId {
        Arc::make_mut(&mut self.plan).tests.push(test);
        self.history.push(Vec::new());
        self.summary.total += 1;
        TestId(self.history.len() - 1)
    }

    pub fn apply(&mut self, entry: Entry) -> Result<(), Inconsistent> {
        if self.finished_at().is_some() {
            return Err(Inconsistent::AfterTheEnd);
        }
        let index = self.entries.len();
        let judged: Vec<TestId> = match &entry {
            Entry::Job(job) => job.outcomes.iter().map(|outcome| outcome.test).collect(),
            Entry::Stopped(stop) => {
                self.stop.get_or_insert_with(|| stop.clone());
                Vec::new()
            }
            Entry::Finished(_) => self.open_tests().collect(),
        };
        let is_attempt = matches!(entry, Entry::Job(_));
        self.entries.push(entry);
        for (position, id) in judged.into_iter().enumerate() {
            if is_attempt {
                if id.0 >= self.history.len() {
                    return Err(Inconsistent::UnknownTest(id.0));
                }
                if self.is_done(id) {
                    return Err(Inconsistent::SecondVerdict(id.0));
                }
                self.history[id.0].push((index, position));
            }
            if let Some(verdict) = self.verdict(id) {
                self.summary.add(verdict);
            }
        }
        Ok(())
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn jobs(&self) -> impl Iterator<Item = &JobEntry> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Job(job) => Some(&**job),
            _ => None,
        })
    }

    pub fn summary(&self) -> Summary {
        self.summary
    }

    pub fn stop(&self) -> Option<&Stop> {
        self.stop.as_ref()
    }

    pub fn finished_at(&self) -> Option<Timestamp> {
        match self.entries.last() {
            Some(Entry::Finished(at)) => Some(*at),
            _ => None,
        }
    }

    /// A test's attempts, oldest first.
    pub fn attempts(&self, id: TestId) -> impl DoubleEndedIterator<Item = (&JobEntry, &Outcome)> {
        self.history[id.0].iter().filter_map(|&(entry, position)| match &self.entries[entry] {
            Entry::Job(job) => Some((&**job, &job.outcomes[position])),
            _ => None,
        })
    }

    pub fn outcomes(&self, id: TestId) -> impl DoubleEndedIterator<Item = &Outcome> {
        self.attempts(id).map(|(_, outcome)| outcome)
    }

    /// The tests that still need an attempt.
    pub fn open_tests(&self) -> impl Iterator<Item = TestId> {
        self.plan.ids().filter(|&id| !self.is_done(id))
    }

    fn is_done(&self, id: TestId) -> bool {
        self.outcomes(id).next_back().is_some_and(|last| last.next == Next::Done)
    }

    /// A test's one verdict, once it has it.
    pub fn verdict(&self, id: TestId) -> Option<Verdict> {
        if !self.is_done(id) && self.finished_at().is_none() {
            return None;
        }
        let failed_before = self.outcomes(id).any(|outcome| outcome.verdict.is_failure());
        Some(match self.deciding(id).map(|outcome| outcome.verdict) {
            Some(Verdict::Passed) if failed_before => Verdict::Flaky,
            Some(verdict) => verdict,
            None => Verdict::Cancelled,
        })
    }

    /// The attempt that a verdict rests on. Only a pass outweighs an earlier failure, so a retry
    /// that is skipped, lost or cancelled cannot hide one.
    pub fn deciding(&self, id: TestId) -> Option<&Outcome> {
        let last = self.outcomes(id).next_back().filter(|last| last.next == Next::Done);
        last.filter(|last| last.verdict == Verdict::Passed)
            .or_else(|| self.outcomes(id).rfind(|outcome| outcome.verdict.is_failure()))
            .or(last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attempt(test: usize, verdict: Verdict, next: Next) -> Entry {
        let outcome = Outcome {
            test: TestId(test),
            verdict,
            next,
            reason: None,
            message: None,
            seconds: None,
            tail: None,
            log_ranges: Vec::new(),
        };
        Entry::Job(Box::new(JobEntry { outcomes: vec![outcome], ..JobEntry::default() }))
    }

    fn ledger() -> Ledger {
        Ledger::new(Arc::new(Plan::new("image", vec![Test::named("a")])))
    }

    fn verdict_after(attempts: &[(Verdict, Next)]) -> Verdict {
        let mut ledger = ledger();
        for &(verdict, next) in attempts {
            ledger.apply(attempt(0, verdict, next)).unwrap();
        }
        ledger.apply(Entry::Finished(Timestamp::UNIX_EPOCH)).unwrap();
        let verdict = ledger.verdict(TestId(0)).unwrap();
        assert_eq!((ledger.summary().judged(), ledger.summary().count(verdict)), (1, 1));
        verdict
    }

    #[test]
    fn a_pass_is_flaky_after_a_failure_but_not_after_an_eviction() {
        let pass = (Verdict::Passed, Next::Done);
        assert_eq!(verdict_after(&[(Verdict::Timeout, Next::Retry), pass]), Verdict::Flaky);
        assert_eq!(verdict_after(&[(Verdict::Error, Next::InfraRetry), pass]), Verdict::Passed);
    }

    #[test]
    fn only_a_pass_outweighs_a_failure() {
        let failure = (Verdict::Failed, Next::Retry);
        assert_eq!(verdict_after(&[failure]), Verdict::Failed);
        for retry in [Verdict::Skipped, Verdict::Error, Verdict::Cancelled] {
            assert_eq!(verdict_after(&[failure, (retry, Next::Done)]), Verdict::Failed);
        }
    }

    #[test]
    fn a_test_still_open_at_the_end_is_cancelled() {
        assert_eq!(verdict_after(&[]), Verdict::Cancelled);
        assert_eq!(verdict_after(&[(Verdict::Error, Next::Split(1))]), Verdict::Cancelled);
    }

    #[test]
    fn a_journal_that_contradicts_itself_is_refused() {
        let pass = |test| attempt(test, Verdict::Passed, Next::Done);
        assert_eq!(ledger().apply(pass(1)), Err(Inconsistent::UnknownTest(1)));

        let mut twice = ledger();
        twice.apply(attempt(0, Verdict::Failed, Next::Done)).unwrap();
        assert_eq!(twice.apply(pass(0)), Err(Inconsistent::SecondVerdict(0)));

        let mut over = ledger();
        over.apply(Entry::Finished(Timestamp::UNIX_EPOCH)).unwrap();
        assert_eq!(over.apply(pass(0)), Err(Inconsistent::AfterTheEnd));
    }
}
