//! What a driver knows of one worker: where it came from, its state, and its assignments.
//!
//! An assignment is a numbered list of tests that the worker runs in one go.

use std::time::Duration;

use jiff::Timestamp;

use super::prefetch::PrefetchQueue;
use crate::engine::grade::Evidence;
use crate::engine::protocol::WorkerEvent;
use crate::model::{TestId, WorkerId, since};
use crate::worker::Assignment;

/// A pod that stays alive and runs one assignment after another.
#[derive(Debug)]
pub struct Worker {
    /// The name of the worker's Job.
    pub job: String,
    pub id: WorkerId,
    pub origin: Origin,
    pub state: State,
    /// When the worker last changed its state, or began or ended an assignment.
    pub active_at: Timestamp,
    /// The assignments that the worker was sent and has not begun.
    pub prefetched: PrefetchQueue,
    pub running: Option<Running>,
    pub session: Session,
}

/// Who removes the Job of a worker that was created before its driver started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// The driver removes the Job.
    Owned,
    /// `--watch` keeps the pod for its next round.
    Borrowed,
}

/// How a worker came to this driver, which decides whether the driver may send it commands and
/// remove it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The worker was spawned by or for this driver, which removes its Job.
    Owned,
    /// `--watch` owns the pod, which outlasts the run unless it has to be stopped. Only the log
    /// shows when the process exits.
    Borrowed,
    /// An earlier driver spawned the worker. This driver only reads its log.
    Inherited {
        /// When this driver had read all that the log held.
        caught_up_at: Option<Timestamp>,
        /// The log shows that some driver has attached, and so may have sent assignments.
        was_attached: bool,
    },
}

/// Where a worker is in its life cycle.
#[derive(Debug, PartialEq, Eq)]
pub enum State {
    /// The pod is not running yet. Next is `Starting`, or `Leaving` for an inherited worker.
    Pending,
    /// The driver has connected, and the worker is starting up, as when pytest collects its tests.
    /// Next is `Ready`.
    Starting,
    /// The worker takes assignments. Next is `Draining`.
    Ready {
        since: Timestamp,
        /// The last test that the worker was sent. Its next assignment goes on from there.
        last_test: Option<TestId>,
    },
    /// The worker gets no more assignments, and finishes those that it has. Next is `Leaving`.
    Draining {
        /// Why the connection to the worker broke, if that is known.
        error: Option<String>,
    },
    /// The worker is exiting by itself, perhaps after final teardown and hooks. Next is `Stopping`.
    Leaving,
    /// The worker's Job has ended or is being stopped, and the rest of its log is being read.
    Stopping {
        /// The driver stops the worker because its assignment ran out of time.
        timed_out: bool,
        /// The error from `Draining`, if there was one.
        error: Option<String>,
    },
}

/// What a worker's assignments so far mean for its later ones, and for its exit.
#[derive(Debug, Default)]
pub struct Session {
    /// The worker has begun at least one assignment.
    pub has_begun: bool,
    /// An assignment has failed in the worker's resident process.
    pub has_failed: bool,
    /// The container has run out of memory, and an assignment is already blamed for that.
    pub ran_out_of_memory: bool,
    /// The assignments that are over, but whose end is missing from the log. The worker repeats its
    /// failures in the log, so these assignments run again only after the driver has read that
    /// repetition.
    pub missing: Vec<Missing>,
}

/// An assignment whose result was lost from the log, as by log rotation.
#[derive(Debug)]
pub enum Missing {
    /// The log has neither the assignment's beginning nor its end.
    Unseen(Assignment),
    /// The log has the beginning, and had moved on to something else by this time.
    Begun(Box<Running>, Option<Timestamp>),
}

/// An assignment that a worker has begun.
#[derive(Debug)]
pub struct Running {
    pub assignment: Assignment,
    /// The assignment is its tests' current attempt. Otherwise an earlier driver has stored its
    /// result, or the tests were sent elsewhere in the meantime.
    pub is_current: bool,
    /// When the assignment began, by the driver's clock.
    pub since: Timestamp,
    /// When the assignment began, by the node's clock.
    pub began_at: Option<Timestamp>,
    /// When a test last made progress, if the assignment has several. `--test-timeout` counts from
    /// this time.
    pub progress_at: Option<Timestamp>,
    pub remaining: Remaining,
    /// The assignment's share of the log, if the log has no end for the assignment.
    pub partial_log: Option<Evidence>,
}

/// How long a running assignment is expected to take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remaining {
    /// The assignment should end this many seconds after it began.
    Seconds(f64),
    /// There is no estimate, or the assignment has overrun its estimate.
    Unknown,
    /// Only teardown is left. pytest waits to be told which test is next, so that it can keep that
    /// test's fixtures.
    AwaitsNext,
    /// Only teardown is left, and pytest has its answer.
    Finishing,
}

impl Worker {
    pub fn new(job: &str, id: WorkerId, origin: Origin, now: Timestamp) -> Self {
        Self {
            job: job.to_owned(),
            id,
            origin,
            state: State::Pending,
            active_at: now,
            prefetched: PrefetchQueue::default(),
            running: None,
            session: Session::default(),
        }
    }

    pub fn enter(&mut self, state: State, now: Timestamp) {
        (self.state, self.active_at) = (state, now);
    }

    /// Moves to [`State::Stopping`], unless the worker is in that state already.
    pub fn stop(&mut self, timed_out: bool) {
        self.state = match std::mem::replace(&mut self.state, State::Leaving) {
            stopping @ State::Stopping { .. } => stopping,
            State::Draining { error } => State::Stopping { timed_out, error },
            _ => State::Stopping { timed_out, error: None },
        };
    }

    pub fn is_inherited(&self) -> bool {
        matches!(self.origin, Origin::Inherited { .. })
    }

    /// Whether the worker takes assignments, or will when it has started.
    pub fn is_available(&self) -> bool {
        !self.is_inherited()
            && matches!(self.state, State::Pending | State::Starting | State::Ready { .. })
    }

    /// The last test that the worker was sent, if the worker takes assignments.
    pub fn last_test(&self) -> Option<TestId> {
        match self.state {
            State::Ready { last_test, .. } => last_test,
            _ => None,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_none() && self.prefetched.is_empty()
    }

    /// In how many seconds the worker will have nothing to do, if that can be estimated.
    pub fn busy_for(&self, now: Timestamp) -> Option<f64> {
        let running = match self.running.as_ref().map(|it| (it.remaining, it.since)) {
            // An assignment that is late is assumed to need as much more time as it has overrun.
            Some((Remaining::Seconds(seconds), start)) => {
                (seconds - since(start, now).as_secs_f64()).abs()
            }
            Some((Remaining::Unknown, _)) => return None,
            Some((Remaining::AwaitsNext | Remaining::Finishing, _)) | None => 0.0,
        };
        Some(running + self.prefetched.seconds()?)
    }
}

impl Missing {
    pub fn number(&self) -> u32 {
        match self {
            Self::Unseen(assignment) => assignment.number,
            Self::Begun(running, _) => running.assignment.number,
        }
    }
}

impl Running {
    pub fn new(assignment: Assignment, is_current: bool, since: Timestamp) -> Self {
        let remaining = Remaining::Unknown;
        Self {
            assignment,
            is_current,
            since,
            began_at: None,
            progress_at: None,
            remaining,
            partial_log: None,
        }
    }

    /// Takes in an event that concerns only the running assignment.
    pub fn see_event(&mut self, event: &WorkerEvent, takes_assignments: bool, now: Timestamp) {
        match *event {
            WorkerEvent::Progress(at) if self.assignment.tests.len() > 1 => {
                self.progress_at = self.progress_at.max(Some(at.min(now)));
            }
            WorkerEvent::Wants(number) if takes_assignments && number == self.assignment.number => {
                self.remaining = Remaining::AwaitsNext;
            }
            WorkerEvent::Cut(ref evidence) => self.partial_log = Some(evidence.clone()),
            _ => {}
        }
    }

    /// Whether the assignment had made no progress for `limit` by the time `end`, on the node's clock.
    pub fn outlasted(&self, end: Option<Timestamp>, limit: Duration) -> bool {
        let start = self.progress_at.or(self.began_at);
        start.zip(end).is_some_and(|(start, end)| since(start, end) >= limit)
    }
}
