//! Takes a run to its end. A client drives the run whenever no other client does, and otherwise
//! follows the stored journal.

use std::cell::{Cell, OnceCell};
use std::future::ready;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Fuse, LocalBoxFuture};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::coverage_upload::store_first;
use super::effects::Executor;
use super::kept_workers::BorrowedWorkers;
use super::log_upload::LogUploader;
use crate::console::signals::Signals;
use crate::engine::{Effect, Engine, Input, Ownership};
use crate::inspect::Waits;
use crate::journal::{Entry, Ledger, Stop, Unmerged};
use crate::model::{Coverage, Digests, Exit, Plan, Run, State, since};
use crate::report::Reporter;
use crate::store::coverage::CoverageWriter;
use crate::store::format::{HEARTBEAT, SILENCE};
use crate::store::{Lease, LeaseError, Record};

/// How long the API server may be unreachable before the run is left for a later `wait`.
const OUTAGE: Duration = Duration::from_mins(10);

/// How long cancelling may take after a signal, whose sender will not wait for ever.
const CANCEL_LIMIT: Duration = Duration::from_mins(1);

/// How long a driver in the cluster may be silent before a client takes its place.
const TAKEOVER_AFTER: Duration = Duration::from_secs(25);

const TICK: Duration = Duration::from_millis(100);
const FOLLOW_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnSignal {
    /// Cancel the run. A second signal detaches.
    Cancel,
    Detach,
}

/// What a client already has, or has decided, when it begins to drive a run.
#[derive(Default)]
pub struct Setup {
    /// The Jobs of the workers that this client created for the listing, and has not yet attached
    /// to.
    pub workers: Vec<String>,
    pub borrowed: Option<BorrowedWorkers>,
    /// The run is cancelled once this value becomes true.
    pub outdated: Option<watch::Receiver<bool>>,
    /// The client leaves the run to a driver in the cluster, as long as that driver may still start
    /// or come back.
    pub defers: bool,
    /// Merges coverage data. The merge drives a run of its own, so the driver cannot import it.
    pub merge: Option<Merger>,
}

pub type Merger = fn(MergeOrder) -> LocalBoxFuture<'static, Vec<Coverage>>;

/// All that a merge of coverage data needs to know about its run.
pub struct MergeOrder {
    pub record: Record,
    pub plan: Arc<Plan>,
    pub digests: Digests,
    pub parts: Vec<Unmerged>,
    /// The results folder.
    pub folder: PathBuf,
    pub cancelled: watch::Receiver<bool>,
    /// Why this driver could not store some of the data.
    pub refusal: Option<String>,
}

impl MergeOrder {
    pub fn new(
        record: &Record,
        ledger: &Ledger,
        folder: &Path,
        cancelled: watch::Receiver<bool>,
    ) -> Self {
        Self {
            record: record.clone(),
            plan: Arc::clone(ledger.plan()),
            digests: ledger.digests().clone(),
            parts: ledger.unmerged_coverage(),
            folder: folder.to_owned(),
            cancelled,
            refusal: None,
        }
    }

    /// Begins the merge, unless the run is cancelled.
    fn begin(
        self,
        merger: Option<Merger>,
        ledger: &Ledger,
    ) -> LocalBoxFuture<'static, Vec<Coverage>> {
        if let Some(merge) = merger.filter(|_| ledger.stop() != Some(&Stop::Cancelled)) {
            return merge(self);
        }
        let parts = self.parts.into_iter();
        ready(parts.map(|it| it.failed("the run was cancelled")).collect()).boxed_local()
    }
}

/// Drives or follows one run.
pub struct Driver<'a> {
    record: Record,
    plan: &'a Arc<Plan>,
    holder: &'a str,
    folder: &'a Path,
    reporter: &'a mut Reporter,
    /// The entries that are known to be stored, whatever stopped the driver.
    pub ledger: Ledger,
    pub setup: Setup,
    /// Whether this client has merged the coverage data.
    pub has_merged: bool,
    lease: Option<Lease>,
}

/// A random identity, with which a client holds a run's lease.
pub fn new_holder() -> String {
    format!("{:016x}", rand::random::<u64>())
}

impl<'a> Driver<'a> {
    pub fn new(
        record: Record,
        plan: &'a Arc<Plan>,
        holder: &'a str,
        folder: &'a Path,
        reporter: &'a mut Reporter,
    ) -> Self {
        let ledger = Ledger::new(plan.clone());
        Self {
            record: record.with_retry_deadline(OUTAGE),
            plan,
            holder,
            folder,
            reporter,
            ledger,
            setup: Setup::default(),
            has_merged: false,
            lease: None,
        }
    }

    /// Returns the first signal, if any arrived, and the error, if one kept the run from finishing.
    pub async fn run(
        &mut self,
        signals: &mut Signals,
        on_signal: OnSignal,
    ) -> (Option<Exit>, anyhow::Result<()>) {
        let record = self.record.clone();
        let (cancel, cancelled) = watch::channel(false);
        let mut signal = None;
        let interruption = async {
            signal = Some(signals.next().await);
            if on_signal == OnSignal::Cancel {
                cancel.send_replace(true);
                let request = async {
                    // The stored request also reaches another driver, and outlives this process.
                    _ = record.request_cancel().await;
                    std::future::pending::<()>().await;
                };
                _ = timeout(CANCEL_LIMIT, async {
                    tokio::select! { _ = signals.next() => (), () = request => () }
                })
                .await;
            }
        };
        let outdated = self.setup.outdated.take();
        let outdating = async {
            if let Some(mut outdated) = outdated
                && outdated.wait_for(|&it| it).await.is_ok()
            {
                cancel.send_replace(true);
            }
            std::future::pending().await
        };
        // Dropping the driver's loop is like `kill -9`, which a run is designed to survive.
        let result = tokio::select! {
            result = self.until_finished(cancelled) => result,
            () = interruption => Ok(()),
            () = outdating => Ok(()),
        };
        if let Some(lease) = self.lease.take() {
            let overview = self.ledger.overview(&record.identity(), State::Abandoned);
            let limit = if self.ledger.finished_at().is_some() { OUTAGE / 20 } else { HEARTBEAT };
            _ = timeout(limit, lease.release(overview)).await;
        }
        (signal, result)
    }

    async fn until_finished(&mut self, cancelled: watch::Receiver<bool>) -> anyhow::Result<()> {
        let mut waits = Waits::new();
        loop {
            let reading = self.record.read().await?;
            self.record.catch_up(&reading, &mut self.ledger).await?;
            self.reporter.progress(&self.ledger, None);
            if reading.head.overview.state.is_over() && self.ledger.finished_at().is_some() {
                return Ok(());
            }
            // The lease of a finished run is taken too, in case its driver died before it could
            // record the end in the head.
            let retention = self.plan.settings.record_ttl;
            let last_seen = reading.head.heartbeat.unwrap_or(self.record.identity().started_at);
            if !self.setup.defers || since(last_seen, self.record.cluster().now()) >= TAKEOVER_AFTER
            {
                self.lease = Lease::acquire(&self.record, reading, self.holder, retention).await?;
            } else if self.ledger.finished_at().is_some() {
                // The driver in the cluster is still storing the last logs.
                sleep(FOLLOW_PAUSE).await;
                continue;
            }
            if self.ledger.finished_at().is_some() {
                return Ok(());
            }
            match self.drive(&cancelled).await {
                Ok(()) => return Ok(()),
                Err(LeaseError::Failed(error)) => return Err(error),
                Err(LeaseError::Deposed) => self.lease = None,
            }
            self.reporter.following();
            for notice in waits.notices(&self.record, &self.ledger).await {
                self.reporter.notice(&self.ledger, &notice);
            }
            sleep(FOLLOW_PAUSE).await;
        }
    }

    /// The main loop, which feeds inputs to the engine and carries out the engine's effects.
    async fn drive(&mut self, cancelled: &watch::Receiver<bool>) -> Result<(), LeaseError> {
        let lease = self.lease.as_mut().ok_or(LeaseError::Deposed)?;
        let (cluster, identity) = (self.record.cluster(), self.record.identity());
        let mut engine =
            Engine::new(&mut self.ledger, self.record.namer(), identity.started_at, cluster.now());
        let (workers, borrowed) =
            (std::mem::take(&mut self.setup.workers), self.setup.borrowed.take());
        let mut uploader = self
            .plan
            .settings
            .driven_in_cluster
            .then(|| LogUploader::start(self.record.clone(), self.folder.to_owned()));
        match &borrowed {
            Some(borrowed) => engine.expect_workers(borrowed.jobs.clone(), Ownership::Borrowed),
            None => engine.expect_workers(workers, Ownership::Owned),
        }
        let (inputs, mut inbox) = mpsc::unbounded_channel();
        let (writes, unstored) = mpsc::unbounded_channel();
        let (stored, batches) = mpsc::unbounded_channel();
        let mut executor =
            Executor::start(&self.record, self.plan, self.folder, borrowed, inputs.clone());
        let overview = watch::Sender::new(engine.ledger().overview(&identity, State::Running));
        let renewed = Cell::new(Instant::now());
        let mut journal =
            pin!(write_journal(lease, &renewed, overview.subscribe(), batches, inputs));
        let (writer, refusal) =
            (CoverageWriter::new(self.record.clone(), self.folder.to_owned()), OnceCell::new());
        let mut coverage =
            pin!(store_first(writer, executor.collector(), &refusal, unstored, stored));
        let (mut merging, is_cancelled) = (Fuse::terminated(), watch::Sender::new(false));
        let mut no_wait = None;
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

        while engine.ledger().finished_at().is_none() {
            // Every branch is cancel safe. The futures that outlive the loop resume where they were.
            let input = tokio::select! {
                error = &mut journal => return Err(error),
                error = executor.failure() => return Err(LeaseError::Failed(error)),
                () = &mut coverage => unreachable!("the channel of writes is open"),
                merged = &mut merging => Input::Merged(merged),
                Some(input) = inbox.recv() => input,
                _ = ticks.tick() => Input::Tick,
            };
            // After a long pause, another client may hold the lease. Renew the lease before acting.
            while renewed.get().elapsed() >= SILENCE {
                if let Ok(error) = timeout(TICK, &mut journal).await {
                    return Err(error);
                }
            }
            let report = matches!(input, Input::Tick | Input::Stored);
            let cancel = (*cancelled.borrow()).then_some(Input::Cancel);
            for input in cancel.into_iter().chain([input]) {
                if matches!(input, Input::Cancel) {
                    is_cancelled.send_replace(true);
                    // A pod is deleted after its log is read, which must not outlast `CANCEL_LIMIT`.
                    no_wait.get_or_insert_with(|| cluster.new_kubelets().stop_waiting());
                }
                for effect in engine.step(input, cluster.now()) {
                    match effect {
                        Effect::Store(entries) => _ = writes.send(entries),
                        Effect::Notify(notice) => self.reporter.notice(engine.ledger(), &notice),
                        Effect::MergeCoverage => {
                            let ledger = engine.ledger();
                            let mut order = MergeOrder::new(
                                &self.record,
                                ledger,
                                self.folder,
                                is_cancelled.subscribe(),
                            );
                            order.refusal = refusal.get().cloned();
                            self.has_merged = true;
                            merging = order.begin(self.setup.merge, ledger).fuse();
                        }
                        effect => executor.perform(effect),
                    }
                }
            }
            if report {
                // The head marks the run as over only when this driver releases the lease.
                if engine.ledger().finished_at().is_none() {
                    overview.send_replace(engine.ledger().overview(&identity, State::Running));
                }
                self.reporter.progress(engine.ledger(), Some(engine.running()));
                if let Some(uploader) = &mut uploader {
                    uploader.queue_new(engine.ledger());
                }
            }
        }
        if let Some(uploader) = uploader {
            // Polling the journal keeps the heartbeat going. Neither future is needed afterwards.
            tokio::select! { () = uploader.finish() => {}, _ = &mut journal => {} }
        }
        Ok(())
    }
}

/// Stores entries in order, and renews the lease in between. Returns only when the lease is lost or
/// a write fails.
async fn write_journal(
    lease: &mut Lease,
    renewed: &Cell<Instant>,
    overview: watch::Receiver<Run>,
    mut batches: mpsc::UnboundedReceiver<Vec<Entry>>,
    inputs: mpsc::UnboundedSender<Input>,
) -> LeaseError {
    let mut was_slow = false;
    loop {
        if lease.cancel_requested() {
            _ = inputs.send(Input::Cancel);
        }
        let entries = timeout(HEARTBEAT, batches.recv()).await.ok().flatten();
        let (overview, began) = (overview.borrow().clone(), Instant::now());
        if let Err(error) = lease.append(entries.as_deref().unwrap_or_default(), overview).await {
            return error;
        }
        // A reply may have gone unread during a pause in which another client took the run, so the
        // renewal counts from the request. But where every write is slow, the reply is the best
        // proof available, and the renewal counts from the reply.
        renewed.set(if was_slow { Instant::now() } else { began });
        was_slow = began.elapsed() >= SILENCE / 2;
        if entries.is_some() {
            _ = inputs.send(Input::Stored);
        }
    }
}
