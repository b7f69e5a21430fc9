//! Drives a short run that serves another: a listing of tests, an image probe, a merge of coverage,
//! or a pod to debug in.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use testjobs_common::naming::RunId;
use tokio::time::{Instant, sleep};

use super::create::create_record;
use super::{Driver, OnSignal, new_holder};
use crate::console::signals::{Signals, stopped_by};
use crate::inspect::without_marks;
use crate::journal::Ledger;
use crate::k8s::logs::{self, ContainerRef};
use crate::k8s::{Cluster, workloads};
use crate::model::{Plan, Run, State};
use crate::observe::{Container, PodView};
use crate::report::Reporter;
use crate::store::Record;

const POLL: Duration = Duration::from_millis(100);

/// How much of the end of a pod's log is read, and how much is shown in an error.
const MAX_LOG: usize = 8 << 20;
const SHOWN_LOG: usize = 1500;

/// Stores the run, drives it until it ends or `until` completes, and deletes it. The run's logs
/// are saved in `folder`.
pub async fn drive(
    cluster: &Cluster,
    id: &RunId,
    plan: &Arc<Plan>,
    folder: &Path,
    signals: &mut Signals,
    until: impl AsyncFnOnce(&Record),
) -> anyhow::Result<Run> {
    let (ledger, record) = drive_to_ledger(cluster, id, plan, folder, signals, until).await?;
    Ok(ledger.run(&record.identity(), State::Abandoned))
}

/// Does as [`drive`], and returns the run's ledger and its deleted record.
pub async fn drive_to_ledger(
    cluster: &Cluster,
    id: &RunId,
    plan: &Arc<Plan>,
    folder: &Path,
    signals: &mut Signals,
    until: impl AsyncFnOnce(&Record),
) -> anyhow::Result<(Ledger, Record)> {
    let holder = new_holder();
    let record = create_record(cluster, id, plan, Some(&holder), signals).await?;
    let mut reporter = Reporter::quiet(cluster.console().clone());
    let mut driver = Driver::new(record.clone(), plan, &holder, folder, &mut reporter);
    // A driver can be dropped at any point.
    let (signal, result) = tokio::select! {
        ended = driver.run(signals, OnSignal::Detach) => ended,
        () = until(&record) => (None, Ok(())),
    };
    // If the deletion fails, the record's short TTL removes it.
    _ = signals.abort(async { Ok(record.delete().await?) }).await;
    if let Some(exit) = signal {
        return Err(stopped_by(exit));
    }
    result?;
    Ok((driver.ledger, record))
}

/// Waits for a running pod of the run to have a log in which `find` finds something. Errors are
/// ignored, since the run's driver reports an outage.
pub async fn await_log<T>(
    record: &Record,
    plan: &Plan,
    find: impl Fn(&str) -> Option<T>,
) -> (PodView, T) {
    let (cluster, selector, start) =
        (record.cluster(), workloads::selector(&record.uid), Instant::now());
    loop {
        sleep(POLL.max(start.elapsed() / 50)).await;
        let pods = workloads::pods(cluster, &selector, plan).await.unwrap_or_default();
        let Some(pod) = pods.into_iter().find(|it| matches!(it.test, Container::Running(_))) else {
            continue;
        };
        let mut log = Vec::new();
        let keep_end = |bytes: &[u8]| {
            log.extend(bytes);
            log.drain(..log.len().saturating_sub(MAX_LOG));
        };
        _ = logs::stream(
            cluster,
            ContainerRef { pod: &pod.name, container: &pod.container },
            false,
            keep_end,
        )
        .await;
        if let Some(found) = find(&String::from_utf8_lossy(&log)) {
            return (pod, found);
        }
    }
}

/// How the only pod of a run has ended, with the end of its log.
pub fn how_it_ended(run: &Run) -> String {
    let attempt = run.tests.iter().find_map(|it| it.attempts.last().cloned()).unwrap_or_default();
    let reason = attempt.reason.filter(|it| !it.repeats_the_verdict()).map(|it| format!("{it}: "));
    let how = attempt.message.or_else(|| run.message.clone()).unwrap_or_else(|| "it ended".into());
    let tail = without_marks(attempt.log_tail.unwrap_or_default().as_bytes());
    let tail = String::from_utf8_lossy(&tail[tail.len().saturating_sub(SHOWN_LOG)..]);
    format!("{}{how}\n{tail}", reason.unwrap_or_default()).trim_end().to_owned()
}
