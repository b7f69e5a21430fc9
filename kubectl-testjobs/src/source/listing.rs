//! Which files git would take from a folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;

/// Those that are tracked, and those that are not ignored. Some may not exist.
pub fn files(root: &Path) -> Result<BTreeSet<PathBuf>> {
    if root.ancestors().any(|above| above.join(".git").exists()) {
        with_nested(
            root,
            paths(root, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?,
        )
    } else {
        walk(root)
    }
}

/// The files that differ from a commit's, also by being there or not.
pub fn changed(root: &Path, commit: &str) -> Result<BTreeSet<PathBuf>> {
    let mut all = paths(
        root,
        &[
            "diff",
            "-z",
            "--name-only",
            "--no-renames",
            "--relative",
            "--ignore-submodules=none",
            commit,
            "--",
        ],
    )?;
    all.extend(paths(root, &["ls-files", "-z", "--others", "--exclude-standard"])?);
    with_nested(root, all)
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
fn with_nested(root: &Path, entries: Vec<PathBuf>) -> Result<BTreeSet<PathBuf>> {
    let mut all = BTreeSet::new();
    for entry in entries {
        let path = root.join(&entry);
        if path.join(".git").exists() && !path.is_symlink() {
            all.extend(files(&path)?.into_iter().map(|file| entry.join(file)));
        } else {
            all.insert(entry);
        }
    }
    Ok(all)
}

fn paths(root: &Path, args: &[&str]) -> Result<Vec<PathBuf>> {
    let listed = git(root, args).context("--source: cannot list the folder's files")?;
    Ok(listed.split_terminator('\0').map(PathBuf::from).collect())
}

fn git(root: &Path, args: &[&str]) -> Result<String> {
    // Under --watch, a lock on the index would get in the way of the user's own commands.
    let output =
        Command::new("git").arg("--no-optional-locks").args(args).current_dir(root).output();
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
