//! The order in which a plan's tests start.

use std::collections::HashMap;

use crate::model::{Batch, Plan, Test, TestId, Urgency};

/// A test that takes this much of one worker's time, and this many seconds, leaves its family. Were
/// it started late, the other workers would wait for it.
const LONG_SHARE: f64 = 0.03;
const LONG_SECONDS: f64 = 0.5;

/// The urgent ones first, and then the longest. A test with no timing is new, and may be the longest of all.
///
/// In batches and on workers, a family of tests stays together and counts as one, so that few batches pay for its
/// imports and set-up. Within it the plan's order holds, but that tied tests follow one another.
///
/// Also returns the position after each family's last test.
pub fn starting_order(plan: &Plan, urgencies: &[Urgency]) -> (Vec<TestId>, Vec<usize>) {
    let seconds = |id: TestId| plan.test(id).expected_seconds.unwrap_or(f64::INFINITY);
    let leaders = leaders(plan);
    let (family_of, count) = families(plan, &leaders, urgencies);
    let mut totals = vec![0.0; count];
    plan.ids().for_each(|id| totals[family_of[id.0]] += seconds(id));
    // Slow tests sit near one another. With its bits reversed, a position leads far from the last,
    // so each automatic batch gets a part of them, and the first tell how long the rest will take.
    let turn = |id: TestId| match (plan.batch(id), family_of[id.0]) {
        (Batch::Auto, family) if plan.settings.workers.is_none() => {
            (plan.test(id).iteration, family.reverse_bits())
        }
        (_, family) => (plan.test(id).iteration, family),
    };
    let mut order: Vec<TestId> = plan.ids().collect();
    order.sort_by(|&a, &b| {
        (urgencies[a.0].cmp(&urgencies[b.0]))
            .then(totals[family_of[b.0]].total_cmp(&totals[family_of[a.0]]))
            .then_with(|| turn(a).cmp(&turn(b)))
            .then_with(|| leaders[a.0].cmp(&leaders[b.0]))
    });
    let families = order.chunk_by(|a, b| family_of[a.0] == family_of[b.0]);
    let ends = families.scan(0, |end, family| {
        *end += family.len();
        Some(*end)
    });
    let ends = ends.collect();
    (order, ends)
}

/// For each test, the highest of those that are tied to it.
pub fn urgencies(plan: &Plan) -> Vec<Urgency> {
    let (leaders, mut highest) = (leaders(plan), vec![Urgency::Usual; plan.tests.len()]);
    for (test, leader) in plan.tests.iter().zip(&leaders) {
        highest[leader.0] = highest[leader.0].min(test.urgency);
    }
    leaders.iter().map(|leader| highest[leader.0]).collect()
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
fn families(plan: &Plan, leaders: &[TestId], urgencies: &[Urgency]) -> (Vec<usize>, usize) {
    let mut numbers = HashMap::new();
    let total: f64 = plan.tests.iter().filter_map(|test| test.expected_seconds).sum();
    let long = plan.settings.workers.map(|workers| total / f64::from(workers.get()) * LONG_SHARE);
    let family_of = leaders.iter().map(|&leader| {
        let test = plan.test(leader);
        let next = numbers.len();
        let framework = plan.part(test.part).framework.as_ref();
        let batched = framework.filter(|_| match long {
            Some(long) => {
                test.expected_seconds.is_none_or(|seconds| seconds < long.max(LONG_SECONDS))
            }
            None => plan.batch(leader) != Batch::NONE,
        });
        let family = batched.map(|it| it.family(test.selector())).ok_or(leader);
        *numbers
            .entry((test.part, &test.group, test.iteration, urgencies[leader.0], family))
            .or_insert(next)
    });
    (family_of.collect(), numbers.len())
}
