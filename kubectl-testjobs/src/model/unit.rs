//! Units: the sets of tests that always run together.

use std::collections::HashMap;

use super::plan::{Plan, TestId};

/// The smallest thing that runs or runs again: one test, or a group that must share a process. A
/// unit holds the positions of its tests in the list given to [`Plan::units`], in ascending order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit(pub Vec<usize>);

impl Plan {
    /// A key that is equal for the tests of one unit, and differs between units.
    pub fn unit_key(&self, id: TestId) -> Result<(usize, u32), TestId> {
        let test = self.test(id);
        test.unit.map(|group| (group, test.iteration)).ok_or(id)
    }

    /// Divides a list of tests into its units.
    pub fn units(&self, tests: &[TestId]) -> Vec<Unit> {
        let (mut units, mut numbers) = (Vec::new(), HashMap::new());
        for (position, &id) in tests.iter().enumerate() {
            let number = *numbers.entry(self.unit_key(id)).or_insert_with(|| {
                units.push(Unit(Vec::new()));
                units.len() - 1
            });
            units[number].0.push(position);
        }
        units
    }
}
