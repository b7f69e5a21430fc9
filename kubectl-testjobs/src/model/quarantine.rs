//! Looks tests and cases up in `--quarantine`. A quarantined test still runs, but its verdict does
//! not decide the run's exit code.

use super::{Plan, TestId};

impl Plan {
    /// The quarantine entry that names this test, if any. A file that does not load may have kept
    /// any number of tests from running, so it cannot be quarantined.
    pub fn quarantine_of(&self, id: TestId) -> Option<&String> {
        if self.test(id).load_error().is_some() {
            return None;
        }
        self.names_of(id).into_iter().find_map(|name| self.settings.quarantine.0.get(name))
    }

    /// The quarantine entry that names this case or its whole test, if any.
    pub fn quarantine_of_case(&self, id: TestId, case: &str) -> Option<&String> {
        let entries = Some(&self.settings.quarantine.0).filter(|entries| !entries.is_empty())?;
        let joined = |test| entries.get(&format!("{test}::{case}"));
        (self.names_of(id).into_iter().find_map(joined))
            .or_else(|| entries.get(case))
            .or_else(|| self.quarantine_of(id))
    }

    /// The test's name with and without the prefix of its part.
    fn names_of(&self, id: TestId) -> [&str; 2] {
        [&self.test(id).name, self.part_of(id).own_name(self.test(id))]
    }
}
