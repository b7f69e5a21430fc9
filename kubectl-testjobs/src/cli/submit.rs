//! `submit`.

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
use crate::runner::start::{consult, prepare, resolve, resumable};
use crate::runner::{Session, remote};
use crate::store::Record;

/// Every Job of a submitted run is an object in etcd at once, with its pod.
const MAX_SUBMITTED_JOBS: usize = 3000;

/// Create all of a run's Jobs at once, print its id, and return
///
/// Nothing drives the run until `wait` does, so only then are tests retried, timed out or cancelled.
/// With --driver-image, a Job drives it instead, just as `run` would.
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
            if let Some(mut plan) =
                self.print.plan_or_rehearse_listing(session, &mut request).await?
            {
                if request.driver.is_some() {
                    return self.print.rehearse(session, &request.run_id, &plan).await;
                }
                let batches = all_at_once(&mut plan, request.parallelism_stated)?;
                let ttl = ttl(&plan);
                self.print
                    .show(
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
        consult(session, &mut request, &mut signals).await?;
        let (mut plan, existing) = prepare(session, &request, &mut signals).await?;
        let batches = if let Some(pod) = &request.driver {
            Arc::make_mut(&mut plan).settings.driven_in_cluster = true;
            signals.abort(remote::check(&session.cluster()?, &request.run_id, &plan, pod)).await?;
            Vec::new()
        } else {
            signals.unheld(|| all_at_once(&mut plan, request.parallelism_stated))??
        };
        let record =
            if let Some(record) = resumable(&request, &mut plan, existing, &mut signals).await? {
                if let Some(pod) = &request.driver {
                    signals.abort(remote::resume(&record, pod)).await?;
                }
                record
            } else {
                let record =
                    create_record(&session.cluster()?, &request.run_id, &plan, None, &mut signals)
                        .await?;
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
        Ok(Exit::Success)
    }
}

/// Fits a plan to `submit`, which leaves no driver behind.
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
        return refuse("--workers, which are handed their tests by a driver".into());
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

/// Nobody is there to save the Jobs' verdicts, so they stay for as long as the record does.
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
