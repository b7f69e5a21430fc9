//! Follows a worker's assignments through its log, and gives their results to the dispatcher.
//!
//! An assignment is a numbered list of tests. Log rotation can remove an assignment's result before
//! the driver reads it. A worker therefore repeats its failures later in the log, and an assignment
//! with a missing result runs again only if it is not among those failures.

use jiff::Timestamp;

use super::worker::{Missing, Remaining, Running, State, Worker};
use super::{Context, PoolEffect};
use crate::engine::grade::{Ended, Evidence, Measured};
use crate::engine::protocol::Effect;
use crate::journal::assignment_name;
use crate::model::{
    Began, Cause, Checks, End, Execution, Fault, FrameworkConfig, InterruptionWindow, Notice,
    Reason,
};
use crate::observe::{JobState, is_own_exit};
use crate::worker::{Assignment, AssignmentEnd};

/// What a worker's log says of an assignment that is over.
pub struct Finish {
    pub end: AssignmentEnd,
    pub at: Option<Timestamp>,
    pub evidence: Evidence,
    /// The worker has no teardown or closing hook left to run.
    pub nothing_pending: bool,
}

impl Worker {
    /// Records that the worker has begun an assignment, which means that all earlier assignments
    /// are over.
    pub(super) fn began(
        &mut self,
        assignment: Assignment,
        at: Option<Timestamp>,
        cx: &mut Context<'_, '_>,
    ) {
        self.mark_missing(assignment.number.saturating_sub(1));
        let mut running = if let Some((_, seconds)) = self.prefetched.pop(assignment.number) {
            Running {
                remaining: seconds.map_or(Remaining::Unknown, Remaining::Seconds),
                ..Running::new(assignment, true, cx.now)
            }
        } else {
            // An earlier driver sent the assignment, perhaps long ago.
            let is_current = cx.dispatcher.claim_assignment(&assignment);
            Running::new(assignment, is_current, at.map_or(cx.now, |at| at.min(cx.now)))
        };
        running.began_at = at;
        if running.is_current {
            let started =
                Notice::Started { job: self.job.clone(), tests: running.assignment.tests.clone() };
            cx.ask(&self.job, PoolEffect::Perform(Effect::Notify(started)));
        }
        (self.running, self.active_at, self.session.has_begun) = (Some(running), cx.now, true);
    }

    /// Records that the running assignment has ended, and stores its result unless the log has lost
    /// that.
    pub(super) fn ended(&mut self, finish: Finish, seen: &JobState, cx: &mut Context<'_, '_>) {
        let Some(running) = self.running.take() else { return };
        self.active_at = cx.now;
        if finish.end == AssignmentEnd::Lost {
            let running = Running { partial_log: Some(finish.evidence), ..running };
            self.session.missing.push(Missing::Begun(Box::new(running), finish.at));
        } else {
            self.finish(&running, &finish, seen, cx);
        }
    }

    /// The worker has dropped its prefetch queue, because its assignment takes longer than expected.
    pub(super) fn yielded(&mut self, generation: u32, cx: &mut Context<'_, '_>) {
        if generation == self.prefetched.generation() {
            self.running.iter_mut().for_each(|running| running.remaining = Remaining::Unknown);
            if let (State::Ready { last_test, .. }, Some(running)) =
                (&mut self.state, &self.running)
            {
                *last_test = running.assignment.tests.last().copied();
            }
            cx.dispatcher.put_back(self.prefetched.drop_all());
        }
    }

    /// Stores a failure that the worker has repeated, after the log lost the original report.
    pub(super) fn recover_failure(
        &mut self,
        assignment: Assignment,
        end: AssignmentEnd,
        seen: &JobState,
        cx: &mut Context<'_, '_>,
    ) {
        self.mark_missing(assignment.number);
        self.session.has_begun = true;
        let position = self.session.missing.iter().position(|it| it.number() == assignment.number);
        let mut running = match position.map(|at| self.session.missing.remove(at)) {
            Some(Missing::Begun(running, _)) => *running,
            Some(Missing::Unseen(assignment)) => Running::new(assignment, true, cx.now),
            None => {
                let is_current = cx.dispatcher.claim_assignment(&assignment);
                Running::new(assignment, is_current, cx.now)
            }
        };
        let finish = Finish { end, at: None, evidence: running.take_log(), nothing_pending: false };
        self.finish(&running, &finish, seen, cx);
    }

    /// Reschedules the assignments up to this number whose results are missing. The worker has
    /// already repeated every failure among them.
    pub(super) fn requeue_missing(
        &mut self,
        number: u32,
        seen: &JobState,
        cx: &mut Context<'_, '_>,
    ) {
        self.mark_missing(number);
        for missing in std::mem::take(&mut self.session.missing) {
            match missing {
                Missing::Unseen(assignment) => cx.dispatcher.put_back(assignment.tests),
                Missing::Begun(mut running, at) => {
                    let (end, evidence) = (AssignmentEnd::Lost, running.take_log());
                    self.finish(
                        &running,
                        &Finish { end, at, evidence, nothing_pending: false },
                        seen,
                        cx,
                    );
                }
            }
        }
    }

    /// Records that the queued assignments up to this number are over, although the log has not
    /// shown them.
    fn mark_missing(&mut self, number: u32) {
        while let Some((assignment, _)) = self.prefetched.pop(number) {
            self.session.missing.push(Missing::Unseen(assignment));
        }
    }

    /// Works out how an assignment ended, and stores the result. A worker whose container has run
    /// out of memory gets no more assignments.
    fn finish(
        &mut self,
        running: &Running,
        finish: &Finish,
        seen: &JobState,
        cx: &mut Context<'_, '_>,
    ) {
        let limit = cx.plan.part_timeout(self.id.part);
        let exit_code =
            if let AssignmentEnd::Exited(code) = finish.end { Some(code) } else { None };
        let (cause, interruption) = interruption(finish, seen).unzip();
        let interrupted = |reason, message| End::Interrupted(Cause::new(reason, message));
        let end = match (finish.end, cause) {
            (_, Some(cause)) => End::Interrupted(cause),
            (AssignmentEnd::Lost, _) => {
                interrupted(Reason::Lost, "the worker's log has lost the test's result")
            }
            (AssignmentEnd::Unable, _) => {
                interrupted(Reason::StartError, "the worker could not start the test")
            }
            _ if running.assignment.tests.len() == 1 && running.outlasted(finish.at, limit) => {
                End::TimedOut(Cause::timeout(limit))
            }
            (AssignmentEnd::OutOfMemory, _) => End::OutOfMemory,
            (AssignmentEnd::Exited(code), _) => End::Exited(code),
        };
        // Only a resident worker runs all its assignments in one process, where they share fixtures
        // and the checks at the end of that process.
        let framework = cx.plan.part(self.id.part).framework.as_ref();
        let is_resident = framework.is_some_and(FrameworkConfig::has_resident);
        // Such a worker also delivers its coverage data only at that end.
        let is_pending = !finish.nothing_pending || finish.evidence.coverage != Measured::Nothing;
        let checks = if is_resident && is_pending { Checks::Pending } else { Checks::Passed };
        let pod = seen.execution(&self.job, seen.pods().next_back().map(|pod| &pod.view));
        let facts = Execution { exit_code, checks, ..running.facts(pod, finish.at) };
        let ended = Ended::new(facts, &running.assignment.tests, &end, &finish.evidence);
        self.store(running, Ended { interruption, ..ended }, cx);

        self.session.has_failed |= is_resident && exit_code != Some(0);
        self.session.ran_out_of_memory |= finish.end == AssignmentEnd::OutOfMemory;
        if self.session.ran_out_of_memory && matches!(self.state, State::Ready { .. }) {
            self.enter(State::Draining { error: None }, cx.now);
        }
    }

    /// Gives an assignment's result to the dispatcher.
    ///
    /// An assignment that is not its tests' current attempt gives them no outcome. Its fault is
    /// still stored, unless the journal already shows that fault or a failure of those tests.
    pub(super) fn store(&self, running: &Running, ended: Ended<'_>, cx: &mut Context<'_, '_>) {
        if running.is_current {
            return cx
                .dispatcher
                .ended(Ended { follows_failure: self.session.has_failed, ..ended });
        }
        let (ledger, name) = (cx.dispatcher.ledger(), &ended.facts.name);
        let attempts = || ended.tests.iter().flat_map(|&test| ledger.attempts(test));
        if let Some(cause) = ended.end.fault()
            && !attempts().any(|(it, outcome)| it.name == *name || outcome.verdict.is_failure())
            && !ledger.open_faults().any(|it| it.execution.name == *name)
        {
            let fault = Some(Fault { cause, suspects: ended.tests.to_vec() });
            let (log, checks) = (ended.evidence.log, Checks::Unproven);
            cx.dispatcher.store(Execution { log, fault, checks, ..ended.facts });
        }
    }
}

/// The interruption of the worker's pod, if that may have begun before the assignment ended. A
/// sidecar can be stopped before the worker gets its signal, so even an assignment that ended
/// normally may have been affected.
fn interruption(finish: &Finish, seen: &JobState) -> Option<(Cause, InterruptionWindow)> {
    let pod = seen.pods().next_back()?;
    let began @ Began::Between(from, to) = seen.interruption_window(pod)?.began else {
        return None;
    };
    let has_failed = match finish.end {
        AssignmentEnd::Exited(code) => is_own_exit(code),
        end => end == AssignmentEnd::OutOfMemory,
    };
    let exit_in_doubt = has_failed && finish.at.is_none_or(|at| at < to);
    let cause = &pod.interruption()?.cause;
    finish
        .at
        .is_none_or(|at| at >= from)
        .then(|| (cause.clone(), InterruptionWindow { began, exit_in_doubt }))
}

impl Running {
    /// Takes the output of an assignment whose end is not in the log.
    pub(super) fn take_log(&mut self) -> Evidence {
        self.partial_log
            .take()
            .unwrap_or_else(|| Evidence { log_incomplete: true, ..Evidence::default() })
    }

    /// The assignment's execution without its outcomes. `worker` has the facts of the worker's pod.
    pub(super) fn facts(&self, mut worker: Execution, finished_at: Option<Timestamp>) -> Execution {
        // Only the first assignment waited for the pod to be created.
        worker.pod.created_at.take_if(|_| self.assignment.number > 1);
        Execution {
            name: assignment_name(&worker.pod.job, self.assignment.number),
            started_at: self.began_at,
            finished_at: self.began_at.and(finished_at.max(self.began_at)),
            ..worker
        }
    }
}
