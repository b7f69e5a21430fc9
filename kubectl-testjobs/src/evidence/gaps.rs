//! Compares a results folder with the journal, and restores the missing logs where possible.

use super::Collector;
use super::capture::Capture;
use crate::journal::{Gaps, Ledger, artifacts_path, log_path, sidecar_path};
use crate::k8s::logs::ContainerRef;
use crate::model::Keep;

impl Collector {
    /// Restores the logs that another driver saved elsewhere: from pods that were kept, or else
    /// from the tails in the record.
    pub async fn restore(&self, ledger: &Ledger, gaps: &mut Gaps) {
        for execution in ledger.executions().filter(|it| it.log) {
            let path = log_path(&execution.name);
            let Some(first) = execution.outcomes.first().filter(|_| !self.has(&path)) else {
                continue;
            };
            let mut outcomes = execution.outcomes.iter();
            let is_shared = outcomes.clone().any(|it| !it.log_ranges.is_empty());
            let is_kept = self.plan.settings.keep == Keep::All
                || outcomes.clone().any(|it| !it.verdict.is_good());
            // After a rotation, the node may hold a different part of the log than the stored byte
            // ranges refer to.
            let is_same = !(execution.is_assignment() || is_shared && execution.log_incomplete);
            if let Some(pod) = execution.pod.name.as_deref().filter(|_| is_kept && is_same) {
                let container = &self.plan.part_of(first.test).container;
                self.save(ContainerRef { pod, container }, &path).await;
            }
            // One test's tail must not be mistaken for the log of its whole batch.
            let tail = outcomes.find_map(|it| it.tail.as_ref()).filter(|_| !is_shared);
            if let (false, Some(tail), Some(file)) = (self.has(&path), tail, self.path(&path)) {
                let mut capture = Capture::new(Some(&file), None);
                capture.feed(format!("{tail}\n").as_bytes());
                self.keep(capture, Some(&file));
                gaps.tails.insert(path);
            }
        }
    }

    pub fn note_missing(&self, ledger: &Ledger, gaps: &mut Gaps) {
        for it in ledger.executions() {
            let saved = [
                it.log.then(|| log_path(&it.name)),
                it.pod.sidecars.then(|| sidecar_path(&it.pod.job)),
                it.artifacts.then(|| artifacts_path(&it.pod.job)),
            ];
            gaps.missing.extend(saved.into_iter().flatten().filter(|path| !self.has(path)));
        }
    }

    fn has(&self, relative: &str) -> bool {
        self.path(relative).is_some_and(|path| path.exists())
    }
}
