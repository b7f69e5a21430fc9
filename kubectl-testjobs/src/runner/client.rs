//! What `run`, `rerun` and `wait` share: seeing a run to its results, summary and exit code.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use testjobs_common::naming::RunId;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::create::{check, create_record};
use super::discovery::resident::{self, Started};
use super::driver::Setup;
use super::pool::Loan;
use super::start::find_existing;
use super::{Driver, OnSignal, Session, history, new_holder, results_folder, shelving};
use crate::console::signals::Signals;
use crate::evidence::Collector;
use crate::input::Request;
use crate::inspect::{Foreign, POLL};
use crate::journal::Gaps;
use crate::model::{Exit, Plan, Run, State};
use crate::report::{Output, Reporter, folder};
use crate::store::Record;

/// Logs that another driver saved are a nicety, and no reason to hold back the results.
const RESTORE_LIMIT: Duration = Duration::from_mins(1);

pub struct RunClient {
    holder: String,
    folder: PathBuf,
    output: Option<Output>,
    pub signals: Signals,
    setup: Setup,
    in_cluster: bool,
}

impl RunClient {
    /// Refuses a results folder that cannot be written, so it comes before anything is created.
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
            setup: Setup::default(),
            in_cluster: false,
        })
    }

    pub fn cancel_when(&mut self, outdated: watch::Receiver<bool>) {
        self.setup.outdated = Some(outdated);
    }

    /// Makes this the driver in the cluster.
    pub fn take_charge(&mut self) {
        self.in_cluster = true;
    }

    pub fn borrow(&mut self, loan: Loan) {
        self.setup.loan = Some(loan);
    }

    /// Stores a new run, with this client as its driver.
    pub async fn start(
        &mut self,
        session: &Session,
        id: &RunId,
        plan: &Arc<Plan>,
    ) -> anyhow::Result<Record> {
        create_record(&session.cluster()?, id, plan, Some(&self.holder), &mut self.signals).await
    }

    /// Stores a new run whose workers list its tests, if this is such a run and they do.
    pub async fn start_on_workers(
        &mut self,
        session: &Session,
        request: &Request,
    ) -> anyhow::Result<Option<(Record, Arc<Plan>)>> {
        let Some(base) = request.listed_by_workers() else { return Ok(None) };
        let (cluster, signals) = (session.cluster()?, &mut self.signals);
        let loan = self.setup.loan.as_ref();
        // `--watch` has seen to both before its first round.
        if loan.is_none() {
            if signals.abort(find_existing(&cluster, &request.run_id)).await?.is_some() {
                return Ok(None);
            }
            signals.abort(check(&cluster, &request.run_id, &base)).await?;
        }
        let started =
            resident::start(&cluster, request, &base, loan, &self.holder, signals).await?;
        Ok(started.map(|Started { record, plan, workers }| {
            self.setup.workers = workers;
            (record, plan)
        }))
    }

    /// Sees a run to its end, and writes its results. Whatever goes wrong, what is known is reported.
    pub async fn finish(
        self,
        session: &Session,
        record: Record,
        plan: &Arc<Plan>,
        on_signal: OnSignal,
    ) -> anyhow::Result<Exit> {
        Ok(Box::pin(self.see_through(session, record, plan, on_signal)).await.0)
    }

    pub async fn see_through(
        self,
        session: &Session,
        record: Record,
        plan: &Arc<Plan>,
        on_signal: OnSignal,
    ) -> (Exit, Run) {
        let Self { holder, folder, output, mut signals, setup, in_cluster } = self;
        let identity = record.identity();
        folder::occupy(&folder, &identity, []);
        let record = record.with_webhook_patience(plan.settings.start_timeout);
        let mut reporter = Reporter::begin(session.console.clone(), output, &identity, plan);
        let mut driver = Driver::new(record.clone(), plan, &holder, &folder, &mut reporter);
        let is_elsewhere = plan.settings.driven_in_cluster && !in_cluster;
        driver.setup = Setup { defers: is_elsewhere, ..setup };
        let (signal, result) = driver.run(&mut signals, on_signal).await;
        let ledger = driver.ledger;
        reporter.progress(&ledger, None);

        if is_elsewhere && signal.is_none() && result.is_ok() {
            let restored =
                signals.abort(Box::pin(shelving::restore(&record, &ledger, &folder))).await;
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
        let mut run = ledger.into_run(&identity, State::Abandoned, gaps);
        run.exit_code = Some(exit as u8);
        if let Err(error) = &result {
            run.message = Some(format!("{error:#}"));
        }
        conclude(session, &mut reporter, &run, &folder);
        if signal.is_none() {
            let remember = async {
                history::remember(&record, &plan, &run).await;
                Ok(())
            };
            _ = signals.abort(Box::pin(remember)).await;
        }
        match result {
            Err(error) => session.console.error(&error),
            Ok(()) if !run.state.is_over() => {
                session.console.note(format!(
                    "Run {0} goes on: see `kubectl testjobs wait {0}`, or `cancel {0}`",
                    run.id
                ));
            }
            Ok(()) => {}
        }
        (exit, run)
    }

    /// The same for other clients' Jobs, which are only watched.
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
    foreign.look(Some(folder)).await?;
    let mut reporter =
        Reporter::begin(session.console.clone(), output, &foreign.identity, foreign.ledger.plan());
    loop {
        reporter.progress(&foreign.ledger, None);
        if foreign.ledger.finished_at().is_some() {
            let run = foreign.run();
            conclude(session, &mut reporter, &run, folder);
            return Ok(Exit::of(run.summary.tests, false));
        }
        if let Some(absence) = foreign.absence() {
            session.console.warn(absence);
        }
        foreign.notices().iter().for_each(|notice| reporter.notice(&foreign.ledger, notice));
        sleep(POLL).await;
        foreign.look(Some(folder)).await?;
    }
}

/// One report that cannot be written stops neither the others nor the exit code.
fn conclude(session: &Session, reporter: &mut Reporter, run: &Run, folder: &Path) {
    for error in folder::write_reports(folder, run) {
        session.console.warn(format!("{error:#}"));
    }
    reporter.end(run, folder);
}
