//! The reports in the results folder.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Context;

use super::{Output, html, junit};
use crate::exit::Exit;
use crate::run::Run;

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

/// If this run dies, an earlier run's green report must not pass for its own.
pub fn clear_reports(folder: &Path) {
    for (name, _) in REPORTS {
        _ = fs::remove_file(folder.join(name));
    }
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
    REPORTS
        .iter()
        .filter_map(|&(name, format)| write(name, format).with_context(|| context(name)).err())
        .collect()
}

/// Unlike `tempfile_in`'s, it has the permissions of any new file.
pub fn temporary_file(folder: &Path) -> io::Result<tempfile::NamedTempFile<File>> {
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}
