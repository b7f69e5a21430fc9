//! Finds and packs the files of `--source`. It reads this machine's disk, and nothing else.

mod archive;
mod listing;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};

use crate::model::Source;

/// A folder that never holds still for this many tries is refused.
const TRIES: usize = 3;

#[derive(Clone, Debug)]
pub struct Folder {
    root: PathBuf,
    /// A commit, from which only the differences are sent.
    since: Option<String>,
    /// The run's own results, which would otherwise be a change.
    results: Option<PathBuf>,
    /// What earlier rounds of `--watch` have sent, and later ones must keep current.
    sent: BTreeSet<PathBuf>,
}

/// Which files a folder has to send, and in what state. Paths are relative to it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scan {
    pub files: BTreeMap<PathBuf, Stamp>,
    pub removed: BTreeSet<PathBuf>,
}

/// It changes when a file does.
#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    pub size: u64,
    modified: Option<SystemTime>,
    mode: u32,
    is_link: bool,
}

/// A folder as it was at one moment.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub scan: Scan,
    pub source: Source,
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        let mode = std::os::unix::fs::PermissionsExt::mode(&file.permissions()) & 0o777;
        #[cfg(not(unix))]
        let mode = 0o755;
        Self { size: file.len(), modified: file.modified().ok(), mode, is_link: file.is_symlink() }
    }
}

impl Folder {
    pub fn open(path: &Path, since: Option<&str>, results: Option<&Path>) -> Result<Self> {
        let root = fs::canonicalize(path)
            .with_context(|| format!("--source: cannot read {}", path.display()))?;
        ensure!(root.is_dir(), "--source: {} is not a folder", path.display());
        let since = since.map(|name| listing::commit(&root, name)).transpose()?;
        // It need not exist yet.
        let results = results.and_then(|path| {
            let path = std::path::absolute(path).ok()?;
            let existing = path.ancestors().find(|it| it.exists())?;
            let real = fs::canonicalize(existing).ok()?.join(path.strip_prefix(existing).ok()?);
            Some(real.strip_prefix(&root).ok()?.to_owned()).filter(|it| !it.as_os_str().is_empty())
        });
        Ok(Self { root, since, results, sent: BTreeSet::new() })
    }

    pub fn scan(&self) -> Result<Scan> {
        let all = listing::files(&self.root)?;
        let changed =
            self.since.as_ref().map(|commit| listing::changed(&self.root, commit)).transpose()?;
        let (mut scan, mut folders) = (Scan::default(), BTreeMap::new());
        let wanted = changed.as_ref().unwrap_or(&all).iter().chain(&self.sent);
        for path in wanted.filter(|path| !self.is_result(path)) {
            // Git still lists a file whose folder has become a link, which may lead anywhere.
            let mut above = path.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
            let is_folder =
                |it: &Path| fs::symlink_metadata(self.root.join(it)).is_ok_and(|it| it.is_dir());
            let is_inside = above.all(|it| *folders.entry(it).or_insert_with(|| is_folder(it)));
            let found = fs::symlink_metadata(self.root.join(path)).ok().filter(|_| is_inside);
            match found.filter(|it| (it.is_file() || it.is_symlink()) && all.contains(path)) {
                Some(file) => _ = scan.files.insert(path.clone(), Stamp::of(&file)),
                None if changed.is_some() || self.sent.contains(path) => {
                    _ = scan.removed.insert(path.clone())
                }
                None => {}
            }
        }
        Ok(scan)
    }

    fn is_result(&self, path: &Path) -> bool {
        self.results.as_ref().is_some_and(|results| path.starts_with(results))
            || path.components().any(|part| part == Component::Normal("testjobs-results".as_ref()))
    }

    /// No file of it has changed between the first being read and the last.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let mut restless = PathBuf::new();
        for _ in 0..TRIES {
            let scan = self.scan()?;
            ensure!(
                !scan.files.is_empty() || self.since.is_some(),
                "--source: {} has no file that git would take",
                self.root.display()
            );
            let packed = archive::pack(&self.root, &scan);
            let has_changed = |(path, stamp): &(&PathBuf, &Stamp)| {
                !fs::symlink_metadata(self.root.join(path))
                    .is_ok_and(|now| Stamp::of(&now) == **stamp)
            };
            match scan.files.iter().find(has_changed) {
                Some((path, _)) => restless.clone_from(path),
                None => return Ok(Snapshot { source: packed?, scan }),
            }
        }
        bail!(
            "--source: {} keeps changing while it is packed. Stop what writes it, or name it in .gitignore",
            restless.display()
        )
    }

    pub fn note_sent(&mut self, scan: &Scan) {
        self.sent.extend(scan.files.keys().chain(&scan.removed).cloned());
    }
}

impl Snapshot {
    /// An archive for a container that has been given `earlier`.
    pub fn archive_after(&self, earlier: &Scan) -> Result<Vec<u8>> {
        let whole = self.source.archive.as_deref().unwrap_or_default();
        archive::filter(whole, |path| {
            earlier.files.get(path).is_none_or(|it| self.scan.files.get(path) != Some(it))
        })
    }
}
