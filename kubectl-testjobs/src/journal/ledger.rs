//! The fold over a journal, shared by drivers, followers and `status`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use smallvec::SmallVec;

use super::measurements::Measurements;
use super::verdict::{Judgement, cases, verdict};
use super::{Entry, Stop};
use crate::model::{
    Case, Checks, Counts, Coverage, Digests, Execution, Exit, Next, Outcome, Placement, Plan,
    Rerun, Test, TestId, Verdict, Why,
};

/// A plan and every entry stored for it so far.
#[derive(Clone, Debug)]
pub struct Ledger {
    plan: Arc<Plan>,
    entries: Vec<Entry>,
    /// For each test, where its outcomes are: the entry, and the position within it.
    history: Vec<SmallVec<[(usize, usize); 1]>>,
    /// For each test that has had an attempt, what comes next.
    next: Vec<Option<Next>>,
    reruns: HashMap<TestId, Vec<Rerun>>,
    /// By the name of a worker's Job.
    unchecked: HashMap<String, Unchecked>,
    pub(super) faults: Vec<Unblamed>,
    /// For each test, the positions in `faults` of the processes that it shared.
    fault_numbers: HashMap<TestId, Vec<usize>>,
    summary: Counts,
    /// The summary as it decides the exit code, with the quarantine applied.
    counted: Counts,
    quarantined: usize,
    retries: usize,
    cases: Counts,
    digests: Digests,
    stop: Option<Stop>,
    pub(super) measurements: Measurements,
    /// The Jobs of the workers whose own log was saved.
    pub(super) worker_logs: HashSet<String>,
}

/// The tests that a worker has run since it last had no closing check pending.
#[derive(Clone, Debug, Default)]
struct Unchecked {
    /// The passes that the worker's closing checks can still prove.
    waiting: Vec<TestId>,
    others: Vec<TestId>,
}

/// A fault that no test is blamed for.
#[derive(Clone, Debug)]
pub(super) struct Unblamed {
    /// The position of the fault's execution in the journal.
    pub entry: usize,
    /// The tests that shared the process, in the plan's order.
    pub tests: Vec<TestId>,
    pub state: Explanation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Explanation {
    /// Some of the tests have yet to run again.
    Undecided,
    None,
    /// The same tests passed together on a retry, or they fit in memory apart. The suspects are flaky.
    Flaky,
    /// Fewer of the tests ran out of memory again, and that fault stands for this one.
    Narrowed,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Inconsistent {
    #[error("it judges test {0}, which is not in the plan")]
    UnknownTest(usize),
    #[error("it judges test {0} twice")]
    SecondVerdict(usize),
    #[error("it reschedules test {0}, whose result is not provisional")]
    NotProvisional(usize),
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
            reruns: HashMap::new(),
            unchecked: HashMap::new(),
            faults: Vec::new(),
            fault_numbers: HashMap::new(),
            summary: Counts { total, ..Counts::default() },
            counted: Counts { total, ..Counts::default() },
            quarantined: 0,
            retries: 0,
            cases: Counts::default(),
            stop: None,
            measurements: Measurements::default(),
            worker_logs: HashSet::new(),
        }
    }

    /// For runs of other clients, which have no plan but the Jobs that turn up.
    pub fn add_test(&mut self, test: Test) -> TestId {
        Arc::make_mut(&mut self.plan).tests.push(test);
        self.history.push(SmallVec::new());
        self.next.push(None);
        self.summary.total += 1;
        self.counted.total += 1;
        TestId(self.history.len() - 1)
    }

    pub fn apply(&mut self, entry: Entry) -> Result<(), Inconsistent> {
        let tests = self.tests_of(&entry)?;
        let is_retry = |test| {
            self.next(test).and_then(Next::rerun).is_some_and(|it| it.on == Placement::SameBatch)
        };
        let is_retry = tests.first().copied().is_some_and(is_retry);
        let known_faults = self.faults.len();
        let numbers = tests.iter().filter_map(|test| self.fault_numbers.get(test)).flatten();
        let numbers: BTreeSet<usize> = numbers.copied().collect();

        self.count(&tests, -1);
        match &entry {
            Entry::Ended(execution) => self.add_execution(execution),
            Entry::Rescheduled { next, .. } => {
                self.retries += usize::from(next.why() == Some(Why::Retry));
                for &test in &tests {
                    self.schedule(test, *next);
                }
            }
            Entry::Pinned { image, digest } => {
                self.digests.0.entry(image.clone()).or_insert_with(|| digest.clone());
            }
            Entry::Coverage(merged) => self.measurements.merged = Some(merged.clone()),
            Entry::Stopped(stop) => _ = self.stop.get_or_insert_with(|| stop.clone()),
            Entry::Finished(_) => {}
        }
        self.entries.push(entry);
        self.count(&tests, 1);

        for number in numbers.into_iter().chain(known_faults..self.faults.len()) {
            let retry = self.entries.last().and_then(Entry::execution).filter(|_| is_retry);
            let state = self.explain(number, retry);
            if state != self.faults[number].state {
                let tests = self.faults[number].tests.clone();
                self.count(&tests, -1);
                self.faults[number].state = state;
                self.count(&tests, 1);
            }
        }
        Ok(())
    }

    /// The tests whose verdict an entry may change, if the journal can go on with that entry.
    fn tests_of(&self, entry: &Entry) -> Result<Vec<TestId>, Inconsistent> {
        let next = |test: TestId| self.next.get(test.0).ok_or(Inconsistent::UnknownTest(test.0));
        match entry {
            _ if self.finished_at().is_some() => Err(Inconsistent::AfterTheEnd),
            Entry::Ended(execution) => {
                execution
                    .fault
                    .iter()
                    .flat_map(|it| &it.suspects)
                    .try_for_each(|&it| next(it).map(drop))?;
                let check = |test| match next(test)? {
                    Some(Next::Done | Next::Provisional) => {
                        Err(Inconsistent::SecondVerdict(test.0))
                    }
                    _ => Ok(test),
                };
                execution.tests().map(check).collect()
            }
            Entry::Rescheduled { tests, next: then } => {
                let check = |&test| match next(test)? {
                    Some(Next::Provisional) => Ok(test),
                    Some(Next::Done) if then.why() == Some(Why::Coverage) => Ok(test),
                    _ => Err(Inconsistent::NotProvisional(test.0)),
                };
                tests.iter().map(check).collect()
            }
            Entry::Finished(_) => Ok(self.open_tests().collect()),
            Entry::Pinned { .. } | Entry::Coverage(_) | Entry::Stopped(_) => Ok(Vec::new()),
        }
    }

    /// Takes note of the execution that is about to be the next entry.
    fn add_execution(&mut self, execution: &Execution) {
        let entry = self.entries.len();
        let mut unchecked = self.unchecked.remove(&execution.pod.job).unwrap_or_default();
        for (position, &Outcome { test, verdict, next, .. }) in
            execution.outcomes.iter().enumerate()
        {
            self.history[test.0].push((entry, position));
            let waits =
                execution.checks == Checks::Pending && next == Next::Done && verdict.is_good();
            if waits { &mut unchecked.waiting } else { &mut unchecked.others }.push(test);
            self.schedule(test, if waits { Next::Provisional } else { next });
        }
        self.retries += execution.retries();
        self.measurements.add(execution);
        if execution.log && execution.is_worker_exit() {
            self.worker_logs.insert(execution.pod.job.clone());
        }
        if let Some(fault) = &execution.fault {
            // Only a worker's exit is the fault of its earlier assignments too.
            let earlier = unchecked
                .waiting
                .iter()
                .chain(&unchecked.others)
                .filter(|_| !execution.is_assignment());
            let shared = execution.tests().chain(earlier.chain(&fault.suspects).copied());
            let tests = Vec::from_iter(shared.collect::<BTreeSet<_>>());
            for &test in &tests {
                self.fault_numbers.entry(test).or_default().push(self.faults.len());
            }
            self.faults.push(Unblamed { entry, tests, state: Explanation::Undecided });
        }
        match execution.checks {
            Checks::Passed => {
                return unchecked
                    .waiting
                    .into_iter()
                    .for_each(|test| self.schedule(test, Next::Done));
            }
            Checks::Pending => {}
            Checks::Unproven => unchecked.others.append(&mut unchecked.waiting),
        }
        if execution.is_assignment() {
            self.unchecked.insert(execution.pod.job.clone(), unchecked);
        }
    }

    fn schedule(&mut self, test: TestId, next: Next) {
        self.next[test.0] = Some(next);
        if let Next::Rerun(rerun) = next {
            self.reruns.entry(test).or_default().push(rerun);
        }
    }

    /// Adds the verdicts of these tests to the counts, or with -1 takes them out.
    fn count(&mut self, tests: &[TestId], step: isize) {
        for &id in tests {
            let Some((verdict, counted)) = self.verdict(id).zip(self.counted_verdict(id)) else {
                continue;
            };
            self.summary.change(verdict, step);
            self.counted.change(counted, step);
            let quarantined = step * isize::from(self.is_quarantined(id));
            self.quarantined = self.quarantined.saturating_add_signed(quarantined);
            for case in self.cases(id) {
                self.cases.total = self.cases.total.saturating_add_signed(step);
                self.cases.change(case.verdict, step);
            }
        }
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
        self.counted.failed + self.counted.timeout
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
        self.history[id.0].iter().filter_map(|&(entry, position)| {
            self.entries[entry].execution().map(|it| (it, &it.outcomes[position]))
        })
    }

    pub(super) fn attempts_after(
        &self,
        id: TestId,
        entry: usize,
    ) -> impl Iterator<Item = (&Execution, &Outcome)> {
        self.attempts(id).skip(self.history[id.0].partition_point(|it| it.0 <= entry))
    }

    pub fn outcomes(&self, id: TestId) -> impl DoubleEndedIterator<Item = &Outcome> {
        self.attempts(id).map(|(_, outcome)| outcome)
    }

    /// The tests that ran in the process of `execution`, or on its worker, in their order. The list
    /// ends with the tests of `execution`.
    pub fn sequence_up_to(&self, execution: &Execution) -> Vec<TestId> {
        let earlier = self
            .executions()
            .filter(|it| it.pod.job == execution.pod.job)
            .take_while(|it| !std::ptr::eq(*it, execution));
        earlier.chain([execution]).flat_map(Execution::tests).collect()
    }

    /// Each time that a test was sent to run again.
    pub fn reruns(&self, id: TestId) -> &[Rerun] {
        self.reruns.get(&id).map_or(&[], Vec::as_slice)
    }

    pub(super) fn faults_of(&self, id: TestId) -> impl Iterator<Item = &Unblamed> {
        self.fault_numbers.get(&id).into_iter().flatten().map(|&number| &self.faults[number])
    }

    /// What becomes of a test that has had an attempt.
    pub fn next(&self, id: TestId) -> Option<Next> {
        self.next[id.0]
    }

    pub(super) fn runs_again(&self, id: TestId) -> bool {
        self.next(id).is_none_or(Next::runs_again)
    }

    /// The tests that have yet to run, or to run again.
    pub fn open_tests(&self) -> impl Iterator<Item = TestId> {
        self.plan.ids().filter(|&id| self.runs_again(id))
    }

    pub fn provisional(&self) -> impl Iterator<Item = TestId> {
        self.plan.ids().filter(|&id| self.next(id) == Some(Next::Provisional))
    }

    /// Whether a test has a verdict that nothing can change any more.
    pub fn is_final(&self, id: TestId) -> bool {
        let is_red = self.failures() + self.counted.error > 0;
        let is_settled = self.next(id) == Some(Next::Done) || (is_red && !self.runs_again(id));
        // A failure stands whatever a rerun for its coverage data shows.
        let may_change = self.awaits_coverage(id) && self.verdict(id).is_some_and(Verdict::is_good);
        self.finished_at().is_some()
            || (is_settled
                && !may_change
                && self.faults_of(id).all(|it| it.state != Explanation::Undecided))
    }

    pub fn verdict(&self, id: TestId) -> Option<Verdict> {
        self.verdict_by(id, |_| true)
    }

    /// A test's verdict by only the cases that `counts` accepts.
    pub(super) fn verdict_by(&self, id: TestId, counts: impl Fn(&Case) -> bool) -> Option<Verdict> {
        if self.runs_again(id) && self.finished_at().is_none() {
            return None;
        }
        Some(match verdict(self.outcomes(id), counts).map_or(Verdict::Cancelled, |it| it.verdict) {
            verdict if verdict.is_good() && self.runs_again(id) => Verdict::Cancelled,
            Verdict::Passed if self.flaky_by(id).is_some() => Verdict::Flaky,
            verdict => verdict,
        })
    }

    pub(super) fn judgement(&self, id: TestId) -> Option<Judgement<'_>> {
        let judgement = verdict(self.outcomes(id), |_| true)?;
        let is_over = !self.runs_again(id) || judgement.verdict.is_failure();
        is_over.then_some(judgement)
    }

    /// The cases of the attempt that a test's verdict rests on.
    pub fn cases(&self, id: TestId) -> Vec<Case> {
        let mut all =
            self.judgement(id).map(|it| cases(self.outcomes(id), it.attempt)).unwrap_or_default();
        for case in &mut all {
            case.quarantined = self.plan.quarantine_of_case(id, &case.name).is_some();
        }
        all
    }

    /// What `rerun` takes: the units with a test that did not pass or that shared a process with a problem.
    pub fn unsuccessful(&self) -> impl Iterator<Item = TestId> {
        let bad = self.plan.ids().filter(|&id| !self.verdict(id).is_some_and(Verdict::is_good));
        let workers = self.problems().filter(|it| it.execution.outcomes.is_empty());
        let workers: HashSet<_> = workers.map(|it| &it.execution.pod.job).collect();
        let assignments =
            self.executions().filter(|execution| workers.contains(&execution.pod.job));
        let shared = self
            .problems()
            .flat_map(|it| it.tests)
            .copied()
            .chain(assignments.flat_map(Execution::tests));
        let units: HashSet<_> = bad.chain(shared).map(|id| self.plan.unit_key(id)).collect();
        self.plan.ids().filter(move |&id| units.contains(&self.plan.unit_key(id)))
    }

    /// The exit code that the verdicts so far call for.
    pub fn exit_by_tests(&self) -> Exit {
        // The tests that a shared fault cost may all be in quarantine.
        let is_broken = self.summary.error > 0 && matches!(self.stop, Some(Stop::SharedFault(_)));
        match Exit::of(self.counted, self.plan.settings.fail_on_flaky) {
            Exit::Success if is_broken => Exit::Incomplete,
            exit => exit,
        }
    }

    /// The run's exit code. A run is green only with every fault explained, every pass proven, and
    /// all its coverage data merged.
    pub fn exit(&self) -> Exit {
        let is_in_doubt = || {
            self.open_faults().next().is_some()
                || self.provisional().next().is_some()
                || self.needs_coverage_merged()
                || self.coverage().iter().any(|it| it.error.is_some())
        };
        match self.exit_by_tests() {
            _ if self.coverage().iter().any(Coverage::is_under_floor) => Exit::TestsFailed,
            Exit::Success if is_in_doubt() => Exit::Incomplete,
            exit => exit,
        }
    }
}
