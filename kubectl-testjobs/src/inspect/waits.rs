//! Finds out why tests wait in a run that another client drives. Its record does not say.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::observer::{JobObserver, is_current};
use crate::journal::Ledger;
use crate::k8s::workloads;
use crate::model::{Notice, TestId};
use crate::store::Record;

/// Each look lists all the run's Jobs and pods.
const PAUSE: Duration = Duration::from_secs(8);

/// A look must not keep its client from taking over from a driver that has died.
const LIMIT: Duration = Duration::from_secs(5);

pub struct Waits {
    observer: JobObserver,
    due: Instant,
}

impl Waits {
    pub fn new() -> Self {
        Self { observer: JobObserver::default(), due: Instant::now() }
    }

    /// Gives nothing between two looks, or if a look fails.
    pub async fn notices(&mut self, record: &Record, ledger: &Ledger) -> Vec<Notice> {
        if Instant::now() < self.due {
            return Vec::new();
        }
        let notices = timeout(LIMIT, Box::pin(self.look(record, ledger))).await;
        self.due = Instant::now() + PAUSE;
        notices.ok().flatten().unwrap_or_default()
    }

    async fn look(&mut self, record: &Record, ledger: &Ledger) -> Option<Vec<Notice>> {
        let (cluster, namer) = (record.cluster(), record.namer());
        let snapshot = workloads::list(cluster, &record.uid, ledger.plan()).await.ok()?;
        let is_current = |job: &str, tests: &[TestId]| is_current(&namer, ledger, job, tests);
        self.observer.retain(is_current);
        self.observer
            .see(snapshot, |job| is_current(&job.name, &job.tests).then(|| job.tests.clone()));
        self.observer.diagnose(cluster).await;
        Some(self.observer.notices(cluster.now()))
    }
}
