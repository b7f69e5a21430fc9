//! Makes the Job for an attempt.

use std::time::Duration;

use serde_json::Value;
use testjobs_common::naming::RunId;

use super::{Blueprint, TestId};

/// What sets one of a run's Jobs apart.
#[derive(Clone, Copy, Debug)]
pub struct JobRequest<'a> {
    pub run: &'a RunId,
    /// The name and UID of the record's owner Job. A dry run has none.
    pub owner: Option<(&'a str, &'a str)>,
    pub name: &'a str,
    /// One test, or a batch from one group.
    pub tests: &'a [TestId],
    pub ttl: Duration,
}

impl Blueprint {
    pub fn job(&self, _request: &JobRequest<'_>) -> Value {
        todo!()
    }
}
