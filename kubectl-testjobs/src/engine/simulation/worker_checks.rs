//! The invariants of workers: the pool stays within its size, and no result is wasted.

use super::World;
use super::pod::Pod;
use super::worker::Worker;
use crate::model::{TestId, WorkerId};
use crate::observe::Container;

impl World {
    /// Asserts that a new worker's number is within the pool's size, and that no undisrupted worker
    /// has the same number.
    pub(super) fn check_worker_number(&self, job: &str, id: WorkerId) {
        assert!((1..=self.scenario.plan.settings.workers.unwrap().get()).contains(&id.number));
        // The pod of a worker that `--watch` keeps is still running after the run has returned the
        // worker.
        let is_in_use = |pod: &Pod| {
            let own = self
                .workers
                .iter()
                .find(|it| std::ptr::eq(&raw const self.model.pods[it.pod], pod));
            !self.kept.contains(&pod.view.job) || own.is_some_and(Worker::is_in_use)
        };
        let at_work = |pod: &Pod| {
            pod.is_running() && matches!(pod.view.test, Container::Running(_)) && is_in_use(pod)
        };
        let duplicate = self.model.jobs.values().find(|other| {
            other.view.name != job
                && other.view.worker == Some(id)
                && self.is_ordinary(other)
                && self.pods_of(&other.view.name).any(at_work)
        });
        // A stale list can hide an earlier driver's worker.
        assert!(
            duplicate.is_none() || self.holder > 1,
            "two workers have the number {}",
            id.number
        );
    }

    /// Asserts that a worker does not go back in an order that a plugin has chosen.
    pub(super) fn check_order(&self, last: Option<TestId>, next: &[TestId]) {
        if self.scenario.plan.parts[0].framework.as_ref().is_some_and(|it| it.keeps_order) {
            assert!(last <= Some(next[0]), "a worker runs {next:?} after {last:?}");
        }
    }

    /// Whether the Job is a worker's, and that worker has run nothing.
    pub(super) fn is_unused_worker(&self, job: &str) -> bool {
        let mut own = self.workers.iter().filter(|it| self.model.pods[it.pod].view.job == job);
        self.model.jobs.get(job).is_some_and(|it| it.view.worker.is_some())
            // A driver that has been replaced may still attach to a worker that its successor found
            // unused.
            && (self.overlapped || own.all(|worker| worker.assignments.is_empty()))
    }

    /// Asserts that every complete result in the log of an undisrupted worker is stored.
    pub(super) fn check_workers(&self) {
        for worker in &self.workers {
            let pod = &self.model.pods[worker.pod];
            let is_undisrupted = self.model.disruptions_of(&pod.view.job).next().is_none()
                && self.stored.stop().is_none()
                && self.has_the_runs_image(pod)
                && !self.overlapped;
            if !is_undisrupted {
                continue;
            }
            // It does not matter which driver sent the assignment.
            for &(holder, _) in worker.assignments.iter().filter(|(_, whole)| *whole) {
                let assignment = &self.model.pods[holder].view.name;
                assert!(
                    self.stored.executions().any(|it| it.name == *assignment),
                    "assignment {assignment} is wasted"
                );
            }
        }
    }
}
