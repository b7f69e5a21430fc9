//! Carries out the rounds of a [`Search`] as ordinary runs.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::future::pending;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use futures::{StreamExt, stream};
use testjobs_common::naming::RunId;

use super::{helper_run, repeat};
use crate::bisect::{Answer, Search, Set};
use crate::console::signals::Signals;
use crate::journal::{Ledger, Stop};
use crate::model::{Keep, Outcome, Plan, Reason, Settings, TestId, Verdict};
use crate::store::Record;

/// How long a round's runs outlast a client that has vanished.
const TTL: Duration = Duration::from_mins(1);

/// A test that hangs gets this long, and three times what the slowest test took in a pass.
const HANG_MARGIN: Duration = Duration::from_mins(1);

pub struct Bisection<'a> {
    record: &'a Record,
    /// The settings of every trial, and all tests of the original run.
    base: Plan,
    victim: TestId,
    /// The tests that ran before the victim when it failed, in their order.
    pub candidates: Vec<TestId>,
}

impl<'a> Bisection<'a> {
    pub async fn new(
        record: &'a Record,
        ledger: &Ledger,
        victim: TestId,
        parallelism: NonZeroU32,
        test_timeout: Option<Duration>,
    ) -> anyhow::Result<Self> {
        let failures = ledger.attempts(victim).filter(|(_, outcome)| outcome.verdict.is_failure());
        let sequences = failures
            .map(|(execution, _)| before(&ledger.sequence_up_to(execution), victim).to_vec());
        let mut candidates = sequences.max_by_key(Vec::len).unwrap_or_default();
        // One process cannot run a test twice.
        let mut names = HashSet::from([&ledger.plan().test(victim).name]);
        candidates.retain(|&it| names.insert(&ledger.plan().test(it).name));

        let mut base = repeat::base_plan(record, ledger).await?;
        repeat::load_source(record, &mut base).await?;
        let test_timeout = test_timeout.unwrap_or_else(|| timeout(ledger, victim, &candidates));
        base.settings = Settings {
            parallelism,
            test_timeout,
            run_timeout: None,
            history: None,
            keep: Keep::None,
            linger: Duration::ZERO,
            record_ttl: TTL,
            ..base.settings
        };
        base.parts.iter_mut().for_each(|it| it.overrides.test_timeout = None);
        repeat::judge_strictly(&mut base);
        Ok(Self { record, base, victim, candidates })
    }

    /// Returns the answer, and the number of rounds that it took.
    pub async fn run(&self) -> anyhow::Result<(Answer, usize)> {
        let console = self.record.cluster().console();
        let mut search =
            Search::new(self.candidates.len(), self.base.settings.parallelism.get() as usize);
        // A signal that comes between two rounds is still handled by the next.
        let mut signals = Signals::listen()?;
        for round in 1.. {
            let trials = signals.interruptible(|| search.trials())?;
            if trials.is_empty() {
                return Ok((search.answer(), round - 1));
            }
            let (count, suspects) = (trials.len(), search.suspects().len());
            console.note(match search.is_confirming() {
                true if suspects == 0 => format!("Round {round}: running it alone, {count} times"),
                true => format!("Round {round}: confirming, with {count} trials"),
                false => format!("Round {round}: {count} trials, to narrow down {suspects} tests"),
            });
            let results = Box::pin(self.try_all(&trials)).await?;
            let failed = results.iter().filter(|(_, has_failed)| *has_failed).count();
            let undecided = Some(count - results.len()).filter(|it| *it > 0);
            let undecided =
                undecided.map(|it| format!(", and got no result in {it}")).unwrap_or_default();
            console.note(format!(
                "  It failed in {failed}, passed in {}{undecided}",
                results.len() - failed
            ));
            search.learn(results);
        }
        unreachable!("the rounds are endless")
    }

    /// One run has all trials that fit a process each. Every other trial is a run with one worker.
    async fn try_all(&self, trials: &[Set]) -> anyhow::Result<Vec<(Set, bool)>> {
        let tests = |set: &Set| {
            set.iter().map(|&at| self.candidates[at]).chain([self.victim]).collect::<Vec<_>>()
        };
        let (on_workers, in_processes): (Vec<_>, Vec<_>) =
            trials.iter().map(tests).partition(|it| repeat::needs_worker(&self.base, it));
        let shared =
            (!in_processes.is_empty()).then(|| repeat::in_processes(&self.base, &in_processes));
        let plans = shared
            .into_iter()
            .chain(on_workers.iter().map(|it| repeat::on_one_worker(&self.base, it)));
        // Each run deletes itself at a signal, so none is dropped because another has failed.
        let is_stopped = Cell::new(false);
        let mut runs = stream::iter(plans.take_while(|_| !is_stopped.get()))
            .map(|plan| self.drive(plan))
            .buffer_unordered(self.base.settings.parallelism.get() as usize);
        let (mut results, mut signals) = (Ok(Vec::new()), Signals::listen()?);
        while let Some(ledger) = runs.next().await {
            results = results.and_then(|all: Vec<_>| Ok([all, self.results_of(&ledger?)].concat()));
            if let Err(stopped) = signals.interruptible(|| ()) {
                results = Err(stopped);
            }
            is_stopped.set(results.is_err());
        }
        results
    }

    async fn drive(&self, plan: Plan) -> anyhow::Result<Ledger> {
        let (id, logs) = (
            RunId::generate(&format!("{}-bisect", self.record.id), rand::random()),
            tempfile::tempdir()?,
        );
        let (cluster, plan, mut signals) =
            (self.record.cluster(), Arc::new(plan), Signals::listen()?);
        let never = async |_: &Record| pending().await;
        let (ledger, _) = Box::pin(helper_run::drive_to_ledger(
            cluster,
            &id,
            &plan,
            logs.path(),
            &mut signals,
            never,
        ))
        .await?;
        if let Some(stop @ Stop::SharedFault(_)) = ledger.stop() {
            bail!("{stop}");
        }
        Ok(ledger)
    }

    /// For each trial, the victim's first result, with the candidates that really ran before it. A
    /// candidate that crashed has ended its process, and the victim then ran in another.
    fn results_of(&self, ledger: &Ledger) -> Vec<(Set, bool)> {
        let (plan, name) = (ledger.plan(), &self.base.test(self.victim).name);
        let positions: HashMap<&str, usize> = self
            .candidates
            .iter()
            .enumerate()
            .map(|(at, &it)| (&*self.base.test(it).name, at))
            .collect();
        let is_result = |it: &Outcome| {
            (it.verdict.is_failure() || it.verdict.is_good())
                && it.reason != Some(Reason::Interrupted)
        };
        let result = |victim| {
            let (execution, outcome) = ledger.attempts(victim).find(|(_, it)| is_result(it))?;
            let sequence = ledger.sequence_up_to(execution);
            let mut set: Set = before(&sequence, victim)
                .iter()
                .map(|&it| positions[&*plan.test(it).name])
                .collect();
            set.sort_unstable();
            set.dedup();
            Some((set, !matches!(outcome.verdict, Verdict::Passed | Verdict::Skipped)))
        };
        plan.ids().filter(|&it| plan.test(it).name == *name).filter_map(result).collect()
    }
}

fn before(sequence: &[TestId], test: TestId) -> &[TestId] {
    &sequence[..sequence.iter().rposition(|&it| it == test).unwrap_or(0)]
}

/// The run's own timeout would make each round with a hang take half an hour by default.
fn timeout(ledger: &Ledger, victim: TestId, candidates: &[TestId]) -> Duration {
    let own = ledger.plan().timeout(victim);
    let seconds = |&test: &TestId| {
        ledger
            .outcomes(test)
            .find(|it| it.verdict != Verdict::Timeout && it.seconds.is_some())?
            .seconds
    };
    let has_hung = ledger.outcomes(victim).any(|it| it.verdict == Verdict::Timeout);
    let Some(alone) = seconds(&victim).filter(|_| has_hung) else { return own };
    let slowest = candidates.iter().filter_map(seconds).fold(alone, f64::max);
    own.min(HANG_MARGIN + Duration::try_from_secs_f64(3.0 * slowest).unwrap_or(own))
}
