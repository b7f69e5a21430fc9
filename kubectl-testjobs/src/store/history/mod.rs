//! Stores the histories of a namespace. Each history has a head ConfigMap, which is replaced by
//! compare-and-swap, and which names any further chunks.

mod owner;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{DeleteParams, ObjectMeta};
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use testjobs_common::labels;
use testjobs_common::naming::{digest, slug};
use tokio::time::sleep;

use super::config_maps::content;
use super::format::{self, history::VERSION};
use crate::job::startup::CONTENT;
use crate::k8s::{ApiError, Cluster, Resource, by_label, if_still};
use crate::model::{CHUNK, History, RUNS_KEPT, Run, since};

/// A history is removed this long after its last use.
const RETENTION: Duration = Duration::from_hours(30 * 24);
const MAX_MIB: usize = 8;

/// A chunk of this age that no head names was left by an interrupted writer.
const ABANDONED: Duration = Duration::from_mins(10);

const NAME: &str = "testjobs.dev/history-name";
const FORMAT: &str = "testjobs.dev/history-version";
const USED_AT: &str = "testjobs.dev/used-at";
/// The number of chunks, counting the first chunk, which is in the head.
const CHUNKS: &str = "testjobs.dev/chunks";
/// The name prefix of the chunks after the first.
const CHUNK_NAME: &str = "testjobs.dev/chunk-name";
const RUNS: &str = "testjobs.dev/runs";
const TESTS: &str = "testjobs.dev/tests";

/// One history in a list of histories.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HistorySummary {
    pub name: String,
    pub runs: usize,
    pub tests: usize,
    pub used_at: Timestamp,
}

#[derive(Debug, thiserror::Error)]
#[error("it is damaged: {0}")]
struct Damaged(String);

pub struct StoredHistory<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    /// The name of the head's ConfigMap. A history may be named after a git branch, which need not
    /// be a valid object name.
    object: String,
}

fn annotation<T: std::str::FromStr>(meta: &ObjectMeta, key: &str) -> Option<T> {
    meta.annotations.as_ref()?.get(key)?.parse().ok()
}

/// The names of the chunks that follow a head.
fn chunks_of(head: &ObjectMeta) -> Vec<String> {
    let count = annotation::<usize>(head, CHUNKS).unwrap_or(1).min((MAX_MIB << 20).div_ceil(CHUNK));
    let stem: String = annotation(head, CHUNK_NAME).unwrap_or_default();
    (1..count).map(|index| format!("{stem}-{index}")).collect()
}

async fn all_objects(cluster: &Cluster) -> Result<Vec<ObjectMeta>, ApiError> {
    cluster.list_metadata(Resource::ConfigMaps, &by_label(labels::HISTORY)).await
}

impl<'a> StoredHistory<'a> {
    pub fn new(cluster: &'a Cluster, name: &'a str) -> Self {
        let object = format!("testjobs-history-{}-{:.8}", slug(name, 30), digest(name.as_bytes()));
        Self { cluster, name, object: object.replace("--", "-") }
    }

    pub async fn list(cluster: &Cluster) -> Result<Vec<HistorySummary>, ApiError> {
        let summary = |meta: &ObjectMeta| {
            Some(HistorySummary {
                name: annotation(meta, NAME)?,
                runs: annotation(meta, RUNS).unwrap_or(0),
                tests: annotation(meta, TESTS).unwrap_or(0),
                used_at: annotation(meta, USED_AT).unwrap_or_default(),
            })
        };
        let mut all: Vec<_> = all_objects(cluster).await?.iter().filter_map(summary).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    /// Reads the history, or returns `None` if it does not exist.
    pub async fn read(&self) -> anyhow::Result<Option<History>> {
        self.read_with_head().await?.map(|(_, history)| Ok(history?)).transpose()
    }

    async fn read_with_head(
        &self,
    ) -> anyhow::Result<Option<(ObjectMeta, Result<History, Damaged>)>> {
        let mut earlier = None;
        loop {
            let head: Option<ConfigMap> =
                self.cluster.get(Resource::ConfigMaps, &self.object).await?;
            let Some(head) = head else { return Ok(None) };
            let meta = head.metadata.clone();
            let version = annotation::<String>(&meta, FORMAT).unwrap_or_else(|| VERSION.into());
            ensure!(version == VERSION, "it is of version {version}: upgrade kubectl-testjobs");
            let get = async |name: String| {
                self.cluster.get::<ConfigMap>(Resource::ConfigMaps, &name).await
            };
            let rest: Vec<_> =
                stream::iter(chunks_of(&meta)).map(get).buffered(8).try_collect().await?;
            // A writer removes the chunks that it has replaced, so a missing chunk means that the
            // head must be read again. The history is damaged only if the head is then unchanged.
            if rest.iter().any(Option::is_none)
                && earlier.replace(head.resource_version()) != Some(head.resource_version())
            {
                continue;
            }
            let packed: Vec<u8> =
                [head].into_iter().chain(rest.into_iter().flatten()).flat_map(content).collect();
            return Ok(Some((
                meta,
                format::history::unpack(&packed).map_err(|it| Damaged(it.to_string())),
            )));
        }
    }

    /// Records a use of the history, which postpones its removal.
    pub async fn touch(&self) -> anyhow::Result<()> {
        let patch = json!({"metadata": {"annotations": {USED_AT: self.cluster.now()}}});
        if self.cluster.patch(Resource::ConfigMaps, &self.object, &patch).await? {
            owner::retain(self.cluster).await?;
        }
        Ok(())
    }

    /// Adds a run to the history. `uid` is the UID of the run's record, and `template` is any pod
    /// template that the namespace admits. A damaged history is replaced by a new one.
    pub async fn add(&self, uid: &str, run: &Run, template: &Value) -> anyhow::Result<()> {
        let owner = owner::ensure(self.cluster, template).await?;
        for lost_races in 0.. {
            let (head, history) = self.read_with_head().await?.unzip();
            let mut history = history.and_then(Result::ok).unwrap_or_default();
            if !history.add(uid, run) || self.write(head.as_ref(), history, &owner).await? {
                break;
            }
            sleep(Duration::from_millis(rand::random_range(0..100 << lost_races.min(4)))).await;
        }
        // If this cleanup fails, the next writer does it.
        _ = self
            .remove_unused()
            .await
            .inspect_err(|error| tracing::debug!(%error, "cannot remove old histories"));
        Ok(())
    }

    /// Writes the history if `head` is unchanged since it was read, and returns whether the write
    /// took effect.
    async fn write(
        &self,
        head: Option<&ObjectMeta>,
        mut history: History,
        owner: &Value,
    ) -> anyhow::Result<bool> {
        let packed = pack_within_limit(&mut history)?;
        // The name is random so that two writers of the same bytes cannot remove each other's
        // chunks.
        let stem = format!("{}-{:08x}", self.object, rand::random::<u32>());
        let object = |name: &str, chunk: &[u8]| {
            json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": name, "labels": {labels::HISTORY: "true"}, "ownerReferences": [owner]},
                "binaryData": {CONTENT: ByteString(chunk.to_vec())},
            })
        };
        let chunks: Vec<&[u8]> = packed.chunks(CHUNK).collect();
        let mut new = object(&self.object, chunks[0]);
        let annotations = BTreeMap::from([
            (NAME, self.name.to_owned()),
            (FORMAT, VERSION.to_owned()),
            (USED_AT, self.cluster.now().to_string()),
            (CHUNKS, chunks.len().to_string()),
            (CHUNK_NAME, stem),
            (RUNS, history.runs.len().to_string()),
            (TESTS, history.tests.len().to_string()),
        ]);
        new["metadata"]["annotations"] = json!(annotations);
        let new_chunks = chunks_of(&serde_json::from_value(new["metadata"].clone())?);
        for (name, chunk) in new_chunks.iter().zip(&chunks[1..]) {
            self.cluster.create::<IgnoredAny>(Resource::ConfigMaps, &object(name, chunk)).await?;
        }
        let now_stored = if let Some(head) = head {
            new["metadata"]["resourceVersion"] = json!(head.resource_version);
            match self.cluster.update::<ConfigMap>(Resource::ConfigMaps, &new).await {
                // The conflicting write may be this same write, whose response was lost.
                Err(error) if error.is_conflict() || error.is_not_found() => {
                    self.cluster.get(Resource::ConfigMaps, &self.object).await?
                }
                written => Some(written?),
            }
        } else {
            Some(self.cluster.create(Resource::ConfigMaps, &new).await?)
        };
        let now_stored = now_stored.map(|it| it.metadata).unwrap_or_default();
        let won = annotation(&now_stored, CHUNK_NAME).as_ref() == annotations.get(CHUNK_NAME);
        // Old chunks are removed even after a lost race: this write may have replaced the old head,
        // and then been replaced itself.
        let (named, old_chunks) = (chunks_of(&now_stored), head.map(chunks_of).unwrap_or_default());
        for unused in old_chunks.into_iter().chain(new_chunks).filter(|it| !named.contains(it)) {
            _ = self.cluster.delete(Resource::ConfigMaps, &unused, DeleteParams::default()).await;
        }
        Ok(won)
    }

    /// Removes the objects that the shared owner Job would keep for too long: histories that are no
    /// longer used, and chunks that no head names.
    async fn remove_unused(&self) -> Result<(), ApiError> {
        let (all, now) = (all_objects(self.cluster).await?, self.cluster.now());
        let is_used = |meta: &&ObjectMeta| {
            annotation(meta, USED_AT).is_some_and(|at| since(at, now) < RETENTION)
        };
        let named: Vec<String> = all.iter().filter(is_used).flat_map(chunks_of).collect();
        for meta in all.iter().filter(|meta| !is_used(meta)) {
            let name = meta.name.clone().unwrap_or_default();
            let is_head = annotation::<Timestamp>(meta, USED_AT).is_some();
            let is_old =
                meta.creation_timestamp.as_ref().is_some_and(|at| since(at.0, now) >= ABANDONED);
            if is_head || (is_old && !named.contains(&name)) {
                let unchanged = if_still(meta.uid.clone(), meta.resource_version.clone());
                self.cluster.delete(Resource::ConfigMaps, &name, unchanged).await?;
            }
        }
        Ok(())
    }

    /// Deletes the history, and returns whether it existed. The owner Job is deleted with the last
    /// history.
    pub async fn delete(&self) -> anyhow::Result<bool> {
        let all = all_objects(self.cluster).await?;
        let is_own = |name: &&String| name.starts_with(&self.object);
        let own: Vec<&String> =
            all.iter().filter_map(|meta| meta.name.as_ref()).filter(is_own).collect();
        for name in &own {
            self.cluster.delete(Resource::ConfigMaps, name, DeleteParams::default()).await?;
        }
        if !own.is_empty() && own.len() == all.len() {
            owner::delete(self.cluster).await?;
        }
        Ok(!own.is_empty())
    }
}

/// Packs the history. To fit the size limit, it drops the tests that have gone longest without
/// running.
fn pack_within_limit(history: &mut History) -> anyhow::Result<Vec<u8>> {
    for runs in [RUNS_KEPT, 5, 1] {
        history.forget_unseen(runs);
        let packed = format::history::pack(history).context("cannot compress the history")?;
        if packed.len() <= MAX_MIB << 20 {
            return Ok(packed);
        }
    }
    bail!(
        "its {} tests are over the limit of {MAX_MIB} MiB: give each suite its own --history",
        history.tests.len()
    )
}
