//! A model of the Job controller, the garbage collector and the kubelet, which also knows what
//! really happened in each pod.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::engine::observe::{Interrupter, Mark, Termination};
use crate::engine::{Cause, Container, Input, JobView, PodView, Snapshot};
use crate::framework::{Report, Reported, Status};
use crate::plan::TestId;
use crate::time::since;

const GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    Pass,
    Fail,
    OutOfMemory,
    Hang,
    Skip,
    Crash,
    ExitEarly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    Evict,
    KubeletEvict,
    ForceDelete,
    LoseNode,
    DeleteJob,
    OrphanPod,
    Suspend,
}

/// What is to stop a pod's containers, and from when.
#[derive(Clone, Debug)]
struct Kill {
    at: Timestamp,
    /// The kubelet's marks show only with the final phase.
    late_mark: Option<Mark>,
}

pub struct Pod {
    pub view: PodView,
    behaviours: Vec<Behaviour>,
    /// One for each test. A test that is cut short may well claim a pass.
    pub reports: Vec<Reported>,
    /// How many of its tests ran to their end undisturbed.
    pub finished: usize,
    pub exited_by_itself: bool,
    pub node_lost_at: Option<Timestamp>,
    pub gone: bool,
    deleting: bool,
    kill: Option<Kill>,
    next_change: Timestamp,
}

pub struct Job {
    pub view: JobView,
    /// Something other than the driver has interfered with it.
    pub disturbed: bool,
    has_pod: bool,
    resume_at: Option<Timestamp>,
}

#[derive(Default)]
pub struct Model {
    pub jobs: BTreeMap<String, Job>,
    pub pods: Vec<Pod>,
    pub sidecars: bool,
    pub job_quota: Option<usize>,
    /// Watch events, not yet sent.
    pub events: Vec<Input>,
    uids: u32,
}

/// The API has only whole seconds.
fn stamp(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap()
}

fn after(now: Timestamp, rng: &mut SmallRng, most_millis: u64) -> Timestamp {
    now + Duration::from_millis(rng.random_range(0..=most_millis))
}

impl Model {
    /// The Job of that name, or nothing if the quota is full.
    pub fn create(&mut self, name: &str, tests: &[TestId], now: Timestamp) -> Option<JobView> {
        if !self.jobs.contains_key(name)
            && self.job_quota.is_none_or(|quota| self.jobs.len() < quota)
        {
            self.uids += 1;
            let (name, uid, tests) = (name.to_owned(), self.uids.to_string(), tests.to_vec());
            let view = JobView {
                name,
                uid,
                created: stamp(now),
                completions: 1,
                tests,
                ..JobView::default()
            };
            self.events.push(Input::Job(view.clone()));
            self.jobs.insert(
                view.name.clone(),
                Job { view, disturbed: false, has_pod: false, resume_at: None },
            );
        }
        self.jobs.get(name).map(|job| job.view.clone())
    }

    pub fn snapshot(&self, only: Option<&str>, as_of: Timestamp) -> Snapshot {
        let wanted = |job: &str| only.is_none_or(|only| only == job);
        Snapshot {
            as_of,
            jobs: self
                .jobs
                .values()
                .filter(|job| wanted(&job.view.name))
                .map(|job| job.view.clone())
                .collect(),
            pods: self
                .pods
                .iter()
                .filter(|p| !p.gone && wanted(&p.view.job))
                .map(|pod| pod.view.clone())
                .collect(),
        }
    }

    pub fn pod(&self, name: &str) -> &Pod {
        self.pods.iter().find(|pod| pod.view.name == name).unwrap()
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

    pub fn inflict(&mut self, mishap: Mishap, name: &str, now: Timestamp) {
        let Some(job) = self.jobs.get_mut(name) else { return };
        job.disturbed = true;
        let uid = job.view.uid.clone();
        let own = |pod: &PodView| pod.job_uid == uid;
        match mishap {
            Mishap::Evict => self.change_pods(own, |pod| pod.delete("Evicted", now)),
            Mishap::KubeletEvict => {
                self.change_pods(own, |pod| pod.stop_quietly(Interrupter::Kubelet, now))
            }
            Mishap::ForceDelete => self.change_pods(own, |pod| pod.force_delete(now)),
            // A stated limit: a kubelet that dies between an eviction's two reports leaves no trace of it.
            Mishap::LoseNode => self.change_pods(own, |pod| {
                if pod.kill.as_ref().is_none_or(|kill| kill.late_mark.is_none()) {
                    pod.node_lost_at.get_or_insert(now);
                }
            }),
            Mishap::DeleteJob => self.delete_job(name, now),
            Mishap::OrphanPod => {
                self.change_pods(own, |pod| pod.view.orphaned = true);
                self.events.extend(self.jobs.remove(name).map(|job| Input::JobDeleted(job.view)));
            }
            Mishap::Suspend if job.view.end.is_none() && !job.view.suspended => {
                (job.view.suspended, job.view.generation) = (true, job.view.generation + 1);
                job.resume_at = Some(now + Duration::from_secs(20));
                job.has_pod = self.pods.iter().any(|pod| own(&pod.view) && pod.view.over);
                self.events.push(Input::Job(job.view.clone()));
                self.change_pods(|pod| own(pod) && !pod.over, |pod| pod.delete("Evicted", now));
            }
            Mishap::Suspend => {}
        }
    }

    /// Lets the controllers and the kubelet act. `behaviour` is asked as each pod is made.
    pub fn advance(
        &mut self,
        now: Timestamp,
        rng: &mut SmallRng,
        behaviour: impl Fn(TestId) -> Behaviour,
    ) {
        for job in self.jobs.values_mut() {
            let newest = self.pods.iter().rfind(|pod| pod.view.job_uid == job.view.uid);
            if job.resume_at.take_if(|at| *at <= now).is_some() {
                (job.view.suspended, job.view.resumed_at) = (false, Some(stamp(now)));
                job.view.generation += 1;
            } else if job.view.suspended || job.view.end.is_some() {
                continue;
            } else if !job.has_pod && rng.random_bool(0.7) {
                job.has_pod = true;
                self.uids += 1;
                let pod = Pod::new(
                    &job.view,
                    self.uids,
                    job.view.tests.iter().map(|&id| behaviour(id)).collect(),
                    now,
                );
                self.events.push(Input::Pod(Box::new(pod.view.clone())));
                self.pods.push(pod);
            } else if let Some(pod) =
                newest.filter(|pod| job.has_pod && (pod.gone || pod.view.over))
            {
                // As in Kubernetes, any exit code of 0 completes the Job.
                let complete = matches!(&pod.view.test, Container::Ended(end) if end.code == 0);
                job.view.end = Some(Cause::new(
                    if complete { "Complete" } else { "BackoffLimitExceeded" },
                    "",
                ));
            } else {
                continue;
            }
            self.events.push(Input::Job(job.view.clone()));
        }
        let sidecars = self.sidecars;
        for pod in self.pods.iter_mut().filter(|pod| !pod.gone && pod.next_change <= now) {
            self.events.extend(pod.change(|pod| pod.advance(sidecars, now, rng)));
        }
    }

    fn change_pods(&mut self, which: impl Fn(&PodView) -> bool, change: impl Fn(&mut Pod)) {
        for pod in self.pods.iter_mut().filter(|pod| !pod.gone && which(&pod.view)) {
            self.events.extend(pod.change(&change));
        }
    }
}

impl Pod {
    fn new(job: &JobView, uid: u32, behaviours: Vec<Behaviour>, now: Timestamp) -> Self {
        let view = PodView {
            name: format!("{}-{uid}", job.name),
            uid: uid.to_string(),
            job: job.name.clone(),
            job_uid: job.uid.clone(),
            created: stamp(now),
            node: Some("node".into()),
            grace: GRACE,
            ..PodView::default()
        };
        let reports = vec![Reported::Nothing; behaviours.len()];
        Self {
            view,
            behaviours,
            reports,
            finished: 0,
            exited_by_itself: false,
            node_lost_at: None,
            gone: false,
            deleting: false,
            kill: None,
            next_change: now,
        }
    }

    pub fn is_running(&self) -> bool {
        !self.gone
            && !self.view.over
            && (self.view.others_running || !matches!(self.view.test, Container::Ended(_)))
    }

    fn change(&mut self, change: impl FnOnce(&mut Self)) -> Option<Input> {
        let before = self.view.clone();
        change(self);
        let event = if self.gone { Input::PodDeleted } else { Input::Pod };
        (self.gone || self.view != before).then(|| event(Box::new(self.view.clone())))
    }

    fn delete(&mut self, reason: &str, now: Timestamp) {
        if self.view.over {
            return self.force_delete(now);
        }
        self.deleting = true;
        self.view.mark.get_or_insert(Mark {
            by: Interrupter::Api,
            at: Some(stamp(now)),
            cause: Cause::new(reason, ""),
        });
        self.kill.get_or_insert(Kill { at: now, late_mark: None });
        self.next_change = now;
    }

    /// The last delete erases the time of the first.
    fn force_delete(&mut self, now: Timestamp) {
        self.view
            .mark
            .get_or_insert(Mark {
                by: Interrupter::Api,
                at: None,
                cause: Cause::new("Evicted", ""),
            })
            .at = None;
        self.kill.get_or_insert(Kill { at: now, late_mark: None });
        self.gone = true;
    }

    fn stop_quietly(&mut self, by: Interrupter, now: Timestamp) {
        if !self.view.over {
            let late_mark = Some(Mark { by, at: None, cause: Cause::new("Evicted", "") });
            self.kill.get_or_insert(Kill { at: now, late_mark });
            self.next_change = now;
        }
    }

    fn advance(&mut self, sidecars: bool, now: Timestamp, rng: &mut SmallRng) {
        self.next_change = after(now, rng, 1500);
        if let Some(lost_at) = self.node_lost_at {
            if !self.view.over && since(lost_at, now) > Duration::from_secs(20) {
                self.delete("Lost", now);
            }
            return;
        }
        match (&self.view.test, self.kill.clone()) {
            _ if self.view.over && self.deleting => self.force_delete(now),
            _ if self.view.over => {}
            (Container::Waiting, None) => {
                self.view.test = Container::Running(stamp(now));
                (self.view.others_running, self.view.others_open) = (sidecars, sidecars);
                self.view.others = Vec::from_iter(sidecars.then(|| "sidecar".into()));
            }
            (Container::Running(_), None) => self.run_next_test(now, rng),
            (Container::Running(_), Some(kill))
                if since(kill.at, now) < GRACE && rng.random_bool(0.3) => {}
            (Container::Running(_), Some(_)) => {
                // Half of all tests trap the signal, claim a pass and exit 0.
                let traps = rng.random_bool(0.5);
                if traps {
                    self.reports[self.finished..].fill(ended(Status::Passed));
                }
                self.exit(if traps { 0 } else { 143 }, "", now);
                (self.view.others_running, self.view.others_open) = (false, false);
            }
            (Container::Ended(_), None) if self.view.others_running => {}
            (_, kill) => {
                (self.view.over, self.view.others_running, self.view.others_open) =
                    (true, false, false);
                self.view.mark = kill.and_then(|kill| kill.late_mark).or(self.view.mark.take());
            }
        }
    }

    fn run_next_test(&mut self, now: Timestamp, rng: &mut SmallRng) {
        self.next_change = after(now, rng, 700);
        let Some(behaviour) = self.behaviours.get(self.finished) else {
            self.exited_by_itself = true;
            return self.exit(self.behaviours.contains(&Behaviour::Fail).into(), "", now);
        };
        // Some frameworks say when a test starts, and some do not.
        let unfinished = if self.view.uid.ends_with(['0', '2', '4', '6']) {
            Reported::Started
        } else {
            Reported::Nothing
        };
        self.reports[self.finished] = match behaviour {
            Behaviour::Pass => ended(Status::Passed),
            Behaviour::Fail => ended(Status::Failed),
            Behaviour::Skip => ended(Status::Skipped),
            _ => unfinished,
        };
        match behaviour {
            Behaviour::Pass | Behaviour::Fail | Behaviour::Skip => self.finished += 1,
            Behaviour::Hang => {}
            Behaviour::OutOfMemory => self.exit(137, "OOMKilled", now),
            Behaviour::Crash => self.exit(139, "", now),
            Behaviour::ExitEarly => self.exit(0, "", now),
        }
    }

    fn exit(&mut self, code: i32, reason: &str, now: Timestamp) {
        let Container::Running(started) = self.view.test else { unreachable!() };
        let (started, finished) = (Some(started), Some(stamp(now)));
        self.view.test = Container::Ended(Termination {
            code,
            reason: reason.into(),
            message: String::new(),
            started,
            finished,
        });
    }
}

fn ended(status: Status) -> Reported {
    Reported::Ended(Report { status, duration: None, message: None, output: None })
}
