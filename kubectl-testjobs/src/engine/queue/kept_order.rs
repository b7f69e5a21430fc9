//! Keeps each worker to the listed order, in a part whose order a plugin or a hook has chosen.
//!
//! pytest-django, for one, puts the tests that empty the database last. A worker may skip ahead in
//! such a part, but never goes back. A test that all workers have passed by gets a new worker.

use std::collections::HashMap;

use crate::model::{Plan, TestId};

/// Where the unit of each test begins and ends in its listing. Repeats of a test share a position.
/// This is empty unless workers keep the order of some part.
#[derive(Debug, Default)]
pub struct KeptOrder(HashMap<TestId, [TestId; 2]>);

impl KeptOrder {
    pub fn new(plan: &Plan, unit_heads: &[TestId]) -> Self {
        let is_kept = |&id: &TestId| {
            let framework = plan.part_of(id).framework.as_ref();
            plan.settings.workers.is_some() && framework.is_some_and(|it| it.keeps_order)
        };
        let (mut positions, mut spans) = (HashMap::new(), HashMap::new());
        for id in plan.ids().filter(is_kept) {
            let position = *positions.entry(&plan.test(id).name).or_insert(id);
            spans.entry(unit_heads[id.0]).or_insert([position; 2])[1] = position;
        }
        Self(plan.ids().filter(is_kept).map(|id| (id, spans[&unit_heads[id.0]])).collect())
    }

    /// Puts the tests whose order is kept into that order, in the places that they have in `order`.
    pub fn restore(&self, plan: &Plan, order: &mut [TestId]) {
        let mut kept: Vec<TestId> = self.0.keys().copied().collect();
        kept.sort_unstable_by_key(|&id| (self.0[&id][0], plan.test(id).iteration, id));
        let places = order.iter_mut().filter(|id| self.0.contains_key(id));
        places.zip(kept).for_each(|(place, id)| *place = id);
    }

    pub fn holds(&self, test: TestId) -> bool {
        self.0.contains_key(&test)
    }

    /// Whether a process that has run the unit of `last` may run the unit of `next`.
    pub fn may_follow(&self, last: TestId, next: TestId) -> bool {
        self.0.get(&last).zip(self.0.get(&next)).is_none_or(|(last, next)| last[1] <= next[0])
    }
}
