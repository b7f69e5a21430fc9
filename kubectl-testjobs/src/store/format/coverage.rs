//! The stored form of coverage, since version 3: its entries in the journal, and the label of each
//! chunk of data.

use serde::{Deserialize, Serialize};

use super::mirror::{all, mirror};
use crate::model;

/// Describes one ConfigMap of coverage data. The chunks that one driver has written for one part
/// are, in order, a series of gzip members.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChunkLabel {
    pub part: usize,
    pub writer: String,
    pub index: usize,
    pub bytes: usize,
    /// How many processes' data ends in this chunk. With 0, a member goes on in the next chunk.
    pub processes: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Measurement {
    part: usize,
    delivered: bool,
}

impl From<model::Measurement> for Measurement {
    fn from(it: model::Measurement) -> Self {
        Self { part: it.part.0, delivered: it.delivered }
    }
}

impl From<Measurement> for model::Measurement {
    fn from(it: Measurement) -> Self {
        Self { part: model::PartId(it.part), delivered: it.delivered }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Coverage {
    part: Option<String>,
    percent: Option<f64>,
    floor: Option<String>,
    floor_met: Option<bool>,
    complete: bool,
    message: Option<String>,
    error: Option<String>,
    least_covered: Vec<FileCoverage>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct FileCoverage {
    file: String,
    lines: u32,
    covered: u32,
}
mirror!(struct FileCoverage = model::FileCoverage { file lines covered });

impl From<model::Coverage> for Coverage {
    fn from(it: model::Coverage) -> Self {
        let model::Coverage { part, percent, floor, floor_met, complete, message, error, .. } = it;
        let least_covered = all(it.least_covered);
        Self { part, percent, floor, floor_met, complete, message, error, least_covered }
    }
}

impl From<Coverage> for model::Coverage {
    fn from(it: Coverage) -> Self {
        let Coverage { part, percent, floor, floor_met, complete, message, error, .. } = it;
        let (least_covered, reports) = (all(it.least_covered), None);
        Self { part, percent, floor, floor_met, complete, message, error, least_covered, reports }
    }
}
