//! Merges everything that has been observed of one Job and its pods.
//!
//! Observations may arrive twice, late or out of order, but the merged state only moves forward.
//! The state also records whether a test ended before its pod was interrupted (deleted, evicted or
//! stopped at its deadline), because a result from after an interruption does not count.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::{
    Container, Interrupter, Interruption, JobView, Obstacle, PodView, SetupState, Termination,
    WarningEvent,
};
use crate::model::{Began, Execution, InterruptionWindow, Pod, Reason};

/// The uncertainty of a timestamp: the API truncates times to whole seconds, and a node's clock
/// differs from the API server's.
const CLOCK_MARGIN: SignedDuration = SignedDuration::from_secs(1);

/// Jobs and pods as they were at `as_of` or later. The Jobs were read first.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub as_of: Timestamp,
    pub jobs: Vec<JobView>,
    pub pods: Vec<PodView>,
}

/// Everything that has been observed of one Job and its pods.
#[derive(Clone, Debug)]
pub struct JobState {
    pub job: Option<JobView>,
    /// When the Job was first observed.
    pub job_seen: Timestamp,
    /// The Job is known to be deleted.
    pub job_gone: bool,
    /// A direct read has shown that the Job failed, and has accounted for all the Job's pods.
    pub failure_confirmed: bool,
    pods: Vec<PodTrack>,
    /// The newest warning Event about the Job or its pod. The warning may no longer apply.
    pub warning_event: Option<WarningEvent>,
    /// The start of the wait that `--start-timeout` bounds.
    pub waiting_since: Timestamp,
}

/// Everything that has been observed of one pod.
#[derive(Clone, Debug)]
pub struct PodTrack {
    /// The most advanced state observed, with the earliest interruption.
    pub view: PodView,
    /// The pod is known to be deleted.
    pub gone: bool,
    /// When a direct read found the pod gone, if no watch event had shown its deletion.
    pub vanished_at: Option<Timestamp>,
    first_seen: Timestamp,
    /// When the test started, for the purpose of `--test-timeout`.
    pub running_since: Option<Timestamp>,
    /// When the test was first observed to have ended.
    pub ended_seen: Option<Timestamp>,
    /// When an interruption was first observed.
    pub interruption_seen: Option<Timestamp>,
    /// When the stream of the test's log ended.
    pub log_ended: Option<Timestamp>,
    pub node_silent_since: Option<Timestamp>,
    /// The last reason why the test could not start. It is kept while the kubelet retries and
    /// reports no reason.
    pub obstacle: Option<Obstacle>,
    order: Sequence,
}

/// What the observations prove about which came first, the test's end or an interruption. A later
/// variant overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Sequence {
    Unknown,
    /// The test was seen ended with no interruption. Only the kubelet can still have caused the
    /// end, because the kubelet reports its interruptions late.
    EndedFirst,
    /// The test was seen ended with no interruption, while other containers still ran or the pod
    /// had its final phase. So the kubelet was not stopping the pod either.
    EndedUninterrupted,
    /// An interruption was seen before the test was seen to end.
    InterruptedFirst,
}

impl JobState {
    pub fn new(now: Timestamp) -> Self {
        Self {
            job: None,
            job_seen: now,
            job_gone: false,
            failure_confirmed: false,
            pods: Vec::new(),
            warning_event: None,
            waiting_since: now,
        }
    }

    /// Merges an observation of the Job. An older generation, or another Job of the same name, is
    /// ignored.
    pub fn see_job(&mut self, mut job: JobView, now: Timestamp) {
        match &mut self.job {
            None => {
                self.job = Some(job);
                self.job_seen = now;
                self.waiting_since = now;
            }
            Some(known) if known.uid == job.uid && known.generation <= job.generation => {
                job.end = known.end.take().or(job.end);
                job.failure = known.failure.take().or(job.failure);
                job.deleting |= known.deleting;
                job.complete |= known.complete;
                job.resumed_at = job.resumed_at.max(known.resumed_at);
                *known = job;
            }
            Some(_) => {}
        }
    }

    pub fn see_job_deleted(&mut self, job: &JobView) {
        self.job_gone |= self.job.as_ref().is_some_and(|known| known.uid == job.uid);
    }

    pub fn see_pod(&mut self, pod: PodView, now: Timestamp) -> &mut PodTrack {
        let known = self.pods.iter().position(|track| track.view.uid == pod.uid);
        let index = known.unwrap_or_else(|| {
            // The newest pod stays last, even if an event of an older pod arrives late.
            let index = self.pods.partition_point(|known| known.view.created <= pod.created);
            self.pods.insert(index, PodTrack::new(pod.clone(), now));
            index
        });
        self.pods[index].merge(pod, now);
        &mut self.pods[index]
    }

    pub fn see_log_end(&mut self, now: Timestamp) {
        if let Some(pod) = self.pods.last_mut() {
            pod.log_ended = Some(now);
        }
    }

    /// Picks the warning Event about this Job's newest pod, or else about the Job. `newest` is
    /// keyed by the UID of the object that each Event is about.
    pub fn see_warnings(&mut self, newest: &HashMap<String, WarningEvent>) {
        let pods = self.pods().rev().map(|pod| &pod.view.uid);
        let found =
            pods.chain(self.job.as_ref().map(|job| &job.uid)).find_map(|uid| newest.get(uid));
        self.warning_event = found.cloned().or(self.warning_event.take());
    }

    /// Merges a direct read of this Job and its pods, which proves that a missing object is gone.
    ///
    /// Returns whether the read accounts for every pod. A missing pod that was first observed after
    /// the read began may be either new or long gone.
    pub fn see_all(&mut self, snapshot: Snapshot, now: Timestamp) -> bool {
        let present = |uid: &str| {
            snapshot.jobs.iter().any(|job| job.uid == uid)
                || snapshot.pods.iter().any(|pod| pod.uid == uid)
        };
        self.job_gone |= self.job_is_missing(snapshot.as_of, present);
        for track in self.pods.iter_mut().filter(|pod| pod.is_missing(snapshot.as_of, present)) {
            (track.gone, track.vanished_at) = (true, Some(now));
        }
        let conclusive = self.pods.iter().all(|pod| !pod.is_active() || present(&pod.view.uid));
        self.failure_confirmed |=
            conclusive && snapshot.jobs.iter().any(|job| job.failure.is_some());
        for job in snapshot.jobs {
            self.see_job(job, now);
        }
        for pod in snapshot.pods {
            self.see_pod(pod, now);
        }
        conclusive
    }

    /// Whether a list taken at `as_of` lacks the Job or a pod that was observed before that time.
    pub fn misses(&self, as_of: Timestamp, present: impl Fn(&str) -> bool + Copy) -> bool {
        self.job_is_missing(as_of, present)
            || self.pods.iter().any(|pod| pod.is_missing(as_of, present))
    }

    fn job_is_missing(&self, as_of: Timestamp, present: impl Fn(&str) -> bool) -> bool {
        !self.job_gone
            && self.job_seen < as_of
            && self.job.as_ref().is_some_and(|job| !present(&job.uid))
    }

    /// The pods whose results count: those of this Job, except any that a suspension of the Job
    /// deleted. A batch or a worker that had started still counts, because its log may contain a
    /// failure.
    pub fn pods(&self) -> impl DoubleEndedIterator<Item = &PodTrack> {
        self.all_pods().filter(|pod| {
            let suspended =
                |job: &JobView| job.suspended || job.resumed_at > Some(pod.view.created);
            let started_batch =
                |job: &JobView| (job.tests.len() > 1 || job.worker.is_some()) && pod.view.has_log();
            let replaced = |job: &JobView| suspended(job) && !started_batch(job);
            !(pod.was_removed() && self.job.as_ref().is_some_and(replaced))
        })
    }

    /// All pods of this Job. The pods of an earlier Job with the same name are left out.
    pub fn all_pods(&self) -> impl DoubleEndedIterator<Item = &PodTrack> {
        let uid = self.job.as_ref().map(|job| &job.uid);
        self.pods.iter().filter(move |pod| Some(&pod.view.job_uid) == uid)
    }

    /// Whether the test's container is running or may still start.
    pub fn test_is_open(&self) -> bool {
        let mut pods = self.pods().peekable();
        (pods.peek().is_none() && !self.job_gone) || pods.any(PodTrack::test_is_open)
    }

    pub fn test_is_running(&self) -> bool {
        self.all_pods().any(PodTrack::test_is_running)
    }

    /// When the pod's interruption began, unless there was none or the test is known to have ended
    /// first.
    pub fn interruption_window(&self, pod: &PodTrack) -> Option<InterruptionWindow> {
        let unknown = (!self.may_have_ended_before_removal(&pod.view))
            .then(|| Began::BeforeTheEnd(pod.view.grace + CLOCK_MARGIN.unsigned_abs()));
        let (Some(interruption), Some(seen)) = (pod.interruption(), pod.interruption_seen) else {
            let cut_off = pod.gone && !matches!(pod.view.test, Container::Ended(_));
            return unknown
                .filter(|_| cut_off)
                .map(|began| InterruptionWindow { began, exit_in_doubt: false });
        };
        let seen_first =
            pod.order == Sequence::InterruptedFirst && interruption.by == Interrupter::Api;
        let began = match interruption.at {
            // The interruption's time is truncated to a whole second. If the watch event came
            // within that second, its arrival is a tighter bound.
            Some(at) => Began::Between(at, seen.clamp(at, at + CLOCK_MARGIN)),
            None if seen_first => Began::Between(seen, seen),
            None => unknown?,
        };
        let came_after = |end: &Termination| match (interruption.at, end.finished) {
            (Some(at), Some(end)) => end > at || (seen_first && end == at),
            _ => seen_first,
        };
        let exit_in_doubt = matches!(&pod.view.test, Container::Ended(end) if end.is_own_failure() && !came_after(end));
        Some(InterruptionWindow { began, exit_in_doubt })
    }

    /// Whether a pod that was removed at an unknown time may have ended first, with no evidence
    /// left to the contrary. Such a pod does not count as interrupted, so that a failure in its log
    /// is not dropped on a guess.
    fn may_have_ended_before_removal(&self, pod: &PodView) -> bool {
        let by_kubelet = pod
            .interruption
            .as_ref()
            .is_some_and(|interruption| interruption.by != Interrupter::Api);
        let no_sign = match &pod.test {
            Container::Ended(end) => end.code == 0,
            _ => self.job_gone || self.job.as_ref().is_some_and(|job| job.complete || job.deleting),
        };
        no_sign && !by_kubelet
    }

    /// The Job's execution without its outcomes, as far as the facts are known.
    pub fn execution(&self, job: &str, pod: Option<&PodView>) -> Execution {
        let (started_at, end) = match pod.map(|pod| &pod.test) {
            Some(Container::Running(started)) => (Some(*started), None),
            Some(Container::Ended(end)) if end.ran() => (end.started, Some(end)),
            _ => (None, None),
        };
        let pod = Pod {
            job: job.to_owned(),
            name: pod.map(|pod| pod.name.clone()),
            node: pod.and_then(|pod| pod.node.clone()),
            image_id: pod.and_then(|pod| pod.image_id.clone()),
            created_at: self.job.as_ref().map(|job| job.created),
            sidecars: pod.is_some_and(|pod| !pod.others.is_empty()),
            worker: self.job.as_ref().and_then(|job| Some(job.worker?.number)),
        };
        Execution {
            name: job.to_owned(),
            pod,
            started_at,
            finished_at: end.and_then(|end| end.finished.max(end.started)),
            exit_code: end.map(|end| end.code),
            ..Execution::default()
        }
    }
}

impl PodView {
    /// A key that rises over the life of a pod, by which a stale observation is recognised.
    fn progress(&self) -> impl Ord + use<> {
        let test = match self.test {
            Container::Waiting => 0,
            Container::Running(_) => 1,
            Container::Ended(_) => 2,
        };
        (self.over, test, self.node.is_some(), self.setup.is_some(), test == 2 && !self.others_open)
    }
}

impl PodTrack {
    fn new(view: PodView, now: Timestamp) -> Self {
        Self {
            view,
            gone: false,
            vanished_at: None,
            first_seen: now,
            running_since: None,
            ended_seen: None,
            interruption_seen: None,
            log_ended: None,
            node_silent_since: None,
            obstacle: None,
            order: Sequence::Unknown,
        }
    }

    fn merge(&mut self, mut pod: PodView, now: Timestamp) {
        self.order = self.order.max(match (&pod.test, &pod.interruption) {
            (Container::Ended(_), None) if pod.others_running || pod.over => {
                Sequence::EndedUninterrupted
            }
            (Container::Ended(_), None) => Sequence::EndedFirst,
            (Container::Waiting | Container::Running(_), Some(_)) => Sequence::InterruptedFirst,
            _ => Sequence::Unknown,
        });
        match pod.test {
            Container::Waiting => {}
            // The start is clamped between the pod's creation and now, in case the node's clock is
            // far off.
            Container::Running(started) => {
                // If another container is not ready, the status does not say when the set-up ended.
                let was_setting_up = matches!(self.view.setup, Some(SetupState::Running { .. }));
                let started = if was_setting_up { now } else { started };
                self.running_since
                    .get_or_insert((started + CLOCK_MARGIN).max(pod.created).min(now));
            }
            Container::Ended(_) => self.ended_seen = self.ended_seen.or(Some(now)),
        }
        let interruption = earlier(self.view.interruption.take(), pod.interruption.take());
        self.interruption_seen = self.interruption_seen.or(interruption.as_ref().map(|_| now));
        if pod.progress() >= self.view.progress() {
            let scheduled_now = pod.node.is_some() && self.view.node.is_none();
            self.obstacle =
                pod.obstacle.clone().or(self.obstacle.take().filter(|_| !scheduled_now));
            // Once a container is removed, the kubelet may replace its real exit code with an
            // invented one.
            if matches!(&self.view.test, Container::Ended(end) if end.ran()) {
                pod.test = self.view.test.clone();
            }
            self.view = pod;
        }
        self.view.interruption = interruption;
        self.node_silent_since =
            self.view.node_silent.then(|| self.node_silent_since.unwrap_or(now));
    }

    fn is_missing(&self, as_of: Timestamp, present: impl Fn(&str) -> bool) -> bool {
        !self.gone && self.first_seen < as_of && !present(&self.view.uid)
    }

    /// The interruption that cut the test short. A pass counts as cut short unless it provably came
    /// first.
    pub fn interruption(&self) -> Option<&Interruption> {
        let interruption = self.view.interruption.as_ref()?;
        let ended_first = match (self.order, &self.view.test) {
            (Sequence::InterruptedFirst, _) => false,
            (Sequence::EndedUninterrupted, _) => true,
            (Sequence::EndedFirst, _) if interruption.by == Interrupter::Api => true,
            // Nothing says which came first, and a failure is never dropped on a guess.
            (_, Container::Ended(end))
                if interruption.by == Interrupter::Api && interruption.at.is_none() =>
            {
                end.is_own_failure()
            }
            (_, Container::Ended(end)) => {
                end.finished.zip(interruption.at).is_some_and(|(end, at)| end + CLOCK_MARGIN < at)
            }
            _ => false,
        };
        (!ended_first).then_some(interruption)
    }

    /// Whether it is certain that the kubelet will not report having caused the test's end.
    pub fn is_settled(&self) -> bool {
        self.order == Sequence::EndedUninterrupted || self.view.over
    }

    /// Whether the pod was deleted before its test ended.
    fn was_removed(&self) -> bool {
        match self.interruption() {
            Some(interruption) => interruption.by == Interrupter::Api,
            None => self.gone && !matches!(self.view.test, Container::Ended(_)),
        }
    }

    pub fn is_on_lost_node(&self) -> bool {
        let evicted = self
            .view
            .interruption
            .as_ref()
            .is_some_and(|interruption| interruption.cause.reason == Reason::Lost);
        self.is_active() && (evicted || self.view.node_silent)
    }

    /// Whether the pod exists and has not reached its final phase.
    pub fn is_active(&self) -> bool {
        !self.gone && !self.view.over
    }

    /// Whether the test's container is running or may still start.
    pub fn test_is_open(&self) -> bool {
        self.is_active() && !matches!(self.view.test, Container::Ended(_))
    }

    pub fn test_is_running(&self) -> bool {
        self.is_active() && matches!(self.view.test, Container::Running(_))
    }

    /// Whether a container is running, or would keep the pod alive now that the test has ended.
    pub fn is_busy(&self) -> bool {
        let lingering = self.view.others_open && matches!(self.view.test, Container::Ended(_));
        self.test_is_running() || (self.is_active() && (self.view.others_running || lingering))
    }
}

/// The interruption that may have come first. The kubelet reports late, so its interruption takes
/// precedence over a deletion. Of two deletions, the earlier known time is kept.
fn earlier(known: Option<Interruption>, new: Option<Interruption>) -> Option<Interruption> {
    match (known, new) {
        (Some(known), Some(new)) if known.by == Interrupter::Api && new.by == Interrupter::Api => {
            Some(Interruption { at: known.at.into_iter().chain(new.at).min(), ..known })
        }
        (Some(known), Some(new)) if known.by == Interrupter::Api => Some(new),
        (known, new) => known.or(new),
    }
}
