//! Compression, and the names of the journal's segments.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use testjobs_common::naming::digest;

/// Bounds the size that a damaged record can decompress to. It is far above the largest plan that
/// input allows.
const MAX_INFLATED: u64 = 512 << 20;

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
