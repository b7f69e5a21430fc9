//! Hands the end of a turn, or of a whole worker, to the dispatcher.

use std::time::Duration;

use jiff::Timestamp;

use super::state::{History, Running, Stage};
use super::timeout;
use crate::engine::grade::{Ended, Evidence};
use crate::engine::jobs::{Engine, NO_SHELL};
use crate::engine::protocol::Effect;
use crate::journal::Stop;
use crate::model::{Cause, Disturbance, End, Execution, Notice, Reason, TestId, since};
use crate::observe::{Ending, PodTrack, TERMINATED};
use crate::worker::{TurnEnd, UNFIT_IMAGE};

/// After this many workers in a row that ended before any turn, a part does without. One that
/// the cluster took away counts less, since all of them can go with one node.
const BARREN: u32 = 3;

fn lost(message: &str) -> End {
    End::Interrupted(Cause::new(Reason::Lost, message))
}

impl Engine<'_> {
    pub(super) fn turn_ended(
        &mut self,
        job: &str,
        end: TurnEnd,
        at: Option<Timestamp>,
        evidence: &Evidence,
    ) {
        let Some(active) = self.active.get_mut(job) else { return };
        let Some(worker) = &mut active.worker else { return };
        let Some(running) = worker.running.take() else { return };
        worker.unchanged_since = self.now;
        if end == TurnEnd::OutOfMemory {
            worker.history = History::OutOfMemory;
            if worker.stage == Stage::Ready {
                worker.stage = Stage::Dismissed;
            }
        }
        let limit = self.plan.part_timeout(worker.id.part);
        let pod = active.state.pods().next_back();
        // A worker hears of its pod's end when its sidecars do, or after them.
        let disturbed = |pod: &PodTrack| match active.state.disturbance(pod) {
            Disturbance::From(from) if at.is_none_or(|at| at >= from) => {
                Some((pod.interruption()?.cause.clone(), Disturbance::From(from)))
            }
            _ => None,
        };
        let (cause, disturbance) = pod.and_then(disturbed).unzip();
        let exit_code = if let TurnEnd::Exited(code) = end { Some(code) } else { None };
        let end = match (end, cause) {
            (_, Some(cause)) => End::Interrupted(cause),
            (TurnEnd::Lost, _) => lost("the worker's log has lost its result"),
            (TurnEnd::Unable, _) => {
                End::Interrupted(Cause::new(Reason::StartError, "its worker could not start it"))
            }
            _ if running.outlasted(at, limit) => End::TimedOut(timeout(limit)),
            (TurnEnd::OutOfMemory, _) => End::OutOfMemory,
            (TurnEnd::Exited(code), _) => End::Exited(code),
        };
        let pod = active.state.execution(job, pod.map(|pod| &pod.view));
        let facts = Execution { exit_code, ..running.facts(pod, at) };
        let disturbance = disturbance.unwrap_or(Disturbance::None);
        if running.counts {
            let tests = &running.turn.tests;
            self.dispatcher.ended(Ended { facts, tests, end: &end, disturbance, evidence });
        }
    }

    /// `evidence` is of the lines that belong to no turn.
    pub(in crate::engine::jobs) fn worker_ended(
        &mut self,
        job: &str,
        ending: Ending,
        evidence: &Evidence,
    ) {
        let Some(active) = self.active.get_mut(job) else { return };
        let Some(worker) = &mut active.worker else { return };
        let Ending { end, pod, disturbance } = ending;
        let mut facts = active.state.execution(job, pod.as_ref());
        facts.pod.worker = Some(worker.id.number);
        facts.finished_at = facts.finished_at.or(facts.started_at.map(|start| start.max(self.now)));
        active.again.extend(worker.take_back(u32::MAX));
        let (part, history, running) = (worker.id.part, worker.history, worker.running.take());
        let (subject, inherited, trouble) =
            (worker.subject, worker.is_inherited(), worker.trouble.take());

        // A turn that was overdue may have ended by the time the log was read.
        let overdue = matches!(end, End::TimedOut(_)) && worker.stage == Stage::Overdue;
        let mut answered = history == History::NoTurn
            || overdue
            || (history == History::OutOfMemory && end == End::OutOfMemory);
        if let Some(running) = running {
            let limit = self.plan.part_timeout(part);
            let unread = Evidence { log_incomplete: true, ..Evidence::default() };
            let cut = running.cut.as_ref().unwrap_or(&unread);
            let turn_end = running.cut_short(&end, cut, facts.finished_at, limit);
            // With the end of the log unread, the worker may have failed in a later turn.
            answered |= !cut.log_incomplete;
            if running.counts {
                let turn = running.facts(facts.clone(), facts.finished_at);
                let (tests, end) = (&running.turn.tests, &turn_end);
                self.dispatcher.ended(Ended {
                    facts: turn,
                    tests,
                    end,
                    disturbance,
                    evidence: cut,
                });
            }
        }
        self.dispatcher.note(Execution {
            log: evidence.log,
            log_incomplete: evidence.log_incomplete,
            artifacts: evidence.artifacts,
            unexplained: failure(&end).filter(|_| !answered),
            ..facts
        });
        self.unwritten.push(job.to_owned());
        if history == History::NoTurn && !inherited && !self.dispatcher.is_stopping() {
            self.count_barren(subject, end, trouble.or(evidence.tail.clone()).as_deref());
        }
    }

    /// For a worker that ended before it began any turn. `said` is its last word.
    fn count_barren(&mut self, subject: TestId, end: End, said: Option<&str>) {
        let part = self.plan.test(subject).part;
        let workers = self.plan.settings.workers.map_or(1, u32::from);
        let said = said.and_then(|text| text.lines().next_back()).unwrap_or_default();
        let unfit = |message: &str| {
            Stop::SharedFault(Cause::new(Reason::StartError, format!("--workers: {message}")))
        };
        let (cause, weight) = match end {
            End::CannotStart(cause) if cause.message.contains(NO_SHELL) => {
                return self.dispatcher.stop(unfit("the image has no sh on its PATH"));
            }
            End::Exited(UNFIT_IMAGE) => return self.dispatcher.stop(unfit(said)),
            End::CannotStart(cause) => {
                self.count_start_failure(cause.clone(), subject);
                (cause, BARREN * workers)
            }
            // It was dismissed with nothing left to do.
            End::Exited(0) if self.dispatcher.queue().backlog(part) == 0 => return,
            // Each of these rules out a node, so they come to an end.
            End::Misplaced(cause) if cause.reason == Reason::WrongPlatform => return,
            End::Interrupted(cause) | End::Misplaced(cause) => (cause, 1),
            end => {
                let how = failure(&end).unwrap_or_else(|| "ended".into());
                (Cause::new(Reason::WorkerFailed, format!("the last one {how}: {said}")), workers)
            }
        };
        let count = self.barren_workers.entry(part).or_default();
        *count = count.saturating_add(weight);
        if *count >= BARREN.saturating_mul(workers)
            && !self.has_ready_worker(part)
            && !self.dispatcher.is_stopping()
        {
            self.barren_workers.remove(&part);
            self.dispatcher.abandon_workers(part);
            self.effects.push(Effect::Notify(Notice::WithoutWorkers(cause)));
        }
    }
}

/// How a worker failed by itself, if it did.
fn failure(end: &End) -> Option<String> {
    match end {
        End::Exited(0)
        | End::Interrupted(_)
        | End::CannotStart(_)
        | End::Misplaced(_)
        | End::Cancelled => None,
        End::Exited(code) => Some(format!("exited with code {code}")),
        End::OutOfMemory => Some("ran out of memory".into()),
        End::WorkerFailed(cause) | End::JobFailed(cause) | End::TimedOut(cause) => {
            Some(cause.message.clone())
        }
    }
}

impl Running {
    /// `worker` has those of its pod.
    fn facts(&self, mut worker: Execution, finished_at: Option<Timestamp>) -> Execution {
        // Only the first turn waited for the pod.
        worker.pod.created_at.take_if(|_| self.turn.number > 1);
        Execution {
            name: crate::journal::turn_name(&worker.pod.job, self.turn.number),
            started_at: self.began_at,
            finished_at: self.began_at.and(finished_at.max(self.began_at)),
            ..worker
        }
    }

    fn outlasted(&self, end: Option<Timestamp>, limit: Duration) -> bool {
        self.began_at.zip(end).is_some_and(|(start, end)| since(start, end) >= limit)
    }

    /// How it ended, given that its worker did so in the middle of it.
    fn cut_short(
        &self,
        worker: &End,
        log: &Evidence,
        at: Option<Timestamp>,
        limit: Duration,
    ) -> End {
        let gone = || lost("its worker ended in the middle of it");
        match worker {
            End::Cancelled | End::Interrupted(_) | End::Misplaced(_) => worker.clone(),
            // The turn may have ended long before the worker did.
            _ if log.log_incomplete => gone(),
            End::TimedOut(_) if self.timed_out => worker.clone(),
            End::TimedOut(_) | End::CannotStart(_) => gone(),
            // With no driver there, a worker gives up on a turn by itself.
            _ if self.outlasted(at, limit) => End::TimedOut(timeout(limit)),
            End::Exited(0 | TERMINATED) => gone(),
            End::OutOfMemory => End::OutOfMemory,
            End::Exited(_) | End::JobFailed(_) | End::WorkerFailed(_) => {
                let how = failure(worker).unwrap_or_default();
                End::WorkerFailed(Cause::new(Reason::WorkerFailed, format!("its worker {how}")))
            }
        }
    }
}
