//! `wait`.

use std::path::PathBuf;
use std::time::Duration;

use super::{results, run_name};
use crate::inspect::{Found, Viewer, not_found, parse_size};
use crate::k8s::preflight;
use crate::model::Exit;
use crate::report::Output;
use crate::runner::{OnSignal, RunClient, Session};

/// Drive a submitted or abandoned run to its end, from any machine
///
/// Results and exit code are those of `run`. While another client drives the run, this follows it.
/// A signal only detaches. It also waits for test Jobs that other clients made.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl testjobs wait shop-7k2xq\n  kubectl testjobs wait job/smoke-test\n  kubectl testjobs wait nightly --expect 12"
)]
pub struct WaitArgs {
    /// The run's id
    #[arg(value_parser = run_name)]
    run: String,
    /// How many Jobs another client's run has. One that never comes, or has expired, is an error
    #[arg(long, value_name = "N", value_parser = parse_size)]
    expect: Option<usize>,
    /// How long to wait for a missing Job of such a run once the others have ended [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    join_timeout: Option<Duration>,
    /// Where reports, logs and artifacts go [default: testjobs-results/RUN]
    #[arg(long, value_name = "DIR")]
    results_dir: Option<PathBuf>,
    /// The output format
    #[arg(short, long)]
    output: Option<Output>,
}

impl WaitArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        results::vacate(self.results_dir.clone(), Some(&self.run))?;
        let mut client = RunClient::new(&self.run, self.results_dir, self.output)?;
        let cluster = session.cluster()?;
        let find = async {
            let found = Found::by_name(&cluster, &self.run).await?;
            // With a size, even the first Job may be yet to come.
            let awaited = self.expect.map(|_| Found::Foreign(self.run.clone(), Vec::new()));
            let found = found.or(awaited).ok_or_else(|| not_found(&cluster, &self.run))?;
            Viewer::open(&cluster, found).await
        };
        let recorded = match client.signals.abort(find).await? {
            Viewer::Foreign(mut foreign) => {
                foreign.await_members(self.expect, self.join_timeout);
                return client.finish_foreign(session, *foreign).await;
            }
            Viewer::Recorded(recorded) => recorded,
        };
        let tests = recorded.plan.tests.len();
        if let Some(expected) = self.expect.filter(|&expected| expected > tests) {
            return Err(Exit::BadInput
                .because(format!("--expect {expected}: run {} has only {tests} tests", self.run)));
        }
        if !recorded.state.is_over() {
            let rights = preflight::require_rights(&cluster, &recorded.plan);
            client.signals.abort(rights).await?;
        }
        client.finish(session, recorded.record, &recorded.plan, OnSignal::Detach).await
    }
}
