//! Starts Jobs as the window and the cluster allow.

use std::mem;
use std::time::Duration;

use jiff::Timestamp;

use super::Engine;
use super::active::{ActiveJob, Phase};
use crate::engine::protocol::Effect;
use crate::journal::Stop;
use crate::model::{Cause, End, Reason, since};
use crate::observe::{JobView, ObstacleKind, Refusal};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// How many more Jobs than twice the window may be open while their evidence is saved.
const BACKLOG: usize = 50;

/// While automatic batches are a guess, only this many start, for at most this long. If the tests
/// turn out to be short, a few large batches then do in place of a pod for every slot.
pub const PROBES: usize = 4;
const PROBING: Duration = Duration::from_secs(10);

/// Events are read only for a Job that has waited this long with no visible cause...
const DIAGNOSE_AFTER: Duration = Duration::from_secs(2);
/// ...and no more often than this, since the server scans them all.
const DIAGNOSE_PAUSE: Duration = Duration::from_secs(5);

/// With no list for this long, the API server is taken to be down.
const OUTAGE: Duration = Duration::from_secs(25);

/// How long creates go unanswered, while lists are answered, before the user is told.
const UNANSWERED: Duration = Duration::from_secs(5);
const NO_ANSWER: &str = "the API server answers other requests, but none that creates a Job. An \
    admission webhook is probably not answering: `kubectl testjobs doctor` names it";

const NUDGE_PAUSE: Duration = Duration::from_secs(1);

/// Paces requests to a cluster that pushes back.
#[derive(Debug, Default)]
pub struct Throttle {
    pause: Duration,
    retried_at: Timestamp,
    diagnosed_at: Timestamp,
    nudged_at: Timestamp,
    /// Pods that ended since the last nudge, each of which may have made room for another.
    freed: usize,
    /// Since when every create has failed for a cause that is no queue and no outage.
    obstructed_since: Option<Timestamp>,
    /// The server's last word on that.
    obstruction: Option<Cause>,
    refused_at: Timestamp,
}

impl Throttle {
    pub fn room_was_made(&mut self) {
        self.pause = self.pause.min(FIRST_PAUSE);
        self.freed += 1;
    }
}

impl Engine<'_> {
    pub(super) fn launch(&mut self) {
        if self.dispatcher.is_stopping() {
            return;
        }
        // One refused create at a time finds out whether the cluster takes Jobs again.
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
        self.hire();
        if !self.dispatcher.queue().needs_jobs() {
            return;
        }
        let mut window = self.plan.settings.parallelism.get() as usize;
        if self.dispatcher.is_guessing() && since(self.began_at, self.now) < PROBING {
            window = window.min(PROBES);
        }
        let held = self.active.values().filter(|active| active.holds_slot(&self.plan)).count();
        let open = self.active.values().filter(|active| active.worker.is_none()).count();
        let free = window.saturating_sub(held).min((2 * window + BACKLOG).saturating_sub(open));
        for idle in (1..=free).rev() {
            let Some(tests) = self.dispatcher.take(idle) else { break };
            let job = self.namer.name(self.ledger(), &tests);
            let active = ActiveJob::new(job.clone(), tests, Phase::Creating, self.now);
            self.effects.push(active.creation(false));
            self.closed.remove(&job);
            self.active.insert(job, active);
        }
    }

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
            self.give_way();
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
        // No Job at all could be made for a whole start timeout.
        if let Some(cause) = last.filter(|_| overdue) {
            self.dispatcher.stop(Stop::SharedFault(cause));
        }
    }

    /// Keeps the time for which creates have been obstructed, and returns what to tell the user.
    fn note_refusal(&mut self, refusal: Refusal) -> Option<Cause> {
        let throttle = &mut self.throttle;
        let will_make_room = |it: &ActiveJob| it.phase == Phase::Removing || it.state.job.is_some();
        let lists_work = self.listed_at > Some(mem::replace(&mut throttle.refused_at, self.now));
        let (cause, counts) = match refusal {
            Refusal::Denied(message) => (Cause::new(Reason::FailedCreate, message), false),
            Refusal::Quota(message) => (Cause::new(Reason::Quota, message), false),
            Refusal::Blocked(message) => {
                (Cause::new(Reason::Quota, message), !self.active.values().any(will_make_room))
            }
            Refusal::Unavailable(message) => (Cause::new(Reason::Unavailable, message), true),
            // One lost answer is nothing to speak of, and an outage has a patience of its own.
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

    /// Looks after the Jobs whose tests have yet to start.
    pub(super) fn tend_waiting(&mut self) {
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
        // After a refusal the Job controller backs off for up to a minute, while the room stands empty.
        if !over_quota.is_empty() && since(self.throttle.nudged_at, now) >= NUDGE_PAUSE {
            self.throttle.nudged_at = now;
            // Unlike `pods`, this quota counts finished pods too.
            if over_quota.iter().any(|(_, _, message)| message.contains("count/pods")) {
                self.give_way();
            }
            over_quota.sort();
            let count = 1 + mem::take(&mut self.throttle.freed);
            self.effects.extend(
                over_quota.into_iter().take(count).map(|(_, job, _)| Effect::Nudge { job }),
            );
        }
    }
}
