//! Stores a new run: its owner Job, its Secrets, its plan and its head.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use testjobs_common::labels;
use testjobs_common::naming::RunId;
use tokio::time::{Instant, sleep, timeout};

use super::format::{self, Head, PackedPlan};
use super::incomplete::RESERVED;
use super::{
    LEAST_RETENTION, Record, VERSION_ANNOTATION, Vanished, owner_job, owner_name, room, secrets,
    ttl_seconds,
};
use crate::console::signals::Signals;
use crate::job::secrets::Secrets;
use crate::journal::Ledger;
use crate::k8s::{Cluster, Resource};
use crate::model::{CHUNK, Exit, Plan, Settings, State, since};
use crate::observe::quota::Shortage;

/// A random token that tells this client's owner Job, if the response to its creation was lost,
/// from another client's owner Job with the same run id.
const CREATOR_ANNOTATION: &str = "testjobs.dev/creator";

/// What is not undone by then, the next run with this id or `gc` removes.
const UNDO_LIMIT: Duration = Duration::from_secs(5);

/// One client's try at a run's id.
pub struct Reservation {
    cluster: Cluster,
    id: RunId,
    creator: String,
}

impl Reservation {
    pub fn new(cluster: &Cluster, id: &RunId) -> Self {
        let creator = format!("{:016x}", rand::random::<u64>());
        Self { cluster: cluster.clone(), id: id.clone(), creator }
    }

    /// Makes the owner. With no `packed` plan, [`Record::complete`] has yet to give it one.
    pub async fn reserve(
        &self,
        plan: &Arc<Plan>,
        packed: Option<&PackedPlan>,
    ) -> anyhow::Result<Record> {
        Record::create_owner(&self.cluster, &self.id, plan, packed, &self.creator).await
    }

    /// Returns `result`, after deleting the reserved record if `result` is an error.
    pub async fn undo_on_error<T>(
        &self,
        result: anyhow::Result<T>,
        signals: &mut Signals,
    ) -> anyhow::Result<T> {
        if result.is_ok() {
            return result;
        }
        // The owner Job may exist even though the request that created it was never answered.
        let undo = Box::pin(async {
            let owner = self.cluster.get(Resource::Jobs, &owner_name(&self.id)).await?;
            if let Some(owner) = owner.filter(|owner| is_by(owner, &self.creator)) {
                Record::of(&self.cluster, owner)?.delete().await?;
            }
            anyhow::Ok(())
        });
        _ = signals.abort(async { timeout(UNDO_LIMIT, undo).await? }).await;
        result
    }
}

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
        let packed = signals.interruptible(|| format::pack_plan(plan))??;
        let reservation = Reservation::new(cluster, id);
        let create = Box::pin(async {
            let record = reservation.reserve(plan, Some(&packed)).await?;
            record.while_creating(record.store_secrets(&plan.settings)).await?;
            record.while_creating(record.create_config_maps(plan, &packed, holder)).await?;
            Ok(record)
        });
        reservation.undo_on_error(signals.abort(create).await, signals).await
    }

    /// Stores the Secrets of `--env` and `--source`, which must exist before any of the run's pods
    /// can start.
    pub async fn store_secrets(&self, settings: &Settings) -> anyhow::Result<()> {
        let owner = owner_name(&self.id);
        let secrets = Secrets { run: &self.id, owner: Some((&owner, &self.uid)) };
        let source = settings.source.iter().flat_map(|source| secrets.of_source(source));
        let store = async |secret: Value| {
            create_within_quota::<IgnoredAny>(&self.cluster, Resource::Secrets, &secret, settings)
                .await
        };
        let all = stream::iter(secrets.of_env(&settings.env_secrets).chain(source));
        all.map(store).buffer_unordered(4).try_collect::<Vec<_>>().await.map(drop)
    }

    /// Gives its plan to a run that was reserved without one, and has its Secrets.
    pub async fn complete(
        mut self,
        plan: &Arc<Plan>,
        holder: &str,
        signals: &mut Signals,
    ) -> anyhow::Result<Self> {
        let packed = format::pack_plan(plan)?;
        self.plan_digest.clone_from(&packed.digest);
        let complete = async {
            let age = since(self.created, self.cluster.now());
            let patch = json!({
                "metadata": {"uid": self.uid, "annotations": {labels::PLAN_DIGEST: packed.digest}},
                "spec": {"ttlSecondsAfterFinished": ttl_seconds(age + retention(plan))},
            });
            let exists = self.cluster.patch(Resource::Jobs, &owner_name(&self.id), &patch).await?;
            ensure!(exists, Vanished(self.id.clone()));
            self.create_config_maps(plan, &packed, Some(holder)).await
        };
        signals.abort(Box::pin(self.while_creating(complete))).await?;
        Ok(self)
    }

    async fn create_owner(
        cluster: &Cluster,
        id: &RunId,
        plan: &Arc<Plan>,
        packed: Option<&PackedPlan>,
        creator: &str,
    ) -> anyhow::Result<Self> {
        let retention = packed.map_or(RESERVED, |_| retention(plan));
        let ours = [(labels::RUN, id.as_str()), (labels::RECORD_PART, "owner")];
        let all = plan.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain(ours);
        let mut owner = owner_job::job(&owner_name(id), all, retention, &plan.parts[0].template);
        owner["metadata"]["annotations"] = json!({
            VERSION_ANNOTATION: format::VERSION,
            CREATOR_ANNOTATION: creator,
            labels::PLAN_DIGEST: packed.map_or("", |it| &it.digest),
        });
        let settings = &plan.settings;
        if settings.secrets_to_store() > 0 {
            owner["metadata"]["annotations"][secrets::ANNOTATION] =
                secrets::annotation(settings).into();
        }
        let owner: DynamicObject =
            create_within_quota(cluster, Resource::Jobs, &owner, settings).await?;
        if !is_by(&owner, creator) {
            return Err(Exit::BadInput.because(format!("run {id} already exists")));
        }
        owner_job::resume(cluster, &owner).await;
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
        // The head is created last, so that a reader who finds the head also finds the whole plan.
        for part in chunks.chain([self.head_object(&head, &[])?]) {
            let settings = &plan.settings;
            create_within_quota::<ConfigMap>(&self.cluster, Resource::ConfigMaps, &part, settings)
                .await?;
        }
        Ok(())
    }
}

fn retention(plan: &Plan) -> Duration {
    plan.settings.record_ttl.max(LEAST_RETENTION)
}

fn is_by(owner: &DynamicObject, creator: &str) -> bool {
    owner.annotations().get(CREATOR_ANNOTATION).is_some_and(|found| found == creator)
}

/// Creates an object, waiting while a quota is full. Waiting for running Jobs to free the quota is
/// queueing, which has no limit of its own. Any other wait counts against `--start-timeout`.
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
