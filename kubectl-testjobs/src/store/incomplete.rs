//! A record that has an owner and no head: its creator is still at work, or was cut off.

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

/// The heartbeat of a creator that takes long to get to the head.
const CREATING_ANNOTATION: &str = "testjobs.dev/creating-at";

/// How long the owner of a run that has no plan yet outlives its creator's last sign of life.
pub(super) const RESERVED: Duration = Duration::from_mins(2);

pub(super) fn heartbeat(owner: &DynamicObject) -> Option<Timestamp> {
    owner.annotations().get(CREATING_ANNOTATION)?.parse().ok()
}

impl Record {
    /// Whether it had no plan when it was read: its workers list the tests, or are kept for `--watch`.
    pub fn is_reserved(&self) -> bool {
        self.plan_digest.is_empty()
    }

    pub async fn exists(&self) -> Result<bool, ApiError> {
        Ok(self.last_sign_of_creator().await?.is_some())
    }

    /// Whether it will never have a head, and so holds nothing. Finding out may take [`CREATION`].
    pub async fn is_incomplete(&self) -> Result<bool, ApiError> {
        let (cluster, head) = (&self.cluster, self.config_map_name("head", ""));
        let mut first_sign = None;
        while cluster.get::<IgnoredAny>(Resource::ConfigMaps, &head).await?.is_none() {
            let Some(sign) = self.last_sign_of_creator().await? else { break };
            if since(sign, cluster.now()) >= CREATION {
                // With Jobs, it once had a head, unless they are the workers that were to list its tests.
                if self.is_reserved() {
                    return Ok(true);
                }
                let query = by_label(&workloads::selector(&self.uid));
                return Ok(cluster
                    .list(Resource::Jobs, &query, Some::<IgnoredAny>)
                    .await?
                    .is_empty());
            } else if *first_sign.get_or_insert(sign) != sign {
                break;
            }
            sleep(Duration::from_millis(500)).await;
        }
        Ok(false)
    }

    pub(super) async fn is_being_created(&self) -> Result<bool, ApiError> {
        let is_recent = |sign| since(sign, self.cluster.now()) < CREATION;
        Ok(is_recent(self.created)
            || (self.is_reserved() && self.last_sign_of_creator().await?.is_some_and(is_recent)))
    }

    /// Nothing if the owner is gone.
    async fn last_sign_of_creator(&self) -> Result<Option<Timestamp>, ApiError> {
        let owner: Option<DynamicObject> =
            self.cluster.get(Resource::Jobs, &owner_name(&self.id)).await?;
        let owner = owner.filter(|owner| owner.uid().as_ref() == Some(&self.uid));
        Ok(owner.map(|owner| heartbeat(&owner).unwrap_or(self.created)))
    }

    /// Shows other clients, for as long as `work` takes, that the creator has not been cut off.
    pub async fn while_creating<T>(&self, work: impl Future<Output = T>) -> T {
        // Nothing is left to do after either.
        tokio::select! {
            done = work => done,
            never = self.show_creator_alive() => match never {},
        }
    }

    async fn show_creator_alive(&self) -> Infallible {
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
