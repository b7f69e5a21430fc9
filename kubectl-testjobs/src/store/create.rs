//! Stores a new run: its owner Job, its plan and its head.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use testjobs_common::labels;
use testjobs_common::naming::RunId;
use tokio::time::{Instant, sleep, timeout};

use super::config_maps::CHUNK;
use super::format::{self, Head, PackedPlan};
use super::{LEAST_RETENTION, Record, VERSION_ANNOTATION, owner_name, room, ttl_seconds};
use crate::console::signals::Signals;
use crate::journal::Ledger;
use crate::k8s::{Cluster, Resource};
use crate::model::{Exit, Plan, Settings, State};
use crate::observe::quota::Shortage;

/// Tells our own create, whose answer was lost, from another client's with the same id.
const CREATOR_ANNOTATION: &str = "testjobs.dev/creator";

/// What is not undone by then, the next run with this id or `gc` removes.
const UNDO_LIMIT: Duration = Duration::from_secs(5);

impl Record {
    /// Stores a new run, or nothing if that fails or a signal comes. A run with a `holder` starts
    /// out driven by it.
    pub async fn create(
        cluster: &Cluster,
        id: &RunId,
        plan: &Arc<Plan>,
        holder: Option<&str>,
        signals: &mut Signals,
    ) -> anyhow::Result<Self> {
        let packed = signals.unheld(|| format::pack_plan(plan))??;
        let creator = format!("{:016x}", rand::random::<u64>());
        let create = async {
            let record = Self::create_owner(cluster, id, plan, &packed, &creator).await?;
            tokio::select! {
                created = record.create_config_maps(plan, &packed, holder) => created?,
                never = record.show_creator_alive() => match never {},
            }
            Ok(record)
        };
        let created = signals.abort(Box::pin(create)).await;
        if created.is_err() {
            let undo = async { timeout(UNDO_LIMIT, Self::undo(cluster, id, &creator)).await? };
            _ = signals.abort(undo).await;
        }
        created
    }

    /// The owner may exist though its create was never answered.
    async fn undo(cluster: &Cluster, id: &RunId, creator: &str) -> anyhow::Result<()> {
        let owner = cluster.get(Resource::Jobs, &owner_name(id)).await?;
        if let Some(owner) = owner.filter(|owner| is_by(owner, creator)) {
            Self::of(cluster, owner)?.delete().await?;
        }
        Ok(())
    }

    async fn create_owner(
        cluster: &Cluster,
        id: &RunId,
        plan: &Arc<Plan>,
        packed: &PackedPlan,
        creator: &str,
    ) -> anyhow::Result<Self> {
        let retention = plan.settings.record_ttl.max(LEAST_RETENTION);
        // Kueue would suspend the owner, which then would never complete and never expire.
        let mut owner_labels = plan.labels.clone();
        owner_labels.retain(|key, _| !key.starts_with("kueue.x-k8s.io/"));
        let ours = [
            (labels::RUN, id.as_str()),
            (labels::TEST_JOB, "false"),
            (labels::RECORD_PART, "owner"),
        ];
        owner_labels.extend(ours.map(|(key, value)| (key.into(), value.into())));
        let owner = json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {
                "name": owner_name(id),
                "labels": owner_labels,
                "annotations": {
                    VERSION_ANNOTATION: format::VERSION,
                    CREATOR_ANNOTATION: creator,
                    labels::PLAN_DIGEST: packed.digest,
                },
            },
            "spec": {
                "completions": 0,
                "parallelism": 0,
                "ttlSecondsAfterFinished": ttl_seconds(retention),
                "template": plan.parts[0].template,
            },
        });
        let settings = &plan.settings;
        let owner: DynamicObject =
            create_within_quota(cluster, Resource::Jobs, &owner, settings).await?;
        if !is_by(&owner, creator) {
            return Err(Exit::BadInput.because(format!("run {id} already exists")));
        }
        Self::of(cluster, owner)
    }

    async fn create_config_maps(
        &self,
        plan: &Arc<Plan>,
        packed: &PackedPlan,
        holder: Option<&str>,
    ) -> anyhow::Result<()> {
        let chunks = packed.bytes.chunks(CHUNK);
        let ledger = Ledger::new(plan.clone());
        let head = Head {
            holder: holder.map(str::to_owned),
            heartbeat: holder.map(|_| self.cluster.now()),
            plan_chunks: chunks.len(),
            segments: Vec::new(),
            overview: ledger.overview(&self.identity(), State::Submitted),
        };
        let chunks = chunks
            .enumerate()
            .map(|(index, chunk)| self.config_map("plan", &index.to_string(), chunk));
        // The head comes last, so whoever finds it finds the whole plan.
        for part in chunks.chain([self.head_object(&head, &[])?]) {
            let settings = &plan.settings;
            create_within_quota::<ConfigMap>(&self.cluster, Resource::ConfigMaps, &part, settings)
                .await?;
        }
        Ok(())
    }
}

fn is_by(owner: &DynamicObject, creator: &str) -> bool {
    owner.annotations().get(CREATOR_ANNOTATION).is_some_and(|found| found == creator)
}

/// Room that running Jobs hold is a queue. Any other wait counts against `--start-timeout`.
async fn create_within_quota<T: serde::de::DeserializeOwned>(
    cluster: &Cluster,
    resource: Resource,
    object: &Value,
    settings: &Settings,
) -> anyhow::Result<T> {
    let (start, mut queued_at) = (Instant::now(), Instant::now());
    loop {
        let refusal = match cluster.create(resource, object).await {
            Err(error) if error.is_quota() => error.to_string(),
            result => return result.context("cannot create the run's record"),
        };
        let lack = room::lack_behind(cluster, &room::Census::default(), &refusal).await;
        if resource == Resource::Jobs && lack.is_none() && !Shortage::all_in(&refusal).is_empty() {
            queued_at = Instant::now();
        }
        if queued_at.elapsed() >= settings.start_timeout
            || settings.run_timeout.is_some_and(|limit| start.elapsed() >= limit)
        {
            let cause = lack.unwrap_or_else(|| format!("{refusal}. Raise the quota"));
            anyhow::bail!("cannot create the run's record: {cause}");
        }
        let cause = lack.unwrap_or(refusal);
        cluster.console().warn(format!("waiting for room in the quota: {cause}"));
        sleep(Duration::from_secs(1)).await;
    }
}
