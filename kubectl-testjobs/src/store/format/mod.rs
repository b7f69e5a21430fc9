//! The stored form of a run, by version. `docs/record.md` describes it.
//!
//! These types are the only ones that are ever stored, so the model can change freely. A released
//! version's types never change. A reader refuses a field that it does not know, since to ignore one
//! could be to drive the run wrongly; so whatever adds a field makes a new version.

pub mod bytes;
#[cfg(test)]
pub mod fixtures;
mod head;
pub mod history;
mod journal;
mod mirror;
mod plan_v1;
mod plan_v2;

use std::io::{self, Write};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use testjobs_common::naming::digest;

pub use self::head::{HEARTBEAT, Head, SILENCE, Segment};
use crate::journal::Entry;
use crate::model::Plan;

/// The version of a whole record that this release writes.
pub const VERSION: &str = "2";
pub const READABLE: [&str; 2] = ["1", VERSION];

#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("its content is not what its digest says")]
    Digest,
    #[error("it cannot be decompressed: {0}")]
    Compression(#[from] io::Error),
    #[error("it cannot be parsed, or is of a later release: {0}")]
    Json(#[from] serde_json::Error),
    #[error("a test is of a part that it does not have")]
    Part,
    #[error("its names, verdicts and durations do not agree")]
    History,
    #[error("it needs the framework {0}: upgrade kubectl-testjobs")]
    Framework(String),
}

/// A plan, ready to store.
pub struct PackedPlan {
    /// Of all its bytes. It shows that nobody has changed them.
    pub digest: String,
    pub bytes: Vec<u8>,
}

/// A plan as a record holds it.
pub struct StoredPlan {
    pub plan: Plan,
    /// Version 1 has its template only with the server's defaults, and this digest of it without.
    template_digest: Option<String>,
}

pub fn pack_plan(plan: &Arc<Plan>) -> io::Result<PackedPlan> {
    let json = serde_json::to_vec(&plan_v2::File::new(plan))?;
    Ok(PackedPlan { digest: digest(&json), bytes: bytes::compress(&json)? })
}

/// `template` is that of the record's owner Job.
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
    let stored = if serde_json::from_slice::<Versioned>(&json)?.version.is_none() {
        let file: plan_v1::File = serde_json::from_slice(&json)?;
        StoredPlan {
            plan: file.plan.open(template.clone()),
            template_digest: Some(file.template_digest),
        }
    } else {
        StoredPlan {
            plan: serde_json::from_slice::<plan_v2::File>(&json)?.open(),
            template_digest: None,
        }
    };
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
    /// Whether `wanted` asks for the same work, so that this run can be resumed in its place.
    /// Timings and what a history says are advice, and may differ.
    pub fn can_resume_as(mut self, wanted: &Plan) -> bool {
        let plan = &mut self.plan;
        if let (Some(stored), [part], [new]) =
            (self.template_digest, &mut plan.parts[..], &wanted.parts[..])
        {
            if stored != digest(new.template.to_string().as_bytes()) {
                return false;
            }
            part.template.clone_from(&new.template);
            if let Some((old, new)) = part.framework.as_mut().zip(new.framework.as_ref()) {
                old.named = new.named;
            }
        }
        for (test, new) in plan.tests.iter_mut().zip(&wanted.tests) {
            (test.expected_seconds, test.past, test.urgency) =
                (new.expected_seconds, new.past, new.urgency);
        }
        plan == wanted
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
