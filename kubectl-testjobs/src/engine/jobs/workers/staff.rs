//! Starts workers, keeps each supplied with turns, and lets them go.

use std::time::Duration;

use super::state::{History, Outlook, Stage, Tenure, Worker};
use crate::engine::jobs::Engine;
use crate::engine::jobs::active::{ActiveJob, Phase};
use crate::engine::protocol::Effect;
use crate::engine::queue::NextTurn;
use crate::model::{PartId, TestId, WorkerId, since};
use crate::worker::{LIFETIME, Order, Turn};

/// A worker is sent more when it has less than this many seconds of work, which covers a round trip.
const LOW: f64 = 0.35;
/// It then gets up to this much, or near the end its share of what is left.
const HIGH: f64 = 0.6;

/// The turns behind one that takes this much longer than expected go to other workers.
const PATIENCE: Duration = Duration::from_millis(500);

impl Engine<'_> {
    /// Those that have not ended.
    fn live_workers(&self) -> impl Iterator<Item = (&String, &Worker)> + Clone {
        let open = |phase: &Phase| matches!(phase, Phase::Creating | Phase::Deferred | Phase::Live);
        let live = self.active.iter().filter(move |(_, active)| open(&active.phase));
        live.filter_map(|(job, active)| Some((job, active.worker.as_deref()?)))
    }

    pub(super) fn has_ready_worker(&self, part: PartId) -> bool {
        self.live_workers().any(|(_, it)| it.id.part == part && it.stage == Stage::Ready)
    }

    /// Nothing starts while the log of an earlier driver's worker may show that it has run.
    pub(in crate::engine::jobs) fn awaits_hand_over(&self) -> bool {
        self.active.values().any(|active| {
            let unread =
                matches!(active.phase, Phase::Creating | Phase::Live | Phase::Collecting(_));
            unread && active.worker.as_ref().is_some_and(|worker| worker.may_surprise(self.now))
        })
    }

    pub(in crate::engine::jobs) fn hire(&mut self) {
        let most = self.plan.settings.workers.map_or(0, u32::from);
        loop {
            let alive = self.active.values().filter(|it| it.state.test_is_open());
            let taken: Vec<u32> =
                alive.filter_map(|it| Some(it.worker.as_ref()?.id.number)).collect();
            let staff = |part| {
                let hired = self.live_workers().map(|(_, worker)| worker).filter(|worker| {
                    worker.id.part == part && matches!(worker.stage, Stage::Starting | Stage::Ready)
                });
                (hired.clone().count(), hired.filter(|worker| worker.is_idle()).count())
            };
            if taken.len() >= most as usize {
                return;
            }
            let Some(part) = self.dispatcher.queue().most_in_need(staff) else { return };
            let Some(number) = (1..=most).find(|number| !taken.contains(number)) else { return };
            self.workers_hired += 1;
            let serial = self.began_at.as_nanosecond().unsigned_abs() << 32 | self.workers_hired;
            let job = self.namer.worker(number, serial);
            let active =
                self.new_worker(&job, WorkerId { part, number }, Stage::Starting, Tenure::Own);
            self.effects.push(active.creation(false));
            self.active.insert(job, active);
        }
    }

    pub(in crate::engine::jobs) fn new_worker(
        &self,
        job: &str,
        id: WorkerId,
        stage: Stage,
        tenure: Tenure,
    ) -> ActiveJob {
        let subject = self.plan.ids().find(|&test| self.plan.test(test).part == id.part);
        let mut worker = Worker::new(id, subject.unwrap_or(TestId(0)), stage, tenure, self.now);
        // Its log may no longer show the turns that an earlier driver recorded.
        if worker.is_inherited() && self.ledger().executions().any(|it| it.pod.job == job) {
            worker.history = History::Turns;
        }
        let mut active = ActiveJob::new(job.to_owned(), Vec::new(), Phase::Creating, self.now);
        active.worker = Some(Box::new(worker));
        active
    }

    /// Gives turns to the workers that are about to run out, the nearest to that first.
    pub(in crate::engine::jobs) fn supply(&mut self) {
        let now = self.now;
        let wants = |worker: &Worker, below: f64| {
            let young = worker.connected_at.is_some_and(|at| since(at, now) < LIFETIME);
            worker.busy_for(now).filter(|&it| worker.stage == Stage::Ready && young && it < below)
        };
        let low = self.live_workers().filter(|(_, worker)| wants(worker, LOW).is_some());
        let mut low: Vec<String> = low.map(|(job, _)| job.clone()).collect();
        let workers = self.plan.settings.workers.map_or(1.0, |count| f64::from(count.get()));
        while !self.dispatcher.is_stopping() {
            let need = |job: &String| {
                let (worker, queue) = (self.active[job].worker.as_ref()?, self.dispatcher.queue());
                let part = Some(worker.id.part).filter(|&part| queue.backlog(part) > 0)?;
                let share = queue.backlog_seconds(part).map_or(HIGH, |left| left / workers);
                wants(worker, share.clamp(LOW, HIGH))
            };
            let needs = low.iter().enumerate().filter_map(|(at, job)| Some((need(job)?, at)));
            let Some((_, at)) = needs.min_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            if self.send_turn(&low[at]).is_none() {
                low.swap_remove(at);
            }
        }
    }

    fn send_turn(&mut self, job: &str) -> Option<()> {
        let &Worker { id, last, .. } = self.active[job].worker.as_deref()?;
        let others = self.active.values().filter(|it| it.job != job && it.phase == Phase::Live);
        let others = others.filter_map(|active| active.worker.as_ref()?.last);
        let NextTurn { tests, seconds, last } = self.dispatcher.take_turn(id.part, last, others)?;
        let attempts = self.attempts_of(&tests);
        let worker = self.active.get_mut(job)?.worker.as_mut()?;
        worker.turns_sent += 1;
        worker.last = Some(last);
        let turn = Turn { number: worker.turns_sent, tests, attempts };
        worker.hand_out(turn.clone(), seconds, self.now);
        let expected = Duration::try_from_secs_f64(seconds.unwrap_or(0.0)).unwrap_or(LIFETIME);
        let patience = expected.min(LIFETIME).mul_f64(1.2) + PATIENCE;
        let order = Order::Run { turn, hand: worker.hand_number, patience };
        self.effects.push(Effect::Order { job: job.to_owned(), order });
        Some(())
    }

    /// Answers the workers that got no turn. One stays while another may still give turns back.
    pub(in crate::engine::jobs) fn dismiss(&mut self) {
        let unanswered = |worker: &Worker| {
            worker.running.as_ref().is_some_and(|running| running.outlook == Outlook::Asks)
        };
        let is_spare = |worker: &Worker| {
            let part = worker.id.part;
            let may_return =
                || self.live_workers().any(|(_, it)| it.id.part == part && it.has_hand());
            let old = worker.connected_at.is_some_and(|at| since(at, self.now) >= LIFETIME);
            matches!(worker.stage, Stage::Starting | Stage::Ready)
                && worker.is_idle()
                && (old || (self.dispatcher.queue().backlog(part) == 0 && !may_return()))
        };
        let due = self.live_workers().filter(|(_, it)| unanswered(it) || is_spare(it));
        for job in due.map(|(job, _)| job.clone()).collect::<Vec<_>>() {
            self.update(&job, |active, cx| {
                let Some(worker) = &mut active.worker else { return };
                let has_hand = worker.has_hand();
                let mut order = |order| cx.effects.push(Effect::Order { job: job.clone(), order });
                if let Some(running) = &mut worker.running {
                    running.outlook = Outlook::Ending;
                    if !has_hand {
                        order(Order::Rest(running.turn.number));
                    }
                } else if worker.stage == Stage::Ready {
                    worker.enter(Stage::Dismissed, cx.now);
                    order(Order::Leave);
                } else if worker.tenure == Tenure::Lent {
                    active.phase = Phase::Returned;
                } else if active.phase != Phase::Creating {
                    active.close(cx);
                }
            });
        }
    }
}
