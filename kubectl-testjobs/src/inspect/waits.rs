//! Finds out why tests have not started in a run that another client drives. The run's record does
//! not hold those reasons.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::observer::{JobObserver, is_current};
use crate::journal::Ledger;
use crate::k8s::workloads;
use crate::model::{Notice, TestId};
use crate::store::Record;

/// The pause is long because each check lists all of the run's Jobs and pods.
const PAUSE: Duration = Duration::from_secs(8);

/// A check must not delay this client in taking over from a driver that has died.
const LIMIT: Duration = Duration::from_secs(5);

pub struct Waits {
    observer: JobObserver,
    due: Instant,
}

impl Waits {
    pub fn new() -> Self {
        Self { observer: JobObserver::default(), due: Instant::now() }
    }

    /// Returns no notices if the next check is not due yet, or if the check fails.
    pub async fn notices(&mut self, record: &Record, ledger: &Ledger) -> Vec<Notice> {
        if Instant::now() < self.due {
            return Vec::new();
        }
        let notices = timeout(LIMIT, Box::pin(self.refresh(record, ledger))).await;
        self.due = Instant::now() + PAUSE;
        notices.ok().flatten().unwrap_or_default()
    }

    async fn refresh(&mut self, record: &Record, ledger: &Ledger) -> Option<Vec<Notice>> {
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
