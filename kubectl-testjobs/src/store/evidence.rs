//! Stores logs and artifacts in the record, where an in-cluster driver leaves them for a later
//! `wait`.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::de::IgnoredAny;
use serde_json::json;
use testjobs_common::labels;
use testjobs_common::naming::digest;

use super::Record;
use crate::k8s::{ApiError, Resource, artifacts, by_label};
use crate::model::CHUNK;

const KIND: &str = "evidence";

/// The limits on the compressed size of one log or folder, on the size of all of a run's items, and
/// on their number.
pub const MAX_ITEM_MIB: usize = 8;
pub const MAX_RUN_MIB: usize = 64;
pub const MAX_ITEMS: usize = 200;

/// These annotations are on an item's first chunk, which is stored last.
const ITEM: &str = "testjobs.dev/item";
const BYTES: &str = "testjobs.dev/bytes";
const CHUNKS: &str = "testjobs.dev/chunks";

/// The size of a chunk in a record of version 2, whose items do not state their number of chunks.
const CHUNK_V2: usize = 900 << 10;

/// The logs and artifact folders that a record holds.
pub struct StoredEvidence {
    record: Record,
    /// By the digest of each item's path.
    items: BTreeMap<String, Item>,
    /// The paths that could not be stored.
    refused: HashSet<String>,
}

struct Item {
    bytes: usize,
    chunks: usize,
}

fn key(path: &str) -> String {
    digest(path.as_bytes())[..16].to_owned()
}

impl StoredEvidence {
    pub async fn open(record: &Record) -> Result<Self, ApiError> {
        let selector = format!("{}={},{}={KIND}", labels::RECORD, record.uid, labels::RECORD_PART);
        let all = record.cluster.list_metadata(Resource::ConfigMaps, &by_label(&selector)).await?;
        let item = |notes: BTreeMap<String, String>| {
            let number = |key| notes.get(key)?.parse::<usize>().ok();
            let bytes = number(BYTES)?;
            let chunks = number(CHUNKS).unwrap_or(bytes.div_ceil(CHUNK_V2));
            Some((notes.get(ITEM)?.clone(), Item { bytes, chunks }))
        };
        let items = all.into_iter().filter_map(|meta| item(meta.annotations?)).collect();
        Ok(Self { record: record.clone(), items, refused: HashSet::new() })
    }

    /// Uploads the file or folder at `path` within the results `folder`, unless the path is missing
    /// or already stored.
    pub async fn put(&mut self, folder: &Path, path: &str) -> anyhow::Result<()> {
        let item = key(path);
        if self.items.contains_key(&item)
            || self.refused.contains(path)
            || !folder.join(path).exists()
        {
            return Ok(());
        }
        let room = (MAX_RUN_MIB << 20)
            .saturating_sub(self.items.values().map(|it| it.bytes).sum())
            .min(MAX_ITEM_MIB << 20);
        let (folder, relative) = (folder.to_owned(), path.to_owned());
        let packed = match self.items.len() {
            MAX_ITEMS.. => None,
            _ => Some(tokio::task::spawn_blocking(move || pack(&folder, &relative)).await??),
        };
        let Some(packed) = packed.filter(|packed| packed.len() <= room) else {
            self.refused.insert(path.to_owned());
            anyhow::bail!(
                "a run's record holds at most {MAX_ITEMS} logs and folders, of {MAX_ITEM_MIB} MiB each and {MAX_RUN_MIB} MiB in all"
            );
        };
        let (bytes, chunks) = (packed.len(), packed.len().div_ceil(CHUNK));
        for (index, chunk) in packed.chunks(CHUNK).enumerate().rev() {
            let mut object =
                self.record.config_map(&format!("{KIND}-{item}"), &index.to_string(), chunk);
            object["metadata"]["labels"][labels::RECORD_PART] = KIND.into();
            if index == 0 {
                object["metadata"]["annotations"] =
                    json!({ITEM: item, BYTES: bytes.to_string(), CHUNKS: chunks.to_string()});
            }
            let created =
                self.record.cluster.create::<IgnoredAny>(Resource::ConfigMaps, &object).await;
            created.inspect_err(|_| _ = self.refused.insert(path.to_owned()))?;
        }
        self.items.insert(item, Item { bytes, chunks });
        Ok(())
    }

    /// Downloads `path` into the results `folder`, if the record has the path and the folder does
    /// not.
    pub async fn get(&self, folder: &Path, path: &str) -> anyhow::Result<()> {
        let item = key(path);
        let Some(stored) = self.items.get(&item).filter(|_| !folder.join(path).exists()) else {
            return Ok(());
        };
        let packed = self.record.chunks(&format!("{KIND}-{item}"), stored.chunks).await?;
        Ok(artifacts::unpack(GzDecoder::new(&packed[..]), folder).map(drop)?)
    }
}

fn pack(folder: &Path, path: &str) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    if folder.join(path).is_dir() {
        archive.append_dir_all(path, folder.join(path))?;
    } else {
        archive.append_file(path, &mut File::open(folder.join(path))?)?;
    }
    archive.into_inner()?.finish()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::super::tests::Shop;
    use super::*;
    use crate::model::Settings;

    #[tokio::test(start_paused = true)]
    async fn a_log_in_the_larger_chunks_of_version_2_opens_whole() {
        let record = Shop::new(&["a"], Settings::default()).await.record;
        let (driver, reader) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let mut log = vec![0; 1600 << 10];
        SmallRng::seed_from_u64(0).fill_bytes(&mut log);
        fs::write(driver.path().join("a.log"), &log).unwrap();
        let (packed, item) = (pack(driver.path(), "a.log").unwrap(), key("a.log"));
        for (index, chunk) in packed.chunks(900 << 10).enumerate() {
            let mut object =
                record.config_map(&format!("{KIND}-{item}"), &index.to_string(), chunk);
            object["metadata"]["labels"][labels::RECORD_PART] = KIND.into();
            if index == 0 {
                object["metadata"]["annotations"] =
                    json!({ITEM: item, BYTES: packed.len().to_string()});
            }
            record.cluster.create::<IgnoredAny>(Resource::ConfigMaps, &object).await.unwrap();
        }

        StoredEvidence::open(&record).await.unwrap().get(reader.path(), "a.log").await.unwrap();

        assert!(fs::read(reader.path().join("a.log")).unwrap() == log);
    }
}
