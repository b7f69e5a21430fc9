//! The `wait` command.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;

use super::results;
use super::which_run::{RunArg, WhichRun};
use crate::inspect::{Found, Viewer, parse_size, too_old_to_drive};
use crate::k8s::preflight;
use crate::model::Exit;
use crate::report::Output;
use crate::runner::started::StartedRuns;
use crate::runner::{OnSignal, RunClient, Session};

/// Finish a submitted or abandoned run, from any machine
///
/// The results and exit code are the same as those of `run`. If another client is driving the run,
/// this command follows along. Ctrl-C stops only the waiting, not the run. This command can also
/// wait for test Jobs that other clients created.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl testjobs wait shop-7k2xq\n  kubectl testjobs wait job/smoke-test\n  kubectl testjobs wait nightly --expect 12"
)]
pub struct WaitArgs {
    #[command(flatten)]
    run: RunArg,
    /// The number of Jobs in another client's run. A Job that never appears, or has expired, is an
    /// error
    #[arg(long, value_name = "N", value_parser = parse_size, conflicts_with = "last")]
    expect: Option<usize>,
    /// How long to wait for a missing Job of another client's run, once its other Jobs have ended
    /// [default: 1m]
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
        // A folder that the user names must not keep old reports, even if there is no last run.
        let which = self.run.resolve(session).inspect_err(|_| {
            _ = results::clear_folder(self.results_dir.clone(), None);
        })?;
        let (name, folder) = (which.name(), which.results_folder(self.results_dir.clone()));
        if matches!(which, WhichRun::Last(_)) && self.results_dir.is_none() {
            // The saved results may be all that is left of the last run, so they stay if it is gone.
            let cluster = session.cluster()?;
            which.look_up(&cluster).await?.ok_or_else(|| which.not_found(&cluster))?;
        }
        results::clear_folder(Some(folder.clone()), Some(name))?;
        let mut client = RunClient::new(name, Some(folder.clone()), self.output)?;
        let cluster = session.cluster()?;
        let find = async {
            let found = which.look_up(&cluster).await?;
            // With `--expect`, even the first Job may not exist yet.
            let awaited = self.expect.map(|_| Found::Foreign(name.to_owned(), Vec::new()));
            let found = found.or(awaited).ok_or_else(|| which.not_found(&cluster))?;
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
                .because(format!("--expect {expected}: run {name} has only {tests} tests")));
        }
        if !recorded.state.is_over() {
            ensure!(recorded.can_be_driven, too_old_to_drive(name));
            let rights = preflight::require_rights(&cluster, &recorded.plan);
            client.signals.abort(rights).await?;
        }
        StartedRuns::move_results(&recorded.record, &folder);
        client.finish(session, recorded.record, &recorded.plan, OnSignal::Detach).await
    }
}
