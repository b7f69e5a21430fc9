//! The order in which a plan's tests start.
//!
//! A unit is one test, or a group of tests that must share a process. A family is a set of tests
//! that share imports and set-up, such as the tests of one file. The framework defines the
//! families.

use std::collections::HashMap;

use super::kept_order::KeptOrder;
use crate::model::{Batch, Plan, Test, TestId, Urgency};

/// On workers, a test is ordered apart from its family if it takes at least this share of one
/// worker's total time, and at least [`LONG_SECONDS`]. If such a test started late, the other
/// workers would finish and wait for it.
const LONG_SHARE: f64 = 0.03;
const LONG_SECONDS: f64 = 0.5;

pub struct StartingOrder {
    pub order: Vec<TestId>,
    /// The position after each family's last test.
    pub family_ends: Vec<usize>,
    pub kept: KeptOrder,
}

/// Urgent tests come first, and then the longest. A test with no timing is new, and may be the
/// longest of all. Among those, workers begin with the largest files.
///
/// In batches and on workers, a family stays together and is sorted by its total time, so that few
/// batches pay for its imports and set-up. Within a family the plan's order holds, except that the
/// tests of a unit follow one another.
pub fn starting_order(plan: &Plan, urgencies: &[Urgency]) -> StartingOrder {
    let seconds = |id: TestId| plan.test(id).expected_seconds.unwrap_or(f64::INFINITY);
    let unit_heads = unit_heads(plan);
    let (family_of, count) = families(plan, &unit_heads, urgencies);
    let mut totals = vec![0.0; count];
    plan.ids().for_each(|id| totals[family_of[id.0]] += seconds(id));
    // Slow tests tend to be near one another in the plan. Sorting by the reversed bits of a
    // family's number spreads neighbours out. Each automatic batch then gets a share of the slow
    // tests, and the first batches predict how long the rest will take.
    let position = |id: TestId| match (plan.batch(id), family_of[id.0]) {
        (Batch::Auto, family) if plan.settings.workers.is_none() => {
            (plan.test(id).iteration, family.reverse_bits())
        }
        (_, family) => (plan.test(id).iteration, family),
    };
    let bytes = |id: TestId| plan.settings.workers.map(|_| plan.test(unit_heads[id.0]).bytes);
    let mut order: Vec<TestId> = plan.ids().collect();
    order.sort_by(|&a, &b| {
        (urgencies[a.0].cmp(&urgencies[b.0]))
            .then(totals[family_of[b.0]].total_cmp(&totals[family_of[a.0]]))
            .then_with(|| bytes(b).cmp(&bytes(a)))
            .then_with(|| position(a).cmp(&position(b)))
            .then_with(|| unit_heads[a.0].cmp(&unit_heads[b.0]))
    });
    let kept = KeptOrder::new(plan, &unit_heads);
    kept.restore(plan, &mut order);
    let families = order.chunk_by(|a, b| family_of[a.0] == family_of[b.0]);
    let ends = families.scan(0, |end, family| {
        *end += family.len();
        Some(*end)
    });
    StartingOrder { family_ends: ends.collect(), order, kept }
}

/// For each test, the highest urgency of any test in its unit.
pub fn urgencies(plan: &Plan) -> Vec<Urgency> {
    let (unit_heads, mut highest) = (unit_heads(plan), vec![Urgency::Usual; plan.tests.len()]);
    for (test, head) in plan.tests.iter().zip(&unit_heads) {
        highest[head.0] = highest[head.0].min(test.urgency);
    }
    unit_heads.iter().map(|head| highest[head.0]).collect()
}

/// For each test, the first test of its unit.
fn unit_heads(plan: &Plan) -> Vec<TestId> {
    let mut first = HashMap::new();
    let head = |id| match plan.test(id) {
        Test { unit: Some(unit), iteration, .. } => *first.entry((*unit, *iteration)).or_insert(id),
        _ => id,
    };
    plan.ids().map(head).collect()
}

/// Returns the number of each test's family, in the plan's order, and how many families there are.
/// A unit that is not batched is a family by itself.
fn families(plan: &Plan, unit_heads: &[TestId], urgencies: &[Urgency]) -> (Vec<usize>, usize) {
    let mut numbers = HashMap::new();
    let total: f64 = plan.tests.iter().filter_map(|test| test.expected_seconds).sum();
    let long = plan.settings.workers.map(|workers| total / f64::from(workers.get()) * LONG_SHARE);
    let family_of = unit_heads.iter().map(|&head| {
        let test = plan.test(head);
        let next = numbers.len();
        let framework = plan.part(test.part).framework.as_ref();
        let batched = framework.filter(|_| match long {
            Some(long) => {
                test.expected_seconds.is_none_or(|seconds| seconds < long.max(LONG_SECONDS))
            }
            None => plan.batch(head) != Batch::NONE,
        });
        let family = batched.map(|it| it.family(test.selector())).ok_or(head);
        *numbers
            .entry((test.part, &test.group, test.iteration, urgencies[head.0], family))
            .or_insert(next)
    });
    (family_of.collect(), numbers.len())
}
