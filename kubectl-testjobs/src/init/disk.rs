//! Reads a project from its folder, and writes the suite file there.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::project::Project;
use super::{LANGUAGES, no_project};
use crate::source::Folder;

pub const FILE_NAME: &str = "testjobs.yaml";

/// Real manifests stay under 100 KiB, and the lock files of large workspaces under 20 MiB.
const MANIFEST_MIB: usize = 4;
const LOCK_FILE_MIB: usize = 128;

/// The project as a pod will see it. A lock file that git ignores must not shape the set-up, since
/// the pod will not have that file.
pub fn open(root: &Path) -> Result<Project> {
    // Look at the top folder first, so that a call in a home folder does not walk all of it.
    let top = fs::read_dir(root).context("cannot read this folder")?;
    let top = top.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let top = Project::new(top, |_| Ok(String::new()));
    if !LANGUAGES.iter().any(|language| language.is_in(&top)) {
        return Err(no_project());
    }
    let files = Folder::open(root, None, None)?.scan()?.files.into_keys();
    let paths =
        files.filter_map(|path| Some(path.to_str()?.replace(std::path::MAIN_SEPARATOR, "/")));
    let folder = root.to_owned();
    let mut project = Project::new(paths, move |name| read(&folder, name));
    project.latest_tag = latest_tag(root);
    Ok(project)
}

fn read(root: &Path, name: &str) -> Result<String> {
    let is_lock_file = ["lock", "shrinkwrap"].iter().any(|word| name.contains(word));
    let mib = if is_lock_file { LOCK_FILE_MIB } else { MANIFEST_MIB };
    let (path, mut bytes) = (root.join(name), Vec::new());
    // A link may lead to a pipe, which would never open.
    ensure!(path.is_file(), "{name} is not a file, or is a broken link");
    File::open(path)
        .map(|file| DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
        .and_then(|file| file.take((mib << 20) as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() <= mib << 20, "{name} is over the limit of {mib} MiB");
    // Old manifests have authors' names in Latin-1, and no rule depends on those.
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn latest_tag(root: &Path) -> Option<String> {
    let mut git = Command::new("git");
    let output = git.args(["describe", "--tags", "--abbrev=0"]).current_dir(root).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Fails early, so that nobody mends a manifest only to learn that the file cannot be written.
pub fn refuse_existing(root: &Path) -> Result<()> {
    fs::symlink_metadata(root.join(FILE_NAME)).map_or(Ok(()), |_| Err(exists()))
}

/// Writes the suite file, unless anything has that name by now.
pub fn create(root: &Path, text: &str) -> Result<()> {
    let path = root.join(FILE_NAME);
    let written = File::create_new(&path).and_then(|mut file| {
        // Half a suite might still parse, so it must not stay.
        file.write_all(text.as_bytes()).inspect_err(|_| _ = fs::remove_file(&path))
    });
    match written {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(exists()),
        other => other.with_context(|| format!("cannot write {FILE_NAME}")),
    }
}

fn exists() -> anyhow::Error {
    anyhow!("{FILE_NAME} already exists. Remove it first, or print a new one with --dry-run")
}
