//! What a quarantine means for a run's verdicts, and what the run says of its entries.

use std::collections::BTreeMap;

use super::Ledger;
use crate::model::{QuarantineNotes, TestId, Verdict};

/// Fewer passes in a row say too little for a test to leave its quarantine.
const PROOF: u8 = 10;

impl Ledger {
    /// A test's verdict as it counts towards the exit code. Only here does a quarantine excuse anything.
    pub(super) fn counted_verdict(&self, id: TestId) -> Option<Verdict> {
        let plan = self.plan();
        match self.verdict_by(id, |case| plan.quarantine_of_case(id, &case.name).is_none())? {
            // A run that was stopped is incomplete, whichever tests that cost.
            Verdict::Cancelled => Some(Verdict::Cancelled),
            _ if plan.quarantine_of(id).is_some() => Some(Verdict::Skipped),
            verdict => Some(verdict),
        }
    }

    /// Whether a test is in quarantine, or all the cases are by which it would fail the run.
    pub fn is_quarantined(&self, id: TestId) -> bool {
        let settings = &self.plan().settings;
        let is_excused = |counted: Verdict| {
            let is_green =
                counted.is_good() && !(counted == Verdict::Flaky && settings.fail_on_flaky);
            is_green && Some(counted) != self.verdict(id)
        };
        !settings.quarantine.0.is_empty()
            && (self.plan().quarantine_of(id).is_some()
                || self.counted_verdict(id).is_some_and(is_excused))
    }

    /// Nothing if the run has no quarantine, or has not seen all that an entry might name.
    pub(super) fn quarantine_notes(&self) -> Option<QuarantineNotes> {
        let (plan, entries) = (self.plan(), &self.plan().settings.quarantine.0);
        if entries.is_empty() || self.finished_at().is_none() || self.stop().is_some() {
            return None;
        }
        // For each entry that names something, whether all of that has proved itself.
        let mut proved = BTreeMap::<&String, bool>::new();
        for id in plan.ids() {
            let clean =
                plan.test(id).past.is_some_and(|it| it.runs >= PROOF && it.failed + it.flaky == 0);
            let cases = self.outcomes(id).flat_map(|outcome| &outcome.cases);
            let of_cases = cases.filter_map(|case| plan.quarantine_of_case(id, &case.name));
            for entry in plan.quarantine_of(id).into_iter().chain(of_cases) {
                *proved.entry(entry).or_insert(true) &=
                    clean && self.verdict(id) == Some(Verdict::Passed);
            }
        }
        let those =
            |wanted| entries.iter().filter(|it| proved.get(it) == wanted).cloned().collect();
        Some(QuarantineNotes { unmatched: those(None), passing: those(Some(&true)) })
    }
}
