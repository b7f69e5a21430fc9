//! The pool of workers: pods that stay alive and run one assignment after another.
//!
//! An assignment is a numbered list of tests. The driver writes commands to a worker's standard
//! input, and reads the results from the worker's log. A resident worker runs all its assignments
//! in one process, as pytest does. Any other worker starts a process for each assignment.
//!
//! The pool knows what each worker is doing, and decides when to spawn, feed and drain workers. The
//! pool does not manage their Jobs. A worker's Job is created, watched and removed like any other,
//! and the pool asks for changes to that Job through [`PoolEffect`]s.

mod exit;
mod prefetch;
mod results;
mod scheduling;
mod timers;
mod worker;

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

pub use self::exit::NO_SHELL;
pub use self::worker::Ownership;
use self::worker::{Origin, State, Worker};
use super::dispatch::Dispatcher;
use super::grade::Evidence;
use super::protocol::{Effect, WorkerEvent};
use crate::journal::Stop;
use crate::model::{Cause, End, Keep, PartId, Plan, TestId, WorkerId};
use crate::observe::{Ending, JobState, PodView};
use crate::worker::Command;

/// The state of all workers of one driver.
#[derive(Debug, Default)]
pub struct WorkerPool {
    /// The workers whose exit is not yet known, by the name of their Job.
    workers: BTreeMap<String, Worker>,
    /// The workers' Jobs that were created for this driver before it started, and that the driver
    /// has not observed yet.
    expected: HashMap<String, Ownership>,
    /// Weighted count of consecutive worker start-up failures, for each part.
    start_failures: HashMap<PartId, u32>,
}

/// What has happened to one worker.
pub enum PoolEvent<'a> {
    /// Time has passed or the worker's Job has changed, and the Job has not ended.
    Observed,
    /// The worker's log or connection has produced an event.
    Log(WorkerEvent),
    /// The worker's Job has ended or is being stopped. The rest of its log is being read.
    Stopping,
    /// The worker has ended and its whole log has been read. The evidence holds the lines that
    /// belong to no assignment.
    Exited(Box<Ending>, &'a Evidence),
}

/// What the pool needs done with one worker's Job.
#[derive(Debug)]
pub enum PoolEffect {
    /// An effect for the driver, such as a command to send.
    Perform(Effect),
    /// Tell the user why the worker waits.
    Announce(Cause),
    /// Stop the worker, and read the rest of its log.
    End(End),
    /// A borrowed worker's process has exited with this code. Read the rest of its log, and leave its pod.
    ProcessExited(i32),
    /// The worker's log says that its container exits with code 0. Read the rest of that log, and
    /// remove the pod without waiting for its status.
    Done,
    /// Return an unused borrowed worker to `--watch`, and leave its pod running.
    GiveBack,
    /// Remove the Job of a worker that this driver spawned and never used.
    Remove,
    /// Remove the Job of a worker that an earlier driver spawned and never used.
    Discard,
    /// Queue these tests again as soon as the worker can no longer be running them.
    Requeue(Vec<TestId>),
    /// The worker's pod could not start.
    CannotStart(Cause),
    /// Tell the user why the tests of the worker's part run in Jobs from now on.
    FallBackToJobs(Cause),
}

/// What a step of the pool works with, and the effects that the step has produced.
pub struct Context<'a, 'ledger> {
    plan: &'a Plan,
    dispatcher: &'a mut Dispatcher<'ledger>,
    now: Timestamp,
    /// Each effect is paired with the name of the Job that it applies to.
    effects: Vec<(String, PoolEffect)>,
}

impl<'a, 'ledger> Context<'a, 'ledger> {
    pub fn new(plan: &'a Plan, dispatcher: &'a mut Dispatcher<'ledger>, now: Timestamp) -> Self {
        Self { plan, dispatcher, now, effects: Vec::new() }
    }

    fn ask(&mut self, job: &str, effect: PoolEffect) {
        self.effects.push((job.to_owned(), effect));
    }

    fn send(&mut self, job: &str, command: Command) {
        self.ask(job, PoolEffect::Perform(Effect::Send { job: job.to_owned(), command }));
    }
}

impl WorkerPool {
    /// Claims the workers in these existing Jobs for this driver. No driver may have attached to
    /// those workers yet.
    pub fn expect(&mut self, jobs: Vec<String>, ownership: Ownership) {
        self.expected = jobs.into_iter().map(|job| (job, ownership)).collect();
    }

    /// Adds a worker whose Job this driver is about to create.
    pub fn add(&mut self, job: &str, id: WorkerId, now: Timestamp) {
        self.workers.insert(job.to_owned(), Worker::new(job, id, Origin::Owned, now));
    }

    /// Adds a worker whose Job exists already. `has_run` says that the journal has results from
    /// that worker.
    pub fn adopt(&mut self, job: &str, id: WorkerId, has_run: bool, now: Timestamp) {
        let origin = match self.expected.remove(job) {
            Some(Ownership::Owned) => Origin::Owned,
            Some(Ownership::Borrowed) => Origin::Borrowed,
            None => Origin::Inherited { caught_up_at: None, was_attached: false },
        };
        let mut worker = Worker::new(job, id, origin, now);
        worker.session.has_begun = has_run;
        self.workers.insert(job.to_owned(), worker);
    }

    /// Forgets a worker whose Job is being removed with no exit to store.
    pub fn remove(&mut self, job: &str) {
        self.workers.remove(job);
    }

    pub fn is_running_tests(&self, job: &str) -> bool {
        self.workers.get(job).is_some_and(|worker| worker.running.is_some())
    }

    /// Takes in an event of the worker in the Job named `job`, and returns the effects. `seen` is
    /// everything that has been observed of that Job and its pods.
    pub fn step(
        &mut self,
        job: &str,
        seen: &JobState,
        event: PoolEvent<'_>,
        mut cx: Context<'_, '_>,
    ) -> Vec<(String, PoolEffect)> {
        let Some(worker) = self.workers.get_mut(job) else { return Vec::new() };
        match event {
            PoolEvent::Observed => worker.check(seen, &mut cx),
            PoolEvent::Log(event) => {
                if matches!(event, WorkerEvent::Began(..)) {
                    self.start_failures.remove(&worker.id.part);
                }
                worker.see_event(event, seen, &mut cx);
            }
            PoolEvent::Stopping => worker.stop(false),
            PoolEvent::Exited(ending, evidence) => {
                self.exited(job, seen, *ending, evidence, &mut cx)
            }
        }
        cx.effects
    }
}

impl Worker {
    /// Takes in an event from the worker's log or connection.
    fn see_event(&mut self, event: WorkerEvent, seen: &JobState, cx: &mut Context<'_, '_>) {
        if let Origin::Inherited { caught_up_at, was_attached } = &mut self.origin {
            match event {
                WorkerEvent::CaughtUp => *caught_up_at = Some(cx.now),
                _ => *was_attached = true,
            }
        }
        match (event, &self.state) {
            (WorkerEvent::Ready, State::Starting) => {
                self.enter(State::Ready { since: cx.now, last_test: None }, cx.now);
            }
            (WorkerEvent::Detached(error), State::Starting | State::Ready { .. }) => {
                self.enter(State::Draining { error }, cx.now);
            }
            (
                WorkerEvent::Leaving,
                State::Starting | State::Ready { .. } | State::Draining { .. },
            ) => {
                self.enter(State::Leaving, cx.now);
            }
            (WorkerEvent::Exited(code), _) if self.origin == Origin::Borrowed => {
                cx.ask(&self.job, PoolEffect::ProcessExited(code));
            }
            // The kubelet reports an exit only after it has taken the pod down, which takes seconds.
            (WorkerEvent::Exited(0), State::Leaving) if is_disposable(seen, cx.plan) => {
                cx.ask(&self.job, PoolEffect::Done);
            }
            (WorkerEvent::Refused(cause), _) => cx.dispatcher.stop(Stop::SharedFault(cause)),
            (WorkerEvent::Began(assignment, at), _) => self.began(assignment, at, cx),
            (WorkerEvent::Ended { end, at, evidence, nothing_pending }, _) => {
                self.ended(results::Finish { end, at, evidence, nothing_pending }, seen, cx);
            }
            (WorkerEvent::Failed(assignment, end), _) => {
                self.recover_failure(assignment, end, seen, cx)
            }
            (WorkerEvent::Over(number), _) => self.requeue_missing(number, seen, cx),
            (WorkerEvent::Yielded(generation), _) => self.yielded(generation, cx),
            (event, state) => {
                let is_ready = matches!(state, State::Ready { .. });
                self.running
                    .iter_mut()
                    .for_each(|running| running.see_event(&event, is_ready, cx.now));
            }
        }
    }
}

/// Whether nothing is wanted of a worker's pod once the worker has exited cleanly.
fn is_disposable(seen: &JobState, plan: &Plan) -> bool {
    let is_plain =
        |pod: &PodView| pod.others.is_empty() && !pod.helper_running && pod.interruption.is_none();
    plan.settings.keep != Keep::All && seen.all_pods().all(|pod| is_plain(&pod.view))
}
