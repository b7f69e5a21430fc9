//! One Job's life: create, watch, collect, store, wind down, and keep or remove.

use std::time::Duration;

use jiff::Timestamp;

use super::workers::{Tenure, Worker};
use crate::engine::protocol::Effect;
use crate::journal::Stop;
use crate::model::{
    Cause, Digests, End, Execution, Keep, Notice, Outcome, Plan, Reason, TestId, Verdict, Work,
    since,
};
use crate::observe::{
    Container, Ending, Interrupter, JobState, Judgement, Limits, PodTrack, PodView, Snapshot,
};

/// Tests shorter than this are not followed: each follower costs its node an inotify instance.
const FOLLOW_AFTER: Duration = Duration::from_secs(1);

/// How long past its grace period a pod gets to stop before its node is given up on.
const STOP_MARGIN: Duration = Duration::from_secs(10);

/// The least time between two direct reads of one Job.
const INSPECT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Creating,
    /// The create is to be tried again.
    Deferred,
    Live,
    Collecting(Box<Ending>),
    /// It answers for no test, and goes once a write has shown that this driver is still the one.
    Unwanted,
    Storing,
    // From here on, the verdict is in the record.
    Lingering(Timestamp),
    Stopping(Timestamp),
    CollectingRest,
    Removing,
    Kept,
    /// A worker that was only lent to the run.
    Returned,
}

/// What a Job needs to know of its run.
pub struct Context<'a> {
    pub plan: &'a Plan,
    pub digests: &'a Digests,
    pub now: Timestamp,
    /// Why the record says that the run is stopped, if it does.
    pub stop: Option<&'a Stop>,
    pub effects: &'a mut Vec<Effect>,
}

#[derive(Debug)]
pub struct ActiveJob {
    pub job: String,
    /// Empty for a worker, and for a Job that answers for no test any more and is only to be wound down.
    pub tests: Vec<TestId>,
    pub worker: Option<Box<Worker>>,
    pub phase: Phase,
    pub state: JobState,
    /// Its tests that run again, held back until this attempt of theirs has stopped.
    pub again: Vec<TestId>,
    inspection: Inspection,
    followed: Option<String>,
    announced: Option<Reason>,
    cleanup: Cleanup,
    /// Whether its log was collected while it ran.
    cut_off: bool,
}

/// When a Job goes, once its verdict is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Cleanup {
    /// It judged no test.
    AtOnce,
    AfterLinger,
    /// `--keep` asks for it.
    ByTtl,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Inspection {
    None,
    UnderWay,
    Done(Timestamp),
}

impl ActiveJob {
    pub fn new(job: String, tests: Vec<TestId>, phase: Phase, now: Timestamp) -> Self {
        Self {
            job,
            tests,
            worker: None,
            phase,
            state: JobState::new(now),
            again: Vec::new(),
            inspection: Inspection::None,
            followed: None,
            announced: None,
            cleanup: Cleanup::AtOnce,
            cut_off: false,
        }
    }

    pub fn creation(&self, repeated: bool) -> Effect {
        let work = self
            .worker
            .as_ref()
            .map_or_else(|| Work::Tests(self.tests.clone()), |it| Work::Worker(it.id));
        Effect::Create { job: self.job.clone(), work, repeated }
    }

    /// The test that it speaks for.
    pub fn subject(&self) -> TestId {
        self.worker.as_ref().map_or_else(|| self.tests[0], |worker| worker.subject)
    }

    /// Whether it counts against `--parallelism`. A slot is free as soon as the test has ended,
    /// unless that ending may stop the run.
    pub fn holds_slot(&self, plan: &Plan) -> bool {
        let failed = |pod: &PodTrack| matches!(&pod.view.test, Container::Ended(end) if end.code != 0 || end.reason == "OOMKilled");
        let unstored = matches!(self.phase, Phase::Live | Phase::Collecting(_) | Phase::Storing);
        let may_stop =
            unstored && plan.settings.max_fail.is_some() && self.state.pods().any(failed);
        self.worker.is_none() && (self.state.test_is_open() || may_stop)
    }

    /// Does whatever its state and the time now call for.
    pub fn advance(&mut self, cx: &mut Context<'_>) {
        match self.phase {
            Phase::Live => self.watch(cx),
            Phase::Lingering(start) => self.linger(start, cx),
            Phase::Stopping(start) => {
                let pending = |pod: &PodTrack| {
                    let start = pod.mark_seen.unwrap_or(start).min(start);
                    pod.is_busy() && since(start, cx.now) < pod.view.grace + STOP_MARGIN
                };
                if self.is_hurried(cx) || !self.state.all_pods().any(pending) {
                    self.collect_rest(cx);
                }
            }
            _ => {}
        }
    }

    fn watch(&mut self, cx: &mut Context<'_>) {
        if let Some(ending) = self.superseded(cx) {
            return self.end(ending, cx);
        }
        match self.state.judge(self.limits(cx.plan), cx.now) {
            Judgement::Certain(ending) => return self.end(ending, cx),
            // A test that has ended keeps its real verdict, which is a moment away.
            _ if cx.stop.is_some() && self.state.test_is_open() => {
                if !self.may_be_spared(cx) {
                    self.end(self.state.ending(End::Cancelled), cx);
                }
                return;
            }
            Judgement::Suspected(_) => self.inspect(cx),
            Judgement::Open => {}
        }
        if let Some(cause) = self.state.why_waiting(cx.now) {
            self.announce(cause, cx);
        }
        if self.worker.is_some() {
            return self.watch_worker(cx);
        }
        let due = |pod: &&PodTrack| {
            let long = pod.running_since.is_some_and(|start| since(start, cx.now) >= FOLLOW_AFTER);
            pod.test_is_running() && (long || pod.view.mark.is_some())
        };
        if let Some(pod) = self.state.pods().next_back().filter(due)
            && self.followed.as_ref() != Some(&pod.view.uid)
        {
            self.followed = Some(pod.view.uid.clone());
            let pod = Box::new(pod.view.clone());
            cx.effects.push(Effect::Follow {
                job: self.job.clone(),
                tests: self.tests.clone(),
                pod,
            });
        }
    }

    fn limits(&self, plan: &Plan) -> Limits {
        // A worker's turns are timed one by one.
        let timeout = self.tests.first().map_or(Duration::MAX, |&test| plan.timeout(test));
        Limits { test_timeout: Some(timeout), start_timeout: plan.settings.start_timeout }
    }

    /// Tells the user why the test waits, once for each new reason.
    pub fn announce(&mut self, cause: Cause, cx: &mut Context<'_>) {
        if self.announced.as_ref() != Some(&cause.reason) {
            self.announced = Some(cause.reason.clone());
            cx.effects.push(Effect::Notify(Notice::Waiting {
                job: self.job.clone(),
                test: self.subject(),
                cause,
            }));
        }
    }

    pub fn inspect(&mut self, cx: &mut Context<'_>) {
        match self.inspection {
            Inspection::UnderWay => {}
            Inspection::Done(at) if since(at, cx.now) < INSPECT_PAUSE => {}
            _ => {
                self.inspection = Inspection::UnderWay;
                cx.effects.push(Effect::Inspect { job: self.job.clone() });
            }
        }
    }

    pub fn inspected(&mut self, snapshot: Snapshot, cx: &mut Context<'_>) {
        self.inspection = Inspection::Done(cx.now);
        // Judged as of the read, so that a slow answer does not make a test late.
        let as_of = snapshot.as_of;
        let judge =
            |active: &Self| active.state.judge(active.limits(cx.plan), as_of).ending().cloned();
        let conclusive = self.state.see_all(snapshot, cx.now);
        if self.phase == Phase::Live
            && conclusive
            && let Some(ending) = judge(self)
        {
            self.end(ending, cx);
        }
    }

    /// Begins to collect evidence. The engine answers itself where there is no pod to ask.
    pub fn end(&mut self, ending: Ending, cx: &mut Context<'_>) {
        if let Some(pod) = ending.pod.clone().filter(PodView::has_log) {
            self.cut_off = self.worker.is_none() && matches!(pod.test, Container::Running(_));
            let (job, pod) = (self.job.clone(), Box::new(pod));
            cx.effects.push(match &self.worker {
                Some(worker) => Effect::CollectWorker { job, part: worker.id.part, pod },
                None => Effect::Collect { job, tests: self.tests.clone(), pod },
            });
        }
        self.phase = Phase::Collecting(Box::new(ending));
    }

    /// Its verdict is in the record; a Job that answers for no test has none.
    pub fn stored(&mut self, entry: Option<&Execution>, cx: &mut Context<'_>) {
        if self.worker.as_ref().is_some_and(|worker| worker.tenure == Tenure::Over) {
            self.phase = Phase::Returned;
            return;
        }
        let verdicts =
            || entry.iter().flat_map(|entry| &entry.outcomes).map(|outcome| outcome.verdict);
        let worker = entry.filter(|entry| entry.pod.worker.is_some() && cx.stop.is_none());
        let is_void = |it: &Outcome| {
            it.next.runs_again()
                && matches!(it.reason, Some(Reason::ImageChanged | Reason::WrongPlatform))
        };
        self.cleanup = match cx.plan.settings.keep {
            _ if entry.is_some_and(|it| it.outcomes.iter().any(is_void)) => Cleanup::AtOnce,
            Keep::All if worker.is_some() => Cleanup::ByTtl,
            Keep::Failed if worker.is_some_and(|it| it.unexplained.is_some()) => Cleanup::ByTtl,
            _ if verdicts().all(|verdict| verdict == Verdict::Cancelled) => Cleanup::AtOnce,
            Keep::All => Cleanup::ByTtl,
            Keep::Failed if !verdicts().all(Verdict::is_good) => Cleanup::ByTtl,
            Keep::Failed | Keep::None => Cleanup::AfterLinger,
        };
        self.phase = Phase::Lingering(cx.now);
        for pod in self.state.all_pods().filter(|pod| pod.is_active() && pod.view.helper_running) {
            cx.effects.push(Effect::Release { pod: pod.view.name.clone() });
        }
    }

    /// Whether to remove it without waiting for its containers to end.
    fn is_hurried(&self, cx: &Context<'_>) -> bool {
        cx.stop.is_some_and(|stop| *stop == Stop::Cancelled || self.cleanup == Cleanup::AtOnce)
    }

    fn linger(&mut self, start: Timestamp, cx: &mut Context<'_>) {
        let busy = || self.state.all_pods().filter(|pod| pod.is_busy());
        if self.is_hurried(cx) || busy().next().is_none() {
            return self.collect_rest(cx);
        }
        // The helper only needs a moment to notice that it was released.
        let least =
            Duration::from_secs(if busy().any(|pod| pod.view.helper_running) { 3 } else { 0 });
        let allowed = cx.plan.settings.linger.max(least);
        if busy().any(PodTrack::test_is_open) || since(start, cx.now) >= allowed {
            let unmarked = busy().filter(|pod| pod.view.mark.is_none());
            cx.effects.extend(unmarked.map(|pod| Effect::Stop { pod: pod.view.name.clone() }));
            self.phase = Phase::Stopping(cx.now);
        }
    }

    fn collect_rest(&mut self, cx: &mut Context<'_>) {
        let readable = |pod: &&PodTrack| !pod.gone && !pod.is_on_lost_node();
        let pod = self.state.all_pods().next_back().filter(readable);
        let test_log = self.cut_off && pod.is_some_and(|pod| !pod.test_is_open());
        match pod.filter(|pod| test_log || !pod.view.others.is_empty()) {
            Some(pod) => {
                let pod = Box::new(pod.view.clone());
                cx.effects.push(Effect::CollectRest { job: self.job.clone(), pod, test_log });
                self.phase = Phase::CollectingRest;
            }
            None => self.close(cx),
        }
    }

    /// Keeps the Job only if it is sure to finish, since only then does its TTL count.
    pub fn close(&mut self, cx: &mut Context<'_>) {
        let ended = |pod: &PodTrack| {
            let disrupted =
                pod.view.mark.as_ref().is_some_and(|mark| mark.by != Interrupter::Deadline);
            !pod.gone && !disrupted && !pod.is_busy() && !pod.test_is_open()
        };
        let finishes = !self.state.all_pods().any(PodTrack::is_busy)
            && !self.state.job_gone
            && self.state.pods().next().is_some()
            && self.state.pods().all(ended);
        if self.cleanup == Cleanup::ByTtl && finishes {
            self.phase = Phase::Kept;
            return;
        }
        // The garbage collector never reaches an orphan, and a lost node never confirms a deletion.
        let overdue = matches!(self.phase, Phase::Stopping(_) | Phase::CollectingRest)
            && !self.is_hurried(cx);
        let stuck = |pod: &&PodTrack| {
            !pod.gone
                && (self.state.job_gone || pod.is_on_lost_node() || (overdue && pod.is_busy()))
        };
        let pods = self.state.all_pods().filter(stuck).map(|pod| pod.view.name.clone()).collect();
        cx.effects.push(Effect::Remove { job: self.job.clone(), pods });
        self.phase = Phase::Removing;
    }
}
