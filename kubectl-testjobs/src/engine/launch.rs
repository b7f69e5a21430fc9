//! Starts Jobs as the window and the cluster allow.

use std::fmt::Write;
use std::mem;
use std::time::Duration;

use jiff::Timestamp;
use testjobs_common::naming::{RunId, job_name};

use super::Engine;
use super::attempt::{Attempt, Phase};
use super::judge::How;
use super::observe::{Cause, JobView, ObstacleKind};
use super::protocol::{Effect, Refusal};
use crate::plan::TestId;
use crate::record::{Ledger, Stop};
use crate::time::since;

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

/// Gives every driver of a run the same name for the same attempt, so none is made twice.
#[derive(Clone, Debug)]
pub struct Namer {
    pub run: RunId,
    /// Sets this run apart from an earlier one with its id.
    pub record_uid: String,
}

impl Namer {
    /// The name of the Job for the next attempt at `tests`.
    pub fn name(&self, ledger: &Ledger, tests: &[TestId]) -> String {
        let mut identity = self.record_uid.clone();
        for &test in tests {
            let _ = write!(identity, " {}.{}", test.0, ledger.outcomes(test).count());
        }
        // A batch, and so its log, is not named after one of its tests.
        let title = if let &[test] = tests { &ledger.plan().test(test).name } else { "batch" };
        job_name(&self.run, title, &identity)
    }

    /// Whether `job` is that Job. Only the hash counts: record 1 named a batch after its first test.
    pub fn is_name(&self, job: &str, ledger: &Ledger, tests: &[TestId]) -> bool {
        job.rsplit('-').next() == self.name(ledger, tests).rsplit('-').next()
    }
}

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
        if self.stopping || self.listed_at.is_none() {
            return;
        }
        // One refused create at a time finds out whether the cluster takes Jobs again.
        if let Some(attempt) =
            self.attempts.values_mut().find(|attempt| attempt.phase == Phase::Deferred)
        {
            if since(self.throttle.retried_at, self.now) >= self.throttle.pause {
                self.throttle.retried_at = self.now;
                self.throttle.pause = (self.throttle.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
                attempt.phase = Phase::Creating;
                let (job, tests) = (attempt.job.clone(), attempt.tests.clone());
                self.effects.push(Effect::Create { job, tests, repeated: true });
            }
            return;
        }
        if self.queue.is_empty() {
            return;
        }
        let mut window = self.plan.settings.parallelism.get() as usize;
        if self.queue.is_guessing() && since(self.began_at, self.now) < PROBING {
            window = window.min(PROBES);
        }
        let held = self.attempts.values().filter(|attempt| attempt.holds_slot(&self.plan)).count();
        let free = window
            .saturating_sub(held)
            .min((2 * window + BACKLOG).saturating_sub(self.attempts.len()));
        for idle in (1..=free).rev() {
            let Some(tests) = self.queue.pop(idle) else { break };
            let job = self.namer.name(self.ledger, &tests);
            self.effects.push(Effect::Create {
                job: job.clone(),
                tests: tests.clone(),
                repeated: false,
            });
            self.closed.remove(&job);
            self.attempts.insert(job.clone(), Attempt::new(job, tests, Phase::Creating, self.now));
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
        if self.attempts.get(job).is_none_or(|attempt| attempt.phase != Phase::Creating) {
            return;
        }
        let is_denied = matches!(refusal, Refusal::Denied(_));
        let cause = self.note_refusal(refusal);
        let limit = self.plan.settings.start_timeout;
        let overdue = self.throttle.obstructed_since.is_some_and(|at| since(at, self.now) >= limit);
        let last = cause.clone().filter(|_| is_denied || overdue);
        let last = last.map(|cause| Cause::new("FailedCreate", cause.message));
        self.update(job, |attempt, cx| {
            attempt.phase = Phase::Deferred;
            match (last.clone(), cause) {
                (Some(last), _) => attempt.end(attempt.seen.ending(How::CannotStart(last)), cx),
                (None, Some(cause)) => attempt.announce(cause, cx),
                (None, None) => {}
            }
        });
        // No Job at all could be made for a whole start timeout.
        if let Some(Cause { reason, message }) = last.filter(|_| overdue) {
            self.stop(Stop::SharedFault { reason, message });
        }
    }

    /// Keeps the time for which creates have been obstructed, and returns what to tell the user.
    fn note_refusal(&mut self, refusal: Refusal) -> Option<Cause> {
        let throttle = &mut self.throttle;
        let will_make_room = |it: &Attempt| it.phase == Phase::Removing || it.seen.job.is_some();
        let lists_work = self.listed_at > Some(mem::replace(&mut throttle.refused_at, self.now));
        let (cause, counts) = match refusal {
            Refusal::Denied(message) => (Cause::new("FailedCreate", message), false),
            Refusal::Quota(message) => (Cause::new("Quota", message), false),
            Refusal::Blocked(message) => {
                (Cause::new("Quota", message), !self.attempts.values().any(will_make_room))
            }
            Refusal::Unavailable(message) => (Cause::new("Unavailable", message), true),
            // One lost answer is nothing to speak of, and an outage has a patience of its own.
            Refusal::NoAnswer => {
                if self.listed_at.is_none_or(|at| since(at, self.now) > OUTAGE) {
                    throttle.obstructed_since = None;
                    return None;
                }
                let start = *throttle.obstructed_since.get_or_insert(self.now);
                let lasts = lists_work && since(start, self.now) >= UNANSWERED;
                let general = || Cause::new("Unanswered", NO_ANSWER);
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
        let holds_room = |attempt: &Attempt| {
            attempt.seen.all_pods().any(|pod| pod.is_active() && pod.view.node.is_some())
        };
        let run_holds_room = self.attempts.values().any(holds_room);
        let mut unexplained = false;
        let mut over_quota = Vec::new();
        for attempt in self.attempts.values_mut().filter(|attempt| attempt.phase == Phase::Live) {
            let seen = &mut attempt.seen;
            seen.excuse_wait(run_holds_room, now);
            let created = seen.job.as_ref().map_or(now, |job| job.created);
            unexplained |= seen.waits_unexplained() && since(created, now) >= DIAGNOSE_AFTER;
            if let Some(obstacle) =
                seen.obstacle().filter(|obstacle| obstacle.kind == ObstacleKind::Quota)
            {
                over_quota.push((created, attempt.job.clone(), obstacle.cause.message));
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
