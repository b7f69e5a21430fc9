//! The stored form of a run, by version. `docs/internals/record.md` describes the format.
//!
//! Only these types are ever stored, so the model can change freely. A released version's types
//! never change. A reader refuses a field that it does not know, since ignoring a field could make
//! it drive the run wrongly. So any new field requires a new version.

pub mod bytes;
pub mod coverage;
mod env;
#[cfg(test)]
pub mod fixtures;
mod head;
pub mod history;
mod journal;
mod mirror;
mod plan;
mod plan_v1;

use std::io::{self, Write};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use testjobs_common::naming::digest;

pub use self::head::{HEARTBEAT, Head, SILENCE, Segment};
use crate::journal::Entry;
use crate::model::Plan;

/// The version of a whole record that this release writes.
pub const VERSION: &str = "3";
pub const READABLE: [&str; 3] = ["1", "2", VERSION];

#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("its content does not match its digest")]
    Digest,
    #[error("it cannot be decompressed: {0}")]
    Compression(#[from] io::Error),
    #[error("it cannot be parsed, or is of a later release: {0}")]
    Json(#[from] serde_json::Error),
    #[error("a test belongs to a part that the plan does not have")]
    Part,
    #[error("its names, verdicts and durations do not agree")]
    History,
    #[error("it needs the framework {0}: upgrade kubectl-testjobs")]
    Framework(String),
}

/// A plan, ready to store.
pub struct PackedPlan {
    /// The digest of `bytes`, which lets a reader check that the plan is unchanged.
    pub digest: String,
    pub bytes: Vec<u8>,
}

/// A plan that was read from a record.
pub struct StoredPlan {
    pub plan: Plan,
    /// The plan's own version, which does not change when a later release adds to the journal.
    version: u32,
}

pub fn pack_plan(plan: &Arc<Plan>) -> io::Result<PackedPlan> {
    let json = serde_json::to_vec(&plan::File::new(plan))?;
    Ok(PackedPlan { digest: digest(&json), bytes: bytes::compress(&json)? })
}

/// Checks a stored plan against `digest`, and decodes the plan. `template` is the pod template of
/// the record's owner Job.
pub fn unpack_plan(
    bytes: &[u8],
    expected_digest: &str,
    template: &Value,
) -> Result<StoredPlan, Damage> {
    /// A record of version 1 keeps its plan when it is upgraded, so a plan has a version of its own.
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<u32>,
    }
    let json = bytes::inflate(bytes)?;
    if digest(&json) != expected_digest {
        return Err(Damage::Digest);
    }
    let version = serde_json::from_slice::<Versioned>(&json)?.version.unwrap_or(1);
    let plan = match version {
        1 => serde_json::from_slice::<plan_v1::File>(&json)?.plan.open(template.clone()),
        _ => serde_json::from_slice::<plan::File>(&json)?.open(),
    };
    let stored = StoredPlan { plan, version };
    let Plan { parts, tests, .. } = &stored.plan;
    if parts.is_empty() || tests.iter().any(|test| test.part.0 >= parts.len()) {
        return Err(Damage::Part);
    }
    match parts.iter().flat_map(|part| &part.framework).find(|config| !config.is_known()) {
        Some(config) => Err(Damage::Framework(config.name.clone())),
        None => Ok(stored),
    }
}

impl StoredPlan {
    /// A run of version 1 can only be read, cancelled and rerun.
    pub fn can_be_driven(&self) -> bool {
        self.version > 1
    }

    /// Whether the plan itself holds the values of `--env`, and the run's source is in ConfigMaps.
    pub fn predates_secrets(&self) -> bool {
        self.version < 3
    }
}

/// Adds an entry to a journal: one line of JSON.
pub fn append(journal: &mut Vec<u8>, entry: &Entry) -> io::Result<()> {
    serde_json::to_writer(&mut *journal, &journal::Entry::from(entry.clone()))?;
    journal.write_all(b"\n")
}

pub fn entries(journal: &[u8]) -> Result<Vec<Entry>, Damage> {
    let stored = serde_json::Deserializer::from_slice(journal).into_iter::<journal::Entry>();
    stored.map(|entry| Ok(entry?.into())).collect()
}
