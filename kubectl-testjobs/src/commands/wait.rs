//! `wait`, and the ending that it shares with `run`: results, summary and exit code.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{Session, results_folder, run_name};
use crate::cluster::{Record, preflight};
use crate::driver::{Driver, OnSignal, new_holder};
use crate::evidence::Collector;
use crate::exit::Exit;
use crate::plan::Blueprint;
use crate::report::{Output, Reporter, folder};
use crate::run::{Run, State};
use crate::signals::Signals;
use crate::viewer::{Foreign, POLL, Viewer};

/// Logs that another driver saved are a nicety, and no reason to hold back the results.
const RESTORE_LIMIT: Duration = Duration::from_mins(1);

/// Drive a submitted or abandoned run to its end, from any machine
///
/// Results and exit code are those of `run`. While another client drives the run, this follows it.
/// A signal only detaches. It also waits for test Jobs that other clients made.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl testjobs wait shop-7k2xq\n  kubectl testjobs wait job/smoke-test"
)]
pub struct WaitArgs {
    /// The run's id
    #[arg(value_parser = run_name)]
    run: String,
    /// Where reports, logs and artifacts go [default: testjobs-results/RUN]
    #[arg(long, value_name = "DIR")]
    results_dir: Option<PathBuf>,
    /// The output format
    #[arg(short, long)]
    output: Option<Output>,
}

pub struct Attendance {
    pub holder: String,
    pub folder: PathBuf,
    pub output: Option<Output>,
    pub on_signal: OnSignal,
    pub signals: Signals,
}

impl WaitArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let folder = results_folder(self.results_dir, &self.run);
        folder::check(&folder)?;
        let (cluster, mut signals) = (session.cluster()?, Signals::listen()?);
        match signals.abort(Viewer::find(&cluster, &self.run)).await? {
            Viewer::Foreign(foreign) => {
                signals.abort(await_foreign(session, *foreign, &folder, self.output)).await
            }
            Viewer::Recorded(recorded) => {
                let (record, blueprint) = (recorded.record, recorded.blueprint);
                if !recorded.state.is_over() {
                    signals
                        .abort(preflight::require_rights(
                            &cluster,
                            blueprint.plan.artifacts.is_some(),
                        ))
                        .await?;
                }
                let on_signal = OnSignal::Detach;
                let attendance = Attendance {
                    holder: new_holder(),
                    folder,
                    output: self.output,
                    on_signal,
                    signals,
                };
                attend(session, record, &blueprint, attendance).await
            }
        }
    }
}

/// Sees a run to its end, and writes its results. Whatever goes wrong, what is known is reported.
pub async fn attend(
    session: &Session,
    record: Record,
    blueprint: &Blueprint,
    attendance: Attendance,
) -> anyhow::Result<Exit> {
    let Attendance { holder, folder, output, on_signal, mut signals } = attendance;
    let identity = record.identity();
    folder::clear_reports(&folder);
    let mut reporter = Reporter::begin(session.console.clone(), output, &identity, &blueprint.plan);
    let mut driver = Driver::new(record.clone(), blueprint, &holder, &folder, &mut reporter);
    let (signal, result) = driver.attend(&mut signals, on_signal).await;
    let ledger = driver.ledger;
    reporter.progress(&ledger, None);

    let plan = Arc::clone(ledger.plan());
    let mut run = ledger.run(&identity, State::Abandoned);
    drop(ledger);
    let verdict = match Exit::of(run.summary, plan.settings.fail_on_flaky) {
        Exit::Success if !run.state.is_over() => Exit::Incomplete,
        exit => exit,
    };
    let exit = signal.unwrap_or(verdict);
    run.exit_code = Some(exit as u8);
    if let Err(error) = &result {
        run.message = Some(format!("{error:#}"));
    }
    let collector = Collector::new(record.cluster().clone(), plan, Some(folder.clone()));
    if run.state.is_over() && signal.is_none() {
        _ = signals
            .abort(async { Ok(timeout(RESTORE_LIMIT, collector.restore(&mut run)).await?) })
            .await;
    }
    collector.forget_missing(&mut run);
    conclude(session, &mut reporter, &run, &folder);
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
    Ok(exit)
}

async fn await_foreign(
    session: &Session,
    mut foreign: Foreign,
    folder: &Path,
    output: Option<Output>,
) -> anyhow::Result<Exit> {
    folder::clear_reports(folder);
    foreign.look(Some(folder)).await?;
    let mut reporter =
        Reporter::begin(session.console.clone(), output, &foreign.identity, foreign.ledger.plan());
    loop {
        reporter.progress(&foreign.ledger, None);
        if foreign.ledger.finished_at().is_some() {
            let run = foreign.run();
            conclude(session, &mut reporter, &run, folder);
            return Ok(Exit::of(run.summary, false));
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
