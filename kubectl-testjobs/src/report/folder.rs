//! The reports in the results folder.

use std::fs::{self};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Context;

use super::contents::Contents;
use super::{Output, html, junit};
use crate::evidence::temporary_file;
use crate::journal::Identity;
use crate::model::{Exit, Run};

type Format = fn(&Run, &mut dyn Write) -> io::Result<()>;

const REPORTS: &[(&str, Format)] = &[
    ("run.json", |run, out| Output::Json.write(out, run)),
    ("junit.xml", junit::write),
    ("report.html", html::write),
];

/// Refuses a folder that can never be made, and creates nothing. A full disk may yet be cleared,
/// and is no reason not to run.
pub fn check(folder: &Path) -> anyhow::Result<()> {
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    match tempfile::tempfile_in(existing) {
        Err(error)
            if !matches!(
                error.kind(),
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
            ) =>
        {
            Err(Exit::BadInput.because(format!(
                "cannot write results to {}: {}",
                folder.display(),
                error.kind()
            )))
        }
        _ => Ok(()),
    }
}

/// If this run dies, an earlier run's green report must not pass for its own. Logs and artifacts
/// stay only if they are of a run with the id `run`, which may be about to go on.
pub fn vacate(folder: &Path, run: Option<&str>) -> anyhow::Result<()> {
    let contents = Contents::of(folder);
    let remove = |path: &Path| match fs::remove_file(path) {
        Err(error) if path.is_file() => Err(Exit::BadInput.because(format!(
            "cannot write results to {}: cannot remove {}: {}",
            folder.display(),
            path.display(),
            error.kind()
        ))),
        _ => Ok(()),
    };
    let removed =
        REPORTS.iter().map(|(name, _)| remove(&folder.join(name))).fold(Ok(()), Result::and);
    match contents {
        Some(contents) if Some(&*contents.id) == run => contents.note(folder),
        Some(contents) => contents.evict(folder),
        None => {}
    }
    removed
}

/// Notes whose logs the folder is about to hold, and removes those of an earlier run with that id.
/// `jobs` are needed only where other clients named them.
pub fn occupy(folder: &Path, run: &Identity, jobs: impl IntoIterator<Item = String>) {
    let (id, started_at) = (run.id.clone(), Some(run.started_at));
    let mut contents = Contents { id, started_at, jobs: jobs.into_iter().collect() };
    match Contents::of(folder) {
        Some(same) if same.id == contents.id && same.started_at == started_at => {
            contents.jobs.extend(same.jobs);
        }
        Some(other) => other.evict(folder),
        None => {}
    }
    contents.note(folder);
}

/// Each report appears whole or not at all. Returns the errors of those that did not.
pub fn write_reports(folder: &Path, run: &Run) -> Vec<anyhow::Error> {
    let write = |name: &str, format: Format| {
        fs::create_dir_all(folder)?;
        let mut out = BufWriter::new(temporary_file(folder)?);
        format(run, &mut out)?;
        out.into_inner()?.persist(folder.join(name))?;
        io::Result::Ok(())
    };
    let context = |name| format!("cannot write {}", folder.join(name).display());
    let errors: Vec<_> = REPORTS
        .iter()
        .filter_map(|&(name, format)| write(name, format).with_context(|| context(name)).err())
        .collect();
    if errors.is_empty() {
        Contents::drop_note(folder);
    }
    errors
}
