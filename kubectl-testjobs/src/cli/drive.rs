//! The hidden `drive` command, which the Job of `submit --driver-image` runs.

use std::path::PathBuf;
use std::sync::Arc;

use testjobs_common::naming::RunId;

use crate::k8s::preflight;
use crate::model::Exit;
use crate::runner::{OnSignal, RunClient, Session};
use crate::store::Record;

/// Drive a run from inside the cluster, and exit with 0 once the run is over, whatever its result
#[derive(Debug, clap::Args)]
pub struct DriveArgs {
    run: RunId,
    #[arg(long)]
    results_dir: PathBuf,
}

impl DriveArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let Some(record) = Record::open(&session.cluster()?, &self.run).await? else {
            return Ok(Exit::Success);
        };
        let plan = Arc::new(record.plan(&record.read().await?.head).await?.plan);
        preflight::require_rights(record.cluster(), &plan).await?;
        let mut client = RunClient::new(self.run.as_str(), Some(self.results_dir), None)?;
        client.run_in_cluster();
        let (exit, run) = client.drive_and_report(session, record, &plan, OnSignal::Detach).await;
        Ok(if run.state.is_over() { Exit::Success } else { exit })
    }
}
