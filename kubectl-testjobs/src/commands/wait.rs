//! `wait`.

use std::path::PathBuf;

use super::attendance::Attendance;
use super::{Session, run_name};
use crate::cluster::preflight;
use crate::driver::OnSignal;
use crate::exit::Exit;
use crate::report::Output;
use crate::viewer::Viewer;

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

impl WaitArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let mut attendance = Attendance::new(&self.run, self.results_dir, self.output)?;
        let cluster = session.cluster()?;
        let recorded = match attendance.signals.abort(Viewer::find(&cluster, &self.run)).await? {
            Viewer::Foreign(foreign) => return attendance.attend_foreign(session, *foreign).await,
            Viewer::Recorded(recorded) => recorded,
        };
        if !recorded.state.is_over() {
            let rights =
                preflight::require_rights(&cluster, recorded.blueprint.plan.artifacts.is_some());
            attendance.signals.abort(rights).await?;
        }
        attendance.attend(session, recorded.record, &recorded.blueprint, OnSignal::Detach).await
    }
}
