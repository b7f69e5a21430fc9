//! What a quarantine means for a run's verdicts, and what the run says of its entries.

use std::collections::{BTreeMap, HashSet};

use super::Ledger;
use crate::model::{Case, Outcome, QuarantineNotes, TestId, Verdict};

/// Fewer passes in a row say too little for a test to leave its quarantine.
const PROOF: u8 = 10;

impl Ledger {
    /// Whether a test is in quarantine, or all the cases are by which it failed or was flaky.
    pub fn is_quarantined(&self, id: TestId) -> bool {
        let at_fault = |verdict: Verdict| verdict.is_failure() || verdict == Verdict::Flaky;
        self.plan().quarantine_of(id).is_some()
            || self.deciding(id).is_some_and(|deciding| {
                let mut faults = self.outcomes(id).filter(|it| at_fault(it.verdict)).peekable();
                if deciding.verdict.is_failure() {
                    deciding.excused && self.others_are_clear(id, deciding)
                } else {
                    faults.peek().is_some() && faults.all(|outcome| outcome.excused)
                }
            })
    }

    /// Whether the cases outside the quarantine would leave the run green. One that failed earlier
    /// must have passed since: a runner that stops at its first failure may not have reached it.
    fn others_are_clear(&self, id: TestId, deciding: &Outcome) -> bool {
        let is_other = |case: &&Case| self.plan().quarantine_of_case(id, &case.name).is_none();
        let mut others = self.outcomes(id).flat_map(|outcome| &outcome.cases).filter(is_other);
        if self.plan().settings.fail_on_flaky {
            return self.outcomes(id).all(|it| it.excused || !it.verdict.is_failure())
                && others.all(|case| case.verdict != Verdict::Flaky);
        }
        let passed = deciding
            .cases
            .iter()
            .filter(|it| matches!(it.verdict, Verdict::Passed | Verdict::Flaky));
        let passed: HashSet<_> = passed.map(|case| &case.name).collect();
        others.all(|case| !case.verdict.is_failure() || passed.contains(&case.name))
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
