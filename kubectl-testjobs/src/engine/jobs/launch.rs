//! Creates Jobs, retries the creates that the cluster refuses, and checks on Jobs that have not
//! started.
//!
//! The window is the number of Jobs that may run tests at once, normally `--parallelism`. A slot is
//! one place in the window.

use std::mem;
use std::time::Duration;

use jiff::Timestamp;

use super::Engine;
use super::active::{ActiveJob, Phase};
use crate::engine::protocol::Effect;
use crate::journal::Stop;
use crate::model::{Cause, End, Reason, Work, since};
use crate::observe::{JobView, ObstacleKind, Refusal};

/// The pause before a refused create is retried. It doubles up to [`LONGEST_PAUSE`].
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A Job stays active after it frees its slot, while its log is saved and it is cleaned up. At most
/// twice the window plus this many Jobs are active at once.
const BACKLOG: usize = 50;

/// While no duration is known to size automatic batches by, only this many batches start. If the
/// tests prove to be short, the run then needs only a few large batches, and not a pod for every
/// slot.
pub const PROBES: usize = 4;
/// How long the limit of [`PROBES`] lasts at most.
const PROBING: Duration = Duration::from_secs(10);

/// Warning Events are read only when a Job has waited this long with no visible cause.
const DIAGNOSE_AFTER: Duration = Duration::from_secs(2);
/// The least time between two reads of Events, because each read makes the server scan them all.
const DIAGNOSE_PAUSE: Duration = Duration::from_secs(5);

/// When no list has succeeded for this long, the API server is assumed to be down.
const OUTAGE: Duration = Duration::from_secs(25);

/// How long creates may go unanswered, while lists succeed, before the user is told.
const UNANSWERED: Duration = Duration::from_secs(5);
const NO_ANSWER: &str = "the API server answers other requests, but none that creates a Job. An \
    admission webhook is probably not answering: `kubectl testjobs doctor` names it";

/// The least time between two rounds of [`Effect::Nudge`].
const NUDGE_PAUSE: Duration = Duration::from_secs(1);

/// Limits the rate of requests to a cluster that refuses Jobs or pods.
#[derive(Debug, Default)]
pub struct Throttle {
    /// How long to wait before the next retry of a refused create.
    pause: Duration,
    retried_at: Timestamp,
    diagnosed_at: Timestamp,
    nudged_at: Timestamp,
    /// How many pods and Jobs have gone since the last nudge. Each may have made room in a quota.
    freed: usize,
    /// Since when every create has failed. Waiting in line for a quota does not count, and nor does
    /// an outage of the API server. `--start-timeout` limits this time.
    obstructed_since: Option<Timestamp>,
    /// The server's last explanation of those failures.
    obstruction: Option<Cause>,
    refused_at: Timestamp,
}

impl Throttle {
    /// Records that a pod or a Job has gone, so that a quota may have room again.
    pub fn room_was_made(&mut self) {
        self.pause = self.pause.min(FIRST_PAUSE);
        self.freed += 1;
    }
}

impl Engine<'_> {
    /// Creates Jobs for workers and for queued tests, as far as there are free slots.
    pub(super) fn launch(&mut self) {
        if self.dispatcher.is_stopping() {
            return;
        }
        // After a refusal no new Job starts. One refused create at a time is retried, to find out
        // whether the cluster accepts Jobs again.
        if let Some(active) =
            self.active.values_mut().find(|active| active.phase == Phase::Deferred)
        {
            if since(self.throttle.retried_at, self.now) >= self.throttle.pause {
                self.throttle.retried_at = self.now;
                self.throttle.pause = (self.throttle.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
                active.phase = Phase::Creating;
                self.effects.push(active.creation(true));
            }
            return;
        }
        self.spawn_workers();
        if !self.dispatcher.queue().needs_jobs() {
            return;
        }
        let mut window = self.plan.settings.parallelism.get() as usize;
        if self.dispatcher.is_guessing() && since(self.began_at, self.now) < PROBING {
            window = window.min(PROBES);
        }
        let occupied = self.active.values().filter(|active| active.holds_slot(&self.plan)).count();
        let open = self.active.values().filter(|active| active.worker().is_none()).count();
        let free = window.saturating_sub(occupied).min((2 * window + BACKLOG).saturating_sub(open));
        for idle in (1..=free).rev() {
            let Some(tests) = self.dispatcher.take(idle) else { break };
            let job = self.namer.name(self.ledger(), &tests);
            let active = ActiveJob::new(
                &self.plan,
                job.clone(),
                Work::Tests(tests),
                Phase::Creating,
                self.now,
            );
            self.effects.push(active.creation(false));
            self.closed.remove(&job);
            self.active.insert(job, active);
        }
    }

    /// Takes in the answer to a create. A refused create is retried later, unless the refusal is
    /// permanent or refusals have lasted for `--start-timeout`.
    pub(super) fn created(&mut self, job: &str, result: Result<JobView, Refusal>) {
        let refusal = match result {
            Ok(view) => {
                self.throttle.pause = Duration::ZERO;
                (self.throttle.obstructed_since, self.throttle.obstruction) = (None, None);
                return self.see_job(view);
            }
            Err(refusal) => refusal,
        };
        if matches!(refusal, Refusal::Quota(_) | Refusal::Blocked(_)) {
            self.remove_oldest_kept();
        }
        // A watch may have shown the Job already.
        if self.active.get(job).is_none_or(|active| active.phase != Phase::Creating) {
            return;
        }
        let is_denied = matches!(refusal, Refusal::Denied(_));
        let cause = self.note_refusal(refusal);
        let limit = self.plan.settings.start_timeout;
        let overdue = self.throttle.obstructed_since.is_some_and(|at| since(at, self.now) >= limit);
        let last = cause.clone().filter(|_| is_denied || overdue);
        let last = last.map(|cause| Cause::new(Reason::FailedCreate, cause.message));
        self.update(job, |active, cx| {
            active.phase = Phase::Deferred;
            match (last.clone(), cause) {
                (Some(last), _) => active.end(active.state.ending(End::CannotStart(last)), cx),
                (None, Some(cause)) => active.announce(cause, cx),
                (None, None) => {}
            }
        });
        // No Job at all could be created for a whole start timeout, so the run stops.
        if let Some(cause) = last.filter(|_| overdue) {
            self.dispatcher.stop(Stop::SharedFault(cause));
        }
    }

    /// Updates the time since when creates have been failing, and returns what to tell the user.
    fn note_refusal(&mut self, refusal: Refusal) -> Option<Cause> {
        let throttle = &mut self.throttle;
        let will_make_room = |it: &ActiveJob| it.phase == Phase::Removing || it.state.job.is_some();
        let lists_work = self.listed_at >= Some(mem::replace(&mut throttle.refused_at, self.now));
        let (cause, counts) = match refusal {
            Refusal::Denied(message) => (Cause::new(Reason::FailedCreate, message), false),
            Refusal::Quota(message) => (Cause::new(Reason::Quota, message), false),
            Refusal::Blocked(message) => {
                (Cause::new(Reason::Quota, message), !self.active.values().any(will_make_room))
            }
            Refusal::Unavailable(message) => (Cause::new(Reason::Unavailable, message), true),
            // One lost answer is not worth a message, and an outage has its own retry deadline.
            Refusal::NoAnswer => {
                if self.listed_at.is_none_or(|at| since(at, self.now) > OUTAGE) {
                    throttle.obstructed_since = None;
                    return None;
                }
                let start = *throttle.obstructed_since.get_or_insert(self.now);
                let lasts = lists_work && since(start, self.now) >= UNANSWERED;
                let general = || Cause::new(Reason::Unanswered, NO_ANSWER);
                return lasts.then(|| throttle.obstruction.clone().unwrap_or_else(general));
            }
        };
        throttle.obstructed_since = counts.then(|| throttle.obstructed_since.unwrap_or(self.now));
        throttle.obstruction = counts.then(|| cause.clone());
        Some(cause)
    }

    /// Checks on the Jobs whose tests have not started: keeps time in a queue off their start
    /// timeout, reads Events if a wait is unexplained, and nudges the Jobs that wait for a quota.
    pub(super) fn check_waiting_jobs(&mut self) {
        let now = self.now;
        let holds_room = |active: &ActiveJob| {
            active.state.all_pods().any(|pod| pod.is_active() && pod.view.node.is_some())
        };
        let run_holds_room = self.active.values().any(holds_room);
        let mut unexplained = false;
        let mut over_quota = Vec::new();
        for active in self.active.values_mut().filter(|active| active.phase == Phase::Live) {
            let seen = &mut active.state;
            seen.excuse_wait(run_holds_room, now);
            let created = seen.job.as_ref().map_or(now, |job| job.created);
            unexplained |= seen.waits_unexplained() && since(created, now) >= DIAGNOSE_AFTER;
            if let Some(obstacle) =
                seen.obstacle().filter(|obstacle| obstacle.kind == ObstacleKind::Quota)
            {
                over_quota.push((created, active.job.clone(), obstacle.cause.message));
            }
        }
        if unexplained && since(self.throttle.diagnosed_at, now) >= DIAGNOSE_PAUSE {
            self.throttle.diagnosed_at = now;
            self.effects.push(Effect::Diagnose);
        }
        // When a quota refuses a pod, the Job controller backs off for up to a minute, even if the
        // quota has room again. A nudge makes the controller retry at once.
        if !over_quota.is_empty() && since(self.throttle.nudged_at, now) >= NUDGE_PAUSE {
            self.throttle.nudged_at = now;
            // Unlike a `pods` quota, a `count/pods` quota also counts the finished pods of kept
            // Jobs.
            if over_quota.iter().any(|(_, _, message)| message.contains("count/pods")) {
                self.remove_oldest_kept();
            }
            over_quota.sort();
            let count = 1 + mem::take(&mut self.throttle.freed);
            self.effects.extend(
                over_quota.into_iter().take(count).map(|(_, job, _)| Effect::Nudge { job }),
            );
        }
    }
}
