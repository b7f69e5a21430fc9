//! The `submit` command.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::dry_run::PrintArgs;
use crate::console::print;
use crate::console::signals::Signals;
use crate::engine::Queue;
use crate::input::InputArgs;
use crate::journal::Ledger;
use crate::k8s::Resource;
use crate::model::{Exit, Plan, TestId, Work};
use crate::runner::create::create_record;
use crate::runner::discovery::{Lister, discover};
use crate::runner::existing::resume_or_replace;
use crate::runner::start::{Prepared, checkout, prepare, resolve};
use crate::runner::started::StartedRuns;
use crate::runner::{Session, remote, results_folder};
use crate::store::Record;

/// The limit exists because all of a submitted run's Jobs and pods are in etcd at once.
const MAX_SUBMITTED_JOBS: usize = 3000;

/// Create all of a run's Jobs at once, print the run's id, and return
///
/// Tests are retried, timed out or cancelled only while `wait` is running. With --driver-image, a
/// Job in the cluster does that instead, just as `run` would.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  run=$(kubectl testjobs submit -f suite.yaml)\n  kubectl testjobs wait \"$run\""
)]
pub struct SubmitArgs {
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    print: PrintArgs,
}

impl SubmitArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let mut request = resolve(session, self.input)?;
        if request.watch {
            return Err(Exit::BadInput.because("submit cannot honour --watch: use run"));
        }
        if self.print.is_dry_run() {
            if let Some(mut plan) = self.print.plan_or_print_listing(session, &mut request).await? {
                if request.driver.is_some() {
                    return self.print.print_run(session, &request.run_id, &plan).await;
                }
                let batches = all_at_once(&mut plan, request.parallelism_stated)?;
                let ttl = ttl(&plan);
                self.print
                    .print_jobs(
                        session,
                        &request.run_id,
                        &plan,
                        batches.into_iter().map(Work::Tests),
                        ttl,
                    )
                    .await?;
            }
            return Ok(Exit::Success);
        }
        let mut signals = Signals::listen()?;
        let results = results_folder(request.results_dir.clone(), request.run_id.as_str());
        let checkout = checkout(&request);
        let Prepared { known_plan, existing } =
            prepare(session, &mut request, &mut signals).await?;
        let mut plan = match known_plan {
            Some(plan) => plan,
            None => discover(session, &request, Lister::Jobs, &mut signals).await?.plan,
        };
        let batches = if let Some(pod) = &request.driver {
            Arc::make_mut(&mut plan).settings.driven_in_cluster = true;
            signals.abort(remote::check(&session.cluster()?, &request.run_id, &plan, pod)).await?;
            Vec::new()
        } else {
            signals.interruptible(|| all_at_once(&mut plan, request.parallelism_stated))??
        };
        let record = if let Some(record) =
            resume_or_replace(&request, &mut plan, existing, &mut signals).await?
        {
            StartedRuns::note(&record, &results, checkout);
            if let Some(pod) = &request.driver {
                signals.abort(remote::resume(&record, pod)).await?;
            }
            record
        } else {
            let record =
                create_record(&session.cluster()?, &request.run_id, &plan, None, &mut signals)
                    .await?;
            StartedRuns::note(&record, &results, checkout);
            signals.abort(create_jobs(&record, &plan, &batches)).await?;
            if let Some(pod) = &request.driver
                && let Err(error) = signals.abort(remote::start(&record, &plan, pod)).await
            {
                _ = signals.abort(async { Ok(record.delete().await?) }).await;
                return Err(error);
            }
            record
        };
        let overview = signals.abort(record.read()).await?.head.overview;
        drop(signals);
        print(|out| match self.print.output.filter(|output| output.is_structured()) {
            Some(output) => output.write(out, &overview),
            None => writeln!(out, "{}", record.id),
        })?;
        // Such a file gets no Job, so with no driver nothing in the cluster would show its failure.
        if request.driver.is_none() {
            super::discover::require_all_loaded(&plan)?;
        }
        Ok(Exit::Success)
    }
}

/// Returns the tests of each Job, and raises the plan's parallelism to match. Refuses options that
/// need a driver, since plain `submit` leaves none behind.
fn all_at_once(plan: &mut Arc<Plan>, parallelism_stated: bool) -> anyhow::Result<Vec<Vec<TestId>>> {
    let batches = Queue::new(&Ledger::new(plan.clone())).all_at_once();
    let (jobs, parallelism) = (batches.len(), plan.settings.parallelism);
    let refuse = |why: String| {
        Err(Exit::BadInput
            .because(format!("submit cannot honour {why}: use run, or --driver-image")))
    };
    if plan.saves_artifacts() {
        return refuse("--artifacts, which are fetched as each test ends".into());
    } else if plan.settings.workers.is_some() {
        return refuse("--workers, which need a running client to send them tests".into());
    } else if jobs > MAX_SUBMITTED_JOBS {
        return refuse(format!("{jobs} Jobs, since it creates at most {MAX_SUBMITTED_JOBS}"));
    } else if parallelism_stated && (parallelism.get() as usize) < jobs {
        return refuse(format!(
            "--parallelism {parallelism}, since it creates all {jobs} Jobs at once"
        ));
    }
    Arc::make_mut(plan).settings.parallelism = parallelism.max(u32::try_from(jobs)?.try_into()?);
    Ok(batches)
}

/// The TTL of the Jobs. No driver stores their verdicts, so they must last as long as the record.
fn ttl(plan: &Plan) -> Duration {
    plan.settings.ttl.max(plan.settings.record_ttl)
}

async fn create_jobs(
    record: &Record,
    plan: &Arc<Plan>,
    batches: &[Vec<TestId>],
) -> anyhow::Result<()> {
    let (ledger, namer) = (Ledger::new(plan.clone()), record.namer());
    let ttl = ttl(plan);
    let jobs = batches.iter().map(|tests| {
        record.job(plan, &namer.name(&ledger, tests), &Work::Tests(tests.clone()), ttl)
    });
    let create = |job: Value| async move {
        record.cluster().create::<Value>(Resource::Jobs, &job).await.map(drop)
    };
    let created = stream::iter(jobs).map(Ok).try_for_each_concurrent(16, create).await;
    match created {
        Err(error) if error.is_quota() => {
            record
                .cluster()
                .console()
                .warn(format!("some Jobs are left for `wait` to create: {error}"));
            Ok(())
        }
        created => created.with_context(|| {
            anyhow!("not all Jobs of run {0} were created; `wait {0}` creates the rest", record.id)
        }),
    }
}
