//! Takes the evidence of what went wrong through the record, for a run with a driver in the cluster.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::journal::{Ledger, artifacts_path, log_path, sidecar_path};
use crate::model::Execution;
use crate::store::Record;
use crate::store::evidence::Shelf;

/// Sidecars' logs and a worker's artifacts come some time after the verdict.
const SECOND_LOOK: Duration = Duration::from_secs(2);
const LAST_LOOK: Duration = Duration::from_mins(2);

/// What an execution has left in the results folder, unless all went well.
fn paths(execution: &Execution) -> Vec<String> {
    if execution.unexplained.is_none() && execution.outcomes.iter().all(|it| it.verdict.is_good()) {
        return Vec::new();
    }
    let job = &execution.pod.job;
    let log = execution.log.then(|| log_path(&execution.name));
    let artifacts = execution.artifacts.then(|| artifacts_path(job));
    let sidecars = execution.pod.sidecars.then(|| sidecar_path(job));
    [log, artifacts, sidecars].into_iter().flatten().collect()
}

/// Stores evidence in the background, as its executions are stored.
pub struct Shelver {
    paths: mpsc::UnboundedSender<String>,
    /// How many of the ledger's entries it has seen.
    seen: usize,
    task: JoinSet<()>,
}

impl Shelver {
    pub fn start(record: Record, folder: PathBuf) -> Self {
        let ((paths, mut news), mut task) = (mpsc::unbounded_channel(), JoinSet::new());
        task.spawn(async move {
            let console = record.cluster().console();
            let opened = Shelf::open(&record)
                .await
                .inspect_err(|error| console.warn(format!("no log can be stored: {error}")));
            let (Ok(mut shelf), mut awaited, mut goes_on) = (opened, BTreeSet::new(), true) else {
                return;
            };
            while goes_on {
                let mut new = Vec::new();
                goes_on = timeout(SECOND_LOOK, news.recv_many(&mut new, usize::MAX)).await != Ok(0);
                awaited.extend(new);
                for path in awaited
                    .extract_if(.., |path: &String| folder.join(path).exists())
                    .collect::<Vec<_>>()
                {
                    if let Err(error) = shelf.put(&folder, &path).await {
                        console.warn(format!("some logs or artifacts are not stored: {error:#}"));
                    }
                }
            }
        });
        Self { paths, seen: 0, task }
    }

    pub fn notice(&mut self, ledger: &Ledger) {
        let new = ledger.entries()[self.seen..].iter().filter_map(|entry| entry.execution());
        new.flat_map(paths).for_each(|path| _ = self.paths.send(path));
        self.seen = ledger.entries().len();
    }

    pub async fn finish(mut self) {
        drop(self.paths);
        _ = timeout(LAST_LOOK, self.task.join_next()).await;
    }
}

/// Brings in what the run's drivers have stored.
pub async fn restore(record: &Record, ledger: &Ledger, folder: &Path) -> anyhow::Result<()> {
    let shelf = Shelf::open(record).await?;
    for path in ledger.executions().flat_map(paths) {
        shelf.get(folder, &path).await?;
    }
    Ok(())
}
