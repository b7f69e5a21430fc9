//! `run`.

use super::Session;
use super::attendance::Attendance;
use super::dry_run::PrintArgs;
use super::results::resolve_and_vacate;
use super::start::{prepare, resolve, resumable};
use crate::driver::OnSignal;
use crate::exit::Exit;
use crate::input::InputArgs;

/// Start a run, drive it to its end, and exit with its verdict
///
/// A signal cancels the run. If the process is killed instead, `wait` finishes the run from any
/// machine, and if nobody does, it removes itself.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl testjobs run --image shop-tests:42 --framework pytest
  kubectl testjobs run --image shop-tests:42 --tests-from list.txt -- ./run-one {test}
  kubectl testjobs run -f suite.yaml --retries 2 -o json")]
pub struct RunArgs {
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    print: PrintArgs,
}

impl RunArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        if self.print.is_dry_run() {
            let request = resolve(session, self.input)?;
            return match self.print.plan_or_rehearse_listing(session, &request).await? {
                Some(blueprint) => self.print.rehearse(session, &request.run_id, &blueprint).await,
                None => Ok(Exit::Success),
            };
        }
        let request = resolve_and_vacate(session, self.input).await?;
        let mut attendance = Attendance::new(
            request.run_id.as_str(),
            request.results_dir.clone(),
            self.print.output,
        )?;
        let (blueprint, existing) = prepare(session, &request, &mut attendance.signals).await?;
        let record =
            match resumable(&request, &blueprint, existing, &mut attendance.signals).await? {
                Some(record) => record,
                None => attendance.start(session, &request.run_id, &blueprint).await?,
            };
        attendance.attend(session, record, &blueprint, OnSignal::Cancel).await
    }
}
