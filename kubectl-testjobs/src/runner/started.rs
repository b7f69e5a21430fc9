//! Notes on this machine which runs the user has started, and from which folder.
//!
//! The notes are files in the user's own kubectl cache. So no local path reaches the cluster, and
//! one user's runs are never taken for another's. A lost note affects no run.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use testjobs_common::naming::digest;

use super::checkout::Checkout;
use crate::k8s::Cluster;
use crate::store::Record;

/// A note is removed after this long, which is the longest `--record-ttl`.
const RETENTION: Duration = Duration::from_hours(30 * 24);

/// A run that the user has started on this machine. Its paths are absolute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StartedRun {
    pub id: String,
    /// The record's uid, which tells the run from a later run with the same id.
    pub uid: String,
    pub results: PathBuf,
    pub checkout: Option<Checkout>,
    /// The folder in which the command was given.
    pub folder: PathBuf,
    pub noted_at: Timestamp,
}

/// The notes of one folder, cluster and namespace. A note's file is named `KEY.ID.json`.
pub struct StartedRuns {
    cache: PathBuf,
    pub folder: PathBuf,
    key: String,
}

impl StartedRuns {
    /// The notes of the current folder. `None` if there is no such folder, or the user has no home.
    pub fn here(cluster: &Cluster) -> Option<Self> {
        let stated = env::var_os("KUBECACHEDIR").filter(|it| !it.is_empty()).map(PathBuf::from);
        let cache = stated.or_else(|| Some(env::home_dir()?.join(".kube/cache")))?;
        let folder = env::current_dir().and_then(fs::canonicalize).ok()?;
        Some(Self::new(&cache, folder, &cluster.address(), cluster.namespace()))
    }

    fn new(cache: &Path, folder: PathBuf, server: &str, namespace: &str) -> Self {
        let scope =
            [server.as_bytes(), namespace.as_bytes(), folder.as_os_str().as_encoded_bytes()];
        let key = digest(&scope.join(&0))[..32].to_owned();
        Self { cache: cache.join("testjobs"), folder, key }
    }

    /// Notes that `record` is the newest run of the current folder.
    pub fn note(record: &Record, results: &Path, checkout: Option<Checkout>) {
        let Some(notes) = Self::here(record.cluster()) else { return };
        let run = StartedRun {
            id: record.id.to_string(),
            uid: record.uid.clone(),
            results: notes.folder.join(results),
            checkout,
            folder: notes.folder.clone(),
            noted_at: Timestamp::now(),
        };
        // A read-only home is usual in CI, and only matters if `--last` would now name an older run.
        if let Err(error) = notes.write(&run)
            && let Some(older) = notes.last()
        {
            record.cluster().console().warn(format!(
                "--last still means run {}: cannot write to {}: {error}",
                older.id,
                notes.cache.display()
            ));
        }
        notes.remove_expired();
    }

    /// If `record` was started from the current folder, notes that its results now go elsewhere.
    pub fn move_results(record: &Record, results: &Path) {
        let Some(notes) = Self::here(record.cluster()) else { return };
        if let Some(run) = notes.of_folder().find(|run| run.uid == record.uid) {
            _ = notes.write(&StartedRun { results: notes.folder.join(results), ..run });
        }
    }

    /// The newest run of the folder.
    pub fn last(&self) -> Option<StartedRun> {
        self.of_folder().max_by_key(|run| run.noted_at)
    }

    /// The runs of every folder, cluster and namespace.
    pub fn all(&self) -> impl Iterator<Item = StartedRun> {
        self.files().filter_map(|file| read(&file))
    }

    fn of_folder(&self) -> impl Iterator<Item = StartedRun> {
        let is_own = |file: &PathBuf| {
            file.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&self.key))
        };
        self.files().filter(is_own).filter_map(|file| read(&file))
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> + use<> {
        fs::read_dir(&self.cache).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    /// The file is replaced in one step, since another command may be reading it.
    fn write(&self, run: &StartedRun) -> io::Result<()> {
        fs::create_dir_all(&self.cache)?;
        let file = tempfile::NamedTempFile::new_in(&self.cache)?;
        fs::write(&file, serde_json::to_vec(run)?)?;
        file.persist(self.cache.join(format!("{}.{}.json", self.key, run.id)))?;
        Ok(())
    }

    fn remove_expired(&self) {
        let age = |file: &Path| file.metadata().ok()?.modified().ok()?.elapsed().ok();
        for file in self.files().filter(|file| age(file) > Some(RETENTION)) {
            _ = fs::remove_file(file);
        }
    }
}

fn read(file: &Path) -> Option<StartedRun> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(id: &str, second: i64) -> StartedRun {
        StartedRun {
            id: id.into(),
            uid: format!("{id}-{second}"),
            results: "/shop/out".into(),
            checkout: None,
            folder: "/shop".into(),
            noted_at: Timestamp::from_second(second).unwrap(),
        }
    }

    #[test]
    fn the_last_run_is_the_newest_of_the_same_folder_cluster_and_namespace() {
        let cache = tempfile::tempdir().unwrap();
        let notes = |folder: &str, server, namespace| {
            StartedRuns::new(cache.path(), folder.into(), server, namespace)
        };
        let own = notes("/shop", "a", "ci");
        assert_eq!(own.last(), None);
        for run in [run("b", 1), run("c", 2), run("b", 3), run("a", 0)] {
            own.write(&run).unwrap();
        }
        for other in [("/shop/api", "a", "ci"), ("/shop", "b", "ci"), ("/shop", "a", "dev")] {
            notes(other.0, other.1, other.2).write(&run("other", 9)).unwrap();
        }
        fs::write(own.cache.join(format!("{}.damaged.json", own.key)), "{").unwrap();

        assert_eq!(own.last(), Some(run("b", 3)));
    }

    #[test]
    fn only_old_notes_are_removed() {
        let cache = tempfile::tempdir().unwrap();
        let notes = StartedRuns::new(cache.path(), "/shop".into(), "a", "ci");
        notes.write(&run("old", 1)).unwrap();
        let old = fs::File::options().write(true).open(notes.files().next().unwrap()).unwrap();
        old.set_modified(std::time::SystemTime::now() - 2 * RETENTION).unwrap();
        notes.write(&run("new", 2)).unwrap();

        notes.remove_expired();

        assert_eq!(notes.all().collect::<Vec<_>>(), [run("new", 2)]);
    }
}
