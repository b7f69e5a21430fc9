//! The `logs` command.

mod print;
mod ranges;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;

use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use self::print::{Excerpt, Extent, LogPrinter};
use self::ranges::LogRanges;
use super::status::{is_settled, select};
use super::which_run::RunBeforeTest;
use crate::inspect::POLL;
use crate::model::{Attempt, Exit, Reason, Run, TestResult};
use crate::runner::Session;

/// The most logs followed at once. Each uses one of its node's 128 inotify instances.
const MAX_FOLLOWED: usize = 32;

/// Print tests' logs, from the results folder, the cluster or the run's record
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl testjobs logs --last --failed
  kubectl testjobs logs shop-7k2xq 'tests/test_cart.py::test_checkout' -f")]
pub struct LogsArgs {
    #[command(flatten)]
    run: RunBeforeTest,
    /// Only this test. When several tests are shown, each line starts with the name of its test or
    /// batch
    test: Option<String>,
    /// Stream logs as tests run, until every test has its verdict
    #[arg(short, long)]
    follow: bool,
    /// Only the attempts that did not pass, without the [testjobs ...] marks
    #[arg(long)]
    failed: bool,
    /// Print a batch's whole log as it was saved, with its other tests' lines and the [testjobs
    /// ...] marks
    #[arg(long)]
    whole: bool,
    /// Where the run's results are [default: testjobs-results/RUN]
    #[arg(long, value_name = "DIR")]
    results_dir: Option<PathBuf>,
}

impl LogsArgs {
    pub async fn execute(mut self, session: &Session) -> anyhow::Result<Exit> {
        let which = self.run.resolve(session, &mut self.test)?;
        let folder = which.results_folder(self.results_dir.clone());
        let found = async {
            let cluster = session.cluster()?;
            anyhow::Ok((which.view(&cluster).await?, cluster))
        };
        let (mut viewer, cluster, mut run) = match found.await {
            Ok((mut viewer, cluster)) => {
                let run = viewer.refresh().await?;
                (Some(viewer), Some(cluster), run)
            }
            // The results outlive the record.
            Err(error) => (None, None, which.saved(&folder)?.ok_or(error)?),
        };
        let printer = LogPrinter { console: &session.console, folder: &folder, cluster };
        let permits = Semaphore::new(if self.follow { MAX_FOLLOWED } else { 1 });
        let (mut printing, mut begun) = (FuturesUnordered::new(), HashSet::new());
        loop {
            let ranges = LogRanges::of(&run);
            select(&mut run, self.test.as_deref())?;
            let broken = run.tests.iter().filter(|it| it.reason == Some(Reason::DoesNotLoad));
            for test in broken.filter(|it| begun.insert(it.name.clone())) {
                if let Err(error) = print::load_error(&test, run.tests.len() > 1) {
                    return finish(Err(error));
                }
            }
            for mut excerpt in self.excerpts(&run, ranges, &mut begun) {
                if let Some(viewer) = &viewer {
                    viewer.container(&excerpt.job).clone_into(&mut excerpt.container);
                }
                let (printer, permits) = (&printer, &permits);
                printing.push(async move {
                    let _permit = permits.acquire().await;
                    printer.print(&excerpt).await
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
                viewer.refresh().await
            };
            // Dropping `drain` loses nothing, since the futures that it polls stay in `printing`.
            tokio::select! {
                Err(error) = drain => return finish(Err(error)),
                looked = next => run = looked?,
            }
        }
    }

    /// Returns an excerpt for each Job that is not yet in `begun`, and adds those Jobs to `begun`.
    fn excerpts(
        &self,
        run: &Run,
        mut ranges: HashMap<String, LogRanges>,
        begun: &mut HashSet<String>,
    ) -> Vec<Excerpt> {
        let extent = match (&self.test, self.failed) {
            _ if self.whole => Extent::Whole,
            (Some(_), _) => Extent::Own,
            (None, true) => Extent::OwnAndCommon,
            (None, false) => Extent::Whole,
        };
        let tests: Vec<_> = run.tests.iter().collect();
        let labelled = self.may_show_several_tests(&tests);
        let (mut excerpts, mut positions) = (Vec::new(), HashMap::new());
        for (test, attempt) in self.wanted(&tests) {
            let Some(job) = attempt.execution() else { continue };
            if begun.insert(job.clone()) {
                positions.insert(job, excerpts.len());
                excerpts.push(Excerpt {
                    job: job.clone(),
                    container: String::new(),
                    wanted: Vec::new(),
                    ranges: ranges.remove(job),
                    extent,
                    labelled,
                    hides_marks: self.failed && !self.whole,
                    follow: self.follow,
                });
            }
            if let Some(&position) = positions.get(job) {
                excerpts[position].wanted.push((test.title(), attempt.clone()));
            }
        }
        excerpts
    }

    fn may_show_several_tests(&self, tests: &[Cow<'_, TestResult>]) -> bool {
        // While following, more tests may fail later.
        if !self.failed || self.whole || self.follow {
            return tests.len() > 1;
        }
        let mut titles = self.wanted(tests).map(|(test, _)| test.title());
        titles.next().is_some_and(|first| titles.any(|title| title != first))
    }

    /// The attempts to print, each test's oldest first. An attempt that never ran has no log.
    fn wanted<'a>(
        &self,
        tests: &'a [Cow<'a, TestResult>],
    ) -> impl Iterator<Item = (&'a TestResult, &'a Attempt)> {
        let attempts = tests
            .iter()
            .flat_map(|test| test.attempts.iter().map(move |attempt| (&**test, attempt)));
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
