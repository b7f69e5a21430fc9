//! The workers that `--watch` keeps, and lends to each of its rounds.
//!
//! They belong to an owner of their own, which lasts two minutes longer than this process.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use testjobs_common::naming::RunId;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::console::signals::Signals;
use crate::k8s::logs::Source;
use crate::k8s::{Cluster, attach, workloads};
use crate::model::{PartId, Plan, Work, WorkerId, since};
use crate::observe::{Container, PodView};
use crate::source::{Scan, Snapshot};
use crate::store::{Record, Reservation};
use crate::worker::{LIFETIME, Order, Token};

/// How far a node's clock may be behind.
const SKEW: Duration = Duration::from_secs(5);

pub struct Pool {
    pub record: Record,
    base: Arc<Plan>,
    seats: Mutex<HashMap<String, Seat>>,
    _heartbeat: JoinSet<()>,
}

#[derive(Default)]
struct Seat {
    link: Option<(mpsc::UnboundedSender<String>, JoinSet<()>)>,
    /// The files that it has, and the UID of the last round that it was sent.
    laid: Scan,
    round: String,
}

/// A pool's workers, for one round.
#[derive(Clone)]
pub struct Loan {
    pub pool: Arc<Pool>,
    pub jobs: Vec<String>,
    /// Those of them that ran as the round began.
    pub running: Vec<PodView>,
    /// No line of this round is older.
    pub since: Timestamp,
    snapshot: Arc<Snapshot>,
}

impl Pool {
    /// `base` is a plan of one part, with no tests.
    pub async fn new(
        cluster: &Cluster,
        run: &RunId,
        base: Arc<Plan>,
        signals: &mut Signals,
    ) -> anyhow::Result<Arc<Self>> {
        let id = RunId::generate(&format!("{run}-watch"), rand::random());
        let reservation = Reservation::new(cluster, &id);
        let record = signals.abort(Box::pin(reservation.reserve(&base, None))).await;
        if record.is_err() {
            reservation.undo(signals).await;
        }
        let record = record?;
        let (mut heartbeat, owner) = (JoinSet::new(), record.clone());
        heartbeat.spawn(async move { owner.while_creating(std::future::pending()).await });
        Ok(Arc::new(Self { record, base, seats: Mutex::default(), _heartbeat: heartbeat }))
    }

    fn seats(&self) -> MutexGuard<'_, HashMap<String, Seat>> {
        self.seats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next round replaces every worker.
    pub fn dismiss_all(&self) {
        self.seats().clear();
    }

    /// Replaces the workers that are gone or near their deadline, and lends all.
    pub async fn lend(self: &Arc<Self>, snapshot: Arc<Snapshot>) -> anyhow::Result<Loan> {
        let (cluster, base) = (self.record.cluster(), &self.base);
        let seen = workloads::list(cluster, &self.record.uid, base).await?;
        let (mut jobs, mut running, mut numbers) = (Vec::new(), Vec::new(), Vec::new());
        for job in seen.jobs {
            let pod = seen.pods.iter().find(|pod| pod.job_uid == job.uid);
            let is_sound = |pod: &PodView| {
                !matches!(pod.test, Container::Ended(_)) && pod.mark.is_none() && !pod.node_silent
            };
            let is_linked =
                |seat: &Seat| seat.link.as_ref().is_none_or(|(orders, _)| !orders.is_closed());
            let is_young = since(job.created, seen.as_of) < LIFETIME / 2;
            if job.end.is_none()
                && is_young
                && pod.is_none_or(is_sound)
                && self.seats().get(&job.name).is_some_and(is_linked)
            {
                running
                    .extend(pod.filter(|pod| matches!(pod.test, Container::Running(_))).cloned());
                numbers.extend(job.worker.map(|worker| worker.number));
                jobs.push(job.name);
            } else {
                workloads::remove(cluster, &job.name, &[]).await?;
            }
        }
        self.seats().retain(|job, _| jobs.contains(job));
        for number in
            (1..=base.settings.workers.map_or(0, u32::from)).filter(|it| !numbers.contains(it))
        {
            let name = self.record.namer().worker(number, rand::random());
            let work = Work::KeptWorker(WorkerId { part: PartId::default(), number });
            // The round starts a worker of its own in its place, and says what keeps that back.
            if workloads::create(
                cluster,
                &self.record.job(base, &name, &work, base.settings.ttl),
                false,
            )
            .await
            .is_ok()
            {
                self.seats().insert(name.clone(), Seat::default());
                jobs.push(name);
            }
        }
        Ok(Loan { pool: Arc::clone(self), jobs, running, since: seen.as_of - SKEW, snapshot })
    }
}

impl Loan {
    /// Sends a worker the changes of the round with this record, unless it has them, and so starts
    /// its process anew. Returns the way to that process, if the worker is one of the pool's.
    pub fn begin(&self, record: &Record, pod: &PodView) -> Option<mpsc::UnboundedSender<String>> {
        let mut seats = self.pool.seats();
        let seat = seats.get_mut(&pod.job)?;
        let (orders, _) = seat.link.get_or_insert_with(|| {
            let ((orders, lines), mut task) = (mpsc::unbounded_channel(), JoinSet::new());
            let (cluster, pod, ping) =
                (record.cluster().clone(), pod.clone(), Order::Ping.line(&self.pool.base));
            task.spawn(async move {
                let ended = attach::feed(
                    &cluster,
                    Source { pod: &pod.name, container: &pod.container },
                    lines,
                    &ping,
                )
                .await;
                tracing::debug!(pod.name, ?ended, "a kept worker is detached");
            });
            (orders, task)
        });
        if seat.round != record.uid {
            let changes = self.snapshot.archive_after(&seat.laid).expect("it was packed here");
            _ = orders.send(Order::round(&Token::new(&record.uid, &pod.job), &changes));
            (seat.round, seat.laid) = (record.uid.clone(), self.snapshot.scan.clone());
        }
        Some(orders.clone())
    }
}
