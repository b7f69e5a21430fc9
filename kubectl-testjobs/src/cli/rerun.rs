//! `rerun`.

use std::path::PathBuf;
use std::sync::Arc;

use testjobs_common::naming::RunId;

use super::dry_run::{PrintArgs, show_source};
use super::{results, run_name};
use crate::console::Printable;
use crate::inspect::Viewer;
use crate::job::check_wrapped;
use crate::model::{Digests, Exit, Outcome, Plan, Test};
use crate::runner::start::find_existing;
use crate::runner::{OnSignal, RunClient, Session};
use crate::source::Folder;
use crate::store::{Record, Vanished};

/// Start a new run of the tests that did not pass
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  kubectl testjobs rerun shop-7k2xq")]
pub struct RerunArgs {
    /// The run's id
    #[arg(value_parser = run_name)]
    run: String,
    /// Run every test again
    #[arg(long)]
    all: bool,
    /// Run the tests of this Job, or of this turn of a worker, again, in one batch as they ran there
    #[arg(long, value_name = "JOB", conflicts_with = "all")]
    job: Option<String>,
    /// Use the image that its tag names now, and not the digest that the run tested
    #[arg(long)]
    unpin: bool,
    /// Lay this folder's files over the working directory, in place of those that the run had
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    source: Option<PathBuf>,
    /// Send only the files of --source that differ from this commit
    #[arg(long, value_name = "REF", requires = "source")]
    source_since: Option<String>,
    /// The new run's id [default: generated]
    #[arg(long, value_name = "ID")]
    run_id: Option<RunId>,
    /// Where reports, logs and artifacts go [default: testjobs-results/RUN]
    #[arg(long, value_name = "DIR")]
    results_dir: Option<PathBuf>,
    #[command(flatten)]
    print: PrintArgs,
}

impl RerunArgs {
    /// The new run stores its own copy, since the old one's goes with its record.
    async fn choose_source(&self, session: &Session, plan: &mut Plan) -> anyhow::Result<()> {
        if let Some(path) = &self.source {
            let wrappable = plan
                .parts
                .iter()
                .try_for_each(|part| check_wrapped(part, true).map_err(anyhow::Error::msg));
            let folder = wrappable.and_then(|()| {
                Folder::open(path, self.source_since.as_deref(), self.results_dir.as_deref())
            });
            let snapshot = folder
                .and_then(|it| it.snapshot())
                .map_err(|error| Exit::BadInput.because(error))?;
            if self.print.is_dry_run() {
                show_source(session, &snapshot);
            }
            plan.settings.source = Some(snapshot.source);
        } else if let Some(source) = &mut plan.settings.source {
            let id: RunId = self.run.parse()?;
            let record = Record::open(&session.cluster()?, &id).await?.ok_or(Vanished(id))?;
            *source = record.source(source).await?;
        }
        Ok(())
    }

    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        if !self.print.is_dry_run() {
            results::vacate(self.results_dir.clone(), self.run_id.as_ref().map(RunId::as_str))?;
        }
        let cluster = session.cluster()?;
        let (mut plan, ledger) =
            Viewer::find(&cluster, &self.run).await?.into_recorded("rerun").await?;
        if ledger.finished_at().is_none() {
            return Err(Exit::BadInput
                .because(format!("run {} is not over: wait for it, or cancel it", self.run)));
        }
        Arc::make_mut(&mut plan).settings.driven_in_cluster = false;
        let tests = &mut Arc::make_mut(&mut plan).tests;
        if let Some(name) = &self.job {
            let job = ledger
                .executions()
                .find(|job| job.name == *name && !job.outcomes.is_empty())
                .ok_or_else(|| {
                    Exit::BadInput.because(format!("run {} had no Job {name:?}", self.run))
                })?;
            let tied = |it: &Outcome| Test { tie: Some(0), ..ledger.plan().test(it.test).clone() };
            *tests = job.outcomes.iter().map(tied).collect();
        } else if !self.all {
            *tests = ledger.unsuccessful().map(|id| ledger.plan().test(id).clone()).collect();
        }
        if plan.tests.is_empty() {
            return Err(Exit::NoTests.because(format!(
                "no tests to run: all of run {} passed, and --all is not given",
                self.run
            )));
        }
        let digests = if self.unpin { Digests::default() } else { ledger.digests().clone() };
        for (image, digest) in digests.0.iter().filter(|(image, _)| !image.contains('@')) {
            let pinned = format!("{image}@{digest}");
            session
                .console
                .note(format!("Using {}, as that run did. See --unpin.", Printable(&pinned)));
        }
        Arc::make_mut(&mut plan).settings.digests = digests;
        self.choose_source(session, Arc::make_mut(&mut plan)).await?;
        let id = self.run_id.unwrap_or_else(|| RunId::generate(&self.run, rand::random()));
        if self.print.is_dry_run() {
            return self.print.rehearse(session, &id, &plan).await;
        }
        if find_existing(&cluster, &id).await?.is_some() {
            return Err(Exit::BadInput.because(format!("run {id} already exists")));
        }
        let mut client = RunClient::new(id.as_str(), self.results_dir, self.print.output)?;
        let record = client.start(session, &id, &plan).await?;
        client.finish(session, record, &plan, OnSignal::Cancel).await
    }
}
