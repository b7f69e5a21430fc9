//! The [`Engine`], which owns all of a driver's state and manages the run's Jobs.
//!
//! A Job runs one test, a batch of tests, or a worker. This file routes each input and stores the
//! results. [`active`] has the life cycle of one Job, [`launch`] creates Jobs, [`track`] matches
//! observations to Jobs, and [`pool`] connects Jobs to the worker pool.

mod active;
mod batch_clock;
mod images;
mod launch;
mod pool;
mod track;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::mem;
use std::sync::Arc;

use jiff::Timestamp;

use self::active::{ActiveJob, Context, Phase};
pub use self::launch::PROBES;
use self::launch::Throttle;
use self::track::Closed;
use super::dispatch::Dispatcher;
use super::grade::{Ended, Evidence};
use super::protocol::{Effect, Input};
use super::workers::{NO_SHELL, Ownership, PoolEvent, WorkerPool};
use crate::job::Namer;
use crate::journal::{Entry, Ledger, Stop};
use crate::model::{Cause, End, Execution, Plan, Reason, TestId, since};
use crate::observe::{Ending, PodView};

/// After some test has started, it takes this many consecutive Jobs that cannot start to stop the
/// run.
const START_FAILURE_STREAK: u32 = 10;

/// The state machine of one driver. [`Engine::step`] is its only transition.
#[derive(Debug)]
pub struct Engine<'a> {
    plan: Arc<Plan>,
    dispatcher: Dispatcher<'a>,
    namer: Namer,
    /// When the run started.
    started_at: Timestamp,
    /// When this driver started or took over the run.
    began_at: Timestamp,
    now: Timestamp,
    /// The effects that the current step has produced so far.
    effects: Vec<Effect>,

    throttle: Throttle,
    /// The Jobs that still need attention, by name.
    active: BTreeMap<String, ActiveJob>,
    /// The Jobs that need nothing more. They are remembered so that a late event is not mistaken
    /// for a new Job.
    closed: HashMap<String, Closed>,
    /// The finished Jobs that `--keep` leaves in the cluster, oldest first. They are deleted in
    /// this order when a quota is full.
    kept: VecDeque<String>,
    /// The time of the newest list. No test starts before the first list, which may show that the
    /// test is running already.
    listed_at: Option<Timestamp>,
    /// When the engine ran out of work and asked for a last list.
    idle_since: Option<Timestamp>,
    /// The engine waits for [`Input::Merged`].
    is_merging: bool,

    /// The Jobs that wait for the next write to the journal.
    unwritten: Vec<String>,
    /// The Jobs that wait for the write that is in flight.
    writing: Vec<String>,

    any_test_started: bool,
    /// How many consecutive Jobs could not start.
    start_failures: u32,
    /// For each image, the nodes that cannot run its pinned digest.
    wrong_nodes: BTreeMap<String, images::WrongNodes>,
    /// Each image with a node on which that image has passed a test under CRI-O.
    proven_nodes: BTreeSet<(String, String)>,
    /// Each image whose digest the registry has dropped, with the Jobs from before that was known.
    dropped_images: BTreeMap<String, BTreeSet<String>>,

    pool: WorkerPool,
    /// A counter that makes the name of each worker's Job unique.
    workers_spawned: u128,
}

impl<'a> Engine<'a> {
    /// Starts or resumes a run, from the end of its ledger.
    pub fn new(
        ledger: &'a mut Ledger,
        namer: Namer,
        started_at: Timestamp,
        now: Timestamp,
    ) -> Self {
        let recorded = |(index, entry): (usize, &Entry)| {
            let last = entry.execution().filter(|it| !it.is_assignment())?;
            Some((last.pod.job.clone(), Closed::Recorded(index)))
        };
        let closed = ledger.entries().iter().enumerate().filter_map(recorded).collect();
        let any_test_started = ledger.executions().any(|it| it.started_at.is_some());
        Self {
            plan: Arc::clone(ledger.plan()),
            dispatcher: Dispatcher::new(ledger),
            namer,
            started_at,
            began_at: now,
            now,
            effects: Vec::new(),
            throttle: Throttle::default(),
            active: BTreeMap::new(),
            closed,
            kept: VecDeque::new(),
            listed_at: None,
            idle_since: None,
            is_merging: false,
            unwritten: Vec::new(),
            writing: Vec::new(),
            any_test_started,
            start_failures: 0,
            wrong_nodes: BTreeMap::new(),
            proven_nodes: BTreeSet::new(),
            dropped_images: BTreeMap::new(),
            pool: WorkerPool::default(),
            workers_spawned: 0,
        }
    }

    /// Claims the workers in these existing Jobs for this driver. No driver may have attached to
    /// those workers yet.
    pub fn expect_workers(&mut self, jobs: Vec<String>, ownership: Ownership) {
        self.pool.expect(jobs, ownership);
    }

    /// The stored journal. The run is over when the ledger has a finish time.
    pub fn ledger(&self) -> &Ledger {
        self.dispatcher.ledger()
    }

    /// How many Jobs have a test that is running now.
    pub fn running(&self) -> usize {
        let is_running_tests =
            |job: &ActiveJob| job.worker().is_none() || self.pool.is_running_tests(&job.job);
        self.active
            .values()
            .filter(|job| job.state.test_is_running() && is_running_tests(job))
            .count()
    }

    /// Takes in one input, and returns the effects that the driver must carry out.
    pub fn step(&mut self, input: Input, now: Timestamp) -> Vec<Effect> {
        self.now = now;
        match input {
            Input::Tick => self.tick(),
            Input::Cancel => self.dispatcher.stop(Stop::Cancelled),
            Input::Job(job) => self.see_job(job),
            Input::JobDeleted(job) => {
                self.update(&job.name, |active, _| active.state.see_job_deleted(&job))
            }
            Input::Pod(pod) => self.see_pod(*pod, false),
            Input::PodDeleted(pod) => self.see_pod(*pod, true),
            Input::Listed(snapshot) => self.see_list(snapshot),
            Input::Diagnosed(warning_events) => self.see_warnings(warning_events),
            Input::Created(job, result) => self.created(&job, result),
            Input::Inspected(job, snapshot) => {
                snapshot.pods.iter().for_each(|pod| self.see_image(pod));
                self.update(&job, |active, cx| active.inspected(snapshot, cx))
            }
            Input::LogEnded(job) => self.update(&job, |active, _| active.state.see_log_end(now)),
            Input::Progress(job, progress) => {
                self.update(&job, |active, cx| active.clock.see_progress(progress, cx.now))
            }
            Input::Collected(job, evidence) => self.collected(&job, &evidence),
            Input::Stored => self.stored(),
            Input::CollectedRest(job) => self.update(&job, ActiveJob::close),
            Input::Removed(job) => self.removed(job),
            Input::Merged(coverage) => {
                self.is_merging = false;
                self.dispatcher.store_coverage(coverage);
            }
            Input::Worker(job, event) => self.tell_pool(&job, PoolEvent::Log(*event)),
        }
        self.effects.extend(self.dispatcher.take_adjustments().into_iter().map(Effect::Adjust));
        if self.listed_at.is_some() && !self.pool.awaits_handover(now) {
            self.balance_pool();
            self.launch();
        }
        self.finish();
        if let Some(entries) = self.dispatcher.begin_write(!self.unwritten.is_empty(), now) {
            self.effects.push(Effect::Store(entries));
            self.writing = mem::take(&mut self.unwritten);
        }
        mem::take(&mut self.effects)
    }

    fn tick(&mut self) {
        let limit = self.plan.settings.run_timeout;
        if self.listed_at.is_some()
            && limit.is_some_and(|limit| since(self.started_at, self.now) >= limit)
        {
            self.dispatcher.stop(Stop::RunTimeout);
        }
        self.check_waiting_jobs();
        self.give_up_on_nodes();
        self.advance_all();
    }

    fn advance_all(&mut self) {
        for job in self.active.keys().cloned().collect::<Vec<_>>() {
            self.update(&job, |_, _| {});
        }
    }

    /// Does the same as [`Self::change`], and then lets the pool check the Job's worker.
    fn update(&mut self, job: &str, change: impl FnOnce(&mut ActiveJob, &mut Context<'_>)) {
        self.change(job, change);
        if self.active.get(job).is_some_and(|active| active.phase == Phase::Live) {
            self.tell_pool(job, PoolEvent::Observed);
        }
    }

    /// Applies `change` to a Job if the Job is active, and then does what the Job's new phase
    /// requires.
    fn change(&mut self, job: &str, change: impl FnOnce(&mut ActiveJob, &mut Context<'_>)) {
        let Some(active) = self.active.get_mut(job) else { return };
        let stop = self.dispatcher.ledger().stop();
        let stopped = stop.is_some();
        let digests = self.dispatcher.digests();
        let mut cx =
            Context { plan: &self.plan, digests, now: self.now, stop, effects: &mut self.effects };
        change(active, &mut cx);
        active.advance(&mut cx);
        if !active.state.test_is_running() {
            self.dispatcher.put_back(mem::take(&mut active.again));
        }
        match &active.phase {
            Phase::Collecting(ending) if !ending.pod.as_ref().is_some_and(PodView::has_log) => {
                self.collected(job, &Evidence::default());
            }
            Phase::Collecting(_) => self.tell_pool(job, PoolEvent::Stopping),
            Phase::Removing => self.pool.remove(job),
            Phase::Deferred if stopped => self.discard(job),
            Phase::Unwanted => {
                active.phase = Phase::Storing;
                self.pool.remove(job);
                self.unwritten.push(job.to_owned());
            }
            Phase::Kept => self.keep(job),
            Phase::Returned => self.give_back(job),
            _ => {}
        }
    }

    /// Grades a Job whose log and artifacts have been saved, and moves the Job to
    /// [`Phase::Storing`].
    fn collected(&mut self, job: &str, evidence: &Evidence) {
        let Some(active) = self.active.get_mut(job) else { return };
        let Phase::Collecting(mut ending) = active.phase.clone() else { return };
        active.phase = Phase::Storing;
        let subject = active.subject;
        self.avoid_wrong_node(job, &mut ending, evidence);
        let active = &self.active[job];
        if active.worker().is_some() {
            self.unwritten.push(job.to_owned());
            self.tell_pool(job, PoolEvent::Stopping);
            return self.tell_pool(job, PoolEvent::Exited(ending, evidence));
        }
        let Ending { mut end, pod, interruption } = *ending;
        if self.dispatcher.is_stopping() && matches!(end, End::CannotStart(_)) {
            end = End::Cancelled;
        }
        if let End::CannotStart(cause) = &mut end
            && let Some(framework) = &self.plan.part_of(subject).framework
            && let Some(why) = framework.explain_start_error(&cause.message)
        {
            cause.message = why.into();
        }
        if let End::CannotStart(cause) = &mut end
            && cause.message.contains(NO_SHELL)
        {
            let lack = "the image has no sh on its PATH";
            if self.plan.part_of(subject).setup.is_some() {
                *cause = Cause::new(Reason::SetupFailed, format!("--setup needs sh, and {lack}"));
            } else if self.plan.settings.source.is_some() {
                let message = format!("--source needs sh to copy the files in, and {lack}");
                *cause = Cause::new(Reason::SourceFailed, message);
            }
        }
        let mut facts = active.state.execution(job, pod.as_ref());
        facts.finished_at = facts.finished_at.or(facts.started_at.map(|start| start.max(self.now)));
        self.dispatcher
            .ended(Ended { interruption, ..Ended::new(facts, active.tests(), &end, evidence) });
        self.unwritten.push(job.to_owned());
        if let End::CannotStart(cause) = end {
            self.count_start_failure(cause, subject);
        }
    }

    /// Counts a Job that could not start, and stops the run if the other tests would fail in the
    /// same way.
    fn count_start_failure(&mut self, cause: Cause, test: TestId) {
        if matches!(cause.reason, Reason::SourceFailed | Reason::SetupFailed) {
            return self.dispatcher.stop(Stop::SharedFault(cause));
        }
        if cause.reason == Reason::StartError && self.plan.part_of(test).program_varies() {
            return;
        }
        let has_overrides = self.plan.test(test).overrides.is_some() && self.plan.tests.len() > 1;
        let one_failure_is_enough =
            !self.any_test_started && !has_overrides && cause.reason != Reason::InitFailed;
        self.start_failures += 1;
        if one_failure_is_enough || self.start_failures >= START_FAILURE_STREAK {
            self.dispatcher.stop(Stop::SharedFault(cause));
        }
    }

    /// Handles a successful write: queues the tests that run again, and lets the stored Jobs be
    /// cleaned up.
    fn stored(&mut self) {
        let was_stopped = self.ledger().stop().is_some();
        let entries = self.dispatcher.end_write();
        let (assignments, last): (Vec<_>, Vec<_>) =
            entries.iter().filter_map(Entry::execution).partition(|it| it.is_assignment());
        let again = |it: &Execution| -> Vec<TestId> {
            it.outcomes.iter().filter(|it| it.next.runs_again()).map(|it| it.test).collect()
        };
        for assignment in assignments {
            // A worker that is being stopped may still be running this assignment, so its tests
            // wait until the worker has stopped.
            match self.active.get_mut(&assignment.pod.job).filter(|it| it.phase != Phase::Live) {
                Some(active) => active.again.extend(again(assignment)),
                None => self.dispatcher.put_back(again(assignment)),
            }
        }
        let by_job: HashMap<&str, &Execution> =
            last.into_iter().map(|it| (it.pod.job.as_str(), it)).collect();
        for job in mem::take(&mut self.writing) {
            let execution = by_job.get(job.as_str()).copied();
            self.update(&job, |active, cx| {
                active.again.extend(execution.into_iter().flat_map(again));
                active.stored(execution, cx);
            });
        }
        if !was_stopped && self.ledger().stop().is_some() {
            self.advance_all();
        }
    }

    /// Ends the run once the engine is idle and a list, begun after the engine became idle, shows
    /// no Job that needs attention. The last step before the end is to merge the coverage data.
    fn finish(&mut self) {
        match self.idle_since {
            _ if self.is_merging => {}
            _ if !self.active.is_empty() || !self.dispatcher.is_idle() => self.idle_since = None,
            None if self.dispatcher.recheck() => {}
            None => {
                self.idle_since = Some(self.now);
                self.effects.push(Effect::List);
            }
            Some(idle) if self.listed_at >= Some(idle) && !self.dispatcher.recheck() => {
                self.is_merging = self.ledger().needs_coverage_merged();
                if self.is_merging {
                    self.effects.push(Effect::MergeCoverage);
                } else {
                    self.dispatcher.finish(self.now);
                }
            }
            Some(_) => {}
        }
    }
}
