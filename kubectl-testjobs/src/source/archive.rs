//! Packs a source as a compressed tar file. The same files always give the same bytes, except for
//! the salt.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tar::{Archive, Builder, EntryType, Header};

use super::Scan;
use super::listing::Blob;
use super::salt::{content, salted};
use super::steps::Steps;
use crate::model::Source;

const MAX_MIB: usize = 16;

/// A limit that can be checked before any file is read. Source code never compresses to a thirtieth
/// of its size, so a larger folder would exceed [`MAX_MIB`] too.
const MAX_UNPACKED_MIB: u64 = 512;
const LARGEST_NAMED: usize = 5;

/// The archive's first entry, which names the files to remove, one on each line. `job/overlay.sh`
/// and the pytest plugin read this entry.
const REMOVED: &str = ".testjobs-removed";

/// The archive's second entry, which holds its [`Steps`].
const STEPS: &str = ".testjobs-steps";

type Packer = Builder<GzEncoder<Vec<u8>>>;

/// Begins an archive. The compression level is low, since `--watch` packs after every edit and
/// higher levels gain little.
fn packer<'a>(removed: impl IntoIterator<Item = &'a PathBuf>, steps: &Steps) -> Result<Packer> {
    let mut packer = Builder::new(GzEncoder::new(Vec::new(), Compression::new(3)));
    let mut names = String::new();
    for name in removed.into_iter().map(|path| path.to_string_lossy()) {
        ensure!(
            !name.contains('\n'),
            "--source: cannot remove {name:?}, whose name has a line break"
        );
        names.extend([&name, "\n"]);
    }
    for (name, text) in [(REMOVED, &names), (STEPS, &steps.0)] {
        let mut header = header(EntryType::Regular, 0o644, text.len() as u64);
        packer.append_data(&mut header, name, text.as_bytes())?;
    }
    Ok(packer)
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

pub fn check_size(scan: &Scan) -> Result<u64> {
    let bytes = scan.files.values().map(|stamp| stamp.size).sum();
    ensure!(bytes <= MAX_UNPACKED_MIB << 20, too_large(scan));
    Ok(bytes)
}

pub fn pack(root: &Path, scan: &Scan, steps: &Steps) -> Result<Source> {
    let (bytes, mut packer) = (check_size(scan)?, packer(&scan.removed, steps)?);
    for (path, stamp) in &scan.files {
        let (file, mut link) = (root.join(path), header(EntryType::Symlink, 0o777, 0));
        let regular = |size| header(EntryType::Regular, stamp.mode, size);
        let added = match (stamp.blob.as_ref().map(Blob::read).transpose()?, stamp.is_link) {
            (Some(to), true) => packer.append_link(&mut link, path, &*String::from_utf8_lossy(&to)),
            (Some(content), false) => {
                packer.append_data(&mut regular(content.len() as u64), path, &*content)
            }
            (None, true) => {
                fs::read_link(file).and_then(|to| packer.append_link(&mut link, path, to))
            }
            (None, false) => File::open(file).and_then(|it| {
                packer.append_data(&mut regular(stamp.size), path, it.take(stamp.size))
            }),
        };
        added.with_context(|| format!("--source: cannot read {}", path.display()))?;
        ensure!(packer.get_ref().get_ref().len() <= MAX_MIB << 20, too_large(scan));
    }
    let archive = packer.into_inner()?.finish()?;
    ensure!(archive.len() <= MAX_MIB << 20, too_large(scan));
    Ok(salted(&archive, scan.files.len(), bytes))
}

fn too_large(scan: &Scan) -> anyhow::Error {
    let mut files: Vec<_> = scan.files.iter().collect();
    files.sort_by_key(|(_, stamp)| Reverse(stamp.size));
    let largest = files
        .iter()
        .take(LARGEST_NAMED)
        .map(|(path, stamp)| format!("{} ({} KiB)", path.display(), stamp.size >> 10));
    anyhow!(
        "--source is over the limit of {MAX_MIB} MiB compressed, or {MAX_UNPACKED_MIB} MiB uncompressed. Its largest files: {}. \
         Name what tests do not need in .gitignore, or send only changes with --source-since",
        largest.collect::<Vec<_>>().join(", ")
    )
}

/// Whether both sources have their archives loaded, and the archives have the same files.
pub fn have_same_files(a: &Source, b: &Source) -> bool {
    let Some((a, b)) = a.archive.as_deref().zip(b.archive.as_deref()) else { return false };
    content(a) == content(b)
        || without_steps(a).is_ok_and(|a| without_steps(b).is_ok_and(|b| a == b))
}

/// The files of an archive and its list of removals, without its steps. The steps also depend on
/// the machine that packed the archive.
fn without_steps(archive: &[u8]) -> Result<Vec<u8>> {
    repack(archive, [], &Steps::default(), |path| path != Path::new(STEPS))
}

/// Makes a new archive, with the entries of `archive` for which `keep` is true.
pub fn repack<'a>(
    archive: &[u8],
    removed: impl IntoIterator<Item = &'a PathBuf>,
    steps: &Steps,
    keep: impl Fn(&Path) -> bool,
) -> Result<Vec<u8>> {
    let mut packer = packer(removed, steps)?;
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
