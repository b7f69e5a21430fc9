//! The `run` command.

use super::dry_run::PrintArgs;
use super::results::resolve_and_clear;
use crate::input::InputArgs;
use crate::model::Exit;
use crate::runner::{Session, start, watch};

/// Run the tests, wait for them, and exit with the run's result
///
/// Ctrl-C or SIGTERM cancels the run. If the process is killed instead, `wait` can finish the run
/// from any machine. A run that nobody finishes expires.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl testjobs run tests/test_cart.py    # with the suite in ./testjobs.yaml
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
            let mut request = start::resolve(session, self.input)?;
            return match self.print.plan_or_print_listing(session, &mut request).await? {
                Some(plan) => self.print.print_run(session, &request.run_id, &plan).await,
                None => Ok(Exit::Success),
            };
        }
        let request = resolve_and_clear(session, self.input).await?;
        if request.driver.is_some() {
            session
                .console
                .warn("--driver-image is for submit, and is ignored: this process drives the run");
        }
        if request.watch {
            return Box::pin(watch::run(session, request, self.print.output)).await;
        }
        Box::pin(start::run(session, request, self.print.output)).await
    }
}
