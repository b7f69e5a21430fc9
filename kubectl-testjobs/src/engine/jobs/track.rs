//! Matches what is observed to active Jobs, and deals with Jobs that belong to none.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;

use super::Engine;
use super::active::{ActiveJob, Phase};
use super::workers::{Stage, Tenure};
use crate::engine::protocol::Effect;
use crate::journal::Entry;
use crate::model::Notice;
use crate::observe::{Complaint, Container, JobView, PodView, Snapshot};

#[derive(Debug)]
pub enum Closed {
    /// An earlier driver stored its verdict, in this entry, and may not have wound it down.
    Recorded(usize),
    /// With the UIDs of its pods.
    Kept(Vec<String>),
    Removed(Timestamp),
    Returned,
}

impl Engine<'_> {
    pub(super) fn see_job(&mut self, job: JobView) {
        self.adopt(&job, None);
        self.note_job(job);
    }

    fn note_job(&mut self, job: JobView) {
        let name = job.name.clone();
        self.update(&name, |active, cx| {
            active.state.see_job(job, cx.now);
            if matches!(active.phase, Phase::Creating | Phase::Deferred) {
                active.phase = Phase::Live;
                cx.effects.push(Effect::Notify(Notice::Started {
                    job: name.clone(),
                    tests: active.tests.clone(),
                }));
            }
        });
    }

    /// Takes on a Job made by `submit`, by an earlier driver, or by a create that arrived late.
    /// `listed_at` is set if it comes from a list.
    fn adopt(&mut self, job: &JobView, listed_at: Option<Timestamp>) {
        let phase = match self.closed.get(&job.name) {
            _ if self.active.contains_key(&job.name) || self.dispatcher.is_finishing() => return,
            // Suspended before it could finish, it would never reach its TTL.
            Some(Closed::Kept(_)) if job.suspended && job.end.is_none() => {
                return self.remove_kept(job.name.clone());
            }
            Some(Closed::Kept(_) | Closed::Returned) => return,
            Some(&Closed::Removed(at)) if job.deleting || listed_at <= Some(at) => return,
            // It waits for its pods, which the same list brings.
            Some(Closed::Recorded(_)) if listed_at.is_none() => return,
            Some(Closed::Recorded(_)) => Phase::Storing,
            _ if let Some(id) = job.worker.filter(|id| id.part.0 < self.plan.parts.len()) => {
                let (stage, tenure) = match self.expected_workers.remove(&job.name) {
                    Some(tenure) => (Stage::Starting, tenure),
                    None => (Stage::Inherited { caught_up: None, greeted: false }, Tenure::Own),
                };
                self.active.insert(job.name.clone(), self.new_worker(&job.name, id, stage, tenure));
                return;
            }
            _ if self.is_next_attempt(job) => Phase::Creating,
            _ => {
                self.unwritten.push(job.name.clone());
                Phase::Storing
            }
        };
        let tests = if phase == Phase::Creating { job.tests.clone() } else { Vec::new() };
        self.dispatcher.claim(&tests);
        self.active
            .insert(job.name.clone(), ActiveJob::new(job.name.clone(), tests, phase, self.now));
    }

    fn is_next_attempt(&self, job: &JobView) -> bool {
        self.dispatcher.are_waiting(&job.tests)
            && self.namer.is_name(&job.name, self.ledger(), &job.tests)
    }

    pub(super) fn see_pod(&mut self, pod: PodView, deleted: bool) {
        let job = pod.job.clone();
        // A failure policy can make even a kept Job start another pod.
        if matches!(self.closed.get(&job), Some(Closed::Kept(pods)) if !pods.contains(&pod.uid)) {
            return self.remove_kept(job);
        }
        self.see_image(&pod);
        let (mut started, mut freed) = (false, false);
        self.update(&job, |active, cx| {
            let is_test = matches!(&pod.test, Container::Running(_))
                || matches!(&pod.test, Container::Ended(end) if end.ran());
            let active_pods =
                |active: &ActiveJob| active.state.all_pods().filter(|pod| pod.is_active()).count();
            let before = active_pods(active);
            active.state.see_pod(pod, cx.now).gone |= deleted;
            started = is_test && matches!(active.phase, Phase::Creating | Phase::Live);
            freed = active_pods(active) < before;
        });
        if started {
            self.any_test_started = true;
            self.start_failures = 0;
        }
        if freed {
            self.throttle.room_was_made();
        }
    }

    pub(super) fn see_list(&mut self, Snapshot { as_of, jobs, pods }: Snapshot) {
        let uids = jobs.iter().map(|job| &job.uid).chain(pods.iter().map(|pod| &pod.uid));
        let present: HashSet<String> = uids.cloned().collect();
        let mut pods_of: BTreeMap<String, Vec<PodView>> = BTreeMap::new();
        for pod in pods {
            if pod.orphaned && !self.active.contains_key(&pod.job) {
                self.effects.push(Effect::RemoveOrphan { pod: pod.name });
            } else {
                pods_of.entry(pod.job.clone()).or_default().push(pod);
            }
        }
        for job in jobs {
            let name = job.name.clone();
            self.adopt(&job, Some(as_of));
            // Pods first, lest a stopped run cancel a test that has in fact ended.
            for pod in pods_of.remove(&name).unwrap_or_default() {
                self.see_pod(pod, false);
            }
            self.note_job(job);
            if let Some(&Closed::Recorded(index)) = self.closed.get(&name) {
                self.closed.remove(&name);
                let Entry::Ended(entry) = self.ledger().entries()[index].clone() else { continue };
                self.update(&name, |active, cx| active.stored(Some(&entry), cx));
            }
        }
        pods_of.into_values().flatten().for_each(|pod| self.see_pod(pod, false));

        let missing =
            self.active.values().filter(|a| a.state.misses(as_of, |uid| present.contains(uid)));
        for job in missing.map(|active| active.job.clone()).collect::<Vec<_>>() {
            self.update(&job, ActiveJob::inspect);
        }
        self.listed_at = self.listed_at.max(Some(as_of));
    }

    /// `complaints` is oldest first.
    pub(super) fn see_complaints(&mut self, complaints: Vec<Complaint>) {
        let newest: HashMap<String, Complaint> =
            complaints.into_iter().map(|c| (c.uid.clone(), c)).collect();
        self.active.values_mut().for_each(|active| active.state.see_complaints(&newest));
        self.advance_all();
    }

    /// Gives up a Job that may or may not exist, and that nothing will be recorded about.
    pub(super) fn discard(&mut self, job: &str) {
        if let Some(active) = self.active.get_mut(job) {
            active.phase = Phase::Removing;
            self.effects.push(Effect::Remove { job: job.to_owned(), pods: Vec::new() });
        }
    }

    /// Takes a Job off the books, and frees its tests that run again.
    fn retire(&mut self, job: &str) -> Option<ActiveJob> {
        let mut active = self.active.remove(job)?;
        self.dispatcher.put_back(std::mem::take(&mut active.again));
        Some(active)
    }

    pub(super) fn give_back(&mut self, job: &str) {
        self.retire(job);
        self.closed.insert(job.to_owned(), Closed::Returned);
    }

    pub(super) fn keep(&mut self, job: &str) {
        if let Some(active) = self.retire(job) {
            let pods = active.state.all_pods().map(|pod| pod.view.uid.clone()).collect();
            self.closed.insert(active.job.clone(), Closed::Kept(pods));
            self.kept.push_back(active.job);
        }
    }

    /// Removes the oldest kept Job, to make room in a quota.
    pub(super) fn give_way(&mut self) {
        if let Some(job) = self.kept.pop_front() {
            self.remove_kept(job);
        }
    }

    fn remove_kept(&mut self, job: String) {
        self.closed.remove(&job);
        self.active.insert(
            job.clone(),
            ActiveJob::new(job.clone(), Vec::new(), Phase::Removing, self.now),
        );
        self.effects.push(Effect::Remove { job, pods: Vec::new() });
    }

    pub(super) fn removed(&mut self, job: String) {
        if self.active.get(&job).is_some_and(|active| active.phase == Phase::Removing) {
            self.retire(&job);
            self.closed.insert(job, Closed::Removed(self.now));
            self.throttle.room_was_made();
        }
    }
}
