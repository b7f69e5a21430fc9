//! Reads the state of a run that has a record.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::observer::{self, JobObserver};
use crate::engine::Pins;
use crate::journal::{Entry, Ledger};
use crate::k8s::workloads;
use crate::model::{PartId, Plan, Run, State, TestId};
use crate::observe::{JobState, Judgement, Limits};
use crate::store::Record;

pub struct Recorded {
    pub record: Record,
    pub plan: Arc<Plan>,
    pub can_be_driven: bool,
    /// The run's state at the last refresh.
    pub state: State,
    ledger: Ledger,
    observer: JobObserver,
    /// The part of each Job, for Jobs outside the first part.
    parts: BTreeMap<String, PartId>,
    /// The verdicts, by Job, of tests that ended while no driver was there to store them.
    unstored: BTreeMap<String, (Vec<TestId>, Entry)>,
    /// The image digests by which `unstored` was judged.
    pins: Pins,
    /// The length of the journal when `pins` was initialised.
    pins_from: usize,
}

impl Recorded {
    pub async fn open(record: Record) -> anyhow::Result<Self> {
        let head = record.read().await?.head;
        let stored = record.plan(&head).await?;
        let (can_be_driven, plan) = (stored.can_be_driven(), Arc::new(stored.plan));
        let ledger = Ledger::new(plan.clone());
        let state = head.state(record.cluster().now());
        Ok(Self {
            record,
            plan,
            can_be_driven,
            state,
            pins: Pins::new(&ledger),
            pins_from: 0,
            ledger,
            observer: JobObserver::default(),
            parts: BTreeMap::new(),
            unstored: BTreeMap::new(),
        })
    }

    pub async fn into_parts(mut self) -> anyhow::Result<(Arc<Plan>, Ledger)> {
        self.catch_up().await?;
        Ok((self.plan, self.ledger))
    }

    pub async fn refresh(&mut self) -> anyhow::Result<Run> {
        let run = self.read().await?;
        for (test, result) in
            self.plan.tests.iter().zip(run.tests.iter()).filter(|(it, _)| it.part.0 > 0)
        {
            let jobs = result.attempts.iter().filter_map(|attempt| attempt.job.clone());
            self.parts.extend(jobs.map(|job| (job, test.part)));
        }
        Ok(run)
    }

    async fn read(&mut self) -> anyhow::Result<Run> {
        let (cluster, identity, namer) =
            (self.record.cluster().clone(), self.record.identity(), self.record.namer());
        // The Jobs are read before the journal, so a Job that is already gone has its verdict in
        // the journal.
        let snapshot = if self.state.is_over() {
            None
        } else {
            Some(workloads::list(&cluster, &self.record.uid, &self.plan).await?)
        };
        self.catch_up().await?;
        let ledger = &self.ledger;
        let Some(snapshot) = snapshot.filter(|_| ledger.finished_at().is_none()) else {
            return Ok(ledger.run(&identity, self.state));
        };
        if self.state != State::Running && self.pins_from != ledger.entries().len() {
            // A driver has added to the journal, and may have pinned another digest.
            (self.pins, self.pins_from) = (Pins::new(ledger), ledger.entries().len());
            self.unstored.clear();
        }
        let as_of = snapshot.as_of;
        let is_current =
            |job: &str, tests: &[TestId]| observer::is_current(&namer, ledger, job, tests);
        self.unstored.retain(|job, (tests, _)| is_current(job, tests));
        self.observer.retain(is_current);
        self.observer.see(snapshot, |job| {
            (is_current(&job.name, &job.tests) && !self.unstored.contains_key(&job.name))
                .then(|| job.tests.clone())
        });
        self.observer.diagnose(&cluster).await;
        if self.state != State::Running {
            let certain = |tests: &[TestId], seen: &JobState| match seen
                .judge(Limits::of(ledger.plan(), tests), as_of)
            {
                Judgement::Certain(ending) => Some(ending),
                _ => None,
            };
            let ended = self.observer.take_ended(certain);
            for job in &ended {
                let part = ledger.plan().part_of(job.tests[0]);
                let image_id = job.ending.pod.as_ref().and_then(|pod| pod.image_id.as_deref());
                self.pins.see(part, image_id);
                self.pins.note_use(part, image_id);
            }
            let digests = self.pins.digests();
            for entry in observer::entries(&cluster, ledger, digests, ended, None).await {
                if let Entry::Ended(job) = &entry {
                    self.unstored.insert(
                        job.pod.job.clone(),
                        (job.outcomes.iter().map(|o| o.test).collect(), entry),
                    );
                }
            }
        }
        let mut shown = ledger.clone();
        for (_, entry) in self.unstored.values() {
            // After a driver was replaced, two Jobs can have run the same test. The first Job's
            // verdict is shown.
            if matches!(entry, Entry::Ended(job) if job.outcomes.iter().all(|o| shown.verdict(o.test).is_none()))
            {
                shown.apply(entry.clone())?;
            }
        }
        let mut run = shown.run(&identity, self.state);
        self.observer.show(&mut run);
        Ok(run)
    }

    /// The name of the test's container in one of the run's Jobs.
    pub fn container(&self, job: &str) -> &str {
        let part = self.parts.get(job).copied().unwrap_or_default();
        &self.plan.part(part).container
    }

    async fn catch_up(&mut self) -> anyhow::Result<()> {
        let reading = self.record.read().await?;
        self.state = reading.head.state(self.record.cluster().now());
        self.record.catch_up(&reading, &mut self.ledger).await
    }
}
