//! The part that `run`, `rerun` and `wait` share: from a stored run to its results, summary and
//! exit code.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use testjobs_common::naming::RunId;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::checkout::Checkout;
use super::create::create_record;
use super::discovery::ReservedRun;
use super::driver::{MergeOrder, Setup};
use super::kept_workers::BorrowedWorkers;
use super::started::StartedRuns;
use super::{
    Driver, OnSignal, Session, coverage_merge, history, log_upload, new_holder, results_folder,
};
use crate::console::signals::Signals;
use crate::console::{command, is_github_actions};
use crate::evidence::Collector;
use crate::inspect::{Foreign, POLL};
use crate::journal::Gaps;
use crate::model::{Exit, Plan, Run, State};
use crate::report::{Output, Reporter, folder, github};
use crate::store::Record;

/// How long to spend fetching logs that another driver did not save here. They are optional, and
/// must not delay the results.
const RESTORE_LIMIT: Duration = Duration::from_mins(1);

/// One process's handling of one run: its results folder, its output and its signals.
pub struct RunClient {
    holder: String,
    folder: PathBuf,
    output: Option<Output>,
    pub signals: Signals,
    /// Where the source of a new run came from.
    pub checkout: Option<Checkout>,
    setup: Setup,
    in_cluster: bool,
    began: Instant,
    /// For a run that this client created, `began` by the cluster's clock. The summary's time
    /// counts from here, and so includes pulling the image and listing the tests.
    preparing_since: Option<Timestamp>,
}

impl RunClient {
    /// Fails if the results folder cannot be written, so call this before anything is created.
    pub fn new(
        run: &str,
        results_dir: Option<PathBuf>,
        output: Option<Output>,
    ) -> anyhow::Result<Self> {
        let folder = results_folder(results_dir, run);
        folder::check(&folder)?;
        Ok(Self {
            holder: new_holder(),
            folder,
            output,
            signals: Signals::listen()?,
            checkout: None,
            setup: Setup::default(),
            in_cluster: false,
            began: Instant::now(),
            preparing_since: None,
        })
    }

    /// Cancels the run once `outdated` becomes true.
    pub fn cancel_when(&mut self, outdated: watch::Receiver<bool>) {
        self.setup.outdated = Some(outdated);
    }

    /// Marks this client as the driver in the cluster, so that it does not wait for such a driver.
    pub fn run_in_cluster(&mut self) {
        self.in_cluster = true;
    }

    /// Runs the tests on the workers that `--watch` keeps.
    pub fn borrow(&mut self, borrowed: BorrowedWorkers) {
        self.setup.borrowed = Some(borrowed);
    }

    /// Stores a new run, with this client as its driver. `reserved` is the record that discovery
    /// began, if workers listed the tests.
    pub async fn create(
        &mut self,
        session: &Session,
        id: &RunId,
        plan: &Arc<Plan>,
        reserved: Option<ReservedRun>,
    ) -> anyhow::Result<Record> {
        let (cluster, signals) = (session.cluster()?, &mut self.signals);
        self.preparing_since = Some(cluster.now() - self.began.elapsed());
        let record = match reserved {
            Some(mut reserved) => {
                self.setup.workers = std::mem::take(&mut reserved.worker_jobs);
                reserved.complete(plan, &self.holder, signals).await
            }
            None => create_record(&cluster, id, plan, Some(&self.holder), signals).await,
        }?;
        self.note_started(&record);
        Ok(record)
    }

    /// Makes `record` the run that `--last` means in this folder.
    pub fn note_started(&self, record: &Record) {
        StartedRuns::note(record, &self.folder, self.checkout.clone());
    }

    /// Calls [`Self::drive_and_report`], and tells the user what to do if the run is not over.
    pub async fn finish(
        self,
        session: &Session,
        record: Record,
        plan: &Arc<Plan>,
        on_signal: OnSignal,
    ) -> anyhow::Result<Exit> {
        let (exit, run) = Box::pin(self.drive_and_report(session, record, plan, on_signal)).await;
        if !run.state.is_over() && matches!(exit, Exit::Interrupted | Exit::Terminated) {
            let (id, [wait, cancel]) =
                (&run.id, ["wait", "cancel"].map(|verb| command(verb, &[&run.id])));
            session.console.note(match on_signal {
                OnSignal::Cancel => format!(
                    "Run {id} is not fully cancelled, and its pods may still be running. Stop them with `{cancel}`."
                ),
                OnSignal::Detach => format!(
                    "Run {id} is still in the cluster. Finish it with `{wait}`, or stop it with `{cancel}`."
                ),
            });
        }
        Ok(exit)
    }

    /// Drives a run to its end, and writes its results. Whatever goes wrong, the verdicts that are
    /// known are reported.
    pub async fn drive_and_report(
        self,
        session: &Session,
        record: Record,
        plan: &Arc<Plan>,
        on_signal: OnSignal,
    ) -> (Exit, Run) {
        let Self {
            holder,
            folder,
            output,
            mut signals,
            setup,
            in_cluster,
            preparing_since,
            checkout,
            ..
        } = self;
        let identity = record.identity();
        folder::claim(&folder, &identity, []);
        let record = record.with_webhook_retry_deadline(plan.settings.start_timeout);
        let mut reporter = Reporter::begin(session.console.clone(), output, &identity, plan);
        reporter.preparing_since = preparing_since;
        let mut driver = Driver::new(record.clone(), plan, &holder, &folder, &mut reporter);
        let is_elsewhere = plan.settings.driven_in_cluster && !in_cluster;
        driver.setup = Setup { defers: is_elsewhere, merge: Some(coverage_merge::merge), ..setup };
        let (signal, result) = driver.run(&mut signals, on_signal).await;
        let may_merge = !driver.has_merged && signal.is_none() && !in_cluster;
        let ledger = driver.ledger;
        reporter.progress(&ledger, None);

        if is_elsewhere && signal.is_none() && result.is_ok() {
            let restored =
                signals.abort(Box::pin(log_upload::restore(&record, &ledger, &folder))).await;
            _ = restored.inspect_err(|error| {
                session.console.warn(format!("cannot fetch the driver's logs: {error:#}"))
            });
        }

        let plan = Arc::clone(ledger.plan());
        let (is_over, mut gaps) = (ledger.finished_at().is_some(), Gaps::default());
        let exit = signal.unwrap_or(match ledger.exit() {
            Exit::Success if !is_over => Exit::Incomplete,
            exit => exit,
        });
        let collector =
            Collector::new(record.cluster().clone(), Arc::clone(&plan), Some(folder.clone()));
        if is_over && signal.is_none() {
            let restore = timeout(RESTORE_LIMIT, collector.restore(&ledger, &mut gaps));
            _ = signals.abort(async { Ok(restore.await?) }).await;
        }
        collector.note_missing(&ledger, &mut gaps);
        let reports = MergeOrder::new(&record, &ledger, &folder, watch::channel(false).1);
        let mut run = ledger.into_run(&identity, State::Abandoned, gaps);
        Box::pin(coverage_merge::restore_reports(reports, may_merge, &mut run.coverage)).await;
        run.exit_code = Some(exit as u8);
        if let Err(error) = &result {
            run.message = Some(format!("{error:#}"));
        }
        write_results(session, &mut reporter, &run, &folder, checkout.as_ref());
        if signal.is_none() {
            let save = async {
                history::save(&record, &plan, &run).await;
                Ok(())
            };
            _ = signals.abort(Box::pin(save)).await;
        }
        if let Err(error) = result {
            session.console.error(&error);
        }
        (exit, run)
    }

    /// Waits for Jobs that another client created, and reports them as a run. It never changes
    /// them.
    pub async fn finish_foreign(
        mut self,
        session: &Session,
        foreign: Foreign,
    ) -> anyhow::Result<Exit> {
        self.signals.abort(await_foreign(session, foreign, &self.folder, self.output)).await
    }
}

async fn await_foreign(
    session: &Session,
    mut foreign: Foreign,
    folder: &Path,
    output: Option<Output>,
) -> anyhow::Result<Exit> {
    foreign.refresh(Some(folder)).await?;
    let mut reporter =
        Reporter::begin(session.console.clone(), output, &foreign.identity, foreign.ledger.plan());
    reporter.give_no_hint();
    loop {
        reporter.progress(&foreign.ledger, None);
        if foreign.ledger.finished_at().is_some() {
            let run = foreign.run();
            write_results(session, &mut reporter, &run, folder, None);
            return Ok(foreign.exit());
        }
        if let Some(message) = foreign.missing_jobs_message() {
            session.console.warn(message);
        }
        foreign.notices().iter().for_each(|notice| reporter.notice(&foreign.ledger, notice));
        sleep(POLL).await;
        foreign.refresh(Some(folder)).await?;
    }
}

/// A report that cannot be written affects neither the other reports nor the exit code.
fn write_results(
    session: &Session,
    reporter: &mut Reporter,
    run: &Run,
    folder: &Path,
    checkout: Option<&Checkout>,
) {
    for error in folder::write_reports(folder, run) {
        session.console.warn(format!("{error:#}"));
    }
    reporter.end(run, folder);
    if is_github_actions() {
        github::report(&session.console, run, checkout.map(|it| it.root.as_path()));
    }
}
