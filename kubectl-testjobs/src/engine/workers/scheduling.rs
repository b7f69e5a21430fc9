//! Decides when to spawn a worker, keeps each worker supplied with assignments, and drains spare
//! workers.
//!
//! To drain a worker is to send it no more assignments and tell it to exit. A part is a set of
//! tests with one image and framework, and each worker serves one part.

use std::time::Duration;

use jiff::Timestamp;

use super::worker::{Origin, Remaining, State, Worker};
use super::{Context, PoolEffect, WorkerPool};
use crate::engine::queue::{NextAssignment, Queue};
use crate::model::{PartId, WorkerId, since};
use crate::worker::{Command, LIFETIME};

/// A worker is sent more assignments when it has fewer seconds of work left than this, which is
/// enough to cover a round trip.
const LOW_SECONDS: f64 = 0.35;
/// A worker's queue is refilled to this many seconds or, near the end of the run, to the worker's
/// share of the remaining work.
const HIGH_SECONDS: f64 = 0.6;

/// When an assignment takes this much longer than expected, other workers steal the queue behind it.
const STEAL_MARGIN: Duration = Duration::from_millis(500);

/// After this long, an earlier driver's worker has begun or dropped all that it had queued.
const HANDOVER: Duration = Duration::from_secs(3);

impl WorkerPool {
    /// Whether the log of an earlier driver's worker may still show that a queued test has run. No
    /// test may start while this is true, or it could run twice.
    pub fn awaits_handover(&self, now: Timestamp) -> bool {
        self.workers.values().any(|worker| match worker.origin {
            Origin::Inherited { caught_up_at, .. } => {
                caught_up_at.is_none_or(|at| since(at, now) < HANDOVER)
            }
            Origin::Owned | Origin::Borrowed => false,
        })
    }

    /// The worker to spawn next, if one is needed. `most` is the pool's size, and `taken` has the
    /// numbers of the workers whose pods have not ended.
    pub fn next_to_spawn(&self, queue: &Queue, most: u32, taken: &[u32]) -> Option<WorkerId> {
        let number =
            (1..=most).find(|number| taken.len() < most as usize && !taken.contains(number))?;
        let counts = |part| {
            let available =
                self.workers.values().filter(|it| it.id.part == part && it.is_available());
            (available.clone().count(), available.filter(|worker| worker.is_idle()).count())
        };
        Some(WorkerId { part: queue.most_in_need(counts)?, number })
    }

    /// Sends assignments to the workers that need some, and drains the workers that are not needed.
    pub fn balance(&mut self, mut cx: Context<'_, '_>) -> Vec<(String, PoolEffect)> {
        self.supply(&mut cx);
        self.drain_spare(&mut cx);
        cx.effects
    }

    /// Refills the workers that are low on work, starting with the worker that will run out first.
    fn supply(&mut self, cx: &mut Context<'_, '_>) {
        let now = cx.now;
        let work_left = |worker: &Worker, below: f64| {
            let is_young =
                matches!(worker.state, State::Ready { since: at, .. } if since(at, now) < LIFETIME);
            worker.busy_for(now).filter(|&seconds| is_young && seconds < below)
        };
        let low = self.workers.values().filter(|worker| work_left(worker, LOW_SECONDS).is_some());
        let mut low: Vec<String> = low.map(|worker| worker.job.clone()).collect();
        let pool_size = cx.plan.settings.workers.map_or(1.0, |count| f64::from(count.get()));
        while !cx.dispatcher.is_stopping() {
            let need = |job: &String| {
                let (worker, queue) = (&self.workers[job], cx.dispatcher.queue());
                let part = Some(worker.id.part).filter(|&part| queue.backlog(part) > 0)?;
                let share =
                    queue.backlog_seconds(part).map_or(HIGH_SECONDS, |left| left / pool_size);
                work_left(worker, share.clamp(LOW_SECONDS, HIGH_SECONDS))
            };
            let needs = low.iter().enumerate().filter_map(|(at, job)| Some((need(job)?, at)));
            let Some((_, at)) = needs.min_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            if self.assign(&low[at], cx).is_none() {
                low.swap_remove(at);
            }
        }
    }

    /// Sends one assignment to a worker. Returns `None` if the queue has no test for that worker.
    fn assign(&mut self, job: &str, cx: &mut Context<'_, '_>) -> Option<()> {
        let (part, own) = (self.workers[job].id.part, self.workers[job].last_test());
        let others = self.workers.values().filter(|it| it.job != job && it.id.part == part);
        let busy_seconds = others.clone().filter_map(|it| it.busy_for(cx.now)).sum();
        let NextAssignment { tests, seconds, last } = cx.dispatcher.take_assignment(
            part,
            own,
            others.filter_map(Worker::last_test),
            busy_seconds,
        )?;

        let worker = self.workers.get_mut(job)?;
        if let State::Ready { last_test, .. } = &mut worker.state {
            *last_test = Some(last);
        }
        if worker.is_idle() {
            worker.active_at = cx.now;
        }
        let attempts = cx.dispatcher.attempts_of(&tests);
        let assignment = worker.prefetched.push(tests, attempts, seconds);
        let expected = Duration::try_from_secs_f64(seconds.unwrap_or(0.0)).unwrap_or(LIFETIME);
        let steal_after = expected.min(LIFETIME).mul_f64(1.2) + STEAL_MARGIN;
        cx.send(
            job,
            Command::Run { assignment, generation: worker.prefetched.generation(), steal_after },
        );
        Some(())
    }

    /// Drains or removes the idle workers that are not needed or have reached their [`LIFETIME`].
    /// An idle worker stays while another worker of its part has a queue that could be stolen.
    ///
    /// Also tells a waiting pytest process when no test follows, so that it can finish its
    /// teardown.
    fn drain_spare(&mut self, cx: &mut Context<'_, '_>) {
        let has_queue =
            |it: &&Worker| !it.prefetched.is_empty() && !matches!(it.state, State::Stopping { .. });
        let may_steal: Vec<PartId> =
            self.workers.values().filter(has_queue).map(|it| it.id.part).collect();
        for worker in self.workers.values_mut() {
            if let Some(running) =
                worker.running.as_mut().filter(|it| it.remaining == Remaining::AwaitsNext)
            {
                running.remaining = Remaining::Finishing;
                if worker.prefetched.is_empty() {
                    cx.send(&worker.job, Command::Rest(running.assignment.number));
                }
            }
            let part = worker.id.part;
            let is_old = matches!(worker.state, State::Ready { since: at, .. } if since(at, cx.now) >= LIFETIME);
            let has_work = cx.dispatcher.queue().earliest(part, worker.last_test()).is_some();
            let is_needed = !is_old && (has_work || may_steal.contains(&part));
            match (&worker.state, worker.origin) {
                _ if is_needed || !worker.is_available() || !worker.is_idle() => {}
                (State::Ready { .. }, _) => worker.drain(cx),
                (_, Origin::Borrowed) => cx.ask(&worker.job, PoolEffect::GiveBack),
                _ => cx.ask(&worker.job, PoolEffect::Remove),
            }
        }
    }
}
