//! `run`.

use super::dry_run::PrintArgs;
use super::start::{create_record, prepare, resolve, resumable};
use super::wait::{Attendance, attend};
use super::{Session, results_folder};
use crate::driver::{OnSignal, new_holder};
use crate::exit::Exit;
use crate::input::InputArgs;
use crate::report::folder;
use crate::signals::Signals;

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
        let request = resolve(session, self.input)?;
        let mut signals = Signals::listen()?;
        if self.print.is_dry_run() {
            return self.print.rehearse_request(session, &request, &mut signals).await;
        }
        let folder = results_folder(request.results_dir.clone(), request.run_id.as_str());
        folder::check(&folder)?;
        let (blueprint, existing) = prepare(session, &request, &mut signals).await?;
        let holder = new_holder();
        let record = match resumable(&request, &blueprint, existing, &mut signals).await? {
            Some(record) => record,
            None => {
                signals
                    .abort(create_record(
                        &session.cluster()?,
                        &request.run_id,
                        &blueprint,
                        Some(&holder),
                    ))
                    .await?
            }
        };
        let attendance = Attendance {
            holder,
            folder,
            output: self.print.output,
            on_signal: OnSignal::Cancel,
            signals,
        };
        attend(session, record, &blueprint, attendance).await
    }
}
