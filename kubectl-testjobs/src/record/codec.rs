//! The bytes of a stored plan and journal.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use testjobs_common::naming::digest;

use super::Entry;
use crate::plan::{Blueprint, Plan};

/// The format of a whole record: owner Job, head, plan and journal.
pub const VERSION: &str = "2";

/// Version 2 only adds to version 1, so one reader serves both.
pub const READABLE: [&str; 2] = ["1", VERSION];

/// Far above the largest plan that input allows; it bounds what a damaged record can inflate to.
const MAX_INFLATED: u64 = 512 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("its content is not what its digest says")]
    Digest,
    #[error("it cannot be decompressed: {0}")]
    Compression(#[from] io::Error),
    #[error("it cannot be parsed: {0}")]
    Json(#[from] serde_json::Error),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredPlan<P> {
    /// Makes the plan's digest cover the template, which is stored elsewhere.
    template_digest: String,
    plan: P,
}

/// A plan, ready to store.
pub struct PackedPlan {
    pub digest: String,
    pub bytes: Vec<u8>,
}

pub fn pack_plan(blueprint: &Blueprint) -> io::Result<PackedPlan> {
    let template_digest = digest(&serde_json::to_vec(&blueprint.template)?);
    let json = serde_json::to_vec(&StoredPlan { template_digest, plan: &blueprint.plan })?;
    Ok(PackedPlan { digest: digest(&json), bytes: compress(&json)? })
}

pub fn unpack_plan(bytes: &[u8], expected_digest: &str) -> Result<Plan, Damage> {
    let json = inflate(bytes)?;
    if digest(&json) != expected_digest {
        return Err(Damage::Digest);
    }
    Ok(serde_json::from_slice::<StoredPlan<Plan>>(&json)?.plan)
}

/// Adds an entry to a journal: one line of JSON.
pub fn append(journal: &mut Vec<u8>, entry: &Entry) -> io::Result<()> {
    serde_json::to_writer(&mut *journal, entry)?;
    journal.write_all(b"\n")
}

pub fn entries(journal: &[u8]) -> Result<Vec<Entry>, Damage> {
    Ok(serde_json::Deserializer::from_slice(journal).into_iter().collect::<Result<_, _>>()?)
}

pub fn segment_digest(journal: &[u8]) -> String {
    digest(journal)[..16].to_owned()
}

pub fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    encoder.finish()
}

pub fn inflate(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut inflated = Vec::new();
    GzDecoder::new(bytes).take(MAX_INFLATED).read_to_end(&mut inflated)?;
    Ok(inflated)
}
