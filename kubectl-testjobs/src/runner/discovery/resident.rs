//! Starts a run whose workers list its tests, so that no pod is started only to list them.
//!
//! If they cannot, the run is taken back and starts the ordinary way, which says why.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use memchr::memmem;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::{MAX_LOG_MIB, from_logs};
use crate::console::signals::Signals;
use crate::framework::Unreadable;
use crate::input::Request;
use crate::k8s::logs::{self, Source};
use crate::k8s::{Cluster, workloads};
use crate::model::{Digests, Exit, PartId, Plan, Work, WorkerId};
use crate::observe::{Container, PodView};
use crate::runner::pool::Loan;
use crate::store::{Record, Reservation, Vanished};
use crate::worker::{COLLECTED, COLLECTING, Token};

const POLL: Duration = Duration::from_millis(100);

/// With no pod on its way for this long, something holds the workers back.
const NO_POD: Duration = Duration::from_secs(8);
const SLOW: Duration = Duration::from_secs(25);

/// A stored run, and the Jobs of the workers that wait for its driver.
pub struct Started {
    pub record: Record,
    pub plan: Arc<Plan>,
    pub workers: Vec<String>,
}

/// `base` is the request's plan without tests.
pub async fn start(
    cluster: &Cluster,
    request: &Request,
    base: &Arc<Plan>,
    loan: Option<&Loan>,
    holder: &str,
    signals: &mut Signals,
) -> anyhow::Result<Option<Started>> {
    let reservation = Reservation::new(cluster, &request.run_id);
    let started = async {
        let record = signals.abort(reservation.reserve(base, None)).await?;
        cluster.console().note(format!("Listing the tests in {}", base.parts[0].image));
        let listed = record.while_creating(async {
            let stored = record.store_source(&base.settings);
            match loan {
                Some(loan) => {
                    tokio::try_join!(stored, async { Ok(list_on_loan(&record, base, loan).await) })
                        .map(|it| it.1)
                }
                None => Ok(stored.await.map(|()| list(&record, base))?.await),
            }
        });
        let in_time = async {
            let ended = timeout(base.settings.run_timeout.unwrap_or(Duration::MAX), listed).await;
            ended.ok().context("--run-timeout ran out while the workers listed the tests")?
        };
        let Some(Listed { workers, pod, log }) = signals.abort(Box::pin(in_time)).await? else {
            // Somebody has cancelled or deleted it.
            ensure!(
                signals.abort(async { Ok(record.exists().await?) }).await?,
                Vanished(record.id)
            );
            return Ok(None);
        };
        let mut digests = Digests::default();
        digests.learn(base.parts[0].pulled_image(), pod.image_id.as_deref());
        let plan = match from_logs(request, &[log], &digests, signals) {
            Err(error) if error.is::<Unreadable>() => return Ok(None),
            plan => plan?,
        };
        if plan.tests.is_empty() {
            return Err(Exit::NoTests.because("no tests to run"));
        }
        let record = record.complete(&plan, holder, signals).await?;
        Ok(Some(Started { record, plan, workers }))
    };
    let started = started.await;
    if !matches!(started, Ok(Some(_))) {
        reservation.undo(signals).await;
    }
    started
}

/// The workers that were made, and the first lines of one of them.
struct Listed {
    workers: Vec<String>,
    pod: PodView,
    log: String,
}

async fn list(record: &Record, base: &Arc<Plan>) -> Option<Listed> {
    let (cluster, namer) = (record.cluster(), record.namer());
    let create = async |number| {
        let (name, part) = (namer.worker(number, 0), PartId::default());
        let job =
            record.job(base, &name, &Work::Worker(WorkerId { part, number }), base.settings.ttl);
        workloads::create(cluster, &job, false).await.map(|_| name)
    };
    let numbers = stream::iter(1..=base.settings.workers?.get());
    let workers = numbers.map(create).buffered(16).try_collect().await.ok()?;
    let pod = first_running(record, base).await?;
    Some(Listed { workers, log: first_lines(cluster, base, &pod, None).await?, pod })
}

async fn list_on_loan(record: &Record, base: &Plan, loan: &Loan) -> Option<Listed> {
    for pod in &loan.running {
        loan.begin(record, pod);
    }
    let pod = match loan.running.first() {
        Some(pod) => pod.clone(),
        None => first_running(&loan.pool.record, base).await?,
    };
    // A worker that cannot be attached to would never begin.
    let orders = loan.begin(record, &pod)?;
    let start = format!("{}round\n", Token::new(&record.uid, &pod.job).prefix());
    // Neither is used again.
    let log = tokio::select! {
        lines = first_lines(record.cluster(), base, &pod, Some((loan.since, &start))) => lines?,
        () = orders.closed() => return None,
    };
    Some(Listed { workers: Vec::new(), pod, log })
}

async fn first_running(record: &Record, base: &Plan) -> Option<PodView> {
    let (cluster, start) = (record.cluster(), Instant::now());
    while start.elapsed() < base.settings.start_timeout {
        let mut pods =
            workloads::pods(cluster, &workloads::selector(&record.uid), base).await.ok()?;
        if let Some(at) = pods.iter().position(|pod| matches!(pod.test, Container::Running(_))) {
            return Some(pods.swap_remove(at));
        }
        let hopeful =
            |pod: &PodView| pod.test == Container::Waiting && pod.obstacle.is_none() && !pod.over;
        if !pods.iter().any(hopeful) && (!pods.is_empty() || start.elapsed() >= NO_POD) {
            break;
        } else if start.elapsed() >= SLOW {
            cluster.console().warn("the workers are still starting: their image is being pulled, or their init containers run");
        }
        sleep(POLL.max(start.elapsed() / 20)).await;
    }
    None
}

/// What a resident process has written by the time that it has collected its tests. `round` says
/// from when to read, and what the process's own lines come after.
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
        let source = Source { pod: &pod.name, container: &pod.container };
        // The stream is not used again after either.
        tokio::select! {
            biased;
            () = done.notified() => {}
            result = logs::stream_since(cluster, source, since, Some(SLOW), false, receive) => match result {
                Err(error) if error.is_transient() => {
                    cluster.console().warn("a worker is still collecting the tests");
                    sleep(10 * POLL).await;
                    continue;
                }
                _ => return None,
            },
        }
        return Some(String::from_utf8_lossy(&log).into_owned());
    }
}
