//! The right to write a run's journal. Every write is a compare-and-swap on the head, so a driver
//! that has been replaced cannot store anything.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::Instant;

use super::config_maps::{CANCEL, HeadState};
use super::format::{self, Head, Segment};
use super::{LEAST_RETENTION, Record, Vanished};
use crate::journal::Entry;
use crate::k8s::Resource;
use crate::model::{CHUNK, Run};

/// The size at which the journal's tail is sealed into a segment. The head is rewritten whole on
/// each write, so the tail in the head must stay small.
const SEGMENT: usize = 64 << 10;

/// After every `GROWTH_STEP` segments, the segment size grows by [`SEGMENT`], up to `MOST_GROWTH`
/// times that size. Workers write an entry for each test, which would otherwise take a ConfigMap
/// for every 150 tests.
const GROWTH_STEP: usize = 8;
const MOST_GROWTH: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum LeaseError {
    #[error("another client has taken over the run")]
    Deposed,
    #[error(transparent)]
    Failed(#[from] anyhow::Error),
}

pub struct Lease {
    record: Record,
    holder: String,
    reading: HeadState,
    retention: Duration,
    retained_at: Option<Instant>,
}

impl Lease {
    /// Takes the lease of a run that has no live driver. Returns `None` if the run has a driver, or
    /// if another client has changed the head since `reading`.
    pub async fn acquire(
        record: &Record,
        reading: HeadState,
        holder: &str,
        retention: Duration,
    ) -> anyhow::Result<Option<Self>> {
        let now = record.cluster.now();
        if reading.head.holder.as_deref() != Some(holder) && reading.head.has_driver(now) {
            return Ok(None);
        }
        let head =
            Head { holder: Some(holder.to_owned()), heartbeat: Some(now), ..reading.head.clone() };
        let tail = reading.tail.clone();
        let mut lease = Self {
            record: record.clone(),
            holder: holder.to_owned(),
            reading,
            retention,
            retained_at: None,
        };
        if !lease.swap(head, tail).await? {
            // The conflicting change may be this same write, whose response was lost.
            lease.reading = record.read().await?;
        }
        Ok((lease.reading.head.holder.as_deref() == Some(holder)).then_some(lease))
    }

    pub fn cancel_requested(&self) -> bool {
        self.reading.cancel_requested
    }

    /// Appends entries to the journal. The write also serves as the driver's heartbeat.
    pub async fn append(&mut self, entries: &[Entry], overview: Run) -> Result<(), LeaseError> {
        if !entries.is_empty() && std::mem::take(&mut self.record.is_outdated) {
            self.record.upgrade().await.map_err(anyhow::Error::from)?;
        }
        let mut head = Head { overview, ..self.reading.head.clone() };
        let mut tail = self.reading.tail.clone();
        for entry in entries {
            format::append(&mut tail, entry).map_err(anyhow::Error::from)?;
            if tail.len() >= SEGMENT * (1 + head.segments.len() / GROWTH_STEP).min(MOST_GROWTH)
                && let Some(segment) = self.seal(&tail).await?
            {
                head.segments.push(segment);
                tail.clear();
            }
        }
        loop {
            head.heartbeat = Some(self.record.cluster.now());
            if self.swap(head.clone(), tail.clone()).await? {
                return Ok(self.keep_record().await?);
            }
            // If the holder is unchanged, the conflict came from a request to cancel, or from this
            // same write whose response was lost. The heartbeat's time tells the two apart.
            if !self.is_still_held().await? {
                return Err(LeaseError::Deposed);
            } else if self.reading.head == head {
                return Ok(self.keep_record().await?);
            }
        }
    }

    /// Lets another client take over at once, and starts the record's `--record-ttl`.
    pub async fn release(mut self, overview: Run) -> anyhow::Result<()> {
        loop {
            let head =
                Head { holder: None, overview: overview.clone(), ..self.reading.head.clone() };
            if self.swap(head, self.reading.tail.clone()).await? {
                // The record stays at least long enough for a following client to read the run's
                // end.
                return self.record.retain(self.retention.max(Duration::from_secs(5))).await;
            }
            if !self.is_still_held().await? {
                return Ok(());
            }
        }
    }

    /// Reads the head again, and returns whether this client is still the holder. A head with
    /// another holder is discarded, because its resource version would let this client's next write
    /// succeed.
    async fn is_still_held(&mut self) -> anyhow::Result<bool> {
        let reading = self.record.read().await?;
        let held = reading.head.holder.as_ref() == Some(&self.holder);
        if held {
            self.reading = reading;
        }
        Ok(held)
    }

    /// Stores part of the journal as a segment, which counts only once a head names it. Returns
    /// `None` if the quota has no room for the segment; the tail in the head then keeps growing.
    async fn seal(&self, journal: &[u8]) -> anyhow::Result<Option<Segment>> {
        let compressed = format::bytes::compress(journal)?;
        // One entry with many cases can outgrow a ConfigMap.
        let chunks = compressed.chunks(CHUNK);
        let segment = Segment {
            digest: format::bytes::segment_digest(journal),
            entries: journal.split_inclusive(|&byte| byte == b'\n').count(),
            more_chunks: Some(chunks.len() - 1).filter(|&more| more > 0),
        };
        for (suffix, chunk) in segment.suffixes().zip(chunks) {
            let map = self.record.config_map("journal", &suffix, chunk);
            match self.record.cluster.create::<IgnoredAny>(Resource::ConfigMaps, &map).await {
                Ok(_) => {}
                Err(error) if error.is_quota() => return Ok(None),
                Err(error) => {
                    return Err(anyhow::Error::from(error).context("cannot write the run's record"));
                }
            }
        }
        Ok(Some(segment))
    }

    /// Writes the head if it is unchanged since the last read, and returns whether the write
    /// happened.
    async fn swap(&mut self, head: Head, tail: Vec<u8>) -> anyhow::Result<bool> {
        let Record { cluster, id, .. } = &self.record;
        let mut object = self.record.head_object(&head, &tail)?;
        object["metadata"]["resourceVersion"] = json!(self.reading.resource_version);
        if self.reading.cancel_requested {
            object["data"][CANCEL] = json!("true");
        }
        match cluster.update::<ConfigMap>(Resource::ConfigMaps, &object).await {
            Ok(written) => {
                let resource_version = written.resource_version().unwrap_or_default();
                self.reading = HeadState { head, tail, resource_version, ..self.reading };
                Ok(true)
            }
            Err(error) if error.is_conflict() => Ok(false),
            Err(error) if error.is_not_found() => Err(Vanished(id.clone()).into()),
            Err(error) => Err(anyhow::Error::from(error).context("cannot write the run's record")),
        }
    }

    /// Keeps the record's expiry at least one retention period ahead, without an extra write for
    /// each heartbeat.
    async fn keep_record(&mut self) -> anyhow::Result<()> {
        let retention = self.retention.max(LEAST_RETENTION);
        let interval = (retention / 10).min(Duration::from_mins(5));
        if self.retained_at.is_none_or(|at| at.elapsed() >= interval) {
            self.record.retain(retention + interval).await?;
            self.retained_at = Some(Instant::now());
        }
        Ok(())
    }
}
