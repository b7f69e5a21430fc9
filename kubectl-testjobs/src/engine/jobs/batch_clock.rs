//! Applies `--test-timeout` to each test of a batch.
//!
//! A batch is overdue when none of its tests has begun, continued or ended for a whole timeout.
//! Only the log shows such progress. To save requests, the log is read only when the last known
//! progress is a whole timeout old.

use std::time::Duration;

use jiff::Timestamp;

use crate::engine::protocol::Progress;
use crate::model::since;

/// How much longer a batch gets while its log cannot be read. This is enough time for a lost node
/// to be reported as lost, so that its batch is not mistaken for a hung one.
const UNREADABLE: Duration = Duration::from_secs(90);
/// The least time between two reads of one log.
const PAUSE: Duration = Duration::from_secs(1);

/// What is known of one batch's progress.
#[derive(Debug, Default)]
pub struct BatchClock {
    /// The time of the last progress that the log has shown.
    progress_at: Option<Timestamp>,
    /// When the read that is in flight was requested.
    asked_at: Option<Timestamp>,
    /// The log is known to show no progress from `progress_at` until this time.
    quiet_until: Timestamp,
    /// When the last read was answered.
    answered_at: Timestamp,
}

impl BatchClock {
    /// Returns whether to read the log now, and if so records that a read is in flight. The batch
    /// began at `start`.
    pub fn begin_read(&mut self, start: Timestamp, limit: Duration, now: Timestamp) -> bool {
        let is_due = self.asked_at.is_none()
            && since(self.last_progress(start), now) >= limit
            && since(self.answered_at, now) >= PAUSE
            && self.overdue_after(start, limit).is_none();
        self.asked_at = self.asked_at.or(is_due.then_some(now));
        is_due
    }

    /// Takes in the result of a read.
    pub fn see_progress(&mut self, progress: Progress, now: Timestamp) {
        let Some(asked_at) = self.asked_at.take() else { return };
        self.answered_at = now;
        self.quiet_until =
            if progress == Progress::Unknown { asked_at - UNREADABLE } else { asked_at };
        if let Progress::At(at) = progress {
            self.progress_at = self.progress_at.max(Some(at.min(now)));
        }
    }

    /// How long after its start the batch became overdue, if it has.
    pub fn overdue_after(&self, start: Timestamp, limit: Duration) -> Option<Duration> {
        let last = self.last_progress(start);
        (since(last, self.quiet_until) >= limit).then(|| since(start, last) + limit)
    }

    fn last_progress(&self, start: Timestamp) -> Timestamp {
        self.progress_at.unwrap_or(start).max(start)
    }
}
