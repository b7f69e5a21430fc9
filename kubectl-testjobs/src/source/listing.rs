//! Asks git which files a folder's project has, and which it ignores.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;
use ignore::gitignore::gitconfig_excludes_path;

use super::ignore_rules;
use super::steps::Ignored;

/// The mode of a submodule in git's index.
const SUBMODULE: &str = "160000";

/// What a folder's project consists of.
#[derive(Debug, Default)]
pub struct Listing {
    /// The files that are tracked, or are not ignored. A tracked file may have been deleted.
    pub files: BTreeSet<PathBuf>,
    /// The tracked files that a sparse checkout leaves out.
    pub sparse: BTreeMap<PathBuf, Blob>,
    /// The submodules that are not checked out.
    pub empty_submodules: BTreeSet<PathBuf>,
}

/// A file's content in git's database.
#[derive(Clone, Debug, PartialEq)]
pub struct Blob {
    /// The folder of the repository that has the content.
    repository: PathBuf,
    id: String,
    pub mode: u32,
}

impl Blob {
    pub fn read(&self) -> Result<Vec<u8>> {
        run_git(&self.repository, &["cat-file", "blob", &self.id])
    }
}

pub fn list(root: &Path) -> Result<Listing> {
    let mut listing = Listing::default();
    if !is_in_checkout(root) {
        return Ok(Listing { files: walk(root)?, ..listing });
    }
    let flags = ["ls-files", "-z", "-t", "--stage", "--cached", "--others", "--exclude-standard"];
    for entry in fields(root, &flags)? {
        // An untracked file is `? PATH`, and a tracked file is `TAG MODE OBJECT STAGE<tab>PATH`.
        let (facts, name) = match entry.strip_prefix("? ") {
            Some(name) => ("", name),
            None => entry.split_once('\t').context("git listed a file in an unknown form")?,
        };
        let (name, path) = (Path::new(name), root.join(name));
        match facts.split(' ').collect::<Vec<_>>()[..] {
            _ if is_repository(&path) => listing.add_nested(name, list(&path)?),
            ["S", mode, id, _] if mode == SUBMODULE || path.symlink_metadata().is_err() => {
                let (repository, mode) = (root.to_owned(), u32::from_str_radix(mode, 8)?);
                listing.sparse.insert(name.into(), Blob { repository, id: id.into(), mode });
            }
            [_, SUBMODULE, ..] if path.is_dir() => match walk(&path)? {
                files if files.is_empty() => _ = listing.empty_submodules.insert(name.into()),
                files => listing.add_nested(name, Listing { files, ..Listing::default() }),
            },
            _ => _ = listing.files.insert(name.into()),
        }
    }
    Ok(listing)
}

impl Listing {
    fn add_nested(&mut self, folder: &Path, nested: Self) {
        self.files.extend(nested.files.iter().map(|path| folder.join(path)));
        self.sparse.extend(nested.sparse.into_iter().map(|(path, blob)| (folder.join(path), blob)));
        self.empty_submodules.extend(nested.empty_submodules.iter().map(|path| folder.join(path)));
    }
}

/// The rules by which git ignores files in `root`. `own` are the `.gitignore` files in and below
/// `root`, with each folder's file before those of its subfolders.
pub fn ignored(root: &Path, own: &[&PathBuf]) -> Result<Ignored> {
    let top = root.ancestors().find(|above| above.join(".git").exists());
    let mut files: Vec<(PathBuf, &Path)> = Vec::new();
    if let Some(top) = top {
        let private = git(root, &["rev-parse", "--git-path", "info/exclude"])?;
        files.extend(gitconfig_excludes_path().map(|path| (path, top)));
        files.push((root.join(private.trim_end()), top));
        let above: Vec<_> = root.ancestors().skip(1).take_while(|it| it.starts_with(top)).collect();
        files.extend(above.into_iter().rev().map(|folder| (folder.join(".gitignore"), folder)));
    }
    let own: Vec<PathBuf> = own.iter().map(|path| root.join(path)).collect();
    files.extend(own.iter().filter_map(|file| Some((file.clone(), file.parent()?))));
    let from_top = |folder: &Path| {
        let parts = folder.strip_prefix(top.unwrap_or(root)).into_iter().flatten();
        parts.map(|part| part.to_string_lossy() + "/").collect::<String>()
    };
    let rules = files.iter().flat_map(|(file, folder)| {
        let text = fs::read(file).unwrap_or_default();
        ignore_rules::parse(&from_top(folder), &String::from_utf8_lossy(&text))
    });
    Ok(Ignored { rules: rules.collect(), prefix: from_top(root) })
}

fn is_repository(path: &Path) -> bool {
    path.join(".git").exists() && !path.is_symlink()
}

fn is_in_checkout(root: &Path) -> bool {
    root.ancestors().any(|above| above.join(".git").exists())
}

/// The files that were changed, added or removed since `commit`.
pub fn changed(root: &Path, commit: &str) -> Result<BTreeSet<PathBuf>> {
    let flags = ["--raw", "--no-abbrev", "--no-renames", "--relative", "--ignore-submodules=none"];
    let diff = fields(root, &[&["diff", "-z"], &flags[..], &[commit, "--"]].concat())?;
    let mut entries = fields(root, &["ls-files", "-z", "--others", "--exclude-standard"])?;
    let mut all = BTreeSet::new();
    for [change, path] in diff.as_chunks().0 {
        // A change has the old and new mode, and then the old and new object. Mode 160000 is a
        // submodule.
        if let [":160000", _, before, ..] = change.split(' ').collect::<Vec<_>>()[..] {
            let inner = changed_in_submodule(&root.join(path), before).with_context(|| {
                format!(
                    "--source-since: cannot tell what changed in the submodule {path} since its \
                     commit {before}. Fetch that commit, or rebuild the image and name a later commit"
                )
            })?;
            all.extend(inner.iter().map(|file| Path::new(path).join(file)));
        } else {
            entries.push(path.clone());
        }
    }
    all.extend(with_nested(root, entries)?);
    Ok(all)
}

fn changed_in_submodule(root: &Path, commit: &str) -> Result<BTreeSet<PathBuf>> {
    ensure!(is_repository(root), "it is not checked out");
    changed(root, commit)
}

/// Resolves a branch, tag or other revision to a commit.
pub fn commit(root: &Path, name: &str) -> Result<String> {
    let found =
        git(root, &["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]);
    Ok(found
        .with_context(|| format!("--source-since: cannot find the commit {name:?}"))?
        .trim()
        .to_owned())
}

/// Replaces each submodule or nested repository, which git lists as one entry, with its files.
fn with_nested(root: &Path, entries: Vec<String>) -> Result<BTreeSet<PathBuf>> {
    let mut all = BTreeSet::new();
    for entry in entries.into_iter().map(PathBuf::from) {
        let path = root.join(&entry);
        if is_repository(&path) {
            all.extend(list(&path)?.files.into_iter().map(|file| entry.join(file)));
        } else {
            all.insert(entry);
        }
    }
    Ok(all)
}

fn fields(root: &Path, args: &[&str]) -> Result<Vec<String>> {
    let listed = git(root, args).context("--source: cannot list the folder's files")?;
    Ok(listed.split_terminator('\0').map(String::from).collect())
}

fn git(root: &Path, args: &[&str]) -> Result<String> {
    String::from_utf8(run_git(root, args)?).context("a file's name is not UTF-8")
}

fn run_git(root: &Path, args: &[&str]) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    // Git sets these variables for a hook. With them, git would take `root` for the top of the
    // hook's repository, and miss the `.gitignore` files above `root`.
    if is_in_checkout(root) {
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"] {
            git.env_remove(name);
        }
    }
    // Under --watch, a lock on the index would get in the way of the user's own commands.
    let output = git.arg("--no-optional-locks").args(args).current_dir(root).output();
    let output = output.context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}

/// Lists a folder outside any repository. Its `.gitignore` files still apply.
fn walk(root: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false)
        .ignore(false)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git");
    let mut all = BTreeSet::new();
    for entry in walk.build() {
        let entry = entry.context("--source: cannot list the folder's files")?;
        if entry.file_type().is_some_and(|kind| !kind.is_dir()) {
            all.insert(entry.path().strip_prefix(root)?.to_owned());
        }
    }
    Ok(all)
}
