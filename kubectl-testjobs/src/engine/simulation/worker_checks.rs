//! The invariants of workers: how many there are, that no result is wasted, and that their end counts.

use super::World;
use super::pod::Pod;
use crate::model::WorkerId;
use crate::observe::Container;

impl World {
    /// A new worker's number is within the limit, and no undisturbed worker has it.
    pub(super) fn check_staff(&self, job: &str, id: WorkerId) {
        assert!((1..=self.scenario.plan.settings.workers.unwrap().get()).contains(&id.number));
        let at_work =
            |pod: &Pod| pod.is_running() && matches!(pod.view.test, Container::Running(_));
        let namesake = self.model.jobs.values().find(|other| {
            other.view.name != job
                && other.view.worker == Some(id)
                && self.is_ordinary(other)
                && self.pods_of(&other.view.name).any(at_work)
        });
        // A stale list can hide an earlier driver's worker.
        assert!(namesake.is_none() || self.holder > 1, "two workers have the number {}", id.number);
    }

    pub(super) fn is_unused_worker(&self, job: &str) -> bool {
        let mut own = self.workers.iter().filter(|it| self.model.pods[it.pod].view.job == job);
        self.model.jobs.get(job).is_some_and(|it| it.view.worker.is_some())
            // A driver that has been replaced may yet attach to one that was found unused.
            && (self.overlapped || own.all(|worker| worker.turns.is_empty()))
    }

    pub(super) fn check_workers(&self) {
        for worker in &self.workers {
            let pod = &self.model.pods[worker.pod];
            let calm = self.model.mishaps_of(&pod.view.job).next().is_none()
                && self.stored.stop().is_none()
                && !self.is_of_another_digest(&pod.view.job, Some(&pod.view.name))
                && !self.overlapped;
            if !calm {
                continue;
            }
            // Whichever driver gave the order, a result that is in a log is used.
            for (turn, _) in worker.turns.iter().filter(|(_, whole)| *whole) {
                assert!(
                    self.stored.executions().any(|it| it.name == *turn),
                    "turn {turn} is wasted"
                );
            }
            let failed = worker.leaked && pod.worker.unwrap().code == Some(1) && pod.kill.is_none();
            assert!(!failed || !self.is_green(), "the bad end of {} is hidden", pod.view.job);
        }
    }
}
