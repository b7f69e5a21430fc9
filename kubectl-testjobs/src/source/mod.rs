//! Finds and packs the files of `--source`. This module reads the local disk, and never the
//! cluster.

mod archive;
mod dependencies;
mod ignore_rules;
mod listing;
#[cfg(test)]
mod overlay_tests;
mod salt;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use testjobs_common::naming::digest;

pub use self::archive::have_same_files;
use self::dependencies::SetupInputs;
use self::listing::Blob;
pub use self::listing::commit;
pub use self::salt::salted;
use self::steps::{Check, Steps};
use crate::model::Source;

/// A folder whose files change during each of this many tries is refused.
const TRIES: usize = 3;

/// How a Git LFS pointer begins, and the sizes that a pointer can have.
const LFS_POINTER: &[u8] = b"version https://git-lfs";
const LFS_POINTER_SIZES: std::ops::Range<u64> = 100..1024;

#[derive(Clone, Debug)]
pub struct Folder {
    root: PathBuf,
    /// If set, only the files that differ from this commit are sent.
    since: Option<String>,
    /// The results folders. They are left out, since writing results would otherwise count as a
    /// change.
    results: Vec<PathBuf>,
    /// The paths that earlier rounds of `--watch` have sent, which later rounds must keep up to
    /// date.
    sent: BTreeSet<PathBuf>,
    setup: SetupInputs,
}

/// The files to send and to remove, by their paths relative to the folder.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scan {
    pub files: BTreeMap<PathBuf, Stamp>,
    pub removed: BTreeSet<PathBuf>,
    /// The files that a sparse checkout leaves out, and that the image keeps.
    sparse: BTreeSet<PathBuf>,
    empty_submodules: BTreeSet<PathBuf>,
}

/// A file's metadata, by which a change to the file is noticed.
#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    pub size: u64,
    modified: Option<SystemTime>,
    /// The inode and the time of its last change, which no program can set. Archives and some
    /// build tools give every file the same modification time.
    identity: (u64, i64, i64),
    mode: u32,
    is_link: bool,
    /// The content, if the file is not on the disk because the checkout is sparse.
    blob: Option<Blob>,
}

/// A folder as it was at one moment.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub scan: Scan,
    pub source: Source,
    checks: BTreeSet<Check>,
    /// The digest of each file that decides what the image or a set-up installs.
    dependencies: BTreeMap<PathBuf, String>,
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        let (mode, identity) = {
            use std::os::unix::fs::MetadataExt;
            (file.mode() & 0o777, (file.ino(), file.ctime(), file.ctime_nsec()))
        };
        #[cfg(not(unix))]
        let (mode, identity) = (0o755, Default::default());
        let (size, modified, is_link) = (file.len(), file.modified().ok(), file.is_symlink());
        Self { size, modified, identity, mode, is_link, blob: None }
    }

    fn of_blob(blob: &Blob) -> Self {
        let (mode, is_link) = (blob.mode & 0o777, blob.mode == 0o120_000);
        Self {
            size: 0,
            modified: None,
            identity: (0, 0, 0),
            mode,
            is_link,
            blob: Some(blob.clone()),
        }
    }

    fn read(&self, file: &Path) -> Result<Vec<u8>> {
        let content = match &self.blob {
            Some(blob) => blob.read(),
            None => fs::read(file).map_err(Into::into),
        };
        content.with_context(|| format!("--source: cannot read {}", file.display()))
    }
}

impl Folder {
    pub fn open(path: &Path, since: Option<&str>, results: Option<&Path>) -> Result<Self> {
        let root = fs::canonicalize(path)
            .with_context(|| format!("--source: cannot read {}", path.display()))?;
        ensure!(root.is_dir(), "--source: {} is not a folder", path.display());
        let since = since.map(|name| listing::commit(&root, name)).transpose()?;
        let (sent, setup) = (BTreeSet::new(), SetupInputs::default());
        let mut folder = Self { root, since, results: Vec::new(), sent, setup };
        if let Some(results) = results {
            folder.leave_out(results);
        }
        Ok(folder)
    }

    /// Leaves out a results folder.
    pub fn leave_out(&mut self, results: &Path) {
        self.results.extend(self.relative(results));
    }

    /// A path as seen from the folder, if it is inside. The path need not exist yet.
    fn relative(&self, path: &Path) -> Option<PathBuf> {
        let path = std::path::absolute(path).ok()?;
        let existing = path.ancestors().find(|it| it.exists())?;
        let real = fs::canonicalize(existing).ok()?.join(path.strip_prefix(existing).ok()?);
        Some(real.strip_prefix(&self.root).ok()?.to_owned()).filter(|it| !it.as_os_str().is_empty())
    }

    /// Takes note of a set-up, so that a change to a file that it reads is known to need new pods.
    pub fn note_setup(&mut self, command: &str) {
        self.setup.add(command);
    }

    pub fn scan(&self) -> Result<Scan> {
        let listing = listing::list(&self.root)?;
        let all = &listing.files;
        let changed =
            self.since.as_ref().map(|commit| listing::changed(&self.root, commit)).transpose()?;
        let (mut scan, mut folders) = (Scan::default(), BTreeMap::new());
        let wanted = changed.as_ref().unwrap_or(all).iter().chain(&self.sent);
        for path in wanted.filter(|path| !self.is_result(path)) {
            // Git still lists a file whose folder has become a link, which may lead anywhere.
            let mut above = path.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
            let is_folder =
                |it: &Path| fs::symlink_metadata(self.root.join(it)).is_ok_and(|it| it.is_dir());
            let is_inside = above.all(|it| *folders.entry(it).or_insert_with(|| is_folder(it)));
            let found = fs::symlink_metadata(self.root.join(path)).ok().filter(|_| is_inside);
            match found.filter(|it| (it.is_file() || it.is_symlink()) && all.contains(path)) {
                Some(file) => _ = scan.files.insert(path.clone(), Stamp::of(&file)),
                None if let Some(blob) = listing.sparse.get(path) => {
                    _ = scan.files.insert(path.clone(), Stamp::of_blob(blob))
                }
                None if changed.is_some() || self.sent.contains(path) => {
                    _ = scan.removed.insert(path.clone())
                }
                None => {}
            }
        }
        // With `--source-since`, the image has every file that has not changed.
        if changed.is_none() {
            scan.sparse = listing.sparse.keys().cloned().collect();
            scan.empty_submodules = listing.empty_submodules;
        }
        Ok(scan)
    }

    fn is_result(&self, path: &Path) -> bool {
        self.results.iter().any(|results| path.starts_with(results))
            || path.components().any(|part| part == Component::Normal("testjobs-results".as_ref()))
    }

    /// Packs the folder, and makes sure that no file changed while the files were being read.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let mut changing = PathBuf::new();
        for _ in 0..TRIES {
            let scan = self.scan()?;
            ensure!(
                !scan.files.is_empty() || self.since.is_some(),
                "--source: {} has no file that git would take",
                self.root.display()
            );
            let packed = self.pack(scan.clone());
            let has_changed = |(path, stamp): &(&PathBuf, &Stamp)| {
                stamp.blob.is_none()
                    && !fs::symlink_metadata(self.root.join(path))
                        .is_ok_and(|now| Stamp::of(&now) == **stamp)
            };
            match scan.files.iter().find(has_changed) {
                Some((path, _)) => changing.clone_from(path),
                None => return packed,
            }
        }
        bail!(
            "--source: {} keeps changing while it is packed. Stop what writes it, or name it in .gitignore",
            changing.display()
        )
    }

    fn pack(&self, scan: Scan) -> Result<Snapshot> {
        archive::check_size(&scan)?;
        let mut checks: BTreeSet<_> =
            scan.empty_submodules.iter().cloned().map(Check::EmptySubmodule).collect();
        let mut digests = BTreeMap::new();
        let is_python =
            dependencies::PYTHON_MANIFESTS.iter().any(|it| self.root.join(it).is_file());
        for (path, stamp) in scan.files.iter().filter(|(_, stamp)| !stamp.is_link) {
            let read = || stamp.read(&self.root.join(path));
            if dependencies::is_manifest_or_lock_file(path) || self.setup.reads(path, is_python) {
                let mut content = read()?;
                content.retain(|&byte| byte != b'\r');
                digests.insert(path.clone(), digest(&content));
            }
            if dependencies::is_lock_file(path) {
                checks
                    .insert(Check::LockFile { path: path.clone(), digest: digests[path].clone() });
            } else if dependencies::is_python_manifest(path) {
                checks.extend(path.parent().map(|folder| Check::PythonProject(folder.into())));
            }
            let may_be_pointer = stamp.blob.is_some() || LFS_POINTER_SIZES.contains(&stamp.size);
            if may_be_pointer && read()?.starts_with(LFS_POINTER) {
                checks.insert(Check::LfsPointer(path.clone()));
            }
        }
        // With `--source-since`, the manifest may not be among the files.
        if is_python {
            checks.insert(Check::PythonProject(PathBuf::new()));
        }
        let mut steps = Steps::new(&checks);
        let files: Vec<_> = scan.files.keys().collect();
        if self.since.is_some() {
            steps.make_room_for(files.iter().copied());
        } else {
            let mut own = files.clone();
            own.retain(|path| path.ends_with(".gitignore"));
            own.sort_by_key(|path| path.components().count());
            let ignored = listing::ignored(&self.root, &own)?;
            steps.replace_with(&files, &Vec::from_iter(&scan.sparse), &ignored);
        }
        let source = archive::pack(&self.root, &scan, &steps)?;
        Ok(Snapshot { scan, source, checks, dependencies: digests })
    }

    pub fn note_sent(&mut self, scan: &Scan) {
        self.sent.extend(scan.files.keys().chain(&scan.removed).cloned());
    }
}

impl Snapshot {
    /// Whether a pod that started with `first` can be brought up to date by copying files alone.
    /// Running a set-up again would not remove a dependency that the project has dropped.
    pub fn can_follow(&self, first: &Self) -> bool {
        self.dependencies == first.dependencies && self.checks == first.checks
    }

    fn files_after(&self, earlier: &Scan) -> impl Iterator<Item = (&PathBuf, &Stamp)> {
        self.scan.files.iter().filter(|(path, stamp)| earlier.files.get(*path) != Some(stamp))
    }

    /// The size of the files that have changed since `earlier`.
    pub fn bytes_after(&self, earlier: &Scan) -> u64 {
        self.files_after(earlier).map(|(_, stamp)| stamp.size).sum()
    }

    /// An archive of the changes, for a container that already has the files of `earlier`.
    pub fn archive_after(&self, earlier: &Scan) -> Result<Vec<u8>> {
        let new: BTreeSet<PathBuf> = self.files_after(earlier).map(|it| it.0.clone()).collect();
        let mut steps = Steps::new([]);
        steps.make_room_for(&new);
        // A path is removed only once. By the next round, it may lead through a link to another file.
        let removed = self.scan.removed.difference(&earlier.removed);
        let whole = self.source.archive.as_deref().unwrap_or_default();
        archive::repack(whole, removed, &steps, |path| new.contains(path))
    }
}
