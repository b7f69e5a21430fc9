//! Reads runs without changing them, for `status`, `logs`, `list` and a `wait` that only follows.

mod foreign;
mod observer;
mod output;
mod recorded;
mod size;
#[cfg(test)]
mod tests;
mod waits;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;

pub use self::foreign::Foreign;
pub use self::output::without_marks;
pub use self::recorded::Recorded;
pub use self::size::parse_size;
pub use self::waits::Waits;
use crate::console::command;
use crate::journal::Ledger;
use crate::k8s::{Cluster, workloads};
use crate::model::{Exit, Plan, Run};
use crate::store::Record;

/// The pause between two reads. Viewers poll instead of watching, so they cannot miss an event.
pub const POLL: Duration = Duration::from_secs(1);

/// What a name on the command line refers to.
pub enum Found {
    Recorded(Record),
    /// Test Jobs that other clients created, and the name of their run.
    Foreign(String, Vec<Job>),
}

/// Reads the current state of either kind of run.
pub enum Viewer {
    Recorded(Box<Recorded>),
    Foreign(Box<Foreign>),
}

impl Found {
    pub async fn by_name(cluster: &Cluster, name: &str) -> anyhow::Result<Option<Self>> {
        if let Ok(id) = name.parse()
            && let Some(record) = Record::open(cluster, &id).await?
        {
            return Ok(Some(Self::Recorded(record)));
        }
        let jobs = workloads::foreign_jobs(cluster, name).await?;
        Ok((!jobs.is_empty()).then(|| Self::Foreign(name.to_owned(), jobs)))
    }
}

impl Viewer {
    pub async fn find(cluster: &Cluster, name: &str) -> anyhow::Result<Self> {
        let found = Found::by_name(cluster, name).await?.ok_or_else(|| not_found(cluster, name))?;
        Self::open(cluster, found).await
    }

    pub async fn open(cluster: &Cluster, found: Found) -> anyhow::Result<Self> {
        match found {
            Found::Recorded(record) => match Recorded::open(record.clone()).await {
                Err(_) if record.is_incomplete().await.unwrap_or(false) => anyhow::bail!(
                    "the creation of run {0} was cut off, and it ran no test: start it again, or \
                     remove it with `{1}`",
                    record.id,
                    command("delete", &[record.id.as_str()])
                ),
                opened => Ok(Self::Recorded(Box::new(opened?))),
            },
            Found::Foreign(name, jobs) => {
                Ok(Self::Foreign(Box::new(Foreign::new(cluster.clone(), name, &jobs))))
            }
        }
    }

    /// Reads the run as it is now, including the attempts that are in progress.
    pub async fn refresh(&mut self) -> anyhow::Result<Run> {
        match self {
            Self::Recorded(recorded) => recorded.refresh().await,
            Self::Foreign(foreign) => {
                foreign.refresh(None).await?;
                Ok(foreign.run())
            }
        }
    }

    /// The name of the test's container in one of the run's Jobs.
    pub fn container(&self, job: &str) -> &str {
        match self {
            Self::Recorded(recorded) => recorded.container(job),
            Self::Foreign(foreign) => foreign.container(job),
        }
    }

    /// Returns the plan and the stored verdicts. `command` is named in the error if the run has no
    /// record.
    pub async fn into_recorded(self, command: &str) -> anyhow::Result<(Arc<Plan>, Ledger)> {
        match self {
            Self::Recorded(recorded) => recorded.into_parts().await,
            Self::Foreign(foreign) => Err(only_ours(&foreign.identity.id, command)),
        }
    }
}

pub fn not_found(cluster: &Cluster, name: &str) -> anyhow::Error {
    Exit::BadInput.because(format!(
        "run {name} not found in namespace {}: `kubectl testjobs list -A` shows all runs",
        cluster.namespace()
    ))
}

pub fn too_old_to_drive(name: &str) -> anyhow::Error {
    Exit::BadInput.because(format!(
        "run {name} has a record of version 1, which this release can read but not continue. \
         Stop it with `{}`, and run what has not passed with `{}`",
        command("cancel", &[name]),
        command("rerun", &[name])
    ))
}

pub fn only_ours(name: &str, command: &str) -> anyhow::Error {
    Exit::BadInput.because(format!(
        "cannot {command} run {name}: another client made its Jobs, which only `delete` changes"
    ))
}
