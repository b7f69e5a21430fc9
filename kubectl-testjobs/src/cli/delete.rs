//! The `delete` command.

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;

use super::targets::Targets;
use crate::console::print;
use crate::inspect::Found;
use crate::k8s::{Cluster, Resource, if_still, workloads};
use crate::model::Exit;
use crate::runner::Session;

/// Remove a run with its Jobs, pods and record
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl testjobs delete shop-7k2xq\n  kubectl testjobs delete -l branch=old"
)]
pub struct DeleteArgs {
    #[command(flatten)]
    targets: Targets,
    /// Return only when all of the run's objects are gone
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true", action = clap::ArgAction::Set)]
    wait: bool,
}

impl DeleteArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let cluster = session.cluster()?;
        for found in self.targets.find(&cluster).await? {
            let name = match found {
                Found::Recorded(record) => {
                    record.delete_all(self.wait).await?;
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

async fn delete_foreign(cluster: &Cluster, jobs: &[Job], wait: bool) -> anyhow::Result<()> {
    for job in jobs {
        cluster.delete(Resource::Jobs, &job.name_any(), if_still(job.uid(), None)).await?;
    }
    let jobs: Vec<&Job> = jobs.iter().collect();
    let count = || async { Ok(workloads::foreign_pods(cluster, &jobs).await?.len()) };
    if wait { workloads::until_gone(cluster, count).await } else { Ok(()) }
}
