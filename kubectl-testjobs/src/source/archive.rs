//! The tar file in which a source travels. The same files always give the same bytes.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tar::{Archive, Builder, EntryType, Header};
use testjobs_common::naming::digest;

use super::Scan;
use crate::model::{CHUNK, Source, SourceSummary};

const MAX_MIB: usize = 16;

/// No source code compresses to a thirtieth, and this is known before any file is read.
const MAX_UNPACKED_MIB: u64 = 512;
const LARGEST_NAMED: usize = 5;

/// The first entry names the files to remove, one a line. `job/lay.sh` and pytest's plugin read it.
const REMOVED: &str = ".testjobs-removed";

type Packer = Builder<GzEncoder<Vec<u8>>>;

/// `--watch` packs after every edit, and higher levels gain little.
fn packer() -> Packer {
    Builder::new(GzEncoder::new(Vec::new(), Compression::new(3)))
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

pub fn pack(root: &Path, scan: &Scan) -> Result<Source> {
    let bytes = scan.files.values().map(|stamp| stamp.size).sum();
    ensure!(bytes <= MAX_UNPACKED_MIB << 20, too_large(scan));
    let mut packer = packer();
    let mut removed = String::new();
    for name in scan.removed.iter().map(|path| path.to_string_lossy()) {
        ensure!(
            !name.contains('\n'),
            "--source: cannot remove {name:?}, whose name has a line break"
        );
        removed.extend([&name, "\n"]);
    }
    packer.append_data(
        &mut header(EntryType::Regular, 0o644, removed.len() as u64),
        REMOVED,
        removed.as_bytes(),
    )?;
    for (path, stamp) in &scan.files {
        let file = root.join(path);
        let added = if stamp.is_link {
            fs::read_link(file).and_then(|to| {
                packer.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, to)
            })
        } else {
            let mut header = header(EntryType::Regular, stamp.mode, stamp.size);
            File::open(file)
                .and_then(|it| packer.append_data(&mut header, path, it.take(stamp.size)))
        };
        added.with_context(|| format!("--source: cannot read {}", path.display()))?;
        ensure!(packer.get_ref().get_ref().len() <= MAX_MIB << 20, too_large(scan));
    }
    let archive = packer.into_inner()?.finish()?;
    ensure!(archive.len() <= MAX_MIB << 20, too_large(scan));
    let summary = SourceSummary { digest: digest(&archive), files: scan.files.len(), bytes };
    Ok(Source { summary, chunks: archive.len().div_ceil(CHUNK), archive: Some(archive.into()) })
}

fn too_large(scan: &Scan) -> anyhow::Error {
    let mut files: Vec<_> = scan.files.iter().collect();
    files.sort_by_key(|(_, stamp)| Reverse(stamp.size));
    let largest = files
        .iter()
        .take(LARGEST_NAMED)
        .map(|(path, stamp)| format!("{} ({} KiB)", path.display(), stamp.size >> 10));
    anyhow!(
        "--source is over the limit of {MAX_MIB} MiB compressed, or {MAX_UNPACKED_MIB} MiB before. Its largest files: {}. \
         Name what tests do not need in .gitignore, or send only changes with --source-since",
        largest.collect::<Vec<_>>().join(", ")
    )
}

/// The same archive with only some of its files.
pub fn filter(archive: &[u8], keep: impl Fn(&Path) -> bool) -> Result<Vec<u8>> {
    let mut packer = packer();
    for entry in Archive::new(GzDecoder::new(archive)).entries()? {
        let entry = entry?;
        let (path, mut header) = (entry.path()?.into_owned(), entry.header().clone());
        let link = entry.link_name()?.map(std::borrow::Cow::into_owned);
        match link {
            _ if !keep(&path) => io::Result::Ok(()),
            Some(to) => packer.append_link(&mut header, path, to),
            None => packer.append_data(&mut header, path, entry),
        }?;
    }
    Ok(packer.into_inner()?.finish()?)
}
