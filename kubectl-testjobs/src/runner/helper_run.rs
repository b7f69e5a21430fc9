//! Drives a short run that only prepares the real one: a listing of tests, or an image probe.

use std::path::Path;
use std::sync::Arc;

use testjobs_common::naming::RunId;

use super::create::create_record;
use super::{Driver, OnSignal, new_holder};
use crate::console::signals::{Signals, stopped_by};
use crate::k8s::Cluster;
use crate::model::{Plan, Run, State};
use crate::report::Reporter;
use crate::store::Record;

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
    Ok(driver.ledger.run(&record.identity(), State::Abandoned))
}
