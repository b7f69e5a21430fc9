//! Reads a suite file.

use std::path::Path;

use anyhow::Result;

use super::options::Options;
use super::template::TemplateSource;
use super::{file, names, yaml};

/// Reads a suite, and resolves the paths in the suite relative to the suite's folder.
pub fn read(path: &Path) -> Result<Options> {
    let mut suite: Options = yaml::read(path)?;
    let template = match &mut suite.pod_template {
        Some(TemplateSource::File(path)) => Some(path),
        _ => None,
    };
    let paths = [
        suite.tests_from.as_mut(),
        suite.timings.as_mut(),
        suite.results_dir.as_mut(),
        suite.quarantine.as_mut(),
        suite.source.as_mut(),
        template,
    ];
    let folder = path.parent().unwrap_or(path);
    for path in paths.into_iter().flatten().filter(|path| !file::is_stdin(path)) {
        *path = folder.join(&path);
    }
    if let Some(tests) = &suite.tests {
        names::check_lines(&file::name(path), tests.iter().map(|t| (t.line, t.name.as_str())))?;
    }
    Ok(suite)
}
