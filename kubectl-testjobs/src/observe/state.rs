//! All that has been seen of one Job and its pods. Snapshots may arrive twice, late or out of
//! order; what they add up to only moves forward.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::{Complaint, Container, Interrupter, JobView, Mark, Obstacle, PodView};
use crate::model::{Disturbance, Execution, Pod, Reason};

/// Times are cut to whole seconds, and a node's clock is not the API server's.
const CLOCK_MARGIN: SignedDuration = SignedDuration::from_secs(1);

/// Jobs and pods as they were at `as_of` or later. The Jobs were read first.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub as_of: Timestamp,
    pub jobs: Vec<JobView>,
    pub pods: Vec<PodView>,
}

#[derive(Clone, Debug)]
pub struct JobState {
    pub job: Option<JobView>,
    pub job_seen: Timestamp,
    pub job_gone: bool,
    /// A direct read has shown the Job failed, and so accounted for all its pods.
    pub failure_confirmed: bool,
    pods: Vec<PodTrack>,
    /// From an event, so it may be out of date.
    pub complaint: Option<Complaint>,
    /// The start of the wait that `--start-timeout` bounds.
    pub waiting_since: Timestamp,
}

#[derive(Clone, Debug)]
pub struct PodTrack {
    /// The furthest state seen, with the earliest mark.
    pub view: PodView,
    pub gone: bool,
    /// When a direct read found it gone, with no event to say how it went.
    pub vanished_at: Option<Timestamp>,
    first_seen: Timestamp,
    pub running_since: Option<Timestamp>,
    pub ended_seen: Option<Timestamp>,
    pub mark_seen: Option<Timestamp>,
    pub log_ended: Option<Timestamp>,
    pub node_silent_since: Option<Timestamp>,
    /// The last obstacle, kept while the kubelet tries again and reports none.
    pub obstacle: Option<Obstacle>,
    order: Order,
}

/// What snapshots prove about which came first, the test's end or a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Unknown,
    /// Seen ended with no mark. That rules out all but the kubelet, whose marks come late.
    EndedUnmarked,
    /// Seen ended with no mark while other containers ran on, so no kubelet was stopping the pod.
    EndedUndisturbed,
    /// Seen with a mark before it was seen to end.
    MarkedFirst,
}

impl JobState {
    pub fn new(now: Timestamp) -> Self {
        Self {
            job: None,
            job_seen: now,
            job_gone: false,
            failure_confirmed: false,
            pods: Vec::new(),
            complaint: None,
            waiting_since: now,
        }
    }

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
            self.pods.push(PodTrack::new(pod.clone(), now));
            self.pods.len() - 1
        });
        self.pods[index].merge(pod, now);
        &mut self.pods[index]
    }

    pub fn see_log_end(&mut self, now: Timestamp) {
        if let Some(pod) = self.pods.last_mut() {
            pod.log_ended = Some(now);
        }
    }

    /// `newest` is by the UID that each is about.
    pub fn see_complaints(&mut self, newest: &HashMap<String, Complaint>) {
        let pods = self.pods().rev().map(|pod| &pod.view.uid);
        let found =
            pods.chain(self.job.as_ref().map(|job| &job.uid)).find_map(|uid| newest.get(uid));
        self.complaint = found.cloned().or(self.complaint.take());
    }

    /// Takes in a direct read of this Job and its pods, in which absence is proof. Says whether it
    /// accounts for every pod: one that was heard of only since may be new, or long gone.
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

    /// Whether a read at `as_of` lacks something that was there before it.
    pub fn misses(&self, as_of: Timestamp, present: impl Fn(&str) -> bool + Copy) -> bool {
        self.job_is_missing(as_of, present)
            || self.pods.iter().any(|pod| pod.is_missing(as_of, present))
    }

    fn job_is_missing(&self, as_of: Timestamp, present: impl Fn(&str) -> bool) -> bool {
        !self.job_gone
            && self.job_seen < as_of
            && self.job.as_ref().is_some_and(|job| !present(&job.uid))
    }

    /// The pods that count: those of this very Job, less any that its suspension took away. A
    /// batch or worker that had started counts still, since its log may hold a failure.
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

    pub fn all_pods(&self) -> impl DoubleEndedIterator<Item = &PodTrack> {
        let uid = self.job.as_ref().map(|job| &job.uid);
        self.pods.iter().filter(move |pod| Some(&pod.view.job_uid) == uid)
    }

    /// Whether the test's container is running, or may yet.
    pub fn test_is_open(&self) -> bool {
        let mut pods = self.pods().peekable();
        (pods.peek().is_none() && !self.job_gone) || pods.any(PodTrack::test_is_open)
    }

    pub fn test_is_running(&self) -> bool {
        self.all_pods().any(PodTrack::test_is_running)
    }

    /// From when a failure in a pod's log may be the doing of whatever stopped it.
    pub fn disturbance(&self, pod: &PodTrack) -> Disturbance {
        let unknown = if self.may_have_ended_in_peace(&pod.view) {
            Disturbance::None
        } else {
            Disturbance::Untimed(pod.view.grace + CLOCK_MARGIN.unsigned_abs())
        };
        let (Some(mark), Some(seen)) = (pod.interruption(), pod.mark_seen) else {
            let cut_off = pod.gone && !matches!(pod.view.test, Container::Ended(_));
            return if cut_off { unknown } else { Disturbance::None };
        };
        match (mark.at, mark.by) {
            // The mark's time is cut to a whole second, within which a prompt event is more exact.
            (Some(at), _) if (at..at + CLOCK_MARGIN).contains(&seen) => Disturbance::From(seen),
            (Some(at), _) => Disturbance::From(at),
            (None, Interrupter::Api) if pod.order == Order::MarkedFirst => Disturbance::From(seen),
            (None, _) => unknown,
        }
    }

    /// Whether a pod that was removed at an unknown time may have ended before, with nothing left
    /// that could show otherwise. A failure in its log is then not dropped on a guess.
    fn may_have_ended_in_peace(&self, pod: &PodView) -> bool {
        let by_kubelet = pod.mark.as_ref().is_some_and(|mark| mark.by != Interrupter::Api);
        let no_sign = match &pod.test {
            Container::Ended(end) => end.code == 0,
            _ => self.job_gone || self.job.as_ref().is_some_and(|job| job.complete || job.deleting),
        };
        no_sign && !by_kubelet
    }

    /// The facts of its execution, as far as they are known.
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
    fn progress(&self) -> impl Ord + use<> {
        let test = match self.test {
            Container::Waiting => 0,
            Container::Running(_) => 1,
            Container::Ended(_) => 2,
        };
        (self.over, test, self.node.is_some(), test == 2 && !self.others_open)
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
            mark_seen: None,
            log_ended: None,
            node_silent_since: None,
            obstacle: None,
            order: Order::Unknown,
        }
    }

    fn merge(&mut self, mut pod: PodView, now: Timestamp) {
        self.order = self.order.max(match (&pod.test, &pod.mark) {
            (Container::Ended(_), None) if pod.others_running || pod.over => {
                Order::EndedUndisturbed
            }
            (Container::Ended(_), None) => Order::EndedUnmarked,
            (Container::Waiting | Container::Running(_), Some(_)) => Order::MarkedFirst,
            _ => Order::Unknown,
        });
        match pod.test {
            Container::Waiting => {}
            // Bounded by the API server's clock on both sides, in case the node's is far off.
            Container::Running(started) => {
                self.running_since
                    .get_or_insert((started + CLOCK_MARGIN).max(pod.created).min(now));
            }
            Container::Ended(_) => self.ended_seen = self.ended_seen.or(Some(now)),
        }
        let mark = earlier(self.view.mark.take(), pod.mark.take());
        self.mark_seen = self.mark_seen.or(mark.as_ref().map(|_| now));
        if pod.progress() >= self.view.progress() {
            let scheduled_now = pod.node.is_some() && self.view.node.is_none();
            self.obstacle =
                pod.obstacle.clone().or(self.obstacle.take().filter(|_| !scheduled_now));
            // Once a container is removed, the kubelet may replace its real exit with a made-up one.
            if matches!(&self.view.test, Container::Ended(end) if end.ran()) {
                pod.test = self.view.test.clone();
            }
            self.view = pod;
        }
        self.view.mark = mark;
        self.node_silent_since =
            self.view.node_silent.then(|| self.node_silent_since.unwrap_or(now));
    }

    fn is_missing(&self, as_of: Timestamp, present: impl Fn(&str) -> bool) -> bool {
        !self.gone && self.first_seen < as_of && !present(&self.view.uid)
    }

    /// The mark of whatever cut the test short. A pass that is not provably earlier counts as cut.
    pub fn interruption(&self) -> Option<&Mark> {
        let mark = self.view.mark.as_ref()?;
        let ended_first = match (self.order, &self.view.test) {
            (Order::MarkedFirst, _) => false,
            (Order::EndedUndisturbed, _) => true,
            (Order::EndedUnmarked, _) if mark.by == Interrupter::Api => true,
            // Nothing says which came first, and a failure is never dropped on a guess.
            (_, Container::Ended(end)) if mark.by == Interrupter::Api && mark.at.is_none() => {
                end.is_own_failure()
            }
            (_, Container::Ended(end)) => {
                end.finished.zip(mark.at).is_some_and(|(end, at)| end + CLOCK_MARGIN < at)
            }
            _ => false,
        };
        (!ended_first).then_some(mark)
    }

    /// Whether the kubelet can no longer turn out to have caused the test's end.
    pub fn is_settled(&self) -> bool {
        self.order == Order::EndedUndisturbed || self.view.over
    }

    /// Whether it was deleted before its test ended.
    fn was_removed(&self) -> bool {
        match self.interruption() {
            Some(mark) => mark.by == Interrupter::Api,
            None => self.gone && !matches!(self.view.test, Container::Ended(_)),
        }
    }

    pub fn is_on_lost_node(&self) -> bool {
        let evicted = self.view.mark.as_ref().is_some_and(|mark| mark.cause.reason == Reason::Lost);
        self.is_active() && (evicted || self.view.node_silent)
    }

    pub fn is_active(&self) -> bool {
        !self.gone && !self.view.over
    }

    pub fn test_is_open(&self) -> bool {
        self.is_active() && !matches!(self.view.test, Container::Ended(_))
    }

    pub fn test_is_running(&self) -> bool {
        self.is_active() && matches!(self.view.test, Container::Running(_))
    }

    /// Whether a container runs, or would keep the pod from ending now that the test has.
    pub fn is_busy(&self) -> bool {
        let lingering = self.view.others_open && matches!(self.view.test, Container::Ended(_));
        self.test_is_running() || (self.is_active() && (self.view.others_running || lingering))
    }
}

/// The mark that may have come first: a late one outranks the API's, and a known time is kept.
fn earlier(known: Option<Mark>, new: Option<Mark>) -> Option<Mark> {
    match (known, new) {
        (Some(known), Some(new)) if known.by == Interrupter::Api && new.by == Interrupter::Api => {
            Some(Mark { at: known.at.into_iter().chain(new.at).min(), ..known })
        }
        (Some(known), Some(new)) if known.by == Interrupter::Api => Some(new),
        (known, new) => known.or(new),
    }
}
