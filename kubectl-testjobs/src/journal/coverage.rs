//! Which tests have their coverage data in the record, and what the merged coverage means for the run.

use super::Ledger;
use super::measurements::Measurements;
use crate::model::{Coverage, Execution, PartId, Reason, TestId, Verdict, Why};

/// A part whose coverage data is ready to be merged.
#[derive(Clone, Debug, PartialEq)]
pub struct Unmerged {
    pub part: PartId,
    /// How many processes' data the record must hold.
    pub deliveries: usize,
    /// The result without a figure. It says whether a figure would be complete.
    pub coverage: Coverage,
}

impl Ledger {
    /// The merged coverage of each part that measured any.
    pub fn coverage(&self) -> &[Coverage] {
        self.measurements.merged.as_deref().unwrap_or_default()
    }

    pub fn needs_coverage_merged(&self) -> bool {
        !self.measurements.deliveries.is_empty() && self.measurements.merged.is_none()
    }

    /// Whether the test's part measures coverage, and the data of its last attempt has not arrived.
    fn lacks_data(&self, test: TestId) -> bool {
        let Measurements { deliveries, workers, .. } = &self.measurements;
        // A test's own command may turn coverage off.
        let has_own_command =
            self.plan().test(test).overrides.as_ref().is_some_and(|it| it.command.is_some());
        let has_data = |(execution, _): (&Execution, _)| {
            execution
                .coverage
                .map_or(has_own_command && !execution.log_incomplete, |it| it.delivered)
                || workers.contains(&execution.pod.job)
        };
        deliveries.contains_key(&self.plan().test(test).part)
            && !self.attempts(test).next_back().is_some_and(has_data)
    }

    /// Whether the test must run again unless its coverage data arrives. A test that hangs or crashes
    /// would only lose its data again, and one that has failed may be what ends its process.
    pub fn awaits_coverage(&self, test: TestId) -> bool {
        if !self.needs_coverage_merged() || self.stop().is_some() || !self.lacks_data(test) {
            return false;
        }
        let most = match self.outcomes(test).next_back() {
            Some(last) if last.verdict.is_good() => 2,
            Some(last)
                if last.verdict == Verdict::Failed && last.reason == Some(Reason::TestFailed) =>
            {
                1
            }
            _ => 0,
        };
        self.reruns(test).iter().filter(|it| it.why == Why::Coverage).count() < most
    }

    pub fn unmerged_coverage(&self) -> Vec<Unmerged> {
        let plan = self.plan();
        let unmerged = |(&part, &deliveries): (&PartId, &usize)| {
            let mut lacking = plan.ids().filter(|&test| {
                plan.test(test).part == part && self.lacks_data(test) && !self.is_quarantined(test)
            });
            let error = lacking.next().map(|test| match (&plan.test(test).name, lacking.count()) {
                (name, 0) => format!("no coverage data came from {name}"),
                (name, more) => format!("no coverage data came from {name} and {more} more"),
            });
            let is_whole = plan.part(part).framework.as_ref().is_some_and(|it| it.whole_suite);
            let (name, complete) = (plan.part(part).name.clone(), is_whole && error.is_none());
            let coverage = Coverage { part: name, complete, error, ..Coverage::default() };
            Unmerged { part, deliveries, coverage }
        };
        self.measurements.deliveries.iter().map(unmerged).collect()
    }
}

impl Unmerged {
    /// The result if the data cannot be merged, for the reason `why`.
    pub fn failed(self, why: &str) -> Coverage {
        let error = format!("the coverage data was not merged: {why}");
        Coverage { complete: false, error: Some(error), ..self.coverage }
    }
}
