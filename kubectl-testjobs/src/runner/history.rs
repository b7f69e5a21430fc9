//! Loads the history before a run, and adds the run afterwards. Neither step can fail the run.

use std::time::Duration;

use anyhow::Context;
use tokio::time::timeout;

use crate::console::Printable;
use crate::input::Request;
use crate::k8s::Cluster;
use crate::model::{Plan, Run, State};
use crate::store::Record;
use crate::store::history::StoredHistory;

const READ_LIMIT: Duration = Duration::from_secs(20);

/// Many runs may be competing to update the same history.
const WRITE_LIMIT: Duration = Duration::from_mins(2);

pub async fn load(cluster: &Cluster, request: &mut Request) {
    let Some(name) = request.history_name().map(str::to_owned) else { return };
    let stored = StoredHistory::new(cluster, &name);
    match timeout(READ_LIMIT, stored.read()).await.context("the request timed out").flatten() {
        Ok(history) => request.history = Some(history.unwrap_or_default()),
        Err(error) => cluster
            .console()
            .warn(format!("this run goes without the history {}: {error:#}", Printable(&name))),
    }
}

pub async fn save(record: &Record, plan: &Plan, run: &Run) {
    let Some(wanted) = &plan.settings.history else { return };
    let stored = StoredHistory::new(record.cluster(), &wanted.name);
    if wanted.read_only || run.state != State::Finished {
        _ = timeout(READ_LIMIT, stored.touch()).await;
        return;
    }
    let added =
        timeout(WRITE_LIMIT, Box::pin(stored.add(&record.uid, run, &plan.parts[0].template))).await;
    if let Err(error) = added.context("the request timed out").flatten() {
        record.cluster().console().warn(format!(
            "the run is not added to the history {}: {error:#}",
            Printable(&wanted.name)
        ));
    }
}
