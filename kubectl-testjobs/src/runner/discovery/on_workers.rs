//! Lists tests on the workers that will run them, so that no pod is started only for the list.
//!
//! If the workers cannot list the tests and their log does not say why, their record is deleted
//! and Jobs try instead. A Job's failure comes with a reason.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use memchr::memmem;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::{Discovered, Lister, MAX_LOG_MIB, failure};
use crate::console::signals::Signals;
use crate::framework::Unreadable;
use crate::input::{Request, WorkerListing};
use crate::k8s::logs::{self, ContainerRef};
use crate::k8s::{Cluster, workloads};
use crate::model::{Digests, PartId, Plan, Work, WorkerId};
use crate::observe::{Container, PodView};
use crate::report::SETTING_UP;
use crate::runner::create::check;
use crate::runner::kept_workers::BorrowedWorkers;
use crate::runner::{existing, plan};
use crate::store::{Record, Reservation, Vanished};
use crate::worker::{COLLECTED, COLLECTING, Token};

const POLL: Duration = Duration::from_millis(100);

/// If the workers have no pod after this long, something such as a quota blocks them.
const NO_POD: Duration = Duration::from_secs(8);
/// How long a kept worker gets to finish the listing of a cancelled round.
const BUSY: Duration = Duration::from_secs(15);
/// After this long without progress, the user is told what the run is waiting for.
const SLOW: Duration = Duration::from_secs(25);

/// A record with no plan yet, and the Jobs of its workers, which wait for a driver.
pub struct ReservedRun {
    reservation: Reservation,
    record: Record,
    pub worker_jobs: Vec<String>,
}

impl ReservedRun {
    /// Stores `plan` with `holder` as the run's driver, or deletes the record if that fails.
    pub async fn complete(
        self,
        plan: &Arc<Plan>,
        holder: &str,
        signals: &mut Signals,
    ) -> anyhow::Result<Record> {
        let completed = self.record.complete(plan, holder, signals).await;
        self.reservation.undo_on_error(completed, signals).await
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the workers did not list the tests")]
struct NotListed;

#[derive(Debug, thiserror::Error)]
#[error("the workers are still busy with an earlier round")]
pub struct StillBusy;

/// Returns `None` if Jobs have to list the tests instead.
pub async fn list(
    cluster: &Cluster,
    request: &Request,
    lister: Lister<'_>,
    signals: &mut Signals,
) -> anyhow::Result<Option<Discovered>> {
    let Some(listing) = request.listing_on_workers() else { return Ok(None) };
    let base = request.without_tests();
    let borrowed = match lister {
        Lister::Jobs => return Ok(None),
        Lister::NewWorkers => {
            signals.abort(check(cluster, &request.run_id, &base)).await?;
            None
        }
        // `--watch` made the same check before its first round.
        Lister::KeptWorkers(borrowed) => Some(borrowed),
    };
    let reservation = Reservation::new(cluster, &request.run_id);
    let listed = async {
        let record = signals.abort(reservation.reserve(&base, None)).await?;
        cluster.console().note(format!("Listing the tests in {}", base.parts[0].image));
        let Listed { workers, pod, log } =
            signals.abort(Box::pin(read_listing(&record, &base, &listing, borrowed))).await?;
        let log = match listing {
            WorkerListing::Resident => log,
            WorkerListing::Command(_) => output_of_command(request, &log)?,
        };
        let mut digests = Digests::default();
        digests.learn(base.parts[0].pulled_image(), pod.image_id.as_deref());
        let plan = match plan::from_listings(request, std::slice::from_ref(&log), &digests, signals)
        {
            Err(error) if error.is::<Unreadable>() => {
                return Err(
                    failure::explain_on_worker(&log, None).map_or(error, anyhow::Error::msg)
                );
            }
            plan => plan?,
        };
        Ok((plan::require_tests(plan)?, record, workers))
    };
    match reservation.undo_on_error(listed.await, signals).await {
        Ok((plan, record, worker_jobs)) => {
            let reserved = Some(ReservedRun { reservation, record, worker_jobs });
            Ok(Some(Discovered { plan, reserved }))
        }
        Err(error) if error.is::<NotListed>() || error.is::<Unreadable>() => {
            // If the record could not be deleted, this removes it and so frees the run's id.
            signals.abort(existing::find(cluster, &request.run_id)).await?;
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// The output of a shell worker's listing command. Fails if the command did, or if the worker's log
/// has lost a part of that output.
fn output_of_command(request: &Request, log: &str) -> anyhow::Result<String> {
    let parse = || {
        let (header, rest) = log.split_once("[testjobs -] listed ")?.1.split_once('\n')?;
        let (code, size) = header.split_once(' ')?;
        let output = rest.split_once(COLLECTED)?.0.strip_suffix('\n')?;
        // A byte that is not UTF-8 has been replaced by several.
        (output.len() >= size.trim().parse().ok()?).then_some((code.parse().ok()?, output))
    };
    let (code, output) = parse().ok_or(NotListed)?;
    if code != 0
        && !request.means_no_tests(None, code)
        && !request.has_unloadable(None, output)
        && let Some(message) = failure::explain_on_worker(output, Some(code))
    {
        bail!(message);
    }
    Ok(output.to_owned())
}

/// The output of one worker's listing.
struct Listed {
    /// The Jobs of the workers that were created for the run.
    workers: Vec<String>,
    pod: PodView,
    log: String,
}

/// Stores the run's Secrets, and has its workers list the tests. `base` is a plan with no tests.
async fn read_listing(
    record: &Record,
    base: &Arc<Plan>,
    listing: &WorkerListing,
    borrowed: Option<&BorrowedWorkers>,
) -> anyhow::Result<Listed> {
    let listed = record.while_creating(async {
        let stored = record.store_secrets(&base.settings);
        let Some(borrowed) = borrowed else {
            stored.await?;
            return Ok(on_new_workers(record, base, listing).await);
        };
        // Kept workers do not read this record's Secrets, so they need not wait for them.
        let listed = async { Ok(on_kept_workers(record, base, borrowed).await) };
        tokio::try_join!(stored, listed).map(|((), listed)| listed)
    });
    let limit = base.settings.run_timeout.unwrap_or(Duration::MAX);
    let listed = timeout(limit, listed).await.ok();
    let listed = listed.context("--run-timeout ran out while the workers listed the tests")??;
    if listed.is_err() {
        // The workers also end when somebody cancels or deletes the run.
        ensure!(record.exists().await?, Vanished(record.id.clone()));
    }
    listed
}

async fn on_new_workers(
    record: &Record,
    base: &Arc<Plan>,
    listing: &WorkerListing,
) -> anyhow::Result<Listed> {
    let (cluster, namer) = (record.cluster(), record.namer());
    let create = async |number| {
        let (name, part) = (namer.worker(number, 0), PartId::default());
        let mut job =
            record.job(base, &name, &Work::Worker(WorkerId { part, number }), base.settings.ttl);
        listing.add_to(&mut job, &base.parts[0]);
        workloads::create(cluster, &job, false).await.map(|_| name)
    };
    let numbers = stream::iter(1..=base.settings.workers.map_or(0, u32::from));
    let workers = numbers.map(create).buffered(16).try_collect().await.map_err(|_| NotListed)?;
    let pod = first_running(record, base).await?;
    Ok(Listed { workers, log: first_lines(cluster, base, &pod, None).await.ok_or(NotListed)?, pod })
}

async fn on_kept_workers(
    record: &Record,
    base: &Plan,
    borrowed: &BorrowedWorkers,
) -> anyhow::Result<Listed> {
    for pod in &borrowed.running {
        borrowed.begin_round(record, pod);
    }
    let pod = match borrowed.running.first() {
        Some(pod) => pod.clone(),
        None => first_running(&borrowed.kept.record, base).await?,
    };
    // A worker that cannot be attached to would never begin.
    let commands = borrowed.begin_round(record, &pod).ok_or(NotListed)?;
    let start = format!("{}round\n", Token::new(&record.uid, &pod.job).prefix());
    // No future is polled again, so cancelling the losers is safe.
    let log = tokio::select! {
        lines = first_lines(record.cluster(), base, &pod, Some((borrowed.since, &start))) => lines,
        () = commands.closed() => None,
        () = never_begins(record.cluster(), &pod, borrowed.since, &start) => bail!(StillBusy),
    };
    Ok(Listed { workers: Vec::new(), pod, log: log.ok_or(NotListed)? })
}

/// Completes if the worker's log still lacks the line `start` after a while.
async fn never_begins(cluster: &Cluster, pod: &PodView, since: Timestamp, start: &str) {
    sleep(BUSY).await;
    let (mut log, source) =
        (Vec::new(), ContainerRef { pod: &pod.name, container: &pod.container });
    let read = logs::stream_since(cluster, source, Some(since), None, false, |it| log.extend(it));
    if read.await.is_err() || memmem::find(&log, start.as_bytes()).is_some() {
        std::future::pending::<()>().await;
    }
}

/// Waits for a worker to be set up and running. Fails once no worker can be expected to start.
async fn first_running(record: &Record, base: &Plan) -> anyhow::Result<PodView> {
    let (cluster, start) = (record.cluster(), Instant::now());
    let setting_up = base.parts[0].setup.as_ref().map(|it| it.timeout).unwrap_or_default();
    let mut limit = base.settings.start_timeout;
    while start.elapsed() < limit {
        let pods = workloads::pods(cluster, &workloads::selector(&record.uid), base).await;
        let mut pods = pods.map_err(|_| NotListed)?;
        if let Some(at) = pods.iter().position(|pod| matches!(pod.test, Container::Running(_))) {
            return Ok(pods.swap_remove(at));
        }
        for pod in pods.iter().filter(|pod| pod.over || pod.others_open) {
            require_setup(cluster, pod).await?;
        }
        let may_start = |pod: &PodView| match &pod.test {
            Container::Ended(end) => end.setup_failure().is_some() && !pod.over,
            _ => pod.obstacle.is_none() && !pod.over,
        };
        if !pods.iter().any(may_start) && (!pods.is_empty() || start.elapsed() >= NO_POD) {
            break;
        } else if pods.iter().any(|pod| pod.setup.is_some()) {
            cluster.console().note_once(SETTING_UP);
            limit = base.settings.start_timeout + setting_up;
        } else if start.elapsed() >= SLOW {
            cluster.console().note_once(
                "Waiting for the workers to start: their image is being pulled, or their init \
                 containers are running",
            );
        }
        sleep((start.elapsed() / 20).clamp(POLL, 10 * POLL)).await;
    }
    bail!(NotListed)
}

/// Fails if the pod's set-up has failed by itself. A Job would only repeat that failure.
async fn require_setup(cluster: &Cluster, pod: &PodView) -> anyhow::Result<()> {
    let Container::Ended(end) = &pod.test else { return Ok(()) };
    let Some(cause) = end.setup_failure().filter(|_| pod.interruption.is_none()) else {
        return Ok(());
    };
    let (mut log, source) =
        (Vec::new(), ContainerRef { pod: &pod.name, container: &pod.container });
    // The cause is worth reporting even without its log.
    _ = logs::stream(cluster, source, false, |bytes| log.extend(bytes)).await;
    bail!(failure::explain_setup(&cause, &String::from_utf8_lossy(&log)))
}

/// The log of a worker up to the end of its listing. For a kept worker, `round` has the time from
/// which to read, and the line after which this round's output begins.
async fn first_lines(
    cluster: &Cluster,
    base: &Plan,
    pod: &PodView,
    round: Option<(Timestamp, &str)>,
) -> Option<String> {
    let limit = base.settings.test_timeout.max(COLLECTING);
    timeout(limit, read_first_lines(cluster, pod, round)).await.ok()?
}

async fn read_first_lines(
    cluster: &Cluster,
    pod: &PodView,
    round: Option<(Timestamp, &str)>,
) -> Option<String> {
    loop {
        let (mut log, done, (since, mut start)) = (Vec::new(), Notify::new(), round.unzip());
        let receive = |bytes: &[u8]| {
            let mut from = log.len().saturating_sub(start.map_or(COLLECTED.len(), str::len));
            log.extend(bytes);
            if let Some(at) = start.and_then(|start| memmem::find(&log[from..], start.as_bytes())) {
                log.drain(..from + at);
                (start, from) = (None, 0);
            }
            let is_whole =
                start.is_none() && memmem::find(&log[from..], COLLECTED.as_bytes()).is_some();
            if is_whole || log.len() as u64 > MAX_LOG_MIB << 20 {
                done.notify_one();
            }
        };
        let source = ContainerRef { pod: &pod.name, container: &pod.container };
        // The stream is not read again after either branch, so cancelling it is safe.
        tokio::select! {
            biased;
            () = done.notified() => {}
            result = logs::stream_since(cluster, source, since, Some(SLOW), false, receive) => match result {
                Err(error) if error.is_transient() => {
                    cluster.console().note_once("Waiting for a worker to finish listing the tests");
                    sleep(10 * POLL).await;
                    continue;
                }
                _ => return None,
            },
        }
        return Some(String::from_utf8_lossy(&log).into_owned());
    }
}
