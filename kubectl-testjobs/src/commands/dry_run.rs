//! `--dry-run`, for the commands that start a run.

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use testjobs_common::naming::RunId;

use super::start::check;
use super::{Session, listing};
use crate::cluster::{Resource, workloads};
use crate::console::print;
use crate::engine::{Namer, Queue};
use crate::exit::Exit;
use crate::input::Request;
use crate::plan::{Blueprint, JobRequest, TestId};
use crate::record::Ledger;
use crate::report::Output;
use crate::signals::Signals;

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct PrintArgs {
    /// Print the Jobs and create nothing; `server` also has the cluster check them
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "none", default_missing_value = "client")]
    dry_run: DryRun,
    /// The output format
    #[arg(short, long)]
    pub output: Option<Output>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DryRun {
    None,
    Client,
    Server,
}

impl PrintArgs {
    pub fn is_dry_run(self) -> bool {
        self.dry_run != DryRun::None
    }

    pub async fn rehearse_request(
        self,
        session: &Session,
        request: &Request,
    ) -> anyhow::Result<Exit> {
        let mut signals = Signals::listen()?;
        let Some(listing) = request.listing() else {
            let blueprint = listing::blueprint(session, request, &mut signals).await?;
            return signals.abort(self.rehearse(session, &request.run_id, &blueprint)).await;
        };
        session.console.note(
            "A dry run cannot list the tests. These are the Jobs that would; `discover` runs them.",
        );
        signals.abort(self.rehearse(session, &listing::id(request), &listing)).await
    }

    /// Prints the run's Jobs, as a dry run.
    pub async fn rehearse(
        self,
        session: &Session,
        id: &RunId,
        blueprint: &Blueprint,
    ) -> anyhow::Result<Exit> {
        let ledger = Ledger::new(blueprint.plan.clone());
        let (namer, ttl) =
            (Namer { run: id.clone(), record_uid: String::new() }, blueprint.plan.settings.ttl);
        let job = |tests: &Vec<TestId>| {
            let mut job = blueprint.job(&JobRequest {
                run: id,
                owner: None,
                name: &namer.name(&ledger, tests),
                tests,
                ttl,
            });
            if let Some(namespace) = &session.global.namespace {
                job["metadata"]["namespace"] = json!(namespace);
            }
            job
        };
        let mut jobs: Vec<Value> = Queue::new(&ledger).all_at_once().iter().map(job).collect();
        let mut suffix = "created (dry run)";
        if self.dry_run == DryRun::Server {
            let cluster = session.cluster()?;
            check(&cluster, id, blueprint).await?;
            let checked =
                stream::iter(&jobs).map(|job| cluster.dry_run(Resource::Jobs, job)).buffered(16);
            jobs = checked.try_collect().await.context("the cluster refuses a Job")?;
            suffix = "created (server dry run)";
        }
        let mut shown = jobs.iter().map(|job| format!("job.batch/{}", workloads::name_of(job)));
        print(|out| match self.output {
            Some(Output::Name) => shown.try_for_each(|name| writeln!(out, "{name}")),
            Some(Output::Ndjson) => jobs.iter().try_for_each(|job| Output::Ndjson.write(out, job)),
            Some(output @ (Output::Json | Output::Yaml)) => {
                output.write(out, &json!({"apiVersion": "v1", "kind": "List", "items": jobs}))
            }
            None | Some(Output::Wide) => {
                shown.try_for_each(|name| writeln!(out, "{name} {suffix}"))
            }
        })?;
        Ok(Exit::Success)
    }
}
