//! Implements `--dry-run` for the commands that start a run.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use testjobs_common::naming::RunId;

use crate::console::Printable;
use crate::console::signals::Signals;
use crate::engine::{PROBES, Queue};
use crate::input::Request;
use crate::job::secrets::Secrets;
use crate::job::{JobRequest, Namer};
use crate::journal::Ledger;
use crate::k8s::{Cluster, Resource, preflight};
use crate::model::{Execution, Exit, Next, Outcome, Plan, SourceSummary, TestId, Verdict, Work};
use crate::report::Output;
use crate::runner::Session;
use crate::runner::create::check;
use crate::runner::discovery::{Lister, discover, listing_id};
use crate::source::Snapshot;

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

    /// Returns the plan if the input names the tests. Otherwise prints the Jobs that would list the
    /// tests, and returns `None`.
    pub async fn plan_or_print_listing(
        self,
        session: &Session,
        request: &mut Request,
    ) -> anyhow::Result<Option<Arc<Plan>>> {
        if self.dry_run == DryRun::Server {
            crate::runner::start::fit_to_namespace(session, request).await?;
        }
        if let Some((_, snapshot)) = &request.source {
            show_source(session, snapshot);
        }
        let Some(listing) = request.discovery() else {
            let discovered =
                discover(session, request, Lister::Jobs, &mut Signals::listen()?).await?;
            return Ok(Some(discovered.plan));
        };
        session.console.note(
            "A dry run cannot list the tests. It shows the Jobs that would list them. To see the \
             tests, use `kubectl testjobs discover`.",
        );
        self.print_run(session, &listing_id(request), &listing).await.map(|_| None)
    }

    /// Prints the Jobs that a driver would start if every test passed.
    pub async fn print_run(
        self,
        session: &Session,
        id: &RunId,
        plan: &Arc<Plan>,
    ) -> anyhow::Result<Exit> {
        let settings = &plan.settings;
        let mut queue = Queue::new(&Ledger::new(plan.clone()));
        let workers: Vec<Work> = queue.first_workers().into_iter().map(Work::Worker).collect();
        let (guessing, window) = (queue.is_guessing(), settings.parallelism.get() as usize);
        let window = if guessing { window.min(PROBES) } else { window };
        // The first free slot is filled before its batch's duration is in the journal.
        let first: Vec<_> =
            (1..=window).rev().chain([1]).map_while(|idle| queue.pop(idle)).collect();
        let mut idle = 1;
        if guessing && !queue.is_empty() {
            session.console.note(
                "A run sizes its later batches by how long the first ones take. Here they \
                 are sized for quick tests; slow ones get more and smaller batches.",
            );
            for tests in &first {
                queue.learn(&passed_at_once(tests));
            }
            // The remaining slots open once the first duration is known.
            idle += settings.parallelism.get() as usize - window;
        }
        let later = (1..=idle).rev().chain(std::iter::repeat(1)).map_while(|idle| queue.pop(idle));
        let batches = first.into_iter().chain(later).map(Work::Tests);
        self.print_jobs(session, id, plan, workers.into_iter().chain(batches), settings.ttl)
            .await?;
        Ok(Exit::Success)
    }

    /// Prints a Job for each item of `work`, with only a few Jobs in memory at a time. The Secrets
    /// of `--env` follow, so that the output shows each variable's value, and can be applied.
    pub async fn print_jobs(
        self,
        session: &Session,
        id: &RunId,
        plan: &Arc<Plan>,
        work: impl IntoIterator<Item = Work>,
        ttl: Duration,
    ) -> anyhow::Result<()> {
        let server = (self.dry_run == DryRun::Server).then(|| session.cluster()).transpose()?;
        if let Some(cluster) = &server {
            check(cluster, id, plan).await?;
            preflight::try_record(cluster).await?;
            if plan.settings.secrets_to_store() > 0 {
                preflight::try_secret(cluster).await?;
            }
        }
        let ledger = Ledger::new(plan.clone());
        let namer = Namer { run: id.clone(), record_uid: String::new() };
        let job = async |work: Work| {
            let (name, test) = match &work {
                Work::Tests(tests) => (namer.name(&ledger, tests), Some(plan.test(tests[0]))),
                Work::Worker(worker) | Work::KeptWorker(worker) => {
                    (namer.worker(worker.number, 0), None)
                }
            };
            let name = &name;
            if server.is_none() && !self.output.is_some_and(Output::is_structured) {
                return Ok(json!({"kind": "Job", "metadata": {"name": name}}));
            }
            let job = crate::job::build(
                plan,
                &JobRequest { run: id, owner: None, name, work: &work, ttl },
            );
            let job = in_namespace(session, job);
            let Some(cluster) = &server else { return Ok(job) };
            let own_pod = test.is_some_and(|test| test.overrides.is_some());
            let whose = test.map_or("a worker", |test| &test.name);
            (as_stored(cluster, job, own_pod).await)
                .with_context(|| format!("the cluster refuses the Job of {whose}"))
        };
        let secrets = Secrets { run: id, owner: None }.of_env(&plan.settings.env_secrets);
        let secrets = stream::iter(secrets.map(|secret| Ok(in_namespace(session, secret))));
        let mut jobs = std::pin::pin!(stream::iter(work).map(job).buffered(16).chain(secrets));
        let mut out = BufWriter::new(crate::console::Defused::new(io::stdout()));
        let (mut written, mut first) = (Ok(()), true);
        while written.is_ok()
            && let Some(job) = jobs.try_next().await?
        {
            written = self.write(&mut out, &job, std::mem::take(&mut first));
        }
        let end = if self.output == Some(Output::Json) { "\n  ]\n}\n" } else { "" };
        match written.and_then(|()| out.write_all(end.as_bytes())).and_then(|()| out.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Writes one item of the list, preceded by the list's opening if the item is the `first`.
    fn write(self, out: &mut dyn Write, item: &Value, first: bool) -> io::Result<()> {
        let name = crate::k8s::name_of(item);
        let kind = if item["kind"] == "Secret" { "secret" } else { "job.batch" };
        match self.output {
            Some(Output::Name) => writeln!(out, "{kind}/{name}"),
            Some(Output::Ndjson) => Output::Ndjson.write(out, item),
            Some(Output::Json) => {
                let opening = "{\n  \"apiVersion\": \"v1\",\n  \"kind\": \"List\",\n  \"items\": [";
                out.write_all(if first { opening } else { "," }.as_bytes())?;
                let text = serde_json::to_string_pretty(item)?;
                text.split('\n').try_for_each(|line| write!(out, "\n    {line}"))
            }
            Some(Output::Yaml) => {
                if first {
                    out.write_all(b"apiVersion: v1\nkind: List\nitems:\n")?;
                }
                Output::Yaml.write(out, &std::slice::from_ref(item))
            }
            None | Some(Output::Wide) => {
                let by = if self.dry_run == DryRun::Server { "server " } else { "" };
                writeln!(out, "{kind}/{name} created ({by}dry run)")
            }
        }
    }
}

fn in_namespace(session: &Session, mut object: Value) -> Value {
    if let Some(namespace) = &session.global.namespace {
        object["metadata"]["namespace"] = json!(namespace);
    }
    object
}

pub fn show_source(session: &Session, Snapshot { scan, source, .. }: &Snapshot) {
    let SourceSummary { files, bytes, .. } = source.summary;
    session.console.note(format!("--source would send {files} files, of {bytes} bytes:"));
    let sent = scan.files.keys().map(|path| ("send", path));
    for (action, path) in sent.chain(scan.removed.iter().map(|path| ("remove", path))) {
        session.console.note(format!("  {action} {}", Printable(&path.to_string_lossy())));
    }
}

/// The Job as the server would store it. If a test's overrides give the Job its `own_pod`, that pod
/// is validated too, since the check of the whole run did not cover it.
async fn as_stored(cluster: &Cluster, job: Value, own_pod: bool) -> anyhow::Result<Value> {
    let stored = preflight::unless_queued(cluster.dry_run(Resource::Jobs, &job).await)?;
    if own_pod {
        preflight::try_pod(cluster, &job).await?;
    }
    Ok(stored.unwrap_or(job))
}

fn passed_at_once(tests: &[TestId]) -> Execution {
    let outcome =
        |&test| Outcome { seconds: Some(0.0), ..Outcome::new(test, Verdict::Passed, Next::Done) };
    let (outcomes, at) = (tests.iter().map(outcome).collect(), Some(Timestamp::UNIX_EPOCH));
    Execution { started_at: at, finished_at: at, outcomes, ..Execution::default() }
}
