//! Keeps a source's digest from confirming a guess at its files.
//!
//! The digest appears in objects that the `view` role can read. So each stored archive has a random
//! comment in its gzip header. The digest covers the comment, and gzip skips it.

use testjobs_common::naming::digest;

use crate::model::{CHUNK, Source, SourceStore, SourceSummary};

/// The length of the fixed part of a gzip header, and the position of its flags (RFC 1952).
const HEADER: usize = 10;
const FLAGS: usize = 3;
const HAS_COMMENT: u8 = 0x10;

/// The source to store for an archive of `files` files, which hold `bytes` before compression.
pub fn salted(archive: &[u8], files: usize, bytes: u64) -> Source {
    let comment = format!("{:032x}\0", rand::random::<u128>());
    let mut salted = [&archive[..HEADER], comment.as_bytes(), content(archive)].concat();
    salted[FLAGS] |= HAS_COMMENT;
    Source {
        summary: SourceSummary { digest: digest(&salted), files, bytes },
        chunks: salted.len().div_ceil(CHUNK),
        store: SourceStore::Secrets,
        archive: Some(salted.into()),
    }
}

/// The bytes after the gzip header. The archives of records before version 3 have no comment.
pub fn content(archive: &[u8]) -> &[u8] {
    let (header, rest) = archive.split_at(HEADER);
    let comment_end = memchr::memchr(0, rest).filter(|_| header[FLAGS] & HAS_COMMENT != 0);
    comment_end.map_or(rest, |end| &rest[end + 1..])
}
