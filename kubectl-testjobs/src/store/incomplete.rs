//! Handles a record that has an owner Job but no head. The client that creates the record is either
//! still working, or was interrupted.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::sleep;

use super::config_maps::CREATION;
use super::format::HEARTBEAT;
use super::{Record, owner_name, ttl_seconds};
use crate::journal::Ledger;
use crate::k8s::{ApiError, Resource, by_label, workloads};
use crate::model::{Plan, Run, State, since};

/// The heartbeat of a creating client that takes a long time to write the head.
const CREATING_ANNOTATION: &str = "testjobs.dev/creating-at";

/// While a run has no plan, its owner Job expires this long after the creating client's last
/// heartbeat.
pub(super) const RESERVED: Duration = Duration::from_mins(2);

pub(super) fn heartbeat(owner: &DynamicObject) -> Option<Timestamp> {
    owner.annotations().get(CREATING_ANNOTATION)?.parse().ok()
}

impl Record {
    /// Whether the run had no plan when this record was read, because its workers were listing the
    /// tests or were being kept for `--watch`.
    pub fn is_reserved(&self) -> bool {
        self.plan_digest.is_empty()
    }

    pub async fn exists(&self) -> Result<bool, ApiError> {
        Ok(self.creator_heartbeat().await?.is_some())
    }

    /// Whether the record will never get a head, and so holds no results. Finding out may take as
    /// long as [`CREATION`].
    pub async fn is_incomplete(&self) -> Result<bool, ApiError> {
        let (cluster, head) = (&self.cluster, self.config_map_name("head", ""));
        let mut first_heartbeat = None;
        while cluster.get::<IgnoredAny>(Resource::ConfigMaps, &head).await?.is_none() {
            let Some(heartbeat) = self.creator_heartbeat().await? else { break };
            if since(heartbeat, cluster.now()) >= CREATION {
                // A record that has Jobs once had a head, unless the Jobs are workers that were
                // started to list the tests.
                if self.is_reserved() {
                    return Ok(true);
                }
                let query = by_label(&workloads::selector(&self.uid));
                return Ok(cluster
                    .list(Resource::Jobs, &query, Some::<IgnoredAny>)
                    .await?
                    .is_empty());
            } else if *first_heartbeat.get_or_insert(heartbeat) != heartbeat {
                break;
            }
            sleep(Duration::from_millis(500)).await;
        }
        Ok(false)
    }

    pub(super) async fn is_being_created(&self) -> Result<bool, ApiError> {
        let is_recent = |heartbeat| since(heartbeat, self.cluster.now()) < CREATION;
        Ok(is_recent(self.created)
            || (self.is_reserved() && self.creator_heartbeat().await?.is_some_and(is_recent)))
    }

    /// The time of the creating client's last heartbeat, or `None` if the owner Job is gone.
    async fn creator_heartbeat(&self) -> Result<Option<Timestamp>, ApiError> {
        let owner: Option<DynamicObject> =
            self.cluster.get(Resource::Jobs, &owner_name(&self.id)).await?;
        let owner = owner.filter(|owner| owner.uid().as_ref() == Some(&self.uid));
        Ok(owner.map(|owner| heartbeat(&owner).unwrap_or(self.created)))
    }

    /// Runs `work` while sending heartbeats, which show other clients that the record is still
    /// being created.
    pub async fn while_creating<T>(&self, work: impl Future<Output = T>) -> T {
        // The heartbeat loop never ends, and is safe to cancel when `work` is done.
        tokio::select! {
            done = work => done,
            never = self.send_creator_heartbeats() => match never {},
        }
    }

    async fn send_creator_heartbeats(&self) -> Infallible {
        loop {
            sleep(HEARTBEAT).await;
            let annotations = json!({CREATING_ANNOTATION: self.cluster.now()});
            let mut patch = json!({"metadata": {"uid": self.uid, "annotations": annotations}});
            if self.is_reserved() {
                let ttl = since(self.created, self.cluster.now()) + RESERVED;
                patch["spec"]["ttlSecondsAfterFinished"] = ttl_seconds(ttl).into();
            }
            _ = self.cluster.patch(Resource::Jobs, &owner_name(&self.id), &patch).await;
        }
    }

    pub(super) fn headless_overview(&self) -> Run {
        let young = since(self.creator_seen, self.cluster.now()) < CREATION;
        let state = if young { State::Submitted } else { State::Abandoned };
        let ledger = Ledger::new(Arc::new(Plan::new(String::new(), Vec::new())));
        let message =
            Some(if young { "it has no tests yet" } else { "its record is incomplete" }.into());
        Run { message, ..ledger.overview(&self.identity(), state) }
    }
}
