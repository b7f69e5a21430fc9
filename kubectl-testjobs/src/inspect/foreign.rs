//! Presents test Jobs that other clients created as a run, with one test for each Job.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;

use super::observer::{self, JobObserver};
use super::size::{self, JOIN_TIMEOUT};
use crate::engine::{Ended, Evidence, grade};
use crate::journal::{Entry, Identity, Ledger};
use crate::k8s::{Cluster, workloads};
use crate::model::{
    Cause, End, Execution, Exit, Notice, Plan, Pod, Reason, Run, State, Test, brief, since,
};
use crate::observe::{JobView, Snapshot};
use crate::report::folder;

pub struct Foreign {
    cluster: Cluster,
    pub identity: Identity,
    /// The ledger exists only in memory, since such a run has no record.
    pub ledger: Ledger,
    observer: JobObserver,
    /// Every Job seen so far, with the name of its test's container.
    containers: HashMap<String, String>,
    /// The number of Jobs in the run, if `--expect` or an annotation states it.
    size: Option<usize>,
    /// Whether one of the run's Jobs could have expired before the first refresh.
    may_have_lost_one: bool,
    join_timeout: Duration,
    /// When this client began to wait for the run, if the client is `wait`.
    awaited_since: Option<Timestamp>,
}

impl Foreign {
    /// The run has no tests until the first [`Self::refresh`].
    pub fn new(cluster: Cluster, name: String, jobs: &[Job]) -> Self {
        let image = jobs.first().and_then(|job| workloads::foreign_container(job)?.image.clone());
        let mut plan = Plan::new(image.unwrap_or_default(), Vec::new());
        plan.settings.infra_retries = 0;
        let started_at = jobs
            .iter()
            .filter_map(Job::creation_timestamp)
            .map(|time| time.0)
            .min()
            .unwrap_or_else(|| cluster.now());
        Self {
            identity: Identity { id: name, namespace: cluster.namespace().to_owned(), started_at },
            cluster,
            ledger: Ledger::new(Arc::new(plan)),
            observer: JobObserver::default(),
            containers: HashMap::new(),
            size: None,
            may_have_lost_one: false,
            join_timeout: JOIN_TIMEOUT,
            awaited_since: None,
        }
    }

    /// Starts the join timeout for missing Jobs now, however long ago the other Jobs ended.
    pub fn await_members(&mut self, size: Option<usize>, join_timeout: Option<Duration>) {
        self.size = size;
        self.join_timeout = join_timeout.unwrap_or(JOIN_TIMEOUT);
        self.awaited_since = Some(self.cluster.now());
    }

    /// The runs with a Job whose labels match `selector`.
    pub async fn list(cluster: &Cluster, selector: Option<&str>) -> anyhow::Result<Vec<Self>> {
        let as_of = cluster.now();
        let mut runs = workloads::foreign_runs(cluster, selector).await?;
        if selector.is_some() && !runs.is_empty() {
            // A run is judged by all of its Jobs, not only by those that match the selector.
            let mut whole = workloads::foreign_runs(cluster, None).await?;
            whole.retain(|run, _| runs.contains_key(run));
            runs = whole;
        }
        let runs: Vec<_> = runs.into_iter().collect();
        let (mut listed, mut doubtful) = (Vec::new(), Vec::new());
        for runs in runs.chunk_by(|a, b| a.0.0 == b.0.0) {
            let cluster = cluster.in_namespace(Some(runs[0].0.0.clone()));
            let mut pods = workloads::foreign_pods(
                &cluster,
                &runs.iter().flat_map(|(_, jobs)| jobs).collect::<Vec<_>>(),
            )
            .await?;
            for ((_, name), jobs) in runs {
                let pods = pods
                    .extract_if(.., |pod| {
                        jobs.iter().any(|job| job.metadata.name.as_ref() == Some(&pod.job))
                    })
                    .collect();
                let mut run = Self::new(cluster.clone(), name.clone(), jobs);
                run.see(jobs, Snapshot { as_of, jobs: Vec::new(), pods }, None).await?;
                run.may_have_lost_one = size::may_have_lost_one(jobs, as_of);
                if run.size.is_none() && run.may_have_lost_one {
                    doubtful.push(name.as_str());
                }
                listed.push(run);
            }
        }
        if !doubtful.is_empty() {
            cluster.console().warn(size::expiry_warning(&doubtful.join(" or ")));
        }
        Ok(listed)
    }

    /// Judges the Jobs that have ended, and saves their logs in `folder`. More Jobs may still join
    /// the run.
    pub async fn refresh(&mut self, folder: Option<&Path>) -> anyhow::Result<()> {
        let as_of = self.cluster.now();
        let jobs = workloads::foreign_jobs(&self.cluster, &self.identity.id).await?;
        let pods = workloads::foreign_pods(&self.cluster, &jobs.iter().collect::<Vec<_>>()).await?;
        // Only a Job that expired before the first refresh can have been missed.
        let doubtful = self.containers.is_empty() && size::may_have_lost_one(&jobs, as_of);
        self.may_have_lost_one |= doubtful;
        self.see(&jobs, Snapshot { as_of, jobs: Vec::new(), pods }, folder).await?;
        if doubtful && self.size.is_none() {
            self.cluster.console().warn(size::expiry_warning(&self.identity.id));
        }
        Ok(())
    }

    async fn see(
        &mut self,
        jobs: &[Job],
        mut snapshot: Snapshot,
        folder: Option<&Path>,
    ) -> anyhow::Result<()> {
        match size::stated(jobs) {
            Ok(stated) => self.size = self.size.max(stated),
            Err(why) if self.awaited_since.is_some() && self.size.is_none() => {
                return Err(
                    Exit::BadInput.because(format!("{why}. Fix the annotation, or give --expect"))
                );
            }
            Err(why) => self.cluster.console().warn(why),
        }
        let mut new = HashMap::new();
        for job in jobs {
            let container =
                workloads::foreign_container(job).map(|container| container.name.clone());
            if self.containers.insert(job.name_any(), container.unwrap_or_default()).is_none() {
                new.insert(job.name_any(), vec![self.ledger.add_test(Test::named(job.name_any()))]);
            }
        }
        if let Some(folder) = folder.filter(|_| !new.is_empty()) {
            folder::claim(folder, &self.identity, new.keys().cloned());
        }
        let as_of = snapshot.as_of;
        snapshot.jobs = jobs.iter().map(JobView::of).collect();
        self.observer.see(snapshot, |job| new.remove(&job.name));
        self.observer.diagnose(&self.cluster).await;
        let limits = observer::foreign_limits(&self.ledger);
        let ended = self.observer.take_ended(|_, seen| seen.judge(limits, as_of).ending().cloned());
        for entry in
            observer::entries(&self.cluster, &self.ledger, self.ledger.digests(), ended, folder)
                .await
        {
            self.ledger.apply(entry)?;
        }
        if self.ledger.open_tests().next().is_some() {
            return Ok(());
        }
        let end = self.ledger.executions().filter_map(|job| job.finished_at).max();
        let created = self.ledger.executions().filter_map(|it| it.pod.created_at).max();
        let last_activity = end.max(created).max(self.awaited_since).unwrap_or(as_of);
        if self.missing() == 0 || since(last_activity, as_of) >= self.join_timeout {
            self.give_up_missing()?;
            self.ledger.apply(Entry::Finished(end.unwrap_or(as_of)))?;
        }
        Ok(())
    }

    fn missing(&self) -> usize {
        self.size.unwrap_or(0).saturating_sub(self.ledger.plan().tests.len())
    }

    fn give_up_missing(&mut self) -> anyhow::Result<()> {
        let (seen, size) = (self.ledger.plan().tests.len(), self.size.unwrap_or(0));
        let message = format!(
            "only {seen} of the run's {size} Jobs were seen: this one was never created, or has \
             expired or been deleted. Create it sooner, or give it a longer ttlSecondsAfterFinished"
        );
        let end = End::CannotStart(Cause::new(Reason::Missing, message));
        for number in 1..=self.missing() {
            // No Job can have this name.
            let job = format!("(missing-{number})");
            let test = self.ledger.add_test(Test::named(job.clone()));
            let facts = Execution {
                name: job.clone(),
                pod: Pod { job, ..Pod::default() },
                ..Execution::default()
            };
            let (tests, evidence) = ([test], Evidence::default());
            let ended = Ended::new(facts, &tests, &end, &evidence);
            let entry = grade(&self.ledger, ended);
            self.ledger.apply(Entry::Ended(Box::new(entry)))?;
        }
        Ok(())
    }

    /// A message for the user, if the run waits only for Jobs that do not exist.
    pub fn missing_jobs_message(&self) -> Option<String> {
        (self.missing() > 0 && self.ledger.open_tests().next().is_none()).then(|| {
            format!(
                "run {} has {} of its {} Jobs: waiting up to {} for the rest (--join-timeout)",
                self.identity.id,
                self.ledger.plan().tests.len(),
                self.size.unwrap_or(0),
                brief(self.join_timeout)
            )
        })
    }

    pub fn overview(&self) -> Run {
        let mut run = self.ledger.overview(&self.identity, State::Running);
        run.summary.tests.total += self.missing();
        self.with_expiry_warning(run)
    }

    /// The run's exit code. A Job that may have expired unseen prevents a pass, but does not hide a
    /// failure that was seen.
    pub fn exit(&self) -> Exit {
        match self.ledger.exit() {
            Exit::Success if self.may_have_lost_one && self.size.is_none() => Exit::Incomplete,
            exit => exit,
        }
    }

    fn with_expiry_warning(&self, mut run: Run) -> Run {
        if run.exit_code.is_some_and(|code| code != self.exit() as u8) {
            run.exit_code = Some(self.exit() as u8);
            run.message = Some(size::expiry_warning(&self.identity.id));
        }
        run
    }

    pub fn run(&self) -> Run {
        let mut run = self.ledger.run(&self.identity, State::Running);
        run.summary.tests.total += self.missing();
        self.observer.show(&mut run);
        self.with_expiry_warning(run)
    }

    pub fn notices(&self) -> Vec<Notice> {
        self.observer.notices(self.cluster.now())
    }

    pub fn container(&self, job: &str) -> &str {
        self.containers.get(job).map_or("", String::as_str)
    }
}
