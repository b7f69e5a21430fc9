//! Records which run owns the logs and artifacts in a results folder, so that the next run can
//! remove exactly those files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use testjobs_common::naming::is_job_of;

use super::coverage_files;
use crate::journal::{artifacts_path, assignments_path, log_path, sidecar_path};

/// Identifies the run while the folder has no `run.json`.
const NOTE: &str = ".testjobs-run.json";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    pub id: String,
    /// Distinguishes two runs with the same id.
    pub started_at: Option<Timestamp>,
    /// The Jobs that other clients created. The names of the Jobs that testjobs creates already
    /// show their run.
    pub jobs: BTreeSet<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    id: String,
    started_at: Option<Timestamp>,
    #[serde(default)]
    tests: Vec<Test>,
}

#[derive(Deserialize)]
struct Test {
    attempts: Vec<Attempt>,
}

#[derive(Deserialize)]
struct Attempt {
    job: Option<String>,
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    serde_json::from_reader(BufReader::new(file)).ok()
}

impl Contents {
    pub fn of(folder: &Path) -> Option<Self> {
        read(&folder.join(NOTE)).or_else(|| {
            let Report { id, started_at, tests } = read(&folder.join("run.json"))?;
            let jobs = tests.into_iter().flat_map(|test| test.attempts).filter_map(|a| a.job);
            let jobs = jobs.filter(|job| !is_job_of(&id, job)).collect();
            Some(Self { id, started_at, jobs })
        })
    }

    /// Writes the note. Errors are ignored, because a folder that cannot be written gets no logs
    /// either.
    pub fn note(&self, folder: &Path) {
        _ = fs::create_dir_all(folder)
            .and_then(|()| fs::write(folder.join(NOTE), serde_json::to_vec(self)?));
    }

    pub fn drop_note(folder: &Path) {
        _ = fs::remove_file(folder.join(NOTE));
    }

    /// Removes the run's logs, artifacts and coverage reports.
    pub fn evict(mut self, folder: &Path) {
        let parents = ["logs", "artifacts"].map(|name| folder.join(name));
        let entries = parents.iter().flat_map(fs::read_dir).flatten().flatten();
        let stems =
            entries.filter_map(|entry| Some(entry.path().file_stem()?.to_str()?.to_owned()));
        self.jobs.extend(stems.filter(|stem| is_job_of(&self.id, stem)));
        // A name with no letter or digit would resolve to the whole `logs/` folder.
        let named = |job: &&String| job.contains(|c: char| c.is_ascii_alphanumeric());
        for job in self.jobs.iter().filter(named) {
            _ = fs::remove_file(folder.join(log_path(job)));
            for path in [sidecar_path(job), assignments_path(job), artifacts_path(job)] {
                _ = fs::remove_dir_all(folder.join(path));
            }
        }
        coverage_files::remove(folder);
        Self::drop_note(folder);
    }
}
