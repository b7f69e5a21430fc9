//! Makes the tests that cannot be parted run again together.

use std::collections::BTreeMap;

use crate::model::{Next, Outcome, Plan, Verdict};

/// `outcomes` are those of one Job, in the plan's order.
pub fn keep_together(plan: &Plan, outcomes: &mut [Outcome]) {
    let mut groups: BTreeMap<usize, Vec<&mut Outcome>> = BTreeMap::new();
    for outcome in outcomes {
        if let Some(tie) = plan.test(outcome.test).tie {
            groups.entry(tie).or_default().push(outcome);
        }
    }
    for mut group in groups.into_values() {
        repeat(&mut group);
    }
}

/// A test that runs again needs those before it. Their verdicts wait, since they may yet fail.
fn repeat(group: &mut [&mut Outcome]) {
    let Some(first) = group.iter().position(|outcome| outcome.next.runs_again()) else { return };
    // A later test may have been skipped only because this one failed.
    let is_repeated =
        |outcome: &Outcome| outcome.next != Next::Done || outcome.verdict == Verdict::Skipped;
    let last = group.iter().rposition(|outcome| is_repeated(outcome)).unwrap_or(first);
    let sizes = group.iter().filter_map(|outcome| match outcome.next {
        Next::Split(size) => Some(size),
        Next::Retry | Next::InfraRetry => Some(1),
        Next::Done | Next::Held(_) => None,
    });
    let size = sizes.min().unwrap_or(1);
    for outcome in &mut group[..=last] {
        if outcome.verdict.is_good() || matches!(outcome.next, Next::Split(_)) {
            outcome.next = Next::Split(size);
        }
    }
}
