//! Decides what a worker's exit means for the assignment that the worker was running, and for the
//! run.
//!
//! A fault is a bad end of a process, such as a non-zero exit code or a timeout. A fault that no
//! assignment is blamed for is stored with the worker's exit, so that it cannot go unnoticed.

use std::time::Duration;

use jiff::Timestamp;

use super::worker::{Origin, Running, State, Worker};
use super::{Context, PoolEffect, WorkerPool};
use crate::engine::grade::{Ended, Evidence};
use crate::engine::protocol::Effect;
use crate::journal::Stop;
use crate::model::{Cause, Checks, End, Execution, Fault, Notice, Reason};
use crate::observe::{Ending, JobState};
use crate::worker::UNFIT_IMAGE;

/// Part of the container runtime's error when a command needs `sh` and the image has none.
pub const NO_SHELL: &str = r#""sh": executable file not found"#;

/// After this many workers in a row have failed at start-up, a part's tests run in Jobs.
const MOST_START_FAILURES: u32 = 3;

impl WorkerPool {
    /// Removes a worker that has ended from the pool, and stores its exit.
    pub(super) fn exited(
        &mut self,
        job: &str,
        seen: &JobState,
        ending: Ending,
        evidence: &Evidence,
        cx: &mut Context<'_, '_>,
    ) {
        let Some(mut worker) = self.workers.remove(job) else { return };
        worker.store_exit(seen, &ending, evidence, cx);
        if !worker.session.has_begun && !worker.is_inherited() && !cx.dispatcher.is_stopping() {
            self.failed_at_start(&worker, ending.end, evidence, cx);
        }
    }

    /// Handles a worker that ended before it began any assignment. Stops the run if the image
    /// cannot run workers, and falls back to Jobs if workers keep failing.
    fn failed_at_start(
        &mut self,
        worker: &Worker,
        end: End,
        evidence: &Evidence,
        cx: &mut Context<'_, '_>,
    ) {
        let (part, pool_size) = (worker.id.part, cx.plan.settings.workers.map_or(1, u32::from));
        let error =
            if let State::Stopping { error, .. } = &worker.state { error.as_ref() } else { None };
        let last_line = error
            .or(evidence.tail.as_ref())
            .and_then(|text| text.lines().next_back())
            .unwrap_or_default();
        let unusable_image = |message: &str| {
            Stop::SharedFault(Cause::new(Reason::StartError, format!("--workers: {message}")))
        };
        // The limit is `MOST_START_FAILURES * pool_size`. A failed process weighs `pool_size`, and
        // a pod that cannot start reaches the limit at once. An interruption weighs only 1, because
        // the loss of one node can interrupt all workers.
        let (cause, weight) = match end {
            End::CannotStart(cause) if cause.message.contains(NO_SHELL) => {
                return cx.dispatcher.stop(unusable_image("the image has no sh on its PATH"));
            }
            End::Exited(UNFIT_IMAGE) => return cx.dispatcher.stop(unusable_image(last_line)),
            End::CannotStart(cause) => {
                if let Some(tail) =
                    evidence.tail.clone().filter(|_| cause.reason == Reason::SetupFailed)
                {
                    let notice = Effect::Notify(Notice::WorkerSetupFailed { tail });
                    cx.ask(&worker.job, PoolEffect::Perform(notice));
                }
                cx.ask(&worker.job, PoolEffect::CannotStart(cause.clone()));
                (cause, MOST_START_FAILURES * pool_size)
            }
            // The worker was drained with nothing left to do.
            End::Exited(0)
                if cx.dispatcher.queue().backlog(part) == 0
                    && !worker.prefetched.was_ever_used() =>
            {
                return;
            }
            // Such failures rule out nodes, so they cannot go on for ever.
            End::WrongImage(cause) if cause.reason != Reason::ImageChanged => return,
            End::Interrupted(cause) | End::WrongImage(cause) => (cause, 1),
            end => {
                let how = end.fault().map_or_else(|| "ended".into(), |it| it.message);
                (
                    Cause::new(Reason::WorkerFailed, format!("the last worker {how}: {last_line}")),
                    pool_size,
                )
            }
        };
        let count = self.start_failures.entry(part).or_default();
        *count = count.saturating_add(weight);
        let is_ready = |it: &Worker| it.id.part == part && matches!(it.state, State::Ready { .. });
        if *count >= MOST_START_FAILURES.saturating_mul(pool_size)
            && !self.workers.values().any(is_ready)
        {
            self.start_failures.remove(&part);
            cx.dispatcher.abandon_workers(part);
            cx.ask(&worker.job, PoolEffect::FallBackToJobs(cause));
        }
    }
}

impl Worker {
    /// Stores the assignment that the exit cut short, and then the exit itself. The exit has a fault
    /// if the worker failed and no assignment is blamed for that.
    fn store_exit(
        &mut self,
        seen: &JobState,
        ending: &Ending,
        evidence: &Evidence,
        cx: &mut Context<'_, '_>,
    ) {
        self.requeue_missing(0, seen, cx);
        let Ending { end, pod, interruption } = ending;
        let mut facts = seen.execution(&self.job, pod.as_ref());
        facts.pod.worker = Some(self.id.number);
        facts.finished_at = facts.finished_at.or(facts.started_at.map(|start| start.max(cx.now)));

        // A queued assignment is a suspect, because the log may have lost its beginning.
        let mut suspects = self.prefetched.drop_all();
        cx.ask(&self.job, PoolEffect::Requeue(suspects.clone()));
        let may_have_run_tests = self.session.has_begun
            || self.prefetched.was_ever_used()
            || matches!(self.origin, Origin::Inherited { was_attached: true, .. });
        // The driver's own timeout explains the exit, even if the slow assignment had ended by the
        // time that the log was read.
        let timed_out = matches!(
            (end, &self.state),
            (End::TimedOut(_), State::Stopping { timed_out: true, .. })
        );
        // A worker ends by itself long before its pod's deadline, unless a driver moves that to stop it.
        let was_stopped = matches!(end, End::TimedOut(_))
            && pod.as_ref().is_some_and(|it| it.interruption.is_some());
        let mut is_explained = !may_have_run_tests
            || was_stopped
            || timed_out
            || (self.session.ran_out_of_memory && *end == End::OutOfMemory);
        let is_clean = *end == End::Exited(0) && self.running.is_none();

        if let Some(mut running) = self.running.take() {
            // If the assignment had ended, the log's last frames would show that, even if its
            // output was too large to keep.
            let has_hung = timed_out && running.partial_log.is_some() && !evidence.log_incomplete;
            let (log, limit) = (running.take_log(), cx.plan.part_timeout(self.id.part));
            let own_end = running.cut_short(end, has_hung, &log, facts.finished_at, limit);
            // With part of the log unread, the worker may have failed in a later assignment.
            is_explained |= !log.log_incomplete;
            suspects.clone_from(&running.assignment.tests);
            let own_facts = running.facts(facts.clone(), facts.finished_at);
            let ended = Ended::new(own_facts, &running.assignment.tests, &own_end, &log);
            self.store(&running, Ended { interruption: *interruption, ..ended }, cx);
        }
        // An interruption never makes a worker exit with a code of its own, so such a code is a
        // fault.
        let own_exit = facts.exit_code.filter(|_| interruption.is_some_and(|it| it.exit_in_doubt));
        let fault = end.fault().or_else(|| End::Exited(own_exit?).fault());
        let fault = fault.map(|cause| evidence.problem().unwrap_or(cause));
        // Any other worker has its data in its assignments. What its own log has is from one of them.
        let is_resident = cx
            .plan
            .part(self.id.part)
            .framework
            .as_ref()
            .is_some_and(crate::model::FrameworkConfig::has_resident);
        cx.dispatcher.store(Execution {
            log: evidence.log,
            log_incomplete: evidence.log_incomplete,
            artifacts: evidence.artifacts,
            fault: fault.filter(|_| !is_explained).map(|cause| Fault { cause, suspects }),
            coverage: evidence.measurement(self.id.part, end).filter(|_| is_resident),
            checks: if is_clean { Checks::Passed } else { Checks::Unproven },
            ..facts
        });
    }
}

impl Running {
    /// How the assignment ended, given that its worker ended as `worker` says, at the time `at`, in
    /// the middle of the assignment.
    fn cut_short(
        &self,
        worker: &End,
        has_hung: bool,
        log: &Evidence,
        at: Option<Timestamp>,
        limit: Duration,
    ) -> End {
        let lost =
            || End::Interrupted(Cause::new(Reason::Lost, "the worker ended while the test ran"));
        match worker {
            End::Cancelled | End::Interrupted(_) | End::WrongImage(_) => worker.clone(),
            // The timeout stands unless the last read of the log showed progress that the driver
            // had missed.
            _ if has_hung && (self.progress_at.is_none() || self.outlasted(at, limit)) => {
                worker.clone()
            }
            // The assignment may have ended long before the worker did.
            _ if log.log_incomplete => lost(),
            End::TimedOut(_) | End::CannotStart(_) => lost(),
            // A worker that has lost its driver times an assignment out by itself.
            _ if self.outlasted(at, limit) => End::TimedOut(Cause::timeout(limit)),
            End::Exited(0) => lost(),
            End::OutOfMemory => End::OutOfMemory,
            End::Exited(_) | End::JobFailed(_) | End::WorkerFailed(_) => {
                let how = worker.fault().map(|it| it.message).unwrap_or_default();
                End::WorkerFailed(Cause::new(Reason::WorkerFailed, format!("its worker {how}")))
            }
        }
    }
}
