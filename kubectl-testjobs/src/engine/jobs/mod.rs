//! Runs each execution as a Job of its own or as a turn of a worker, and is the one owner of a driver's state.

mod active;
mod images;
mod launch;
mod track;
mod workers;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem;
use std::sync::Arc;

use jiff::Timestamp;

use self::active::{ActiveJob, Context, Phase};
pub use self::launch::PROBES;
use self::launch::Throttle;
use self::track::Closed;
pub use self::workers::Tenure;
use super::dispatch::Dispatcher;
use super::grade::{Ended, Evidence};
use super::protocol::{Effect, Input};
use crate::job::Namer;
use crate::journal::{Entry, Ledger, Stop};
use crate::model::{Cause, End, Execution, PartId, Plan, Reason, TestId, since};
use crate::observe::{Ending, PodView};

/// Once tests have started, this many in a row that cannot also count as a shared fault.
const START_FAILURE_STREAK: u32 = 10;

/// What the runtime says of a command of ours in an image with no shell.
const NO_SHELL: &str = r#""sh": executable file not found"#;

#[derive(Debug)]
pub struct Engine<'a> {
    plan: Arc<Plan>,
    dispatcher: Dispatcher<'a>,
    namer: Namer,
    started_at: Timestamp,
    /// When this driver took over.
    began_at: Timestamp,
    now: Timestamp,
    effects: Vec<Effect>,

    throttle: Throttle,
    active: BTreeMap<String, ActiveJob>,
    /// Jobs that need nothing more, so that news of them is not taken for a new Job.
    closed: HashMap<String, Closed>,
    /// Oldest first, the order in which they give way to a quota.
    kept: VecDeque<String>,
    /// The time of the newest list. Nothing starts before the first, which may show it started.
    listed_at: Option<Timestamp>,
    /// Since when there has been nothing to do but wait for a last list.
    idle_since: Option<Timestamp>,

    /// The Jobs that wait for the next write to the journal, and for the one under way.
    unwritten: Vec<String>,
    writing: Vec<String>,

    any_test_started: bool,
    /// How many Jobs in a row could not start.
    start_failures: u32,
    /// By image.
    wrong_nodes: BTreeMap<String, images::WrongNodes>,

    workers_hired: u128,
    /// The Jobs of workers that were made for this driver, until it has seen them.
    expected_workers: HashMap<String, Tenure>,
    /// What the workers count for that have ended with no turn, since any began one.
    barren_workers: HashMap<PartId, u32>,
}

impl<'a> Engine<'a> {
    /// Takes up a run where its ledger ends.
    pub fn new(
        ledger: &'a mut Ledger,
        namer: Namer,
        started_at: Timestamp,
        now: Timestamp,
    ) -> Self {
        let recorded = |(index, entry): (usize, &Entry)| {
            let last = entry.execution().filter(|it| !it.is_turn())?;
            Some((last.pod.job.clone(), Closed::Recorded(index)))
        };
        let closed = ledger.entries().iter().enumerate().filter_map(recorded).collect();
        let any_test_started = ledger.executions().any(|it| it.started_at.is_some());
        Self {
            plan: Arc::clone(ledger.plan()),
            dispatcher: Dispatcher::new(ledger, namer.run.as_str()),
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
            unwritten: Vec::new(),
            writing: Vec::new(),
            any_test_started,
            start_failures: 0,
            wrong_nodes: BTreeMap::new(),
            workers_hired: 0,
            expected_workers: HashMap::new(),
            barren_workers: HashMap::new(),
        }
    }

    /// Takes the workers of these Jobs for its own. Nobody may have attached to them.
    pub fn expect_workers(&mut self, jobs: Vec<String>, tenure: Tenure) {
        self.expected_workers = jobs.into_iter().map(|job| (job, tenure)).collect();
    }

    /// Holds exactly what is stored. The run is over when this says so.
    pub fn ledger(&self) -> &Ledger {
        self.dispatcher.ledger()
    }

    /// How many Jobs have a test that is running now.
    pub fn running(&self) -> usize {
        let at_work = |job: &ActiveJob| job.worker.as_ref().is_none_or(|it| it.running.is_some());
        self.active.values().filter(|job| job.state.test_is_running() && at_work(job)).count()
    }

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
            Input::Diagnosed(complaints) => self.see_complaints(complaints),
            Input::Created(job, result) => self.created(&job, result),
            Input::Inspected(job, snapshot) => {
                snapshot.pods.iter().for_each(|pod| self.see_image(pod));
                self.update(&job, |active, cx| active.inspected(snapshot, cx))
            }
            Input::LogEnded(job) => self.update(&job, |active, _| active.state.see_log_end(now)),
            Input::Collected(job, evidence) => self.collected(&job, &evidence),
            Input::Stored => self.stored(),
            Input::CollectedRest(job) => self.update(&job, ActiveJob::close),
            Input::Removed(job) => self.removed(job),
            Input::Worker(job, news) => self.hear(&job, *news),
        }
        self.effects.extend(self.dispatcher.take_adjustments().into_iter().map(Effect::Adjust));
        if self.listed_at.is_some() && !self.awaits_hand_over() {
            self.supply();
            self.dismiss();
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
        self.tend_waiting();
        self.give_up_on_nodes();
        self.advance_all();
    }

    fn advance_all(&mut self) {
        for job in self.active.keys().cloned().collect::<Vec<_>>() {
            self.update(&job, |_, _| {});
        }
    }

    /// Changes a Job, if it is active, and draws the consequences.
    fn update(&mut self, job: &str, change: impl FnOnce(&mut ActiveJob, &mut Context<'_>)) {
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
            Phase::Deferred if stopped => self.discard(job),
            Phase::Unwanted => {
                active.phase = Phase::Storing;
                self.unwritten.push(job.to_owned());
            }
            Phase::Kept => self.keep(job),
            Phase::Returned => self.give_back(job),
            _ => {}
        }
    }

    fn collected(&mut self, job: &str, evidence: &Evidence) {
        let Some(active) = self.active.get_mut(job) else { return };
        let Phase::Collecting(mut ending) = mem::replace(&mut active.phase, Phase::Storing) else {
            return;
        };
        let subject = active.subject();
        self.avoid_wrong_node(subject, &mut ending);
        let active = &self.active[job];
        if active.worker.is_some() {
            return self.worker_ended(job, *ending, evidence);
        }
        let Ending { mut end, pod, disturbance } = *ending;
        if self.dispatcher.is_stopping() && matches!(end, End::CannotStart(_)) {
            end = End::Cancelled;
        }
        if let End::CannotStart(cause) = &mut end
            && let Some(framework) = &self.plan.part_of(active.tests[0]).framework
            && let Some(why) = framework.explain_start_error(&cause.message)
        {
            cause.message = why.into();
        }
        if let End::CannotStart(cause) = &mut end
            && self.plan.settings.source.is_some()
            && cause.message.contains(NO_SHELL)
        {
            *cause = Cause::new(
                Reason::SourceFailed,
                "--source cannot be laid: the image has no sh on its PATH",
            );
        }
        let mut facts = active.state.execution(job, pod.as_ref());
        facts.finished_at = facts.finished_at.or(facts.started_at.map(|start| start.max(self.now)));
        self.dispatcher.ended(Ended {
            facts,
            tests: &active.tests,
            end: &end,
            disturbance,
            evidence,
        });
        self.unwritten.push(job.to_owned());
        if let End::CannotStart(cause) = end {
            self.count_start_failure(cause, subject);
        }
    }

    /// Stops the run if the other tests would meet the same fault as this one.
    fn count_start_failure(&mut self, cause: Cause, test: TestId) {
        if cause.reason == Reason::SourceFailed {
            return self.dispatcher.stop(Stop::SharedFault(cause));
        }
        if cause.reason == Reason::StartError && self.plan.part_of(test).program_varies() {
            return;
        }
        let special = self.plan.test(test).overrides.is_some() && self.plan.tests.len() > 1;
        let first_is_proof =
            !self.any_test_started && !special && cause.reason != Reason::InitFailed;
        self.start_failures += 1;
        if first_is_proof || self.start_failures >= START_FAILURE_STREAK {
            self.dispatcher.stop(Stop::SharedFault(cause));
        }
    }

    fn stored(&mut self) {
        let was_stopped = self.ledger().stop().is_some();
        let entries = self.dispatcher.end_write();
        let (turns, last): (Vec<_>, Vec<_>) =
            entries.iter().filter_map(Entry::execution).partition(|it| it.is_turn());
        let again = |it: &Execution| -> Vec<TestId> {
            it.outcomes.iter().filter(|it| it.next.runs_again()).map(|it| it.test).collect()
        };
        for turn in turns {
            // A worker that is being wound down may still be in that turn.
            match self.active.get_mut(&turn.pod.job).filter(|it| it.phase != Phase::Live) {
                Some(active) => active.again.extend(again(turn)),
                None => self.dispatcher.put_back(again(turn)),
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

    /// Ends the run once a list, begun after the last Job was dealt with, shows no other.
    fn finish(&mut self) {
        match self.idle_since {
            _ if !self.active.is_empty() || !self.dispatcher.is_idle() => self.idle_since = None,
            None => {
                self.idle_since = Some(self.now);
                self.effects.push(Effect::List);
            }
            Some(idle) if self.listed_at >= Some(idle) => self.dispatcher.finish(self.now),
            Some(_) => {}
        }
    }
}
