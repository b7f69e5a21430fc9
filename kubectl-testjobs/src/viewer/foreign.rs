//! A view of test Jobs that other clients made, as a run with a test for each.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;

use super::onlooker::{self, Onlooker};
use crate::cluster::{Cluster, workloads};
use crate::engine::{JobView, Notice, Snapshot};
use crate::plan::{Plan, Test};
use crate::record::{Entry, Identity, Ledger};
use crate::run::{Run, State};

pub struct Foreign {
    cluster: Cluster,
    pub identity: Identity,
    /// In memory only: such a run has no record.
    pub ledger: Ledger,
    onlooker: Onlooker,
    /// Every Job seen so far, with its test's container.
    containers: HashMap<String, String>,
}

impl Foreign {
    /// Has no tests until it first looks.
    pub fn new(cluster: Cluster, name: String, jobs: &[Job]) -> Self {
        let image = jobs.first().and_then(|job| workloads::foreign_container(job)?.image.clone());
        let mut plan = Plan::new(image.unwrap_or_default(), Vec::new());
        plan.settings.infra_retries = 0;
        let started_at = jobs
            .iter()
            .filter_map(Job::creation_timestamp)
            .map(|time| time.0)
            .min()
            .unwrap_or_default();
        Self {
            identity: Identity { id: name, namespace: cluster.namespace().to_owned(), started_at },
            cluster,
            ledger: Ledger::new(Arc::new(plan)),
            onlooker: Onlooker::default(),
            containers: HashMap::new(),
        }
    }

    /// The runs with a Job whose labels match `selector`.
    pub async fn list(cluster: &Cluster, selector: Option<&str>) -> anyhow::Result<Vec<Self>> {
        let as_of = cluster.now();
        let runs: Vec<_> = workloads::foreign_runs(cluster, selector).await?.into_iter().collect();
        let mut listed = Vec::new();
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
                listed.push(run);
            }
        }
        Ok(listed)
    }

    /// Judges what has ended, and saves its logs in `folder`. Jobs may still join the run.
    pub async fn look(&mut self, folder: Option<&Path>) -> anyhow::Result<()> {
        let as_of = self.cluster.now();
        let jobs = workloads::foreign_jobs(&self.cluster, &self.identity.id).await?;
        let pods = workloads::foreign_pods(&self.cluster, &jobs.iter().collect::<Vec<_>>()).await?;
        self.see(&jobs, Snapshot { as_of, jobs: Vec::new(), pods }, folder).await
    }

    async fn see(
        &mut self,
        jobs: &[Job],
        mut snapshot: Snapshot,
        folder: Option<&Path>,
    ) -> anyhow::Result<()> {
        let mut new = HashMap::new();
        for job in jobs {
            let container =
                workloads::foreign_container(job).map(|container| container.name.clone());
            if self.containers.insert(job.name_any(), container.unwrap_or_default()).is_none() {
                new.insert(job.name_any(), vec![self.ledger.add_test(Test::named(job.name_any()))]);
            }
        }
        let as_of = snapshot.as_of;
        snapshot.jobs = jobs.iter().map(JobView::of).collect();
        self.onlooker.see(snapshot, |job| new.remove(&job.name));
        let limits = onlooker::limits(&self.ledger, None);
        let ended = self.onlooker.take_ended(|_, seen| seen.judge(limits, as_of).ending().cloned());
        for entry in
            onlooker::entries(&self.cluster, &self.identity.id, &self.ledger, ended, folder).await
        {
            self.ledger.apply(entry)?;
        }
        if self.ledger.open_tests().next().is_none() {
            let end = self.ledger.jobs().filter_map(|job| job.finished_at).max();
            self.ledger.apply(Entry::Finished(end.unwrap_or(as_of)))?;
        }
        Ok(())
    }

    pub fn overview(&self) -> Run {
        self.ledger.overview(&self.identity, State::Running)
    }

    pub fn run(&self) -> Run {
        let mut run = self.ledger.run(&self.identity, State::Running);
        self.onlooker.show(&mut run);
        run
    }

    pub fn notices(&self) -> Vec<Notice> {
        self.onlooker.notices()
    }

    pub fn container(&self, job: &str) -> &str {
        self.containers.get(job).map_or("", String::as_str)
    }
}
