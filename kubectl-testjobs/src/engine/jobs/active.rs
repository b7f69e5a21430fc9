//! The life cycle of one Job: create, watch, collect the log, store the result, wait for the other
//! containers, and then keep or remove the Job. [`Phase`] lists the steps.

use std::time::Duration;

use jiff::Timestamp;

use super::batch_clock::BatchClock;
use crate::engine::protocol::Effect;
use crate::journal::Stop;
use crate::model::{
    Cause, Digests, End, Execution, Keep, Notice, Outcome, Plan, Reason, TestId, Verdict, Why,
    Work, WorkerId, since,
};
use crate::observe::{
    Container, Ending, Interrupter, JobState, Judgement, Limits, PodTrack, PodView, Snapshot,
};

/// A test's log is streamed only after the test has run for this long, because each stream costs
/// the node an inotify instance.
const FOLLOW_AFTER: Duration = Duration::from_secs(1);

/// How long past its grace period a pod gets to stop before it is force-deleted.
const STOP_MARGIN: Duration = Duration::from_secs(10);

/// A set-up that takes this long costs more than starting its pod.
const SLOW_SETUP: Duration = Duration::from_secs(4);

/// The least time between two direct reads of one Job.
const INSPECT_PAUSE: Duration = Duration::from_secs(1);

/// Where a Job is in its life cycle. From `Lingering` on, the Job's result is in the journal.
#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    /// The create request is in flight. Next is `Live`, or `Deferred` if the request fails.
    Creating,
    /// The create request failed and will be retried. Next is `Creating`, or `Collecting` if the
    /// engine gives up.
    Deferred,
    /// The Job exists, and its tests are waiting to start or are running. Next is `Collecting`.
    Live,
    /// The execution has ended, and its log and artifacts are being saved. Next is `Storing`.
    Collecting(Box<Ending>),
    /// The Job has no result to store. Next is `Storing` all the same, because only a write proves
    /// that no other driver has taken over and needs the Job.
    Unwanted,
    /// The Job waits for a write to the journal. Next is `Lingering`, or `Returned` for a borrowed
    /// worker.
    Storing,
    /// Since this time, the pod's other containers have had `--linger` to exit by themselves. Next
    /// is `CollectingRest` if they do, and `Stopping` if they do not.
    Lingering(Timestamp),
    /// At this time the pod was told to stop. Next is `CollectingRest`.
    Stopping(Timestamp),
    /// The logs of the other containers are being saved. This phase is skipped if there are none.
    /// Next is `Removing` or `Kept`.
    CollectingRest,
    /// The delete request is in flight. The Job is closed when the request is answered.
    Removing,
    /// Final: the Job stays in the cluster until its TTL expires.
    Kept,
    /// Final: the Job's worker was borrowed from `--watch`, which goes on using the pod.
    Returned,
}

/// What a Job needs to know about its run, and where the Job puts its effects.
pub struct Context<'a> {
    pub plan: &'a Plan,
    pub digests: &'a Digests,
    pub now: Timestamp,
    /// Why the run was stopped, once that stop is stored.
    pub stop: Option<&'a Stop>,
    pub effects: &'a mut Vec<Effect>,
}

/// A Job that the engine has not finished with.
#[derive(Debug)]
pub struct ActiveJob {
    /// The Job's name.
    pub job: String,
    /// What the Job runs. A Job that only needs cleaning up has an empty list of tests.
    work: Work,
    /// The test that messages about this Job name. For a worker, that is the first test of its part.
    pub subject: TestId,
    pub phase: Phase,
    /// Everything that has been observed of the Job and its pods.
    pub state: JobState,
    /// The Job's tests that must run again. They are queued only when this Job's test container has
    /// stopped, so that no test runs twice at once.
    pub again: Vec<TestId>,
    pub clock: BatchClock,
    inspection: Inspection,
    /// The UID of the pod whose log is being streamed.
    followed: Option<String>,
    /// The last reason for waiting that the user was told.
    announced: Option<Reason>,
    has_slow_setup: bool,
    cleanup: Cleanup,
    /// The test was still running when its log was collected, so the log must be saved again.
    cut_off: bool,
}

/// When a Job is deleted, once its result is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Cleanup {
    /// The Job produced no result that counts, so there is nothing to wait for.
    AtOnce,
    /// The Job is deleted when its other containers have exited or been stopped.
    AfterLinger,
    /// `--keep` applies, so Kubernetes deletes the Job when its TTL expires.
    ByTtl,
    /// The pod's only container has exited cleanly, though the pod's status may not say so yet.
    Exited,
    /// The Job is never deleted, because it was only borrowed from `--watch`.
    Never,
}

/// The state of the direct read of a Job, which confirms what watches and lists only suggest.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Inspection {
    None,
    UnderWay,
    Done(Timestamp),
}

impl ActiveJob {
    pub fn new(plan: &Plan, job: String, work: Work, phase: Phase, now: Timestamp) -> Self {
        let subject = match &work {
            Work::Tests(tests) => tests.first().copied(),
            Work::Worker(id) | Work::KeptWorker(id) => {
                plan.ids().find(|&test| plan.test(test).part == id.part)
            }
        };
        Self {
            job,
            work,
            subject: subject.unwrap_or(TestId(0)),
            phase,
            state: JobState::new(now),
            again: Vec::new(),
            clock: BatchClock::default(),
            inspection: Inspection::None,
            followed: None,
            announced: None,
            has_slow_setup: false,
            cleanup: Cleanup::AtOnce,
            cut_off: false,
        }
    }

    /// The effect that creates this Job.
    pub fn creation(&self, repeated: bool) -> Effect {
        Effect::Create { job: self.job.clone(), work: self.work.clone(), repeated }
    }

    pub fn tests(&self) -> &[TestId] {
        if let Work::Tests(tests) = &self.work { tests } else { &[] }
    }

    pub fn worker(&self) -> Option<WorkerId> {
        if let Work::Worker(id) = self.work { Some(id) } else { None }
    }

    /// Leaves the pod running after the run, because `--watch` needs the pod for its next round.
    pub fn leave_pod(&mut self) {
        self.cleanup = Cleanup::Never;
    }

    /// Ends a worker whose log says that its container exits with code 0.
    pub fn end_ahead_of_status(&mut self, cx: &mut Context<'_>) {
        if self.phase == Phase::Live {
            self.cleanup = Cleanup::Exited;
            self.end(self.state.ending(End::Exited(0)), cx);
        }
    }

    /// Whether the Job counts against `--parallelism`. A Job frees its slot as soon as its test has
    /// ended, unless the test failed and may trigger `--max-fail` once it is stored.
    pub fn holds_slot(&self, plan: &Plan) -> bool {
        let failed = |pod: &PodTrack| matches!(&pod.view.test, Container::Ended(end) if end.code != 0 || end.reason == "OOMKilled");
        let unstored = matches!(self.phase, Phase::Live | Phase::Collecting(_) | Phase::Storing);
        let may_stop =
            unstored && plan.settings.max_fail.is_some() && self.state.pods().any(failed);
        self.worker().is_none() && (self.state.test_is_open() || may_stop)
    }

    /// Does whatever the Job's phase, its observed state and the current time require.
    pub fn advance(&mut self, cx: &mut Context<'_>) {
        match self.phase {
            Phase::Live => self.watch(cx),
            Phase::Lingering(start) => self.linger(start, cx),
            Phase::Stopping(start) => {
                let pending = |pod: &PodTrack| {
                    let start = pod.interruption_seen.unwrap_or(start).min(start);
                    pod.is_busy() && since(start, cx.now) < pod.view.grace + STOP_MARGIN
                };
                if self.skips_waiting(cx) || !self.state.all_pods().any(pending) {
                    self.collect_rest(cx);
                }
            }
            _ => {}
        }
    }

    /// Checks whether a live Job has ended, and otherwise reports why it waits and reads its log.
    fn watch(&mut self, cx: &mut Context<'_>) {
        self.report_slow_setup(cx);
        if let Some(ending) = self.superseded(cx) {
            return self.end(ending, cx);
        }
        match self.state.judge(self.limits(cx.plan), cx.now) {
            Judgement::Certain(ending) => return self.end(ending, cx),
            // A stop cancels only a test that has not ended. A test that has ended gets its real
            // verdict in a moment.
            _ if cx.stop.is_some() && self.state.test_is_open() => {
                // The pool decides when to cancel a worker.
                if self.worker().is_none() {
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
        if self.worker().is_none() {
            self.read_log(cx);
        }
    }

    /// Tells the user once if this Job's set-up is slow, and other Jobs have to repeat it.
    fn report_slow_setup(&mut self, cx: &mut Context<'_>) {
        let time = self.state.pods().next_back().and_then(|pod| pod.view.setup?.time(cx.now));
        let is_repeated =
            cx.plan.settings.workers.is_none() && self.tests().len() < cx.plan.tests.len();
        if let Some(time) = time.filter(|&time| time >= SLOW_SETUP && is_repeated)
            && !std::mem::replace(&mut self.has_slow_setup, true)
        {
            cx.effects.push(Effect::Notify(Notice::SlowSetup(time)));
        }
    }

    /// Streams the log of a test that is slow or being interrupted, and checks a batch's log for
    /// progress.
    fn read_log(&mut self, cx: &mut Context<'_>) {
        if let Some((_, start)) = self.running_batch()
            && self.clock.begin_read(start, cx.plan.timeout(self.subject), cx.now)
            && let Some((pod, _)) = self.running_batch()
        {
            let (job, tests, pod) =
                (self.job.clone(), self.tests().to_vec(), Box::new(pod.view.clone()));
            cx.effects.push(Effect::CheckProgress { job, tests, pod });
        }
        let due = |pod: &&PodTrack| {
            let long = pod.running_since.is_some_and(|start| since(start, cx.now) >= FOLLOW_AFTER);
            pod.test_is_running() && (long || pod.view.interruption.is_some())
        };
        if let Some(pod) = self.state.pods().next_back().filter(due)
            && self.followed.as_ref() != Some(&pod.view.uid)
        {
            self.followed = Some(pod.view.uid.clone());
            let pod = Box::new(pod.view.clone());
            cx.effects.push(Effect::Follow {
                job: self.job.clone(),
                tests: self.tests().to_vec(),
                pod,
            });
        }
    }

    /// The time limits by which the Job is judged. A batch has a limit only once [`BatchClock`]
    /// finds the batch overdue.
    fn limits(&self, plan: &Plan) -> Limits {
        let limits = Limits::of(plan, self.tests());
        let overdue = self
            .running_batch()
            .and_then(|(_, start)| self.clock.overdue_after(start, plan.timeout(self.subject)));
        Limits { test_timeout: overdue.or(limits.test_timeout), ..limits }
    }

    /// The pod and its start time, if this Job has several tests and is running them.
    fn running_batch(&self) -> Option<(&PodTrack, Timestamp)> {
        let pod = self
            .state
            .pods()
            .next_back()
            .filter(|pod| self.tests().len() > 1 && pod.test_is_running())?;
        Some((pod, pod.running_since?))
    }

    /// Tells the user why the test waits, once for each new reason.
    pub fn announce(&mut self, cause: Cause, cx: &mut Context<'_>) {
        if self.announced.as_ref() != Some(&cause.reason) {
            self.announced = Some(cause.reason.clone());
            cx.effects.push(Effect::Notify(Notice::Waiting {
                job: self.job.clone(),
                test: self.subject,
                cause,
            }));
        }
    }

    /// Asks for a direct read of the Job, unless a read is in flight or has just finished.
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

    /// Takes in a direct read, and ends the execution if the read confirms an ending.
    pub fn inspected(&mut self, snapshot: Snapshot, cx: &mut Context<'_>) {
        self.inspection = Inspection::Done(cx.now);
        // The Job is judged as of the time of the read, so that a slow answer cannot time a test
        // out.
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

    /// Moves to [`Phase::Collecting`], and asks for the log and artifacts. If no pod has a log,
    /// nothing is asked for, and the engine goes on with empty evidence.
    pub fn end(&mut self, ending: Ending, cx: &mut Context<'_>) {
        if let Some(pod) = ending.pod.clone().filter(PodView::has_log) {
            self.cut_off = self.worker().is_none() && matches!(pod.test, Container::Running(_));
            let (job, pod) = (self.job.clone(), Box::new(pod));
            cx.effects.push(match self.worker() {
                Some(WorkerId { part, .. }) => Effect::CollectWorker { job, part, pod },
                None => Effect::Collect { job, tests: self.tests().to_vec(), pod },
            });
        }
        self.phase = Phase::Collecting(Box::new(ending));
    }

    /// Chooses how to clean the Job up, now that its write has succeeded. `entry` is `None` for a
    /// Job that had no result to store.
    pub fn stored(&mut self, entry: Option<&Execution>, cx: &mut Context<'_>) {
        if self.cleanup == Cleanup::Never {
            self.phase = Phase::Returned;
            return;
        } else if self.cleanup == Cleanup::Exited {
            return self.close(cx);
        }
        let verdicts =
            || entry.iter().flat_map(|entry| &entry.outcomes).map(|outcome| outcome.verdict);
        let worker = entry.filter(|entry| entry.pod.worker.is_some() && cx.stop.is_none());
        let has_wrong_image = |it: &Outcome| it.next.why() == Some(Why::WrongImage);
        self.cleanup = match cx.plan.settings.keep {
            _ if entry.is_some_and(|it| it.outcomes.iter().any(has_wrong_image)) => Cleanup::AtOnce,
            Keep::All if worker.is_some() => Cleanup::ByTtl,
            Keep::Failed if entry.is_some_and(|it| it.fault.is_some()) && cx.stop.is_none() => {
                Cleanup::ByTtl
            }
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

    /// Whether to go on with the clean-up without waiting for the Job's containers to exit.
    fn skips_waiting(&self, cx: &Context<'_>) -> bool {
        cx.stop.is_some_and(|stop| *stop == Stop::Cancelled || self.cleanup == Cleanup::AtOnce)
    }

    /// Waits up to `--linger` for the pod's other containers to exit, and then stops the pod.
    fn linger(&mut self, start: Timestamp, cx: &mut Context<'_>) {
        let busy = || self.state.all_pods().filter(|pod| pod.is_busy());
        if self.skips_waiting(cx) || busy().next().is_none() {
            return self.collect_rest(cx);
        }
        // The artifacts helper needs a moment to notice that it was released.
        let least =
            Duration::from_secs(if busy().any(|pod| pod.view.helper_running) { 3 } else { 0 });
        let allowed = cx.plan.settings.linger.max(least);
        let never_ends =
            busy().any(PodTrack::test_is_open) || busy().all(|pod| pod.view.only_proxy_open);
        if never_ends || since(start, cx.now) >= allowed {
            let not_stopping = busy().filter(|pod| pod.view.interruption.is_none());
            cx.effects.extend(not_stopping.map(|pod| Effect::Stop { pod: pod.view.name.clone() }));
            self.phase = Phase::Stopping(cx.now);
        }
    }

    /// Asks for the logs that are not saved yet, or closes the Job if there are none.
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

    /// Keeps or removes the Job. A Job is kept only if it is sure to finish, because the TTL
    /// applies only to finished Jobs.
    pub fn close(&mut self, cx: &mut Context<'_>) {
        let ended = |pod: &PodTrack| {
            let disrupted =
                pod.view.interruption.as_ref().is_some_and(|it| it.by != Interrupter::Deadline);
            !pod.gone
                && !disrupted
                && !pod.is_busy()
                && !pod.test_is_open()
                && !pod.is_phase_overdue(cx.now)
        };
        let finishes = !self.state.all_pods().any(PodTrack::is_busy)
            && !self.state.job_gone
            && self.state.job.as_ref().is_none_or(|job| !job.suspended)
            && self.state.pods().next().is_some()
            && self.state.pods().all(ended);
        if self.cleanup == Cleanup::ByTtl && finishes {
            self.phase = Phase::Kept;
            return;
        }
        // Some pods must be force-deleted: the garbage collector never deletes an orphan, and a
        // lost node never confirms a deletion.
        let overdue = matches!(self.phase, Phase::Stopping(_) | Phase::CollectingRest)
            && !self.skips_waiting(cx)
            || self.cleanup == Cleanup::Exited;
        let stuck = |pod: &&PodTrack| {
            !pod.gone
                && (self.state.job_gone || pod.is_on_lost_node() || (overdue && pod.is_busy()))
        };
        let pods = self.state.all_pods().filter(stuck).map(|pod| pod.view.name.clone()).collect();
        cx.effects.push(Effect::Remove { job: self.job.clone(), pods });
        self.phase = Phase::Removing;
    }
}
