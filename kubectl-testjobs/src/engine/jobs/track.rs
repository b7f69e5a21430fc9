//! Matches observed Jobs and pods to the active Jobs, adopts Jobs that the engine did not know of,
//! and closes the Jobs that need nothing more.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;

use super::Engine;
use super::active::{ActiveJob, Phase};
use crate::engine::protocol::Effect;
use crate::journal::Entry;
use crate::model::{Notice, Work};
use crate::observe::{Container, JobView, PodView, Snapshot, WarningEvent};

/// Why a Job is not active.
#[derive(Debug)]
pub enum Closed {
    /// An earlier driver stored the Job's result in the journal entry at this index, and may have
    /// died before it cleaned the Job up.
    Recorded(usize),
    /// The Job stays until its TTL expires. These are the UIDs of its pods.
    Kept(Vec<String>),
    /// The Job was deleted at this time.
    Removed(Timestamp),
    /// The Job's worker was given back to `--watch`.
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
                    tests: active.tests().to_vec(),
                }));
            }
        });
    }

    /// Makes an unknown Job active. Such a Job comes from `submit`, from an earlier driver, or from
    /// a create request that took effect late. A Job that is neither a worker nor its tests' next
    /// attempt is only cleaned up.
    ///
    /// `listed_at` is set if the Job was seen in a list, and not in a watch event.
    fn adopt(&mut self, job: &JobView, listed_at: Option<Timestamp>) {
        let phase = match self.closed.get(&job.name) {
            _ if self.active.contains_key(&job.name) || self.dispatcher.is_finishing() => return,
            // A kept Job that is suspended before it finishes would never reach its TTL.
            Some(Closed::Kept(_)) if job.suspended && job.end.is_none() => {
                return self.remove_kept(job.name.clone());
            }
            Some(Closed::Kept(_) | Closed::Returned) => return,
            Some(&Closed::Removed(at)) if job.deleting || listed_at <= Some(at) => return,
            // The clean-up needs the Job's pods, so it waits for a list, which has both.
            Some(Closed::Recorded(_)) if listed_at.is_none() => return,
            Some(Closed::Recorded(_)) => Phase::Storing,
            // The second condition is for a stale list, which can show a worker whose exit is
            // already stored.
            _ if let Some(id) = job.worker.filter(|id| id.part.0 < self.plan.parts.len())
                && !self.ledger().executions().any(|it| it.name == job.name) =>
            {
                let has_run = self.ledger().executions().any(|it| it.pod.job == job.name);
                self.pool.adopt(&job.name, id, has_run, self.now);
                self.activate(&job.name, Work::Worker(id), Phase::Creating);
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
        self.activate(&job.name, Work::Tests(tests), phase);
    }

    fn activate(&mut self, job: &str, work: Work, phase: Phase) {
        self.active.insert(
            job.to_owned(),
            ActiveJob::new(&self.plan, job.to_owned(), work, phase, self.now),
        );
    }

    /// Whether the Job's tests are all queued, and the Job has the name that their next attempt
    /// would get.
    fn is_next_attempt(&self, job: &JobView) -> bool {
        self.dispatcher.are_waiting(&job.tests)
            && job.name == self.namer.name(self.ledger(), &job.tests)
    }

    pub(super) fn see_pod(&mut self, pod: PodView, deleted: bool) {
        let job = pod.job.clone();
        // A Job is kept for its pod. A failure policy or a suspension can make it start another.
        let is_going = deleted || (pod.interruption.is_some() && !pod.over);
        if matches!(self.closed.get(&job), Some(Closed::Kept(pods)) if is_going || !pods.contains(&pod.uid))
        {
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

    /// Takes in a list of the run's Jobs and pods. A Job is read directly if the list lacks the Job
    /// or one of its pods.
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
            // Pods come first. Otherwise a stopped run could cancel a test that has already ended.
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

    /// Gives each Job the newest warning Event about the Job or its pods. `warning_events` is
    /// sorted oldest first.
    pub(super) fn see_warnings(&mut self, warning_events: Vec<WarningEvent>) {
        let newest: HashMap<String, WarningEvent> =
            warning_events.into_iter().map(|event| (event.uid.clone(), event)).collect();
        self.active.values_mut().for_each(|active| active.state.see_warnings(&newest));
        self.advance_all();
    }

    /// Deletes a Job that may or may not exist, and stores nothing about that Job.
    pub(super) fn discard(&mut self, job: &str) {
        if let Some(active) = self.active.get_mut(job) {
            active.phase = Phase::Removing;
            self.pool.remove(job);
            self.effects.push(Effect::Remove { job: job.to_owned(), pods: Vec::new() });
        }
    }

    /// Removes a Job from the active Jobs, and queues those of its tests that must run again.
    fn retire(&mut self, job: &str) -> Option<ActiveJob> {
        let mut active = self.active.remove(job)?;
        self.pool.remove(job);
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

    /// Deletes the oldest kept Job, to make room in a quota.
    pub(super) fn remove_oldest_kept(&mut self) {
        if let Some(job) = self.kept.pop_front() {
            self.remove_kept(job);
        }
    }

    fn remove_kept(&mut self, job: String) {
        self.closed.remove(&job);
        self.activate(&job, Work::Tests(Vec::new()), Phase::Removing);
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
