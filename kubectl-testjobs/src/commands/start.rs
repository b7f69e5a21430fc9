//! The commands that take input and start a run: `run`, `submit`, `discover` and `rerun`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use testjobs_common::naming::RunId;

use super::wait::{Attendance, attend};
use super::{Session, discovery, remove, results_folder, run_name};
use crate::cluster::{Cluster, Record, Resource, preflight, workloads};
use crate::console::{Printable, print};
use crate::driver::{OnSignal, new_holder};
use crate::engine::{Namer, Queue};
use crate::exit::Exit;
use crate::input::{IfExists, InputArgs, Request};
use crate::plan::{Blueprint, JobRequest, Plan, TestId};
use crate::record::{Ledger, codec};
use crate::report::{Output, folder};
use crate::run::Verdict;
use crate::signals::Signals;
use crate::viewer::Viewer;

/// Every Job of a submitted run is an object in etcd at once, with its pod.
const MAX_SUBMITTED_JOBS: usize = 3000;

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

/// Create all of a run's Jobs at once, print its id, and return
///
/// Nothing drives the run until `wait` does, so only then are tests retried, timed out or cancelled.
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

/// Print the names of the tests that `run` would run
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl testjobs discover --image shop-tests:42 --framework pytest --filter cart"
)]
pub struct DiscoverArgs {
    #[command(flatten)]
    input: InputArgs,
    /// The output format
    #[arg(short, long, help_heading = "Output")]
    output: Option<Output>,
}

/// Start a new run of the tests that did not pass
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  kubectl testjobs rerun shop-7k2xq")]
pub struct RerunArgs {
    /// The run's id
    #[arg(value_parser = run_name)]
    run: String,
    /// Run every test again
    #[arg(long)]
    all: bool,
    /// The new run's id [default: generated]
    #[arg(long, value_name = "ID")]
    run_id: Option<RunId>,
    /// Where reports, logs and artifacts go [default: testjobs-results/RUN]
    #[arg(long, value_name = "DIR")]
    results_dir: Option<PathBuf>,
    #[command(flatten)]
    print: PrintArgs,
}

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Output")]
struct PrintArgs {
    /// Print the Jobs and create nothing; `server` also has the cluster check them
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "none", default_missing_value = "client")]
    dry_run: DryRun,
    /// The output format
    #[arg(short, long)]
    output: Option<Output>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DryRun {
    None,
    Client,
    Server,
}

impl RunArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let request = resolve(session, self.input)?;
        let mut signals = Signals::listen()?;
        if self.print.dry_run != DryRun::None {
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

impl SubmitArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let request = resolve(session, self.input)?;
        let mut signals = Signals::listen()?;
        if self.print.dry_run != DryRun::None {
            return self.print.rehearse_request(session, &request, &mut signals).await;
        }
        let (mut blueprint, existing) = prepare(session, &request, &mut signals).await?;
        let batches = all_at_once(&mut blueprint.plan, request.parallelism_stated)?;
        let record =
            if let Some(record) = resumable(&request, &blueprint, existing, &mut signals).await? {
                record
            } else {
                let record = signals
                    .abort(create_record(&session.cluster()?, &request.run_id, &blueprint, None))
                    .await?;
                signals.abort(create_jobs(&record, &blueprint, &batches)).await?;
                record
            };
        let overview = record.read().await?.head.overview;
        print(|out| match self.print.output.filter(|output| output.is_structured()) {
            Some(output) => output.write(out, &overview),
            None => writeln!(out, "{}", record.id),
        })?;
        Ok(Exit::Success)
    }
}

impl DiscoverArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let request = resolve(session, self.input)?;
        let blueprint = discovery::blueprint(session, &request, &mut Signals::listen()?).await?;
        let mut tests = blueprint.plan.tests.iter().filter(|test| test.iteration == 1);
        print(|out| match self.output.filter(|output| output.is_structured()) {
            Some(output) => output.write_list(
                out,
                "TestList",
                tests.map(|test| json!({"name": test.name, "group": test.group})),
            ),
            // A script may pass these names back, so only a terminal gets them escaped.
            None if std::io::IsTerminal::is_terminal(&std::io::stdout()) => {
                tests.try_for_each(|test| writeln!(out, "{}", Printable(&test.name)))
            }
            None => tests.try_for_each(|test| writeln!(out, "{}", test.name)),
        })?;
        Ok(Exit::Success)
    }
}

impl RerunArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let cluster = session.cluster()?;
        let (mut blueprint, ledger) =
            Viewer::find(&cluster, &self.run).await?.into_recorded("rerun").await?;
        if ledger.finished_at().is_none() {
            return Err(Exit::BadInput
                .because(format!("run {} is not over: wait for it, or cancel it", self.run)));
        }
        let mut wanted = ledger
            .plan()
            .ids()
            .map(|id| self.all || !ledger.verdict(id).is_some_and(Verdict::is_good));
        blueprint.plan.tests.retain(|_| wanted.next() == Some(true));
        if blueprint.plan.tests.is_empty() {
            return Err(Exit::NoTests.because(format!(
                "no tests to run: all of run {} passed, and --all is not given",
                self.run
            )));
        }
        let id = self.run_id.unwrap_or_else(|| RunId::generate(&self.run, rand::random()));
        if self.print.dry_run != DryRun::None {
            return self.print.rehearse(session, &id, &blueprint).await;
        }
        let (holder, mut signals) = (new_holder(), Signals::listen()?);
        let folder = results_folder(self.results_dir, id.as_str());
        folder::check(&folder)?;
        let record = signals.abort(create_record(&cluster, &id, &blueprint, Some(&holder))).await?;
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

fn resolve(session: &Session, input: InputArgs) -> anyhow::Result<Request> {
    let request = input.resolve().map_err(|error| Exit::BadInput.because(error))?;
    request.warnings.iter().for_each(|warning| session.console.warn(warning));
    Ok(request)
}

/// The run to start, and the one that has its id already.
async fn prepare(
    session: &Session,
    request: &Request,
    signals: &mut Signals,
) -> anyhow::Result<(Blueprint, Option<Record>)> {
    // Without a listing, the input is judged before the cluster is asked. With one, the id is.
    let early = match request.listing() {
        None => Some(discovery::blueprint(session, request, signals).await?),
        Some(_) => None,
    };
    let existing = signals.abort(Record::open(&session.cluster()?, &request.run_id)).await?;
    if existing.is_some() && request.if_exists == IfExists::Fail {
        let id = &request.run_id;
        return Err(Exit::BadInput.because(format!(
            "run {id} already exists: see --if-exists, or choose another --run-id"
        )));
    }
    match early {
        Some(blueprint) => Ok((blueprint, existing)),
        None => Ok((discovery::blueprint(session, request, signals).await?, existing)),
    }
}

/// Applies `--if-exists`, and returns the run to go on with, if any.
async fn resumable(
    request: &Request,
    blueprint: &Blueprint,
    existing: Option<Record>,
    signals: &mut Signals,
) -> anyhow::Result<Option<Record>> {
    let Some(record) = existing else { return Ok(None) };
    if request.if_exists == IfExists::Replace {
        // The old run goes only if the new one can take its place.
        signals.abort(check(record.cluster(), &request.run_id, blueprint)).await?;
        signals.abort(remove::delete_recorded(&record, true)).await?;
        return Ok(None);
    }
    if codec::pack_plan(blueprint)?.digest != record.plan_digest {
        let problem = format!(
            "run {} exists with a different plan: resuming needs the same tests and options",
            record.id
        );
        return Err(Exit::BadInput.because(problem));
    }
    signals
        .abort(preflight::require_rights(record.cluster(), blueprint.plan.artifacts.is_some()))
        .await?;
    Ok(Some(record))
}

pub async fn create_record(
    cluster: &Cluster,
    id: &RunId,
    blueprint: &Blueprint,
    holder: Option<&str>,
) -> anyhow::Result<Record> {
    check(cluster, id, blueprint).await?;
    Record::create(cluster, id, blueprint, holder).await
}

async fn check(cluster: &Cluster, id: &RunId, blueprint: &Blueprint) -> anyhow::Result<()> {
    preflight::require_rights(cluster, blueprint.plan.artifacts.is_some()).await?;
    // A test with overrides says little about the others.
    let plan = &blueprint.plan;
    let typical = plan.ids().find(|&id| plan.test(id).overrides.is_none()).unwrap_or(TestId(0));
    let name = format!("{id}-check");
    let request =
        JobRequest { run: id, owner: None, name: &name, tests: &[typical], ttl: plan.settings.ttl };
    preflight::try_job(cluster, &blueprint.job(&request)).await
}

/// The tests of each Job, were they all started now.
fn batches(ledger: &Ledger) -> Vec<Vec<TestId>> {
    let mut queue = Queue::new(ledger);
    std::iter::from_fn(|| queue.pop()).collect()
}

/// Fits a plan to `submit`, which leaves no driver behind.
fn all_at_once(plan: &mut Plan, parallelism_stated: bool) -> anyhow::Result<Vec<Vec<TestId>>> {
    let batches = batches(&Ledger::new(Arc::new(plan.clone())));
    let (jobs, parallelism) = (batches.len(), plan.settings.parallelism);
    let refuse =
        |why: String| Err(Exit::BadInput.because(format!("submit cannot honour {why}: use run")));
    if plan.artifacts.is_some() {
        return refuse("--artifacts, which are fetched as each test ends".into());
    } else if jobs > MAX_SUBMITTED_JOBS {
        return refuse(format!("{jobs} Jobs, since it creates at most {MAX_SUBMITTED_JOBS}"));
    } else if parallelism_stated && (parallelism.get() as usize) < jobs {
        return refuse(format!(
            "--parallelism {parallelism}, since it creates all {jobs} Jobs at once"
        ));
    }
    plan.settings.parallelism = parallelism.max(u32::try_from(jobs)?.try_into()?);
    Ok(batches)
}

async fn create_jobs(
    record: &Record,
    blueprint: &Blueprint,
    batches: &[Vec<TestId>],
) -> anyhow::Result<()> {
    let (ledger, namer) = (Ledger::new(Arc::new(blueprint.plan.clone())), record.namer());
    // Nobody is there to save their verdicts, so they stay for as long as the record does.
    let ttl = blueprint.plan.settings.ttl.max(blueprint.plan.settings.record_ttl);
    let jobs =
        batches.iter().map(|tests| record.job(blueprint, &namer.name(&ledger, tests), tests, ttl));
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

impl PrintArgs {
    async fn rehearse_request(
        self,
        session: &Session,
        request: &Request,
        signals: &mut Signals,
    ) -> anyhow::Result<Exit> {
        let Some(listing) = request.listing() else {
            let blueprint = discovery::blueprint(session, request, signals).await?;
            return signals.abort(self.rehearse(session, &request.run_id, &blueprint)).await;
        };
        session.console.note(
            "A dry run cannot list the tests. These are the Jobs that would; `discover` runs them.",
        );
        signals.abort(self.rehearse(session, &discovery::listing_id(request), &listing)).await
    }

    /// Prints the run's Jobs, as a dry run.
    async fn rehearse(
        self,
        session: &Session,
        id: &RunId,
        blueprint: &Blueprint,
    ) -> anyhow::Result<Exit> {
        let ledger = Ledger::new(Arc::new(blueprint.plan.clone()));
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
        let mut jobs: Vec<Value> = batches(&ledger).iter().map(job).collect();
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
