//! The tests and cases whose verdicts do not decide a run.

use super::{Plan, TestId};

impl Plan {
    /// The entry that names a test.
    pub fn quarantine_of(&self, id: TestId) -> Option<&String> {
        self.names_of(id).into_iter().find_map(|name| self.settings.quarantine.0.get(name))
    }

    /// The entry that names a case of a test, or the whole test.
    pub fn quarantine_of_case(&self, id: TestId, case: &str) -> Option<&String> {
        let entries = Some(&self.settings.quarantine.0).filter(|entries| !entries.is_empty())?;
        let joined = |test| entries.get(&format!("{test}::{case}"));
        (self.names_of(id).into_iter().find_map(joined))
            .or_else(|| entries.get(case))
            .or_else(|| self.quarantine_of(id))
    }

    fn names_of(&self, id: TestId) -> [&str; 2] {
        [&self.test(id).name, self.part_of(id).own_name(self.test(id))]
    }
}
