//! Starts Jobs as the window and the cluster allow.

use std::fmt::Write;
use std::time::Duration;

use jiff::Timestamp;
use testjobs_common::naming::{RunId, job_name};

use super::Engine;
use super::attempt::{Attempt, Phase};
use super::judge::How;
use super::observe::{Cause, JobView, ObstacleKind};
use super::protocol::{Effect, Refusal};
use crate::plan::TestId;
use crate::record::Ledger;
use crate::time::since;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// How many more Jobs than twice the window may be open while their evidence is saved.
const BACKLOG: usize = 50;

/// While automatic batches are a guess, only this many start, for at most this long. If the tests
/// turn out to be short, a few large batches then do in place of a pod for every slot.
const PROBES: usize = 4;
const PROBING: Duration = Duration::from_secs(10);

/// Events are read only for a Job that has waited this long with no visible cause...
const DIAGNOSE_AFTER: Duration = Duration::from_secs(2);
/// ...and no more often than this, since the server scans them all.
const DIAGNOSE_PAUSE: Duration = Duration::from_secs(5);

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
        job_name(&self.run, &ledger.plan().test(tests[0]).name, &identity)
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
                return self.see_job(view);
            }
            Err(refusal) => refusal,
        };
        if matches!(refusal, Refusal::Quota(_)) {
            self.give_way();
        }
        self.update(job, |attempt, cx| {
            // A watch may have shown the Job already.
            if attempt.phase != Phase::Creating {
                return;
            }
            attempt.phase = Phase::Deferred;
            let overdue =
                since(attempt.seen.waiting_since, cx.now) >= cx.plan.settings.start_timeout;
            let give_up = |message| How::CannotStart(Cause::new("FailedCreate", message));
            match refusal {
                Refusal::NoAnswer => attempt.seen.waiting_since = cx.now,
                Refusal::Quota(message) => {
                    attempt.seen.waiting_since = cx.now;
                    attempt.announce(Cause::new("Quota", message), cx);
                }
                Refusal::Unavailable(message) | Refusal::Blocked(message) if !overdue => {
                    attempt.announce(Cause::new("Unavailable", message), cx)
                }
                Refusal::Unavailable(message)
                | Refusal::Blocked(message)
                | Refusal::Denied(message) => {
                    attempt.end(attempt.seen.ending(give_up(message)), cx);
                }
            }
        });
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
            let count = 1 + std::mem::take(&mut self.throttle.freed);
            self.effects.extend(
                over_quota.into_iter().take(count).map(|(_, job, _)| Effect::Nudge { job }),
            );
        }
    }
}
