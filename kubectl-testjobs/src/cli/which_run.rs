//! The run that a command acts on: the one that the user names, or the one that `--last` means.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::run_name;
use crate::inspect::{Found, Viewer, not_found};
use crate::k8s::Cluster;
use crate::model::{Exit, Run};
use crate::runner::started::{StartedRun, StartedRuns};
use crate::runner::{Session, results_folder};

pub const LAST_HELP: &str = "In place of RUN: the newest run that you started from this folder";

#[derive(Debug, clap::Args)]
pub struct RunArg {
    /// The run's id
    #[arg(value_parser = run_name, required_unless_present = "last")]
    run: Option<String>,
    #[arg(long, conflicts_with = "run", help = LAST_HELP)]
    last: bool,
}

/// The run of a command that takes a test's name next.
#[derive(Debug, clap::Args)]
pub struct RunBeforeTest {
    /// The run's id
    #[arg(required_unless_present = "last")]
    run: Option<String>,
    #[arg(long, help = LAST_HELP)]
    last: bool,
}

pub enum WhichRun {
    Named(String),
    Last(Box<StartedRun>),
}

impl RunArg {
    pub fn resolve(&self, session: &Session) -> anyhow::Result<WhichRun> {
        match &self.run {
            Some(name) => Ok(WhichRun::Named(name.clone())),
            None => WhichRun::last(&session.cluster()?),
        }
    }
}

impl RunBeforeTest {
    /// With `--last`, the first argument is the test's name, and is moved to `test`.
    pub fn resolve(
        &self,
        session: &Session,
        test: &mut Option<String>,
    ) -> anyhow::Result<WhichRun> {
        if self.last {
            if test.is_some() {
                return Err(Exit::BadInput.because("give either a run's id or --last, not both"));
            }
            test.clone_from(&self.run);
            return WhichRun::last(&session.cluster()?);
        }
        let name = self.run.as_deref().unwrap_or_default();
        let invalid =
            |why| Exit::BadInput.because(format!("invalid value {name:?} for RUN: {why}"));
        run_name(name).map(WhichRun::Named).map_err(invalid)
    }
}

impl WhichRun {
    pub fn last(cluster: &Cluster) -> anyhow::Result<Self> {
        let last = StartedRuns::here(cluster).and_then(|notes| notes.last());
        last.map(|run| Self::Last(Box::new(run))).ok_or_else(|| {
            Exit::BadInput.because(format!(
                "--last: you have started no run from this folder in namespace {} of this \
                 cluster. Give a run's id: `kubectl testjobs list` shows them",
                cluster.namespace()
            ))
        })
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Named(name) => name,
            Self::Last(last) => &last.id,
        }
    }

    /// The folder that is `given`, or else the one where the run's results are expected.
    pub fn results_folder(&self, given: Option<PathBuf>) -> PathBuf {
        match (self, given) {
            (Self::Last(last), None) => last
                .results
                .strip_prefix(&last.folder)
                .ok()
                .filter(|it| it.iter().next().is_some())
                .unwrap_or(&last.results)
                .to_owned(),
            (_, given) => results_folder(given, self.name()),
        }
    }

    /// Finds the run in the cluster. A run that has since taken the id of the last run is not it.
    pub async fn look_up(&self, cluster: &Cluster) -> anyhow::Result<Option<Found>> {
        let is_meant = |found: &Found| match (self, found) {
            (Self::Named(_), _) => true,
            (Self::Last(last), Found::Recorded(record)) => record.uid == last.uid,
            (Self::Last(_), Found::Foreign(..)) => false,
        };
        Ok(Found::by_name(cluster, self.name()).await?.filter(is_meant))
    }

    pub fn not_found(&self, cluster: &Cluster) -> anyhow::Error {
        match self {
            Self::Named(name) => not_found(cluster, name),
            Self::Last(last) => Exit::BadInput.because(format!(
                "run {}, the last that you started from this folder, is no longer in namespace {}: \
                 it has expired, was deleted or replaced, or its --watch has ended",
                last.id,
                cluster.namespace()
            )),
        }
    }

    pub async fn view(&self, cluster: &Cluster) -> anyhow::Result<Viewer> {
        if let Self::Named(name) = self {
            return Viewer::find(cluster, name).await;
        }
        let found = self.look_up(cluster).await?.ok_or_else(|| self.not_found(cluster))?;
        Viewer::open(cluster, found).await
    }

    /// The run as its `run.json` in `folder` has it. The results outlive the record.
    pub fn saved(&self, folder: &Path) -> anyhow::Result<Option<Run>> {
        let path = folder.join("run.json");
        let Ok(file) = File::open(&path) else { return Ok(None) };
        let run: Run = serde_json::from_reader(BufReader::new(file))
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Some(run).filter(|run| run.id == self.name()))
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use crate::cli::Cli;

    fn parses(line: &str) -> bool {
        Cli::try_parse_from(["kubectl-testjobs"].into_iter().chain(line.split(' '))).is_ok()
    }

    #[test]
    fn last_stands_in_place_of_a_runs_id() {
        for command in ["status", "logs", "rerun", "wait", "cancel", "delete"] {
            assert!(parses(&format!("{command} --last")) && parses(&format!("{command} shop")));
            assert!(!parses(command), "{command}");
        }
        assert!(parses("logs --last tests/a.py::b") && parses("rerun --last -- -vv"));
        assert!(!parses("rerun shop --last") && !parses("delete --last -l a=b"));
    }
}
