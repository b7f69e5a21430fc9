//! Tells whether the folder from which a run's source was packed still has the same files.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::input::SourceOptions;
use crate::model::Source;
use crate::source::{Folder, commit, have_same_files};

/// How a run's source was packed, so that the folder can be packed again in the same way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkout {
    pub root: PathBuf,
    /// The commit that `--source-since` named at the time. A name such as `HEAD` moves on.
    since: Option<String>,
    /// The results folder that was left out.
    results: Option<PathBuf>,
    pub packed_at: Timestamp,
}

impl Checkout {
    /// Describes a source that has just been packed with these options.
    pub fn of(options: &SourceOptions, results: Option<&Path>) -> Option<Self> {
        let root = fs::canonicalize(&options.folder).ok()?;
        let since = match &options.since {
            Some(name) => Some(commit(&root, name).ok()?),
            None => None,
        };
        let results = results.and_then(|it| std::path::absolute(it).ok());
        Some(Self { root, since, results, packed_at: Timestamp::now() })
    }

    /// Whether the folder is known to differ from `stored`, whose archive must be loaded.
    /// `later_results` are the folders that runs have written to since, which are no change.
    pub fn differs_from(&self, stored: &Source, later_results: &[PathBuf]) -> bool {
        self.pack(later_results).is_ok_and(|now| !have_same_files(&now, stored))
    }

    fn pack(&self, later_results: &[PathBuf]) -> anyhow::Result<Source> {
        let mut folder = Folder::open(&self.root, self.since.as_deref(), self.results.as_deref())?;
        for results in later_results {
            folder.leave_out(results);
        }
        Ok(folder.snapshot()?.source)
    }

    /// The flags that send the folder's present files, for a command in the folder `here`.
    pub fn flags(&self, here: &Path) -> String {
        let below = self.root.strip_prefix(here).unwrap_or(&self.root);
        let path = if self.root == here { ".".into() } else { below.to_string_lossy() };
        let path = shlex::try_quote(&path).unwrap_or_else(|_| path.clone());
        match &self.since {
            Some(commit) => format!("--source {path} --source-since {commit:.12}"),
            None => format!("--source {path}"),
        }
    }
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::process::Command;

    use super::*;

    const COMMIT: &str = "git add -A; git -c user.name=a -c user.email=a@example.com commit -qm a";

    fn shell(folder: &Path, script: &str) {
        let status = Command::new("sh").args(["-ec", script]).current_dir(folder).status();
        assert!(status.unwrap().success(), "{script}");
    }

    #[test]
    fn only_a_change_to_the_sources_own_files_counts() {
        for since in [None, Some("HEAD")] {
            let top = tempfile::tempdir().unwrap();
            let top = &top.path().canonicalize().unwrap();
            shell(
                top,
                &format!("git init -q; mkdir api; touch api/a api/b; {COMMIT}; seq 99999 >api/a"),
            );
            let (folder, out) = (top.join("api"), top.join("api/out"));
            let stored = Folder::open(&folder, since, Some(&out)).unwrap().snapshot().unwrap();
            let options = SourceOptions { folder, since: since.map(Into::into) };
            let checkout = Checkout::of(&options, Some(&out)).unwrap();
            let differs = || checkout.differs_from(&stored.source, &[top.join("api/again")]);

            shell(
                top,
                &format!("touch api/a elsewhere; {COMMIT}; mkdir api/out; touch api/out/log"),
            );
            assert!(!differs(), "{since:?}");
            shell(top, "mkdir api/again; touch api/again/run.json");
            assert!(!differs(), "{since:?}");
            shell(top, "rm api/b");
            assert!(differs(), "{since:?}");
            assert!(checkout.flags(top).starts_with("--source api"));
        }
    }
}
