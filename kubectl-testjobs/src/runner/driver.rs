//! Sees a run to its end: drives it whenever nobody else does, and follows it otherwise.

use std::cell::Cell;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::effects::Executor;
use super::pool::Loan;
use super::shelving::Shelver;
use crate::console::signals::Signals;
use crate::engine::{Effect, Engine, Input, Tenure};
use crate::inspect::Waits;
use crate::journal::{Entry, Ledger};
use crate::model::{Exit, Plan, Run, State, since};
use crate::report::Reporter;
use crate::store::format::{HEARTBEAT, SILENCE};
use crate::store::{Lease, LeaseError, Record};

/// How long the API server may be away before the run is left for a later `wait`.
const OUTAGE: Duration = Duration::from_mins(10);

/// How long a cancel may take after a signal. Whoever sent it is not going to wait for ever.
const CANCEL_LIMIT: Duration = Duration::from_mins(1);

/// How long a driver in the cluster may be silent before a client takes its place.
const DEFERENCE: Duration = Duration::from_secs(25);

const TICK: Duration = Duration::from_millis(100);
const FOLLOW_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnSignal {
    /// Cancel the run. A second signal detaches.
    Cancel,
    Detach,
}

/// What a client brings to a run that it has just made.
#[derive(Default)]
pub struct Setup {
    /// The Jobs of workers that it has made, and not yet attached to.
    pub workers: Vec<String>,
    pub loan: Option<Loan>,
    /// The run is cancelled once this is true.
    pub outdated: Option<watch::Receiver<bool>>,
    /// It leaves the run to a driver in the cluster, for as long as that may come or come back.
    pub defers: bool,
}

/// This client's presence at one run.
pub struct Driver<'a> {
    record: Record,
    plan: &'a Arc<Plan>,
    holder: &'a str,
    folder: &'a Path,
    reporter: &'a mut Reporter,
    /// What is known to be stored, however the driver stopped.
    pub ledger: Ledger,
    pub setup: Setup,
    lease: Option<Lease>,
}

/// Tells one client's hold on a run from another's.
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
            record: record.with_patience(OUTAGE),
            plan,
            holder,
            folder,
            reporter,
            ledger,
            setup: Setup::default(),
            lease: None,
        }
    }

    /// Returns the first signal, if one came, and whether anything else kept the run from its end.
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
                    // It also reaches another driver, and outlives this process.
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
        // Dropping the work is what `kill -9` does, and a run is built to survive that.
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
            // Even a finished run is taken, if its driver died before it could say so in the head.
            let retention = self.plan.settings.record_ttl;
            let sign = reading.head.heartbeat.unwrap_or(self.record.identity().started_at);
            if !self.setup.defers || since(sign, self.record.cluster().now()) >= DEFERENCE {
                self.lease = Lease::acquire(&self.record, reading, self.holder, retention).await?;
            } else if self.ledger.finished_at().is_some() {
                // Its driver is still storing the last logs.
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

    /// The one loop that feeds the engine and carries out what it asks.
    async fn drive(&mut self, cancelled: &watch::Receiver<bool>) -> Result<(), LeaseError> {
        let lease = self.lease.as_mut().ok_or(LeaseError::Deposed)?;
        let (cluster, identity) = (self.record.cluster(), self.record.identity());
        let mut engine =
            Engine::new(&mut self.ledger, self.record.namer(), identity.started_at, cluster.now());
        let (workers, loan) = (std::mem::take(&mut self.setup.workers), self.setup.loan.take());
        let mut shelver = self
            .plan
            .settings
            .driven_in_cluster
            .then(|| Shelver::start(self.record.clone(), self.folder.to_owned()));
        match &loan {
            Some(loan) => engine.expect_workers(loan.jobs.clone(), Tenure::Lent),
            None => engine.expect_workers(workers, Tenure::Own),
        }
        let (inputs, mut inbox) = mpsc::unbounded_channel();
        let (writes, orders) = mpsc::unbounded_channel();
        let mut executor =
            Executor::start(&self.record, self.plan, self.folder, loan, inputs.clone());
        let overview = watch::Sender::new(engine.ledger().overview(&identity, State::Running));
        let renewed = Cell::new(Instant::now());
        let mut journal = pin!(keep_journal(lease, &renewed, overview.subscribe(), orders, inputs));
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

        while engine.ledger().finished_at().is_none() {
            // All are cancel safe; the journal is pinned, so it goes on where it was.
            let input = tokio::select! {
                error = &mut journal => return Err(error),
                error = executor.failure() => return Err(LeaseError::Failed(error)),
                Some(input) = inbox.recv() => input,
                _ = ticks.tick() => Input::Tick,
            };
            // After a long pause, another client may have the run. Find out before acting.
            while renewed.get().elapsed() >= SILENCE {
                if let Ok(error) = timeout(TICK, &mut journal).await {
                    return Err(error);
                }
            }
            let report = matches!(input, Input::Tick | Input::Stored);
            let cancel = (*cancelled.borrow()).then_some(Input::Cancel);
            for input in cancel.into_iter().chain([input]) {
                for effect in engine.step(input, cluster.now()) {
                    match effect {
                        Effect::Store(entries) => _ = writes.send(entries),
                        Effect::Notify(notice) => self.reporter.notice(engine.ledger(), &notice),
                        effect => executor.perform(effect),
                    }
                }
            }
            if report {
                // The head says that the run is over only when this driver lets go of it.
                if engine.ledger().finished_at().is_none() {
                    overview.send_replace(engine.ledger().overview(&identity, State::Running));
                }
                self.reporter.progress(engine.ledger(), Some(engine.running()));
                if let Some(shelver) = &mut shelver {
                    shelver.notice(engine.ledger());
                }
            }
        }
        if let Some(shelver) = shelver {
            // The heartbeat goes on meanwhile. Nothing is left to do after either.
            tokio::select! { () = shelver.finish() => {}, _ = &mut journal => {} }
        }
        Ok(())
    }
}

/// Stores entries in order, and heartbeats in between. Ends only when it cannot go on.
async fn keep_journal(
    lease: &mut Lease,
    renewed: &Cell<Instant>,
    overview: watch::Receiver<Run>,
    mut orders: mpsc::UnboundedReceiver<Vec<Entry>>,
    inputs: mpsc::UnboundedSender<Input>,
) -> LeaseError {
    let mut was_slow = false;
    loop {
        if lease.cancel_requested() {
            _ = inputs.send(Input::Cancel);
        }
        let entries = timeout(HEARTBEAT, orders.recv()).await.ok().flatten();
        let (overview, began) = (overview.borrow().clone(), Instant::now());
        if let Err(error) = lease.append(entries.as_deref().unwrap_or_default(), overview).await {
            return error;
        }
        // An answer may have lain unread through a pause, in which another client took the run. But
        // where every write is slow, its answer is the best proof that there will be.
        renewed.set(if was_slow { Instant::now() } else { began });
        was_slow = began.elapsed() >= SILENCE / 2;
        if entries.is_some() {
            _ = inputs.send(Input::Stored);
        }
    }
}
