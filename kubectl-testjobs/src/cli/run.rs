//! `run`.

use std::sync::Arc;

use super::dry_run::PrintArgs;
use super::results::resolve_and_vacate;
use crate::input::{InputArgs, Request};
use crate::model::{Exit, Plan};
use crate::runner::start::{consult, prepare, resolve, resumable};
use crate::runner::{OnSignal, RunClient, Session, watch};
use crate::store::Record;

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
            let mut request = resolve(session, self.input)?;
            return match self.print.plan_or_rehearse_listing(session, &mut request).await? {
                Some(plan) => self.print.rehearse(session, &request.run_id, &plan).await,
                None => Ok(Exit::Success),
            };
        }
        let mut request = resolve_and_vacate(session, self.input).await?;
        if request.driver.is_some() {
            session.console.warn("--driver-image is for submit: this process drives the run");
        }
        if request.watch {
            return Box::pin(watch::run(session, request, self.print.output)).await;
        }
        let mut client = RunClient::new(
            request.run_id.as_str(),
            request.results_dir.clone(),
            self.print.output,
        )?;
        consult(session, &mut request, &mut client.signals).await?;
        let (record, plan) = Box::pin(start(session, request, &mut client)).await?;
        client.finish(session, record, &plan, OnSignal::Cancel).await
    }
}

async fn start(
    session: &Session,
    request: Request,
    client: &mut RunClient,
) -> anyhow::Result<(Record, Arc<Plan>)> {
    if let Some(started) = Box::pin(client.start_on_workers(session, &request)).await? {
        return Ok(started);
    }
    let (mut plan, existing) = prepare(session, &request, &mut client.signals).await?;
    let record = match resumable(&request, &mut plan, existing, &mut client.signals).await? {
        Some(record) => record,
        None => client.start(session, &request.run_id, &plan).await?,
    };
    Ok((record, plan))
}
