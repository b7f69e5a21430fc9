//! The runs that `cancel` and `delete` act on.

use super::run_name;
use super::which_run::{LAST_HELP, WhichRun};
use crate::inspect::Found;
use crate::k8s::{Cluster, workloads};
use crate::store::Record;

#[derive(Debug, clap::Args)]
pub struct Targets {
    /// The runs' ids
    #[arg(value_name = "RUN", value_parser = run_name, required_unless_present_any = ["selector", "last"])]
    runs: Vec<String>,
    #[arg(long, conflicts_with_all = ["runs", "selector"], help = LAST_HELP)]
    last: bool,
    /// The runs whose labels match, as in kubectl
    #[arg(short = 'l', long, conflicts_with = "runs", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub selector: Option<String>,
    /// Do not fail for a run that does not exist
    #[arg(long)]
    ignore_not_found: bool,
}

impl Targets {
    /// Finds every run first, so that a wrong name is reported before any run is changed.
    pub async fn find(&self, cluster: &Cluster) -> anyhow::Result<Vec<Found>> {
        let mut found = Vec::new();
        let last = self.last.then(|| WhichRun::last(cluster)).transpose()?;
        for run in self.runs.iter().cloned().map(WhichRun::Named).chain(last) {
            match run.look_up(cluster).await? {
                None if !self.ignore_not_found => {
                    return Err(run.not_found(cluster));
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
