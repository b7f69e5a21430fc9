//! Decides whether, and how, an attempt has ended.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Container, Interrupter, JobState, Mark, Obstacle, ObstacleKind, PodTrack, PodView, Termination,
};
use crate::model::{Cause, Disturbance, End, Reason, brief, since};

/// The kubelet can report a container's end before the pod's final phase, and only the
/// latter says whether the kubelet itself caused that end. This is how long to wait for it.
const SETTLE: Duration = Duration::from_secs(20);

/// An overloaded kubelet still shows a test as running long after its log has ended. Such a test
/// is not timed out for this long, so that it can be judged by its real times.
const LATE_STATUS: Duration = Duration::from_mins(1);

/// Kubernetes evicts nothing while most nodes are down, so a silent node is given up after this.
const NODE_SILENCE: Duration = Duration::from_mins(1);

/// A start that takes this long is mentioned even if nothing says why.
const SLOW_START: Duration = Duration::from_secs(25);

/// How long an interrupted test gets to end. On a lost node it never does.
const DYING: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Other clients' Jobs have none, and then `start_timeout` does not hold either.
    pub test_timeout: Option<Duration>,
    pub start_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Judgement {
    Open,
    /// It rests on how a container ended, which no later snapshot can change.
    Certain(Ending),
    /// It rests on time passing or on something missing, so it holds only for a direct read.
    Suspected(Ending),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub end: End,
    pub pod: Option<PodView>,
    pub disturbance: Disturbance,
}

impl End {
    fn is_failure(&self) -> bool {
        *self != Self::Exited(0)
            && matches!(self, Self::Exited(_) | Self::OutOfMemory | Self::TimedOut(_))
    }
}

impl JobState {
    pub fn judge(&self, limits: Limits, now: Timestamp) -> Judgement {
        let Some(job) = &self.job else { return Judgement::Open };
        let fates: Vec<Judgement> =
            self.pods().map(|pod| pod.judge(self.disturbance(pod), limits, now)).collect();
        let ended = |how: fn(&End) -> bool| {
            fates.iter().filter(move |fate| fate.ending().is_some_and(|e| how(&e.end)))
        };
        if let Some(failure) = ended(End::is_failure).next() {
            return failure.clone();
        }
        let deleted = self.job_gone || job.deleting;
        let unseen = |pod: &PodTrack| pod.gone && pod.view.mark.is_none() && !pod.has_ended();
        if self.all_pods().all(unseen) {
            let failed = |cause| Ending {
                disturbance: Disturbance::None,
                ..self.ending(End::JobFailed(cause))
            };
            let ending = job.failure.clone().map(failed);
            // The Job is read before its pods, so it may have yet to say how that one went.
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
        if fates.contains(&Judgement::Open) {
            let abandoned =
                deleted && self.pods().any(|pod| pod.test_is_open() && pod.view.mark.is_none());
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
        let mishap = ended(|how| *how != End::Exited(0)).next_back();
        match (&job.end, mishap) {
            (Some(end), _)
                if end.reason == Reason::DeadlineExceeded && limits.test_timeout.is_none() =>
            {
                self.suspect(End::TimedOut(end.clone()))
            }
            (end, Some(mishap)) if end.is_some() || deleted || !job.replaces_pods => mishap.clone(),
            (Some(end), _) => {
                self.lost(&format!("the Job ended ({}) and its pod is gone", end.reason))
            }
            (None, _) if deleted => self.lost("the Job was deleted"),
            (None, None) if !job.suspended && self.all_pods().any(|pod| pod.is_stuck(now)) => {
                // With a pod failure policy, the Job gets no new pod until that one has ended.
                self.lost("the pod from before the Job's suspension does not end")
            }
            (None, _) => self.judge_wait(limits, now),
        }
    }

    /// The pod of a test that has yet to start, or `Some(None)` if it has no pod either.
    #[expect(clippy::option_option)]
    fn unstarted(&self) -> Option<Option<&PodTrack>> {
        let mut pods = self.pods().filter(|pod| pod.is_active()).peekable();
        match pods.peek() {
            None => Some(None),
            Some(_) => pods
                .find(|pod| pod.view.test == Container::Waiting && pod.view.mark.is_none())
                .map(Some),
        }
    }

    /// Whether the test has not started and nothing on its Job or pod says why.
    pub fn waits_unexplained(&self) -> bool {
        let suspended = self.job.as_ref().is_none_or(|job| job.suspended);
        !suspended
            && self.unstarted().is_some_and(|pod| pod.is_none_or(|pod| pod.obstacle.is_none()))
    }

    /// What keeps the test from starting, as far as anything says.
    pub fn obstacle(&self) -> Option<Obstacle> {
        let job = self.job.as_ref()?;
        if job.suspended {
            let cause = Cause::new(Reason::Suspended, "the Job is suspended");
            return Some(Obstacle { kind: ObstacleKind::Queue, cause });
        }
        let pod = self.unstarted()?;
        let subject = pod.map_or(&job.uid, |pod| &pod.view.uid);
        let complaint = self.complaint.as_ref().filter(|complaint| complaint.uid == *subject);
        pod.and_then(|pod| pod.obstacle.clone()).or_else(|| Some(complaint?.obstacle.clone()))
    }

    /// What to tell the user of a test that is neither running nor over.
    pub fn why_waiting(&self, now: Timestamp) -> Option<Cause> {
        if self.pods().any(|pod| pod.is_active() && pod.view.node_silent) {
            return Some(Cause::new(Reason::NodeSilent, "the pod's node has stopped answering"));
        }
        let slow = || match self.unstarted().filter(|_| since(self.job_seen, now) >= SLOW_START)? {
            None => {
                Some(Cause::new(Reason::NoPod, "the Job controller has not made the Job's pod yet"))
            }
            Some(_) => Some(Cause::new(
                Reason::Starting,
                "the pod is still starting: its image is being pulled, or its init containers run",
            )),
        };
        self.obstacle().map(|obstacle| obstacle.cause).or_else(slow)
    }

    /// Keeps time in a queue, or behind the run's own pods, off the start timeout.
    pub fn excuse_wait(&mut self, run_holds_room: bool, now: Timestamp) {
        let excused = match (self.obstacle().map(|obstacle| obstacle.kind), self.unstarted()) {
            (Some(ObstacleKind::Queue | ObstacleKind::Quota), _) | (_, None) => true,
            (Some(ObstacleKind::Room), _) | (None, Some(None)) => run_holds_room,
            _ => false,
        };
        if excused {
            self.waiting_since = now;
        }
    }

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

    pub fn ending(&self, how: End) -> Ending {
        match self.pods().next_back() {
            Some(pod) => pod.ending(how, self.disturbance(pod)),
            None => Ending { end: how, pod: None, disturbance: Disturbance::None },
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
    fn ending(&self, how: End, disturbance: Disturbance) -> Ending {
        Ending { end: how, pod: Some(self.view.clone()), disturbance }
    }

    fn has_ended(&self) -> bool {
        matches!(self.view.test, Container::Ended(_))
    }

    fn judge(&self, disturbance: Disturbance, limits: Limits, now: Timestamp) -> Judgement {
        let ending = |how| self.ending(how, disturbance);
        let waited =
            |start: Option<Timestamp>, limit| start.is_some_and(|start| since(start, now) >= limit);
        let timed_out = |limit| {
            End::TimedOut(Cause::new(
                Reason::Timeout,
                format!("ran for more than {}", brief(limit)),
            ))
        };
        let lost = |message| End::Interrupted(Cause::new(Reason::Lost, message));

        if let Some(mark) = self.interruption() {
            // Suspected, since only a fresh look at the Job tells a suspension from an eviction.
            let over = !self.test_is_running() || waited(self.mark_seen, DYING);
            return if over {
                Judgement::Suspected(ending(self.cut_short(mark)))
            } else {
                Judgement::Open
            };
        }
        match &self.view.test {
            Container::Ended(end) if end.refused_source() => Judgement::Certain(ending(
                End::CannotStart(Cause::new(Reason::SourceFailed, end.message.trim())),
            )),
            Container::Ended(end) if end.is_start_error() => Judgement::Certain(ending(
                End::CannotStart(Cause::new(Reason::StartError, &end.message)),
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
                } else if self.gone || waited(self.ended_seen, SETTLE) {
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
            // No timeout here: the test may have ended long ago. Another client's Job is left to
            // its own tolerations.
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

    /// Whether it should have stopped by now, and so is probably on a lost node.
    fn is_stuck(&self, now: Timestamp) -> bool {
        let overdue = |marked| since(marked, now) >= self.view.grace + DYING;
        self.is_active() && self.mark_seen.is_some_and(overdue)
    }

    fn cut_short(&self, mark: &Mark) -> End {
        let started = matches!(&self.view.test, Container::Ended(end) if end.ran())
            || self.running_since.is_some();
        match mark.by {
            Interrupter::Deadline if started => End::TimedOut(mark.cause.clone()),
            Interrupter::Deadline => {
                End::CannotStart(self.obstacle.as_ref().map_or(&mark.cause, |o| &o.cause).clone())
            }
            Interrupter::Api | Interrupter::Kubelet => End::Interrupted(mark.cause.clone()),
        }
    }
}

impl Termination {
    /// Both times are cut to whole seconds, so only a whole second too long is proof.
    fn outlasted(&self, limit: Duration) -> bool {
        let ran = self.started.zip(self.finished).map(|(start, end)| since(start, end));
        ran.is_some_and(|ran| ran.saturating_sub(Duration::from_secs(1)) >= limit)
    }
}
