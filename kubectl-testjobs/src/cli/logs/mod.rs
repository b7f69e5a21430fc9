//! `logs`.

mod print;
mod shares;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use anyhow::Context;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use self::print::{Excerpt, Extent, Sources};
use self::shares::Shares;
use super::run_name;
use super::status::{is_settled, select};
use crate::inspect::{POLL, Viewer};
use crate::model::{Attempt, Exit, Run, TestResult};
use crate::runner::{Session, results_folder};

/// Each takes one of its node's 128 inotify instances.
const MAX_FOLLOWED: usize = 32;

/// Print tests' logs: from the results folder, else the cluster, else the tail kept in the record
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl testjobs logs shop-7k2xq --failed
  kubectl testjobs logs shop-7k2xq 'tests/test_cart.py::test_checkout' -f")]
pub struct LogsArgs {
    /// The run's id
    #[arg(value_parser = run_name)]
    run: String,
    /// Only this test. With several tests, each line starts with its test's name, or its batch's
    test: Option<String>,
    /// Stream logs as tests run, until every test has its verdict
    #[arg(short, long)]
    follow: bool,
    /// Only the attempts that did not pass
    #[arg(long)]
    failed: bool,
    /// Print all of a batch's log, with the lines of its other tests
    #[arg(long)]
    whole: bool,
    /// Where the run's results are [default: testjobs-results/RUN]
    #[arg(long, value_name = "DIR")]
    results_dir: Option<PathBuf>,
}

impl LogsArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let folder = results_folder(self.results_dir.clone(), &self.run);
        let found = async {
            let cluster = session.cluster()?;
            anyhow::Ok((Viewer::find(&cluster, &self.run).await?, cluster))
        };
        let (mut viewer, cluster, mut run) = match found.await {
            Ok((mut viewer, cluster)) => {
                let run = viewer.look().await?;
                (Some(viewer), Some(cluster), run)
            }
            // The results outlive the record.
            Err(error) => (None, None, saved_run(&folder, &self.run)?.ok_or(error)?),
        };
        let sources = Sources { console: &session.console, folder: &folder, cluster };
        let turns = Semaphore::new(if self.follow { MAX_FOLLOWED } else { 1 });
        let (mut printing, mut begun) = (FuturesUnordered::new(), HashSet::new());
        loop {
            let shares = Shares::of(&run);
            select(&mut run, self.test.as_deref())?;
            for mut excerpt in self.excerpts(&run, shares, &mut begun) {
                if let Some(viewer) = &viewer {
                    viewer.container(&excerpt.job).clone_into(&mut excerpt.container);
                }
                let (sources, turns) = (&sources, &turns);
                printing.push(async move {
                    let _turn = turns.acquire().await;
                    sources.print(&excerpt).await
                });
            }
            let judged = run.tests.iter().all(|test| test.verdict.is_some());
            let viewer = viewer.as_mut().filter(|_| self.follow && !judged && !is_settled(&run));
            let drain = async {
                while printing.next().await.transpose()?.is_some() {}
                io::Result::Ok(())
            };
            let Some(viewer) = viewer else { return finish(drain.await) };
            let next = async {
                sleep(POLL).await;
                viewer.look().await
            };
            // Dropping `drain` loses nothing: what it was polling stays in `printing`.
            tokio::select! {
                Err(error) = drain => return finish(Err(error)),
                looked = next => run = looked?,
            }
        }
    }

    /// One for each Job that is not yet among those `begun`.
    fn excerpts(
        &self,
        run: &Run,
        mut shares: HashMap<String, Shares>,
        begun: &mut HashSet<String>,
    ) -> Vec<Excerpt> {
        let extent = match (&self.test, self.failed) {
            _ if self.whole => Extent::Whole,
            (Some(_), _) => Extent::Own,
            (None, true) => Extent::OwnAndCommon,
            (None, false) => Extent::Whole,
        };
        let (mut excerpts, mut positions) = (Vec::new(), HashMap::new());
        for (test, attempt) in self.wanted(run) {
            let Some(job) = attempt.execution() else { continue };
            if begun.insert(job.clone()) {
                positions.insert(job, excerpts.len());
                excerpts.push(Excerpt {
                    job: job.clone(),
                    container: String::new(),
                    wanted: Vec::new(),
                    shares: shares.remove(job),
                    extent,
                    labelled: run.tests.len() > 1,
                    follow: self.follow,
                });
            }
            if let Some(&position) = positions.get(job) {
                excerpts[position].wanted.push((test.title(), attempt.clone()));
            }
        }
        excerpts
    }

    /// Oldest first. An attempt that never ran has no log.
    fn wanted<'a>(&self, run: &'a Run) -> impl Iterator<Item = (&'a TestResult, &'a Attempt)> {
        let attempts = run
            .tests
            .iter()
            .flat_map(|test| test.attempts.iter().map(move |attempt| (test, attempt)));
        attempts.filter(|(_, attempt)| {
            let failed = attempt.verdict.is_some_and(|verdict| !verdict.is_good());
            (attempt.started_at.is_some() || attempt.log.is_some()) && (failed || !self.failed)
        })
    }
}

fn finish(printed: io::Result<()>) -> anyhow::Result<Exit> {
    match printed {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Exit::Success),
    }
}

fn saved_run(folder: &Path, id: &str) -> anyhow::Result<Option<Run>> {
    let path = folder.join("run.json");
    let Ok(file) = File::open(&path) else { return Ok(None) };
    let run: Run = serde_json::from_reader(BufReader::new(file))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Some(run).filter(|run| run.id == id))
}
