//! The state machine that runs a plan. It takes what was observed and the time, and returns what
//! to do. It performs no I/O and reads no clock.

mod attempt;
mod grade;
mod held;
mod judge;
mod launch;
mod observe;
mod protocol;
mod queue;
pub mod quota;
mod sighting;
#[cfg(test)]
mod simulation;
mod track;
#[cfg(test)]
mod verdict_tests;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use self::attempt::{Attempt, Context, Phase};
pub use self::grade::{Evidence, grade};
pub use self::judge::{Ending, How, Judgement, Limits};
use self::launch::Throttle;
pub use self::launch::{Namer, PROBES};
pub use self::observe::{
    Cause, Complaint, Container, JOB_NAME_LABEL, JOB_UID_LABEL, JobView, PodView, is_quota_message,
    job_of,
};
pub use self::observe::{ObstacleKind, is_webhook_failure, with_webhook_remedy};
pub use self::protocol::{Effect, Input, Notice, Refusal};
pub use self::queue::Queue;
pub use self::sighting::{Sighting, Snapshot};
use self::track::Closed;
use crate::plan::Plan;
use crate::record::{Entry, JobEntry, Ledger, Next, Stop};
use crate::time::since;

/// Verdicts that arrive within this time of the last write share the next.
const STORE_PAUSE: Duration = Duration::from_millis(100);

/// Once tests have started, this many in a row that cannot also count as a shared fault.
const START_FAILURE_STREAK: u32 = 10;

/// A write to the journal, and the Jobs that wait for it.
#[derive(Debug, Default)]
struct Write {
    entries: Vec<Entry>,
    jobs: Vec<String>,
}

#[derive(Debug)]
pub struct Engine<'a> {
    plan: Arc<Plan>,
    ledger: &'a mut Ledger,
    namer: Namer,
    started_at: Timestamp,
    /// When this driver took over.
    began_at: Timestamp,
    now: Timestamp,
    effects: Vec<Effect>,

    queue: Queue,
    throttle: Throttle,
    attempts: BTreeMap<String, Attempt>,
    /// Jobs that need nothing more, so that news of them is not taken for a new Job.
    closed: HashMap<String, Closed>,
    /// Oldest first, the order in which they give way to a quota.
    kept: VecDeque<String>,
    /// The time of the newest list. Nothing starts before the first, which may show it started.
    listed_at: Option<Timestamp>,
    /// Since when there has been nothing to do but wait for a last list.
    idle_since: Option<Timestamp>,

    /// The journal's entries with results that are held, and not yet on their way to a release.
    held: Vec<usize>,
    ledger_changed: bool,

    next_write: Write,
    writing: Option<Write>,
    written_at: Timestamp,

    /// A stop is in the record or on its way there.
    stopping: bool,
    any_test_started: bool,
    /// How many Jobs in a row could not start.
    start_failures: u32,
}

impl<'a> Engine<'a> {
    /// Takes up a run where its ledger ends.
    pub fn new(
        ledger: &'a mut Ledger,
        namer: Namer,
        started_at: Timestamp,
        now: Timestamp,
    ) -> Self {
        let entries = ledger.entries().iter().enumerate();
        let closed = entries
            .filter_map(|(index, entry)| match entry {
                Entry::Job(job) => Some((job.job.clone(), Closed::Recorded(index))),
                _ => None,
            })
            .collect();
        let any_test_started = ledger.jobs().any(|job| job.started_at.is_some());
        Self {
            plan: Arc::clone(ledger.plan()),
            namer,
            started_at,
            began_at: now,
            now,
            effects: Vec::new(),
            queue: Queue::new(ledger),
            throttle: Throttle::default(),
            attempts: BTreeMap::new(),
            closed,
            kept: VecDeque::new(),
            listed_at: None,
            idle_since: None,
            held: held::entries(ledger, 0),
            ledger_changed: true,
            next_write: Write::default(),
            writing: None,
            written_at: Timestamp::UNIX_EPOCH,
            stopping: ledger.stop().is_some(),
            any_test_started,
            start_failures: 0,
            ledger,
        }
    }

    /// Holds exactly what is stored. The run is over when this says so.
    pub fn ledger(&self) -> &Ledger {
        self.ledger
    }

    /// How many Jobs have a test that is running now.
    pub fn running(&self) -> usize {
        self.attempts.values().filter(|attempt| attempt.seen.test_is_running()).count()
    }

    pub fn step(&mut self, input: Input, now: Timestamp) -> Vec<Effect> {
        self.now = now;
        match input {
            Input::Tick => self.tick(),
            Input::Cancel => self.stop(Stop::Cancelled),
            Input::Job(job) => self.see_job(job),
            Input::JobDeleted(job) => {
                self.update(&job.name, |attempt, _| attempt.seen.see_job_deleted(&job))
            }
            Input::Pod(pod) => self.see_pod(*pod, false),
            Input::PodDeleted(pod) => self.see_pod(*pod, true),
            Input::Listed(snapshot) => self.see_list(snapshot),
            Input::Diagnosed(complaints) => self.see_complaints(complaints),
            Input::Created(job, result) => self.created(&job, result),
            Input::Inspected(job, snapshot) => {
                self.update(&job, |attempt, cx| attempt.inspected(snapshot, cx))
            }
            Input::LogEnded(job) => self.update(&job, |attempt, _| attempt.seen.see_log_end(now)),
            Input::Collected(job, evidence) => self.collected(&job, &evidence),
            Input::Stored => self.stored(),
            Input::CollectedRest(job) => self.update(&job, Attempt::close),
            Input::Removed(job) => self.removed(job),
        }
        self.release_held();
        self.launch();
        self.finish();
        self.flush();
        mem::take(&mut self.effects)
    }

    fn tick(&mut self) {
        let limit = self.plan.settings.run_timeout;
        if self.listed_at.is_some()
            && limit.is_some_and(|limit| since(self.started_at, self.now) >= limit)
        {
            self.stop(Stop::RunTimeout);
        }
        self.tend_waiting();
        self.advance_all();
    }

    fn advance_all(&mut self) {
        for job in self.attempts.keys().cloned().collect::<Vec<_>>() {
            self.update(&job, |_, _| {});
        }
    }

    /// Changes an attempt, if there is one, and draws the consequences.
    fn update(&mut self, job: &str, change: impl FnOnce(&mut Attempt, &mut Context<'_>)) {
        let Some(attempt) = self.attempts.get_mut(job) else { return };
        let stop = self.ledger.stop();
        let mut cx = Context { plan: &self.plan, now: self.now, stop, effects: &mut self.effects };
        change(attempt, &mut cx);
        attempt.advance(&mut cx);
        if !attempt.seen.test_is_running() {
            attempt.again.drain(..).for_each(|test| self.queue.push(test, self.ledger));
        }
        match &attempt.phase {
            Phase::Collecting(ending) if !ending.pod.as_ref().is_some_and(PodView::has_log) => {
                self.collected(job, &Evidence::default());
            }
            Phase::Deferred if stop.is_some() => self.discard(job),
            Phase::Kept => self.keep(job),
            _ => {}
        }
    }

    fn collected(&mut self, job: &str, evidence: &Evidence) {
        let Some(attempt) = self.attempts.get_mut(job) else { return };
        let Phase::Collecting(ending) = mem::replace(&mut attempt.phase, Phase::Storing) else {
            return;
        };
        let mut ending = *ending;
        if self.stopping && matches!(ending.how, How::CannotStart(_)) {
            ending.how = How::Cancelled;
        }
        let mut entry = attempt.seen.entry(job, ending.pod.as_ref());
        entry.finished_at = entry.finished_at.or(entry.started_at.map(|start| start.max(self.now)));
        let entry =
            grade(self.ledger, self.namer.run.as_str(), &attempt.tests, &ending, evidence, entry);
        let special =
            self.plan.test(attempt.tests[0]).overrides.is_some() && self.plan.tests.len() > 1;
        self.next_write.entries.push(Entry::Job(Box::new(entry)));
        self.next_write.jobs.push(job.to_owned());
        if let How::CannotStart(cause) = ending.how {
            self.count_start_failure(cause, special);
        }
    }

    /// Stops the run if the other tests would meet the same fault.
    fn count_start_failure(&mut self, Cause { reason, message }: Cause, special: bool) {
        if reason == "StartError" && self.plan.program_varies() {
            return;
        }
        let first_is_proof = !self.any_test_started && !special && reason != "InitFailed";
        self.start_failures += 1;
        if first_is_proof || self.start_failures >= START_FAILURE_STREAK {
            self.stop(Stop::SharedFault { reason, message });
        }
    }

    fn stop(&mut self, stop: Stop) {
        let all_judged = self.ledger.summary().judged() == self.plan.tests.len();
        if !all_judged && !mem::replace(&mut self.stopping, true) {
            self.next_write.entries.push(Entry::Stopped(stop));
        }
    }

    fn flush(&mut self) {
        let Write { entries, jobs } = &self.next_write;
        let paused = !self.queue.is_empty() && since(self.written_at, self.now) < STORE_PAUSE;
        if self.writing.is_none() && !paused && !(entries.is_empty() && jobs.is_empty()) {
            self.effects.push(Effect::Store(entries.clone()));
            self.writing = Some(mem::take(&mut self.next_write));
            self.written_at = self.now;
        }
    }

    fn stored(&mut self) {
        let Some(Write { entries, jobs }) = self.writing.take() else { return };
        let (was_stopped, known) = (self.ledger.stop().is_some(), self.ledger.entries().len());
        for entry in &entries {
            let applied = self.ledger.apply(entry.clone());
            assert_eq!(
                applied,
                Ok(()),
                "a test has one attempt at a time, and none after its verdict"
            );
            if let Entry::Released { tests, next: Next::Split(_) } = entry {
                tests.iter().for_each(|&test| self.queue.push(test, self.ledger));
            }
        }
        self.held.extend(held::entries(self.ledger, known));
        self.ledger_changed = true;
        let summary = self.ledger.summary();
        let failures = summary.failed + summary.timeout;
        if self.plan.settings.max_fail.is_some_and(|limit| failures >= limit.get() as usize) {
            self.stop(Stop::MaxFail);
        }
        let by_job: HashMap<&str, &JobEntry> = entries
            .iter()
            .filter_map(|entry| match entry {
                Entry::Job(job) => Some((job.job.as_str(), &**job)),
                _ => None,
            })
            .collect();
        for job in &jobs {
            let entry = by_job.get(job.as_str()).copied();
            entry.inspect(|entry| self.queue.learn(entry));
            self.update(job, |attempt, cx| {
                let again =
                    entry.iter().flat_map(|entry| &entry.outcomes).filter(|o| o.next.runs_again());
                attempt.again = again.map(|outcome| outcome.test).collect();
                attempt.stored(entry, cx);
            });
        }
        if !was_stopped && self.ledger.stop().is_some() {
            self.advance_all();
        }
    }

    /// Ends the run once a list, begun after the last Job was dealt with, shows no other.
    fn finish(&mut self) {
        let work_left = !self.attempts.is_empty() || !(self.queue.is_empty() || self.stopping);
        let writes_left = self.writing.is_some() || !self.next_write.entries.is_empty();
        if work_left || writes_left || self.ledger.finished_at().is_some() {
            self.idle_since = None;
            return;
        }
        match self.idle_since {
            None => {
                self.idle_since = Some(self.now);
                self.effects.push(Effect::List);
            }
            Some(idle) if self.listed_at >= Some(idle) => {
                self.release_last_held();
                self.next_write.entries.push(Entry::Finished(self.now));
            }
            Some(_) => {}
        }
    }
}
