//! Which processes have delivered coverage data.

use std::collections::{BTreeMap, HashSet};

use crate::model::{Coverage, Execution, Measurement, PartId};

/// What the journal says about coverage so far.
#[derive(Clone, Debug, Default)]
pub(super) struct Measurements {
    /// For each part that measures coverage, how many processes have delivered data.
    pub deliveries: BTreeMap<PartId, usize>,
    /// The Jobs of the resident workers that have delivered data.
    pub workers: HashSet<String>,
    pub merged: Option<Vec<Coverage>>,
}

impl Measurements {
    pub fn add(&mut self, execution: &Execution) {
        let Some(Measurement { part, delivered }) = execution.coverage else { return };
        *self.deliveries.entry(part).or_default() += usize::from(delivered);
        if delivered && execution.is_worker_exit() {
            self.workers.insert(execution.pod.job.clone());
        }
    }
}
