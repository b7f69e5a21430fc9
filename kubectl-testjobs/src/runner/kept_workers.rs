//! The workers that `--watch` keeps between rounds, and that each round borrows.
//!
//! The workers have an owner Job of their own, which expires two minutes after this process ends.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use testjobs_common::labels;
use testjobs_common::naming::RunId;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::console::signals::Signals;
use crate::input::{Request, WorkerListing};
use crate::k8s::logs::ContainerRef;
use crate::k8s::{Cluster, attach, workloads};
use crate::model::{PartId, Plan, Work, WorkerId, since};
use crate::observe::{Container, PodView};
use crate::source::{Scan, Snapshot};
use crate::store::{Record, Reservation};
use crate::worker::{Command, LIFETIME, Token};

/// How far a node's clock may be behind the API server's.
const SKEW: Duration = Duration::from_secs(5);

/// A shell reads its input a byte at a time, so new pods get more than this sooner.
const MAX_ROUND_BYTES: u64 = 2 << 20;

pub struct KeptWorkers {
    pub record: Record,
    base: Arc<Plan>,
    /// The files that the record holds, and with which every worker starts.
    first: Arc<Snapshot>,
    listing: Option<WorkerListing>,
    /// Each worker, by the name of its Job.
    workers: Mutex<HashMap<String, KeptWorker>>,
    _heartbeat: JoinSet<()>,
}

struct KeptWorker {
    /// The channel to the worker's standard input, and the task that keeps it attached.
    connection: Option<(mpsc::UnboundedSender<String>, JoinSet<()>)>,
    /// The files that the worker has been sent.
    files: Scan,
    /// The UID of the record of the last round that the worker was sent.
    round: String,
}

/// The kept workers, as borrowed by one round.
#[derive(Clone)]
pub struct BorrowedWorkers {
    pub kept: Arc<KeptWorkers>,
    pub jobs: Vec<String>,
    /// The pods of the workers that were already running when the round began.
    pub running: Vec<PodView>,
    /// No log line of this round is older than this time.
    pub since: Timestamp,
    snapshot: Arc<Snapshot>,
}

impl KeptWorker {
    /// Whether the worker can still be sent commands.
    fn is_connected(&self) -> bool {
        self.connection.as_ref().is_none_or(|(commands, _)| !commands.is_closed())
    }
}

impl KeptWorkers {
    /// `request` has one part, and the source of `first`.
    pub async fn new(
        cluster: &Cluster,
        request: &Request,
        first: Arc<Snapshot>,
        signals: &mut Signals,
    ) -> anyhow::Result<Arc<Self>> {
        let (run, mut base) = (&request.run_id, request.without_tests());
        let id = RunId::generate(&format!("{run}-watch"), rand::random());
        let reservation = Reservation::new(cluster, &id);
        Arc::make_mut(&mut base).labels.insert(labels::WATCH.into(), run.to_string());
        let create = async {
            let record = reservation.reserve(&base, None).await?;
            record.while_creating(record.store_secrets(&base.settings)).await?;
            Ok(record)
        };
        let created = signals.abort(Box::pin(create)).await;
        let record = reservation.undo_on_error(created, signals).await?;
        let (mut heartbeat, owner) = (JoinSet::new(), record.clone());
        heartbeat.spawn(async move { owner.while_creating(std::future::pending()).await });
        let (listing, workers) = (request.listing_on_workers(), Mutex::default());
        Ok(Arc::new(Self { record, base, first, listing, workers, _heartbeat: heartbeat }))
    }

    fn workers(&self) -> MutexGuard<'_, HashMap<String, KeptWorker>> {
        self.workers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the next round replace every worker.
    pub fn replace_all(&self) {
        self.workers().clear();
    }

    /// Replaces the workers that are gone or near their deadline, and returns every worker for a
    /// round to borrow. Returns `None` if the round needs workers that start from its own files.
    pub async fn for_round(
        self: &Arc<Self>,
        snapshot: Arc<Snapshot>,
    ) -> anyhow::Result<Option<BorrowedWorkers>> {
        let is_far_behind = |it: &KeptWorker| snapshot.bytes_after(&it.files) > MAX_ROUND_BYTES;
        if !snapshot.can_follow(&self.first) || self.workers().values().any(is_far_behind) {
            return Ok(None);
        }
        let (cluster, base) = (self.record.cluster(), &self.base);
        let seen = workloads::list(cluster, &self.record.uid, base).await?;
        let (mut jobs, mut running, mut numbers) = (Vec::new(), Vec::new(), Vec::new());
        for job in seen.jobs {
            let pod = seen.pods.iter().find(|pod| pod.job_uid == job.uid);
            let is_healthy = |pod: &PodView| {
                !matches!(pod.test, Container::Ended(_))
                    && pod.interruption.is_none()
                    && !pod.node_silent
            };
            let is_young = since(job.created, seen.as_of) < LIFETIME / 2;
            if job.end.is_none()
                && is_young
                && pod.is_none_or(is_healthy)
                && self.workers().get(&job.name).is_some_and(KeptWorker::is_connected)
            {
                running
                    .extend(pod.filter(|pod| matches!(pod.test, Container::Running(_))).cloned());
                numbers.extend(job.worker.map(|worker| worker.number));
                jobs.push(job.name);
            } else {
                workloads::remove(cluster, &job.name, &[]).await?;
            }
        }
        // The first files may be the reason why no worker is left, as after a failed set-up.
        if jobs.is_empty() && !Arc::ptr_eq(&snapshot, &self.first) {
            return Ok(None);
        }
        self.workers().retain(|job, _| jobs.contains(job));
        for number in
            (1..=base.settings.workers.map_or(0, u32::from)).filter(|it| !numbers.contains(it))
        {
            let name = self.record.namer().worker(number, rand::random());
            let work = Work::KeptWorker(WorkerId { part: PartId::default(), number });
            let mut job = self.record.job(base, &name, &work, base.settings.ttl);
            self.listing.iter().for_each(|listing| listing.add_to(&mut job, &base.parts[0]));
            // If the Job is refused, the round creates a worker of its own, and reports any
            // refusal.
            if workloads::create(cluster, &job, false).await.is_ok() {
                let (files, round) = (self.first.scan.clone(), String::new());
                self.workers().insert(name.clone(), KeptWorker { connection: None, files, round });
                jobs.push(name);
            }
        }
        Ok(Some(BorrowedWorkers {
            kept: Arc::clone(self),
            jobs,
            running,
            since: seen.as_of - SKEW,
            snapshot,
        }))
    }
}

impl BorrowedWorkers {
    /// Sends a worker the changed files of the round that has this `record`, unless they were
    /// already sent. The worker then restarts its test process. Returns the channel for commands to
    /// that process, or `None` if `pod` is not a kept worker.
    pub fn begin_round(
        &self,
        record: &Record,
        pod: &PodView,
    ) -> Option<mpsc::UnboundedSender<String>> {
        let mut workers = self.kept.workers();
        let worker = workers.get_mut(&pod.job)?;
        let (commands, _) = worker.connection.get_or_insert_with(|| {
            let ((commands, lines), mut task) = (mpsc::unbounded_channel(), JoinSet::new());
            let (cluster, pod, ping) =
                (record.cluster().clone(), pod.clone(), Command::Ping.line(&self.kept.base));
            task.spawn(async move {
                let ended = attach::feed(
                    &cluster,
                    ContainerRef { pod: &pod.name, container: &pod.container },
                    lines,
                    &ping,
                )
                .await;
                tracing::debug!(pod.name, ?ended, "a kept worker is detached");
            });
            (commands, task)
        });
        if worker.round != record.uid {
            let changes = self
                .snapshot
                .archive_after(&worker.files)
                .expect("this process packed the archive");
            _ = commands.send(Command::round(&Token::new(&record.uid, &pod.job), &changes));
            (worker.round, worker.files) = (record.uid.clone(), self.snapshot.scan.clone());
        }
        Some(commands.clone())
    }
}
