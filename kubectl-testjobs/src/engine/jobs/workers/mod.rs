//! Runs executions as the turns of workers. A worker's Job lives as any other does; this module
//! follows what its log says.

mod ending;
mod staff;
mod state;

use std::time::Duration;

use jiff::Timestamp;

use self::state::{History, Outlook, Running};
pub use self::state::{Stage, Tenure, Worker};
use super::Engine;
use super::active::{ActiveJob, Context, Phase};
use crate::engine::protocol::{Effect, News};
use crate::journal::Stop;
use crate::model::{Cause, End, Notice, Reason, TestId, brief, since};
use crate::worker::{COLLECTING, Order, Turn};

/// A worker that does not act on an order for this long has lost its driver's connection.
const DEAFNESS: Duration = Duration::from_secs(20);

/// How long a resident process may take to begin or to end before the user is told.
const SLOW_COLLECTING: Duration = Duration::from_secs(25);

/// How long a lent worker's turn may go on in a run that is stopped.
const LAST_TURN: Duration = Duration::from_millis(1500);

impl Engine<'_> {
    pub(super) fn hear(&mut self, job: &str, news: News) {
        let now = self.now;
        let listens = |it: &&mut ActiveJob| matches!(it.phase, Phase::Live | Phase::Collecting(_));
        let Some(worker) =
            self.active.get_mut(job).filter(listens).and_then(|it| it.worker.as_mut())
        else {
            return;
        };
        if let Stage::Inherited { greeted, .. } = &mut worker.stage {
            *greeted |= !matches!(news, News::CaughtUp);
        }
        match (news, &mut worker.stage) {
            (News::Ready, Stage::Starting) => worker.enter(Stage::Ready, now),
            (News::Leaving, Stage::Starting | Stage::Ready | Stage::Dismissed) => {
                worker.enter(Stage::Leaving, now)
            }
            (News::Detached(why), Stage::Starting | Stage::Ready) => {
                worker.trouble = why;
                worker.enter(Stage::Dismissed, now);
            }
            (News::CaughtUp, Stage::Inherited { caught_up, .. }) => *caught_up = Some(now),
            (News::Exited(code), _) if worker.tenure == Tenure::Lent => {
                worker.tenure = Tenure::Over;
                self.update(job, |active, cx| {
                    if active.phase == Phase::Live {
                        active.end(active.state.ending(End::Exited(code)), cx);
                    }
                });
            }
            (News::Refused(cause), _) => self.dispatcher.stop(Stop::SharedFault(cause)),
            (News::Began(turn, at), _) => self.turn_began(job, turn, at),
            (News::Ended { end, at, evidence }, _) => self.turn_ended(job, end, at, &evidence),
            (News::Cut(evidence), _) => {
                if let Some(running) = &mut worker.running {
                    running.cut = Some(evidence);
                }
            }
            (News::Over(number), _) => {
                let unseen = worker.take_back(number);
                self.dispatcher.put_back(unseen);
            }
            (News::Yielded(hand), _) if hand == worker.hand_number => {
                worker.hand_number += 1;
                worker.running.iter_mut().for_each(|running| running.outlook = Outlook::Unknown);
                let dropped = worker.take_back(u32::MAX);
                self.dispatcher.put_back(dropped);
            }
            (News::Wants(number), Stage::Ready) => {
                let asks = worker.running.iter_mut().filter(|it| it.turn.number == number);
                asks.for_each(|running| running.outlook = Outlook::Asks);
            }
            _ => {}
        }
    }

    fn attempts_of(&self, tests: &[TestId]) -> usize {
        tests.iter().map(|&test| self.ledger().outcomes(test).count()).sum()
    }

    fn turn_began(&mut self, job: &str, turn: Turn, at: Option<Timestamp>) {
        let is_next_attempt = self.dispatcher.are_waiting(&turn.tests)
            && self.attempts_of(&turn.tests) == turn.attempts;
        let Some(worker) = self.active.get_mut(job).and_then(|it| it.worker.as_mut()) else {
            return;
        };
        // The log has lost them.
        let unseen = worker.take_back(turn.number.saturating_sub(1));
        let sent = worker.begin(turn.number);
        if sent.is_none() && is_next_attempt {
            self.dispatcher.claim(&turn.tests);
        }
        self.dispatcher.put_back(unseen);
        let counts = sent.is_some() || is_next_attempt;
        if counts {
            let started = Notice::Started { job: job.to_owned(), tests: turn.tests.clone() };
            self.effects.push(Effect::Notify(started));
        }
        self.barren_workers.remove(&worker.id.part);
        worker.history = worker.history.max(History::Turns);
        worker.unchanged_since = self.now;
        worker.running = Some(Running {
            turn,
            counts,
            since: at.filter(|_| sent.is_none()).map_or(self.now, |at| at.min(self.now)),
            began_at: at,
            outlook: sent.unwrap_or(Outlook::Unknown),
            cut: None,
            timed_out: false,
        });
    }
}

fn timeout(limit: Duration) -> Cause {
    Cause::new(Reason::Timeout, format!("ran for more than {}", brief(limit)))
}

impl ActiveJob {
    /// For a run that is stopped: lets a lent worker leave, so that its pod need not be stopped.
    pub(super) fn may_be_spared(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(worker) = self.worker.as_mut().filter(|it| it.tenure == Tenure::Lent) else {
            return false;
        };
        match worker.stage {
            Stage::Starting => self.phase = Phase::Returned,
            Stage::Ready => {
                worker.enter(Stage::Dismissed, cx.now);
                cx.effects.push(Effect::Order { job: self.job.clone(), order: Order::Leave });
            }
            _ => return since(worker.unchanged_since, cx.now) < LAST_TURN,
        }
        true
    }

    /// Does what the time calls for, for a worker whose pod has not ended.
    pub(super) fn watch_worker(&mut self, cx: &mut Context<'_>) {
        let pod = self.state.pods().next_back();
        let Some(worker) = &mut self.worker else { return };
        let unused = match worker.stage {
            Stage::Inherited { caught_up: Some(_), greeted } => !greeted,
            Stage::Inherited { .. } => pod.is_none_or(|pod| !pod.view.has_log()),
            _ => false,
        };
        if unused {
            self.phase = Phase::Unwanted;
            return;
        }
        // The pod's own fate decides, if it is in doubt.
        let Some(pod) = pod.filter(|pod| pod.test_is_running()) else { return };
        if worker.connected_at.is_none() {
            (worker.connected_at, worker.unchanged_since) = (Some(cx.now), cx.now);
            let (job, pod) = (self.job.clone(), Box::new(pod.view.clone()));
            let (part, attach) = (worker.id.part, !worker.is_inherited());
            cx.effects.push(Effect::Connect { job, part, pod, attach });
        }
        if pod.view.mark.is_some() && matches!(worker.stage, Stage::Starting | Stage::Ready) {
            worker.enter(Stage::Dismissed, cx.now);
        }
        if pod.view.mark.is_some() || pod.view.node_silent {
            return;
        }
        let (limit, waited) =
            (cx.plan.part_timeout(worker.id.part), since(worker.unchanged_since, cx.now));
        let lost = |message: &str| End::Interrupted(Cause::new(Reason::Lost, message));
        let has_hand = worker.has_hand();
        let end = match (&mut worker.running, worker.stage) {
            (Some(running), _) if since(running.since, cx.now) >= limit => {
                running.timed_out = true;
                worker.stage = Stage::Overdue;
                End::TimedOut(timeout(limit))
            }
            (None, Stage::Starting) if waited >= limit.max(COLLECTING) => {
                lost("the worker did not get ready")
            }
            (None, Stage::Starting) if waited >= SLOW_COLLECTING => {
                let cause = Cause::new(Reason::Starting, "a worker is still collecting its tests");
                return self.announce(cause, cx);
            }
            (None, Stage::Ready) if has_hand && waited >= DEAFNESS => lost(DEAF),
            (None, Stage::Dismissed) if waited >= DEAFNESS => {
                lost(worker.trouble.as_deref().unwrap_or(DEAF))
            }
            (None, Stage::Leaving | Stage::Inherited { .. }) if waited >= limit.max(COLLECTING) => {
                End::TimedOut(timeout(limit.max(COLLECTING)))
            }
            (None, Stage::Leaving | Stage::Inherited { .. }) if waited >= SLOW_COLLECTING => {
                let cause = Cause::new(
                    Reason::Unfinished,
                    "a worker has run its last test, and has yet to end",
                );
                return self.announce(cause, cx);
            }
            _ => return,
        };
        self.end(self.state.ending(end), cx);
    }
}

const DEAF: &str = "the worker does not answer its orders";
