//! Passes the logs and artifacts of failures from a driver in the cluster to `wait`, by way of the
//! run's record.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::journal::{Ledger, artifacts_path, log_path, sidecar_path};
use crate::model::Execution;
use crate::store::Record;
use crate::store::evidence::StoredEvidence;

/// The pause between checks for files. Sidecars' logs and a worker's artifacts arrive some time
/// after the verdict.
const RECHECK_PAUSE: Duration = Duration::from_secs(2);
const FINISH_LIMIT: Duration = Duration::from_mins(2);

/// The paths that an execution has written in the results folder, or none if nothing went wrong.
fn paths(execution: &Execution) -> Vec<String> {
    if execution.fault.is_none() && execution.outcomes.iter().all(|it| it.verdict.is_good()) {
        return Vec::new();
    }
    let job = &execution.pod.job;
    let log = execution.log.then(|| log_path(&execution.name));
    let artifacts = execution.artifacts.then(|| artifacts_path(job));
    let sidecars = execution.pod.sidecars.then(|| sidecar_path(job));
    [log, artifacts, sidecars].into_iter().flatten().collect()
}

/// Uploads the files of each execution in the background, once the execution is in the journal.
pub struct LogUploader {
    paths: mpsc::UnboundedSender<String>,
    /// The number of journal entries whose files have been queued.
    seen: usize,
    task: JoinSet<()>,
}

impl LogUploader {
    pub fn start(record: Record, folder: PathBuf) -> Self {
        let ((paths, mut receiver), mut task) = (mpsc::unbounded_channel(), JoinSet::new());
        task.spawn(async move {
            let console = record.cluster().console();
            let opened = StoredEvidence::open(&record).await.inspect_err(|error| {
                console.warn(format!("cannot upload logs to the run's record: {error}"))
            });
            let (Ok(mut store), mut awaited, mut is_open) = (opened, BTreeSet::new(), true) else {
                return;
            };
            while is_open {
                let mut new = Vec::new();
                is_open =
                    timeout(RECHECK_PAUSE, receiver.recv_many(&mut new, usize::MAX)).await != Ok(0);
                awaited.extend(new);
                for path in awaited
                    .extract_if(.., |path: &String| folder.join(path).exists())
                    .collect::<Vec<_>>()
                {
                    if let Err(error) = store.put(&folder, &path).await {
                        console.warn(format!("some logs or artifacts are not stored: {error:#}"));
                    }
                }
            }
        });
        Self { paths, seen: 0, task }
    }

    pub fn queue_new(&mut self, ledger: &Ledger) {
        let new = ledger.entries()[self.seen..].iter().filter_map(|entry| entry.execution());
        new.flat_map(paths).for_each(|path| _ = self.paths.send(path));
        self.seen = ledger.entries().len();
    }

    pub async fn finish(mut self) {
        drop(self.paths);
        _ = timeout(FINISH_LIMIT, self.task.join_next()).await;
    }
}

/// Downloads the files that the run's drivers have uploaded into `folder`.
pub async fn restore(record: &Record, ledger: &Ledger, folder: &Path) -> anyhow::Result<()> {
    let store = StoredEvidence::open(record).await?;
    for path in ledger.executions().flat_map(paths) {
        store.get(folder, &path).await?;
    }
    Ok(())
}
