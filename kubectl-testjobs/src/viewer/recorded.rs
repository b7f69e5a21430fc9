//! A view of a run that has a record.

use std::collections::BTreeMap;

use super::onlooker::{self, Onlooker};
use crate::cluster::{Record, workloads};
use crate::engine::{Judgement, Sighting};
use crate::plan::{Blueprint, TestId};
use crate::record::{Entry, Ledger};
use crate::run::{Run, State};

pub struct Recorded {
    pub record: Record,
    pub blueprint: Blueprint,
    /// As of the last look.
    pub state: State,
    ledger: Ledger,
    onlooker: Onlooker,
    /// By Job: the verdicts of tests that ended with no driver there to store them.
    unstored: BTreeMap<String, (Vec<TestId>, Entry)>,
}

impl Recorded {
    pub async fn open(record: Record) -> anyhow::Result<Self> {
        let head = record.read().await?.head;
        let blueprint = record.blueprint(&head).await?;
        let ledger = Ledger::new(blueprint.plan.clone());
        let state = head.state(record.cluster().now());
        Ok(Self {
            record,
            blueprint,
            state,
            ledger,
            onlooker: Onlooker::default(),
            unstored: BTreeMap::new(),
        })
    }

    pub async fn into_parts(mut self) -> anyhow::Result<(Blueprint, Ledger)> {
        self.catch_up().await?;
        Ok((self.blueprint, self.ledger))
    }

    pub async fn look(&mut self) -> anyhow::Result<Run> {
        let (cluster, identity, namer) =
            (self.record.cluster().clone(), self.record.identity(), self.record.namer());
        // Jobs before the journal: a Job that is gone by then has its verdict there.
        let snapshot = if self.state.is_over() {
            None
        } else {
            Some(workloads::list(&cluster, &self.record.uid, &self.blueprint.plan.container).await?)
        };
        self.catch_up().await?;
        let ledger = &self.ledger;
        let Some(snapshot) = snapshot.filter(|_| ledger.finished_at().is_none()) else {
            return Ok(ledger.run(&identity, self.state));
        };
        let as_of = snapshot.as_of;
        let is_current = |job: &str, tests: &[TestId]| {
            let open = |&test: &TestId| {
                test.0 < ledger.plan().tests.len() && ledger.verdict(test).is_none()
            };
            !tests.is_empty() && tests.iter().all(open) && namer.is_name(job, ledger, tests)
        };
        self.unstored.retain(|job, (tests, _)| is_current(job, tests));
        self.onlooker.retain(is_current);
        self.onlooker.see(snapshot, |job| {
            (is_current(&job.name, &job.tests) && !self.unstored.contains_key(&job.name))
                .then(|| job.tests.clone())
        });
        self.onlooker.diagnose(&cluster).await;
        if self.state != State::Running {
            let certain = |tests: &[TestId], seen: &Sighting| match seen
                .judge(onlooker::limits(ledger, Some(tests[0])), as_of)
            {
                Judgement::Certain(ending) => Some(ending),
                _ => None,
            };
            for entry in onlooker::entries(
                &cluster,
                &identity.id,
                ledger,
                self.onlooker.take_ended(certain),
                None,
            )
            .await
            {
                if let Entry::Job(job) = &entry {
                    self.unstored.insert(
                        job.job.clone(),
                        (job.outcomes.iter().map(|o| o.test).collect(), entry),
                    );
                }
            }
        }
        let mut shown = ledger.clone();
        for (_, entry) in self.unstored.values() {
            // Two Jobs can claim one test after a driver was replaced. The first is shown.
            if matches!(entry, Entry::Job(job) if job.outcomes.iter().all(|o| shown.verdict(o.test).is_none()))
            {
                shown.apply(entry.clone())?;
            }
        }
        let mut run = shown.run(&identity, self.state);
        self.onlooker.show(&mut run);
        Ok(run)
    }

    async fn catch_up(&mut self) -> anyhow::Result<()> {
        let reading = self.record.read().await?;
        self.state = reading.head.state(self.record.cluster().now());
        self.record.catch_up(&reading, &mut self.ledger).await
    }
}
