//! Matches what is observed to attempts, and deals with Jobs that belong to none.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;

use super::Engine;
use super::attempt::{Attempt, Phase};
use super::observe::{Complaint, Container, JobView, PodView};
use super::protocol::{Effect, Notice};
use super::sighting::Snapshot;
use crate::record::Entry;

#[derive(Debug)]
pub enum Closed {
    /// An earlier driver stored its verdict, in this entry, and may not have wound it down.
    Recorded(usize),
    /// With the UIDs of its pods.
    Kept(Vec<String>),
    Removed(Timestamp),
}

impl Engine<'_> {
    pub(super) fn see_job(&mut self, job: JobView) {
        self.adopt(&job, None);
        self.note_job(job);
    }

    fn note_job(&mut self, job: JobView) {
        let name = job.name.clone();
        self.update(&name, |attempt, cx| {
            attempt.seen.see_job(job, cx.now);
            if matches!(attempt.phase, Phase::Creating | Phase::Deferred) {
                attempt.phase = Phase::Live;
                cx.effects.push(Effect::Notify(Notice::Started {
                    job: name.clone(),
                    tests: attempt.tests.clone(),
                }));
            }
        });
    }

    /// Takes on a Job made by `submit`, by an earlier driver, or by a create that arrived late.
    /// `listed_at` is set if it comes from a list.
    fn adopt(&mut self, job: &JobView, listed_at: Option<Timestamp>) {
        let phase = match self.closed.get(&job.name) {
            _ if self.attempts.contains_key(&job.name) || self.is_finishing() => return,
            // Suspended before it could finish, it would never reach its TTL.
            Some(Closed::Kept(_)) if job.suspended && job.end.is_none() => {
                return self.remove_kept(job.name.clone());
            }
            Some(Closed::Kept(_)) => return,
            Some(&Closed::Removed(at)) if job.deleting || listed_at <= Some(at) => return,
            // It waits for its pods, which the same list brings.
            Some(Closed::Recorded(_)) if listed_at.is_none() => return,
            Some(Closed::Recorded(_)) => Phase::Storing,
            _ if self.is_next_attempt(job) => Phase::Creating,
            _ => {
                self.next_write.jobs.push(job.name.clone());
                Phase::Storing
            }
        };
        let tests = if phase == Phase::Creating { job.tests.clone() } else { Vec::new() };
        for &test in &tests {
            self.queue.remove(test);
        }
        self.attempts
            .insert(job.name.clone(), Attempt::new(job.name.clone(), tests, phase, self.now));
    }

    fn is_finishing(&self) -> bool {
        let writes = self.writing.iter().chain([&self.next_write]);
        let last =
            writes.filter_map(|write| write.entries.last()).chain(self.ledger.entries().last());
        last.into_iter().any(|entry| matches!(entry, Entry::Finished(_)))
    }

    fn is_next_attempt(&self, job: &JobView) -> bool {
        !job.tests.is_empty()
            && job.tests.iter().all(|&test| self.queue.contains(test))
            && self.namer.is_name(&job.name, self.ledger, &job.tests)
    }

    pub(super) fn see_pod(&mut self, pod: PodView, deleted: bool) {
        let job = pod.job.clone();
        // A failure policy can make even a kept Job start another pod.
        if matches!(self.closed.get(&job), Some(Closed::Kept(pods)) if !pods.contains(&pod.uid)) {
            return self.remove_kept(job);
        }
        let (mut started, mut freed) = (false, false);
        self.update(&job, |attempt, cx| {
            let is_test = matches!(&pod.test, Container::Running(_))
                || matches!(&pod.test, Container::Ended(end) if end.ran());
            let active =
                |attempt: &Attempt| attempt.seen.all_pods().filter(|pod| pod.is_active()).count();
            let before = active(attempt);
            attempt.seen.see_pod(pod, cx.now).gone |= deleted;
            started = is_test && matches!(attempt.phase, Phase::Creating | Phase::Live);
            freed = active(attempt) < before;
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
            if pod.orphaned && !self.attempts.contains_key(&pod.job) {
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
                let Entry::Job(entry) = self.ledger.entries()[index].clone() else { continue };
                self.update(&name, |attempt, cx| attempt.stored(Some(&entry), cx));
            }
        }
        pods_of.into_values().flatten().for_each(|pod| self.see_pod(pod, false));

        let missing =
            self.attempts.values().filter(|a| a.seen.misses(as_of, |uid| present.contains(uid)));
        for job in missing.map(|attempt| attempt.job.clone()).collect::<Vec<_>>() {
            self.update(&job, Attempt::inspect);
        }
        self.listed_at = self.listed_at.max(Some(as_of));
    }

    /// `complaints` is oldest first.
    pub(super) fn see_complaints(&mut self, complaints: Vec<Complaint>) {
        let newest: HashMap<String, Complaint> =
            complaints.into_iter().map(|c| (c.uid.clone(), c)).collect();
        self.attempts.values_mut().for_each(|attempt| attempt.seen.see_complaints(&newest));
        self.advance_all();
    }

    /// Gives up a Job that may or may not exist, and that nothing will be recorded about.
    pub(super) fn discard(&mut self, job: &str) {
        if let Some(attempt) = self.attempts.get_mut(job) {
            attempt.phase = Phase::Removing;
            self.effects.push(Effect::Remove { job: job.to_owned(), pods: Vec::new() });
        }
    }

    /// Takes an attempt off the books, and frees its tests that run again.
    fn retire(&mut self, job: &str) -> Option<Attempt> {
        let mut attempt = self.attempts.remove(job)?;
        attempt.again.drain(..).for_each(|test| self.queue.push(test, self.ledger));
        Some(attempt)
    }

    pub(super) fn keep(&mut self, job: &str) {
        if let Some(attempt) = self.retire(job) {
            let pods = attempt.seen.all_pods().map(|pod| pod.view.uid.clone()).collect();
            self.closed.insert(attempt.job.clone(), Closed::Kept(pods));
            self.kept.push_back(attempt.job);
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
        self.attempts
            .insert(job.clone(), Attempt::new(job.clone(), Vec::new(), Phase::Removing, self.now));
        self.effects.push(Effect::Remove { job, pods: Vec::new() });
    }

    pub(super) fn removed(&mut self, job: String) {
        if self.attempts.get(&job).is_some_and(|attempt| attempt.phase == Phase::Removing) {
            self.retire(&job);
            self.closed.insert(job, Closed::Removed(self.now));
            self.throttle.room_was_made();
        }
    }
}
