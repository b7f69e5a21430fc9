//! Prepares the results folder, and writes the reports into it.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Context;

use super::contents::Contents;
use super::{Output, html, junit, markdown};
use crate::evidence::temporary_file;
use crate::journal::Identity;
use crate::model::{Exit, Run};

type Format = fn(&Run, &mut dyn Write) -> io::Result<()>;

const REPORTS: &[(&str, Format)] = &[
    ("run.json", |run, out| Output::Json.write(out, run)),
    ("junit.xml", junit::write),
    ("report.html", html::write),
    ("summary.md", |run, out| {
        out.write_all(markdown::summary(run, markdown::MAX_BYTES).as_bytes())
    }),
];

/// Refuses a folder that can never be created, without creating anything. A full disk is accepted,
/// because space may be freed during the run.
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

/// Removes the reports, so that an earlier green report is not mistaken for this run's if this run
/// dies. Logs and artifacts are kept only if they belong to the run with the id `run`, which may be
/// about to resume.
pub fn clear(folder: &Path, run: Option<&str>) -> anyhow::Result<()> {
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

/// Records that the folder's logs will belong to `run`, and removes the logs of any other run, even
/// one with the same id. `jobs` only needs to name the Jobs that other clients created.
pub fn claim(folder: &Path, run: &Identity, jobs: impl IntoIterator<Item = String>) {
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

/// Writes each report atomically. Returns an error for each report that could not be written.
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
