//! The `rerun` command.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use testjobs_common::naming::RunId;

use super::dry_run::{PrintArgs, show_source};
use super::which_run::RunArg;
use super::{results, which_test};
use crate::console::Printable;
use crate::input::{SourceOptions, add_flags};
use crate::job::check_wrapped;
use crate::journal::Ledger;
use crate::model::{Digests, Execution, Exit, Plan};
use crate::runner::checkout::Checkout;
use crate::runner::started::StartedRuns;
use crate::runner::{OnSignal, RunClient, Session, existing, images, repeat};
use crate::source::Folder;
use crate::store::{Record, Vanished};

/// Start a new run of the tests that did not pass
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl testjobs rerun shop-7k2xq\n  kubectl testjobs rerun --last --source . -- -vv"
)]
pub struct RerunArgs {
    #[command(flatten)]
    run: RunArg,
    /// Flags to add to the run's command, or to the framework's default program
    #[arg(last = true, value_name = "FLAGS")]
    flags: Vec<String>,
    /// Run every test again
    #[arg(long)]
    all: bool,
    /// Rerun the tests of this Job, worker or assignment of a worker, in their order and in one pod
    #[arg(long, value_name = "JOB", conflicts_with = "all")]
    job: Option<String>,
    /// Rerun this test, with no retry or quarantine. If the flag is repeated, the tests run in this order and in one pod
    #[arg(long, value_name = "NAME", conflicts_with_all = ["all", "job"])]
    test: Vec<String>,
    /// Use the image that the tag refers to now, instead of the digest that the run tested
    #[arg(long)]
    unpin: bool,
    /// Copy this folder's files over the working directory, instead of the files that the run had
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
    /// The tests to run again.
    fn choose(&self, run: &str, ledger: &Ledger, mut base: Plan) -> anyhow::Result<Plan> {
        if !self.test.is_empty() {
            repeat::judge_strictly(&mut base);
        }
        let sequence = match &self.job {
            Some(name) => {
                let is_meant = |it: &&Execution| {
                    (it.name == *name || it.pod.job == *name) && !it.outcomes.is_empty()
                };
                let executions: Vec<_> = ledger.executions().filter(is_meant).collect();
                if executions.is_empty() {
                    let hint = "`status -o wide` names its Jobs";
                    return Err(Exit::BadInput.because(format!(
                        "run {run} had no Job {name:?} that ran a test: {hint}"
                    )));
                }
                executions.into_iter().flat_map(Execution::tests).collect()
            }
            None => self
                .test
                .iter()
                .map(|name| which_test::find(&base, run, name))
                .collect::<Result<Vec<_>, _>>()?,
        };
        let mut names = HashSet::new();
        let sequence: Vec<_> =
            sequence.into_iter().filter(|&it| names.insert(&base.test(it).name)).collect();
        if sequence.iter().any(|&it| base.test(it).part != base.test(sequence[0]).part) {
            return Err(Exit::BadInput
                .because("the tests of --test are in different parts, which share no pod"));
        }
        let plan = match &sequence[..] {
            [] if self.all => base,
            [] => Plan {
                tests: ledger.unsuccessful().map(|id| base.test(id).clone()).collect(),
                ..base
            },
            tests if repeat::needs_worker(&base, tests) => repeat::on_one_worker(&base, tests),
            _ => repeat::in_processes(&base, std::slice::from_ref(&sequence)),
        };
        if let Some(file) = plan.tests.iter().find(|it| it.load_error().is_some()) {
            return Err(Exit::BadInput.because(format!(
                "{} did not load in run {run}, so its tests are not known. Fix the file, and use `run`",
                file.name
            )));
        }
        Ok(plan)
    }

    /// Gives `plan` the files of `--source`, or else those that the run has stored.
    async fn fill_source(
        &self,
        session: &Session,
        record: &Record,
        plan: &mut Plan,
    ) -> anyhow::Result<()> {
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
        } else {
            repeat::load_source(record, plan).await?;
        }
        Ok(())
    }

    /// Where the new run's source comes from, if this machine knows. Warns if the source is the
    /// stored one, and the user is in a checkout that has changed since.
    fn check_source(&self, record: &Record, plan: &Plan) -> Option<Checkout> {
        if let Some(folder) = self.source.clone() {
            let options = SourceOptions { folder, since: self.source_since.clone() };
            return Checkout::of(&options, self.results_dir.as_deref());
        }
        let (stored, notes) =
            (plan.settings.source.as_ref()?, StartedRuns::here(record.cluster())?);
        let runs: Vec<_> = notes.all().collect();
        let mut notes_of_run = runs.iter().filter(|run| run.uid == record.uid);
        let checkout = notes_of_run.clone().find_map(|run| run.checkout.clone())?;
        let is_related = notes.folder.starts_with(&checkout.root)
            || notes_of_run.any(|run| run.folder == notes.folder);
        let later = runs.iter().filter(|run| run.noted_at >= checkout.packed_at);
        let later: Vec<_> = later.map(|run| run.results.clone()).collect();
        if is_related && checkout.differs_from(stored, &later) {
            record.cluster().console().warn(format!(
                "the checkout has changed since run {} stored its files, and this rerun tests the \
                 stored files. To test your changes, give {}",
                record.id,
                checkout.flags(&notes.folder)
            ));
        }
        Some(checkout)
    }

    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        if !self.print.is_dry_run() {
            results::clear_folder(
                self.results_dir.clone(),
                self.run_id.as_ref().map(RunId::as_str),
            )?;
        }
        let cluster = session.cluster()?;
        let which = self.run.resolve(session)?;
        let run = which.name();
        let (_, ledger) = which.view(&cluster).await?.into_recorded("rerun").await?;
        if ledger.finished_at().is_none() {
            return Err(Exit::BadInput
                .because(format!("run {run} is not over: use `wait` or `cancel` first")));
        }
        let old_id: RunId = run.parse()?;
        let old = Record::open(&cluster, &old_id).await?.ok_or(Vanished(old_id))?;
        let mut plan =
            Arc::new(self.choose(run, &ledger, repeat::base_plan(&old, &ledger).await?)?);
        if plan.tests.is_empty() {
            return Err(Exit::NoTests.because(format!(
                "no tests to run: all of run {run} passed. To run them again, give --all"
            )));
        }
        add_flags(Arc::make_mut(&mut plan), &self.flags)
            .map_err(|it| Exit::BadInput.because(it))?;
        let digests = if self.unpin { Digests::default() } else { ledger.digests().clone() };
        for (image, digest) in digests.0.iter().filter(|(image, _)| !image.contains('@')) {
            let pinned = format!("{image}@{digest}");
            session.console.note(format!(
                "Using {}, as that run did. To use the tag's current image, give --unpin.",
                Printable(&pinned)
            ));
        }
        Arc::make_mut(&mut plan).settings.digests = digests;
        self.fill_source(session, &old, Arc::make_mut(&mut plan)).await?;
        let checkout = self.check_source(&old, &plan);
        let id = self.run_id.unwrap_or_else(|| RunId::generate(run, rand::random()));
        if self.print.is_dry_run() {
            return self.print.print_run(session, &id, &plan).await;
        }
        if existing::find(&cluster, &id).await?.is_some() {
            return Err(
                Exit::BadInput.because(format!("run {id} already exists: choose another --run-id"))
            );
        }
        let mut client = RunClient::new(id.as_str(), self.results_dir, self.print.output)?;
        client.checkout = checkout;
        Box::pin(images::pin(&cluster, &id, Arc::make_mut(&mut plan), &mut client.signals)).await?;
        let record = client.create(session, &id, &plan, None).await?;
        client.finish(session, record, &plan, OnSignal::Cancel).await
    }
}
