//! Decides from the observed state of a Job whether its tests have ended, and how.
//!
//! An ending that depends on elapsed time or on a missing object is only suspected, because watch
//! events can be late or lost. The caller must confirm such an ending with a direct read.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Container, Interrupter, Interruption, JobState, Obstacle, ObstacleKind, PodTrack, PodView,
    SetupState, Termination,
};
use crate::model::{Cause, End, InterruptionWindow, Plan, Reason, TestId, brief, since};

/// How long to wait for a pod's final phase. The kubelet can report a container's end first, and
/// only the final phase says whether the kubelet itself caused that end.
const SETTLE: Duration = Duration::from_secs(20);

/// An overloaded kubelet can show a test as running long after its log has ended. Such a test is
/// not timed out for this long, so that the test can be judged by its real times.
const LATE_STATUS: Duration = Duration::from_mins(1);

/// How long a node may send no heartbeat before its pod counts as lost. Waiting for an eviction is
/// not enough, because Kubernetes evicts nothing while most nodes are down.
const NODE_SILENCE: Duration = Duration::from_mins(1);

/// The user is told of a start that takes this long, even if no cause is known.
const SLOW_START: Duration = Duration::from_secs(25);

/// How long an interrupted test gets to exit. On a lost node, the exit is never reported.
const DYING: Duration = Duration::from_secs(15);

/// The time limits by which a Job is judged.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// `None` for another client's Job, to which `start_timeout` does not apply either.
    pub test_timeout: Option<Duration>,
    pub start_timeout: Duration,
}

impl Limits {
    /// The limits for a Job of one of this plugin's runs. A batch or a worker has no overall
    /// timeout, because its tests are timed one by one.
    pub fn of(plan: &Plan, tests: &[TestId]) -> Self {
        let timeout = if let &[test] = tests { plan.timeout(test) } else { Duration::MAX };
        Self { test_timeout: Some(timeout), start_timeout: plan.settings.start_timeout }
    }
}

/// Whether a Job's tests have ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Judgement {
    /// The tests are waiting or running, or it is too early to say how they ended.
    Open,
    /// The ending follows from how a container exited, which no later observation can change.
    Certain(Ending),
    /// The ending follows from elapsed time or a missing object, so it counts only after a direct
    /// read.
    Suspected(Ending),
}

/// How a Job's tests ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub end: End,
    /// The pod that has the log, if there was a pod.
    pub pod: Option<PodView>,
    /// When the pod was interrupted, if it was.
    pub interruption: Option<InterruptionWindow>,
}

impl End {
    fn is_failure(&self) -> bool {
        *self != Self::Exited(0)
            && matches!(self, Self::Exited(_) | Self::OutOfMemory | Self::TimedOut(_))
    }
}

impl JobState {
    /// Judges the Job as a whole. A failure in any pod takes precedence over a pass in another.
    pub fn judge(&self, limits: Limits, now: Timestamp) -> Judgement {
        let Some(job) = &self.job else { return Judgement::Open };
        let judgements: Vec<Judgement> =
            self.pods().map(|pod| pod.judge(self.interruption_window(pod), limits, now)).collect();
        let ended = |how: fn(&End) -> bool| {
            judgements.iter().filter(move |it| it.ending().is_some_and(|e| how(&e.end)))
        };
        if let Some(failure) = ended(End::is_failure).next() {
            return failure.clone();
        }
        let deleted = self.job_gone || job.deleting;
        let unseen =
            |pod: &PodTrack| pod.gone && pod.view.interruption.is_none() && !pod.has_ended();
        if self.all_pods().all(unseen) {
            let failed =
                |cause| Ending { interruption: None, ..self.ending(End::JobFailed(cause)) };
            let ending = job.failure.clone().map(failed);
            // The Job is read before its pods, so its status may not yet say how a pod that has
            // just vanished ended.
            let recent = |pod: &PodTrack| pod.vanished_at.is_some_and(|at| since(at, now) < SETTLE);
            match ending {
                Some(ending) if self.failure_confirmed => return Judgement::Certain(ending),
                Some(ending) => return Judgement::Suspected(ending),
                None if job.end.is_none() && !deleted && self.pods().any(recent) => {
                    return Judgement::Open;
                }
                None => {}
            }
        }
        if judgements.contains(&Judgement::Open) {
            let abandoned = deleted
                && self.pods().any(|pod| pod.test_is_open() && pod.view.interruption.is_none());
            return if abandoned {
                self.lost("the Job was deleted")
            } else {
                self.judge_wait(limits, now)
            };
        }
        if let Some(pass) =
            ended(|how| *how == End::Exited(0)).nth(job.completions.saturating_sub(1))
        {
            return pass.clone();
        }
        let other_ending = ended(|how| *how != End::Exited(0)).next_back();
        match (&job.end, other_ending) {
            (Some(end), _)
                if end.reason == Reason::DeadlineExceeded && limits.test_timeout.is_none() =>
            {
                self.suspect(End::TimedOut(end.clone()))
            }
            (end, Some(other_ending)) if end.is_some() || deleted || !job.replaces_pods => {
                other_ending.clone()
            }
            (Some(_), _) if job.complete => self.lost(
                "the Job is Complete, but its pod is gone, and an evicted test can exit 0 too",
            ),
            (Some(end), _) => {
                self.lost(&format!("the Job ended ({}) and its pod is gone", end.reason))
            }
            (None, _) if deleted => self.lost("the Job was deleted"),
            (None, None) if !job.suspended && self.all_pods().any(|pod| pod.is_stuck(now)) => {
                // With a pod failure policy, the Job gets no new pod until the old pod has ended.
                self.lost("the pod from before the Job's suspension does not end")
            }
            (None, _) => self.judge_wait(limits, now),
        }
    }

    /// The pod of a test that has not started, or `Some(None)` if the Job has no active pod. `None`
    /// if the test is past waiting.
    #[expect(clippy::option_option)]
    fn unstarted(&self) -> Option<Option<&PodTrack>> {
        let mut pods = self.pods().filter(|pod| pod.is_active()).peekable();
        match pods.peek() {
            None => Some(None),
            Some(_) => pods
                .find(|pod| pod.view.test == Container::Waiting && pod.view.interruption.is_none())
                .map(Some),
        }
    }

    /// Whether the test has not started, and the status of its Job and pod does not say why.
    pub fn waits_unexplained(&self) -> bool {
        let suspended = self.job.as_ref().is_none_or(|job| job.suspended);
        !suspended
            && self.unstarted().is_some_and(|pod| {
                pod.is_none_or(|pod| pod.obstacle.is_none() && pod.view.setup.is_none())
            })
    }

    /// What keeps the test from starting, according to the Job, the pod or a warning Event.
    pub fn obstacle(&self) -> Option<Obstacle> {
        let job = self.job.as_ref()?;
        if job.suspended {
            let cause = Cause::new(Reason::Suspended, "the Job is suspended");
            return Some(Obstacle { kind: ObstacleKind::Queue, cause });
        }
        let pod = self.unstarted().filter(|pod| pod.is_none_or(|pod| pod.view.setup.is_none()))?;
        let subject = pod.map_or(&job.uid, |pod| &pod.view.uid);
        let warning_event =
            self.warning_event.as_ref().filter(|warning_event| warning_event.uid == *subject);
        pod.and_then(|pod| pod.obstacle.clone()).or_else(|| Some(warning_event?.obstacle.clone()))
    }

    /// What to tell the user about a test that is not making progress.
    pub fn why_waiting(&self, now: Timestamp) -> Option<Cause> {
        if self.pods().any(|pod| pod.is_active() && pod.view.node_silent) {
            return Some(Cause::new(Reason::NodeSilent, "the pod's node has stopped answering"));
        }
        if self.unstarted().flatten().is_some_and(|pod| pod.view.setup.is_some()) {
            return Some(Cause::new(Reason::SettingUp, "the pod is running --setup"));
        }
        let slow = || match self.unstarted().filter(|_| since(self.job_seen, now) >= SLOW_START)? {
            None => Some(Cause::new(
                Reason::NoPod,
                "the Job controller has not created the Job's pod yet",
            )),
            Some(_) => Some(Cause::new(
                Reason::Starting,
                "the pod is still starting: its image is being pulled, or its init containers run",
            )),
        };
        self.obstacle().map(|obstacle| obstacle.cause).or_else(slow)
    }

    /// Restarts the start timeout while the pod runs its set-up, and while the Job waits in a queue
    /// or for room that the run's own pods occupy. `run_holds_room` says that some pod of the run is on a node.
    pub fn excuse_wait(&mut self, run_holds_room: bool, now: Timestamp) {
        let excused = match (self.obstacle().map(|obstacle| obstacle.kind), self.unstarted()) {
            (Some(ObstacleKind::Queue | ObstacleKind::Quota), _) | (_, None) => true,
            (Some(ObstacleKind::Room), _) | (None, Some(None)) => run_holds_room,
            (_, Some(Some(pod)))
                if let Some(SetupState::Running { since: start, limit }) = pod.view.setup =>
            {
                since(start.max(pod.view.created), now) < limit
            }
            _ => false,
        };
        if excused {
            self.waiting_since = now;
        }
    }

    /// Gives up on a test that can never start, or that has not started within the start timeout.
    fn judge_wait(&self, limits: Limits, now: Timestamp) -> Judgement {
        let overdue = limits.test_timeout.is_some()
            && self.unstarted().is_some()
            && since(self.waiting_since, now) >= limits.start_timeout;
        let cause = match self.obstacle() {
            Some(Obstacle { kind: ObstacleKind::Queue | ObstacleKind::Quota, .. }) => {
                return Judgement::Open;
            }
            Some(Obstacle { kind, cause }) if overdue || kind == ObstacleKind::Fatal => cause,
            None if overdue => {
                let message =
                    format!("the test did not start within {}", brief(limits.start_timeout));
                Cause::new(Reason::StartTimeout, message)
            }
            _ => return Judgement::Open,
        };
        self.suspect(End::CannotStart(cause))
    }

    fn lost(&self, message: &str) -> Judgement {
        self.suspect(End::Interrupted(Cause::new(Reason::Lost, message)))
    }

    fn suspect(&self, how: End) -> Judgement {
        Judgement::Suspected(self.ending(how))
    }

    /// An ending with this cause, for the Job's newest pod.
    pub fn ending(&self, how: End) -> Ending {
        match self.pods().next_back() {
            Some(pod) => pod.ending(how, self.interruption_window(pod)),
            None => Ending { end: how, pod: None, interruption: None },
        }
    }
}

impl Judgement {
    pub fn ending(&self) -> Option<&Ending> {
        match self {
            Self::Open => None,
            Self::Certain(ending) | Self::Suspected(ending) => Some(ending),
        }
    }
}

impl PodTrack {
    fn ending(&self, how: End, interruption: Option<InterruptionWindow>) -> Ending {
        Ending { end: how, pod: Some(self.view.clone()), interruption }
    }

    fn has_ended(&self) -> bool {
        matches!(self.view.test, Container::Ended(_))
    }

    fn judge(
        &self,
        interruption: Option<InterruptionWindow>,
        limits: Limits,
        now: Timestamp,
    ) -> Judgement {
        let ending = |how| self.ending(how, interruption);
        let waited =
            |start: Option<Timestamp>, limit| start.is_some_and(|start| since(start, now) >= limit);
        let timed_out = |limit| End::TimedOut(Cause::timeout(limit));
        let lost = |message| End::Interrupted(Cause::new(Reason::Lost, message));

        if let Some(interruption) = self.interruption() {
            // This is only suspected, because it takes a fresh read of the Job to tell a suspension
            // from an eviction.
            let over = !self.test_is_running() || waited(self.interruption_seen, DYING);
            return if over {
                Judgement::Suspected(ending(self.cut_short(interruption)))
            } else {
                Judgement::Open
            };
        }
        match &self.view.test {
            Container::Ended(end) if end.refused_source() => Judgement::Certain(ending(
                End::CannotStart(Cause::new(Reason::SourceFailed, end.message.trim())),
            )),
            // The kubelet says only with the pod's final phase whether it stopped the set-up itself.
            Container::Ended(end) if let Some(cause) = end.setup_failure() => {
                if self.is_settled() || self.is_phase_overdue(now) {
                    Judgement::Certain(ending(End::CannotStart(cause)))
                } else if self.gone {
                    Judgement::Suspected(ending(lost("the pod vanished during its set-up")))
                } else {
                    Judgement::Open
                }
            }
            Container::Ended(end) if end.is_start_error() => Judgement::Certain(ending(
                End::CannotStart(super::obstacle::start_error(&end.message)),
            )),
            Container::Ended(end) if end.ran() => {
                let how = match limits.test_timeout {
                    Some(limit) if end.outlasted(limit) => timed_out(limit),
                    _ if end.reason == "OOMKilled" => End::OutOfMemory,
                    _ => End::Exited(end.code),
                };
                if self.is_settled() {
                    Judgement::Certain(ending(how))
                } else if self.gone && !end.is_own_failure() {
                    Judgement::Suspected(ending(lost("the pod vanished as its test ended")))
                } else if self.gone || self.is_phase_overdue(now) {
                    Judgement::Suspected(ending(how))
                } else {
                    Judgement::Open
                }
            }
            _ if !self.test_is_open() => {
                Judgement::Suspected(ending(match &self.view.failed_init {
                    Some((_, cause)) if self.view.over => End::CannotStart(cause.clone()),
                    _ if self.gone => lost("the pod vanished"),
                    _ => lost("the kubelet lost track of the test's container"),
                }))
            }
            // A test on a silent node is not timed out, because the test may have ended long ago.
            // Another client's pod is left to its own tolerations.
            _ if self.view.node_silent => match limits.test_timeout {
                Some(_) if waited(self.node_silent_since, NODE_SILENCE) => {
                    Judgement::Suspected(ending(lost("the pod's node stopped answering")))
                }
                _ => Judgement::Open,
            },
            _ if self.log_ended.is_some() && !waited(self.log_ended, LATE_STATUS) => {
                Judgement::Open
            }
            _ => match limits.test_timeout {
                Some(limit) if waited(self.running_since, limit) => {
                    Judgement::Suspected(ending(timed_out(limit)))
                }
                _ => Judgement::Open,
            },
        }
    }

    /// Whether the kubelet reported the test's end, and then never the pod's final phase.
    pub fn is_phase_overdue(&self, now: Timestamp) -> bool {
        !self.is_settled() && self.ended_seen.is_some_and(|at| since(at, now) >= SETTLE)
    }

    /// Whether an interrupted pod should have stopped by now, and so is probably on a lost node.
    fn is_stuck(&self, now: Timestamp) -> bool {
        let overdue = |seen| since(seen, now) >= self.view.grace + DYING;
        self.is_active() && self.interruption_seen.is_some_and(overdue)
    }

    fn cut_short(&self, interruption: &Interruption) -> End {
        let started = matches!(&self.view.test, Container::Ended(end) if end.ran())
            || self.running_since.is_some();
        match interruption.by {
            Interrupter::Deadline if started => End::TimedOut(interruption.cause.clone()),
            Interrupter::Deadline => End::CannotStart(
                self.obstacle.as_ref().map_or(&interruption.cause, |o| &o.cause).clone(),
            ),
            Interrupter::Api | Interrupter::Kubelet => End::Interrupted(interruption.cause.clone()),
        }
    }
}

impl Termination {
    /// Whether the container ran for longer than `limit`. Both times are truncated to whole
    /// seconds, so only an excess of a whole second is proof.
    fn outlasted(&self, limit: Duration) -> bool {
        let ran = self.started.zip(self.finished).map(|(start, end)| since(start, end));
        ran.is_some_and(|ran| ran.saturating_sub(Duration::from_secs(1)) >= limit)
    }
}
