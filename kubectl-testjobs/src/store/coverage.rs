//! Stores the coverage data of a run's processes in its record, where the pod that merges the data
//! mounts it.
//!
//! The data of every tool is a set of lines, each about one source file. Most lines are the same in
//! many processes, such as those of a file that was only imported, and are stored once.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use serde::de::IgnoredAny;
use serde_json::json;
use tempfile::SpooledTempFile;
use testjobs_common::labels;

use super::Record;
use super::format::coverage::ChunkLabel;
use crate::job::coverage::Chunk;
use crate::k8s::{Resource, by_label};
use crate::model::{CHUNK, PartId};

const KIND: &str = "coverage";
const LABEL: &str = "testjobs.dev/chunk";

/// The limit on a run's compressed data, which etcd has to hold.
pub const MAX_RUN_MIB: usize = 128;

/// The limit on one line, and so on the data of one source file.
const MAX_LINE_MIB: u64 = 64;

/// The newest chunk is rewritten with each process's data, so it is small while the run's data is.
const SMALLEST_CHUNK: usize = 64 << 10;

/// Bounds the memory for recognising lines. A line that is forgotten is only stored twice.
const MOST_REMEMBERED: usize = 400_000;

/// Adds data to a record, for one driver.
pub struct CoverageWriter {
    record: Record,
    /// Tells this driver's chunks from those of earlier drivers.
    name: String,
    /// Where temporary files go.
    folder: PathBuf,
    parts: HashMap<PartId, Stream>,
    stored_bytes: usize,
}

/// The chunks that one driver has written for one part.
#[derive(Default)]
struct Stream {
    seen: Seen,
    chunks: usize,
    /// The last chunk, if it can take more.
    open: Option<(ChunkLabel, Vec<u8>)>,
}

/// Recognises lines by two independent hashes.
#[derive(Default)]
struct Seen {
    hashers: [RandomState; 2],
    hashes: HashSet<[u64; 2]>,
}

impl Seen {
    /// Writes the new lines of some gzip streams as one gzip member.
    fn pack_new(&mut self, all: Vec<impl Read>, out: impl Write) -> io::Result<()> {
        let (mut out, mut line) = (GzEncoder::new(out, Compression::default()), Vec::new());
        for packed in all {
            let mut lines = BufReader::new(MultiGzDecoder::new(packed));
            while lines.by_ref().take(MAX_LINE_MIB << 20).read_until(b'\n', &mut line)? > 0 {
                if !line.ends_with(b"\n") {
                    let why =
                        format!("the data of one file is over the limit of {MAX_LINE_MIB} MiB");
                    return Err(io::Error::other(why));
                }
                if self.hashes.len() >= MOST_REMEMBERED {
                    self.hashes.clear();
                }
                if self.hashes.insert(self.hashers.each_ref().map(|it| it.hash_one(&line))) {
                    out.write_all(&line)?;
                }
                line.clear();
            }
        }
        out.finish().map(drop)
    }
}

impl CoverageWriter {
    pub fn new(record: Record, folder: PathBuf) -> Self {
        let name = format!("{:08x}", rand::random::<u32>());
        Self { record, name, folder, parts: HashMap::new(), stored_bytes: 0 }
    }

    /// Stores the data of some processes, each a gzip stream. After an error, add no more data: the
    /// lines that were not stored count as seen.
    pub async fn add(&mut self, part: PartId, data: Vec<SpooledTempFile>) -> anyhow::Result<()> {
        let Stream { mut seen, mut chunks, open } = self.parts.remove(&part).unwrap_or_default();
        let (processes, mut packed) =
            (data.len(), tempfile::spooled_tempfile_in(CHUNK, &self.folder));
        let (seen, mut packed) = tokio::task::spawn_blocking(move || {
            seen.pack_new(data, &mut packed).map(|()| (seen, packed))
        })
        .await??;
        let mut left = usize::try_from(packed.stream_position()?)?;
        packed.rewind()?;
        self.stored_bytes += left;
        ensure!(
            self.stored_bytes <= MAX_RUN_MIB << 20,
            "it is over the limit of {MAX_RUN_MIB} MiB, compressed. Fewer processes write less: \
             use --workers or --batch"
        );
        let room = (self.stored_bytes / 8).clamp(SMALLEST_CHUNK, CHUNK);
        let mut open = open.filter(|(_, bytes)| bytes.len() + left <= room);
        while left > 0 {
            let (mut label, mut bytes) = open.take().unwrap_or_else(|| {
                chunks += 1;
                let (part, writer) = (part.0, self.name.clone());
                (
                    ChunkLabel { part, writer, index: chunks - 1, ..ChunkLabel::default() },
                    Vec::new(),
                )
            });
            let is_new = bytes.is_empty();
            left -= (&mut packed).take(CHUNK as u64).read_to_end(&mut bytes)?;
            label.bytes = bytes.len();
            label.processes += if left == 0 { processes } else { 0 };
            self.write(&label, &bytes, is_new).await?;
            open = Some((label, bytes)).filter(|_| left == 0);
        }
        self.parts.insert(part, Stream { seen, chunks, open });
        Ok(())
    }

    async fn write(&self, label: &ChunkLabel, bytes: &[u8], is_new: bool) -> anyhow::Result<()> {
        let mut object = self.record.config_map(KIND, &suffix(label), &[]);
        object["metadata"]["annotations"] = json!({LABEL: serde_json::to_string(label)?});
        object["immutable"] = false.into();
        object["binaryData"] = json!({key(label): ByteString(bytes.to_vec())});
        let cluster = &self.record.cluster;
        if is_new {
            cluster.create::<IgnoredAny>(Resource::ConfigMaps, &object).await?;
        } else {
            cluster.update::<IgnoredAny>(Resource::ConfigMaps, &object).await?;
        }
        Ok(())
    }
}

fn suffix(ChunkLabel { part, writer, index, .. }: &ChunkLabel) -> String {
    format!("{part}-{writer}-{index}")
}

/// A chunk's key changes with its size. A kubelet that has an older copy of the ConfigMap then waits
/// for the newer copy, and does not mount less data.
fn key(label: &ChunkLabel) -> String {
    format!("{}.gz", label.bytes)
}

impl Record {
    /// The chunks of a part's data, in order. Fails unless they hold the data of this many `processes`.
    pub async fn coverage_chunks(
        &self,
        part: PartId,
        processes: usize,
    ) -> anyhow::Result<Vec<Chunk>> {
        let selector = format!("{}={},{}={KIND}", labels::RECORD, self.uid, labels::RECORD_PART);
        let all = self.cluster.list_metadata(Resource::ConfigMaps, &by_label(&selector)).await?;
        let labels = all
            .iter()
            .filter_map(|it| serde_json::from_str(it.annotations.as_ref()?.get(LABEL)?).ok());
        let labels = usable(labels.filter(|it: &ChunkLabel| it.part == part.0).collect());
        let stored: usize = labels.iter().map(|it| it.processes).sum();
        let chunk =
            |it| Chunk { config_map: self.config_map_name(KIND, &suffix(it)), key: key(it) };
        (stored >= processes).then(|| labels.iter().map(chunk).collect()).with_context(|| {
            format!("the run's record has the data of only {stored} of {processes} processes")
        })
    }
}

/// Sorts chunks, and leaves out those that follow a missing chunk or hold an unfinished member, as
/// a driver that was killed leaves them.
fn usable(mut labels: Vec<ChunkLabel>) -> Vec<ChunkLabel> {
    labels.sort();
    let of_writer = |own: &[ChunkLabel]| {
        let unbroken = own.iter().enumerate().take_while(|(at, it)| it.index == *at).count();
        let whole = own[..unbroken].iter().rposition(|it| it.processes > 0).map_or(0, |at| at + 1);
        own[..whole].to_vec()
    };
    labels.chunk_by(|a, b| a.writer == b.writer).flat_map(of_writer).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::format::bytes::{compress, inflate};

    #[test]
    fn a_line_is_stored_once_however_many_processes_have_it() {
        let mut seen = Seen::default();
        let mut new_in = |texts: &[&str]| {
            let packed = texts.iter().map(|it| io::Cursor::new(compress(it.as_bytes()).unwrap()));
            let mut out = Vec::new();
            seen.pack_new(packed.collect(), &mut out).unwrap();
            String::from_utf8(inflate(&out).unwrap()).unwrap()
        };
        assert_eq!(new_in(&["a\nb\n", "b\nc\n"]), "a\nb\nc\n");
        assert_eq!(new_in(&["c\nd\na\n"]), "d\n");
    }

    #[test]
    fn chunks_after_a_gap_and_an_unfinished_member_are_left_out() {
        let label = |(writer, index, processes): (&str, _, _)| ChunkLabel {
            writer: writer.into(),
            index,
            processes,
            ..ChunkLabel::default()
        };
        let found = [("b", 1, 2), ("a", 0, 3), ("a", 1, 0), ("b", 0, 0), ("b", 3, 1), ("c", 1, 1)];
        let expected = [("a", 0, 3), ("b", 0, 0), ("b", 1, 2)];
        assert_eq!(usable(found.map(label).into()), expected.map(label));
    }
}
