//! Decides whether a command line with no `-f` means the suite file of the current folder.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow};

use super::options::Options;
use super::pod::{self, NoImage};
use super::template::TemplateSource;
use super::{file, yaml};

/// The suite file that `init` writes.
pub const DEFAULT_SUITE: &str = "testjobs.yaml";

/// The suite file in `folder`, if there is one and the flags give no image. The flags then keep the
/// pod template that was read, since a pipe can be read only once.
pub fn find(folder: &Path, flags: &mut Options) -> Result<Option<PathBuf>> {
    let suite = folder.join(DEFAULT_SUITE);
    // A broken link counts as the file, so that the error names it.
    if flags.image.is_some() || suite.symlink_metadata().is_err() {
        return Ok(None);
    }
    let Some(TemplateSource::File(path)) = flags.pod_template.clone() else {
        return Ok(Some(suite));
    };
    let template = TemplateSource::Read(path.clone(), yaml::read(&path)?);
    let pod = flags.pod_template.insert(template).clone().load(|_| (), &mut Vec::new())?.pod;
    // The suite may be what names the container, so any other mistake is left for later.
    let has_image = pod::test_container(&pod, flags).is_ok();
    Ok((!has_image).then_some(suite))
}

/// Like [`find`], but never reads a pipe and never fails.
pub fn guess(folder: &Path, flags: &Options) -> Option<PathBuf> {
    match &flags.pod_template {
        Some(TemplateSource::File(path)) if file::is_stdin(path) || !path.is_file() => None,
        _ => find(folder, &mut flags.clone()).ok()?,
    }
}

/// Rewords an error of a run that has no suite file.
pub fn suggest_init(error: Error) -> Error {
    if !error.is::<NoImage>() {
        return error;
    }
    anyhow!(
        "no image, and this folder has no {DEFAULT_SUITE}: write one with `kubectl testjobs init`, \
         or give --image, or a suite file with -f"
    )
}
