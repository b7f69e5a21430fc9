//! `cancel` and `delete`.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{Session, run_name};
use crate::cluster::{Cluster, Record, Resource, workloads};
use crate::console::print;
use crate::driver::{Driver, OnSignal, new_holder};
use crate::exit::Exit;
use crate::report::Reporter;
use crate::run::State;
use crate::signals::Signals;
use crate::viewer::{Found, only_ours};

/// How long the garbage collector may make no progress. A pod on a lost node never goes.
const STALL: Duration = Duration::from_mins(1);

/// Stop a run, and keep its record
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl testjobs cancel shop-7k2xq\n  kubectl testjobs cancel -l branch=old"
)]
pub struct CancelArgs {
    #[command(flatten)]
    targets: Targets,
}

/// Remove a run with its Jobs, pods and record
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl testjobs delete shop-7k2xq\n  kubectl testjobs delete -l branch=old"
)]
pub struct DeleteArgs {
    #[command(flatten)]
    targets: Targets,
    /// Return only when all of it is gone
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true", action = clap::ArgAction::Set)]
    wait: bool,
}

#[derive(Debug, clap::Args)]
struct Targets {
    /// The runs' ids
    #[arg(value_name = "RUN", value_parser = run_name, required_unless_present = "selector")]
    runs: Vec<String>,
    /// The runs whose labels match, as in kubectl
    #[arg(short = 'l', long, conflicts_with = "runs", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// Do not fail for a run that does not exist
    #[arg(long)]
    ignore_not_found: bool,
}

impl Targets {
    /// All are found before any is touched.
    async fn find(&self, cluster: &Cluster) -> anyhow::Result<Vec<Found>> {
        let mut found = Vec::new();
        for run in &self.runs {
            match Found::by_name(cluster, run).await? {
                None if !self.ignore_not_found => {
                    return Err(crate::viewer::not_found(cluster, run));
                }
                run => found.extend(run),
            }
        }
        if let Some(selector) = self.selector.as_deref() {
            found.extend(
                Record::list(cluster, Some(selector))
                    .await?
                    .into_iter()
                    .map(|run| Found::Recorded(run.record)),
            );
            let foreign = workloads::foreign_runs(cluster, Some(selector)).await?;
            found.extend(foreign.into_iter().map(|((_, name), jobs)| Found::Foreign(name, jobs)));
            if found.is_empty() {
                cluster
                    .console()
                    .note(format!("No runs found in {} namespace.", cluster.namespace()));
            }
        }
        Ok(found)
    }
}

impl CancelArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let mut records = Vec::new();
        for found in self.targets.find(&session.cluster()?).await? {
            match found {
                Found::Recorded(record) => records.push(record),
                Found::Foreign(name, _) if self.targets.selector.is_none() => {
                    return Err(only_ours(&name, "cancel"));
                }
                Found::Foreign(name, _) => session.console.warn(only_ours(&name, "cancel")),
            }
        }
        let mut begun = Vec::new();
        for record in records {
            if record.is_unborn().await? {
                record.delete().await?;
                print(|out| writeln!(out, "run {} cancelled", record.id))?;
            } else {
                record.request_cancel().await?;
                begun.push(record);
            }
        }
        let mut signals = Signals::listen()?;
        for record in begun {
            // A run with no driver gets this one. Of the logs, the record keeps the tails.
            let blueprint =
                signals.abort(async { record.blueprint(&record.read().await?.head).await }).await?;
            let (holder, folder) = (new_holder(), tempfile::tempdir()?);
            let mut reporter = Reporter::quiet(session.console.clone());
            let mut driver =
                Driver::new(record.clone(), &blueprint, &holder, folder.path(), &mut reporter);
            match driver.attend(&mut signals, OnSignal::Detach).await {
                (Some(signal), _) => return Ok(signal),
                (None, result) => result?,
            }
            let state = driver.ledger.overview(&record.identity(), State::Abandoned).state;
            let outcome =
                if state == State::Cancelled { "cancelled" } else { "had already finished" };
            print(|out| writeln!(out, "run {} {outcome}", record.id))?;
        }
        Ok(Exit::Success)
    }
}

impl DeleteArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let cluster = session.cluster()?;
        for found in self.targets.find(&cluster).await? {
            let name = match found {
                Found::Recorded(record) => {
                    delete_recorded(&record, self.wait).await?;
                    record.id.to_string()
                }
                Found::Foreign(name, jobs) => {
                    delete_foreign(&cluster, &jobs, self.wait).await?;
                    name
                }
            };
            print(|out| writeln!(out, "run {name} deleted"))?;
        }
        Ok(Exit::Success)
    }
}

pub async fn delete_recorded(record: &Record, wait: bool) -> anyhow::Result<()> {
    record.delete().await?;
    let selector = workloads::selector(&record.uid);
    let count = || async {
        let mut left = 0;
        for resource in [Resource::Jobs, Resource::Pods, Resource::ConfigMaps] {
            left += record
                .cluster()
                .list(resource, &[("labelSelector", &selector)], |_: DynamicObject| Some(()))
                .await?
                .len();
        }
        Ok(left)
    };
    if wait { until_gone(record.cluster(), count).await } else { Ok(()) }
}

async fn delete_foreign(cluster: &Cluster, jobs: &[Job], wait: bool) -> anyhow::Result<()> {
    for job in jobs {
        cluster
            .delete(Resource::Jobs, &job.name_any(), json!({"preconditions": {"uid": job.uid()}}))
            .await?;
    }
    let jobs: Vec<&Job> = jobs.iter().collect();
    let count = || async { Ok(workloads::foreign_pods(cluster, &jobs).await?.len()) };
    if wait { until_gone(cluster, count).await } else { Ok(()) }
}

async fn until_gone<F: Future<Output = anyhow::Result<usize>>>(
    cluster: &Cluster,
    count: impl Fn() -> F,
) -> anyhow::Result<()> {
    let (mut least, mut progressed) = (usize::MAX, Instant::now());
    while let left @ 1.. = count().await? {
        if left < least {
            (least, progressed) = (left, Instant::now());
        } else if progressed.elapsed() >= STALL {
            cluster.console().warn(format!("{left} objects are still being deleted"));
            break;
        } else if progressed.elapsed() >= STALL / 4 {
            cluster.console().warn("waiting for pods to stop and for the garbage collector");
        }
        sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}
