//! The local files that `--source` overlays on the working directory of every test's container.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The most bytes stored in one object. In base64 and with its metadata, that is still less than
/// the 1 MiB that nginx, as in front of Rancher, lets a request have.
pub const CHUNK: usize = 720 << 10;

/// What `run.json` says about the source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceSummary {
    /// The SHA-256 of the stored archive, which contains a random salt. A run and its reruns have
    /// the same digest.
    pub digest: String,
    pub files: usize,
    /// The size of the files before compression.
    pub bytes: u64,
}

/// The kind of object that holds a source's chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceStore {
    Secrets,
    /// Records before version 3 use ConfigMaps.
    ConfigMaps,
}

/// The archive of `--source`, and where it is stored.
#[derive(Clone)]
pub struct Source {
    pub summary: SourceSummary,
    /// How many objects the archive is split across.
    pub chunks: usize,
    pub store: SourceStore,
    /// The gzipped tar file. `None` in a plan that was read from a record.
    pub archive: Option<Arc<[u8]>>,
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.summary == other.summary
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary.fmt(f)
    }
}
