//! Names and builds a record's ConfigMaps, and reads the head, the plan and the journal from them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::{Value, json};
use testjobs_common::labels;

use super::format::{self, Head, Segment, StoredPlan};
use super::{Record, Vanished, owner_name};
use crate::job::record_object;
use crate::job::startup::CONTENT;
use crate::journal::Ledger;
use crate::k8s::Resource;

pub(super) const HEAD: &str = "head.json";
/// This key is present in the head's ConfigMap once any client has asked to cancel the run.
pub(super) const CANCEL: &str = "cancel";

/// How long after the creation of its owner Job a record's head may still appear.
pub(super) const CREATION: Duration = Duration::from_secs(10);

/// The head's ConfigMap, as last read.
#[derive(Clone, Debug)]
pub struct HeadState {
    pub head: Head,
    pub cancel_requested: bool,
    /// The journal's entries that are newer than its sealed segments.
    pub(super) tail: Vec<u8>,
    pub(super) resource_version: String,
}

impl Record {
    pub async fn read(&self) -> anyhow::Result<HeadState> {
        let map = loop {
            match self.get_config_map(&self.config_map_name("head", "")).await {
                Err(error) if error.is::<Vanished>() && self.is_being_created().await? => {
                    if self.is_reserved() {
                        self.cluster.console().warn(format!(
                            "run {} has no tests yet: its workers are still listing them, or are waiting for a change under --watch",
                            self.id
                        ));
                    }
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                map => break map?,
            }
        };
        let data = map.data.clone().unwrap_or_default();
        let head = serde_json::from_str(data.get(HEAD).map_or("", String::as_str))
            .with_context(|| self.damaged("head"))?;
        Ok(HeadState {
            head,
            cancel_requested: data.contains_key(CANCEL),
            resource_version: map.resource_version().unwrap_or_default(),
            tail: format::bytes::inflate(&content(map)).with_context(|| self.damaged("journal"))?,
        })
    }

    /// Reads the plan, and checks it against the digest on the owner Job. Someone who may only
    /// write ConfigMaps cannot change that digest.
    pub async fn plan(&self, head: &Head) -> anyhow::Result<StoredPlan> {
        let bytes = self.chunks("plan", head.plan_chunks).await?;
        // If workers list the run's tests, the digest is added after the owner Job is created.
        let digest = match self.plan_digest.as_str() {
            "" => Self::open(&self.cluster, &self.id)
                .await?
                .map(|it| it.plan_digest)
                .unwrap_or_default(),
            digest => digest.to_owned(),
        };
        format::unpack_plan(&bytes, &digest, &self.template).with_context(|| self.damaged("plan"))
    }

    pub(super) async fn chunks(&self, kind: &str, count: usize) -> anyhow::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for index in 0..count {
            bytes.extend(content(
                self.get_config_map(&self.config_map_name(kind, &index.to_string())).await?,
            ));
        }
        Ok(bytes)
    }

    /// Applies to `ledger` the journal entries up to `reading` that the ledger does not have yet.
    pub async fn catch_up(&self, reading: &HeadState, ledger: &mut Ledger) -> anyhow::Result<()> {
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
            let entries = format::entries(&part).with_context(|| self.damaged("journal"))?;
            for entry in entries.into_iter().skip(std::mem::take(&mut known)) {
                ledger.apply(entry).with_context(|| self.damaged("journal"))?;
            }
        }
        Ok(())
    }

    async fn segment(&self, segment: Segment) -> anyhow::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for suffix in segment.suffixes().collect::<Vec<_>>() {
            bytes.extend(content(
                self.get_config_map(&self.config_map_name("journal", &suffix)).await?,
            ));
        }
        let journal = format::bytes::inflate(&bytes).with_context(|| self.damaged("journal"))?;
        if format::bytes::segment_digest(&journal) != segment.digest {
            return Err(format::Damage::Digest).context(self.damaged("journal"));
        }
        Ok(journal)
    }

    /// Stores a request to cancel the run. The run's current or next driver acts on the request.
    pub async fn request_cancel(&self) -> anyhow::Result<()> {
        let patch = json!({"data": {CANCEL: "true"}});
        let exists = self
            .cluster
            .patch(Resource::ConfigMaps, &self.config_map_name("head", ""), &patch)
            .await?;
        ensure!(exists, Vanished(self.id.clone()));
        Ok(())
    }

    async fn get_config_map(&self, name: &str) -> anyhow::Result<ConfigMap> {
        match self.cluster.get(Resource::ConfigMaps, name).await? {
            Some(map) => Ok(map),
            None => bail!(Vanished(self.id.clone())),
        }
    }

    pub(super) fn config_map_name(&self, kind: &str, suffix: &str) -> String {
        record_object(&self.id, &self.uid, kind, suffix)
    }

    pub(super) fn config_map(&self, kind: &str, suffix: &str, content: &[u8]) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": self.config_map_name(kind, suffix),
                "labels": {labels::RUN: self.id, labels::RECORD: self.uid, labels::RECORD_PART: kind},
                "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": owner_name(&self.id), "uid": self.uid}],
            },
            "immutable": kind != "head",
            "binaryData": {CONTENT: ByteString(content.to_vec())},
        })
    }

    pub(super) fn head_object(&self, head: &Head, tail: &[u8]) -> anyhow::Result<Value> {
        let mut object = self.config_map("head", "", &format::bytes::compress(tail)?);
        object["data"] = json!({HEAD: serde_json::to_string(head)?});
        Ok(object)
    }

    pub(super) fn damaged(&self, part: &str) -> String {
        format!("the {part} of run {} is damaged in the cluster", self.id)
    }
}

pub(super) fn content(map: ConfigMap) -> Vec<u8> {
    let mut all: BTreeMap<String, ByteString> = map.binary_data.unwrap_or_default();
    all.remove(CONTENT).unwrap_or_default().0
}
