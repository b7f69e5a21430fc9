//! A run's record as objects in the cluster: creating, finding, reading and deleting it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use testjobs_common::labels;
use testjobs_common::naming::RunId;

use super::{ApiError, Cluster, Resource};
use crate::engine::{JOB_NAME_LABEL, JOB_UID_LABEL, Namer};
use crate::exit::Exit;
use crate::plan::{Blueprint, JobRequest, TestId};
use crate::record::codec::{self, PackedPlan};
use crate::record::{Head, Identity, Ledger, Segment};
use crate::run::{Run, State};
use crate::time::since;

const VERSION_ANNOTATION: &str = "testjobs.dev/record-version";
/// Tells our own create, whose answer was lost, from another client's with the same id.
const CREATOR_ANNOTATION: &str = "testjobs.dev/creator";

/// A ConfigMap holds 1 MiB.
pub(super) const CHUNK: usize = 900 << 10;
/// Every part keeps its compressed bytes under this key.
pub(super) const CONTENT: &str = "content.gz";
pub(super) const HEAD: &str = "head.json";
/// Present in the head's ConfigMap once anyone has asked for the run to be cancelled.
pub(super) const CANCEL: &str = "cancel";

/// However short `--record-ttl` is, a run that is being driven outlives a hiccup.
pub(super) const LEAST_RETENTION: Duration = Duration::from_secs(30);

/// How long after its owner a record's head may yet appear.
const CREATION: Duration = Duration::from_secs(10);

/// A record that exists, known by its owner Job.
#[derive(Clone)]
pub struct Record {
    pub(super) cluster: Cluster,
    pub id: RunId,
    pub uid: String,
    pub plan_digest: String,
    pub(super) created: Timestamp,
    template: Value,
}

/// The head's ConfigMap, as last read.
#[derive(Clone, Debug)]
pub struct Reading {
    pub head: Head,
    pub cancel_requested: bool,
    /// The journal's entries after its sealed segments.
    pub(super) tail: Vec<u8>,
    pub(super) resource_version: String,
}

/// A run in a list, by its head alone.
pub struct Listed {
    pub record: Record,
    pub overview: Run,
}

#[derive(Debug, thiserror::Error)]
#[error("the record of run {0} is gone: it was deleted, or its --record-ttl ran out")]
pub struct Vanished(pub RunId);

fn owner_name(id: &RunId) -> String {
    format!("{id}-record")
}

impl Record {
    /// Stores a new run. A run with a `holder` starts out driven by it.
    pub async fn create(
        cluster: &Cluster,
        id: &RunId,
        blueprint: &Blueprint,
        holder: Option<&str>,
    ) -> anyhow::Result<Self> {
        let plan = codec::pack_plan(blueprint)?;
        let creator = format!("{:016x}", rand::random::<u64>());
        let retention = blueprint.plan.settings.record_ttl.max(LEAST_RETENTION);
        // Kueue would suspend the owner, which then would never complete and never expire.
        let mut owner_labels = blueprint.plan.labels.clone();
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
                    VERSION_ANNOTATION: codec::VERSION,
                    CREATOR_ANNOTATION: creator,
                    labels::PLAN_DIGEST: plan.digest,
                },
            },
            "spec": {
                "completions": 0,
                "parallelism": 0,
                "ttlSecondsAfterFinished": ttl_seconds(retention),
                "template": blueprint.template,
            },
        });
        let patience = blueprint.plan.settings.start_timeout;
        let owner: DynamicObject =
            create_within_quota(cluster, Resource::Jobs, &owner, patience).await?;
        if owner.annotations().get(CREATOR_ANNOTATION) != Some(&creator) {
            return Err(Exit::BadInput.because(format!("run {id} already exists")));
        }
        let record = Self::of(cluster, owner)?;
        if let Err(error) = record.create_parts(blueprint, &plan, holder).await {
            _ = record.delete().await;
            return Err(error);
        }
        Ok(record)
    }

    async fn create_parts(
        &self,
        blueprint: &Blueprint,
        plan: &PackedPlan,
        holder: Option<&str>,
    ) -> anyhow::Result<()> {
        let chunks = plan.bytes.chunks(CHUNK);
        let ledger = Ledger::new(Arc::new(blueprint.plan.clone()));
        let head = Head {
            holder: holder.map(str::to_owned),
            heartbeat: holder.map(|_| self.cluster.now()),
            plan_chunks: chunks.len(),
            segments: Vec::new(),
            overview: ledger.overview(&self.identity(), State::Submitted),
        };
        let chunks =
            chunks.enumerate().map(|(index, chunk)| self.part("plan", &index.to_string(), chunk));
        // The head comes last, so whoever finds it finds the whole plan.
        for part in chunks.chain([self.head_object(&head, &[])?]) {
            let patience = blueprint.plan.settings.start_timeout;
            create_within_quota::<ConfigMap>(&self.cluster, Resource::ConfigMaps, &part, patience)
                .await?;
        }
        Ok(())
    }

    pub async fn open(cluster: &Cluster, id: &RunId) -> anyhow::Result<Option<Self>> {
        let owner: Option<DynamicObject> = cluster.get(Resource::Jobs, &owner_name(id)).await?;
        let is_owner = |job: &DynamicObject| {
            job.labels().get(labels::RECORD_PART).is_some_and(|part| part == "owner")
        };
        owner.filter(is_owner).map(|owner| Self::of(cluster, owner)).transpose()
    }

    /// The runs whose labels match `selector`. One that cannot be read is left out with a warning.
    pub async fn list(cluster: &Cluster, selector: Option<&str>) -> anyhow::Result<Vec<Listed>> {
        let owners = [Some(format!("{}=owner", labels::RECORD_PART)), selector.map(str::to_owned)];
        let owners = owners.into_iter().flatten().collect::<Vec<_>>().join(",");
        let heads = format!("{}=head", labels::RECORD_PART);
        let by_record = |map: ConfigMap| {
            let head: Head = serde_json::from_str(map.data.as_ref()?.get(HEAD)?).ok()?;
            Some((map.labels().get(labels::RECORD)?.clone(), head))
        };
        let owners: Vec<DynamicObject> =
            cluster.list(Resource::Jobs, &[("labelSelector", &owners)], Some).await?;
        let heads =
            cluster.list(Resource::ConfigMaps, &[("labelSelector", &heads)], by_record).await?;
        let mut heads: HashMap<String, Head> = heads.into_iter().collect();
        let listed = owners.into_iter().filter_map(|owner| {
            let record = Self::of(&cluster.in_namespace(owner.namespace()), owner);
            let record = record.inspect_err(|error| cluster.console().warn(error)).ok()?;
            let head = heads.remove(&record.uid)?;
            Some(Listed {
                overview: Run { state: head.state(cluster.now()), ..head.overview },
                record,
            })
        });
        Ok(listed.collect())
    }

    fn of(cluster: &Cluster, mut owner: DynamicObject) -> anyhow::Result<Self> {
        let annotation = |key| owner.annotations().get(key).cloned().unwrap_or_default();
        let (version, plan_digest) =
            (annotation(VERSION_ANNOTATION), annotation(labels::PLAN_DIGEST));
        let id: RunId = owner.name_any().strip_suffix("-record").unwrap_or_default().parse()?;
        ensure!(
            version == codec::VERSION,
            "run {id} has a record of version {version}: upgrade kubectl-testjobs"
        );
        let mut template = owner.data["spec"]["template"].take();
        if let Some(labels) = template["metadata"]["labels"].as_object_mut() {
            labels.retain(|key, _| {
                ![JOB_NAME_LABEL, JOB_UID_LABEL, "job-name", "controller-uid"]
                    .contains(&key.as_str())
            });
        }
        let created = owner.creation_timestamp().map(|time| time.0).unwrap_or_default();
        Ok(Self {
            cluster: cluster.clone(),
            id,
            uid: owner.uid().unwrap_or_default(),
            plan_digest,
            created,
            template,
        })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn with_patience(self, patience: Duration) -> Self {
        Self { cluster: self.cluster.with_patience(patience), ..self }
    }

    pub fn identity(&self) -> Identity {
        Identity {
            id: self.id.to_string(),
            namespace: self.cluster.namespace().to_owned(),
            started_at: self.created,
        }
    }

    pub fn namer(&self) -> Namer {
        Namer { run: self.id.clone(), record_uid: self.uid.clone() }
    }

    /// One of the run's Jobs, owned by this record.
    pub fn job(&self, blueprint: &Blueprint, name: &str, tests: &[TestId], ttl: Duration) -> Value {
        let owner = Some((&*owner_name(&self.id), self.uid.as_str()));
        blueprint.job(&JobRequest { run: &self.id, owner, name, tests, ttl })
    }

    pub async fn read(&self) -> anyhow::Result<Reading> {
        let map = loop {
            match self.get_part(&self.part_name("head", "")).await {
                Err(error)
                    if error.is::<Vanished>()
                        && since(self.created, self.cluster.now()) < CREATION =>
                {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                map => break map?,
            }
        };
        let data = map.data.clone().unwrap_or_default();
        let head = serde_json::from_str(data.get(HEAD).map_or("", String::as_str))
            .with_context(|| self.damaged("head"))?;
        Ok(Reading {
            head,
            cancel_requested: data.contains_key(CANCEL),
            resource_version: map.resource_version().unwrap_or_default(),
            tail: codec::inflate(&content(map)).with_context(|| self.damaged("journal"))?,
        })
    }

    /// The plan, checked against the digest on the owner, which a writer of ConfigMaps cannot change.
    pub async fn blueprint(&self, head: &Head) -> anyhow::Result<Blueprint> {
        let mut bytes = Vec::new();
        for index in 0..head.plan_chunks {
            bytes
                .extend(content(self.get_part(&self.part_name("plan", &index.to_string())).await?));
        }
        let plan =
            codec::unpack_plan(&bytes, &self.plan_digest).with_context(|| self.damaged("plan"))?;
        Ok(Blueprint { plan, template: self.template.clone() })
    }

    /// Gives `ledger` the entries of `reading` that it lacks.
    pub async fn catch_up(&self, reading: &Reading, ledger: &mut Ledger) -> anyhow::Result<()> {
        let mut known = ledger.entries().len();
        let mut segments = reading.head.segments.as_slice();
        while let Some((first, rest)) =
            segments.split_first().filter(|(first, _)| first.entries <= known)
        {
            known -= first.entries;
            segments = rest;
        }
        let sealed =
            stream::iter(segments.to_vec()).map(|segment| self.segment(segment)).buffered(8);
        let mut parts = sealed.chain(stream::iter([Ok(reading.tail.clone())]));
        while let Some(part) = parts.try_next().await? {
            let entries = codec::entries(&part).with_context(|| self.damaged("journal"))?;
            for entry in entries.into_iter().skip(std::mem::take(&mut known)) {
                ledger.apply(entry).with_context(|| self.damaged("journal"))?;
            }
        }
        Ok(())
    }

    async fn segment(&self, segment: Segment) -> anyhow::Result<Vec<u8>> {
        let map = self.get_part(&self.part_name("journal", &segment.digest)).await?;
        let journal = codec::inflate(&content(map)).with_context(|| self.damaged("journal"))?;
        if codec::segment_digest(&journal) != segment.digest {
            return Err(codec::Damage::Digest).context(self.damaged("journal"));
        }
        Ok(journal)
    }

    /// Whichever driver the run has, now or later, acts on it.
    pub async fn request_cancel(&self) -> anyhow::Result<()> {
        let patch = json!({"data": {CANCEL: "true"}});
        let exists =
            self.cluster.patch(Resource::ConfigMaps, &self.part_name("head", ""), &patch).await?;
        ensure!(exists, Vanished(self.id.clone()));
        Ok(())
    }

    /// Makes the record last for `retention` from now. A TTL counts from the owner's creation.
    pub(super) async fn retain(&self, retention: Duration) -> anyhow::Result<()> {
        let ttl = ttl_seconds(since(self.created, self.cluster.now()) + retention);
        // With the UID, the patch cannot land on a later run that has the same id.
        let patch =
            json!({"metadata": {"uid": self.uid}, "spec": {"ttlSecondsAfterFinished": ttl}});
        ensure!(
            self.cluster.patch(Resource::Jobs, &owner_name(&self.id), &patch).await?,
            Vanished(self.id.clone())
        );
        Ok(())
    }

    /// The garbage collector then removes the rest of the record, and the run's Jobs and pods.
    pub async fn delete(&self) -> Result<bool, ApiError> {
        self.cluster
            .delete(
                Resource::Jobs,
                &owner_name(&self.id),
                json!({"preconditions": {"uid": self.uid}}),
            )
            .await
    }

    async fn get_part(&self, name: &str) -> anyhow::Result<ConfigMap> {
        match self.cluster.get(Resource::ConfigMaps, name).await? {
            Some(map) => Ok(map),
            None => bail!(Vanished(self.id.clone())),
        }
    }

    /// The UID sets it apart from the parts of an earlier run with this id that are still going.
    pub(super) fn part_name(&self, kind: &str, suffix: &str) -> String {
        let name = format!("{}-{}-{kind}-{suffix}", self.id, self.uid.get(..8).unwrap_or_default());
        name.trim_end_matches('-').to_owned()
    }

    pub(super) fn part(&self, kind: &str, suffix: &str, content: &[u8]) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": self.part_name(kind, suffix),
                "labels": {labels::RUN: self.id, labels::RECORD: self.uid, labels::RECORD_PART: kind},
                "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": owner_name(&self.id), "uid": self.uid}],
            },
            "immutable": kind != "head",
            "binaryData": {CONTENT: ByteString(content.to_vec())},
        })
    }

    pub(super) fn head_object(&self, head: &Head, tail: &[u8]) -> anyhow::Result<Value> {
        let mut object = self.part("head", "", &codec::compress(tail)?);
        object["data"] = json!({HEAD: serde_json::to_string(head)?});
        Ok(object)
    }

    fn damaged(&self, part: &str) -> String {
        format!("the {part} of run {} is damaged", self.id)
    }
}

async fn create_within_quota<T: serde::de::DeserializeOwned>(
    cluster: &Cluster,
    resource: Resource,
    object: &Value,
    patience: Duration,
) -> anyhow::Result<T> {
    let start = tokio::time::Instant::now();
    loop {
        match cluster.create(resource, object).await {
            Err(error) if error.is_quota() && start.elapsed() < patience => {
                cluster.console().warn(format!("waiting for room in the quota: {error}"));
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            result => return result.context("cannot create the run's record"),
        }
    }
}

fn content(map: ConfigMap) -> Vec<u8> {
    let mut all: BTreeMap<String, ByteString> = map.binary_data.unwrap_or_default();
    all.remove(CONTENT).unwrap_or_default().0
}

fn ttl_seconds(ttl: Duration) -> i32 {
    ttl.as_secs().try_into().unwrap_or(i32::MAX)
}
