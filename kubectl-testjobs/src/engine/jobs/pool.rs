//! Connects the worker pool to the Jobs that its workers run in. The pool decides what should
//! happen to each worker, and this file applies those decisions to the Jobs.

use super::Engine;
use super::active::{ActiveJob, Phase};
use crate::engine::protocol::Effect;
use crate::engine::workers::{self, PoolEffect, PoolEvent};
use crate::model::{End, Notice, Work};

impl Engine<'_> {
    /// Passes an event of one worker to the pool, and applies the effects that the pool returns.
    pub(super) fn tell_pool(&mut self, job: &str, event: PoolEvent<'_>) {
        let Some(active) = self.active.get(job) else { return };
        let cx = workers::Context::new(&self.plan, &mut self.dispatcher, self.now);
        let effects = self.pool.step(job, &active.state, event, cx);
        self.apply_pool_effects(effects);
    }

    /// Lets the pool send assignments and drain spare workers.
    pub(super) fn balance_pool(&mut self) {
        let effects =
            self.pool.balance(workers::Context::new(&self.plan, &mut self.dispatcher, self.now));
        self.apply_pool_effects(effects);
    }

    /// Creates the Jobs of as many workers as the pool needs.
    pub(super) fn spawn_workers(&mut self) {
        let Some(most) = self.plan.settings.workers else { return };
        let open = self.active.values().filter(|active| active.state.test_is_open());
        let mut taken: Vec<u32> = open.filter_map(|active| Some(active.worker()?.number)).collect();
        while let Some(id) = self.pool.next_to_spawn(self.dispatcher.queue(), most.get(), &taken) {
            taken.push(id.number);
            self.workers_spawned += 1;
            let serial = self.began_at.as_nanosecond().unsigned_abs() << 32 | self.workers_spawned;
            let job = self.namer.worker(id.number, serial);
            let active = ActiveJob::new(
                &self.plan,
                job.clone(),
                Work::Worker(id),
                Phase::Creating,
                self.now,
            );
            self.effects.push(active.creation(false));
            self.pool.add(&job, id, self.now);
            self.active.insert(job, active);
        }
    }

    fn apply_pool_effects(&mut self, effects: Vec<(String, PoolEffect)>) {
        for (job, effect) in effects {
            match effect {
                PoolEffect::Perform(effect) => self.effects.push(effect),
                PoolEffect::CannotStart(cause) => {
                    self.count_start_failure(cause, self.active[&job].subject)
                }
                PoolEffect::FallBackToJobs(_) if self.dispatcher.is_stopping() => {}
                PoolEffect::FallBackToJobs(cause) => {
                    self.effects.push(Effect::Notify(Notice::WithoutWorkers(cause)))
                }
                PoolEffect::Announce(cause) => {
                    self.change(&job, |active, cx| active.announce(cause, cx))
                }
                PoolEffect::Requeue(tests) => {
                    self.change(&job, |active, _| active.again.extend(tests))
                }
                PoolEffect::End(end) => {
                    self.change(&job, |active, cx| active.end(active.state.ending(end), cx))
                }
                PoolEffect::ProcessExited(code) => self.change(&job, |active, cx| {
                    active.leave_pod();
                    if active.phase == Phase::Live {
                        active.end(active.state.ending(End::Exited(code)), cx);
                    }
                }),
                PoolEffect::Done => self.change(&job, ActiveJob::end_ahead_of_status),
                PoolEffect::GiveBack => {
                    self.change(&job, |active, _| active.phase = Phase::Returned)
                }
                PoolEffect::Discard => {
                    self.change(&job, |active, _| active.phase = Phase::Unwanted)
                }
                // A Job whose create request is in flight is removed after that request is
                // answered.
                PoolEffect::Remove if self.active[&job].phase == Phase::Creating => {}
                PoolEffect::Remove => self.change(&job, ActiveJob::close),
            }
        }
    }
}
