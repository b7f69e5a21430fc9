//! A model of the API server, the Job controller and the garbage collector.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use rand::RngExt;
use rand::rngs::SmallRng;

use super::pod::{Pod, stamp};
use super::process::{Act, Process};
use super::scenario::{Obstruction, Scenario};
use crate::engine::Input;
use crate::model::{Cause, Reason, TestId, Work};
use crate::observe::{
    Container, Interrupter, JobView, Obstacle, ObstacleKind, PodView, Snapshot, WarningEvent,
};

/// Something that the cluster or a third party does to a Job or its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disruption {
    Evict,
    KubeletEvict,
    ForceDelete,
    /// A finished pod is deleted, as by a clean-up tool.
    RemoveEndedPod,
    /// The pod's node is lost, and the pod is later evicted.
    LoseNode,
    /// The node is lost, and nothing evicts its pods.
    SilenceNode,
    DeleteJob,
    /// The Job is deleted without its pod.
    OrphanPod,
    Suspend,
}

pub struct Job {
    pub view: JobView,
    has_pod: bool,
    resume_at: Option<Timestamp>,
    warning_event: Option<WarningEvent>,
}

/// The state of the model cluster.
#[derive(Default)]
pub struct Model {
    pub jobs: BTreeMap<String, Job>,
    /// All pods, including deleted ones. Each assignment of a worker also has an entry, marked as
    /// gone, which holds the assignment's process.
    pub pods: Vec<Pod>,
    /// Each disruption so far, with the name of the Job that it hit.
    pub disruptions: Vec<(Disruption, String)>,
    /// Every pod is removed as soon as its Job has ended.
    pub cleaner: bool,
    /// A pod gets either of two digests, unless its Job is pinned.
    pub tag_moves: bool,
    /// The digest that each Job is pinned to, by the Job's name.
    pub pinned: BTreeMap<String, Option<String>>,
    /// The watch events that are not sent yet.
    pub events: Vec<Input>,
    uids: u32,
}

impl Model {
    pub fn create(&mut self, name: &str, work: Work, now: Timestamp) -> JobView {
        let (tests, worker) = match work {
            Work::Tests(tests) => (tests, None),
            Work::Worker(id) | Work::KeptWorker(id) => (Vec::new(), Some(id)),
        };
        self.uids += 1;
        let view = JobView {
            name: name.to_owned(),
            uid: self.uids.to_string(),
            created: stamp(now),
            completions: 1,
            tests,
            worker,
            ..JobView::default()
        };
        self.events.push(Input::Job(view.clone()));
        let job = Job { view: view.clone(), has_pod: false, resume_at: None, warning_event: None };
        self.jobs.insert(name.to_owned(), job);
        view
    }

    pub fn snapshot(&self, only: Option<&str>, as_of: Timestamp) -> Snapshot {
        let wanted = |job: &str| only.is_none_or(|only| only == job);
        let jobs = self.jobs.values().map(|job| &job.view);
        let pods = self.pods.iter().filter(|pod| !pod.gone).map(|pod| &pod.view);
        Snapshot {
            as_of,
            jobs: jobs.filter(|job| wanted(&job.name)).cloned().collect(),
            pods: pods.filter(|pod| wanted(&pod.job)).cloned().collect(),
        }
    }

    pub fn warning_events(&self) -> Vec<WarningEvent> {
        self.jobs.values().filter_map(|job| job.warning_event.clone()).collect()
    }

    pub fn pod(&self, name: &str) -> &Pod {
        self.pods.iter().find(|pod| pod.view.name == name).unwrap()
    }

    /// The disruptions that hit a Job. For the name of an assignment, these are the disruptions of
    /// its worker.
    pub fn disruptions_of(&self, job: &str) -> impl Iterator<Item = Disruption> {
        let job = job.split('.').next().unwrap();
        self.disruptions
            .iter()
            .filter(move |(_, name)| name == job)
            .map(|&(disruption, _)| disruption)
    }

    pub fn delete_job(&mut self, name: &str, now: Timestamp) {
        if let Some(job) = self.jobs.remove(name) {
            self.change_pods(|pod| pod.job_uid == job.view.uid, |pod| pod.delete("Evicted", now));
            self.events.push(Input::JobDeleted(job.view));
        }
    }

    pub fn force_delete(&mut self, name: &str, now: Timestamp) {
        self.change_pods(|pod| pod.name == name, |pod| pod.force_delete(now));
    }

    pub fn stop(&mut self, name: &str, now: Timestamp) {
        self.change_pods(
            |pod| pod.name == name,
            |pod| pod.stop_quietly(Interrupter::Deadline, now),
        );
    }

    pub fn disrupt(&mut self, disruption: Disruption, name: &str, now: Timestamp) {
        let Some(job) = self.jobs.get_mut(name) else { return };
        self.disruptions.push((disruption, name.to_owned()));
        let uid = job.view.uid.clone();
        let own = |pod: &PodView| pod.job_uid == uid;
        match disruption {
            Disruption::Evict => self.change_pods(own, |pod| pod.evict("Evicted", now)),
            Disruption::KubeletEvict => {
                self.change_pods(own, |pod| pod.stop_quietly(Interrupter::Kubelet, now))
            }
            Disruption::ForceDelete => self.change_pods(own, |pod| pod.force_delete(now)),
            Disruption::RemoveEndedPod => {
                self.change_pods(|pod| own(pod) && pod.over, |pod| pod.force_delete(now))
            }
            // This documented limit is not simulated: a kubelet that dies between its two reports
            // of an eviction leaves no trace of that eviction.
            Disruption::LoseNode | Disruption::SilenceNode => self.change_pods(own, |pod| {
                if pod.kill.as_ref().is_none_or(|kill| kill.late_interruption.is_none()) {
                    pod.node_lost_at.get_or_insert(now);
                    pod.evicted_if_lost =
                        disruption == Disruption::LoseNode || pod.view.test == Container::Waiting;
                }
            }),
            Disruption::DeleteJob => self.delete_job(name, now),
            Disruption::OrphanPod => {
                self.change_pods(own, |pod| {
                    (pod.view.orphaned, pod.orphaned_at) = (true, Some(now))
                });
                self.events.extend(self.jobs.remove(name).map(|job| Input::JobDeleted(job.view)));
            }
            Disruption::Suspend if job.view.end.is_none() && !job.view.suspended => {
                (job.view.suspended, job.view.generation) = (true, job.view.generation + 1);
                job.resume_at = Some(now + Duration::from_secs(20));
                job.has_pod = self.pods.iter().any(|pod| own(&pod.view) && pod.view.over);
                self.events.push(Input::Job(job.view.clone()));
                self.change_pods(|pod| own(pod) && !pod.over, |pod| pod.delete("Evicted", now));
            }
            Disruption::Suspend => {}
        }
    }

    /// Lets the controllers and the kubelet act.
    pub fn advance(
        &mut self,
        scenario: &Scenario,
        obstruction: Option<Obstruction>,
        now: Timestamp,
        rng: &mut SmallRng,
    ) {
        let mut ended = Vec::new();
        for job in self.jobs.values_mut() {
            let newest = self.pods.iter().rfind(|pod| pod.view.job_uid == job.view.uid);
            if job.resume_at.take_if(|at| *at <= now).is_some() {
                (job.view.suspended, job.view.resumed_at) = (false, Some(stamp(now)));
                job.view.generation += 1;
            } else if job.view.suspended || job.view.end.is_some() {
                continue;
            } else if !job.has_pod && rng.random_bool(0.7) {
                if !job.is_refused(obstruction) {
                    job.has_pod = true;
                    self.uids += 1;
                    let process = process(scenario, &job.view.tests, &self.pods);
                    let mut pod = Pod::new(&job.view, self.uids, process, now);
                    let pin = self.pinned.get(&job.view.name).cloned().flatten();
                    let digest = pin.unwrap_or(format!("sha256:{}", self.uids % 2));
                    pod.image_id = self.tag_moves.then(|| format!("image@{digest}"));
                    self.events.push(Input::Pod(Box::new(pod.view.clone())));
                    self.pods.push(pod);
                }
                continue;
            } else if let Some(pod) =
                newest.filter(|pod| job.has_pod && (pod.gone || pod.view.over))
            {
                job.end(pod);
                ended.extend(self.cleaner.then(|| job.view.name.clone()));
            } else {
                continue;
            }
            self.events.push(Input::Job(job.view.clone()));
        }
        for job in ended {
            self.disrupt(Disruption::RemoveEndedPod, &job, now);
        }
        for pod in self.pods.iter_mut().filter(|pod| !pod.gone && !pod.is_at_rest(now)) {
            self.events.extend(pod.change(|pod| pod.advance(scenario.sidecars, now, rng)));
        }
    }

    fn change_pods(&mut self, which: impl Fn(&PodView) -> bool, change: impl Fn(&mut Pod)) {
        for pod in self.pods.iter_mut().filter(|pod| !pod.gone && which(&pod.view)) {
            self.events.extend(pod.change(&change));
        }
    }
}

impl Job {
    fn is_refused(&mut self, obstruction: Option<Obstruction>) -> bool {
        let kind = match obstruction {
            Some(Obstruction::PodQuota) => ObstacleKind::Quota,
            Some(Obstruction::PodNeverFits) => ObstacleKind::Fatal,
            _ => return false,
        };
        let obstacle = Obstacle { kind, cause: Cause::new(Reason::Quota, "exceeded quota") };
        self.warning_event = Some(WarningEvent { uid: self.view.uid.clone(), obstacle });
        true
    }

    /// Sets the Job's final status. As in Kubernetes, exit code 0 always completes the Job. Other
    /// codes follow this plugin's pod failure policy.
    fn end(&mut self, pod: &Pod) {
        let code = match &pod.view.test {
            Container::Ended(end) => Some(end.code),
            _ => None,
        };
        self.view.complete = code == Some(0);
        self.view.end = Some(Cause::new(if code == Some(0) { "Complete" } else { "Failed" }, ""));
        let own = code.filter(|code| ![0, 143].contains(code) && !pod.disrupted);
        self.view.failure =
            own.map(|code| Cause::new(Reason::ExitCode, format!("exited with code {code}")));
    }
}

/// Creates the process for these tests. What a test does can depend on its runs in `earlier` pods.
pub fn process(scenario: &Scenario, tests: &[TestId], earlier: &[Pod]) -> Process {
    let act = |&test: &TestId| {
        let performed = earlier.iter().filter_map(|pod| pod.process.act_of(test));
        scenario.act(test, tests, performed.filter(|&actual| actual != Act::Pass).count())
    };
    Process::new(tests.to_vec(), tests.iter().map(act).collect(), scenario.dialect)
}
