//! Decides which tests run again, why, and beside which others.

use std::collections::BTreeMap;

use super::Ended;
use super::attribute::{ProcessResult, State};
use crate::framework::Status;
use crate::journal::{Entry, Ledger, OpenFault};
use crate::model::Placement::{Batch, OwnJob, SameBatch};
use crate::model::{Checks, End, Exit, Next, Reason, Rerun, TestId, Unit, Verdict, Why};

/// Each attempt on a wrong node rules out that node, so this limit only guards against an endless loop.
const MOST_WRONG_IMAGES: usize = 50;

/// What a run has left of `--retries`, `--max-retries` and `--infra-retries`.
pub struct Budget<'a> {
    pub ledger: &'a Ledger,
    /// The retries that were granted and are not yet in the ledger.
    pub unstored: usize,
}

impl Budget<'_> {
    fn used(&self, test: TestId, which: impl Fn(&Rerun) -> bool) -> usize {
        self.ledger.reruns(test).iter().filter(|rerun| which(rerun)).count()
    }

    /// Takes one retry for these tests together, if each of them has one left.
    fn take_retry(&mut self, tests: &[TestId]) -> bool {
        let plan = self.ledger.plan();
        let has_one =
            |&test| self.used(test, |it| it.why == Why::Retry) < plan.retries(test) as usize;
        let used = self.ledger.retries() + self.unstored;
        let granted = tests.iter().all(has_one)
            && plan.settings.max_retries.is_none_or(|most| used < most as usize);
        self.unstored += usize::from(granted);
        granted
    }

    /// An interruption of a batch is not counted, since another test may have got the pod evicted.
    fn has_infra_retry(&self, test: TestId) -> bool {
        let used = self.used(test, |it| it.why == Why::Interrupted && !matches!(it.on, Batch(_)));
        used < self.ledger.plan().settings.infra_retries as usize
    }
}

/// Decides what comes next for each test of a process.
pub fn reschedule(mut budget: Budget<'_>, ended: &Ended<'_>, result: &ProcessResult) -> Vec<Next> {
    let (plan, tests) = (budget.ledger.plan(), ended.tests);
    if let Some(rerun) = repeat_batch(&mut budget, ended, result) {
        return vec![Next::Rerun(rerun); tests.len()];
    }
    let units = plan.units(tests);
    let is_shared = ended.is_shared(plan);
    let in_own_job = units.len() == 1 && !ended.facts.is_assignment();
    let not_run = result.tests.iter().filter(|state| **state == State::NotRun).count();
    // The next batch is always smaller than this one, so that splitting ends.
    let is_narrowed = result.tests.iter().any(|it| matches!(it, State::Running | State::Blamed(_)));
    let smaller = Batch(match units.len() {
        1 => 1,
        _ if is_narrowed => not_run,
        _ => not_run.div_ceil(2),
    });
    let is_cut_short = matches!(ended.end, End::Interrupted(_))
        || (*ended.end == End::Exited(0) && ended.evidence.log_incomplete && !is_shared);

    let mut has_failed = ended.follows_failure;
    let mut next = Vec::with_capacity(tests.len());
    for (position, (&test, state)) in tests.iter().zip(&result.tests).enumerate() {
        let rerun = match (state, ended.end) {
            (State::Failed | State::Blamed(_), _) if budget.take_retry(&[test]) => {
                Some(Why::Retry.on(OwnJob))
            }
            (State::Blamed(_), _) if is_shared => Some(Why::Isolate.on(OwnJob)),
            (State::Passed | State::Failed | State::Blamed(_) | State::Unrunnable(_), _)
            | (_, End::CannotStart(_) | End::Cancelled) => None,
            (_, End::WrongImage(_)) => {
                let on = Batch(if units.len() == 1 { 1 } else { tests.len() });
                let used = budget.used(test, |it| it.why == Why::WrongImage);
                (used < MOST_WRONG_IMAGES).then_some(Why::WrongImage.on(on))
            }
            _ if is_cut_short || *state == State::InDoubt => match units.len() {
                _ if in_own_job => {
                    budget.has_infra_retry(test).then_some(Why::Interrupted.on(OwnJob))
                }
                1 => Some(Why::Interrupted.on(Batch(1))),
                _ => Some(Why::Interrupted.on(Batch(tests.len().div_ceil(2)))),
            },
            (State::Running, _) if is_shared || result.has_failure() => {
                Some(Why::Isolate.on(OwnJob))
            }
            (State::NotRun, _) if result.fault.is_some() => Some(Why::Isolate.on(smaller)),
            // A unit goes on without the test that ended its process.
            (State::NotRun, _) if is_shared || is_narrowed || result.has_failure() => {
                Some(Why::Unfinished.on(smaller))
            }
            _ => None,
        };
        // A test may be skipped only because an earlier test did not pass.
        let is_skipped = ended.report(position).is_some_and(|it| it.status == Status::Skipped);
        let is_unproven = result.checks == Checks::Unproven || (is_skipped && has_failed);
        has_failed |= *state != State::Passed;
        next.push(match rerun {
            Some(rerun) => Next::Rerun(rerun),
            None if *state == State::Passed && is_unproven => Next::Provisional,
            None => Next::Done,
        });
    }
    for unit in units.iter().filter(|unit| unit.0.len() > 1) {
        keep_together(unit, &result.tests, ended.facts.checks, &mut next);
    }
    next
}

/// Only the same tests together can explain a fault that no test is blamed for. So the batch is
/// retried whole, and stays whole if the cluster spoils that retry.
fn repeat_batch(
    budget: &mut Budget<'_>,
    ended: &Ended<'_>,
    result: &ProcessResult,
) -> Option<Rerun> {
    let first = ended.tests[0];
    let is_retry =
        budget.ledger.next(first).and_then(Next::rerun).is_some_and(|it| it.on == SameBatch);
    let why = match (&result.fault, ended.end) {
        (Some(fault), _)
            if fault.cause.reason != Reason::OutOfMemory && budget.take_retry(ended.tests) =>
        {
            Why::Retry
        }
        (_, End::Interrupted(_))
            if is_retry && !result.has_failure() && budget.has_infra_retry(first) =>
        {
            Why::Interrupted
        }
        _ => return None,
    };
    Some(why.on(SameBatch))
}

/// A test of a unit needs the tests before it, so they share its fate. A test that has failed for
/// good is left out.
fn keep_together(Unit(members): &Unit, states: &[State], checks: Checks, next: &mut [Next]) {
    let Some(last) = members.iter().rposition(|&at| next[at] != Next::Done) else { return };
    let place = members.iter().filter_map(|&at| Some(next[at].rerun()?.on)).min();
    // The tests after a rerun may need to be verified later, which they cannot be without it.
    let last = if place.is_some() && checks == Checks::Pending { members.len() - 1 } else { last };
    for &at in &members[..=last] {
        next[at] = match (next[at], place) {
            (Next::Rerun(rerun), Some(on)) => Next::Rerun(rerun.why.on(on)),
            (own, _) if states[at] != State::Passed => own,
            (_, Some(on)) => Next::Rerun(Why::Unfinished.on(on)),
            (_, None) => Next::Provisional,
        };
    }
}

/// Finds the tests that must run again before a run with nothing left to do may end.
pub fn recheck(ledger: &Ledger) -> Vec<Entry> {
    let entries = prove_passes(ledger);
    if !entries.is_empty() {
        return entries;
    }
    // A test that has failed may be what lost its process's data, so it runs apart from the others.
    let lacking = ledger.plan().ids().filter(|&test| ledger.awaits_coverage(test));
    let (passed, failed): (Vec<_>, Vec<_>) = lacking.partition(|&test| {
        ledger.plan().test(test).unit.is_some()
            || ledger.verdict(test).is_some_and(Verdict::is_good)
    });
    let apart = (!failed.is_empty()).then(|| entry(failed, Why::Coverage.on(Batch(1))));
    apart.into_iter().chain(repeat_by_pod(ledger, passed, Why::Coverage)).collect()
}

fn entry(tests: Vec<TestId>, rerun: Rerun) -> Entry {
    Entry::Rescheduled { tests, next: Next::Rerun(rerun) }
}

/// Reschedules the tests whose passes are not yet enough to make the run green.
fn prove_passes(ledger: &Ledger) -> Vec<Entry> {
    if ledger.exit_by_tests() != Exit::Success {
        return Vec::new();
    }
    if ledger.open_faults().next().is_some() {
        let mut budget = Budget { ledger, unstored: 0 };
        let repeat =
            |it: OpenFault<'_>| Some(entry(it.tests.to_vec(), repeat_worker(&mut budget, it)?));
        return ledger.open_faults().map(repeat).collect::<Option<_>>().unwrap_or_default();
    }
    repeat_by_pod(ledger, ledger.provisional().collect(), Why::Verify)
}

/// Reschedules tests in batches like those that they last ran in. A worker's tests are spread over
/// as many batches as the run has workers.
fn repeat_by_pod(ledger: &Ledger, tests: Vec<TestId>, why: Why) -> Vec<Entry> {
    let budget = Budget { ledger, unstored: 0 };
    let mut by_pod = BTreeMap::<_, Vec<_>>::new();
    for test in tests {
        let pods =
            ledger.attempts(test).next_back().map(|(it, _)| (&it.pod.job, it.is_assignment()));
        by_pod.entry(pods).or_default().push(test);
    }
    let repeat = |(pod, tests): (Option<(_, bool)>, Vec<TestId>)| {
        let workers = ledger.plan().settings.workers.filter(|_| pod.is_some_and(|it| it.1));
        // Batches are halved each time, since a test can spoil a fixture that fails a later test.
        let earlier = tests.iter().map(|&test| budget.used(test, |it| it.why == why)).max();
        let size = tests.len().div_ceil(workers.map_or(1, |it| it.get() as usize));
        let size = if earlier > Some(0) { size.div_ceil(2) } else { size };
        entry(tests, why.on(Batch(size)))
    };
    by_pod.into_iter().map(repeat).collect()
}

/// Decides how the tests of a worker that failed after its last test can yet explain that fault.
fn repeat_worker(budget: &mut Budget<'_>, open: OpenFault<'_>) -> Option<Rerun> {
    let (ledger, tests) = (budget.ledger, open.tests);
    let plan = ledger.plan();
    let framework = plan.part_of(*tests.first()?).framework.as_ref()?;
    // A test that has failed or has run again since cannot be part of the same tests together.
    let is_waiting = |&test: &TestId| {
        let last = ledger.attempts(test).next_back().map(|(it, _)| &it.pod.job);
        ledger.next(test) == Some(Next::Provisional) && last == Some(&open.execution.name)
    };
    // With part of the log unread, the worker may have failed in a test that is not among these.
    if open.execution.log_incomplete
        || !open.execution.outcomes.is_empty()
        || !tests.iter().all(is_waiting)
    {
        return None;
    }
    if open.fault.cause.reason == Reason::OutOfMemory {
        return Some(Why::Isolate.on(Batch(tests.len().div_ceil(2))));
    }
    let bytes: usize = tests.iter().map(|&test| plan.test(test).selector().len() + 1).sum();
    (bytes <= framework.most_bytes() && budget.take_retry(tests))
        .then_some(Why::Retry.on(SameBatch))
}
