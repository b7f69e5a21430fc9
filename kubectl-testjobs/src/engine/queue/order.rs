//! The order in which a plan's tests start.

use std::collections::HashMap;

use crate::model::{Batch, Plan, Test, TestId};

/// Longest first. A test with no timing is new, and may be the longest of all.
///
/// In batches, a family of tests stays together and counts as one, so that few batches pay for its
/// imports and set-up. Within it the plan's order holds, but that tied tests follow one another.
pub fn starting_order(plan: &Plan) -> Vec<TestId> {
    let seconds = |id: TestId| plan.test(id).expected_seconds.unwrap_or(f64::INFINITY);
    let leaders = leaders(plan);
    let (family_of, count) = families(plan, &leaders);
    let mut totals = vec![0.0; count];
    plan.ids().for_each(|id| totals[family_of[id.0]] += seconds(id));
    // Slow tests sit near one another. With its bits reversed, a position leads far from the last,
    // so each automatic batch gets a part of them, and the first tell how long the rest will take.
    let turn = |id: TestId| match (plan.batch(id), family_of[id.0]) {
        (Batch::Auto, family) => (plan.test(id).iteration, family.reverse_bits()),
        (Batch::Fixed(_), family) => (plan.test(id).iteration, family),
    };
    let mut order: Vec<TestId> = plan.ids().collect();
    order.sort_by(|&a, &b| {
        (totals[family_of[b.0]].total_cmp(&totals[family_of[a.0]]))
            .then_with(|| turn(a).cmp(&turn(b)))
            .then_with(|| leaders[a.0].cmp(&leaders[b.0]))
    });
    order
}

/// For each test, the first of those that are tied to it.
fn leaders(plan: &Plan) -> Vec<TestId> {
    let mut first = HashMap::new();
    let leader = |id| match plan.test(id) {
        Test { tie: Some(tie), iteration, .. } => *first.entry((*tie, *iteration)).or_insert(id),
        _ => id,
    };
    plan.ids().map(leader).collect()
}

/// Numbers each test's family, in the plan's order, and counts them.
fn families(plan: &Plan, leaders: &[TestId]) -> (Vec<usize>, usize) {
    let mut numbers = HashMap::new();
    let family_of = leaders.iter().map(|&leader| {
        let test = plan.test(leader);
        let next = numbers.len();
        let framework = plan.part(test.part).framework.as_ref();
        let batched = framework.filter(|_| plan.batch(leader) != Batch::NONE);
        let family = batched.map(|it| it.family(test.selector())).ok_or(leader);
        *numbers.entry((test.part, &test.group, test.iteration, family)).or_insert(next)
    });
    (family_of.collect(), numbers.len())
}
