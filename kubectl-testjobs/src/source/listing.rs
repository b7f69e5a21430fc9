//! Which files git would take from a folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;

/// Those that are tracked, and those that are not ignored. Some may not exist.
pub fn files(root: &Path) -> Result<BTreeSet<PathBuf>> {
    if is_in_checkout(root) {
        with_nested(
            root,
            fields(root, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?,
        )
    } else {
        walk(root)
    }
}

fn is_in_checkout(root: &Path) -> bool {
    root.ancestors().any(|above| above.join(".git").exists())
}

/// The files that differ from a commit's, also by being there or not.
pub fn changed(root: &Path, commit: &str) -> Result<BTreeSet<PathBuf>> {
    let flags = ["--raw", "--no-abbrev", "--no-renames", "--relative", "--ignore-submodules=none"];
    let diff = fields(root, &[&["diff", "-z"], &flags[..], &[commit, "--"]].concat())?;
    let mut entries = fields(root, &["ls-files", "-z", "--others", "--exclude-standard"])?;
    let mut all = BTreeSet::new();
    for [change, path] in diff.as_chunks().0 {
        // Its modes before and after, and then its objects. This mode is a submodule's.
        if let [":160000", _, before, ..] = change.split(' ').collect::<Vec<_>>()[..] {
            let inner = changed_in_submodule(&root.join(path), before).with_context(|| {
                format!(
                    "--source-since: cannot tell what changed in the submodule {path} since its \
                     commit {before}. Fetch that, or build the image anew and name a later commit"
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
    ensure!(root.join(".git").exists() && !root.is_symlink(), "it is not checked out");
    changed(root, commit)
}

/// The commit that a name stands for now.
pub fn commit(root: &Path, name: &str) -> Result<String> {
    let found =
        git(root, &["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]);
    Ok(found
        .with_context(|| format!("--source-since: cannot find the commit {name:?}"))?
        .trim()
        .to_owned())
}

/// Git names a submodule, or any repository inside its own, as one entry.
fn with_nested(root: &Path, entries: Vec<String>) -> Result<BTreeSet<PathBuf>> {
    let mut all = BTreeSet::new();
    for entry in entries.into_iter().map(PathBuf::from) {
        let path = root.join(&entry);
        if path.join(".git").exists() && !path.is_symlink() {
            all.extend(files(&path)?.into_iter().map(|file| entry.join(file)));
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
    let mut git = Command::new("git");
    // A hook is given these. With them, git would take `root` for the top of the hook's repository,
    // and miss the `.gitignore` files above.
    if is_in_checkout(root) {
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"] {
            git.env_remove(name);
        }
    }
    // Under --watch, a lock on the index would get in the way of the user's own commands.
    let output = git.arg("--no-optional-locks").args(args).current_dir(root).output();
    let output = output.context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    String::from_utf8(output.stdout).context("a file's name is not UTF-8")
}

/// Outside a repository, `.gitignore` files still count.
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
