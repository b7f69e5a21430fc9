//! Keeps reading a worker's log, reconnecting whenever the stream breaks.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::assignments::WorkerLogParser;
use super::{Collector, NODE_RETRY_DEADLINE, source};
use crate::engine::{Evidence, WorkerEvent};
use crate::k8s::{ApiError, Cluster, logs};
use crate::model::PartId;
use crate::observe::PodView;
use crate::worker::Token;

/// A worker writes a frame every 5s, so a stream that is silent for this long is broken.
const SILENCE: Duration = Duration::from_secs(12);
const PAUSE: Duration = Duration::from_secs(1);

type Shared = Arc<Mutex<WorkerLogParser>>;

/// A task that follows one worker's log. The task stops when this value is dropped.
pub struct WorkerLog {
    collector: Arc<Collector>,
    job: String,
    part: PartId,
    log: Shared,
    task: JoinSet<()>,
}

impl WorkerLog {
    pub fn new(
        collector: Arc<Collector>,
        job: &str,
        part: PartId,
        token: Token,
        emit: impl Fn(WorkerEvent) + Send + Sync + 'static,
    ) -> Self {
        let log = Arc::new(Mutex::new(WorkerLogParser::new(
            Arc::clone(&collector),
            job,
            part,
            token,
            Box::new(emit),
        )));
        Self { collector, job: job.to_owned(), part, log, task: JoinSet::new() }
    }

    /// Ignores everything that was written before `since`.
    pub fn skip_to(&self, since: Timestamp) {
        lock(&self.log).since = Some(since);
    }

    /// Starts following. With `catch_up`, emits `CaughtUp` once the existing log has been read.
    pub fn follow(&mut self, pod: PodView, catch_up: bool) {
        let (cluster, log) = (self.collector.cluster.clone(), Arc::clone(&self.log));
        self.task.spawn(async move {
            if catch_up {
                read_all(&cluster, &pod, &log).await;
                lock(&log).emit(WorkerEvent::CaughtUp);
            }
            loop {
                let result = read(&cluster, &pod, &log, true).await;
                tracing::debug!(pod.name, ?result, "the worker's log ended");
                sleep(PAUSE).await;
            }
        });
    }

    /// Reads the log once more, since a stream can end early. Returns the lines outside any
    /// assignment.
    pub async fn finish(mut self, pod: &PodView) -> Evidence {
        self.task.shutdown().await;
        let (whole, artifacts) = tokio::join!(
            read_all(&self.collector.cluster, pod, &self.log),
            self.collector.artifacts(&self.job, self.part, pod)
        );
        let log = Arc::into_inner(self.log).expect("its task has ended");
        Evidence {
            artifacts,
            ..log.into_inner().unwrap_or_else(PoisonError::into_inner).finish(whole)
        }
    }
}

/// Reads the log without following, and returns whether the reading reached the end.
async fn read_all(cluster: &Cluster, pod: &PodView, log: &Shared) -> bool {
    let mut spent = Duration::ZERO;
    while spent < NODE_RETRY_DEADLINE {
        let start = Instant::now();
        match read(cluster, pod, log, false).await {
            Err(error) if error.is_transient() => sleep(PAUSE / 2).await,
            result => return result.is_ok(),
        }
        spent += start.elapsed();
        if !cluster.is_up().await {
            break;
        }
    }
    false
}

async fn read(
    cluster: &Cluster,
    pod: &PodView,
    log: &Shared,
    follow: bool,
) -> Result<(), ApiError> {
    let (mut first, since) = (true, lock(log).since);
    let receive = |bytes: &[u8]| {
        let mut log = lock(log);
        if std::mem::take(&mut first) {
            log.rewind();
        }
        log.receive(bytes);
    };
    logs::stream_since(cluster, source(pod), since, follow.then_some(SILENCE), true, receive).await
}

fn lock(log: &Shared) -> MutexGuard<'_, WorkerLogParser> {
    log.lock().unwrap_or_else(PoisonError::into_inner)
}
