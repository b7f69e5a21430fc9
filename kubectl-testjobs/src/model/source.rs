//! Local files that are laid over the working directory of every test's container.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A ConfigMap holds 1 MiB.
pub const CHUNK: usize = 900 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceSummary {
    /// The SHA-256 of its archive.
    pub digest: String,
    pub files: usize,
    /// Before compression.
    pub bytes: u64,
}

#[derive(Clone)]
pub struct Source {
    pub summary: SourceSummary,
    pub chunks: usize,
    /// A tar file, compressed with gzip. Only a run that is yet to be stored has it here.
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
