//! The head, which is the only part of a record that changes. It says which client drives the run,
//! and how long the journal is.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Run, State, since};

pub const HEARTBEAT: Duration = Duration::from_secs(3);

/// How long a driver may go without a heartbeat before another driver takes over. Only speed
/// depends on this value: a driver that was replaced too early finds out when its next write fails.
pub const SILENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Head {
    pub holder: Option<String>,
    /// Absent until the run has had a driver.
    pub heartbeat: Option<Timestamp>,
    pub plan_chunks: usize,
    /// The journal's sealed segments, oldest first. Later entries are stored in the head's
    /// ConfigMap.
    pub segments: Vec<Segment>,
    /// A summary that lets runs be listed without reading their plans. The summary trails the
    /// journal by one write.
    pub overview: Run,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// The start of the SHA-256 of the segment's content, which is also part of its ConfigMap's
    /// name.
    pub digest: String,
    pub entries: usize,
    /// How many further ConfigMaps hold the rest of the segment. Since version 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub more_chunks: Option<usize>,
}

impl Head {
    pub fn has_driver(&self, now: Timestamp) -> bool {
        self.holder.is_some() && self.heartbeat.is_some_and(|beat| since(beat, now) < SILENCE)
    }

    pub fn state(&self, now: Timestamp) -> State {
        if self.overview.state.is_over() {
            self.overview.state
        } else if self.has_driver(now) {
            State::Running
        } else if self.heartbeat.is_some() {
            State::Abandoned
        } else {
            State::Submitted
        }
    }
}

impl Segment {
    /// The name suffixes of the segment's ConfigMaps, in order.
    pub fn suffixes(&self) -> impl Iterator<Item = String> {
        let more =
            (1..=self.more_chunks.unwrap_or(0)).map(|chunk| format!("{}-{chunk}", self.digest));
        std::iter::once(self.digest.clone()).chain(more)
    }
}
