//! Checks that the cluster will accept a run, and stores the run's record.

use std::sync::Arc;

use anyhow::Context;
use testjobs_common::naming::RunId;

use crate::console::signals::Signals;
use crate::job::JobRequest;
use crate::k8s::{Cluster, preflight};
use crate::model::{PartId, Plan, Work, WorkerId};
use crate::store::{Record, room};

/// Checks and stores a new run. With a `holder`, that client is the run's driver from the start.
pub async fn create_record(
    cluster: &Cluster,
    id: &RunId,
    plan: &Arc<Plan>,
    holder: Option<&str>,
    signals: &mut Signals,
) -> anyhow::Result<Record> {
    signals.abort(check(cluster, id, plan)).await?;
    Record::create(cluster, id, plan, holder, signals).await
}

/// Checks the user's rights and the quota, and has the server validate one Job of each part.
pub async fn check(cluster: &Cluster, id: &RunId, plan: &Arc<Plan>) -> anyhow::Result<()> {
    preflight::require_rights(cluster, plan).await?;
    if let Some(lack) = room::lack_for_run(cluster, Some(id.as_str()), &plan.settings).await {
        anyhow::bail!("there is no room for the run: {lack}");
    }
    let name = format!("{id}-check");
    for part in (0..plan.parts.len()).map(PartId) {
        let own = || plan.ids().filter(move |&id| plan.test(id).part == part);
        // A test with overrides is not typical of its part.
        let typical = own().find(|&id| plan.test(id).overrides.is_none()).or_else(|| own().next());
        let work = match (plan.settings.workers, typical) {
            (Some(_), _) => Work::Worker(WorkerId { part, number: 1 }),
            (None, Some(typical)) => Work::Tests(vec![typical]),
            (None, None) => continue,
        };
        let request =
            JobRequest { run: id, owner: None, name: &name, work: &work, ttl: plan.settings.ttl };
        let tried = preflight::try_job(cluster, &crate::job::build(plan, &request)).await.map(drop);
        match &plan.part(part).name {
            Some(name) => tried.with_context(|| format!("part {name}"))?,
            None => tried?,
        }
    }
    Ok(())
}
