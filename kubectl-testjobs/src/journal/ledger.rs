//! The fold over a journal, shared by drivers, followers and `status`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use smallvec::SmallVec;

use super::{Entry, Stop};
use crate::model::{
    Case, Counts, Digests, Execution, Exit, Next, Outcome, Plan, Reason, Test, TestId, Verdict,
};

/// A plan and every entry stored for it so far.
#[derive(Clone, Debug)]
pub struct Ledger {
    plan: Arc<Plan>,
    entries: Vec<Entry>,
    /// For each test, where its outcomes are: the entry, and the position within it.
    history: Vec<SmallVec<[(usize, usize); 1]>>,
    /// For each test, what its last attempt, or the release of that, says of it.
    next: Vec<Option<Next>>,
    /// The entries of batches that failed for no test's sake.
    unexplained: Vec<usize>,
    summary: Counts,
    /// The same, with a test in quarantine as skipped.
    deciding: Counts,
    quarantined: usize,
    retries: usize,
    cases: Counts,
    digests: Digests,
    stop: Option<Stop>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Inconsistent {
    #[error("it judges test {0}, which is not in the plan")]
    UnknownTest(usize),
    #[error("it judges test {0} twice")]
    SecondVerdict(usize),
    #[error("it releases test {0}, which is not held")]
    NotHeld(usize),
    #[error("it goes on after the run's end")]
    AfterTheEnd,
}

impl Ledger {
    pub fn new(plan: Arc<Plan>) -> Self {
        let total = plan.tests.len();
        Self {
            digests: plan.settings.digests.clone(),
            plan,
            entries: Vec::new(),
            history: vec![SmallVec::new(); total],
            next: vec![None; total],
            unexplained: Vec::new(),
            summary: Counts { total, ..Counts::default() },
            deciding: Counts { total, ..Counts::default() },
            quarantined: 0,
            retries: 0,
            cases: Counts::default(),
            stop: None,
        }
    }

    /// For runs of other clients, which have no plan but the Jobs that turn up.
    pub fn add_test(&mut self, test: Test) -> TestId {
        Arc::make_mut(&mut self.plan).tests.push(test);
        self.history.push(SmallVec::new());
        self.next.push(None);
        self.summary.total += 1;
        self.deciding.total += 1;
        TestId(self.history.len() - 1)
    }

    pub fn apply(&mut self, entry: Entry) -> Result<(), Inconsistent> {
        if self.finished_at().is_some() {
            return Err(Inconsistent::AfterTheEnd);
        }
        let changed = match &entry {
            Entry::Ended(execution) => self.add_attempt(execution)?,
            Entry::Released { tests, next } => {
                for &id in tests {
                    let held =
                        self.next.get_mut(id.0).filter(|it| matches!(it, Some(Next::Held(_))));
                    *held.ok_or(Inconsistent::NotHeld(id.0))? = Some(*next);
                }
                tests.clone()
            }
            Entry::Pinned { image, digest } => {
                self.digests.0.entry(image.clone()).or_insert_with(|| digest.clone());
                Vec::new()
            }
            Entry::Stopped(stop) => {
                self.stop.get_or_insert_with(|| stop.clone());
                Vec::new()
            }
            Entry::Finished(_) => self.open_tests().collect(),
        };
        self.entries.push(entry);
        for id in changed {
            if let Some(verdict) = self.verdict(id) {
                self.summary.add(verdict);
                let quarantined = self.is_quarantined(id);
                self.quarantined += usize::from(quarantined);
                // A run that was stopped is incomplete, whichever tests that cost.
                let is_excused = quarantined && verdict != Verdict::Cancelled;
                self.deciding.add(if is_excused { Verdict::Skipped } else { verdict });
                for case in self.cases(id) {
                    self.cases.total += 1;
                    self.cases.add(case.verdict);
                }
            }
        }
        Ok(())
    }

    /// Takes note of the entry that is about to be added, and returns its tests.
    fn add_attempt(&mut self, execution: &Execution) -> Result<Vec<TestId>, Inconsistent> {
        let index = self.entries.len();
        for (position, &Outcome { test, next, .. }) in execution.outcomes.iter().enumerate() {
            let known = self.next.get_mut(test.0).ok_or(Inconsistent::UnknownTest(test.0))?;
            if known.replace(next) == Some(Next::Done) {
                return Err(Inconsistent::SecondVerdict(test.0));
            }
            self.history[test.0].push((index, position));
            self.retries += usize::from(next == Next::Retry);
        }
        self.unexplained.extend(execution.unexplained.as_ref().map(|_| index));
        Ok(execution.outcomes.iter().map(|outcome| outcome.test).collect())
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn executions(&self) -> impl Iterator<Item = &Execution> {
        self.entries.iter().filter_map(Entry::execution)
    }

    pub fn summary(&self) -> Counts {
        self.summary
    }

    /// How many tests count towards `--max-fail`.
    pub fn failures(&self) -> usize {
        self.deciding.failed + self.deciding.timeout
    }

    /// How many of `--max-retries` are used.
    pub fn retries(&self) -> usize {
        self.retries
    }

    /// How many of the tests with a verdict are in quarantine, if the run has one.
    pub fn quarantined(&self) -> Option<usize> {
        (!self.plan.settings.quarantine.0.is_empty()).then_some(self.quarantined)
    }

    /// The counts of cases, if any test has some.
    pub fn case_summary(&self) -> Option<Counts> {
        Some(self.cases).filter(|cases| cases.total > 0)
    }

    pub fn digests(&self) -> &Digests {
        &self.digests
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
    pub fn attempts(&self, id: TestId) -> impl DoubleEndedIterator<Item = (&Execution, &Outcome)> {
        self.history[id.0].iter().filter_map(|&(entry, position)| match &self.entries[entry] {
            Entry::Ended(execution) => Some((&**execution, &execution.outcomes[position])),
            _ => None,
        })
    }

    pub fn outcomes(&self, id: TestId) -> impl DoubleEndedIterator<Item = &Outcome> {
        self.attempts(id).map(|(_, outcome)| outcome)
    }

    /// What becomes of a test that has had an attempt.
    pub fn next(&self, id: TestId) -> Option<Next> {
        self.next[id.0]
    }

    /// The tests that have no verdict of their own yet.
    pub fn open_tests(&self) -> impl Iterator<Item = TestId> {
        self.plan.ids().filter(|&id| !self.is_done(id))
    }

    fn is_done(&self, id: TestId) -> bool {
        self.next(id) == Some(Next::Done)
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
        let last = self.outcomes(id).next_back().filter(|_| self.is_done(id));
        last.filter(|last| matches!(last.verdict, Verdict::Passed | Verdict::Flaky))
            .filter(|_| !self.has_skipped_a_failure(id))
            .or_else(|| self.outcomes(id).rfind(|outcome| outcome.verdict.is_failure()))
            .or(last)
    }

    /// Whether a case that counts has failed, and has since been skipped and never passed.
    fn has_skipped_a_failure(&self, id: TestId) -> bool {
        if self.history[id.0].len() < 2 {
            return false;
        }
        let mut skipped_since_failing = HashMap::new();
        for (key, case) in self.outcomes(id).flat_map(|outcome| numbered(&outcome.cases)) {
            match case.verdict {
                Verdict::Skipped => {
                    _ = skipped_since_failing.entry(key).and_modify(|it| *it = true)
                }
                verdict if verdict.is_failure() => _ = skipped_since_failing.insert(key, false),
                _ => _ = skipped_since_failing.remove(&key),
            }
        }
        (skipped_since_failing.into_iter())
            .any(|((name, _), skipped)| skipped && self.plan.quarantine_of_case(id, name).is_none())
    }

    /// The cases of the attempt that a test's verdict rests on. One that failed earlier is flaky.
    pub fn cases(&self, id: TestId) -> Vec<Case> {
        let Some(deciding) = self.deciding(id).filter(|it| !it.cases.is_empty()) else {
            return Vec::new();
        };
        let earlier = self.outcomes(id).take_while(|&it| !std::ptr::eq(it, deciding));
        let failed: HashMap<_, _> = (earlier.flat_map(|it| numbered(&it.cases)))
            .filter(|(_, case)| case.verdict.is_failure())
            .collect();
        let judge = |(key, case): (_, &Case)| match failed.get(&key) {
            Some(failure) if case.verdict == Verdict::Passed => {
                Case { verdict: Verdict::Flaky, message: failure.message.clone(), ..case.clone() }
            }
            _ => case.clone(),
        };
        let mark = |case: Case| Case {
            quarantined: self.plan.quarantine_of_case(id, &case.name).is_some(),
            ..case
        };
        numbered(&deciding.cases).map(judge).map(mark).collect()
    }

    /// Whether the run exits 1 for this test, were it to get no further attempt.
    pub fn keeps_red(&self, id: TestId) -> bool {
        let is_red = self.deciding(id).is_some_and(|outcome| outcome.verdict.is_failure())
            || (self.plan.settings.fail_on_flaky && self.verdict(id) == Some(Verdict::Flaky));
        is_red && !self.is_quarantined(id)
    }

    /// The batches that failed although all their tests then passed apart. Of a batch and its parts,
    /// only the smallest. Also the workers that failed after their last test.
    pub fn unexplained(&self) -> impl Iterator<Item = &Execution> {
        let all = self.unexplained.iter().filter_map(|&index| match &self.entries[index] {
            Entry::Ended(execution) => Some(&**execution),
            _ => None,
        });
        all.filter(|execution| {
            execution.outcomes.iter().all(|&Outcome { test, .. }| {
                let last = self.attempts(test).rfind(|(it, _)| it.unexplained.is_some());
                self.is_cleared(test) && last.is_some_and(|(last, _)| last.name == execution.name)
            })
        })
    }

    /// Whether a test has its verdict, and nothing in its attempts accounts for a failed batch.
    fn is_cleared(&self, test: TestId) -> bool {
        match self.verdict(test) {
            None | Some(Verdict::Cancelled) => false,
            // Its failure keeps no run red, so it must be of the batch's kind to stand for that.
            Some(_) if self.is_quarantined(test) => {
                !self.outcomes(test).any(|it| it.reason == Some(Reason::ExitCode))
            }
            Some(verdict) => {
                verdict.is_good() && !self.outcomes(test).any(|it| it.next == Next::Retry)
            }
        }
    }

    /// What `rerun` takes: the tests that did not pass, and all that are tied to them. The tests of
    /// a batch or a worker that failed for no test's sake count too.
    pub fn unsuccessful(&self) -> impl Iterator<Item = TestId> {
        let unit = |id| {
            let test = self.plan.test(id);
            test.tie.map(|tie| (tie, test.iteration)).ok_or(id)
        };
        let bad = self.plan.ids().filter(|&id| !self.verdict(id).is_some_and(Verdict::is_good));
        let workers = self.unexplained().filter(|execution| execution.outcomes.is_empty());
        let workers: HashSet<_> = workers.map(|execution| &execution.pod.job).collect();
        let turns = self.executions().filter(|execution| workers.contains(&execution.pod.job));
        let doubtful = (self.unexplained().chain(turns))
            .flat_map(|execution| &execution.outcomes)
            .map(|outcome| outcome.test);
        let units: HashSet<_> = bad.chain(doubtful).map(unit).collect();
        self.plan.ids().filter(move |&id| units.contains(&unit(id)))
    }

    /// The exit code that the verdicts so far call for.
    pub fn exit(&self) -> Exit {
        let settings = &self.plan.settings;
        let outweighed = |execution: &Execution| {
            !settings.fail_on_flaky
                && settings.max_retries != Some(0)
                && !execution.outcomes.is_empty()
                && execution.outcomes.iter().all(|it| self.plan.retries(it.test) > 0)
        };
        // The tests that it cost may all be in quarantine.
        let is_broken = self.summary.error > 0 && matches!(self.stop, Some(Stop::SharedFault(_)));
        match Exit::of(self.deciding, settings.fail_on_flaky) {
            Exit::Success if is_broken || !self.unexplained().all(outweighed) => Exit::Incomplete,
            exit => exit,
        }
    }
}

/// Tells cases of one name apart by their order.
fn numbered(cases: &[Case]) -> impl Iterator<Item = ((&str, usize), &Case)> {
    let mut seen = HashMap::<&str, usize>::new();
    cases.iter().map(move |case| {
        let count = seen.entry(&case.name).or_default();
        *count += 1;
        ((case.name.as_str(), *count), case)
    })
}
